import streamlit as st

from core import figures, paper
from core.analysis import claims
from core.analysis.comparison import Comparison
from core.models import MEDIUM
from core.study import Study
from core.tasks import COLORED_OBJECTS, IOI
from ui import hosting, jobs, lesson, resources, visitor
from ui.show import show
from ui.text import literal

BADGES = {"holds": "blue", "partly": "orange", "does not hold": "red", "not run": "gray"}
WIDTHS = (3, 2, 4, 1.3)

lab = resources.lab()
words, picture = st.columns([1, 2], gap="medium")
with words:
    st.title("Circuit Reuse", anchor=False)
    st.markdown(
        "Does a language model use the same parts for different tasks?\n\n"
        "**Attention heads** are small parts that move information between words; 15.14 is head 14 of layer 15. "
        "The few that carry out a task are its **circuit**. Here you can find a circuit by clicking, see what each "
        "head does, compare two tasks, and change the heads."
    )
    if MEDIUM in (hosting.allowed_models() or [MEDIUM]):
        st.button("Start the 15-minute lesson", type="primary", on_click=visitor.on_click(lesson.open_step, 0))
    st.page_link("pages/patching.py", label="Trace a circuit →")
    st.page_link("pages/datasets.py", label="Bring your own task →", query_params={"data": "Your own task"})
    st.page_link("pages/teaching.py", label="Notes for teachers →")
with picture:
    if medium := jobs.attempt(lambda: lab.model(MEDIUM)):
        show(figures.union_circuit, Comparison(Study(lab, medium, COLORED_OBJECTS), Study(lab, medium, IOI)))

st.header("The paper's claims, measured again", anchor=False)
board = jobs.need(claims.scoreboard, lab)
if board is not None:
    counts = "; ".join(f"{verdict}, {count}" for verdict, count in board["verdict"].value_counts().items())
    st.text(
        f"Verdicts on {len(board)} claims: {counts}. GPT-2 Medium unless stated; effects are in percent, "
        "and negative helps."
    )
    for column, heading in zip(
        st.columns(WIDTHS), ("Claim (section)", "Paper", "Ours (95% interval)", "Verdict"), strict=True
    ):
        column.markdown(f"**{heading}**")
    for claim, measured, verdict in zip(claims.CLAIMS, board["measured"], board["verdict"], strict=True):
        name, papers, ours, link = st.columns(WIDTHS, vertical_alignment="center")
        name.text(f"{claim.name} ({claim.section})")
        papers.text(claim.paper)
        ours.text(measured)
        link.page_link(
            f"pages/{claim.page}.py",
            label=f":{BADGES[verdict]}-badge[{verdict} →]",
            query_params=visitor.PAPER_VIEW | claim.view,
        )
    st.caption(
        f"{claims.RULE} Our pairs are drawn afresh; each verdict links to the view that shows it, "
        "with its number of pairs."
    )
st.caption(literal(f"After {paper.CITATION}."))
