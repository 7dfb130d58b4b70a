"""Results on disk, addressed by request and by pair.

`<model>/<kind>-<hash of settings>/` holds shards: npz files with a JSON header, the keys of some pairs, and
one row for each. Shards are written whole and never changed, so a larger run extends a smaller one, a
stopped run resumes, and processes can share a folder with no lock.
"""

from __future__ import annotations

import io
import json
import logging
import os
import re
import threading
import uuid
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from platformdirs import user_cache_path

from ..measurements import Request, Result, Rows, join_rows
from ..tasks.dataset import TokenPair
from ..tasks.pairs import digest

FORMAT = 1
DISK_BYTES = 2 << 30
MEMORY_BYTES = 256 << 20
_SHARD = "[0-9a-f]" * 20 + ".npz"
_UNREADABLE = (
    OSError,
    ValueError,
    KeyError,
    EOFError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
log = logging.getLogger(__name__)


def user_cache() -> Path:
    return Path(os.environ.get("CIRCUIT_REUSE_CACHE") or user_cache_path("circuit-reuse")).expanduser()


def model_slug(name: str) -> str:
    return re.sub(r"[^\w-]", "_", Path(name).name)


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class _OtherFormatError(ValueError):
    """Another version of the app may still want this file."""


@dataclass(frozen=True, eq=False)
class _Shard:
    rows_by_pair: dict[str, int]
    # A file, or the rows themselves when they could not be written.
    source: Path | Rows


class Store:
    """Reads `shipped` and `folder`, and writes to `folder`. With no folder that works, results stay in memory."""

    def __init__(self, shipped: Path | None, folder: Path | None, disk_bytes: int = DISK_BYTES) -> None:
        self.shipped, self.folder, self.disk_bytes = shipped, folder, disk_bytes
        self.notices: deque[str] = deque(maxlen=5)
        self._lock = threading.RLock()
        self._indices: LRUCache[Path, _Shard] = LRUCache(2_000)
        self._rows: LRUCache[Path, Rows] = LRUCache(MEMORY_BYTES, getsizeof=_size)
        self._unsaved: LRUCache[str, list[_Shard]] = LRUCache(256)
        self._damaged: set[Path] = set()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def lacking(self, request: Request, pairs: Sequence[TokenPair] | None = None) -> list[TokenPair]:
        """The pairs with no stored row, each once."""
        wanted = {pair.key: pair for pair in (request.dataset.pairs if pairs is None else pairs)}
        for shard in self._shards(request):
            wanted = {key: pair for key, pair in wanted.items() if key not in shard.rows_by_pair}
        return list(wanted.values())

    def shipped_count(self, request: Request) -> int:
        """How many of the leading pairs ship with the app."""
        keys = {key for shard in self._files(self.shipped, request) for key in shard.rows_by_pair}
        pairs = request.dataset.pairs
        return next((index for index, pair in enumerate(pairs) if pair.key not in keys), len(pairs))

    def read(self, request: Request) -> Result | None:
        """The result on as many of the request's pairs as are stored."""
        wanted = dict(enumerate(pair.key for pair in request.dataset.pairs))
        parts: list[Rows] = []
        found: list[int] = []
        with self._lock:
            for shard in self._shards(request):
                held = {index: shard.rows_by_pair[key] for index, key in wanted.items() if key in shard.rows_by_pair}
                if held and (rows := self._load(shard)):
                    parts.append({name: array[list(held.values())] for name, array in rows.items()})
                    found += held
                    wanted = {index: key for index, key in wanted.items() if index not in held}
        if not found:
            return None
        order = np.argsort(found)
        dataset = request.dataset.select(sorted(found)) if wanted else request.dataset
        return Result(request.measurement, dataset, {name: array[order] for name, array in join_rows(parts).items()})

    def add(self, request: Request, pairs: Sequence[TokenPair], rows: Rows) -> None:
        keys = [pair.key for pair in pairs]
        if not self._write(request, keys, rows):
            with self._lock:
                self._unsaved.setdefault(request.key, []).append(_Shard(_index(keys), rows))

    def tidy(self, request: Request) -> None:
        """Join a finished request's shards into one, and keep the folder under its cap."""
        keys = [pair.key for pair in request.dataset.pairs]
        within = set(keys)
        pieces = [shard for shard in self._files(self.folder, request) if within.issuperset(shard.rows_by_pair)]
        result = self.read(request) if len(pieces) > 1 else None
        if result and len(result) == len(keys) and (joined := self._write(request, keys, result.rows)):
            with self._lock:
                for piece in pieces:
                    if isinstance(piece.source, Path) and piece.source != joined:
                        _remove(piece.source)
        self._prune()

    def _prune(self) -> None:
        if self.folder is None:
            return
        stats = {}
        # Only names that this class gives are ever removed: the folder may hold other things.
        for pattern in (_SHARD, "[0-9a-f]" * 32 + ".partial"):
            for path in self.folder.glob(f"*/*-*/{pattern}"):
                with suppress(OSError):
                    stats[path] = path.stat()
        excess = sum(stat.st_size for stat in stats.values()) - self.disk_bytes
        for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns)[:-1]:
            if excess > 0:
                excess -= stats[path].st_size
                _remove(path)

    def _write(self, request: Request, keys: list[str], rows: Rows) -> Path | None:
        if self.folder is None:
            return None
        path = _folder_of(self.folder, request) / f"{digest(keys)}.npz"
        content = io.BytesIO()
        header = np.array(json.dumps({"format": FORMAT, "settings": request.settings}))
        # With pairs as the fastest axis, neighbouring values are alike and compress better.
        arrays = {name: np.asfortranarray(array) for name, array in rows.items()}
        np.savez_compressed(content, allow_pickle=False, header=header, pairs=np.array(keys, dtype=bytes), **arrays)
        try:
            write_atomically(path, content.getvalue())
        except OSError as error:
            self._notify(f"Results cannot be saved ({error.strerror}), so they last only while the app runs.")
            return None
        self._damaged.discard(path)
        return path

    def _shards(self, request: Request) -> list[_Shard]:
        with self._lock:
            roots = dict.fromkeys((self.shipped, self.folder))
            return [*(s for root in roots for s in self._files(root, request)), *self._unsaved.get(request.key, [])]

    def _files(self, root: Path | None, request: Request) -> Iterator[_Shard]:
        try:
            paths = sorted(_folder_of(root, request).glob("*.npz")) if root else []
        except OSError:
            return
        for path in paths:
            with self._lock:
                if path not in self._indices and path not in self._damaged:
                    self._open(path, request)
                shard = self._indices.get(path)
            if shard:
                yield shard

    def _open(self, path: Path, request: Request) -> None:
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                header = json.loads(file["header"].item())
                if header["format"] != FORMAT:
                    raise _OtherFormatError(f"it has format {header['format']}, and this version reads {FORMAT}")
                if digest(header["settings"]) != request.key:
                    raise ValueError("it belongs to another request")
                self._indices[path] = _Shard(_index(file["pairs"].astype(str).tolist()), path)
        except (*_UNREADABLE, TypeError) as error:
            self._drop(path, error)

    def _load(self, shard: _Shard) -> Rows | None:
        path = shard.source
        if not isinstance(path, Path):
            return path
        if path in self._rows:
            return self._rows[path]
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                rows = {name: np.ascontiguousarray(file[name]) for name in file if name not in ("header", "pairs")}
        except _UNREADABLE as error:
            self._drop(path, error)
            return None
        with suppress(ValueError):  # Larger than the whole cache.
            self._rows[path] = rows
        return rows

    def _drop(self, path: Path, error: Exception) -> None:
        self._indices.pop(path, None)
        if not isinstance(error, FileNotFoundError):  # Another process has just joined it into a larger shard.
            self._damaged.add(path)
            if self.folder and path.is_relative_to(self.folder) and not isinstance(error, OSError | _OtherFormatError):
                _remove(path)
            # Visitors see notices, so they leave out the host's paths.
            cause = error.strerror if isinstance(error, OSError) else error
            self._notify(f"The stored result {path.parent.name}/{path.name} is unusable ({cause}) and is recomputed.")

    def _notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
            log.warning(notice)


def _folder_of(root: Path, request: Request) -> Path:
    return root / model_slug(request.settings["model"]) / f"{request.settings['kind']}-{request.key}"


def _index(keys: list[str]) -> dict[str, int]:
    return {key: row for row, key in enumerate(keys)}


def _size(rows: Rows) -> int:
    return sum(array.nbytes for array in rows.values())


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
        path.parent.rmdir()  # Fails unless that was its last shard.
