"""The boxes of Quick Check: a prompt, its twin and their answers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.analysis import check
from core.analysis.words import quoted
from core.sharing.draft import Draft
from core.study import Study
from core.tasks.pairs import KL, MAX_CHARACTERS
from core.tasks.typed import EXAMPLES, Typed, to_template

from . import visitor, widgets
from .text import literal

_FIRST = next(iter(EXAMPLES.values()))


def _in_view() -> Typed:
    """The first example stands in until something is typed."""
    typed = visitor.work().typed
    if typed.prompt.strip():
        return typed
    return replace(typed, prompt=_FIRST.prompt, twin=typed.twin or _FIRST.twin)


def _change(field: str, text: str) -> None:
    visitor.work().typed = replace(visitor.work().typed, **{field: text})


def _copy_prompt() -> None:
    visitor.work().typed = replace(visitor.work().typed, prompt=_in_view().prompt, twin=_in_view().prompt)


def _box(field: str, label: str, placeholder: str, **looks: object) -> None:
    value, store = getattr(visitor.work().typed, field), partial(_change, field)
    widgets.text(
        st.text_input, label, f"check {field}", value, store, placeholder=placeholder, max_chars=MAX_CHARACTERS, **looks
    )


def draw() -> tuple[Typed, DeltaGenerator]:
    """Returns what is typed, and a place for what can be done with it."""
    work, hidden = visitor.work(), {"label_visibility": "collapsed"}
    with st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.caption("Type a prompt and press Enter, or try", width="content")
            for name, example in EXAMPLES.items():
                st.button(name, on_click=visitor.on_click(setattr, work, "typed", example))
            actions = st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right")
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
            st.caption("Prompt", width=50)
            _box("prompt", "Prompt", _FIRST.prompt, **hidden)
            _box("answer", "Answer", "Answer: its prediction", width=170, **hidden)
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
            st.caption("Twin", width=50)
            hint = "The same, with one word changed" if work.typed.prompt.strip() else _FIRST.twin
            _box("twin", "Twin", hint, **hidden)
            widgets.counted_button("Copy the prompt", _copy_prompt)
            _box("twin_answer", "Twin's answer", "Answer: its prediction", width=170, **hidden)
    return _in_view(), actions


def _make_task(typed: Typed) -> None:
    me = visitor.current()
    had_a_form = me.work.draft != Draft()
    me.work.draft = Draft("template", template=to_template(typed), example="From Quick Check")
    me.toasts += ["That replaced your form. **Undo** brings it back."] * had_a_form
    me.news.append("Add more words to the lists, then press Use this task.")
    visitor.go_to("datasets", {"data": "Your own task"})


def offer_task(place: DeltaGenerator, study: Study, typed: Typed) -> None:
    dataset = study.dataset
    with place:
        if study.task.metric != KL:
            right, wrong = (quoted(dataset.answers(side)) for side in (dataset.pairs[0].right, dataset.pairs[0].wrong))
            st.caption(literal(f"Scoring {right} against {wrong}"), width="content")
        make = visitor.on_click(_make_task, check.with_answers(study, typed))
        st.button("Make this a task", type="primary", on_click=make)
