"""Means, ratios and shares with 95% intervals that allow for pairs that are not independent.

Each pair belongs to one or two *units*, usually its two prompts. Pairs that share a unit may move together, so the
variance of a mean counts the product of their residuals too (the dyadic-robust estimator). With no shared units it
is the usual one, and with one unit a pair it is the usual cluster-robust one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import ndtri, stdtr, stdtrit

Units = Int[np.ndarray, "pair 2"] | Int[np.ndarray, " pair"]
FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float = np.nan
    high: float = np.nan

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.1f%}"` gives `49.6% (46.5 to 52.7)`: a final % is only a unit."""
        digits = spec.removesuffix("%")
        interval = f" ({self.low:{digits}} to {self.high:{digits}})" if self.low < self.high else ""
        return f"{self.value:{digits}}{spec[len(digits) :]}{interval}"

    def scaled(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    @property
    def includes_zero(self) -> bool:
        """Also true where one pair gives no interval."""
        return not (self.low > 0 or self.high < 0)


def _ends(units: Units) -> Int[np.ndarray, "pair 2"]:
    return np.column_stack([units, units]) if units.ndim == 1 else units


def _couples(units: Units) -> tuple[Int[np.ndarray, "couple 2"], Int[np.ndarray, " pair"]]:
    """The distinct couples of units, in either order, and the one that each pair has."""
    ends = np.sort(_ends(units), axis=1).astype(np.int64)
    _, first, members = np.unique(ends[:, 0] * (ends.max() + 1) + ends[:, 1], return_index=True, return_inverse=True)
    return ends[first], members


def _sums(values: Float[np.ndarray, "row *rest"], groups: Int[np.ndarray, " row"]) -> Float[np.ndarray, "group *rest"]:
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return values[order] if len(starts) == len(groups) else np.add.reduceat(values[order], starts)


def draws(units: Units) -> int:
    """How many independent draws the pairs are sure to be worth."""
    return min(len(np.unique(_ends(units)[:, 0])), len(_couples(units)[0]))


def _products(values: Float[np.ndarray, "pair *rest"], units: Units) -> Float[np.ndarray, "2 *rest"]:
    """Sums of products of two pairs' values: where they have the same units, and where they share just one."""
    couples, members = _couples(units)
    by_couple = _sums(values, members)
    is_double = couples[:, 0] != couples[:, 1]
    rows = np.concatenate([np.arange(len(couples)), np.flatnonzero(is_double)])
    ends = np.concatenate([couples[:, 0], couples[is_double, 1]])
    shared = np.bincount(ends)[ends] > 1
    joined = by_couple[rows[shared]]
    across = np.square(_sums(joined, ends[shared])).sum(0) - np.square(joined).sum(0)
    return np.stack([np.square(by_couple).sum(0), across])


def standard_error(residuals: Float[np.ndarray, "pair *rest"], units: Units) -> Float[np.ndarray, " *rest"]:
    n = len(residuals)
    # Taking off the mean also takes off this share of the variance.
    lost_within, lost_across = _products(np.ones(n), units) / n**2
    if draws(units) < 2 or lost_within + lost_across > 1 - 1e-9:
        return np.full(residuals.shape[1:], np.nan)
    within, across = _products(residuals, units)
    # The second estimate can come out small or negative by chance; pairs never count as more than independent.
    return np.sqrt(np.maximum(within / (1 - lost_within), (within + across) / (1 - lost_within - lost_across))) / n


def _freedom(units: Units) -> float:
    """Degrees of freedom. Units of uneven size count as fewer."""
    sizes = np.unique(_ends(units)[:, 0], return_counts=True)[1]
    return max(min(float(sizes.sum() ** 2 / np.square(sizes).sum()), draws(units)) - 1, 1)


def ratios(
    top: Float[np.ndarray, "pair column"], bottom: Float[np.ndarray, " pair"], units: Units
) -> Float[np.ndarray, "3 column"]:
    """Each column's mean over the mean of `bottom`, with the ends of its interval (delta method, Student's t)."""
    top, bottom = top.astype(float), bottom.astype(float)
    value = top.mean(0) / bottom.mean()
    error = standard_error((top - value * bottom[:, None]) / bottom.mean(), units)
    reach = stdtrit(_freedom(units), 0.975) * error
    return np.stack([value, value - reach, value + reach])


def means(values: Float[np.ndarray, "pair column"], units: Units) -> Float[np.ndarray, "3 column"]:
    return ratios(values, np.ones(len(values)), units)


def ratio(top: Float[np.ndarray, " pair"], bottom: Float[np.ndarray, " pair"], units: Units) -> Estimate:
    return Estimate(*ratios(top[:, None], bottom, units)[:, 0].tolist())


def mean(values: Float[np.ndarray, " pair"], units: Units) -> Estimate:
    return ratio(values, np.ones(len(values)), units)


def clearly_not_zero(estimates: Float[np.ndarray, "3 column"], units: Units) -> Bool[np.ndarray, " column"]:
    """Which of many estimates differ from zero, so that noise alone passes any of them one time in twenty (Holm)."""
    freedom = _freedom(units)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(estimates[0]) / (estimates[2] - estimates[0]) * stdtrit(freedom, 0.975)
    tested = np.flatnonzero(~np.isnan(t))
    order = tested[np.argsort(-t[tested])]
    passes = 2 * stdtr(freedom, -t[order]) <= FALSE_ALARMS / np.arange(len(order), 0, -1)
    return np.isin(np.arange(len(t)), order[np.logical_and.accumulate(passes)])


def percent(hits: Bool[np.ndarray, " pair"], units: Units) -> Estimate:
    """Wilson's interval, on as many independent pairs as these are worth."""
    share = float(hits.mean())
    first = _ends(units)[:, 0]
    n = _freedom(units) + 1 if draws(units) > 1 else 1
    # Where pairs of one unit disagree, each adds something of its own.
    if (
        len(np.unique(2 * first + hits)) > len(np.unique(first))
        and (error := standard_error(hits - share, units)) > 1e-12
    ):
        n = min(len(hits), max(n, share * (1 - share) / float(error) ** 2))
    z = float(ndtri(0.975))
    centre = (share + z * z / (2 * n)) / (1 + z * z / n)
    reach = z * (share * (1 - share) / n + z * z / (4 * n * n)) ** 0.5 / (1 + z * z / n)
    return Estimate(100 * int(hits.sum()) / len(hits), 100 * max(0, centre - reach), 100 * min(1, centre + reach))


def _drawn_units(units: Units) -> Int[np.ndarray, "pair 2"]:
    """The units to resample, numbered from 0. One that only a single couple has goes with that couple's other."""
    couples, members = _couples(units)
    alone = np.bincount(couples.ravel())[couples] == 1
    second = np.where(alone[:, 1], couples[:, 0], couples[:, 1])
    ends = np.column_stack([np.where(alone[:, 0], second, couples[:, 0]), second])
    return np.unique(ends, return_inverse=True)[1].reshape(-1, 2)[members]


def resample_weights(units: Units, count: int, rng: np.random.Generator) -> Float[np.ndarray, "draw pair"]:
    """How often each pair is drawn in each bootstrap sample of units."""
    first, second = _drawn_units(units).T
    total = int(max(first.max(), second.max())) + 1
    drawn = rng.multinomial(total, np.full(total, 1 / total), size=count).astype(np.float32)
    return drawn[:, first] * np.where(first == second, 1, drawn[:, second])


def halvings(units: Units, count: int, rng: np.random.Generator) -> Float[np.ndarray, "2 draw pair"]:
    """Which pairs are on each side of random splits of the units. A pair that straddles a split is on neither."""
    ends = _drawn_units(units)
    sides = rng.permuted(np.tile(np.arange(ends.max() + 1) % 2, (count, 1)), axis=1)[:, ends]
    return np.stack([(sides == side).all(-1) for side in (1, 0)]).astype(np.float32)


def band(value: float, resamples: Float[np.ndarray, " draw"]) -> Estimate:
    """A value with the middle 95% of its resamples, stretched if need be to hold the value."""
    low, high = np.percentile(resamples, [2.5, 97.5]).tolist()
    return Estimate(float(value), min(low, float(value)), max(high, float(value)))


def spearman(a: Float[np.ndarray, " item"], b: Float[np.ndarray, " item"]) -> float:
    # pandas ranks too, and scipy.stats would add a second to the first page.
    import pandas as pd

    return float(pd.DataFrame({"a": a, "b": b}).corr("spearman").to_numpy()[0, 1])
