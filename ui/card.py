"""The parts of a head's card that are not plain figures: the verdict and the quick check."""

from __future__ import annotations

from functools import partial

import numpy as np
import streamlit as st
from jaxtyping import Float

from core.analysis import accounts, heads, roles
from core.charts.prompts import attention_html
from core.figures.glossary import terms_in
from core.figures.roles import compare_roles
from core.study import Study
from core.tasks.pairs import MAX_CHARACTERS
from core.tasks.tokenise import tokenise_prompt

from . import jobs, settings, visitor, widgets
from .links import with_cards
from .show import not_a_figure
from .text import literal, meanings


def answer(studies: list[Study], head: str) -> None:
    """Whether the head does the same on both tasks. Computes nothing: the Map tab asks for the verdicts."""
    found = {one.task.title: verdict.role for one in studies if (verdict := jobs.ready(roles.verdict, one, head))}
    if len(found) > 1:
        st.markdown(with_cards(compare_roles(head, found), studies[0].model.name))


def verdict(study: Study, head: str) -> None:
    with st.container(border=True, gap="xsmall"):
        if not (found := jobs.need(roles.verdict, study, head)):
            return
        terms = meanings(terms_in(" ".join([found.reason, *found.capabilities]), [study.task]))
        st.markdown(f"**{literal(f'{head} on {study.task.title}: {found.role}')}**", help=terms)
        st.text(f"It {roles.MEANINGS[found.role]}. {found.reason}")
        if told := jobs.need(accounts.account, study, head):
            st.text(str(told))
        not_a_figure(f"the card of {head} on {study.task.title}")
        abilities = [f"{role} ({'at work' if used else 'idle'})" for role, used in found.capabilities.items()]
        can = f"Can act as: {'; '.join(abilities)}. " if abilities else ""
        st.caption(f"{can}n = {len(study.at_most(heads.CARD_PAIRS).dataset):,} pairs.")


def _attention(study: Study, prompt: str | int, head: str) -> tuple[list[str], Float[np.ndarray, "query key"]]:
    dataset = (
        tokenise_prompt(study.model, prompt, study.task.bos)
        if isinstance(prompt, str)
        else study.whole.dataset.select([prompt])
    )
    return heads.attention_pattern(study, dataset, head)


def quick_check(study: Study, head: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # Not in the URL: a link never carries a visitor's text.
        work = visitor.work()
        typed = widgets.text(
            st.text_input,
            "Type any prompt",
            "prompt",
            work.prompt,
            partial(setattr, work, "prompt"),
            placeholder="Then press Enter",
            max_chars=MAX_CHARACTERS,
        )
        dataset = study.whole.dataset
        index = settings.pair_index("Or pick a pair", dataset, disabled=bool(typed.strip()))
    if found := jobs.need(_attention, study, typed if typed.strip() else index, head, urgent=True):
        source = "your prompt" if typed.strip() else f"pair {dataset.pairs[index].row}"
        st.caption(
            f"The attention of {head} over {len(found[0])} tokens of {source}. "
            "Hover over a token to see where it looks; click it to hold it."
        )
        not_a_figure(f"the attention of {head} on {source}")
        st.iframe(attention_html(*found, head), alt=f"Attention of head {head}")
