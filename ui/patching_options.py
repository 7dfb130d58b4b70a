"""How the Path Patching page patches: the direction, the metric, and whether the visitor's edits hold."""

from __future__ import annotations

from typing import Any

import streamlit as st

from core.measurements.metrics import METRICS
from core.study import Study

from . import edit_editor, settings

_DIRECTIONS = {
    "noising": "Noising: what breaks the clean run",
    "denoising": "Denoising: what restores the corrupted run",
}


def draw(study: Study) -> dict[str, Any]:
    """The fields of a `Patch` or `TokenMap` that are not at their default."""
    edits, own = edit_editor.finished(study), study.task.metric
    with st.popover("Metric and direction", type="tertiary"):
        direction = settings.choose("Direction", "direction", list(_DIRECTIONS), format_func=_DIRECTIONS.get)
        metric = settings.choose("Metric", "metric", list(dict.fromkeys([own, *METRICS])))
        st.caption(f"100% is {METRICS[metric]}.")
        is_under = settings.toggle("Under the edits of the Intervention page", "under")
        if is_under and not edits:
            st.caption("There are none yet.")
    options = {"denoise": direction == "denoising", "metric": metric != own and metric, "edits": is_under and edits}
    return {name: value for name, value in options.items() if value}
