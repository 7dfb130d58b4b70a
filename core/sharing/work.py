"""One visitor's work (own tasks, trails and edits) and its file format."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any

from pydantic import FailFast, TypeAdapter, ValidationError

from ..errors import InputError
from ..graph import Node
from ..measurements import Patch
from ..measurements.edits import Edit
from ..models import DEFAULT_MODEL
from ..tasks import DEFAULT_OTHER, DEFAULT_TASK, TASKS
from ..tasks.columns import REQUIRED
from ..tasks.own import own_task
from ..tasks.pairs import MAX_PAIRS, Pair, Task
from ..tasks.template import Template
from ..tasks.text_files import MAX_FILE_BYTES, MAX_VALUES, check_size, check_values, decode, parse_json
from .draft import Draft

FORMAT = 2
KIND = "circuit-reuse work"
MAX_STEPS = 40
MAX_TASKS = 50
# Room for several tasks that each came from a file at the limit.
MAX_WORK_BYTES = 4 * MAX_FILE_BYTES
# A model's name and a task's key. Trails and edits belong to one of these, so they never carry over to another.
Scope = tuple[str, str]


@dataclass
class Work:
    model: str = DEFAULT_MODEL
    task: str = DEFAULT_TASK.key
    other: str = DEFAULT_OTHER.key
    n: int | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    trails: dict[Scope, tuple[Patch, ...]] = field(default_factory=dict)
    edits: dict[Scope, tuple[Edit, ...]] = field(default_factory=dict)
    heads: dict[str, str] = field(default_factory=dict)
    steps: dict[Scope, int] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    # By task, where the visitor has overruled its BOS setting.
    bos: dict[str, bool] = field(default_factory=dict)
    draft: Draft = field(default_factory=Draft)

    @property
    def scope(self) -> Scope:
        return self.model, self.task

    @property
    def all_tasks(self) -> dict[str, Task]:
        tasks = TASKS | self.tasks
        return tasks | {key: replace(tasks[key], bos=bos) for key, bos in self.bos.items() if key in tasks}

    @property
    def head(self) -> str | None:
        return self.heads.get(self.model)

    @head.setter
    def head(self, name: str) -> None:
        if Node(name).is_head:
            self.heads[self.model] = name

    @property
    def trail(self) -> tuple[Patch, ...]:
        return self.trails.get(self.scope, (Patch(),))

    @property
    def step(self) -> int:
        """Which step of the trail is in view."""
        return min(self.steps.get(self.scope, MAX_STEPS), len(self.trail) - 1)

    @step.setter
    def step(self, index: int) -> None:
        self.steps[self.scope] = index

    def choose_task(self, key: str) -> None:
        """If it is the task being compared with, the two change places. A task meets itself only on request."""
        if key == self.other and key != self.task:
            self.other = self.task
        self.task = key

    def follow(self, trail: tuple[Patch, ...]) -> None:
        """Make this the trail, and look at its last step."""
        if len(trail) > MAX_STEPS:
            raise InputError(f"A trail has at most {MAX_STEPS} steps.")
        self.trails[self.scope], self.step = trail, len(trail) - 1

    def add_task(self, task: Task) -> Task:
        """Titles label figures, so a second task of one title gets a number."""
        if task.key not in self.tasks and len(self.tasks) >= MAX_TASKS:
            raise InputError(
                f"You have {MAX_TASKS} tasks, which is the limit. Delete one under Datasets, Your own task."
            )
        taken = {other.title for other in self.all_tasks.values() if other.key != task.key}
        titles = (task.title, *(f"{task.title[:54]} ({number})" for number in range(2, 100)))
        self.tasks[task.key] = replace(task, title=next(title for title in titles if title not in taken))
        return self.tasks[task.key]

    def replace_task(self, key: str, task: Task) -> Task:
        """Put an edited task in the place of an earlier one, whose trails and edits it takes over."""
        del self.tasks[key]
        task = self.add_task(task)
        self.bos.pop(key, None)
        self.task, self.other = (task.key if used == key else used for used in (self.task, self.other))
        for by_scope in self._by_scope:
            for model, _ in [scope for scope in by_scope if scope[1] == key]:
                by_scope[model, task.key] = by_scope.pop((model, key))
        return task

    def remove_task(self, key: str) -> None:
        self.tasks.pop(key, None)
        self.bos.pop(key, None)
        self.task = Work.task if self.task == key else self.task
        self.other = Work.other if self.other == key else self.other
        for by_scope in self._by_scope:
            for scope in [scope for scope in by_scope if scope[1] == key]:
                del by_scope[scope]

    @property
    def _by_scope(self) -> list[dict[Scope, Any]]:
        return [self.trails, self.edits, self.steps]

    def merge(self, opened: Work) -> None:
        """Add what a file holds. A link that was waiting for one of its tasks keeps its own view."""
        waiting = any(key not in self.all_tasks and key in opened.tasks for key in (self.task, self.other))
        for task in opened.tasks.values():
            self.add_task(task)
        self.bos |= opened.bos
        if waiting:
            self.trails, self.edits = opened.trails | self.trails, opened.edits | self.edits
        else:
            self.trails, self.edits, self.heads = (
                self.trails | opened.trails,
                self.edits | opened.edits,
                self.heads | opened.heads,
            )
            self.model, self.task, self.other, self.n = opened.model, opened.task, opened.other, opened.n

    def to_json(self) -> str:
        def pair(source: Pair) -> dict[str, object]:
            return {name: value for name, value in vars(source).items() if value or name in REQUIRED}

        content = {
            "kind": KIND,
            "format": FORMAT,
            "view": {"model": self.model, "task": self.task, "other": self.other, "n": self.n, "heads": self.heads},
            "tasks": [
                {
                    "key": t.key,
                    "title": t.title,
                    "bos": t.bos,
                    "skip_bad_rows": t.skip_bad_rows,
                    "spelling": dict(t.spelling),
                    "template": t.template and asdict(t.template),
                    "pairs": list(map(pair, t.own_pairs or ())),
                }
                for t in self.tasks.values()
            ],
            "bos": self.bos,
            "trails": [{"model": m, "task": t, "steps": list(map(asdict, v))} for (m, t), v in self.trails.items()],
            "edits": [{"model": m, "task": t, "edits": list(map(asdict, v))} for (m, t), v in self.edits.items()],
        }
        return json.dumps(content, ensure_ascii=False)


@dataclass
class _SavedView:
    model: str
    task: str
    other: str
    n: int | None
    heads: dict[str, str]


@dataclass
class _SavedTask:
    key: str
    title: str
    pairs: Annotated[list[Pair], FailFast()]
    bos: bool | None = None
    skip_bad_rows: bool = False
    spelling: dict[str, str] = field(default_factory=dict)
    template: Template | None = None


@dataclass
class _SavedTrail:
    model: str
    task: str
    steps: tuple[Patch, ...]


@dataclass
class _SavedEdits:
    model: str
    task: str
    edits: tuple[Edit, ...]


@dataclass
class _Saved:
    view: _SavedView
    tasks: Annotated[list[_SavedTask], FailFast()]
    trails: Annotated[list[_SavedTrail], FailFast()]
    edits: Annotated[list[_SavedEdits], FailFast()]
    bos: dict[str, bool] = field(default_factory=dict)


def read_work(name: str, content: bytes) -> Work:
    check_size(name, len(content), MAX_WORK_BYTES)
    check_values(name, content, max(MAX_VALUES, len(content) // 6))
    try:
        data = parse_json(decode(name, content, MAX_WORK_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{name} is not a file of saved work. Files of pairs go under Datasets, Your own task.")
    if data.get("format") not in (1, FORMAT):
        raise InputError(
            f"{name} has format {repr(data.get('format'))[:20]}, and this version reads formats up to {FORMAT}. "
            "Update the app."
        )
    try:
        saved = TypeAdapter(_Saved).validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error

    view = saved.view
    if any(not 1 <= len(t.steps) <= MAX_STEPS for t in saved.trails) or any(
        len(e.edits) > MAX_STEPS for e in saved.edits
    ):
        raise InputError(f"{name} is damaged: a trail has 1 to {MAX_STEPS} steps, and a list of edits at most as many.")
    if view.n is not None and not 1 <= view.n <= MAX_PAIRS:
        raise InputError(f"{name} is damaged: the number of pairs must be from 1 to {MAX_PAIRS:,}.")
    work = Work(view.model, view.task, view.other, view.n, heads={m: Node(h) for m, h in view.heads.items()})
    keys = {}
    for task in saved.tasks:
        # A key is always the hash of the pairs, so a file cannot claim another task's results.
        # Format 1 could not tell "no BOS" from "not asked for".
        bos = task.bos or None if data["format"] == 1 else task.bos
        own = own_task(task.title, task.pairs, bos, task.skip_bad_rows, task.spelling, task.template)
        keys[task.key] = work.add_task(own).key
    work.bos = {keys.get(key, key): bos for key, bos in saved.bos.items()}
    work.task, work.other = (keys.get(key, key) for key in (view.task, view.other))
    work.trails = {(trail.model, keys.get(trail.task, trail.task)): trail.steps for trail in saved.trails}
    work.edits = {(edits.model, keys.get(edits.task, edits.task)): edits.edits for edits in saved.edits}
    return work
