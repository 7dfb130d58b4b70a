"""The engine on CUDA beside the processor: `python -m benchmarks.gpu`. Random weights, so nothing is downloaded."""

import tempfile
import time

import numpy as np
import torch
import transformers

from core import LocalLab, Patch, TokenMap, open_study
from core.results.store import Store
from tests.tiny import save_tiny_model

PAIRS = 100
WORK = {
    "to the logits": Patch(),
    "to two heads' v at S2": Patch("12.3.v,13.4.v", "S2"),
    "the residual map": TokenMap(),
    "the residual map, KL": TokenMap(metric="KL"),
}


def _timed(folder: str, device: str, float32: bool) -> dict[str, tuple[float, np.ndarray]]:
    """The best of two runs from nothing, and the effects in percent of the mean size of the gap."""
    lab = LocalLab(cache=False, device=device, float32=float32)
    study, found = open_study(folder, "ioi", PAIRS, lab=lab), {}
    for name, asked in WORK.items():
        times = []
        for _ in range(2):
            lab.store = lab.runner.store = Store(None, None)
            lab.runner.load(study.model).activations.clear()
            started = time.perf_counter()
            result = study.get(asked)
            times.append(time.perf_counter() - started)
        gap = np.abs(result["clean"] - result["corrupted"]).mean()
        found[name] = min(times), 100 * result["change"].mean(0) / gap
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_tiny_model("gpt2", folder)  # For its tokenizer.
        shape = transformers.GPT2Config(n_embd=1024, n_layer=24, n_head=16, bos_token_id=0, eos_token_id=0)
        transformers.GPT2LMHeadModel(shape).save_pretrained(folder)
        cpu, exact, usual = (_timed(folder, *how) for how in (("cpu", True), ("cuda", True), ("cuda", False)))
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Work | Processor, float32 | CUDA, float32 | CUDA | Largest differences (points) |\n|---|---|---|---|---|")
    for name in WORK:
        errors = "; ".join(f"{np.abs(run[name][1] - cpu[name][1]).max():.4f}" for run in (exact, usual))
        print(f"| {name} | {cpu[name][0]:.1f} s | {exact[name][0]:.2f} s | {usual[name][0]:.2f} s | {errors} |")


if __name__ == "__main__":
    main()
