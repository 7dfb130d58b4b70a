"""Edits laid over a batch. A window that has an editor applies it in every pass, so any measurement can be edited."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..errors import InputError
from ..measurements.edits import ATTENTION_KINDS, NOTHING_LEFT, Edit
from ..tasks.means import MeanPlan

Stream = Float[Tensor, "pair variant token d"]
PerHead = Float[Tensor, "pair variant token head d_head"]
Pattern = Float[Tensor, "pair head variant query key"]
# By position name: which tokens are averaged together, and in each slot the mean of each layer's `o_in` and `mlp`.
Means = Mapping[str, tuple[MeanPlan, Mapping[tuple[int, str], Float[Tensor, "slot d"]]]]
OUTPUTS = ("o_in", "mlp")


def evenly(keys: Float[Tensor, "*rows key"]) -> Float[Tensor, "*rows key"]:
    return keys / keys.sum(-1, keepdim=True)


@dataclass(frozen=True)
class Placed:
    edit: Edit
    # By layer, the heads that are edited, and None for its MLP.
    parts: dict[int, list[int | None]]
    strength: Float[Tensor, "pair column"]
    keys: Float[Tensor, "pair 1 1 1 column"]
    slots: Int[Tensor, "pair 1 column"]

    def heads(self, layer: int) -> list[int]:
        return [head for head in self.parts.get(layer, ()) if head is not None]


@dataclass(frozen=True)
class Editor:
    """Its methods take activations whose tokens are the last ones before the column `stop`."""

    placed: list[Placed]
    means: Means
    # The first column that an edit can change, and from there on the outputs of the unedited corrupted run.
    start: int
    corrupted: Mapping[tuple[int, str], Stream]

    def rows(self, rows: list[int]) -> Editor:
        """For some of the batch's pairs."""
        placed = [replace(p, strength=p.strength[rows], keys=p.keys[rows], slots=p.slots[rows]) for p in self.placed]
        return replace(self, placed=placed, corrupted={key: kept[rows] for key, kept in self.corrupted.items()})

    def pattern(self, layer: int, pattern: Pattern, stop: int) -> Pattern:
        for placed in self.placed:
            if placed.edit.kind not in ATTENTION_KINDS or not (heads := placed.heads(layer)):
                continue
            current, strength = pattern[:, heads], placed.strength[:, None, None, stop - pattern.shape[3] : stop, None]
            is_forced = placed.edit.kind == "force"
            target = evenly(placed.keys)[..., :stop] if is_forced else current * (1 - placed.keys[..., :stop])
            if placed.edit.renormalise:
                target = torch.where(strength > 0, evenly(target), current)
                if not target.isfinite().all():
                    raise InputError(f"{NOTHING_LEFT}: a head of layer {layer} attends only to the blocked tokens.")
            pattern[:, heads] = torch.lerp(current, target, strength)
        return pattern

    def heads(self, layer: int, z: PerHead, stop: int) -> PerHead:
        for placed in self.placed:
            if placed.edit.kind not in ATTENTION_KINDS and (heads := placed.heads(layer)):
                z[..., heads, :] = self._ablated(placed, (layer, "o_in"), z.flatten(-2), stop).view(z.shape)[
                    ..., heads, :
                ]
        return z

    def mlp(self, layer: int, output: Stream, stop: int) -> Stream:
        for placed in self.placed:
            if None in placed.parts.get(layer, ()):
                output = self._ablated(placed, (layer, "mlp"), output, stop)
        return output

    def _ablated(self, placed: Placed, key: tuple[int, str], output: Stream, stop: int) -> Stream:
        columns = torch.arange(stop - output.shape[2], stop, device=output.device)
        if placed.edit.kind == "corrupted":
            # Columns before `start` have no strength, so any value will do for them.
            target = self.corrupted[key][:, :, (columns - self.start).clamp(min=0)]
        elif placed.edit.kind == "mean":
            target = self.means[placed.edit.at][1][key][placed.slots[..., columns]]
        else:
            target = output.new_zeros(())
        strength = placed.strength[:, None, columns, None] * (columns >= self.start)[:, None]
        return torch.lerp(output, target, strength).contiguous()
