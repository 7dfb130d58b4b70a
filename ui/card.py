"""The parts of a head's card that are not plain figures: the verdict and the quick check."""

from __future__ import annotations

import numpy as np
import streamlit as st
from jaxtyping import Float

from core.analysis import heads, roles
from core.charts.prompts import attention_html
from core.study import Study
from core.tasks.pairs import MAX_CHARACTERS
from core.tasks.tokenise import tokenise_prompt

from . import jobs, settings, visitor
from .text import literal


def verdict(study: Study, head: str) -> None:
    with st.container(border=True, gap="xsmall"):
        if not (found := jobs.need(roles.verdict, study, head)):
            return
        st.markdown(f"**{literal(f'{head} on {study.task.title}: {found.role}')}**")
        st.text(f"It {roles.MEANINGS[found.role]}. {found.reason[0].upper()}{found.reason[1:]}")
        abilities = [
            f"{role} ({'at work' if used else 'idle'} on this task)" for role, used in found.capabilities.items()
        ]
        if abilities:
            st.caption(f"Can act as: {'; '.join(abilities)}.")


def _attention(study: Study, prompt: str | int, head: str) -> tuple[list[str], Float[np.ndarray, "query key"]]:
    dataset = (
        tokenise_prompt(study.model, prompt, study.task.bos)
        if isinstance(prompt, str)
        else study.dataset.select([prompt])
    )
    return heads.attention_pattern(study, dataset, head)


def quick_check(study: Study, head: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # Not in the URL: a link never carries a visitor's text.
        typed = st.text_input(
            "Type any prompt",
            max_chars=MAX_CHARACTERS,
            key="typed prompt",
            persist_state="session",
            on_change=visitor.on_click(lambda: None),
        )
        index = settings.pair_index("Or pick a pair", len(study.dataset), disabled=bool(typed.strip()))
    if found := jobs.need(_attention, study, typed if typed.strip() else index, head, urgent=True):
        st.caption(
            f"The attention of {head} over {len(found[0])} tokens. Hover over a token to see where it looks; "
            "click it to hold it."
        )
        st.iframe(attention_html(*found, head), alt=f"Attention of head {head}")
