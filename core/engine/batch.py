"""Pairs as padded tensors, their cached keys and values, and their metric."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from functools import cached_property

import torch
from cachetools import LRUCache
from jaxtyping import Float, Int
from torch import Tensor

from ..tasks.dataset import TokenPair
from .forward import KeysValues, Pass, Stream, Trace, Window
from .prefixes import keys_and_values, pad_left
from .weights import Weights

PrefixCache = MutableMapping[tuple[int, ...], KeysValues]
# Logits over the whole vocabulary are made for this many rows at a time.
LOGIT_ROWS = 128


def group(pairs: Sequence[TokenPair], kind: Callable[[TokenPair], int], tokens: int) -> Iterator[list[int]]:
    """Indices of pairs that can run together: of one kind, of similar length, and not too many."""
    lengths = [max(len(pair.clean), len(pair.corrupted)) for pair in pairs]
    batch: list[int] = []
    for index in sorted(range(len(pairs)), key=lambda index: (kind(pairs[index]), lengths[index])):
        if batch and (
            kind(pairs[index]) != kind(pairs[batch[0]])
            or lengths[index] > 1.25 * lengths[batch[0]] + 4
            or lengths[index] * (len(batch) + 1) > tokens
        ):
            yield batch
            batch = []
        batch.append(index)
    yield batch


class Batch:
    def __init__(self, weights: Weights, pairs: Sequence[TokenPair], cache: PrefixCache, float32: bool = False) -> None:
        self.weights, self.pairs, self._cache, self._float32 = weights, pairs, cache, float32
        self.clean, self.padding = pad_left([pair.clean for pair in pairs], weights.device)
        self.width = self.clean.shape[1]

    def columns(self, indices: Callable[[TokenPair], Sequence[int]]) -> list[list[int]]:
        """Each pair's token indices as columns of the padded batch."""
        return [[index + pad for index in indices(pair)] for pair, pad in zip(self.pairs, self.padding, strict=True)]

    def padded(self, values: Sequence[Sequence[int]]) -> Int[Tensor, "pair column"]:
        """A number for each token of each clean prompt, laid out as the batch is."""
        return pad_left(values, self.weights.device)[0]

    def column_of(self, position: str) -> int:
        """For pairs that have the position equally far from END."""
        return self.pairs[0].find(position)[0] + self.padding[0]

    def mask(self, indices: Callable[[TokenPair], Sequence[int]]) -> Float[Tensor, "pair column"]:
        mask = torch.zeros(self.clean.shape)
        for row, columns in enumerate(self.columns(indices)):
            mask[row, columns] = 1
        return mask.to(self.weights.device)

    def window(self, start: int) -> Window:
        return Window(self.weights, self.padding, start, self.width, self._prefixes if start else (), self._float32)

    def run_corrupted(self, columns: Sequence[int] = (), record: Collection[str] = ()) -> tuple[Stream, Trace]:
        """The corrupted prompts' last stream, and activations at the partners of these columns of the clean ones."""
        tokens, padding = pad_left([pair.corrupted for pair in self.pairs], self.weights.device)
        rows = list(zip(self.pairs, self.padding, padding, strict=True))
        partners = [[own + pair.partners[max(column - pad, 0)] for column in columns] for pair, pad, own in rows]
        # Before DIFF the corrupted run is the clean one, so it can start there.
        start = min(min([own + pair.diff, *found]) for (pair, _, own), found in zip(rows, partners, strict=True))
        window = Window(self.weights, padding, start, tokens.shape[1], self._prefixes if start else (), self._float32)
        run = Pass(window, record=record)
        final = run.run(tokens)
        index = torch.tensor(partners, dtype=torch.long, device=self.weights.device)[:, None, :, None] - start
        return final, {key: kept.take_along_dim(index, 2) for key, kept in run.trace.items() if key[1] in record}

    @cached_property
    def _prefixes(self) -> list[KeysValues]:
        """Keys and values of each clean prompt up to its last token, which every pass recomputes anyway."""
        wanted = [pair.clean[:-1] or pair.clean for pair in self.pairs]
        found = {prompt: self._cache[prompt] for prompt in wanted if prompt in self._cache}
        if missing := [prompt for prompt in dict.fromkeys(wanted) if prompt not in found]:
            self._make_room(sum(map(len, missing)))
            found |= zip(missing, keys_and_values(self.weights, missing), strict=True)
            for prompt in missing:
                try:
                    self._cache[prompt] = found[prompt]
                except ValueError:  # Larger than the whole cache.
                    break
        return [found[prompt] for prompt in wanted]

    def _make_room(self, tokens: int) -> None:
        """Evict before computing and not after, which takes a batch off the peak."""
        cache, needed = self._cache, self.weights.info.cache_bytes(tokens)
        while isinstance(cache, LRUCache) and cache and cache.currsize + needed > cache.maxsize:
            cache.popitem()

    @cached_property
    def direction(self) -> Float[Tensor, "pair d"]:
        """Reads the mean logit of the right answers minus that of the wrong ones."""
        rows = self.weights.unembed.weight
        return torch.stack([rows[list(pair.right)].mean(0) - rows[list(pair.wrong)].mean(0) for pair in self.pairs])

    def logits(self, final: Stream) -> Float[Tensor, "pair vocabulary"]:
        return self.weights.unembed(self.weights.final_norm(final[:, 0, -1]))

    def scorer(self, base: Stream) -> Callable[[Stream], Float[Tensor, "pair variant"]]:
        """The task's metric, for final residual streams that are variants of `base`."""
        norm, unembed = self.weights.final_norm, self.weights.unembed
        if self.pairs[0].metric == "logit difference":
            return lambda final: (norm(final[:, :, -1]) * self.direction[:, None]).sum(-1)

        base_x, base_logits = norm(base[:, :, -1]), self.logits(base)
        signs = torch.zeros_like(base_logits)
        for row, pair in enumerate(self.pairs):
            signs[row, list(pair.right)] += 1
            signs[row, list(pair.wrong)] -= 1

        def probability_difference(final: Stream) -> Float[Tensor, "pair variant"]:
            if final is base:
                return (base_logits.softmax(-1) * signs).sum(-1, keepdim=True)
            moves = (norm(final[:, :, -1]) - base_x).split(max(1, LOGIT_ROWS // len(self.pairs)), dim=1)
            logits = (unembed.change(move).add_(base_logits[:, None]) for move in moves)
            return torch.cat([part.softmax(-1).mul_(signs[:, None]).sum(-1) for part in logits], dim=1)

        return probability_difference

    def metric(self, final: Stream) -> Float[Tensor, " pair"]:
        return self.scorer(final)(final)[:, 0]
