"""What is known of a model without loading it: its name, revision, shape and files."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .components import Component
from .errors import InputError

SHORT_NAMES = {name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")}
SMALL, MEDIUM, LARGE = (SHORT_NAMES[name] for name in ("gpt2", "gpt2-medium", "gpt2-large"))
TITLES = {SMALL: "GPT-2 Small", MEDIUM: "GPT-2 Medium", LARGE: "GPT-2 Large"}
MODEL_TYPES = ("gpt2", "gpt_neox", "llama", "mistral", "qwen2")


class NotDownloadedError(InputError):
    """The work needs files that are not on this machine."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        super().__init__(f"This needs {title_of(name)}, which is not on this machine.")
        self.name, self.revision = name, revision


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


def check_supported(name: str, config: dict[str, object]) -> None:
    if (kind := config.get("model_type")) not in MODEL_TYPES:
        raise InputError(f"{name} is a model of type '{kind}'. The supported types are {', '.join(MODEL_TYPES)}.")
    if "quantization_config" in config:
        raise InputError(f"{name} is quantised. Use the same model with full weights.")


@dataclass(frozen=True)
class ModelInfo:
    name: str
    revision: str
    layers: int
    heads: int
    parallel_blocks: bool
    max_tokens: int
    bos_token: int | None
    file_bytes: int

    @classmethod
    def read(cls, name: str, revision: str | None = None) -> ModelInfo:
        folder = model_folder(name, revision)
        try:
            if missing := missing_files(folder):
                raise InputError(f"The folder '{name}' is not a whole model: it has no {', '.join(missing)}.")
            config = json.loads((folder / "config.json").read_bytes())
            check_supported(name, config)
            gpt2 = config["model_type"] == "gpt2"
            context = config["n_positions" if gpt2 else "max_position_embeddings"]
            return cls(
                name=name,
                revision=_fingerprint(folder) if Path(name).is_absolute() else folder.name,
                layers=config["n_layer" if gpt2 else "num_hidden_layers"],
                heads=config["n_head" if gpt2 else "num_attention_heads"],
                parallel_blocks=config["model_type"] == "gpt_neox" and config.get("use_parallel_residual", True),
                # Within its window, sliding attention is ordinary attention.
                max_tokens=min(context, config.get("sliding_window") or context),
                bos_token=config.get("bos_token_id"),
                file_bytes=sum(path.stat().st_size for path in folder.glob("model*.safetensors")),
            )
        except (KeyError, AttributeError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"The configuration of {name} cannot be read ({error!r}).") from error

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def folder(self) -> Path:
        return model_folder(self.name, self.revision)

    def require_files(self) -> None:
        """Raises `NotDownloadedError` at once, where waiting in a queue or importing torch would come first."""
        model_folder(self.name, self.revision)

    @cached_property
    def components(self) -> tuple[Component, ...]:
        """Every sender in the order of computation, which is also the order of stored effects."""
        return tuple(Component(layer, head) for layer in range(self.layers) for head in (*range(self.heads), None))

    @cached_property
    def head_names(self) -> list[str]:
        return [str(component) for component in self.components if component.head is not None]

    def find(self, name: str) -> Component:
        component = Component.parse(name)
        if component.layer >= self.layers or (component.head or 0) >= self.heads:
            raise InputError(
                f"{self.title} has no {component}: its layers are 0 to {self.layers - 1} "
                f"and its heads 0 to {self.heads - 1}."
            )
        return component

    def senders_before(self, component: Component) -> int:
        """How many of `components` are computed before this one reads its input."""
        own_layer = self.heads if component.head is None and not self.parallel_blocks else 0
        return component.layer * (self.heads + 1) + own_layer

    def parameter_count(self) -> int:
        from safetensors import safe_open

        count = 0
        for path in self.folder.glob("model*.safetensors"):
            with safe_open(path, "numpy") as file:
                count += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
        return count


def _fingerprint(folder: Path) -> str:
    """A folder has no revision, and hashing gigabytes is slow; any rewrite changes a size or a time."""
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:40]
