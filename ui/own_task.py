"""The three ways to bring a task: upload it, type it, or write a template."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from core.api import make_task
from core.tasks.files import COLUMNS, MAX_FILE_BYTES, REQUIRED, SUFFIXES, pairs_from_table, read_pairs, to_json_lines
from core.tasks.pairs import MAX_PAIRS, Pair, Task
from core.tasks.template import EXAMPLES, Template
from core.tasks.tokenise import MAX_TOKENS

from . import jobs, visitor
from .studies import use_task, validated_study
from .text import literal

PREVIEW_ROWS = 8
_TEMPLATE_LABELS = {
    "clean": "Clean prompt",
    "corrupted": "Corrupted prompt: the same, with the slots that the corruption changes",
    "answer": "Answer",
    "corrupted_answer": "Answer to the corrupted prompt",
    "words": "Word lists, one a line",
}
_STARTER = ("After Lucy met James, James wrote to", "After Lucy met James, Lucy wrote to", "Lucy", "James", "")


def draw() -> None:
    routes = {"Upload a file": _upload, "Type pairs": _typed, "Write a template": _template}
    route = st.segmented_control(
        "Source",
        list(routes),
        default="Upload a file",
        required=True,
        label_visibility="collapsed",
        key="own route",
        persist_state="session",
    )
    name, pairs = routes[route]()
    if not pairs:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        title = st.text_input("Name", name, max_chars=60, width=300)
        bos = st.checkbox(
            "Start with the BOS token", help="Some models expect a beginning-of-text token. The paper uses none."
        )
    task = jobs.attempt(lambda: make_task(pairs, title, bos))
    if task is None or (study := validated_study(task, switch=True)) is None:
        return
    for note in study.dataset.notes:
        st.warning(literal(note))
    st.success(literal(f"Pairs ready for {study.model.title}: {task.size:,}."))
    with st.container(horizontal=True):
        st.button("Use this task", type="primary", on_click=visitor.on_click(use_task, task, True))
        st.download_button("Save as JSON Lines", lambda: to_json_lines(pairs), "pairs.jsonl", on_click="ignore")
    st.dataframe(_preview(task), hide_index=True, alt="The first pairs")


def _preview(task: Task) -> pd.DataFrame:
    return pd.DataFrame(
        [{name: getattr(pair, name) for name in REQUIRED} for pair in (task.own_pairs or ())[:PREVIEW_ROWS]]
    )


def _upload() -> tuple[str, list[Pair] | None]:
    files = st.file_uploader(
        "Pairs",
        type=list(SUFFIXES),
        accept_multiple_files=True,
        max_upload_size=MAX_FILE_BYTES // 1_000_000,
        label_visibility="collapsed",
    )
    st.caption(
        "CSV, TSV, JSON or JSON Lines with `clean`, `corrupted`, `answer`, `corrupted_answer` and, optionally, "
        "`options` (separated by `|`); or the paper's two Colored Objects files together. "
        f"Up to {MAX_PAIRS:,} pairs of {MAX_TOKENS} tokens."
    )
    if not files:
        st.code(f"{','.join(REQUIRED)}\n" + ",".join(f'"{cell}"' for cell in _STARTER[:4]), language=None)
        return "", None
    return Path(files[0].name).stem, jobs.attempt(lambda: read_pairs([(file.name, file.getvalue()) for file in files]))


def _typed() -> tuple[str, list[Pair] | None]:
    state = st.session_state
    # The editor forgets its changes when it leaves the screen, so it restarts from what it last held.
    if "typed editor" not in state:
        state["typed start"] = state.get("typed rows", pd.DataFrame([_STARTER], columns=list(COLUMNS), dtype="string"))
    rows = state["typed rows"] = st.data_editor(
        state["typed start"], num_rows="dynamic", hide_index=True, key="typed editor"
    )
    st.caption("Both prompts need the same number of tokens. You can paste rows from a spreadsheet.")
    return "Typed pairs", pairs_from_table(rows)


def _start_from(name: str) -> None:
    st.session_state.update(
        {f"template {field.name}": getattr(EXAMPLES[name], field.name) for field in fields(Template)}
    )
    st.session_state["template name"] = name


def _template() -> tuple[str, list[Pair] | None]:
    if "template name" not in st.session_state:
        _start_from(next(iter(EXAMPLES)))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Start from an example", width="content")
        for name in EXAMPLES:
            st.button(name, on_click=_start_from, args=(name,))

    def box(name: str, area: bool = False) -> str:
        settings: dict[str, Any] = {"key": f"template {name}", "persist_state": "session"}
        return (
            st.text_area(_TEMPLATE_LABELS[name], height=70, **settings)
            if area
            else st.text_input(_TEMPLATE_LABELS[name], **settings)
        )

    left, right = st.columns(2)
    with left:
        clean, answer = box("clean", area=True), box("answer")
    with right:
        corrupted, corrupted_answer = box("corrupted", area=True), box("corrupted_answer")
    template = Template(clean, corrupted, answer, corrupted_answer, box("words", area=True))
    st.caption(
        "`{name1}` and `{name2}` are different words of the list `name`, and become the positions NAME1 and NAME2. "
        "For a word written `hot=cold`, `{word1_partner}` is `cold`."
    )
    count = st.number_input("Pairs to draw", 1, MAX_PAIRS, 200, width=200)
    return st.session_state["template name"], jobs.attempt(lambda: template.pairs(count))
