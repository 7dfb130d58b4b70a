"""The sidebar: model, task and number of pairs; saving and sharing; and jobs in the background."""

from __future__ import annotations

from copy import copy
from functools import partial

import streamlit as st

from core.api import open_study
from core.errors import InputError
from core.figures.figure import WORK_FILE
from core.measurements import Patch
from core.models import TITLES, title_of
from core.paper.presets import CITATION
from core.results.lab import Lab
from core.sharing.report import report
from core.sharing.work import Work, read_work

from . import hosting, jobs, resources, visitor
from .text import literal

SUGGESTED_MODELS = (*TITLES, "EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-135M")
_SAMPLED = "A figure that uses fewer draws them at random from the whole task."
_BOS = {"usual": "The task's usual", "yes": "Yes", "no": "No"}
PAIR_COUNTS = (10, 25, 50, 100, 200, 500, 1000)


def draw() -> None:
    work, allowed = visitor.work(), hosting.allowed_models()
    with st.sidebar:
        models = allowed or list(dict.fromkeys([*SUGGESTED_MODELS, work.model]))
        st.selectbox(
            "Model",
            models,
            format_func=title_of if allowed else lambda name: TITLES.get(name, name),
            accept_new_options=not allowed,
            help=None
            if allowed
            else "Or type a Hugging Face name or a folder: any GPT-2, Pythia or Llama-style model.",
            **visitor.mirror("model box", work.model, lambda name: setattr(work, "model", hosting.model_name(name))),
        )
        titles = {key: task.title for key, task in work.all_tasks.items()}
        titles.setdefault(work.task, "An upload that is missing")
        choose_task = visitor.mirror("task box", work.task, work.choose_task)
        st.selectbox("Task", list(titles), format_func=titles.__getitem__, **choose_task)
        own = [task.size] if (task := work.tasks.get(work.task)) else []
        st.selectbox(
            "Pairs",
            sorted({0, *PAIR_COUNTS, *own, work.n or 0}),
            format_func=lambda n: f"{n:,}" if n else "Automatic",
            help="A pair is a clean prompt and a corrupted one. Automatic uses all the pairs that ship with a "
            "figure, and 50 to 100 for one that must be computed. Each figure states its number.",
            **visitor.mirror("pairs box", work.n or 0, lambda n: setattr(work, "n", n or None)),
        )
        if task and (work.n or Patch.usual_pairs) < task.size:
            use_all = visitor.on_click(setattr, work, "n", task.size)
            st.button(f"Use all {task.size:,} pairs", type="tertiary", on_click=use_all, help=_SAMPLED)
        _bos()
        with st.expander("Save and share"):
            _save_and_share()
        for notice in list(resources.lab().store.notices)[-2:]:
            st.warning(literal(notice))


def _bos() -> None:
    work = visitor.work()

    def store(choice: str) -> None:
        work.bos = {key: bos for key, bos in work.bos.items() if key != work.task}
        if choice != "usual":
            work.bos[work.task] = choice == "yes"

    chosen = {None: "usual", True: "yes", False: "no"}[work.bos.get(work.task)]
    st.selectbox(
        "Start with BOS",
        list(_BOS),
        format_func=_BOS.__getitem__,
        help="BOS is a beginning-of-text token. Unless a task says otherwise, it is added if the tokenizer adds it.",
        **visitor.mirror("bos box", chosen, store),
    )


def _open_work(files: tuple[tuple[str, bytes], ...]) -> None:
    opened, work = read_work(*files[0]), visitor.work()
    try:
        opened.model = hosting.model_name(opened.model)
    except InputError as error:
        visitor.current().messages.append(f"The work was opened on {title_of(work.model)}. {error}")
        opened.model = work.model
    work.merge(opened)


def _report_of(work: Work, lab: Lab) -> str:
    return report(
        work, open_study(work.model, work.all_tasks[work.task], work.n, lab=lab, sample=True), f"After {CITATION}."
    )


def _save_and_share() -> None:
    work = visitor.work()
    st.caption(
        "The address bar holds this view: copy it to share it. "
        "Your own tasks last until you close or reload this tab, so save them."
    )
    st.download_button("Save your work", work.to_json, WORK_FILE, on_click="ignore", width="stretch")
    write = partial(_report_of, copy(work), resources.lab())
    missing = work.task not in work.all_tasks
    st.download_button(
        "Download a report", write, "circuit-reuse-report.html", on_click="ignore", width="stretch", disabled=missing
    )
    visitor.uploader("Open saved work", _open_work, type="json")


def draw_jobs() -> None:
    """Jobs that this visitor started elsewhere. They go on, whatever the page."""
    me = visitor.current()
    if any(job.key not in me.on_page for job in resources.worker().jobs_of(me.id)):
        with st.sidebar:
            _background_jobs()


@st.fragment(run_every=1.0)
def _background_jobs() -> None:
    me = visitor.current()
    for job in resources.worker().jobs_of(me.id):
        if job.key not in me.on_page:
            st.progress(jobs.fraction(job), literal(job.title))
            cancel = partial(resources.worker().cancel, job, me.id)
            st.button("Cancel", key=f"cancel job {id(job)}", type="tertiary", on_click=cancel)
