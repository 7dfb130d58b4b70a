"""An editor for a list of edits. A row may stand unfinished."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from core.analysis import backups, intervention
from core.errors import InputError
from core.figures import glossary
from core.measurements.edits import ATTENTION_KINDS, Edit
from core.sharing.work import MAX_STEPS, EditRow
from core.study import Study
from core.tasks.dataset import EVERYWHERE, WRONG

from . import jobs, visitor, widgets
from .text import literal, meanings

BACKUPS_TAB = "Who makes up for it"
KINDS = {
    "force": "Force attention",
    "block": "Block attention",
    "zero": "Ablate: zero",
    "mean": "Ablate: mean",
    "corrupted": "Ablate: corrupted",
}
_MEANINGS = {
    "Force": "make the heads attend only to the chosen positions",
    "Block": "stop them attending there",
    "Ablate": "replace the output of heads or MLPs with zero, its mean, or its value on the corrupted prompt",
}


def _rows(study: Study) -> tuple[EditRow, ...]:
    usual = tuple(map(EditRow.of, intervention.default_edits(study)))
    return visitor.work().rows.get((study.model.name, study.task.key), usual)


def finished(study: Study) -> tuple[Edit, ...]:
    return visitor.work().edits.get((study.model.name, study.task.key), intervention.default_edits(study))


def _alter(study: Study, change: Callable[[list[EditRow]], object]) -> None:
    """Reads the rows when it is called, since other changes may have come first."""
    change(rows := list(_rows(study)))
    visitor.work().rows[study.model.name, study.task.key] = tuple(rows[:MAX_STEPS])


def use(edits: tuple[Edit, ...]) -> None:
    with visitor.replacing():
        visitor.work().set_edits(edits)


def _row(study: Study, index: int, row: EditRow) -> None:
    names = study.dataset.position_names

    def field(name: str) -> tuple[str, Any, widgets.Store]:
        def store(value: Any) -> None:
            if index < len(rows := _rows(study)):
                _alter(study, lambda listed: listed.__setitem__(index, replace(rows[index], **{name: value})))

        return f"edit {index} {name}", getattr(row, name), store

    def remove(rows: list[EditRow]) -> None:
        if rows[index : index + 1] == [row]:
            del rows[index]

    labels: dict[str, Any] = {"label_visibility": "collapsed" if index else "visible"}
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        widgets.one_of(st.selectbox, "Edit", list(KINDS), *field("kind"), format_func=KINDS.get, width=165, **labels)
        typed: dict[str, Any] = {"accept_new_options": True, "filter_mode": "prefix", **labels}
        parts = study.model.graph.heads if row.kind in ATTENTION_KINDS else study.model.graph.nodes
        widgets.several_of("Heads", parts, *field("heads"), placeholder="Type or paste heads", **typed)
        if row.kind in ATTENTION_KINDS:
            widgets.several_of("To", names, *field("to"), width=175, **typed)
        widgets.one_of(
            st.selectbox,
            "At",
            list(dict.fromkeys([*names, EVERYWHERE, row.at])),
            *field("at"),
            format_func=lambda at: "everywhere" if at == EVERYWHERE else at,
            width=115,
            **typed,
        )
        widgets.single(
            st.slider, "Strength", *field("strength"), min_value=0.0, max_value=1.0, step=0.05, width=95, **labels
        )
        if row.kind == "block":
            widgets.single(st.checkbox, "Renormalise", *field("renormalise"))
        st.button(
            "✕",
            key=f"remove edit {index}",
            help="Remove this edit",
            type="tertiary",
            on_click=visitor.on_click(_alter, study, remove),
        )


def _add(study: Study) -> None:
    head, to = visitor.work().head, (WRONG,) if WRONG in study.dataset.position_names else ()
    _alter(study, lambda rows: rows.append(EditRow("force" if to else "zero", (head,) if head else (), to)))


def _ablate_if_wanted(study: Study) -> None:
    me = visitor.current()
    if me.wants_ablation == study and (edits := jobs.need(backups.leading_ablation, study)):
        me.wants_ablation = None
        with visitor.acting(by_visitor=False):
            use(edits)
            me.work.settings = me.work.settings | {"result": BACKUPS_TAB}


def draw(study: Study) -> tuple[Edit, ...]:
    """Returns the edits, or none while one is unfinished."""
    with st.container():
        _ablate_if_wanted(study)
    rows, presets = _rows(study), study.preset.edits
    with st.container(horizontal=True, vertical_alignment="center"):
        if presets:
            widgets.one_of(
                st.selectbox,
                "Preset",
                list(presets),
                "preset",
                next((name for name, edit in presets.items() if (EditRow.of(edit),) == rows), None),
                lambda name: use((presets[name],) if name else ()),
                placeholder="The paper's edits",
                label_visibility="collapsed",
                width=260,
            )
        widgets.counted_button("Add an edit", partial(_add, study), disabled=len(rows) >= MAX_STEPS)
        ask = partial(setattr, visitor.current(), "wants_ablation", study)
        widgets.counted_button("Ablate the top three heads", ask, help="See which others make up for them.")
        st.caption(
            "Change what heads attend to or write, and see what the model predicts.",
            help=meanings(_MEANINGS | glossary.positions(study.task)),
            width="content",
        )
    # One container for any number of rows, so that the tabs below keep their place.
    with st.container():
        for index, row in enumerate(rows):
            _row(study, index, row)
        if not rows:
            st.info("Press **Add an edit** to begin. For the paper's edits, choose GPT-2 Medium and Colored Objects.")
        try:
            return tuple(row.edit() for row in rows)
        except InputError as error:
            st.info(literal(str(error)))
            return ()
