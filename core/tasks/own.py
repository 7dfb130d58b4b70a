"""A task made of a user's pairs, however they arrived."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..errors import InputError
from .colored_objects import COLORED_OBJECTS, annotate
from .pairs import MAX_PAIRS, Pair, Task, digest, tidy

MAX_TITLE = 60


def own_task(title: str, pairs: Sequence[Pair], bos: bool = False, skip_bad_rows: bool = False) -> Task:
    """The pairs are validated whenever a model tokenises them, since a row can suit one tokenizer and not another."""
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"There are {len(pairs):,} pairs; the limit is {MAX_PAIRS:,}.")
    title = "".join(filter(str.isprintable, " ".join(tidy(title).split())))[:MAX_TITLE] or "My task"
    annotated = [annotate(replace(pair, clean=tidy(pair.clean))) for pair in pairs]
    return Task(
        key=f"own-{digest([list(pairs), bos])}",
        title=title,
        about=f"Your own task, with {len(pairs):,} pairs.",
        generate=lambda _vocabulary, _seed: iter(annotated),
        size=len(pairs),
        bos=bos,
        own_pairs=tuple(pairs),
        like=COLORED_OBJECTS.key if all("QUESTION" in p.marks and "OBJ2" in p.marks for p in annotated) else None,
        skip_bad_rows=skip_bad_rows,
    )
