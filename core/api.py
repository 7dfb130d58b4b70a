"""The front door for Python callers. docs/python.md has examples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from .analysis import check
from .paper.presets import CATALOGUE
from .results.lab import Lab, LocalLab
from .sharing.work import Work
from .study import Study
from .tasks import task_named
from .tasks.files import pairs_from_records, pairs_from_table, read_pairs
from .tasks.own import own_task
from .tasks.pairs import Pair, Task
from .tasks.text_files import read_bytes
from .tasks.typed import Typed

Columns = str | Mapping[str, str] | None
Spelling = str | Mapping[str, str] | None


@cache
def _shared_lab() -> Lab:
    return LocalLab()


def open_study(
    model: str | Path,
    task: str | Task,
    n: int | None = None,
    seed: int = 0,
    lab: Lab | None = None,
    *,
    bos: bool | None = None,
    sample: bool = False,
    only: Sequence[int] = (),
) -> Study:
    """A task on a model. Nothing is loaded until a result is asked for that is not stored.

    `bos` overrules the task's own setting. With `sample`, the n pairs of a user's task are drawn at random.
    `only` picks pairs by their numbers.
    """
    lab, task = lab or _shared_lab(), task_named(task) if isinstance(task, str) else task
    task = task if bos is None else replace(task, bos=bos)
    return Study(lab, lab.model(str(model)), task, n, seed, tuple(only), sample, catalogue=CATALOGUE)


def open_prompt(
    model: str | Path, prompt: str, twin: str = "", answer: str = "", twin_answer: str = "", *, lab: Lab | None = None
) -> Study:
    """One prompt, or a pair whose answers are by default what the model predicts for each."""
    lab = lab or _shared_lab()
    info = lab.model(str(model))
    if not twin:
        return check.prompt_study(lab, info, prompt)
    return check.pair_study(lab, info, Typed(prompt, twin, answer, twin_answer))


def make_task(
    pairs: pd.DataFrame | Iterable[Mapping[str, Any] | Pair],
    title: str = "My task",
    bos: bool | None = None,
    skip_bad_rows: bool = False,
    columns: Columns = None,
    spelling: Spelling = None,
    answers: bool = True,
) -> Task:
    """A task from a table, from dictionaries, or from a template's pairs. With no `answers`, its metric is KL."""
    if isinstance(pairs, pd.DataFrame):
        read = pairs_from_table(pairs, columns, answers)
    else:
        read = pairs_from_records(pairs, columns, answers)
    return own_task(title, read, bos, skip_bad_rows, spelling, answers=answers)


def read_task(
    *paths: str | Path,
    bos: bool | None = None,
    skip_bad_rows: bool = False,
    columns: Columns = None,
    spelling: Spelling = None,
    answers: bool = True,
) -> Task:
    """A task from a file of pairs, or from two lists of [prompt, answer]."""
    pairs = read_pairs([(Path(path).name, read_bytes(path)) for path in paths], columns, answers)
    return own_task(Path(paths[0]).stem, pairs, bos, skip_bad_rows, spelling, answers=answers)


def open_work(path: str | Path) -> Work:
    """Work that was saved from the dashboard."""
    from .sharing.saved import MAX_WORK_BYTES, read_work  # pydantic takes a tenth of a second to import.

    return read_work(Path(path).name, read_bytes(path, MAX_WORK_BYTES))
