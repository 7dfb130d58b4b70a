"""Notes for teachers: each step of the lesson with its answer."""

import streamlit as st

from core.paper.lesson import STEPS
from ui import jobs, lesson, resources, visitor


def main() -> None:
    st.title("Notes for teachers", anchor=False)
    st.markdown(
        "The lesson takes about 15 minutes, and assumes only that a language model predicts the next word. It needs no "
        "network and no model. Take a show of hands on each question before you click: wrong guesses are the point.\n\n"
        "After each answer the real page appears, and all of it can be used. To try the class's own prompts or edits, "
        "run `circuit-reuse download` beforehand. The menu at the top right switches between light and dark."
    )
    for index, step in enumerate(STEPS):
        st.subheader(f"{index + 1}\\. {step.title}", anchor=False)
        if right := jobs.need(lesson.answer, index, resources.lab()):
            st.markdown(f"{lesson.worded(step.question)} **{right}.** {lesson.worded(step.for_teachers)}")
        st.button(
            "Start here →", key=f"start {index}", type="tertiary", on_click=visitor.on_click(lesson.open_step, index)
        )


if __name__ == "__main__":
    main()
