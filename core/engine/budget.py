"""How much memory the engine takes: the size of batches and tiles, and giving pages back."""

from __future__ import annotations

import ctypes
import platform
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Budget:
    # On a processor: enough rows to fill the matrix units, and few enough to stay in its cache.
    batch_tokens: int = 1600
    tile_rows: int = 1024

    @classmethod
    def for_device(cls, device: torch.device, layers: int, width: int) -> Budget:
        if device.type != "cuda":
            return cls()
        # A recorded token holds about 20 float32 vectors a layer; a row in flight about 40, for one layer.
        share = torch.cuda.mem_get_info(device)[0] // 4
        return cls(max(1, share // (layers * width * 80)), max(1, min(1 << 16, share // (width * 160))))

    def halved(self) -> Budget:
        return Budget(max(1, self.batch_tokens // 2), max(1, self.tile_rows // 2))


def release_free_memory() -> None:
    """glibc keeps freed pages between long-lived tensors, which adds up to a gigabyte over a long run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
