"""Drawing a figure: its sentence, its chart, its method, and the ways to take it home."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from core.figures import Figure, export
from core.tasks.pairs import digest

from . import jobs, visitor
from .links import with_cards
from .text import literal, meanings

# About this many characters of a table's widest column fit on a line.
CELL_CHARACTERS = 85


def show(make: Callable[..., Figure], *args: Hashable, selected: Sequence[str] | None = None) -> Figure | None:
    """Get a figure, computing it if need be, and draw it. A click on a head opens its card."""
    if figure := jobs.need(make, *args):
        draw(figure, selected=selected)
    return figure


def draw(figure: Figure, on_pick: Callable[[str], object] | None = None, selected: Sequence[str] | None = None) -> None:
    """Outlines `selected`: by default the head that is selected on every page."""
    me = visitor.current()
    name = f"{figure.name}-{digest(figure.call)}"
    while name in me.offered:  # The same figure twice on one page.
        name += "+"
    me.offered.add(name)
    model = figure.studies[0].model.name
    on_pick = on_pick or partial(visitor.open_card, model=model)
    selected = [me.work.heads.get(model, "")] if selected is None else selected
    with st.container(gap="xsmall"):
        st.markdown(with_cards(figure.marked_sentence, model), help=meanings(figure.terms))
        if figure.table.empty:
            pass  # The sentence says why, and what to try.
        elif figure.chart is None:
            _table(figure)
        else:
            _chart(figure, f"chart-{name}-{me.clicks}", on_pick, selected)
        for caveat in figure.caveats:
            # Figures on different numbers of pairs give one caveat with different evidence.
            if (claim := caveat.partition(": ")[0]) not in me.offered:
                me.offered.add(claim)
                st.warning(literal(caveat))
        with st.container(horizontal=True, wrap=False, gap="xsmall"):
            # A caption would fade its links too far for a projector.
            st.markdown(f":small[:gray[{with_cards(figure.marked_note, model)}]]", width="stretch")
            _export_menu(figure, name)


def _table(figure: Figure) -> None:
    """Rows grow to show a whole prompt, up to five lines."""
    texts = [name for name in ("prompt", "account") if name in figure.table]
    longest = max((len(text) for name in texts for text in figure.table[name]), default=0)
    lines = min(5, longest // CELL_CHARACTERS + 1)
    wide: dict[str, Any] = {name: st.column_config.TextColumn(width=600) for name in texts} | {
        "layer": None,
        "head": None,
    }
    st.dataframe(figure.table, hide_index=True, column_config=wide, row_height=15 + 19 * lines, alt=figure.sentence)


def _chart(figure: Figure, key: str, on_pick: Callable[[str], object], selected: Sequence[str]) -> None:
    spec = json.loads(figure.spec)
    parameters = {parameter["name"]: parameter for parameter in spec["params"]}
    parameters["selected"]["value"] = list(selected)
    spec["usermeta"] = {"embedOptions": {"renderer": "svg"}}

    def picked() -> None:
        # The choice is kept here, not in the chart, so it can never outlive its model.
        visitor.current().clicks += 1
        for point in st.session_state[key]["selection"]["pick"]:
            on_pick(point["component"])

    if "pick" in parameters:
        st.vega_lite_chart(
            spec=spec,
            width="stretch",
            key=key,
            on_select=visitor.on_click(picked),
            selection_mode="pick",
            alt=figure.sentence,
        )
    else:
        st.vega_lite_chart(spec=spec, width="stretch", key=key, alt=figure.sentence)


def _export_menu(figure: Figure, name: str) -> None:
    menu = st.popover("Export", type="tertiary", size="small", key=f"export-{name}", on_change="rerun")
    if not menu.open:
        return
    formats: dict[str, Callable[[Figure], str | bytes]] = {"SVG": export.to_svg, "PNG": export.to_png}
    formats = formats if figure.chart is not None else {}
    with menu:
        with st.container(horizontal=True):
            for label, write in (formats | {"CSV": export.to_csv}).items():
                file = f"{figure.name}.{label.lower()}"
                st.download_button(label, partial(write, figure), file, key=f"{label}-{name}", on_click="ignore")
        st.code(figure.code, wrap_lines=True)
