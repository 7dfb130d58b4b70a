"""Showing text that may hold a user's words."""

from __future__ import annotations

import re
from collections.abc import Mapping

import streamlit as st

MAX_LINES = 3_000


def literal(text: str) -> str:
    """Text that Streamlit's Markdown shows as typed. A word joiner stops emoji codes, arrows and bare links."""
    joined = re.sub(
        r"(:(?=\S)|(?<=www)(?=\.)|(?<=\S)(?=@)|[-<](?=[->=])|>(?==))", "\\1\u2060", text, flags=re.IGNORECASE
    )
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", joined)


def meanings(terms: Mapping[str, str]) -> str | None:
    return "  \n".join(f"**{name}**: {literal(meaning)}." for name, meaning in terms.items()) or None


def show_error(error: Exception | str) -> None:
    first, *rest = str(error).split("\n")
    st.error(literal(first))
    if rest:
        hidden = len(rest) - MAX_LINES
        more = [f"… and {hidden:,} more lines; the `pairs` command lists them all."] if hidden > 0 else []
        st.code(
            "\n".join(rest[:MAX_LINES] + more),
            language=None,
            wrap_lines=True,
            height=240 if len(rest) > 8 else "content",
        )
