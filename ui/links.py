"""Links inside running text: from a head's name to its card, and to any view."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

import streamlit as st

from core.figures import mentions
from core.sharing.link import card_query

from . import visitor
from .text import literal

_PAGES = ("datasets", "patching", "roles", "overlap", "intervention")
# Streamlit opens a Markdown link in a new tab, where the visitor's tasks and trails would be missing.
_STAY_IN_THE_TAB = """
export default function ({ data: pages, setTriggerValue }) {
    const follow = (event) => {
        const target = event.target.closest("a[target=_blank]")?.getAttribute("href");
        if (!pages.includes(target?.split("?")[0]) || event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        setTriggerValue("target", target);
    };
    document.addEventListener("click", follow);
    return () => document.removeEventListener("click", follow);
}
"""


def to_view(label: str, page: str, query: Mapping[str, str]) -> str:
    """`label` is Markdown."""
    return f"[{label}]({page}?{urlencode(query)})"


def with_cards(marked: str, model: str) -> str:
    """Markdown that shows the text as typed, with each marked head leading to its card."""
    work = visitor.work()
    return "".join(
        to_view(part, "roles", card_query(work, model, part)) if index % 2 else literal(part)
        for index, part in enumerate(mentions.split(marked))
    )


def _follow() -> None:
    page, _, query = str(st.session_state["links"]["target"]).partition("?")
    if page in _PAGES:
        visitor.go_to(page, dict(parse_qsl(query)))


def listen() -> None:
    mount = st.components.v2.component("links", js=_STAY_IN_THE_TAB)
    mount(key="links", data=_PAGES, on_target_change=visitor.on_click(_follow))
