"""Which of a head's inputs carries the difference between the prompts.

Tracing asks this first, because swapping one whole input costs far less than patching it from every sender.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence

import torch
from torch import Tensor

from ..graph import HEAD_INPUTS, Input
from ..measurements import Routes
from .batch import Batch
from .forward import EVERYTHING, Pass, PerHead, Stream, Trace, Window, variant_tiles
from .scoring import Scorer


def try_routes(batch: Batch, routes: Routes) -> Generator[None, None, dict[str, Tensor]]:
    """The pairs must have the position equally far from END."""
    column = batch.column_of(routes.position)
    window = batch.window(column)
    clean = Pass(window, record=EVERYTHING)
    final = clean.run(batch.clean)
    corrupted = batch.run_corrupted([column], HEAD_INPUTS)[1]
    score, receivers, patched = Scorer(batch.weights, batch.pairs, final), routes.receivers, []
    for tile in variant_tiles(len(receivers), window):
        run = _RoutePass(window, clean.trace, corrupted, receivers[tile.start : tile.stop])
        patched.append(score(run.run_variants([receiver.owner.layer for receiver in run.receivers])))
        yield
    return {"change": torch.cat(patched, dim=1) - score(final)}


class _RoutePass(Pass):
    def __init__(self, window: Window, clean: Trace, corrupted: Trace, receivers: Sequence[Input]) -> None:
        super().__init__(window, clean)
        self.corrupted, self.receivers = corrupted, receivers

    def heads_of(self, layer: int, name: str, x: Stream) -> PerHead:
        inputs = super().heads_of(layer, name, x)
        corrupted = self.corrupted[layer, name][:, 0, 0].unflatten(-1, inputs.shape[-2:])
        for variant, receiver in enumerate(self.receivers):
            if (receiver.owner.layer, receiver.kind) == (layer, name):
                inputs[:, variant, 0, self.weights.slot(receiver)] = corrupted[:, self.weights.slot(receiver)]
        return inputs
