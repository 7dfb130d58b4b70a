"""The forward pass with edits to attention heads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller

import torch
from jaxtyping import Float
from torch import Tensor

from ..errors import InputError
from ..graph import Node
from ..measurements import ForceEach
from ..measurements.edits import ATTENTION_KINDS, NOTHING_LEFT, Edit
from ..tasks.dataset import WRONG
from ..tasks.means import MeanPlan
from .batch import Batch
from .forward import EVERYTHING, Pass, Pattern, PerHead, Stream, Trace, variant_tiles

# By position name: which tokens are averaged together, and each head's mean output in each slot.
Means = Mapping[str, tuple[MeanPlan, Float[Tensor, "layer slot head d_head"]]]


@dataclass(frozen=True)
class _Placed:
    """An edit laid over a batch."""

    edit: Edit
    heads: dict[int, list[int]]
    strength: Float[Tensor, "pair query"]
    keys: Float[Tensor, "pair 1 1 1 key"]


def _by_layer(heads: Iterable[Node]) -> dict[int, list[int]]:
    layers = defaultdict(list)
    for head in heads:
        layers[head.layer].append(head.head or 0)
    return dict(layers)


def _evenly(keys: Float[Tensor, "*rows key"]) -> Float[Tensor, "*rows key"]:
    return keys / keys.sum(-1, keepdim=True)


class EditedPass(Pass):
    """Covers the tokens from the first edited one to END; an edit at END reruns a single position."""

    def __init__(
        self,
        batch: Batch,
        edits: Sequence[Edit],
        means: Means,
        baseline: Trace | None = None,
        record: Collection[str] = (),
    ) -> None:
        edited = [column for edit in edits for columns in batch.columns(edit.queries) for column in columns]
        start = min(edited, default=batch.width - 1)
        super().__init__(batch.window(start), baseline, record)
        self.means = {
            position: (table, batch.padded([plan.slots[pair.key] for pair in batch.pairs])[:, None, start:])
            for position, (plan, table) in means.items()
        }
        self.placed = [
            _Placed(
                edit,
                _by_layer(edit.heads),
                # Before DIFF the corrupted run still undoes what another edit has changed there.
                batch.mask(edit.queries if edit.to else methodcaller("find", edit.at))[:, start:] * edit.strength,
                batch.mask(edit.keys)[:, None, None, None],
            )
            for edit in edits
        ]
        if any(edit.kind == "corrupted" for edit in edits):
            self.corrupted = batch.run_corrupted(range(start, batch.width), ("o_in",))[1]

    def on_pattern(self, layer: int, pattern: Pattern) -> Pattern:
        for placed in self.placed:
            if placed.edit.kind not in ATTENTION_KINDS or not (heads := placed.heads.get(layer)):
                continue
            current, strength = pattern[:, heads], placed.strength[:, None, None, :, None]
            target = _evenly(placed.keys) if placed.edit.kind == "force" else current * (1 - placed.keys)
            if placed.edit.renormalise:
                target = torch.where(strength > 0, _evenly(target), current)
                if not target.isfinite().all():
                    raise InputError(f"{NOTHING_LEFT}: a head of layer {layer} attends only to the blocked tokens.")
            pattern[:, heads] = torch.lerp(current, target, strength)
        return pattern

    def on_heads(self, layer: int, z: PerHead) -> PerHead:
        for placed in self.placed:
            if placed.edit.kind in ATTENTION_KINDS or not (heads := placed.heads.get(layer)):
                continue
            if placed.edit.kind == "corrupted":
                target = self.corrupted[layer, "o_in"][:, :, -z.shape[2] :].reshape(z.shape)[..., heads, :]
            elif placed.edit.kind == "mean":
                table, slots = self.means[placed.edit.at]
                target = table[layer][:, heads][slots]
            else:
                target = z.new_zeros(())
            z[..., heads, :] = torch.lerp(z[..., heads, :], target, placed.strength[:, None, :, None, None])
        return z


def sum_heads(batch: Batch, plan: MeanPlan) -> Float[Tensor, "layer slot head d_head"]:
    """Each head's clean output in each slot, summed over the pairs."""
    columns = batch.columns(lambda pair: plan.sources[pair.key])
    start = min(map(min, columns))
    run = Pass(batch.window(start), record=("o_in",))
    run.run(batch.clean)
    index = torch.tensor(columns, device=batch.weights.device)[:, :, None] - start
    sums = [
        run.trace[layer, "o_in"][:, 0].take_along_dim(index, 1).sum(0) for layer in range(len(batch.weights.blocks))
    ]
    return torch.stack(sums).unflatten(-1, (batch.weights.heads, -1))


class _CandidatePass(EditedPass):
    """Each variant forces one more head onto the wrong options, and joins the pass at that head's layer."""

    def __init__(self, batch: Batch, edits: Sequence[Edit], baseline: Trace, candidates: Sequence[Node]) -> None:
        super().__init__(batch, edits, {}, baseline)
        self.candidates = candidates
        self.target = _evenly(batch.mask(lambda pair: pair.find(WRONG)))

    def sweep(self) -> Stream:
        return self.run_variants([head.layer for head in self.candidates])

    def on_pattern(self, layer: int, pattern: Pattern) -> Pattern:
        for variant, head in enumerate(self.candidates):
            if head.layer == layer:
                pattern[:, head.head, variant, -1] = self.target
        return super().on_pattern(layer, pattern)


def force_each(batch: Batch, trial: ForceEach) -> Generator[None, None, dict[str, Tensor]]:
    weights = batch.weights
    edits = [Edit("force", trial.chosen, (WRONG,))] if trial.chosen else []
    base = EditedPass(batch, edits, {}, record=EVERYTHING)

    def log_odds(final: Stream) -> Float[Tensor, "pair variant"]:
        x = weights.final_norm(final[:, :, -1])

        def mass(row: int, tokens: Sequence[int]) -> Float[Tensor, " variant"]:
            return (x[row] @ weights.unembed.weight[list(tokens)].T).logsumexp(-1)

        return torch.stack([mass(row, pair.right) - mass(row, pair.rivals) for row, pair in enumerate(batch.pairs)])

    base_score, scores = log_odds(base.run(batch.clean)), []
    for tile in variant_tiles(len(trial.candidates), base.window):
        scores.append(
            log_odds(_CandidatePass(batch, edits, base.trace, trial.candidates[tile.start : tile.stop]).sweep())
        )
        yield
    return {"base": base_score[:, 0], "score": torch.cat(scores, dim=1)}
