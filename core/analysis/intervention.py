"""What edits do: to accuracy, against a random control, and to the heads downstream."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ..errors import InputError
from ..graph import Node, in_order
from ..measurements import Attribute, Evaluate, Patch, Result
from ..measurements.edits import Edit
from ..models import ModelInfo
from ..study import Study
from ..tasks.dataset import RIGHT, WRONG
from . import accuracy, attribution, stats
from .accuracy import ESTIMATE
from .roles import roles
from .sweep import Sweep

CONTROL_SETS = 5
CONTROL_PAIRS = 100
MOST_MOVERS = 6


def default_edits(study: Study) -> tuple[Edit, ...]:
    return (study.preset.repair,) if study.preset.repair else ()


def edited_heads(edits: Iterable[Edit]) -> list[Node]:
    return in_order(head for edit in edits for head in edit.heads)


@dataclass(frozen=True)
class Outcome:
    before: Result
    after: Result

    @property
    def fixed(self) -> Bool[np.ndarray, " pair"]:
        return self.after["correct"] & ~self.before["correct"]

    @property
    def broken(self) -> Bool[np.ndarray, " pair"]:
        return self.before["correct"] & ~self.after["correct"]

    def changed_pairs(self) -> pd.DataFrame:
        table = accuracy.pair_table(self.before)[["pair", "answer", "prediction", "prompt"]]
        table = table.rename(columns={"prediction": "before"})
        table.insert(3, "after", self.after["top_text"][:, 0])
        table.insert(1, "change", np.where(self.fixed, "fixed", "broken"))
        return table[self.fixed | self.broken]


def outcome(study: Study, edits: Sequence[Edit]) -> Outcome:
    same_pairs = replace(study, n=len(study.request(Evaluate(tuple(edits))).dataset))
    return Outcome(*same_pairs.get_all([Evaluate(), Evaluate(tuple(edits))]))


def accuracy_table(results: dict[str, Result]) -> pd.DataFrame:
    """Accuracy with its interval, and the task's metric with its own."""
    rows = [
        (label, len(result), *astuple(accuracy.accuracy(result)), *astuple(accuracy.metric(result)))
        for label, result in results.items()
    ]
    return pd.DataFrame(rows, columns=["label", "pairs", *ESTIMATE, "metric", "metric_low", "metric_high"])


def stand_ins(model: ModelInfo, heads: Sequence[Node], avoid: Collection[str], draw: int) -> dict[Node, Node]:
    """For each head a different random one from its layer, outside `avoid`, or from the nearest layer with one left."""
    rng = random.Random(f"{draw} {' '.join(heads)}")
    free = [head for head in model.graph.heads if head not in avoid]
    rng.shuffle(free)
    mlps = [node for node in model.graph.nodes if not node.is_head and node not in avoid]
    free += rng.sample(mlps, len(mlps))
    chosen = {}
    for head in heads:
        if not (alike := [other for other in free if other.is_head == head.is_head]):
            raise InputError(f"There are too few other heads or MLPs for a random set of {len(heads)}.")
        # A layer has one MLP, so any other stands in for it.
        chosen[head] = min(alike, key=lambda other: abs(other.layer - head.layer) * head.is_head)
        free.remove(chosen[head])
    return chosen


def control(study: Study, edits: Sequence[Edit]) -> pd.DataFrame:
    """Accuracy with no edit, with these edits, and with the same edits on random heads of the same layers."""
    heads = edited_heads(edits)
    conditions: dict[str, tuple[Edit, ...]] = {"no edit": (), "this edit": tuple(edits)}
    for draw in range(CONTROL_SETS):
        swap = stand_ins(study.model, heads, heads, draw)
        moved = tuple(replace(edit, heads=tuple(swap[head] for head in edit.heads)) for edit in edits)
        listed = f": {', '.join(edited_heads(moved))}" if len(heads) <= 5 else ""
        conditions[f"random {draw + 1}{listed}"] = moved
    results = study.at_most(CONTROL_PAIRS).get_all([Evaluate(condition) for condition in conditions.values()])
    return accuracy_table(dict(zip(conditions, results, strict=True)))


