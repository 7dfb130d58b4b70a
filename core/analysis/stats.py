"""Means, ratios and shares with 95% intervals. Pairs in one cluster count as one draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtri, stdtrit

Clusters = Int[np.ndarray, " pair"]


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = np.nan
    high: float = np.nan

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.1f%}"` gives `49.6% (46.5 to 52.7)`: a final % is only a unit."""
        digits = spec.removesuffix("%")
        interval = "" if np.isnan(self.low) else f" ({self.low:{digits}} to {self.high:{digits}})"
        return f"{self.value:{digits}}{spec[len(digits) :]}{interval}"

    def scaled(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    @property
    def includes_zero(self) -> bool:
        """Also true where one pair gives no interval."""
        return not (self.low > 0 or self.high < 0)


def _spread(residuals: Float[np.ndarray, "pair *rest"], clusters: Clusters) -> tuple[Float[np.ndarray, " *rest"], int]:
    """The standard error of the residuals' mean, and the number of clusters."""
    ids, members = np.unique(clusters, return_inverse=True)
    if len(ids) < 2:
        return np.full(residuals.shape[1:], np.nan), len(ids)
    sums = residuals
    if len(ids) < len(residuals):
        sums = np.zeros((len(ids), *residuals.shape[1:]))
        np.add.at(sums, members, residuals)
    return np.sqrt(np.square(sums).sum(0) * len(ids) / (len(ids) - 1)) / len(residuals), len(ids)


def ratios(
    top: Float[np.ndarray, "pair column"], bottom: Float[np.ndarray, " pair"], clusters: Clusters
) -> Float[np.ndarray, "3 column"]:
    """Each column's mean over the mean of `bottom`, with the ends of its interval (delta method, Student's t)."""
    top, bottom = top.astype(float), bottom.astype(float)
    value = top.mean(0) / bottom.mean()
    error, count = _spread((top - value * bottom[:, None]) / bottom.mean(), clusters)
    reach = stdtrit(max(count - 1, 1), 0.975) * error
    return np.stack([value, value - reach, value + reach])


def means(values: Float[np.ndarray, "pair column"], clusters: Clusters) -> Float[np.ndarray, "3 column"]:
    return ratios(values, np.ones(len(values)), clusters)


def ratio(top: Float[np.ndarray, " pair"], bottom: Float[np.ndarray, " pair"], clusters: Clusters) -> Estimate:
    return Estimate(*ratios(top[:, None], bottom, clusters)[:, 0].tolist())


def mean(values: Float[np.ndarray, " pair"], clusters: Clusters) -> Estimate:
    return ratio(values, np.ones(len(values)), clusters)


def percent(hits: Bool[np.ndarray, " pair"], clusters: Clusters) -> Estimate:
    """Wilson's interval, on as many independent pairs as the clustered ones are worth."""
    share = float(hits.mean())
    error, count = _spread(hits - share, clusters)
    n = min(len(hits), max(count, share * (1 - share) / float(error) ** 2)) if error > 1e-12 else count
    z = float(ndtri(0.975))
    centre = (share + z * z / (2 * n)) / (1 + z * z / n)
    reach = z * (share * (1 - share) / n + z * z / (4 * n * n)) ** 0.5 / (1 + z * z / n)
    return Estimate(100 * int(hits.sum()) / len(hits), 100 * max(0, centre - reach), 100 * min(1, centre + reach))


def resample_weights(clusters: Clusters, draws: int, rng: np.random.Generator) -> Float[np.ndarray, "draw pair"]:
    """How often each pair is drawn in each bootstrap sample of clusters."""
    ids, members = np.unique(clusters, return_inverse=True)
    return rng.multinomial(len(ids), np.full(len(ids), 1 / len(ids)), size=draws)[:, members].astype(np.float32)


def band(value: float, draws: Float[np.ndarray, " draw"]) -> Estimate:
    """A value with the middle 95% of its resamples."""
    return Estimate(float(value), *np.percentile(draws, [2.5, 97.5]).tolist())


def spearman(a: Float[np.ndarray, " item"], b: Float[np.ndarray, " item"]) -> float:
    # pandas ranks too, and scipy.stats would add a second to the first page.
    import pandas as pd

    return float(pd.DataFrame({"a": a, "b": b}).corr("spearman").to_numpy()[0, 1])
