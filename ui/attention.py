"""A head's attention on one prompt, for Quick Check and the head's card."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import streamlit as st
from jaxtyping import Float

from core import figures
from core.analysis import check, heads
from core.charts.prompts import CIRCUITSVIS_TOKENS, attention_html, looked_at_html
from core.figures.tokens import ATTENTION_ROWS
from core.study import Study

from . import jobs, settings, visitor, widgets
from .show import draw as draw_figure
from .show import not_a_figure
from .text import literal


def choose_head(study: Study, fallback: str | None) -> str:
    work, names = visitor.work(), study.model.graph.heads
    head = work.head if work.head in names else fallback or names[0]
    store = partial(setattr, work, "head")
    widgets.one_of(st.selectbox, "Attention of head", names, "head", head, store, width=160, filter_mode="prefix")
    return str(head)


def _pattern(study: Study, index: int, head: str) -> tuple[list[str], Float[np.ndarray, "query key"]]:
    return heads.attention_pattern(study, study.dataset.select([index]), head)


def draw(study: Study, head: str, index: int = 0) -> None:
    me = visitor.current()
    if not (found := jobs.need(_pattern, study, index, head, urgent=True)):
        return
    end, place = len(found[0]) - 1, (study, index)
    last = me.last_rows.get(place, end)
    if end >= ATTENTION_ROWS:

        def store(row: int) -> None:
            me.last_rows = {place: row}

        bounds = {"min_value": ATTENTION_ROWS - 1, "max_value": end}
        widgets.single(st.slider, "Rows up to token", f"last row of {end}", last, store, **bounds)
    if figure := jobs.need(figures.attention_pattern, study, head, index, last, urgent=True):
        draw_figure(figure)
    if end < CIRCUITSVIS_TOKENS and settings.toggle("Explore it in circuitsvis", "circuitsvis"):
        not_a_figure(f"the attention of {head} in circuitsvis")
        st.iframe(attention_html(*found, head), alt=f"Attention of head {head}")


def draw_looks(
    study: Study, names: tuple[str, ...], position: str, switch: Callable[[str], None], off: Sequence[str]
) -> None:
    """Each head's attention on the sentence, beside a button that switches it off."""
    found = jobs.need(check.looks, study, names, position, urgent=True) if names else None
    with st.container(gap="xxsmall"):
        for look in found or ():
            with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
                kind = "primary" if look.head in off else "secondary"
                widgets.counted_button(look.head, partial(switch, look.head), type=kind, width=62)
                with st.container(gap=None):
                    st.html(looked_at_html(look.tokens, look.attention))
                    st.markdown(f":small[:gray[{literal(look.line)}]]")
    if found:
        not_a_figure("the heads' attention on the sentence")
