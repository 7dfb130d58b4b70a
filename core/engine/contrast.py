"""The two runs that patching starts from, and the arrays that it ends with."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from ..measurements.patching import Patching
from .batch import Batch
from .forward import EVERYTHING, Pass
from .scoring import Scorer


class Contrast:
    """`base` is the run that is patched, from the first of `columns` on. `other` has the values to patch in there.

    For denoising the batch holds twins, so that the base is the corrupted run.
    """

    def __init__(self, batch: Batch, asked: Patching, columns: Sequence[int], record: Collection[str]) -> None:
        self.window, self.denoise = batch.window(columns[0]), asked.denoise
        run = Pass(self.window, record=EVERYTHING)
        final, self.base = run.run(batch.clean), run.trace
        other_final, self.other = batch.run_corrupted(columns, record)
        self.score = Scorer(batch.weights, batch.pairs, final, asked.metric, other_final if asked.denoise else None)
        self.base_metric = self.score(final)
        self.other_metric = self.score(other_final)

    def arrays(self, change: Float[Tensor, "pair *cells"]) -> dict[str, Tensor]:
        clean, corrupted = self.base_metric[:, 0], self.other_metric[:, 0]
        if self.denoise:
            clean, corrupted = corrupted, clean
        if self.window.weights.bfloat16 and not self.window.float32:
            change = trim(change.flatten(1), (clean - corrupted)[:, None]).view(change.shape)
        return {"clean": clean, "corrupted": corrupted, "change": change}


def trim(change: Float[Tensor, "pair cell"], gap: Float[Tensor, "pair 1"]) -> Float[Tensor, "pair cell"]:
    """Drop digits below 0.003% of the pair's gap. No figure shows them, and they are half of the stored size."""
    step = torch.exp2(gap.abs().clamp(min=1e-6).log2().floor() - 14)
    return (change / step).round() * step + 0.0
