"""Inside an MLP: what it writes at END, and what each of its neurons adds to the logit difference."""

from __future__ import annotations

import torch

from ..measurements import Neurons, NeuronTokens
from .batch import Batch
from .contrast import trim
from .forward import Pass
from .reading import Arrays, TokenText, moved_tokens


def neurons(batch: Batch, asked: Neurons, text: TokenText) -> Arrays:
    weights, end, key = batch.weights, batch.width - 1, (asked.layer, "down_in")
    run = Pass(batch.window(end), record=("down_in", "mlp"))
    final = run.run(batch.clean)[:, 0, -1]
    corrupted_final, corrupted = batch.run_corrupted([end], ("down_in",))
    outputs = weights.neuron_outputs(asked.layer)
    moves = (corrupted[key] - run.trace[key])[:, 0, 0]
    clean, other = ((weights.final_norm(x) * batch.direction).sum(-1) for x in (final, corrupted_final[:, 0, -1]))
    patched = [
        weights.final_norm(torch.addcmul(stream, move[:, None], outputs)) @ direction
        for stream, move, direction in zip(final, moves, batch.direction, strict=True)
    ]
    return {
        "clean": clean,
        "corrupted": other,
        "change": trim(torch.stack(patched) - clean[:, None], (clean - other)[:, None]).half(),
        **moved_tokens(weights, run.trace[asked.layer, "mlp"][:, 0, 0], text),
    }


def neuron_tokens(batch: Batch, asked: NeuronTokens, text: TokenText) -> Arrays:
    outputs = batch.weights.neuron_outputs(asked.layer)[list(asked.neurons)]
    return moved_tokens(batch.weights, outputs.expand(len(batch.pairs), -1, -1), text)
