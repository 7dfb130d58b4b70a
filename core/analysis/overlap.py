"""How much two circuits share, and how far that figure can be trusted.

Each stage gives its top heads by absolute effect, among those whose effect is clear, and a circuit is their union.
A head's *rank* is its best place in any stage, so the circuit at any threshold is the heads whose rank is below it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ..errors import InputError
from ..models import ModelInfo
from . import stats
from .sweep import Sweep

USUAL_PERCENT = 2.0
CURVE_PERCENTS = (0.5, 1, 1.5, 2, 3, 4, 5, 7.5, 10)
DRAWS = 200
# In percent. With many pairs, an effect too small to matter is still clearly not zero.
SMALLEST_EFFECT = 0.5
Ranks = Float[np.ndarray, "*draw component"]


def stage_size(model: ModelInfo, percent: float) -> int:
    if not 0 < percent <= 100:
        raise InputError(f"The threshold must be above 0 and at most 100 percent, not {percent:g}.")
    return max(1, round(percent / 100 * model.layers * model.heads))


def jaccard(
    a: Bool[np.ndarray, "*draw component"], b: Bool[np.ndarray, "*draw component"]
) -> Float[np.ndarray, "*draw"]:
    return (a & b).sum(-1) / np.maximum((a | b).sum(-1), 1)


def _ranks(effects: Float[np.ndarray, "*draw component"]) -> Ranks:
    """0 for the largest in size; infinite where there is no effect to rank."""
    order = np.argsort(-np.abs(effects), axis=-1, kind="stable").argsort(axis=-1)
    return np.where(np.isnan(effects), np.inf, order)


@dataclass(frozen=True, eq=False)
class Stages:
    """The sweeps of a trail, whose top senders make up a circuit at any threshold."""

    stages: Sequence[Sweep]
    # Whether MLPs are ranked along with heads.
    mlps: bool = False
    # Tells two circuits of one task apart.
    suffix: str = ""
    # Two other readings of "the top heads of a stage", to show how much the overlap depends on the choice.
    only_helpful: bool = False
    only_below_receivers: bool = False

    @property
    def model(self) -> ModelInfo:
        return self.stages[0].result.dataset.model

    @property
    def title(self) -> str:
        return self.stages[0].result.dataset.task.title + self.suffix

    @cached_property
    def ranked(self) -> Bool[np.ndarray, " component"]:
        return np.array([self.mlps or node.is_head for node in self.model.graph.nodes])

    @cached_property
    def names(self) -> np.ndarray:
        return np.array(self.model.graph.nodes)[self.ranked]

    @cached_property
    def effects(self) -> Float[np.ndarray, "stage component"]:
        return np.stack([sweep.table["effect"].to_numpy()[self.ranked] for sweep in self.stages])

    @cached_property
    def eligible(self) -> Bool[np.ndarray, "stage component"]:
        def of(sweep: Sweep) -> pd.Series:
            table = sweep.table
            chosen = table["clear"] & (table["effect"].abs() >= SMALLEST_EFFECT)
            if self.only_helpful:
                chosen &= table["effect"] < 0
            if self.only_below_receivers and sweep.patch.inputs:
                chosen &= table["layer"] < sweep.patch.inputs[0].owner.layer
            return chosen

        return np.stack([of(sweep).to_numpy()[self.ranked] for sweep in self.stages])

    @cached_property
    def stage_ranks(self) -> Float[np.ndarray, "stage component"]:
        return _ranks(np.where(self.eligible, self.effects, np.nan))

    @property
    def ranks(self) -> Ranks:
        return self.stage_ranks.min(0)

    def members(self, percent: float = USUAL_PERCENT) -> list[str]:
        return self.names[self.ranks < stage_size(self.model, percent)].tolist()

    @property
    def importance(self) -> Float[np.ndarray, " component"]:
        """Absolute effect as a share of its stage's largest; a head keeps its highest."""
        sizes = np.nan_to_num(np.abs(self.effects))
        return (sizes / np.maximum(sizes.max(1, keepdims=True), 1e-12)).max(0)

    @property
    def units(self) -> stats.Units:
        return max(self.stages, key=len).result.dataset.units

    def _weighted_ranks(self, weights: Float[np.ndarray, "draw pair"]) -> Ranks:
        # Every sender of a stage has the same denominator, so it does not change their order.
        sums = (weights[:, : len(sweep)] @ sweep.changes[:, self.ranked] for sweep in self.stages)
        return np.min([_ranks(np.where(ok, total, np.nan)) for ok, total in zip(self.eligible, sums, strict=True)], 0)

    def resampled(self, rng: np.random.Generator) -> Ranks:
        return self._weighted_ranks(stats.resample_weights(self.units, DRAWS, rng))

    def halves(self, rng: np.random.Generator) -> tuple[Ranks, Ranks]:
        """The circuit on each side of random splits of the pairs."""
        first, second = stats.halvings(self.units, DRAWS // 4, rng)
        return self._weighted_ranks(first), self._weighted_ranks(second)

    def shuffled(self, rng: np.random.Generator) -> Ranks:
        """Random circuits with the same number of heads in every layer."""
        graph, ranks = self.model.graph, np.full((DRAWS, len(self.ranked)), np.inf)
        ranks[:, self.ranked] = self.ranks
        heads = np.array([graph.head_span(layer) for layer in range(graph.layers)])
        ranks[:, heads] = rng.permuted(ranks[:, heads], axis=-1)
        return ranks[:, self.ranked]


@dataclass(frozen=True, eq=False)
class Overlap:
    a: Stages
    b: Stages
    percent: float = USUAL_PERCENT

    @property
    def size(self) -> int:
        return stage_size(self.a.model, self.percent)

    @cached_property
    def _in(self) -> tuple[Bool[np.ndarray, " component"], Bool[np.ndarray, " component"]]:
        return self.a.ranks < self.size, self.b.ranks < self.size

    @property
    def shared(self) -> list[str]:
        return self.a.names[self._in[0] & self._in[1]].tolist()

    @property
    def union(self) -> list[str]:
        return self.a.names[self._in[0] | self._in[1]].tolist()

    @property
    def jaccard(self) -> float:
        return float(jaccard(*self._in))

    @property
    def containment(self) -> float:
        """The share of the smaller circuit that is in the larger."""
        return len(self.shared) / max(1, int(min(inside.sum() for inside in self._in)))

    def matter_in_both(self, percent: float) -> int:
        """How many of the union have an effect at least this large, in some stage of each task."""
        a, b = (np.nan_to_num(np.abs(circuit.effects)).max(0) >= percent for circuit in (self.a, self.b))
        return int((a & b & (self._in[0] | self._in[1])).sum())

    def readings(self) -> dict[str, tuple[int, int]]:
        """The same effects counted in several ways, each as so many out of so many. The strict count is first."""

        def strict(**reading: bool) -> tuple[int, int]:
            other = Overlap(replace(self.a, **reading), replace(self.b, **reading), self.percent)  # type: ignore[arg-type]
            return len(other.shared), len(other.union)

        return {
            "intersection over union": strict(),
            "ranking only heads that help": strict(only_helpful=True),
            "only senders below a stage's first receiver": strict(only_below_receivers=True),
            "of the smaller circuit": (len(self.shared), min(int(inside.sum()) for inside in self._in)),
            **{f"at least {size:g}% in both tasks": (self.matter_in_both(size), len(self.union)) for size in (1, 0.5)},
        }

    @cached_property
    def _resampled(self) -> tuple[Ranks, Ranks]:
        rng = np.random.default_rng(0)
        return self.a.resampled(rng), self.b.resampled(rng)

    def estimate(self, percent: float | None = None) -> stats.Estimate:
        """Intersection over union in percent, with its bootstrap band."""
        size = stage_size(self.a.model, percent or self.percent)
        draws = jaccard(*(ranks < size for ranks in self._resampled))
        return stats.band(float(jaccard(self.a.ranks < size, self.b.ranks < size)), draws).scaled(100)

    def curve(self) -> pd.DataFrame:
        """Overlap against threshold, between chance and the ceiling that sampling noise allows."""
        rng = np.random.default_rng(1)
        shuffled = self.b.shuffled(rng)
        halves = [circuit.halves(rng) for circuit in (self.a, self.b) if stats.draws(circuit.units) > 1]
        rows = []
        for percent in sorted({*CURVE_PERCENTS, self.percent}):
            size = stage_size(self.a.model, percent)
            references = {"chance, matched by layer": jaccard(self.a.ranks < size, shuffled < size)}
            if halves:
                references["two halves of one task"] = np.concatenate([jaccard(x < size, y < size) for x, y in halves])
            series = {name: stats.band(draws.mean(), draws).scaled(100) for name, draws in references.items()}
            for name, estimate in {"the two tasks": self.estimate(percent), **series}.items():
                rows.append((percent, name, estimate.value, estimate.low, estimate.high))
        return pd.DataFrame(rows, columns=["x", "series", "value", "low", "high"])

    def by_stage(self) -> pd.DataFrame:
        rows = []
        for stage in range(min(len(self.a.stages), len(self.b.stages))):
            a, b = (circuit.stage_ranks[stage] < self.size for circuit in (self.a, self.b))
            correlation = stats.spearman(np.abs(self.a.effects[stage]), np.abs(self.b.effects[stage]))
            names = ", ".join(self.a.names[a & b])
            rows.append(
                (stage + 1, int((a & b).sum()), int(min(a.sum(), b.sum())), 100 * jaccard(a, b), correlation, names)
            )
        return pd.DataFrame(rows, columns=["stage", "shared", "of", "overlap", "rank correlation", "heads"])

    def components(self) -> pd.DataFrame:
        """Every ranked component: where it belongs, its importance to each task, and how often resampling keeps it."""
        a, b = self._in
        table = self.a.stages[0].table.loc[self.a.ranked, ["layer", "head"]]
        best = [circuit.stage_ranks.argmin(0) for circuit in (self.a, self.b)]
        return table.assign(
            member=np.select([a & b, a, b], ["both", "a", "b"], "neither"),
            stage=1 + np.where(self.a.ranks <= self.b.ranks, *best),
            importance_a=self.a.importance,
            importance_b=self.b.importance,
            difference=self.a.importance - self.b.importance,
            kept_a=100 * (self._resampled[0] < self.size).mean(0),
            kept_b=100 * (self._resampled[1] < self.size).mean(0),
        )

    def by_role(self, roles_a: pd.Series, roles_b: pd.Series) -> pd.DataFrame:
        """How many heads of each role each circuit has, and how many of them are the very same heads."""
        a, b = (roles[roles.index.isin(c.members(self.percent))] for roles, c in ((roles_a, self.a), (roles_b, self.b)))
        same = a[a == b.reindex(a.index)]
        counts = {"a": a.value_counts(), "b": b.value_counts(), "same heads": same.value_counts()}
        return pd.DataFrame(counts).fillna(0).astype(int).rename_axis("role")


def role_overlap(counts: pd.DataFrame) -> float:
    """Intersection over union when any two heads of one role count as the same."""
    both = counts[["a", "b"]]
    return float(both.min(axis=1).sum() / max(both.max(axis=1).sum(), 1))


def matrix(circuits: Sequence[Stages], percent: float = USUAL_PERCENT) -> pd.DataFrame:
    overlaps = [Overlap(a, b, percent) for a in circuits for b in circuits]
    rows = [(o.a.title, o.b.title, 100 * o.jaccard, len(o.shared), len(o.union)) for o in overlaps]
    return pd.DataFrame(rows, columns=["a", "b", "overlap", "shared", "union"])
