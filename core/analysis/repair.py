"""Searching all heads for those that mend a task when their attention at END is forced onto the wrong options."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..errors import InputError
from ..graph import Node
from ..measurements import Evaluate, ForceEach
from ..measurements.edits import Edit
from ..study import Study
from ..tasks.dataset import WRONG
from .intervention import accuracy_table
from .nodes import node_table

SEARCH_PAIRS = 100
HELD_OUT_PAIRS = 500
HEADS = 8
MAX_HEADS = 16


@dataclass(frozen=True)
class Repair:
    # In the order chosen, so the first k are the best set of k that was found.
    heads: list[Node]
    search_pairs: int
    # Each head's gain in the smooth score when it alone is edited.
    gains: pd.DataFrame
    # Held-out accuracy with 0, 1, 2, ... heads, and with the paper's four where they apply.
    held_out: pd.DataFrame
    papers: pd.DataFrame | None


def force_onto_wrong(heads: list[Node]) -> Edit:
    return Edit("force", tuple(heads), (WRONG,))


def _smooth_score(log_odds: Float[np.ndarray, "pair *head"]) -> Float[np.ndarray, "*head"]:
    """The answer's mean log-probability among the options. It keeps rising after accuracy has saturated."""
    return -np.logaddexp(0, -log_odds.astype(float)).mean(0)


def search(study: Study, heads: int = HEADS) -> Repair:
    """Greedy: add the head that most raises the score on the search pairs. Held-out pairs are only reported on."""
    names = study.model.graph.heads
    if not 1 <= heads <= (most := min(MAX_HEADS, len(names))):
        raise InputError(f"The number of heads must be from 1 to {most}, not {heads}.")
    searching, held_out = study.split(SEARCH_PAIRS, HELD_OUT_PAIRS)
    held_out.dataset.locate(WRONG)
    chosen: list[Node] = []
    rounds = []
    for _ in range(heads):
        trial = ForceEach(tuple(name for name in names if name not in chosen), tuple(chosen))
        result = searching.get(trial)
        rounds.append(_smooth_score(result["score"]) - _smooth_score(result["base"]))
        chosen.append(trial.candidates[int(rounds[-1].argmax())])

    published = study.preset.repair
    sets = [Evaluate((force_onto_wrong(chosen[:count]),) if count else ()) for count in range(heads + 1)]
    results = held_out.get_all([*sets, Evaluate((published,))] if published else sets)
    return Repair(
        heads=chosen,
        search_pairs=len(searching.dataset),
        gains=node_table(names).assign(gain=rounds[0]).reset_index(),
        held_out=accuracy_table(dict(zip(["no edit", *chosen], results, strict=False))).assign(x=range(heads + 1)),
        papers=accuracy_table({"the paper's four": results[-1]}).assign(x=4) if published else None,
    )
