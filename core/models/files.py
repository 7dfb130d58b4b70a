"""Where a model's files are on this machine."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from ..errors import InputError
from .names import title_of


class NotDownloadedError(InputError):
    """The work needs files that are not on this machine."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        super().__init__(f"This needs {title_of(name)}, which is not on this machine.")
        self.name, self.revision = name, revision


def model_folder(name: str, revision: str | None = None) -> Path:
    """Where the model's files are. Never touches the network."""
    if Path(name).is_absolute():
        return Path(name)
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except HFValidationError as error:
        raise InputError(f"'{name}' is neither a folder nor a Hugging Face model name.") from error
    if not isinstance(config, str) or missing_files(Path(config).parent):
        raise NotDownloadedError(name, revision)
    return Path(config).parent


def missing_files(folder: Path) -> list[str]:
    index = folder / "model.safetensors.index.json"
    weights = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else {"model.safetensors"}
    return [name for name in ("config.json", "tokenizer.json", *sorted(weights)) if not (folder / name).exists()]


def fingerprint(folder: Path) -> str:
    """A folder has no revision, and hashing gigabytes is slow; any rewrite changes a size or a time."""
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:40]
