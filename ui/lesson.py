"""The lesson's banner, above the real pages. It hides the page until a prediction is made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import streamlit as st

from core.figures.mentions import mention
from core.models import MEDIUM
from core.paper.lesson import STEPS, right_choice
from core.results.lab import Lab

from . import jobs, resources, visitor
from .links import with_cards


def open_step(index: int, guess: int | None = None) -> None:
    visitor.go_to(STEPS[index].page, visitor.PAPER_VIEW | STEPS[index].view)
    visitor.work().lesson = index, guess


def _leave(to_overview: bool) -> None:
    visitor.work().lesson = None
    if to_overview:
        visitor.go_to("overview")


def worded(text: str) -> str:
    return with_cards(mention(text), MEDIUM)


def answer(index: int, lab: Lab) -> str:
    return right_choice(STEPS[index], lab)


def draw(page: str) -> bool:
    """Whether the page should be drawn."""
    work = visitor.work()
    if work.lesson is None or work.lesson[0] not in range(len(STEPS)):
        return True
    index, guess = work.lesson
    step, last = STEPS[index], index == len(STEPS) - 1
    guessed = dict(enumerate(step.choices)).get(-1 if guess is None else guess)
    asking = guessed is None and page == step.page

    def button(label: str, action: Callable[..., object], *args: object, **looks: Any) -> None:
        # A key for each step, so that a second click on the same button cannot act on the next step.
        st.button(label, key=f"lesson {index} {label}", on_click=visitor.on_click(action, *args), **looks)

    with st.container(border=True, gap="xsmall"):
        with st.container(horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall"):
            words = f":gray[Lesson, {index + 1} of {len(STEPS)}: {step.title}.]"
            if guessed and (right := jobs.need(answer, index, resources.lab())):
                mark = "Yes" if guessed == right else "Not quite"
                words += f" **{mark}: {right[0].lower()}{right[1:]}.** {worded(step.moral)}"
            st.markdown(words, width="stretch")
            button("Back", open_step, index - 1, disabled=not index)
            if page != step.page:
                button("Return to this step", open_step, index, guess)
            if last:
                button("Finish", _leave, True, type="secondary" if asking else "primary")
            else:
                button("Next", open_step, index + 1, type="secondary" if asking else "primary")
            button("Leave", _leave, False, type="tertiary")
        if asking:
            st.subheader(worded(step.story), anchor=False)
            st.markdown(f"**Predict:** {worded(step.question)}")
            with st.container(horizontal=True, key="lesson choices"):
                for number, choice in enumerate(step.choices):
                    button(choice, setattr, work, "lesson", (index, number))
    return not asking
