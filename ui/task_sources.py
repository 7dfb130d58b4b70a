"""The three ways to fill the form of a task: upload it, type it, or write a template."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from core.errors import InputError
from core.sharing.draft import STARTER, TYPED_COLUMNS, TypedRow
from core.tasks.columns import REQUIRED, guess_layout
from core.tasks.files import SUFFIXES, File, read_rows
from core.tasks.pairs import MAX_PAIRS
from core.tasks.prompts import MAX_TOKENS
from core.tasks.template import EXAMPLES
from core.tasks.text_files import MAX_FILE_BYTES

from . import resources, visitor, widgets
from .text import literal

PREVIEW_ROWS = 4
_NONE = "(none)"
_ROLES = {
    "clean": "Clean prompt",
    "corrupted": "Corrupted prompt",
    "answer": "Answer",
    "corrupted_answer": "Corrupted answer",
    "options": "Options",
}
_TEMPLATE_LABELS = _ROLES | {
    "corrupted": "Corrupted prompt: the same, with the slots that the corruption changes",
    "corrupted_answer": "Answer to the corrupted prompt",
    "words": "Word lists, one a line",
}


def change(**changes: Any) -> None:
    visitor.work().draft = replace(visitor.work().draft, **changes)


def field(name: str) -> tuple[str, Any, widgets.Store]:
    """One field of the draft: the name of its widget, its value, and how to change it."""
    return f"draft {name}", getattr(visitor.work().draft, name), lambda value: change(**{name: value})


def _upload() -> bool:
    work = visitor.work()
    widgets.uploader(
        "Pairs",
        lambda files: setattr(work, "draft", work.draft.with_files(files)),
        type=list(SUFFIXES),
        accept_multiple_files=True,
        max_upload_size=MAX_FILE_BYTES // 1_000_000,
        label_visibility="collapsed",
    )
    if not (files := work.draft.files):
        st.caption(
            "CSV, TSV, Excel, JSON or JSON Lines, with a clean and a corrupted prompt and an answer to each. Files of "
            "EAP-IG, auto-circuit and others open as they are; for the rest you pick the columns. "
            f"Up to {MAX_PAIRS:,} pairs of {MAX_TOKENS} tokens."
        )
        st.code(f"{','.join(REQUIRED)}\n" + ",".join(f'"{cell}"' for cell in STARTER[:4]), language=None)
        return False
    with suppress(InputError):  # Making the task meets it again, and shows it.
        _column_picker(files)
    return True


def _first_rows(files: tuple[File, ...]) -> pd.DataFrame:
    records = [cells for _, cells in read_rows(files, {}) if not isinstance(cells, str)][:PREVIEW_ROWS]
    return pd.DataFrame([{name: str(cell or "")[:200] for name, cell in cells.items()} for cells in records])


def _column_picker(files: tuple[File, ...]) -> None:
    table, picks = resources.lab().short_memo(_first_rows, files), dict(visitor.work().draft.columns)
    names = list(table.columns)
    layout = guess_layout(names, picks)

    def store(drop: Callable[[str], bool], added: dict[str, str]) -> None:
        kept = {what: column for what, column in visitor.work().draft.columns if not drop(what)}
        change(columns=tuple((kept | added).items()))

    def pick(role: str, column: str) -> None:
        store(role.__eq__, {} if column == _NONE else {role: column})

    def pick_several(kind: str, columns: tuple[str, ...]) -> None:
        store(lambda what: what.startswith(f"{kind}:"), {f"{kind}:{column}": column for column in columns})

    unclear = not set(REQUIRED) <= set(guess_layout(names, {}).columns)
    with st.expander(literal(f"Columns of {' and '.join(name for name, _ in files)}"), expanded=unclear):
        with st.container(horizontal=True, gap="xsmall"):
            for role, label in _ROLES.items():
                chosen = layout.columns.get(role, _NONE)
                widgets.one_of(
                    st.selectbox, label, [_NONE, *names], f"column {role}", chosen, partial(pick, role), width=150
                )
        with st.container(horizontal=True, gap="xsmall"):
            hints = {"position": "Columns that hold a word or a token's number", "tag": "Columns to group errors by"}
            for kind, hint in hints.items():
                picked = [column for what, column in picks.items() if what.startswith(f"{kind}:")]
                widgets.several_of(
                    f"{kind.capitalize()}s",
                    names,
                    f"column {kind}",
                    picked,
                    partial(pick_several, kind),
                    placeholder=hint,
                )
        st.dataframe(table, hide_index=True, row_height=26, alt="The file's first rows")


def _typed() -> bool:
    state, rows = st.session_state, visitor.work().draft.rows
    # The editor holds changes to the table that it started from. It starts again if the rows changed elsewhere.
    if state.get("typed rows") != rows or f"typed {state.get('typed version')}" not in state:
        table = pd.DataFrame([cells for _, cells in rows], columns=list(TYPED_COLUMNS), dtype="string")
        state["typed start"] = table.assign(pair=pd.array([number or None for number, _ in rows], "Int64"))
        state["typed version"] = state.get("typed version", 0) + 1
    edited = st.data_editor(
        state["typed start"],
        num_rows="dynamic",
        hide_index=True,
        column_order=["pair", *TYPED_COLUMNS] if visitor.work().draft.editing else TYPED_COLUMNS,
        disabled=["pair"],
        key=f"typed {state['typed version']}",
        on_change=visitor.on_click(lambda: None),
    )
    cells = edited[list(TYPED_COLUMNS)].fillna("").itertuples(index=False, name=None)
    typed: tuple[TypedRow, ...] = tuple(zip(edited["pair"].fillna(0).tolist(), cells, strict=True))
    state["typed rows"] = typed
    change(rows=typed)
    st.caption("You can paste rows from a spreadsheet. Write several right answers as `['cat', 'dog']`.")
    return True


def _template() -> bool:
    def box(widget: Callable[..., object], name: str, **layout: Any) -> None:
        def store(text: str) -> None:
            change(template=replace(visitor.work().draft.template, **{name: text}))

        text = getattr(visitor.work().draft.template, name)
        widgets.text(widget, _TEMPLATE_LABELS[name], f"template {name}", text, store, **layout)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Start from an example", width="content")
        for name, example in EXAMPLES.items():
            st.button(name, on_click=visitor.on_click(partial(change, template=example, example=name)))
        st.caption(
            "`{name1}` and `{name2}` are different words of the list `name`, and become positions. "
            "For a word written `hot=cold`, `{word1_partner}` is `cold`."
        )
    for column, prompt, answer in zip(st.columns(2), REQUIRED[:2], REQUIRED[2:], strict=True):
        with column:
            box(st.text_area, prompt, height=70)
            box(st.text_input, answer)
    with st.container(horizontal=True):
        box(st.text_area, "words", height=70)
        widgets.single(st.number_input, "Pairs to draw", *field("count"), min_value=1, max_value=MAX_PAIRS, width=160)
    return True


# Each draws its part of the form, and says whether there is anything to make a task of.
DRAW: dict[str, Callable[[], bool]] = {"file": _upload, "typed": _typed, "template": _template}
