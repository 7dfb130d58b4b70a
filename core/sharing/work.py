"""One visitor's work (own tasks, trails and edits) and its file format."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace

from ..components import Component
from ..edits import Edit
from ..errors import InputError
from ..measurements import Patch
from ..models import MEDIUM
from ..tasks import COLORED_OBJECTS, IOI, TASKS
from ..tasks.files import MAX_FILE_BYTES, REQUIRED, decode
from ..tasks.own import own_task
from ..tasks.pairs import MAX_PAIRS, Pair, Task

FORMAT = 1
KIND = "circuit-reuse work"
MAX_STEPS = 40
MAX_TASKS = 50
# Room for several tasks that each came from a file at the limit.
MAX_WORK_BYTES = 4 * MAX_FILE_BYTES
# A model's name and a task's key. Trails and edits belong to one of these, so they never carry over to another.
Place = tuple[str, str]


@dataclass
class Work:
    model: str = MEDIUM
    task: str = COLORED_OBJECTS.key
    other: str = IOI.key
    n: int | None = None
    tasks: dict[str, Task] = field(default_factory=dict)
    trails: dict[Place, tuple[Patch, ...]] = field(default_factory=dict)
    edits: dict[Place, tuple[Edit, ...]] = field(default_factory=dict)
    heads: dict[str, str] = field(default_factory=dict)
    steps: dict[Place, int] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def place(self) -> Place:
        return self.model, self.task

    @property
    def all_tasks(self) -> dict[str, Task]:
        return TASKS | self.tasks

    @property
    def head(self) -> str | None:
        return self.heads.get(self.model)

    @head.setter
    def head(self, name: str) -> None:
        if Component.parse(name).head is not None:
            self.heads[self.model] = name

    @property
    def trail(self) -> tuple[Patch, ...]:
        return self.trails.get(self.place, (Patch(),))

    @property
    def step(self) -> int:
        """Which step of the trail is in view."""
        return min(self.steps.get(self.place, MAX_STEPS), len(self.trail) - 1)

    @step.setter
    def step(self, index: int) -> None:
        self.steps[self.place] = index

    def follow(self, trail: tuple[Patch, ...]) -> None:
        """Make this the trail, and look at its last step."""
        if len(trail) > MAX_STEPS:
            raise InputError(f"A trail has at most {MAX_STEPS} steps.")
        self.trails[self.place], self.step = trail, len(trail) - 1

    def add_task(self, task: Task) -> Task:
        """Titles label figures, so a second task of one title gets a number."""
        if task.key not in self.tasks and len(self.tasks) >= MAX_TASKS:
            raise InputError(f"You have {MAX_TASKS} tasks, which is the limit. Save your work and reload the page.")
        taken = {other.title for other in self.all_tasks.values() if other.key != task.key}
        titles = (task.title, *(f"{task.title[:54]} ({number})" for number in range(2, 100)))
        self.tasks[task.key] = replace(task, title=next(title for title in titles if title not in taken))
        return self.tasks[task.key]

    def merge(self, opened: Work) -> None:
        """Add what a file holds. A link that was waiting for one of its tasks keeps its own view."""
        waiting = any(key not in self.all_tasks and key in opened.tasks for key in (self.task, self.other))
        for task in opened.tasks.values():
            self.add_task(task)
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
                    "pairs": list(map(pair, t.own_pairs or ())),
                }
                for t in self.tasks.values()
            ],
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
    pairs: list[Pair]
    bos: bool = False
    skip_bad_rows: bool = False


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
    tasks: list[_SavedTask]
    trails: list[_SavedTrail]
    edits: list[_SavedEdits]


def read_work(name: str, content: bytes) -> Work:
    from pydantic import TypeAdapter, ValidationError

    try:
        data = json.loads(decode(name, content, MAX_WORK_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{name} is not a file of saved work. Files of pairs go under Datasets, Your own task.")
    if data.get("format") != FORMAT:
        raise InputError(
            f"{name} has format {repr(data.get('format'))[:20]}, and this version reads format {FORMAT}. "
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
    work = Work(
        view.model, view.task, view.other, view.n, heads={m: str(Component.parse(h)) for m, h in view.heads.items()}
    )
    keys = {}
    for task in saved.tasks:
        # A key is always the hash of the pairs, so a file cannot claim another task's results.
        keys[task.key] = work.add_task(own_task(task.title, task.pairs, task.bos, task.skip_bad_rows)).key
    work.task, work.other = (keys.get(key, key) for key in (view.task, view.other))
    work.trails = {(trail.model, keys.get(trail.task, trail.task)): trail.steps for trail in saved.trails}
    work.edits = {(edits.model, keys.get(edits.task, edits.task)): edits.edits for edits in saved.edits}
    return work
