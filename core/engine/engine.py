"""A loaded model with its cache of activations: turns a measurement and pairs into arrays."""

from __future__ import annotations

from collections.abc import Generator, Sequence

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from ..errors import InputError
from ..measurements import (
    Attribute,
    Continue,
    Evaluate,
    ForceEach,
    Measurement,
    Observe,
    Patch,
    Patterns,
    Probe,
    Promote,
    Request,
    Routes,
    Rows,
    join_rows,
)
from ..tasks.dataset import TokenPair
from ..tasks.means import MeanPlan, plan_means
from ..tasks.vocabulary import vocabulary_of
from . import reading
from .batch import Batch, PrefixCache, group
from .budget import release_free_memory
from .editing import Means, force_each, sum_heads
from .patching import path_patch
from .probing import probe
from .routes import try_routes
from .weights import Weights

# On one pair bfloat16 can be off by a tenth of a point. Over this many, its rounding averages out.
BFLOAT16_PAIRS = 3


class Engine:
    def __init__(self, weights: Weights, cache_bytes: int) -> None:
        self.weights = weights
        self.activations: PrefixCache = LRUCache(cache_bytes, getsizeof=lambda tensor: tensor.nbytes)
        self._means: LRUCache[tuple[str, str], tuple[MeanPlan, Tensor]] = LRUCache(4)
        self._text = vocabulary_of(weights.info).text

    def measure(self, request: Request, pairs: Sequence[TokenPair]) -> Generator[None, None, Rows]:
        """Rows for some of the request's pairs. Yields wherever other work may run."""
        weights = self.weights
        while True:
            try:
                rows = yield from self._measure_in_batches(request, pairs)
                release_free_memory()
                return rows
            except torch.OutOfMemoryError:
                if weights.budget == weights.budget.halved():
                    raise InputError(
                        f"{weights.device} is out of memory even for one pair. Try --device cpu."
                    ) from None
            # Outside the handler, whose traceback holds the tensors.
            weights.budget = weights.budget.halved()
            self.activations.clear()
            torch.cuda.empty_cache()

    def _measure_in_batches(self, request: Request, pairs: Sequence[TokenPair]) -> Generator[None, None, Rows]:
        measurement = request.measurement

        def kind(pair: TokenPair) -> int:
            if isinstance(measurement, Patch | Routes | Observe):
                return len(pair.clean) - pair.find(measurement.position)[0]
            return len(pair.clean) if isinstance(measurement, Patterns) else 0

        means = yield from self._head_means(request)
        float32 = len(request.dataset) < BFLOAT16_PAIRS
        parts, order = [], []
        for indices in group(pairs, kind, self.weights.budget.batch_tokens):
            arrays = yield from self._measure(measurement, self._batch(pairs, indices, float32), means)
            parts.append({name: a.cpu().numpy() if isinstance(a, Tensor) else a for name, a in arrays.items()})
            order += indices
            yield
        return {name: array[np.argsort(order)] for name, array in join_rows(parts).items()}

    def _batch(self, pairs: Sequence[TokenPair], indices: list[int], float32: bool = False) -> Batch:
        return Batch(self.weights, [pairs[index] for index in indices], self.activations, float32)

    def _measure(self, measurement: Measurement, batch: Batch, means: Means) -> Generator[None, None, reading.Arrays]:
        match measurement:
            case Patch():
                return dict((yield from path_patch(batch, measurement)))
            case Routes():
                return dict((yield from try_routes(batch, measurement)))
            case ForceEach():
                return dict((yield from force_each(batch, measurement)))
            case Evaluate():
                return reading.evaluate(batch, measurement.edits, means, self._text)
            case Continue():
                return reading.continue_prompts(batch, self._text)
            case Attribute():
                return reading.attribute(batch, measurement.edits, means)
            case Observe():
                return reading.observe(batch, measurement.position)
            case Patterns():
                return reading.patterns(batch, measurement.layer)
            case Promote():
                return reading.promote(batch, self._text)
            case Probe():
                return dict(probe(batch))
        raise TypeError(f"The engine cannot measure {measurement!r}.")

    def _head_means(self, request: Request) -> Generator[None, None, Means]:
        dataset, means = request.dataset, {}
        for position in request.measurement.mean_positions:
            if (dataset.key, position) not in self._means:
                plan, total = plan_means(dataset, position), torch.zeros(())
                for indices in group(dataset.pairs, lambda _: 0, self.weights.budget.batch_tokens):
                    total = total + sum_heads(self._batch(dataset.pairs, indices), plan)
                    yield
                self._means[dataset.key, position] = plan, total / len(dataset)
            means[position] = self._means[dataset.key, position]
        return means
