"""Who makes up for ablated parts: path patching to the logits, without and under the edits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..errors import InputError
from ..measurements import Edit, Patch
from ..study import Study
from . import stats
from .intervention import edited_heads
from .nodes import node_table
from .sweep import Sweep

LEADING = 3


def leading_ablation(study: Study) -> tuple[Edit, ...]:
    """Set the heads that help the logits most to their mean. One prompt is its own mean, so there they are zeroed."""
    sweep = Sweep(study.get(Patch()))
    varies = len({pair.clean for pair in sweep.result.dataset.pairs}) > 1
    return (Edit("mean" if varies else "zero", tuple(sweep.most_helpful(LEADING))),)


@dataclass(frozen=True)
class Backups:
    before: Sweep
    after: Sweep
    # By node: how much it helps `before` and `after`, and its `gain` with an interval. All are in percent of the
    # unedited gap, so that a gap which the edits shrink does not inflate them.
    table: pd.DataFrame
    # What the edited parts gave before, and how much of the gap is left.
    removed: float
    left: stats.Estimate


def backups(study: Study, edits: tuple[Edit, ...]) -> Backups:
    same_pairs = replace(study, n=len(study.request(Patch(edits=edits)).dataset))
    before, after = map(Sweep, same_pairs.get_all([Patch(), Patch(edits=edits)]))
    if not before.in_percent:
        raise InputError(f"The two prompts of {study.task.title} score alike, so there is nothing to make up for.")
    units, edited = before.result.dataset.units, edited_heads(edits)
    gains = stats.ratios(before.changes - after.changes, before.denominators, units)
    table = node_table(study.model.graph.nodes).assign(
        before=-before.table["effect"],
        after=gains[0] - before.table["effect"],
        gain=gains[0],
        low=gains[1],
        high=gains[2],
        clear=stats.clearly_not_zero(gains, units),
    )
    gap = np.asarray(after.result["clean"] - after.result["corrupted"])
    left = stats.ratio(gap, before.denominators, units)
    others = table.drop(edited).sort_values("gain", ascending=False)
    return Backups(before, after, others, float(table.loc[edited, "before"].sum()), left)
