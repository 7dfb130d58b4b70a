"""Drawing a figure: its sentence, its chart, its method, and the ways to take it home."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import streamlit as st

from core.figures import Figure
from core.sharing import export
from core.tasks.pairs import digest

from . import jobs, visitor
from .text import literal


def show(make: Callable[..., Figure], *args: Hashable, selected: Sequence[str] = ()) -> Figure | None:
    """Get a figure, computing it if need be, and draw it. A click on a head opens its card."""
    if figure := jobs.need(make, *args):
        draw(figure, selected=selected)
    return figure


def draw(figure: Figure, on_pick: Callable[[str], object] | None = None, selected: Sequence[str] = ()) -> None:
    me = visitor.current()
    name = f"{figure.name}-{digest(figure.call)}"
    while name in me.offered:  # The same figure twice on one page.
        name += "+"
    me.offered.add(name)
    on_pick = on_pick or partial(visitor.open_card, model=figure.studies[0].model.name)
    st.text(figure.sentence)
    if figure.chart is None:
        st.dataframe(figure.table, hide_index=True, alt=figure.sentence)
    else:
        _chart(figure, f"chart-{name}-{me.clicks}", on_pick, selected)
    if figure.caveat and figure.caveat not in me.offered:
        me.offered.add(figure.caveat)
        st.warning(literal(figure.caveat))
    with st.container(horizontal=True, gap="xsmall"):
        st.caption(literal(figure.note))
        _export_menu(figure, name)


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
    menu = st.popover("Export", type="tertiary", key=f"export-{name}", on_change="rerun")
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


def head_buttons(heads: Sequence[str]) -> None:
    with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
        st.caption("Open the card of", width="content")
        for head in heads[:12]:
            st.button(head, key=f"card of {head}", on_click=visitor.on_click(visitor.open_card, head))
