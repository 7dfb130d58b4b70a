"""The names that a model goes by."""

from __future__ import annotations

from pathlib import Path

from ..errors import InputError

SHORT_NAMES = {name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")}
SMALL, MEDIUM, LARGE = (SHORT_NAMES[name] for name in ("gpt2", "gpt2-medium", "gpt2-large"))
TITLES = {SMALL: "GPT-2 Small", MEDIUM: "GPT-2 Medium", LARGE: "GPT-2 Large"}
DEFAULT_MODEL = MEDIUM


def full_name(name: str) -> str:
    """One spelling for each model: its hub name, or its folder's absolute path."""
    name = name.strip()
    if name in SHORT_NAMES or name in TITLES:
        return SHORT_NAMES.get(name, name)
    if not name or len(name) > 255 or "\0" in name:
        raise InputError("Name a model, such as gpt2-medium, or a folder that holds one.")
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    if name.startswith((".", "~")) or folder.is_absolute():
        raise InputError(f"There is no model folder at '{name}'.")
    return name


def title_of(name: str) -> str:
    return TITLES.get(name, Path(name).name)
