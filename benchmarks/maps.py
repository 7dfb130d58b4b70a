"""Token maps beside TransformerLens's own activation patching, and the steps of a quick check."""

from collections import Counter
from functools import partial

import numpy as np

from core import Pair, TokenMap, figures, make_task, open_prompt
from core.measurements import Lens
from core.models import ModelInfo
from core.study import Study
from core.tasks.dataset import TokenPair
from core.tasks.typed import EXAMPLES

from .engine import PAIRS, from_nothing, in_stock_torch, loaded
from .timing import Rows, seconds

TIMED_CELLS = 6
FILLER = "It had rained for days, and the road through the valley was closed. " * 6


def _lens_seconds(model: ModelInfo, pairs: tuple[TokenPair, ...]) -> float:
    """One cached run, plus an even sample of the cells scaled to all of them. Each cell is a whole forward pass."""
    import pandas as pd
    import torch
    from transformer_lens import patching

    from core.engine.loading import load_bridge
    from core.engine.reference import metric

    bridge = load_bridge(model)
    cached: dict[str, object] = {}
    clean, corrupted = (torch.tensor([getattr(pair, side) for pair in pairs]) for side in ("clean", "corrupted"))
    layers, tokens = model.layers, clean.shape[1]
    cells = np.linspace(0, layers * tokens - 1, TIMED_CELLS, dtype=int)
    sample = pd.DataFrame({"layer": cells // tokens, "pos": cells % tokens})

    def score(logits: torch.Tensor) -> torch.Tensor:
        return metric(logits, pairs).mean()

    def patch() -> None:
        patching.generic_activation_patch(
            bridge, clean, cached["run"], score, patching.layer_pos_patch_setter, "resid_pre", index_df=sample
        )

    with torch.no_grad():
        bridge(clean)
        base = seconds(lambda: cached.update(run=bridge.run_with_cache(corrupted)[1]))
        return base + seconds(patch) * layers * tokens / TIMED_CELLS


def _beside_transformer_lens(study: Study, what: str, target: str = "") -> tuple[str, ...]:
    pairs = study.dataset.pairs
    fast = from_nothing(study, lambda one: one.get(TokenMap()), best_of=3)
    slow = in_stock_torch(_lens_seconds, study.model, pairs)
    shape = f"{len(pairs[0].clean)} tokens, `DIFF` at {pairs[0].diff}"
    return (
        f"{study.model.title}, {what} ({shape})",
        f"{fast:.2f} s against {slow:,.0f} s: {slow / fast:.0f} times",
        target,
    )


def _lined_up(study: Study, count: int, starts: tuple[str, str] = ("", "")) -> Study:
    """Pairs of the commonest length, since TransformerLens needs them equally long."""
    dataset = study.dataset
    ((length, _),) = Counter(len(pair.clean) for pair in dataset.pairs).most_common(1)
    rows = [
        Pair(
            starts[0] + dataset.text(pair.clean),
            starts[1] + dataset.text(pair.corrupted),
            dataset.answers(pair.right),
            dataset.answers(pair.wrong),
        )
        for pair in dataset.pairs
        if len(pair.clean) == length
    ]
    return Study(study.lab, study.model, make_task(rows[:count]))


def against_transformer_lens() -> Rows:
    yield f"The residual map. TransformerLens: {TIMED_CELLS} cells timed, and scaled to all", ""
    for model in ("gpt2", "gpt2-medium"):
        ioi = loaded(model, "ioi", 400)
        yield _beside_transformer_lens(_lined_up(ioi, PAIRS), f"{PAIRS} IOI pairs", "100 times")
        if model == "gpt2":
            early = _lined_up(ioi, PAIRS, ("Yes. ", "No. "))
            yield _beside_transformer_lens(early, "the same with an early `DIFF`")
            long = _lined_up(ioi, 5, (FILLER, FILLER))
            yield _beside_transformer_lens(long, "5 long pairs")
        yield (
            "… all templates, by named position",
            f"{from_nothing(ioi.at_most(PAIRS), lambda s: s.get(TokenMap())):.2f} s",
        )


def _predict(texts: tuple[str, str], study: Study) -> None:
    for text in texts:
        open_prompt(study.model.name, text, lab=study.lab).get(Lens())


def _map_and_heads(texts: tuple[str, str], study: Study) -> None:
    pair = open_prompt(study.model.name, *texts, lab=study.lab)
    figures.token_map(pair, TokenMap())
    figures.leading_heads(pair)


def quick_check() -> Rows:
    usual = next(iter(EXAMPLES.values()))
    pairs = {"": (usual.prompt, usual.twin), ", first word changed": (usual.prompt, usual.prompt.replace("When", "As"))}
    for model, target in (("gpt2", "0.3 s; 2 s"), ("gpt2-medium", "–; 5 s")):
        study = loaded(model, "ioi", 1)
        for remark, texts in pairs.items():
            first, both = (from_nothing(study, partial(work, texts), 2) for work in (_predict, _map_and_heads))
            yield (
                f"{study.model.title}{remark}: predictions; with the map and top heads",
                f"{first:.2f} s; {both:.2f} s",
                target,
            )
