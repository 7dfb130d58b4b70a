"""Overview: the two circuits, and the paper's claims beside our measurements."""

import streamlit as st

from core import figures
from core.analysis.comparison import Comparison
from core.figures.glossary import terms_in
from core.figures.mentions import mention
from core.models import MEDIUM
from core.paper import claims, presets
from core.paper.judging import RULE
from core.tasks import IOI
from ui import hosting, jobs, lesson, resources, visitor
from ui.links import to_view, with_cards
from ui.show import not_a_figure, show
from ui.text import literal, meanings

BADGES = {
    "holds": "blue",
    "partly": "orange",
    "does not hold": "red",
    "measured differently": "violet",
    "not run": "gray",
}
VERBS = {
    "holds": "hold",
    "partly": "hold in part",
    "does not hold": "do not hold",
    "measured differently": "are measured differently",
    "not run": "were not run",
}


def main() -> None:
    lab = resources.lab()
    words, picture = st.columns([1, 2], gap="medium")
    with words:
        st.title("Circuit Reuse", anchor=False)
        st.markdown(
            "Does a language model use the same parts for different tasks?\n\n"
            "**Attention heads** are small parts that move information between words; "
            f"{with_cards(mention('15.14'), MEDIUM)} is head 14 of layer 15. "
            "The few that carry out a task are its **circuit**. Here you can find a circuit by clicking, see what each "
            "head does, compare two tasks, and change the heads."
        )
        if MEDIUM in (hosting.allowed_models() or [MEDIUM]):
            st.button("Start the 15-minute lesson", type="primary", on_click=visitor.on_click(lesson.open_step, 0))
        ways_in = {
            "Check a sentence": ("check", {}),
            "Trace a circuit": ("patching", {"explain": "true"}),
            "Bring your own task": ("datasets", {"data": "Your own task"}),
            "Notes for teachers": ("teaching", {}),
        }
        st.markdown("  \n".join(to_view(f"{label} →", *view) for label, view in ways_in.items()))
    with picture:
        if study := jobs.attempt(lambda: presets.study_of(lab)):
            show(figures.union_circuit, Comparison(study, study.on(IOI)))

    st.header("The paper's claims, measured again", anchor=False)
    board = jobs.need(claims.scoreboard, lab, True)
    if board is not None:
        counts = ", ".join(f"{count} {VERBS[verdict]}" for verdict, count in board["verdict"].value_counts().items())
        st.markdown(
            f"Of {len(board)} claims, {counts}. GPT-2 Medium unless stated; "
            "effects are in percent, and negative helps.",
            help=meanings(terms_in(" ".join(["effects", *board["name"]]), [IOI])),
        )
        rows = [
            {
                "Claim (section)": with_cards(f"{row.name} ({row.section})", MEDIUM),
                "Paper": with_cards(row.paper, MEDIUM),
                "Ours (95% interval)": with_cards(row.measured, MEDIUM),
                "Verdict": to_view(
                    f":{BADGES[row.verdict]}-badge[{row.verdict} →]", claim.page, visitor.PAPER_VIEW | claim.view
                ),
            }
            for claim, row in zip(claims.CLAIMS, board.itertuples(), strict=True)
        ]
        not_a_figure("the table of claims")
        st.table(rows, border="horizontal")
        st.caption(
            f"{RULE} Our pairs are drawn afresh; each verdict links to the view that shows it, "
            "with its number of pairs."
        )
    st.caption(literal(f"After {presets.CITATION}."))


if __name__ == "__main__":
    main()
