"""The controls of the Path Patching page: presets, the trail, and the next step."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.analysis import tracing, trails
from core.analysis.sweep import describe
from core.figures.mentions import mention
from core.graph import HEAD_INPUTS
from core.measurements import Patch
from core.study import Study
from core.tasks.dataset import DIFF, END

from . import jobs, visitor
from .links import with_cards
from .text import literal

HOLDS = {"heads": "Direct paths, MLPs recomputed", "all": "Direct paths, MLPs frozen", "nothing": "Total effect"}
_INPUTS = (
    "A head's query (q) decides what it looks for; its keys (k) where it finds it; "
    "its values (v) what it takes from there."
)


def _selections() -> dict[object, list[str]]:
    return st.session_state.setdefault("selections", {})


def _here() -> object:
    work = visitor.work()
    return work.scope, work.trail[work.step]


def selection() -> list[str] | None:
    """The senders chosen in the step in view, or None if there has been no choice yet."""
    return _selections().get(_here())


def _select(components: list[str]) -> None:
    _selections()[_here()] = components
    if components:
        visitor.work().head = components[-1]


def toggle(component: str) -> None:
    chosen = selection() or []
    _select([name for name in chosen if name != component] if component in chosen else [*chosen, component])


def _want(study: Study, preset: int | str | None) -> None:
    st.session_state["wanted trail"] = study, preset


def presets(study: Study, row: DeltaGenerator) -> None:
    work, names = visitor.work(), trails.stage_names(study)
    with row:
        st.caption("The paper's stages" if study.preset.stages else "Default stages", width="content")
        for number, name in enumerate(names, start=1):
            st.button(f"{number}\\. {name}", on_click=visitor.on_click(_want, study, number))
        for label, branch in study.preset.branches.items():
            st.button(label, on_click=visitor.on_click(work.follow, branch))
        st.button("Trace automatically", on_click=visitor.on_click(_want, study, "traced"))

    wanted_for, wanted = st.session_state.get("wanted trail", (None, None))
    if wanted is None or wanted_for != study:
        return
    if wanted == "traced":
        trail = traced.trail if (traced := jobs.need(tracing.trace, study)) else None
    else:
        trail = jobs.need(trails.standard_trail, study, wanted)
    if trail:
        _want(study, None)
        work.follow(trail)
        st.rerun()
    st.button("Keep my trail instead", type="tertiary", on_click=partial(_want, study, None))


def _replace_step(study: Study, index: int, step: Patch) -> None:
    """Make `step` the trail's step `index`. What came after the old one no longer follows from it."""
    work = visitor.work()
    study.request(step)
    work.follow((*work.trail[:index], step))


def _change_step(study: Study, **changes: str) -> None:
    work = visitor.work()
    index, changed = work.step, replace(work.trail[work.step], **changes)  # type: ignore[arg-type]
    study.request(changed)
    work.follow((*work.trail[:index], changed, *work.trail[index + 1 :]))
    work.step = index


def _positions(study: Study, current: str) -> list[str]:
    return list(dict.fromkeys([*study.dataset.single_positions, current]))


def steps(study: Study) -> None:
    work = visitor.work()
    step = work.trail[work.step]

    def label(index: int) -> str:
        return literal(f"{index + 1}. {describe(work.trail[index], study.dataset)}")

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.caption("Trail", width="content")
        walk = visitor.mirror("step control", work.step, lambda index: setattr(work, "step", index))
        st.segmented_control(
            "Trail", range(len(work.trail)), format_func=label, required=True, label_visibility="collapsed", **walk
        )
        if work.step:
            remaining = (*work.trail[: work.step], *work.trail[work.step + 1 :])
            st.button("Remove step", type="tertiary", on_click=visitor.on_click(work.follow, remaining))
        with st.popover("Settings", type="tertiary"):
            st.markdown(with_cards(mention(f"Receivers: {', '.join(step.receivers)}"), work.model))
            hold = visitor.mirror("hold", step.hold, lambda hold: _change_step(study, hold=hold))
            st.radio("Paths", list(HOLDS), format_func=HOLDS.__getitem__, **hold)
            move = visitor.mirror(
                "step position", step.position, lambda position: _change_step(study, position=position)
            )
            st.selectbox("Position of this step", _positions(study, step.position), accept_new_options=True, **move)


def next_step(study: Study) -> None:
    work, chosen = visitor.work(), selection() or []
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.caption("Next step", width="content")
        st.multiselect(
            "Receivers of the next step",
            study.model.graph.nodes,
            placeholder="Click heads on the map to trace back from them",
            label_visibility="collapsed",
            select_all=False,
            **visitor.mirror("selection box", chosen, _select),
        )
        kind = st.segmented_control(
            "Input", HEAD_INPUTS, default="q", required=True, label_visibility="collapsed", key="next input"
        )
        usual = END if kind == "q" else study.dataset.own_name(DIFF)
        positions = _positions(study, usual)
        position = st.selectbox(
            "Position",
            positions,
            positions.index(usual),
            accept_new_options=True,
            label_visibility="collapsed",
            width=130,
            key=f"next position {kind} {study.task.key}",
        )

        def extend() -> None:
            _replace_step(study, work.step + 1, trails.step_to(chosen, kind, position, work.trail[work.step].hold))

        st.button(
            "Trace back",
            type="primary",
            disabled=not chosen,
            help=f"Find what feeds the selected heads, at that token. {_INPUTS}",
            on_click=visitor.on_click(extend),
        )
        if work.head:
            st.markdown(with_cards(f"Card of {mention(work.head)}", work.model), width="content")
