"""Widgets for a page's own settings. Their values last across pages, and are part of the link."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core.tasks.dataset import Dataset

from . import visitor
from .text import show_error

T = TypeVar("T")


def setting(key: str, choices: Sequence[T], default: T | None = None) -> tuple[T, dict[str, Any]]:
    """One of a page's own settings, which the URL holds: its value, and arguments for its widget."""
    me, usual = visitor.current(), choices[0] if default is None else default
    by_text = {str(choice).lower(): choice for choice in choices}
    text = me.work.settings.get(key, str(usual))
    if text.lower() not in by_text and key in me.linked:
        show_error(f"The link's '{key}' was ignored. '{text}' is not one of its choices here.")

    def store(value: T) -> None:
        others = {name: kept for name, kept in me.work.settings.items() if name != key}
        me.work.settings = others if value == usual else others | {key: str(value)}

    shown = by_text.get(text.lower(), usual)
    return shown, visitor.mirror(f"setting {key}", shown, store)


def tabs(key: str, names: Sequence[str]) -> tuple[str, DeltaGenerator]:
    """The open tab's name and container. Only it is drawn, so only its figures are asked for."""
    name, remember = setting(key, names)
    return name, st.tabs(names, **remember)[names.index(name)]


def toggle(label: str, key: str, default: bool = False) -> bool:
    return st.toggle(label, **setting(key, (default, not default))[1])


def pair_index(label: str, dataset: Dataset, **options: Any) -> int:
    """A box that holds a pair's number, which is its row in a file. Returns the pair's place in the dataset."""
    rows = [pair.row for pair in dataset.pairs]
    number, _ = setting("pair", rows, min(rows))

    def store(wanted: int) -> None:
        """Past a row that holds no pair, go on in the same direction."""
        found = min(r for r in rows if r >= wanted) if wanted > number else max(r for r in rows if r <= wanted)
        visitor.work().settings["pair"] = str(found)

    st.number_input(label, min(rows), max(rows), width=140, **options, **visitor.mirror("setting pair", number, store))
    return rows.index(number)


def choose(label: str, key: str, choices: Sequence[str], **options: Any) -> str:
    return str(st.selectbox(label, choices, **options, **setting(key, choices)[1]))
