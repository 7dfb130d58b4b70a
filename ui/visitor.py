"""One visitor's state. It lives in the browser session, and the URL mirrors the view."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from core.errors import InputError
from core.graph import Node
from core.results.worker import Job
from core.sharing import link
from core.sharing.work import Work

from . import hosting
from .text import show_error

# What a link into the paper's results starts from.
PAPER_VIEW = {"model": "gpt2-medium", "task": "colored-objects", "other": "ioi", "n": "auto"}


class NothingToShowError(Exception):
    """Ends a page that has said why. Unlike `st.stop`, it lets the sidebar finish."""


@dataclass
class Visitor:
    work: Work = field(default_factory=Work)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    jobs: dict[Hashable, Job] = field(default_factory=dict)
    cancelled: set[Hashable] = field(default_factory=set)
    # False until the visitor does something, so that opening a link starts no job.
    active: bool = False
    opened_with: object = None
    query: dict[str, str] = field(default_factory=dict)
    messages: list[str] = field(default_factory=list)
    destination: tuple[str, Mapping[str, str]] | None = None
    # Whether the form's task is to be used as soon as it is valid.
    wants_draft: bool = False
    uploads: int = 0
    # Counted afresh in each run.
    linked: set[str] = field(default_factory=set)
    waiting_sections: int = 0
    offered: set[str] = field(default_factory=set)
    on_page: set[Hashable] = field(default_factory=set)
    # Changing this gives charts and editors new keys, which clears what the browser remembers of them.
    clicks: int = 0


def current() -> Visitor:
    if "visitor" not in st.session_state:
        visitor = st.session_state["visitor"] = Visitor()
        if (allowed := hosting.allowed_models()) and visitor.work.model not in allowed:
            visitor.work.model = allowed[0]
    return st.session_state["visitor"]


def work() -> Work:
    return current().work


def begin_run(page: str) -> None:
    visitor = current()
    incoming = {key: st.query_params[key] for key in (*link.KEYS, *link.SETTINGS) if key in st.query_params}
    if visitor.destination:
        (name, query), visitor.destination = visitor.destination, None
        if name != page:
            st.switch_page(f"pages/{name}.py", query_params=dict(query))
    else:
        # A new session, a link inside the app, or the browser's Back button.
        query = incoming if incoming != visitor.query else {}
    visitor.linked = set(query)
    if query:
        visitor.messages += link.apply_query(visitor.work, query, hosting.model_name)
        if page == "patching" and "trail" not in query:
            visitor.work.step = 0  # Back to before the trail began. It is kept, and its first step is shown.
    visitor.query = link.to_query(visitor.work)
    if incoming != visitor.query:
        st.query_params.from_dict(visitor.query)
    visitor.opened_with = visitor.opened_with or (page, visitor.query)
    visitor.active |= visitor.opened_with != (page, visitor.query)
    visitor.jobs = {key: job for key, job in visitor.jobs.items() if key in visitor.on_page}
    visitor.waiting_sections, visitor.offered, visitor.on_page = 0, set(), set()
    while visitor.messages:
        show_error(visitor.messages.pop(0))


@contextmanager
def acting() -> Iterator[None]:
    """Wraps a widget's callback: bad input becomes a message, and changes nothing."""
    current().active = True
    try:
        yield
    except InputError as error:
        current().messages.append(str(error))


def on_click(action: Callable[..., object], *args: Any) -> Callable[[], None]:
    def callback() -> None:
        with acting():
            action(*args)

    return callback


def mirror(key: str, value: object, store: Callable[[Any], object]) -> dict[str, Any]:
    """Arguments for a widget that shows `value` and hands each change to `store`."""
    st.session_state[key] = value
    return {"key": key, "on_change": on_click(lambda: store(st.session_state[key]))}


def uploader(label: str, take: Callable[[tuple[tuple[str, bytes], ...]], object], **options: Any) -> None:
    """Hands each upload to `take`, and is empty again, so that the next upload does not join this one."""
    key = f"upload {label} {current().uploads}"

    def uploaded() -> None:
        given = st.session_state[key]
        if files := [file for file in (given if isinstance(given, list) else [given]) if file]:
            current().uploads += 1
            take(tuple((file.name, file.getvalue()) for file in files))

    st.file_uploader(label, key=key, on_change=on_click(uploaded), **options)


def go_to(page: str, query: Mapping[str, str] | None = None) -> None:
    current().destination = page, query or {}


def open_card(component: str, model: str | None = None) -> None:
    if not Node(component).is_head:
        st.toast(f"{component} is an MLP. Only attention heads have cards.")
    else:
        go_to("roles", link.card_query(work(), model or work().model, component))
