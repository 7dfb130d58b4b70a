"""Widgets for a page's own settings. Their values last across pages, and are part of the link."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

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

    value = by_text.get(text.lower(), usual)
    return value, visitor.mirror(f"setting {key}", value, store)


def tabs(key: str, names: Sequence[str]) -> tuple[str, DeltaGenerator]:
    """The open tab's name and container. Only it is drawn, so only its figures are asked for."""
    name, remember = setting(key, names)
    return name, st.tabs(names, **remember)[names.index(name)]


def toggle(label: str, key: str, default: bool = False) -> bool:
    return st.toggle(label, **setting(key, (default, not default))[1])


def pair_index(label: str, count: int, disabled: bool = False) -> int:
    remember = setting("pair", range(1, count + 1))[1]
    return int(st.number_input(label, 1, count, disabled=disabled, width=140, **remember)) - 1


def choose(label: str, key: str, choices: Sequence[str], **options: Any) -> str:
    return str(st.selectbox(label, choices, **options, **setting(key, choices)[1]))
