"""One path-patching result as effects with intervals."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..graph import Node
from ..measurements import Patch, Result
from ..tasks.dataset import END, Dataset
from . import stats
from .caveats import SMALLEST_GAP
from .nodes import node_table
from .words import plural


@dataclass(frozen=True, eq=False)
class Sweep:
    """Effect = 100 x mean(patched - clean) / mean(clean - corrupted). Negative means that the sender helps."""

    result: Result

    def __len__(self) -> int:
        return len(self.result)

    @property
    def patch(self) -> Patch:
        assert isinstance(self.result.measurement, Patch)
        return self.result.measurement

    @cached_property
    def gap(self) -> stats.Estimate:
        return stats.mean(self.result["clean"] - self.result["corrupted"], self.result.dataset.units)

    @property
    def in_percent(self) -> bool:
        return abs(self.gap.value) >= SMALLEST_GAP

    @property
    def unit(self) -> str:
        metric = self.result.dataset.task.metric
        return f"% of the {metric}" if self.in_percent else f"raw change in {metric}"

    @cached_property
    def changes(self) -> Float[np.ndarray, "pair node"]:
        """NaN for senders with no path."""
        graph, stored = self.result.dataset.model.graph, self.result["change"]
        changes = np.full((len(self), len(graph.nodes)), np.nan, dtype=np.float32)
        changes[:, : stored.shape[1]] = stored
        if self.patch.to_logits and all(p.find(self.patch.position) != p.find(END) for p in self.result.dataset.pairs):
            changes[:, graph.head_span(graph.layers - 1).start :] = np.nan
        return changes

    @cached_property
    def denominators(self) -> Float[np.ndarray, " pair"]:
        return (self.result["clean"] - self.result["corrupted"]) / 100 if self.in_percent else np.ones(len(self))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a sender, indexed by its name: layer, head (missing for an MLP), effect, low, high, and whether
        the effect is clear, allowing for the number of senders."""
        dataset = self.result.dataset
        estimates = stats.ratios(self.changes, self.denominators, dataset.units)
        clear = stats.clearly_not_zero(estimates, dataset.units) & self.in_percent & (not self.gap.includes_zero)
        effect, low, high = estimates
        return node_table(dataset.model.graph.nodes).assign(effect=effect, low=low, high=high, clear=clear)

    @property
    def heads(self) -> pd.DataFrame:
        return self.table[self.table["head"].notna()]

    def estimate(self, component: str) -> stats.Estimate:
        return stats.Estimate(*self.table.loc[[component], ["effect", "low", "high"]].to_numpy()[0].tolist())

    def ranking(self, count: int, mlps: bool = True) -> pd.DataFrame:
        """The senders with the largest effects, of either sign."""
        table = (self.table if mlps else self.heads).dropna(subset="effect")
        return table.sort_values("effect", key=np.abs, ascending=False, kind="stable").head(count)

    def most_helpful(self, count: int, from_layer: int = 0) -> list[Node]:
        heads = self.heads.dropna(subset="effect")
        return list(map(Node, heads[heads["layer"] >= from_layer].nsmallest(count, "effect").index))

    @property
    def target(self) -> str:
        return describe(self.patch, self.result.dataset)


def describe(patch: Patch, dataset: Dataset) -> str:
    """The receivers in a few words, such as `5 heads' q at END`."""
    kinds = Counter(receiver.kind for receiver in patch.inputs)
    groups = [plural(count, "MLP") if kind == "mlp" else f"{count} heads' {kind}" for kind, count in kinds.items()]
    who = "the logits" if patch.to_logits else " and ".join(patch.receivers if len(patch.receivers) <= 2 else groups)
    where = "" if patch.to_logits and patch.position == END else f" at {dataset.own_name(patch.position)}"
    return who + where + {"heads": "", "all": ", MLPs frozen", "nothing": ", total effect"}[patch.hold]
