"""The keys and values of clean prompts, which every later pass reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
from jaxtyping import Int
from torch import Tensor

from .forward import KeysValues, Pass, PerHead, Stream, Window
from .weights import Weights


def pad_left(prompts: Sequence[Sequence[int]], device: torch.device) -> tuple[Int[Tensor, "pair column"], list[int]]:
    width = max(map(len, prompts))
    padding = [width - len(prompt) for prompt in prompts]
    return torch.tensor(
        [[0] * pad + list(prompt) for pad, prompt in zip(padding, prompts, strict=True)], device=device
    ), padding


def keys_and_values(weights: Weights, prompts: Sequence[tuple[int, ...]]) -> list[KeysValues]:
    tokens, padding = pad_left(prompts, weights.device)
    run, last = _PrefixPass(Window(weights, padding, 0, tokens.shape[1]), prompts), len(weights.blocks) - 1
    # Nothing reads what the last layer writes at these tokens.
    run.keys_values(last, weights.blocks[last].attention_norm(run.run(tokens, layers=last)))
    return run.found


class _KeepingPass(Pass):
    kept: list[Tensor]

    def keys_values(self, layer: int, x: Stream) -> tuple[PerHead, PerHead]:
        both = super().keys_values(layer, x)
        self.kept.append(torch.stack(both)[:, :, 0])
        return both


def edited_keys_and_values(window: Window, tokens: Int[Tensor, "pair column"]) -> list[KeysValues]:
    """The window's own prefixes, continued through the window, where its edits act."""
    run = _KeepingPass(window)
    run.kept = []
    run.run(tokens)
    found = torch.stack(run.kept).permute(2, 0, 1, 4, 3, 5)
    return [
        torch.cat([window.prefixes[row][..., : window.start - padding, :], found[row]], dim=-2)
        if padding < window.start
        else found[row][..., padding - window.start :, :]
        for row, padding in enumerate(window.padding)
    ]


class _PrefixPass(Pass):
    """Prompts that start alike have the same activations there, so only one of them is multiplied. Padding is not."""

    def __init__(self, window: Window, prompts: Sequence[tuple[int, ...]]) -> None:
        super().__init__(window)
        weights = self.weights
        shape = (len(weights.blocks), 2, weights.kv_heads)
        self.found = [torch.empty(*shape, len(prompt), weights.d_head, device=weights.device) for prompt in prompts]
        # A tree of the prompts: a node is its parent and a token. `sources` has each node's first column in the batch.
        nodes: dict[tuple[int, int], int] = {}
        sources: list[int] = []
        node_of: list[int] = []
        for prompt, padding in zip(prompts, window.padding, strict=True):
            node_of += [0] * padding
            node = -1
            for token in prompt:
                node = nodes.setdefault((node, token), len(nodes))
                if node == len(sources):
                    sources.append(len(node_of))
                node_of.append(node)
        self.sources, self.node_of = (torch.tensor(listed, device=weights.device) for listed in (sources, node_of))

    def _once_a_node(self, compute: Callable[[Stream], Stream], x: Stream) -> Stream:
        distinct = compute(x.flatten(0, 2).index_select(0, self.sources)[None, None])
        return distinct[0, 0].index_select(0, self.node_of).unflatten(0, x.shape[:3])

    def project(self, layer: int, name: str, x: Stream) -> Stream:
        multiply = partial(super().project, layer, name)
        return self._once_a_node(multiply, x) if name in ("q", "k", "v", "o") else multiply(x)

    def mlp(self, layer: int, resid: Stream) -> Stream:
        return self._once_a_node(partial(super().mlp, layer), resid)

    def keys_values(self, layer: int, x: Stream) -> tuple[PerHead, PerHead]:
        both = super().keys_values(layer, x)
        for row, padding in enumerate(self.window.padding):
            for side, part in enumerate(both):
                self.found[row][layer, side] = part[row, 0, padding:].transpose(0, 1)
        return both
