"""From final residual streams to a metric. Higher is always nearer to the clean run, so KL is negated."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from ..tasks.dataset import TokenPair
from ..tasks.pairs import KL
from .forward import Stream
from .weights import Weights

# Logits over the whole vocabulary are made for this many rows at a time.
LOGIT_ROWS = 128
Scores = Float[Tensor, "pair variant"]
Logits = Float[Tensor, "pair variant vocabulary"]


def answer_direction(weights: Weights, pairs: Sequence[TokenPair]) -> Float[Tensor, "pair d"]:
    """Reads the mean logit of the right answers minus that of the wrong ones."""
    rows = weights.unembed.weight
    return torch.stack([rows[list(pair.right)].mean(0) - rows[list(pair.wrong)].mean(0) for pair in pairs])


class Scorer:
    """Scores streams that are variants of `base`. KL is measured from `clean`, by default `base` too."""

    def __init__(
        self,
        weights: Weights,
        pairs: Sequence[TokenPair],
        base: Stream,
        metric: str | None = None,
        clean: Stream | None = None,
    ) -> None:
        self.weights, self.metric, self.base = weights, metric or pairs[0].metric, base
        if self.metric == "logit difference":
            self.direction = answer_direction(weights, pairs)
            return
        self.base_x = weights.final_norm(base[:, :, -1])
        self.base_logits = weights.unembed(self.base_x)
        if self.metric == KL:
            logits = self.base_logits if clean is None else weights.unembed(weights.final_norm(clean[:, :, -1]))
            self.clean = logits.log_softmax(-1)
            return
        self.signs = torch.zeros_like(self.base_logits)
        for row, pair in enumerate(pairs):
            self.signs[row, 0, list(pair.right)] += 1
            self.signs[row, 0, list(pair.wrong)] -= float(self.metric == "probability difference")

    def __call__(self, final: Stream, rows: slice | list[int] = slice(None)) -> Scores:
        """`rows` says which of the batch's pairs the streams belong to."""
        weights = self.weights
        x = weights.final_norm(final[:, :, -1])
        if self.metric == "logit difference":
            return (x * self.direction[rows, None]).sum(-1)
        read = self._reader(rows)
        if final is self.base:
            return read(self.base_logits)
        moves = (x - self.base_x[rows]).split(max(1, LOGIT_ROWS // len(x)), dim=1)
        return torch.cat([read(weights.unembed.change(move).add_(self.base_logits[rows])) for move in moves], dim=1)

    def _reader(self, rows: slice | list[int]) -> Callable[[Logits], Scores]:
        if self.metric == KL:
            clean = self.clean[rows]
            probabilities = clean.exp()
            return lambda logits: logits.log_softmax(-1).sub_(clean).mul_(probabilities).sum(-1)
        signs = self.signs[rows]
        if self.metric == "log-probability":
            return lambda logits: logits.log_softmax(-1).add_(signs.log()).logsumexp(-1)
        return lambda logits: logits.softmax(-1).mul_(signs).sum(-1)
