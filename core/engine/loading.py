"""Loading a model through TransformerLens, and refusing one that the engine would get wrong."""

from __future__ import annotations

import gc
import logging
import warnings
from typing import Any

import psutil
import torch
from safetensors import SafetensorError

from ..errors import InputError
from ..models import ModelInfo
from ..tasks.dataset import TokenPair
from ..tasks.vocabulary import vocabulary_of
from .batch import Batch
from .forward import Pass, Trace
from .linear import has_bfloat16
from .weights import Weights

CHECK_PROMPT = "When Ruth and Simon left the hotel, Ruth passed the key to"
# In log-probability. A wrong architecture is off by whole units; float32 noise on Pythia reaches hundredths.
CHECK_TOLERANCE = 0.1
# Pythia's attention scores reach 100,000, and magnify bfloat16's rounding past the tolerance. GPT-2's stay far below.
BFLOAT16_SCORES = 10_000
# While loading, the bridge's float32 weights and the engine's copy exist together.
BYTES_PER_PARAMETER = 9


def load_bridge(info: ModelInfo) -> Any:
    from transformer_lens.model_bridge import TransformerBridge
    from transformers import AutoModelForCausalLM
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity(logging.ERROR)
    folder = str(info.folder)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model, report = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=torch.float32,
                attn_implementation="eager",
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
            # transformers would fill them at random, and the engine would agree with the result.
            if missing := sorted(report["missing_keys"]):
                raise ValueError(f"it lacks weights for {missing[0]} and {len(missing) - 1} more.")
            bridge = TransformerBridge.boot_transformers(folder, hf_model=model, trust_remote_code=False)
    except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
        raise InputError(f"{info.title} could not be loaded: {error}") from error
    return bridge.requires_grad_(False)


def pick_device(name: str | None) -> torch.device:
    """CUDA when it is there. MPS has given wrong signs on these tasks, so it is used only on request."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device '{name}' cannot be used: {str(error).splitlines()[0]}") from error
    return device


def load_weights(info: ModelInfo, device_name: str | None = None, float32: bool = False) -> Weights:
    device = pick_device(device_name)
    info.require_unchanged()
    _check_memory(info, device)
    bridge = load_bridge(info)
    prompt = tuple(vocabulary_of(info).encode(CHECK_PROMPT).ids[: info.max_tokens])
    expected = bridge(torch.tensor([prompt]))[0, -1].log_softmax(-1)
    weights = Weights(bridge, info, device)
    info.require_unchanged()  # The files may have been replaced while they were read.
    del bridge
    gc.collect()

    # A window of two tokens checks the cached path as well as the plain one.
    batch = Batch(weights, [TokenPair(prompt, prompt)], {})
    run = Pass(batch.window(len(prompt) - 2), record=("q", "k"))
    found = batch.logits(run.run(batch.clean))[0].log_softmax(-1).cpu()
    if not (error := (found - expected).abs().max().item()) <= CHECK_TOLERANCE:
        raise InputError(
            f"{info.title} is refused on {device}: the engine and TransformerLens disagree by {error:.2g} in "
            "log-probability on a test prompt. The model has a feature, or the device a fault, that the engine lacks."
        )
    if has_bfloat16(device) and not float32 and _attention_scale(weights, run.trace) < BFLOAT16_SCORES:
        weights.add_bfloat16()  # Only now that the bridge's memory is free.
    weights.fit_budget()
    return weights


def _attention_scale(weights: Weights, trace: Trace) -> float:
    """A bound on the size of the attention scores in the recorded run."""

    def longest(layer: int, name: str) -> float:
        return float(trace[layer, name].unflatten(-1, (-1, weights.d_head)).norm(dim=-1).max())

    return max(longest(layer, "q") * longest(layer, "k") for layer in range(len(weights.blocks))) / weights.d_head**0.5


def _check_memory(info: ModelInfo, device: torch.device) -> None:
    try:
        needed = info.parameter_count() * BYTES_PER_PARAMETER
    except SafetensorError as error:
        raise InputError(f"The weights of {info.title} are damaged: {error}") from error
    free = psutil.virtual_memory().available
    if device.type == "cuda":
        free = min(free, torch.cuda.mem_get_info(device)[0])
    if needed > free:
        raise InputError(f"{info.title} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free.")
