import streamlit as st

from core import figures, glossary
from core.analysis.accuracy import tag_names
from core.charts.prompts import tokens_html
from ui import jobs, own_task, settings
from ui.show import show
from ui.studies import current_study
from ui.text import literal, meanings

view, tab = settings.tabs("data", ["Pairs", "Errors", "Table", "Your own task"])

with tab:
    if view == "Pairs":
        study = current_study()
        dataset = study.dataset
        about, scores = st.columns([2, 3], gap="medium")
        with about:
            with st.container(horizontal=True, vertical_alignment="bottom"):
                st.header(literal(study.task.title), anchor=False)
                index = settings.pair_index("Pair", len(dataset))
            st.text(study.task.about)
        with scores:
            show(figures.scores, study)
        for note in dataset.notes:
            st.info(literal(note))
        pair = dataset.pairs[index]
        for column, prompt, scored in zip(
            st.columns(2, gap="medium"), ("clean", "corrupted"), (pair.right, pair.wrong), strict=True
        ):
            with column:
                more = f" and {len(scored) - 1} more" * (len(scored) > 1)
                side = "answer" if prompt == "clean" else "corrupted answer"
                st.markdown(
                    f"**{prompt.capitalize()} prompt** · {side}: {literal(repr(dataset.texts[scored[0]]))}{more}"
                )
                st.html(tokens_html(dataset, pair, corrupted=prompt == "corrupted"))
        st.caption(
            "Highlighted tokens differ between the prompts. Underlined ones have a name.",
            help=meanings(glossary.positions(study.task)),
        )
        for column, prompt in zip(st.columns(2, gap="medium"), ("clean", "corrupted"), strict=True):
            with column:
                show(figures.predictions, study, index, prompt)
    elif view == "Errors":
        study = current_study()
        if tags := tag_names(study.dataset):
            if jobs.need(figures.scores, study):
                for tag in tags:
                    show(figures.errors, study, tag)
        else:
            st.info("These pairs have no slots or templates to group by. The Table tab lists the mistakes.")
    elif view == "Table":
        study = current_study()
        show(figures.pairs, study, settings.toggle("Mistakes only", "mistakes", default=True))
    else:
        own_task.draw()
