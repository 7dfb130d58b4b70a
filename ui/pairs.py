"""One pair as the model gets it."""

from __future__ import annotations

import streamlit as st

from core.charts.prompts import alignment_html
from core.figures import glossary
from core.tasks.dataset import Dataset, TokenPair

from .show import not_a_figure
from .text import meanings


def draw_alignment(dataset: Dataset, pair: TokenPair) -> None:
    not_a_figure(f"the tokens of pair {pair.row} of {dataset.task.title}")
    st.html(alignment_html(dataset, pair))
    st.caption(
        f"The tokens of pair {pair.row}. Each clean token stands above the corrupted one that replaces it; where "
        "they differ, both are highlighted. Boxed tokens are scored, the upper against the lower. · is a space.",
        help=meanings(glossary.positions(dataset.task)),
    )
