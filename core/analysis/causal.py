"""Does a circuit do the work? Knock its heads out, or keep them alone.

A head is removed by taking its output from the corrupted run at every position; MLPs are recomputed.
Both tests report (edited - corrupted) / (clean - corrupted): the share of the behaviour that is left.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple

import pandas as pd

from ..errors import InputError
from ..graph import Node, read_heads
from ..measurements import Evaluate
from ..measurements.edits import Edit
from ..study import Study
from ..tasks.dataset import EVERYWHERE
from . import stats
from .accuracy import ESTIMATE
from .caveats import SMALLEST_GAP
from .intervention import stand_ins
from .overlap import Overlap

PAIRS = 100
RANDOM_SETS = 3


def what_is_left(study: Study, conditions: Mapping[str, Sequence[Collection[str]]]) -> pd.DataFrame:
    """For each condition, in percent, averaged over its sets of removed heads."""
    removals = {
        name: [Evaluate((Edit("corrupted", read_heads(heads), at=EVERYWHERE),) if heads else ()) for heads in sets]
        for name, sets in conditions.items()
    }
    measurements = [Evaluate(), *(measurement for listed in removals.values() for measurement in listed)]
    results = dict(zip(measurements, study.at_most(PAIRS).get_all(measurements), strict=True))
    base = results[Evaluate()]
    gap = base["metric"] - base["corrupted_metric"]
    if abs(gap.mean()) < SMALLEST_GAP:
        raise InputError(f"The two prompts of {study.task.title} score alike, so there is no behaviour to remove.")
    rows = []
    for name, listed in removals.items():
        edited = sum(results[measurement]["metric"] for measurement in listed) / len(listed)
        left = stats.ratio(edited - base["corrupted_metric"], gap, base.dataset.units).scaled(100)
        rows.append((name, study.task.title, len(base), *astuple(left)))
    return pd.DataFrame(rows, columns=["label", "series", "pairs", *ESTIMATE])


def _others(study: Study, kept: Collection[str]) -> list[str]:
    return [head for head in study.model.graph.heads if head not in kept]


def _heads(components: Sequence[str]) -> list[Node]:
    return [node for node in map(Node, components) if node.is_head]


def _random_sets(study: Study, heads: Sequence[Node], avoid: Collection[str]) -> list[list[Node]]:
    return [list(stand_ins(study.model, heads, avoid, draw).values()) for draw in range(RANDOM_SETS)]


def faithfulness(study: Study, components: Sequence[str]) -> stats.Estimate:
    """How much of the behaviour these components keep when every other head is removed."""
    return stats.Estimate(*what_is_left(study, {"": [_others(study, components)]})[ESTIMATE].to_numpy()[0].tolist())


def knockouts(studies: Sequence[Study], overlap: Overlap) -> pd.DataFrame:
    shared, union = _heads(overlap.shared), _heads(overlap.union)
    groups = {"the shared heads": shared}
    for circuit in (overlap.a, overlap.b):
        groups[f"the heads of {circuit.title} alone"] = [
            h for h in _heads(circuit.members(overlap.percent)) if h not in shared
        ]
    conditions: dict[str, Sequence[Collection[str]]] = {}
    for name, heads in groups.items():
        if heads:
            conditions[f"{name} ({len(heads)})"] = [heads]
            conditions[f"random, like {name.removeprefix('the heads of ')}"] = _random_sets(studies[0], heads, union)
    return pd.concat([what_is_left(study, conditions) for study in studies], ignore_index=True)


def transfer(studies: Sequence[Study], overlap: Overlap) -> pd.DataFrame:
    """Each circuit alone on each task, beside a random circuit of the same shape."""
    conditions: dict[str, Sequence[Collection[str]]] = {}
    for circuit in (overlap.a, overlap.b):
        heads = _heads(circuit.members(overlap.percent))
        conditions[f"the {circuit.title} circuit ({len(heads)})"] = [_others(studies[0], heads)]
        random_heads = stand_ins(studies[0].model, heads, heads, draw=0).values()
        conditions[f"random, like {circuit.title}"] = [_others(studies[0], set(random_heads))]
    return pd.concat([what_is_left(study, conditions) for study in studies], ignore_index=True)
