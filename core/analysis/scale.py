"""The heads that matter most to the logits in two tasks, and how many of them are the same."""

from __future__ import annotations

import pandas as pd

from ..measurements import Patch
from ..study import Study
from .roles import roles
from .sweep import Sweep

TOP = 10


def top_heads(study: Study, with_roles: bool = True) -> pd.DataFrame:
    """The ten heads that help the logits most, in each task of the main comparison."""
    tables = []
    for one in study.main_pair:
        sweep = Sweep(one.get(Patch()))
        top = sweep.table.loc[sweep.most_helpful(TOP), ["effect"]]
        top = top.assign(model=study.model.title, task=one.task.title, pairs=len(sweep), rank=range(1, len(top) + 1))
        tables.append((top.join(roles(one)["role"]) if with_roles else top).reset_index())
    table = pd.concat(tables, ignore_index=True)
    return table.assign(shared=table["component"].duplicated(keep=False))
