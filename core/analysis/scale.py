"""Do larger models share as many heads between IOI and Colored Objects? (paper appendix I)"""

from __future__ import annotations

import pandas as pd

from ..measurements import Patch
from ..results.lab import Lab
from ..study import Study
from ..tasks import COLORED_OBJECTS, IOI
from .roles import roles
from .sweep import Sweep

TOP = 10


def top_heads(lab: Lab, model: str, with_roles: bool = True) -> pd.DataFrame:
    """Each task's ten heads with the largest effect on the logits."""
    tables = []
    for task in (COLORED_OBJECTS, IOI):
        study = Study(lab, lab.model(model), task)
        sweep = Sweep(study.get(Patch()))
        top = sweep.ranking(TOP, mlps=False)[["effect"]]
        top = top.assign(model=study.model.title, task=task.title, pairs=len(sweep), rank=range(1, len(top) + 1))
        tables.append((top.join(roles(study)["role"]) if with_roles else top).reset_index())
    table = pd.concat(tables, ignore_index=True)
    return table.assign(shared=table["component"].duplicated(keep=False))
