"""Path Patching: a map of effects for each step of a trail."""

import streamlit as st

from core import figures
from core.analysis import tracing, trails
from ui import jobs, settings, trail, visitor
from ui.show import draw, show
from ui.studies import chosen_head, current_study

EXPLANATION = """
**Path patching** tests one part at a time. Run a clean prompt, but give that part its output from a corrupted twin
with another answer. If the model's scores for the next token, the **logits**, move towards that answer, the part
matters. Each cell of the map is one part: an attention **head**, which moves information between tokens, or an **MLP**.

To go a step back, click heads and ask what feeds their **q** (what they look for), **k** (where they find it) or
**v** (what they take from there).
"""


def main() -> None:
    study, work = current_study(), visitor.work()
    with st.container(gap="xsmall"):
        top_row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
        trail.presets(study, top_row)
        with top_row:
            explain = settings.toggle("What is path patching?", "explain")
        trail.steps(study)
        trail.next_step(study)
    explanation = st.container()
    step, selected = work.trail[work.step], work.selection

    # While pairs are still being computed, the figures show those that are finished.
    with st.container():  # Keeps its place when the progress bar goes, so that the figures are not drawn twice.
        complete = jobs.need(figures.effects, study, step, live=True)
    shown = study if complete else jobs.attempt(lambda: study.finished(step))
    if shown and (effects := jobs.ready(figures.effects, shown, step)):
        left, middle, right = st.columns([9, 5, 7])
        with left:
            draw(effects, toggles=True, is_partial=not complete)
        with middle:
            if ranking := jobs.ready(figures.ranking, shown, step):
                draw(ranking, toggles=True, is_partial=not complete)
        with right:
            traced = jobs.ready(tracing.trace, study) if len(work.trail) > 1 else None
            if traced and traced.trail == work.trail:
                show(figures.traced_circuit, study, selected=selected or None)
            elif complete:
                show(figures.circuit, study, work.trail, selected=selected or None)
            elif so_far := jobs.ready(figures.circuit, shown, work.trail[: work.step + 1]):
                draw(so_far, selected=selected or None, is_partial=True)

        if explain:
            words, example = explanation.columns(2, gap="medium")
            words.markdown(EXPLANATION)
            with example:
                sender = selected[-1] if selected else chosen_head(study, trails.leading_head(shown, step))
                show(figures.one_pair, shown, step, sender)


if __name__ == "__main__":
    main()
