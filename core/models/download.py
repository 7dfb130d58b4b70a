"""Fetching a model from Hugging Face: weights, configuration and tokenizer, and never its code."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError, RepositoryNotFoundError
from tqdm.auto import tqdm

from ..errors import InputError
from .files import missing_files
from .info import check_supported

FILES = ["config.json", "tokenizer*", "special_tokens_map.json", "vocab.json", "merges.txt", "model*.safetensors*"]


def download(name: str, revision: str | None = None, report: Callable[[int, int], None] | None = None) -> None:
    """Fetch what is not yet on disk. `report` gets bytes done and in all; without it a bar is printed."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs)

        def display(self, *_: Any, **__: Any) -> None:
            if report and self.unit == "B" and self.total:
                report(int(self.n), int(self.total))

    try:
        config = Path(hf_hub_download(name, "config.json", revision=revision))
        check_supported(name, json.loads(config.read_bytes()))
        folder = snapshot_download(name, revision=revision, allow_patterns=FILES, tqdm_class=Bar if report else None)
    except InputError:
        raise
    except GatedRepoError as error:
        raise InputError(f"{name} is gated. Accept its terms on huggingface.co and set HF_TOKEN.") from error
    except (RepositoryNotFoundError, RemoteEntryNotFoundError) as error:
        raise InputError(f"Unknown model '{name}': it is no folder, and Hugging Face has no such model.") from error
    except Exception as error:  # The hub's HTTP and disk errors share no base class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"The download of '{name}' failed: {cause} Check the name, the network and the disk, then try again."
        ) from error
    if missing := missing_files(Path(folder)):
        raise InputError(f"The download of '{name}' failed: {', '.join(missing)} could not be had.")


class Download:
    """A download in the background, which a page can watch."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.done = self.total = 0
        self.error: InputError | None = None
        self.thread = threading.Thread(target=self._run, args=(name, revision), daemon=True)
        self.thread.start()

    def _run(self, name: str, revision: str | None) -> None:
        def report(done: int, total: int) -> None:
            self.done, self.total = done, total

        try:
            download(name, revision, report)
        except InputError as error:
            self.error = error
