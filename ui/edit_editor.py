"""An editor for a list of edits. A half-made edit is kept as a draft until it is complete."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import streamlit as st

from core.analysis import intervention
from core.errors import InputError
from core.figures import glossary
from core.measurements.edits import ATTENTION_KINDS, Edit
from core.sharing.work import MAX_STEPS
from core.study import Study
from core.tasks.dataset import END, EVERYWHERE, WRONG

from . import visitor
from .text import literal, meanings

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
    "Ablate": "replace their output with zero, its mean, or its value on the corrupted prompt",
}


@dataclass
class _Drafts:
    # The visitor's edits when these drafts last agreed with them.
    source: tuple[Edit, ...]
    rows: list[dict[str, Any]]

    def edits(self) -> tuple[Edit, ...]:
        def complete(row: dict[str, Any]) -> Edit:
            unused: dict[str, Any] = {} if row["kind"] in ATTENTION_KINDS else {"to": ()}
            return Edit(**row | unused | {"renormalise": row["renormalise"] and row["kind"] == "block"})

        return tuple(map(complete, self.rows))

    def save(self) -> None:
        work = visitor.work()
        try:
            self.source = work.edits[work.scope] = self.edits()
        except InputError:
            return  # Still a draft; `draw` says what it lacks.


def _drafts(study: Study) -> _Drafts:
    work, kept = visitor.work(), st.session_state.setdefault("edit drafts", {})
    edits = work.edits.get(work.scope, intervention.default_edits(study))
    if work.scope not in kept or kept[work.scope].source != edits:
        kept[work.scope] = _Drafts(edits, list(map(asdict, edits)))
    return kept[work.scope]


def _set_rows(drafts: _Drafts, rows: list[dict[str, Any]]) -> None:
    drafts.rows = rows
    drafts.save()


def _row(study: Study, drafts: _Drafts, index: int) -> None:
    row, names = drafts.rows[index], study.dataset.position_names

    def bind(field: str) -> dict[str, Any]:
        def store(value: object) -> None:
            row[field] = value
            drafts.save()

        value = list(row[field]) if field in ("heads", "to") else row[field]
        return {
            "label_visibility": "collapsed" if index and field != "renormalise" else "visible",
            **visitor.mirror(f"edit {index} {field}", value, store),
        }

    def among(options: Sequence[str], *chosen: str) -> list[str]:
        return list(dict.fromkeys([*options, *chosen]))

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        st.selectbox("Edit", list(KINDS), format_func=KINDS.__getitem__, width=165, **bind("kind"))
        st.multiselect("Heads", among(study.model.graph.heads, *row["heads"]), select_all=False, **bind("heads"))
        if row["kind"] in ATTENTION_KINDS:
            st.multiselect(
                "To", among(names, *row["to"]), accept_new_options=True, select_all=False, width=175, **bind("to")
            )
        positions = among([*names, EVERYWHERE], row["at"])
        st.selectbox(
            "At",
            positions,
            format_func=lambda at: "everywhere" if at == EVERYWHERE else at,
            accept_new_options=True,
            width=115,
            **bind("at"),
        )
        st.slider("Strength", 0.0, 1.0, step=0.05, width=95, **bind("strength"))
        if row["kind"] == "block":
            st.checkbox("Renormalise", **bind("renormalise"))
        others = [other for other in drafts.rows if other is not row]
        st.button(
            "✕",
            key=f"remove edit {index}",
            help="Remove this edit",
            type="tertiary",
            on_click=visitor.on_click(_set_rows, drafts, others),
        )


def draw(study: Study) -> tuple[Edit, ...]:
    """Returns the edits, or none while one is unfinished."""
    work, drafts = visitor.work(), _drafts(study)
    targets = [WRONG] if WRONG in study.dataset.position_names else []
    new = {
        "kind": "force" if targets else "zero",
        "heads": [work.head] if work.head else [],
        "to": targets,
        "at": END,
        "strength": 1.0,
        "renormalise": False,
    }
    presets = study.preset.edits
    with st.container(horizontal=True, vertical_alignment="center"):
        if presets:
            current = next((name for name, edit in presets.items() if [edit] == list(drafts.source)), None)
            choose = visitor.mirror(
                "preset", current, lambda name: _set_rows(drafts, [asdict(presets[name])] if name else [])
            )
            st.selectbox(
                "Preset",
                list(presets),
                placeholder="The paper's edits",
                label_visibility="collapsed",
                width=260,
                **choose,
            )
        full = len(drafts.rows) >= MAX_STEPS
        st.button("Add an edit", disabled=full, on_click=visitor.on_click(_set_rows, drafts, [*drafts.rows, new]))
        st.caption(
            "Change what heads attend to or write, and see what the model predicts.",
            help=meanings(_MEANINGS | glossary.positions(study.task)),
            width="content",
        )
    for index in range(len(drafts.rows)):
        _row(study, drafts, index)
    try:
        edits = drafts.edits()
    except InputError as error:
        st.info(literal(str(error)))
        return ()
    if not edits:
        st.info("Press **Add an edit** to begin. For the paper's edits, choose GPT-2 Medium and Colored Objects.")
    return edits
