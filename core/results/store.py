"""Results on disk, addressed by request and by pair.

`<model>/<kind>-<hash of settings>/` holds shards. They are written whole and never changed, so a larger run extends
a smaller one, a stopped run resumes, and processes can share a folder with no lock.
"""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from platformdirs import user_cache_path

from ..measurements import Request, Result, Rows, join_rows
from ..tasks.dataset import TokenPair
from . import shards

DISK_BYTES = 2 << 30
MEMORY_BYTES = 256 << 20
INDEXED_PAIRS = 1_000_000
# This many shards of about one size are joined, so that their number grows with the logarithm of the pairs.
JOINED_SHARDS = 16
JOINED_BYTES = 32 << 20
log = logging.getLogger(__name__)


def user_cache() -> Path:
    return Path(os.environ.get("CIRCUIT_REUSE_CACHE") or user_cache_path("circuit-reuse")).expanduser()


@dataclass(frozen=True, eq=False)
class _Shard:
    rows_by_pair: dict[str, int]
    # A file, or the rows themselves when they could not be written.
    source: Path | Rows

    @classmethod
    def of(cls, keys: list[str], source: Path | Rows) -> _Shard:
        return cls({key: row for row, key in enumerate(keys)}, source)


class Store:
    """Reads `shipped` and `folder`, and writes to `folder`. With no folder that works, results stay in memory.

    With no cap (`disk_bytes=None`), what it writes is kept for good, also by a capped store on the same folder.
    """

    def __init__(self, shipped: Path | None, folder: Path | None, disk_bytes: int | None = DISK_BYTES) -> None:
        self.shipped, self.folder, self.disk_bytes = shipped, folder, disk_bytes
        self.notices: deque[str] = deque(maxlen=5)
        self._lock = threading.RLock()
        self._indices: LRUCache[Path, _Shard] = LRUCache(INDEXED_PAIRS, lambda shard: len(shard.rows_by_pair) + 4)
        self._rows: LRUCache[Path, Rows] = LRUCache(MEMORY_BYTES, getsizeof=_size)
        self._unsaved: LRUCache[str, list[_Shard]] = LRUCache(256)
        self._damaged: set[Path] = set()
        # How much may still be written before the folder is measured again.
        self._room = 0

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def lacking(self, request: Request, pairs: Sequence[TokenPair] | None = None) -> list[TokenPair]:
        """The pairs with no stored row, each once."""
        wanted = {pair.key: pair for pair in (request.dataset.pairs if pairs is None else pairs)}
        for shard in self._shards(request):
            for key in wanted.keys() & shard.rows_by_pair.keys():
                del wanted[key]
        return list(wanted.values())

    def shipped_count(self, request: Request) -> int:
        """How many of the leading pairs ship with the app."""
        keys = {key for shard in self._files(self.shipped, request) for key in shard.rows_by_pair}
        pairs = request.dataset.pairs
        return next((index for index, pair in enumerate(pairs) if pair.key not in keys), len(pairs))

    def read(self, request: Request) -> Result | None:
        """The result on as many of the request's pairs as are stored."""
        wanted = defaultdict(list)
        for index, pair in enumerate(request.dataset.pairs):
            wanted[pair.key].append(index)
        parts: list[Rows] = []
        found: list[int] = []
        with self._lock:
            for shard in self._shards(request):
                if (keys := wanted.keys() & shard.rows_by_pair.keys()) and (rows := self._load(shard, request)):
                    held = {index: shard.rows_by_pair[key] for key in keys for index in wanted.pop(key)}
                    parts.append({name: array[list(held.values())] for name, array in rows.items()})
                    found += held
        if not found:
            return None
        order = np.argsort(found)
        dataset = request.dataset.select(sorted(found)) if wanted else request.dataset
        return Result(request.measurement, dataset, {name: array[order] for name, array in join_rows(parts).items()})

    def add(self, request: Request, pairs: Sequence[TokenPair], rows: Rows) -> None:
        keys = [pair.key for pair in pairs]
        with self._lock:
            if not self._write(request, keys, rows, evictable=self.disk_bytes is not None):
                self._unsaved.setdefault(request.key, []).append(_Shard.of(keys, rows))
            alike = defaultdict(list)
            for shard in self._files(self.folder, request):
                alike[_is_evictable(shard), int(math.log(len(shard.rows_by_pair) or 1, JOINED_SHARDS))].append(shard)
            for pieces in alike.values():
                if len(pieces) >= JOINED_SHARDS:
                    self._join(request, pieces)

    def tidy(self, request: Request) -> None:
        """Join a finished request's shards, and keep the folder under its cap."""
        within, evictable = {pair.key for pair in request.dataset.pairs}, self.disk_bytes is not None
        with self._lock:
            own = (shard for shard in self._files(self.folder, request) if _is_evictable(shard) == evictable)
            self._join(request, [shard for shard in own if within.issuperset(shard.rows_by_pair)])
            if self.folder and self.disk_bytes is not None and self._room <= 0:
                self._room = min(_evict(self.folder, self.disk_bytes), self.disk_bytes // 32)

    def _join(self, request: Request, pieces: list[_Shard]) -> None:
        """The pieces are all evictable or all kept, and so is what they become."""
        batch: dict[Path, tuple[list[str], Rows]] = {}
        count = widest = 0
        for piece in pieces if len(pieces) > 1 else ():
            if (
                isinstance(piece.source, Path)
                and shards.has_our_name(piece.source)
                and (rows := self._load(piece, request))
            ):
                order = list(piece.rows_by_pair.values())
                # Rows are padded to the widest.
                count, widest = count + len(order), max(widest, _size(rows) // (max(order) + 1))
                if count * widest > JOINED_BYTES:
                    break
                batch[piece.source] = list(piece.rows_by_pair), {name: array[order] for name, array in rows.items()}
        if len(batch) > 1:
            keys = [key for listed, _ in batch.values() for key in listed]
            joined = self._write(
                request, keys, join_rows([rows for _, rows in batch.values()]), _is_evictable(pieces[0])
            )
            for path in batch if joined else ():
                self._indices.pop(path, None)
                self._rows.pop(path, None)
                _remove(path)

    def _write(self, request: Request, keys: list[str], rows: Rows, evictable: bool) -> bool:
        if self.folder is None:
            return False
        path = shards.folder_of(self.folder, request) / shards.name_for(keys, evictable)
        try:
            self._room -= shards.write(path, request, keys, rows)
        except OSError as error:
            self._notify(f"Results cannot be saved ({error.strerror}), so they last only while the app runs.")
            return False
        self._damaged.discard(path)
        return True

    def _shards(self, request: Request) -> list[_Shard]:
        with self._lock:
            files = (
                shard for root in dict.fromkeys((self.shipped, self.folder)) for shard in self._files(root, request)
            )
            # What is to be kept for good cannot rest on a shard that may be evicted.
            usable = [shard for shard in files if self.disk_bytes is not None or not _is_evictable(shard)]
            return [*usable, *self._unsaved.get(request.key, [])]

    def _files(self, root: Path | None, request: Request) -> Iterator[_Shard]:
        try:
            paths = sorted(shards.folder_of(root, request).glob("*.npz")) if root else []
        except OSError:
            return
        for path in paths:
            with self._lock:
                if path not in self._indices and path not in self._damaged:
                    try:
                        self._indices[path] = _Shard.of(shards.read_keys(path, request), path)
                    except Exception as error:
                        self._drop(path, error)
                shard = self._indices.get(path)
            if shard:
                yield shard

    def _load(self, shard: _Shard, request: Request) -> Rows | None:
        path = shard.source
        if not isinstance(path, Path):
            return path
        if path in self._rows:
            return self._rows[path]
        try:
            rows = shards.read_rows(path, request)
        except Exception as error:
            self._drop(path, error)
            return None
        with suppress(ValueError):  # Larger than the whole cache.
            self._rows[path] = rows
        return rows

    def _drop(self, path: Path, error: Exception) -> None:
        self._indices.pop(path, None)
        if not isinstance(error, FileNotFoundError):  # Another process has just joined it into a larger shard.
            self._damaged.add(path)
            is_ours = self.folder and path.is_relative_to(self.folder) and shards.has_our_name(path)
            if is_ours and not isinstance(error, OSError | shards.OtherFormatError):
                _remove(path)
            # Visitors see notices, so they leave out the host's paths.
            cause = error.strerror if isinstance(error, OSError) else str(error)[:120]
            self._notify(f"The stored result {path.parent.name}/{path.name} is unusable ({cause}) and is recomputed.")

    def _notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
            log.warning(notice)


def _is_evictable(shard: _Shard) -> bool:
    return isinstance(shard.source, Path) and shard.source.name.endswith(shards.EVICTABLE)


def _evict(folder: Path, cap: int) -> int:
    """Remove the oldest evictable shards past the cap, and what killed writers left. Returns the room that is left."""
    stats, results = {}, f"*/*-{'[0-9a-f]' * 20}"
    for path in folder.glob(f"{results}/*{shards.EVICTABLE}"):
        with suppress(OSError):
            stats[path] = path.stat()
    room = cap - sum(stat.st_size for stat in stats.values())
    for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns)[:-1]:
        if room < 0 and shards.has_our_name(path) and shards.is_where_it_was_written(folder, path):
            room += stats[path].st_size
            _remove(path)
    for path in folder.glob(f"{results}/{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 24 * 3600:
                _remove(path)
    return room


def _size(rows: Rows) -> int:
    return sum(array.nbytes for array in rows.values())


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
        path.parent.rmdir()  # Fails unless that was its last shard.
