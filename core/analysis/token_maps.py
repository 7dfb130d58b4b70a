"""A token map as effects with intervals, and the parts behind one of its cells."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..graph import Node
from ..measurements import Patch, TokenMap
from ..study import Study
from . import stats
from .sweep import Effects, Sweep
from .words import quoted

SUBJECTS = {"resid": "the residual stream", "attention": "attention", "mlp": "the MLPs"}


class MapEffects(Effects):
    @property
    def asked(self) -> TokenMap:
        assert isinstance(self.result.measurement, TokenMap)
        return self.result.measurement

    @cached_property
    def columns(self) -> dict[str, str]:
        """By position, which is a token's number where the pairs line up: its word, or in brackets what varies."""
        dataset = self.result.dataset
        if self.asked.positions:
            return {name: dataset.position_labels.get(name, name) for name in self.asked.positions}
        first = dataset.pairs[0]
        names = {first.find(name): name for name in dataset.distinct_positions if len(set(dataset.locate(name))) == 1}
        return {
            str(index): text
            if all(pair.clean[index] == first.clean[index] for pair in dataset.pairs)
            else f"[{names.get((index,), text.strip())}]"
            for index, text in enumerate(dataset.prompt_tokens(first.clean))
        }

    def name(self, position: str) -> str:
        """A column in running text, with its number if another has the same word."""
        word = self.columns[position]
        is_repeated = [other.strip() for other in self.columns.values()].count(word.strip()) > 1
        return position if self.asked.positions else quoted(word) + f" (token {position})" * is_repeated

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row a cell: layer, position, token, effect, low and high."""
        layers, columns = self.result.dataset.model.layers, self.columns
        changes = self.result["change"][:, :, : len(columns)].reshape(len(self), -1)
        effect, low, high = stats.ratios(changes, self.denominators, self.result.dataset.units)
        cells = {"position": list(columns) * layers, "token": list(columns.values()) * layers}
        return pd.DataFrame(
            {"layer": np.arange(layers).repeat(len(columns)), **cells, "effect": effect + 0.0, "low": low, "high": high}
        )


def behind(study: Study, asked: TokenMap, layer: int, position: str) -> tuple[Sweep | None, list[Node]]:
    """The parts whose output at that token the cell holds or reads, and a sweep of their total effects there."""
    dataset, graph = study.request(asked).dataset, study.model.graph
    heads = graph.head_span(layer)
    parts = {
        "resid": graph.nodes[: heads.start],
        "attention": graph.nodes[heads.start : heads.stop],
        "mlp": [*graph.senders(Node.at(layer).input("mlp")), Node.at(layer)],
    }[asked.of]
    if all(index < pair.diff for index, pair in zip(dataset.locate_one(position), dataset.pairs, strict=True)):
        return None, parts
    patch = Patch(position=position, hold="nothing", metric=asked.metric, denoise=asked.denoise, edits=asked.edits)
    return Sweep(replace(study, n=len(dataset)).get(patch)), parts
