"""A model's revision and shape, read from its configuration. They are known here and nowhere else."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import InputError
from ..graph import Graph
from .files import fingerprint, missing_files, model_folder
from .names import title_of

MODEL_TYPES = ("gpt2", "gpt_neox", "llama", "mistral", "qwen2")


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
    kv_heads: int
    d_head: int
    width: int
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
            heads, width = (
                config[key] for key in (("n_head", "n_embd") if gpt2 else ("num_attention_heads", "hidden_size"))
            )
            return cls(
                name=name,
                revision=fingerprint(folder) if Path(name).is_absolute() else folder.name,
                layers=config["n_layer" if gpt2 else "num_hidden_layers"],
                heads=heads,
                kv_heads=config.get("num_key_value_heads") or heads,
                d_head=config.get("head_dim") or width // heads,
                width=width,
                parallel_blocks=config["model_type"] == "gpt_neox" and config.get("use_parallel_residual", True),
                # Within its window, sliding attention is ordinary attention.
                max_tokens=min(context, config.get("sliding_window") or context),
                bos_token=config.get("bos_token_id"),
                file_bytes=sum(path.stat().st_size for path in folder.glob("model*.safetensors")),
            )
        except (
            KeyError,
            AttributeError,
            TypeError,
            ZeroDivisionError,
            json.JSONDecodeError,
            UnicodeDecodeError,
        ) as error:
            raise InputError(f"The configuration of {name} cannot be read ({error!r}).") from error

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def folder(self) -> Path:
        return model_folder(self.name, self.revision)

    def require_unchanged(self) -> None:
        """Results are stored under the revision, so other files must never be read in its name."""
        if Path(self.name).is_absolute() and fingerprint(self.folder) != self.revision:
            raise InputError(
                f"The files of {self.title} are not those that this study was opened on. Open it again; on a cluster, "
                "give every worker the same files with the same times."
            )

    def require_files(self) -> None:
        """Raises `NotDownloadedError` at once, where waiting in a queue or importing torch would come first."""
        model_folder(self.name, self.revision)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.layers, self.heads, self.parallel_blocks, self.title)

    def cache_bytes(self, tokens: int) -> int:
        """The size of so many tokens' keys and values, in float32."""
        return tokens * self.layers * 2 * self.kv_heads * self.d_head * 4

    def parameter_count(self) -> int:
        from safetensors import safe_open

        count = 0
        for path in self.folder.glob("model*.safetensors"):
            with safe_open(path, "numpy") as file:
                count += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
        return count
