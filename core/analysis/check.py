"""The quick check of one typed pair: its answers, and a line on each head that matters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..errors import InputError
from ..graph import Node
from ..measurements import Attribute, Edit, Lens, Observe, Patch
from ..models import ModelInfo
from ..results.lab import Lab
from ..study import Study
from ..tasks.dataset import END, EVERYWHERE
from ..tasks.pairs import KL, Pair, prompt_of
from ..tasks.typed import Typed, pair_task, prompt_task
from .sweep import Sweep
from .words import quoted

LEADING_HEADS = 5
# A head that adds less than this to the logit difference is not said to write the answer.
DIRECT_LOGITS = 0.1


def prompt_study(lab: Lab, model: ModelInfo, prompt: str) -> Study:
    return Study(lab, model, prompt_task(prompt))


def pair_study(lab: Lab, model: ModelInfo, typed: Typed) -> Study:
    """The pair, scored on its answers. If none is typed and both prompts predict the same token, it is scored by KL."""
    lenses = [prompt_study(lab, model, prompt).get(Lens()) for prompt in (typed.prompt, typed.twin)]
    tokens, texts = ([lens[name][0, -1, 0].item() for lens in lenses] for name in ("top", "top_text"))
    # The predictions follow the prompt without its last space, and bring their own.
    prompts = prompt_of(typed.prompt), prompt_of(typed.twin)
    if typed.answer or typed.twin_answer:
        pair = Pair(typed.prompt, typed.twin, typed.answer or texts[0], typed.twin_answer or texts[1])
    elif tokens[0] == tokens[1]:
        pair = Pair(*prompts, "", "")
    else:
        pair = Pair(*prompts, str(tokens[0]), str(tokens[1]), ids=True)
    study = Study(lab, model, pair_task(pair))
    if study.dataset.pairs[0].clean == study.dataset.pairs[0].corrupted:
        raise InputError("The twin is the same as the prompt. Change a word in it.")
    return study


def with_answers(study: Study, typed: Typed) -> Typed:
    """What was typed, with the answers that are scored in the place of empty ones."""
    dataset = study.dataset
    right, wrong = ("".join(dataset.tokens(side)) for side in (dataset.pairs[0].right, dataset.pairs[0].wrong))
    return replace(typed, answer=typed.answer or right, twin_answer=typed.twin_answer or wrong)


def leading_heads(study: Study) -> tuple[Sweep, pd.DataFrame]:
    """Total effects at the last token, and the rows of the heads with the largest."""
    sweep = Sweep(study.get(Patch(hold="nothing")))
    return sweep, sweep.ranking(LEADING_HEADS, mlps=False)


def switch_off(nodes: tuple[str, ...]) -> tuple[Edit, ...]:
    return (Edit("zero", tuple(map(Node, nodes)), at=EVERYWHERE),)


@dataclass(frozen=True)
class Look:
    """Where a head looks from one token of the first pair, and what it does there."""

    head: Node
    tokens: list[str]
    attention: Float[np.ndarray, " token"]
    line: str


def looks(study: Study, heads: tuple[str, ...], position: str = END) -> list[Look]:
    seen = study.get_for_pair(Observe(position), 0)
    dataset, pair = seen.dataset, seen.dataset.pairs[0]
    (query,), found = pair.find(position), []
    tokens = dataset.prompt_tokens(pair.clean)[: query + 1]
    written = study.get_for_pair(Attribute(), 0) if query == len(pair.clean) - 1 and pair.metric != KL else None
    for head in map(Node, heads):
        attention = seen.of("attention", head)[0, : query + 1].astype(float)
        key = int(attention.argmax())
        target = "that token itself" if key == query else "the first token" if key == 0 else quoted(tokens[key])
        line = f"From {quoted(tokens[query])} it looks most at {target} ({attention[key]:.0%})."
        if written:
            direct = float(written.of("parts", head)[0])
            answers = [quoted(dataset.answers(side)) for side in (pair.right, pair.wrong)][:: 1 if direct > 0 else -1]
            line += (
                f" It writes for {answers[0]} over {answers[1]}, by {abs(direct):.1f} logits."
                if abs(direct) >= DIRECT_LOGITS
                else " It adds next to nothing to either answer directly."
            )
        found.append(Look(head, tokens, attention, line))
    return found
