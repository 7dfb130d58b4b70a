"""From the DATA flags to a study."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..api import open_study, open_work, read_task
from ..errors import InputError
from ..results.lab import LocalLab
from ..results.runner import ACTIVATION_BYTES
from ..study import Study
from ..tasks import TASKS, task_named
from ..tasks.own import own_task
from ..tasks.pairs import Task
from ..tasks.template import read_template
from ..tasks.tokenise import BadRowsError
from .output import warn

# Most commands pass over the pairs once, so one batch of keys and values is enough.
ONE_PASS_BYTES = 320_000_000


def lab_for(args: Namespace) -> LocalLab:
    activation_bytes = ACTIVATION_BYTES if args.command in ("trace", "repair") else ONE_PASS_BYTES
    return LocalLab(not args.no_cache, args.device, args.float32, activation_bytes)


def named_task(name: str, args: Namespace) -> Task:
    """A task in the saved work, a built-in one, or a file."""
    saved = {task.title: task for task in open_work(args.work).tasks.values()} if args.work else {}
    if name not in saved and name not in TASKS and Path(name).is_file():
        return read_task(name, bos=args.bos, skip_bad_rows=args.skip_bad_rows)
    task = saved.get(name) or task_named(name)
    if args.bos and not task.bos:
        raise InputError(f"{task.title} has no BOS token, and --bos is for files and templates.")
    return task


def study_of(task: Task, args: Namespace, lab: LocalLab) -> Study:
    whole_file = not task.built_in and args.n is None and args.command != "trace"
    study = open_study(args.model, task, task.size or None if whole_file else args.n, args.seed, lab)
    try:
        dataset = study.dataset
    except BadRowsError as error:
        hint = "\nMend them, or pass --skip-bad-rows to go on without them." * (len(error.problems) < error.total)
        raise InputError(f"{error}{hint}") from error
    if args.n and len(dataset) < args.n:
        warn(f"{task.title} has only {len(dataset):,} pairs.")
    warn(*dataset.notes)
    return study


def study_for(args: Namespace, lab: LocalLab | None = None) -> Study:
    if args.pairs:
        task = read_task(*args.pairs, bos=args.bos, skip_bad_rows=args.skip_bad_rows)
    elif args.template:
        pairs = read_template(args.template).pairs(args.n or 200, args.seed)
        task = own_task(Path(args.template).stem, pairs, args.bos, args.skip_bad_rows)
    else:
        task = named_task(args.task, args)
    return study_of(task, args, lab or lab_for(args))
