"""Computing on Dask: a shard is one measurement on one block of pairs. Workers need no shared disk."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..measurements import Request, Rows
from .lab import Lab, LocalLab
from .runner import BLOCK_PAIRS
from .store import Store

if TYPE_CHECKING:
    from distributed import Client

# One model a worker process, however many threads it has.
_MODEL_LOCK = threading.Lock()


@cache
def _workers_lab(device: str | None) -> LocalLab:
    return LocalLab(cache=False, device=device)


def run_shard(request: Request, device: str | None) -> Rows:
    with _MODEL_LOCK:
        lab = _workers_lab(device)
        # The model stays loaded; results do not, since they go back to the client.
        lab.store = lab.runner.store = Store(None, None)
        return lab.results([request])[0].rows


def connect(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install the `cluster` extra: pip install '.[cluster]'.") from error
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at '{address}': {error}") from error


class ClusterLab(Lab):
    def __init__(self, store: Store, client: Any, device: str | None = None, block_pairs: int = BLOCK_PAIRS) -> None:
        super().__init__(store, self._compute)
        self.client, self.device, self.block_pairs = client, device, block_pairs

    def _shards(self, request: Request) -> list[tuple[int, Request]]:
        if request.measurement.mean_positions:
            return [(0, request)]
        dataset, lacking = request.dataset, {pair.key for pair in self.store.lacking(request)}
        blocks = {
            start: range(len(dataset))[start : start + self.block_pairs]
            for start in range(0, len(dataset), self.block_pairs)
        }
        wanted = {
            start: [index for index in block if dataset.pairs[index].key in lacking] for start, block in blocks.items()
        }
        return [
            (start, Request(request.measurement, dataset.select(indices)))
            for start, indices in wanted.items()
            if indices
        ]

    def _compute(self, requests: Sequence[Request]) -> None:
        from distributed import KilledWorker, as_completed
        from tqdm.auto import tqdm

        # In this order a worker seldom changes its model, and often still has a block's keys and values.
        shards = sorted(
            (shard for request in requests for shard in self._shards(request)),
            key=lambda shard: (shard[1].dataset.model.name, shard[1].dataset.task.key, shard[0]),
        )
        futures = {
            self.client.submit(run_shard, shard, self.device, pure=False, priority=-order): shard
            for order, (_, shard) in enumerate(shards)
        }
        for future in tqdm(as_completed(futures), total=len(futures), unit=" shards", leave=False, disable=None):
            shard = futures.pop(future)
            try:
                self.store.add(shard, shard.dataset.pairs, future.result())
            except KilledWorker as error:
                raise InputError(
                    f"Workers keep dying on {shard.dataset.model.title}. Give them more memory."
                ) from error
            future.release()
        for request in requests:
            self.store.tidy(request)
