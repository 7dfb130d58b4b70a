"""A task made of a user's pairs, however they arrived."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import InputError
from .pairs import KL, MAX_PAIRS, Pair, Task, digest, tidy
from .registry import TASKS
from .spelling import read_spelling
from .template import Template

MAX_TITLE = 60
# The tag with which a file says which of its pairs belong together.
GROUP = "unit"


def own_task(
    title: str,
    pairs: Sequence[Pair],
    bos: bool | None = None,
    skip_bad_rows: bool = False,
    spelling: str | Mapping[str, str] | None = None,
    template: Template | None = None,
    answers: bool = True,
) -> Task:
    """The pairs are validated whenever a model tokenises them, since a row can suit one tokenizer and not another."""
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"There are {len(pairs):,} pairs; the limit is {MAX_PAIRS:,}.")
    if not answers:
        pairs = [
            Pair(p.clean, p.corrupted, "", "", (), p.marks, p.tags, (), (), p.row, p.fault, p.token_marks)
            for p in pairs
        ]
    tidied = [replace(pair, clean=tidy(pair.clean)) for pair in pairs]
    original, annotated = _recognised(tidied) if answers else (None, tidied)
    spellings = read_spelling(spelling)
    return Task(
        key=_key(pairs, bos, spellings),
        title=clean_title(title),
        about=f"Your own task, with {len(pairs):,} {'pair' if len(pairs) == 1 else 'pairs'}.",
        generate=lambda _vocabulary, _seed: iter(annotated),
        size=len(pairs),
        metric=Task.metric if answers else KL,
        bos=bos,
        spelling=spellings,
        positions=original.positions if original else {},
        watched=original.watched if original else (),
        population="this template's words" if template else Task.population,
        group_tag=GROUP if pairs and all(GROUP in pair.tags or pair.fault for pair in pairs) and not template else None,
        variant_of=original.key if original else None,
        own_pairs=tuple(pairs),
        template=template,
        skip_bad_rows=skip_bad_rows,
    )


def clean_title(title: str) -> str:
    return "".join(filter(str.isprintable, " ".join(tidy(title).split())))[:MAX_TITLE] or "My task"


def _key(pairs: Sequence[Pair], bos: bool | None, spelling: tuple[object, ...]) -> str:
    """Links and exported code name a task by this, so what a task does not use must stay out of it."""
    content = [{k: v for k, v in vars(pair).items() if v or k not in ("token_marks", "ids")} for pair in pairs]
    settings = [] if bos is not False and not spelling else [bos, spelling]
    return f"own-{digest([content, bool(bos), *settings])}"


def _recognised(pairs: list[Pair]) -> tuple[Task | None, list[Pair]]:
    """The built-in task whose form all the pairs have, if any, and the pairs with its positions."""
    for task in TASKS.values():
        if task.recognise and any(found := [None if pair.fault else task.recognise(pair) for pair in pairs]):
            whole = all(known or pair.fault for known, pair in zip(found, pairs, strict=True))
            return task if whole else None, [known or pair for known, pair in zip(found, pairs, strict=True)]
    return None, pairs