@dataclass(frozen=True)
class Downstream:
    """Before and after the edits, on the pairs that were right before. Attention is in points."""

    before: Result
    after: Result
    # The heads that bring the answer to the prediction, and their role.
    movers: list[Node]
    role: str
    sweep: Sweep
    edited: list[Node]

    def _values(self, result: Result, quantity: str) -> Float[np.ndarray, "pair mover"]:
        if not self.movers:
            raise InputError("No head is a mover or an answer writer on this task, so there are none to follow.")
        if quantity == "attribution":
            return result.of("parts", self.movers)
        result.dataset.locate(RIGHT if quantity == "to_right" else WRONG)
        return 100 * result.of(quantity, self.movers).astype(float)

    def by_mover(self, quantity: str) -> pd.DataFrame:
        """`to_right`, `to_wrong` or `attribution` for each mover."""
        runs = {"before": self.before, "after": self.after}
        tables = [
            pd.DataFrame(stats.means(self._values(result, quantity), result.dataset.units).T, columns=ESTIMATE).assign(
                label=self.movers, component=self.movers, series=name
            )
            for name, result in runs.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def _changes(self, quantity: str) -> Float[np.ndarray, " pair"]:
        return (self._values(self.after, quantity) - self._values(self.before, quantity)).mean(1)

    def change(self, quantity: str) -> stats.Estimate:
        return stats.mean(self._changes(quantity), self.before.dataset.units)

    def change_by_tag(self, tag: str) -> pd.DataFrame:
        values = np.array([pair.tags[tag] for pair in self.before.dataset.pairs])
        rows = [
            (
                value,
                name,
                *astuple(
                    stats.mean(self._changes(quantity)[values == value], self.before.dataset.units[values == value])
                ),
            )
            for name, quantity in ((RIGHT, "to_right"), (WRONG, "to_wrong"))
            for value in sorted(set(values.tolist()))
        ]
        return pd.DataFrame(rows, columns=["label", "series", *ESTIMATE])

    @property
    def attribution_ratio(self) -> stats.Estimate:
        after, before = (self._values(result, "attribution").mean(1) for result in (self.after, self.before))
        return stats.ratio(after, before, self.before.dataset.units)

    def ratio_by_mover(self) -> pd.Series:
        after, before = (self._values(result, "attribution").mean(0) for result in (self.after, self.before))
        return pd.Series(after / before, self.movers)

    def gains(self) -> pd.DataFrame:
        """Each unedited head's change in attribution, beside how much it helped before: minus its effect."""
        gain = (attribution.of_heads(self.after) - attribution.of_heads(self.before)).mean(0)
        table = pd.DataFrame({"help": -self.sweep.heads["effect"], "gain": gain})
        return table.drop(self.edited, errors="ignore").reset_index()

    @property
    def correlation(self) -> float:
        gains = self.gains()
        return stats.spearman(gains["help"].to_numpy(), gains["gain"].to_numpy())


def downstream(study: Study, edits: Sequence[Edit], right_only: bool = True) -> Downstream:
    same_pairs = replace(study, n=len(study.request(Attribute(tuple(edits))).dataset))
    base, before, after = same_pairs.get_all([Evaluate(), Attribute(), Attribute(tuple(edits))])
    right = np.flatnonzero(base["correct"] | (not right_only)).tolist()
    if not right:
        raise InputError("The model gets none of these pairs right, so there is nothing to compare downstream.")
    sweep, edited = Sweep(study.get(Patch())), edited_heads(edits)
    return Downstream(before.select(right), after.select(right), *_movers(study), sweep, edited)


def _movers(study: Study) -> tuple[list[Node], str]:
    if study.preset.movers:
        return list(study.preset.movers), "mover"
    table = roles(study)
    role = "mover" if table["answer_in_prompt"].all() else "answer writer"
    helpful = table[(table["role"] == role) & (table["logit_effect"] < 0)]
    return in_order(helpful.nsmallest(MOST_MOVERS, "logit_effect").index), role
