"""Links inside running text: from a head's name to its card, and to any view. `bridge.js` keeps them in the tab."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlencode

from core.figures import mentions
from core.sharing.link import card_query

from . import visitor
from .text import literal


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
