"""The lesson's banner, above the real pages. It hides the page until a prediction is made."""

from __future__ import annotations

import streamlit as st

from core.figures.mentions import mention
from core.models import MEDIUM
from core.paper.lesson import STEPS, right_choice
from core.results.lab import Lab

from . import jobs, resources, visitor
from .links import with_cards


def open_step(index: int) -> None:
    st.session_state["lesson"] = index, None
    visitor.go_to(STEPS[index].page, visitor.PAPER_VIEW | STEPS[index].view)


def _leave(to_overview: bool) -> None:
    del st.session_state["lesson"]
    if to_overview:
        visitor.go_to("overview")


def worded(text: str) -> str:
    return with_cards(mention(text), MEDIUM)


def answer(index: int, lab: Lab) -> str:
    return right_choice(STEPS[index], lab)


def draw(page: str) -> bool:
    """Whether the page should be drawn."""
    if "lesson" not in st.session_state:
        return True
    index, guess = st.session_state["lesson"]
    step, last = STEPS[index], index == len(STEPS) - 1
    asking = guess is None and page == step.page
    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
            words = f":gray[Lesson, {index + 1} of {len(STEPS)}: {step.title}.]"
            if guess and (right := jobs.need(answer, index, resources.lab())):
                mark = "Yes" if guess == right else "Not quite"
                words += f" **{mark}: {right[0].lower()}{right[1:]}.** {worded(step.moral)}"
            st.markdown(words, width="stretch")
            st.button("Back", disabled=not index, on_click=open_step, args=(index - 1,))
            if page != step.page:
                st.button("Return to this step", on_click=open_step, args=(index,))
            onwards = visitor.on_click(_leave, True) if last else visitor.on_click(open_step, index + 1)
            st.button("Finish" if last else "Next", type="secondary" if asking else "primary", on_click=onwards)
            st.button("Leave", type="tertiary", on_click=_leave, args=(False,))
        if asking:
            st.subheader(worded(step.story), anchor=False)
            st.markdown(f"**Predict:** {worded(step.question)}")
            with st.container(horizontal=True, key="lesson choices"):
                for choice in step.choices:
                    st.button(choice, on_click=st.session_state.update, kwargs={"lesson": (index, choice)})
    return not asking
