"""Getting a result on a page: at once if it is stored, or else through the worker, with progress."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from core.errors import InputError
from core.models import NotDownloadedError, title_of
from core.results.driver import NotComputedError
from core.results.worker import Job, Wanted, names_of

from . import resources, visitor
from .text import literal, show_error

T = TypeVar("T")
POLL_SECONDS = 0.4
# A job that ends this soon is waited for, so that it never flashes a progress bar.
PATIENCE_SECONDS = 0.9
# Further sections of a page wait their turn, which keeps one page from filling the queue.
JOBS_A_PAGE = 3


def ready(make: Callable[..., T], *args: Hashable) -> T | None:
    """The value if it needs no computing. Draws nothing."""
    try:
        return resources.lab().memo(make, *args)
    except (NotComputedError, InputError):
        return None


def attempt(get: Callable[[], T]) -> T | None:
    """The value, or None after drawing the error or the offer of a download. Each is drawn once a page."""
    offered = visitor.current().run.drawn
    try:
        return get()
    except NotDownloadedError as absent:
        _offer_download(absent)
    except InputError as error:
        if str(error) not in offered:
            offered.add(str(error))
            show_error(error)
    return None


def need(make: Callable[..., T], *args: Hashable, live: bool = False, urgent: bool = False) -> T | None:
    """The value, or None after drawing why there is none yet. With `live`, the page reruns as pairs finish."""
    work: Callable[[], T] = partial(resources.lab().memo, make, *args)

    def get() -> T | None:
        try:
            return work()
        except NotComputedError as missing:
            requests = missing.requests
        requests[0].dataset.model.require_files()
        title = f"{requests[0].measurement.activity}: {requests[0].dataset.task.title}"
        return work() if _wait_for((make, *args), title, work, names_of(requests), live, urgent) else None

    return attempt(get)


def _own_job(key: Hashable) -> Job | None:
    return next((job for job in resources.worker().jobs_of(visitor.current().id) if job.key == key), None)


def is_running(make: Callable[..., object], *args: Hashable) -> bool:
    """Whether this visitor has the job going, perhaps from before a reload."""
    return _own_job((make, *args)) is not None


def stop(make: Callable[..., object], *args: Hashable) -> None:
    if job := _own_job((make, *args)):
        resources.worker().cancel(job, visitor.current().id)


def _cancel() -> None:
    """Stops all the page's jobs, since they usually wait for the same pairs."""
    me = visitor.current()
    for key, wanted in me.run.jobs.items():
        resources.worker().decline(wanted, me.id)
        if job := _own_job(key):
            resources.worker().cancel(job, me.id)


def _resume() -> None:
    me = visitor.current()
    for key, wanted in me.run.jobs.items():
        resources.worker().resume(wanted, me.id)
        me.jobs.pop(key, None)


def _ask(message: str, label: str, is_error: bool = False) -> None:
    offered = visitor.current().run.drawn
    if message not in offered:
        offered.add(message)
        (show_error if is_error else st.info)(message)
        st.button(label, key=f"resume {len(offered)}", type="primary", on_click=visitor.on_click(_resume))


def _wait_for(key: Hashable, title: str, work: Callable[[], object], wanted: Wanted, live: bool, urgent: bool) -> bool:
    """Whether the job has finished."""
    me = visitor.current()
    me.run.jobs[key] = wanted
    job = me.jobs.get(key)
    if job and isinstance(job.error, NotDownloadedError):
        del me.jobs[key]
        raise job.error
    if job and job.error:
        _ask(str(job.error), "Try again", is_error=True)
    elif resources.worker().is_cancelled(wanted, me.id):
        _ask("Cancelled. The pairs that were finished are kept.", "Resume")
    elif not me.active and not _own_job(key):
        _ask("This view is not stored, so it has to be computed on this machine.", "Compute")
    elif me.run.waiting_sections >= JOBS_A_PAGE and not urgent:
        st.caption("Waiting for the figures above.")
    else:
        fresh = job is None and not _own_job(key)
        job = me.jobs[key] = resources.worker().submit(key, title, work, me.id, wanted)
        if fresh and (urgent or not me.run.waiting_sections) and job.over.wait(PATIENCE_SECONDS) and not job.error:
            return True
        me.run.waiting_sections += 1
        _poll(job, job.progress.done if live else None, me.run.waiting_sections)
    return False


def fraction(job: Job) -> float:
    return min(1.0, job.progress.done / max(job.progress.total, 1))


def _describe(job: Job) -> str:
    progress, left = job.progress, job.seconds_left
    if place := resources.worker().place(job):
        return f"Number {place} in the queue"
    if not progress.done:
        return f"{progress.activity}…"
    time_left = "" if left is None else f", {left / 60:.0f} min left" if left > 100 else f", {max(left, 1):.0f} s left"
    return f"{progress.activity}: {progress.done:,} of {progress.total:,}{time_left}"


@st.fragment(run_every=POLL_SECONDS)
def _poll(job: Job, drawn_at: int | None, section: int) -> None:
    if job.over.is_set() or visitor.current().id not in job.visitors or drawn_at not in (None, job.progress.done):
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(fraction(job), literal(_describe(job)))
        # A callback, since the rerun above would drop a click that came with new pairs.
        st.button("Cancel", key=f"cancel {section}", on_click=_cancel)


def _offer_download(absent: NotDownloadedError) -> None:
    me, running = visitor.current(), resources.downloads()
    title, known = title_of(absent.name), resources.lab().known_models.get(absent.name)
    if absent.name in me.run.drawn:
        st.caption(literal(f"This needs {title} too."))
        return
    me.run.drawn.add(absent.name)
    download = running.get(absent.name)
    if download and download.thread.is_alive():
        _poll_download(download, title)
        return

    def start() -> None:
        from core.models.download import Download

        if not (absent.name in running and running[absent.name].thread.is_alive()):
            running[absent.name] = Download(absent.name, absent.revision)

    if download and download.error:
        show_error(download.error)
    else:
        st.info(literal(f"{absent} Everything that ships with the app works without it."))
    size = f" ({known.file_bytes / 1e9:.1f} GB)" if known else " from Hugging Face"
    st.button(literal(f"Download {title}{size}"), type="primary", on_click=visitor.on_click(start))


@st.fragment(run_every=POLL_SECONDS)
def _poll_download(download: Any, title: str) -> None:
    if not download.thread.is_alive():
        st.rerun()
    amount = f": {download.done / 1e6:,.0f} of {download.total / 1e6:,.0f} MB" if download.total > 1e6 else "…"
    st.progress(min(1.0, download.done / max(download.total, 1e6)), literal(f"Downloading {title}{amount}"))
