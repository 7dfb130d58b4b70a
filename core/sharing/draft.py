"""A task that a visitor is still writing: the content of the form, and the task that it describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..tasks.alignment import align
from ..tasks.columns import REQUIRED, pairs_from_rows
from ..tasks.files import File, lacks_partners, read_pairs
from ..tasks.own import own_task
from ..tasks.pairs import Pair, Task, tidy
from ..tasks.template import EXAMPLES, Template

Source = Literal["file", "typed", "template"]
TYPED_COLUMNS = (*REQUIRED, "options")
# The number of the pair that a row of the table came from, or 0, and its cells.
TypedRow = tuple[int, tuple[str, ...]]
STARTER = ("After Lucy met James, James wrote to", "After Lucy met James, Lucy wrote to", "Lucy", "James", "")
_EXAMPLE = next(iter(EXAMPLES))


@dataclass(frozen=True)
class Draft:
    source: Source = "file"
    # If it is empty, the task is named after its file or example.
    title: str = ""
    bos: bool | None = None
    spelling: tuple[tuple[str, str], ...] = ()
    skip_bad_rows: bool = False
    files: tuple[File, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    rows: tuple[TypedRow, ...] = ((0, STARTER),)
    template: Template = EXAMPLES[_EXAMPLE]
    example: str = _EXAMPLE
    count: int = 200
    # The key of the task that this one is to replace.
    editing: str | None = None

    @classmethod
    def of(cls, task: Task) -> Draft:
        draft = cls("template", task.title, task.bos, task.spelling, task.skip_bad_rows, editing=task.key)
        if task.template:
            return replace(draft, template=task.template, count=task.size)
        numbered = enumerate(task.own_pairs or (), start=1)
        return replace(draft, source="typed", rows=tuple((pair.row or n, _cells(pair)) for n, pair in numbered))

    def with_files(self, files: tuple[File, ...]) -> Draft:
        """A new upload replaces the last, unless it is the other half of it."""
        both = (*self.files, *files)
        kept = both if len(both) == 2 and all(map(lacks_partners, both)) else files
        return replace(self, files=kept, columns=(), spelling=(), skip_bad_rows=False)

    @property
    def usual_title(self) -> str:
        from_file = Path(self.files[0][0]).stem if self.files else ""
        return {"file": from_file, "typed": "Typed pairs", "template": self.example}[self.source]

    def task(self, earlier: Task | None = None) -> Task:
        """`earlier` is the task being edited."""
        template = self.template if self.source == "template" else None
        if template:
            pairs = template.pairs(self.count)
        elif self.source == "file":
            pairs = read_pairs(self.files, dict(self.columns))
        else:
            pairs = self._typed_pairs(earlier)
        title = self.title or self.usual_title
        return own_task(title, pairs, self.bos, self.skip_bad_rows, dict(self.spelling), template)

    def _typed_pairs(self, earlier: Task | None) -> list[Pair]:
        """A row keeps what the table does not show: its number, tags and positions."""
        before = {pair.row or n: pair for n, pair in enumerate((earlier and earlier.own_pairs) or (), start=1)}
        ids, last = any(pair.ids for pair in before.values()), max(before, default=0)
        names = [f"{name}_id" if ids and "answer" in name else name for name in TYPED_COLUMNS]
        pairs = []
        for place, (number, cells) in enumerate(self.rows, start=1):
            old = before.pop(number, None)
            if old and _cells(old) == cells:
                pairs.append(old)
            elif any(map(str.strip, cells)):
                row = number if old else (last := max(last + 1, place))
                (new,) = pairs_from_rows([(row, dict(zip(names, cells, strict=True)))], {})
                pairs.append(_inherit(new, old) if old and not new.fault else new)
        return pairs


def _cells(pair: Pair) -> tuple[str, ...]:
    answers = (side[0] if len(side) == 1 else repr(list(side)) for side in (pair.right, pair.wrong))
    return pair.clean, pair.corrupted, *answers, "|".join(pair.options)


def _inherit(new: Pair, old: Pair) -> Pair:
    """Marks follow their characters into the edited prompt."""
    before, after = (list(map(ord, tidy(pair.clean))) for pair in (old, new))
    moved = align(before, after) if old.marks and before and after else ()
    marks = {name: tuple(moved[at] for at in offsets if 0 <= at < len(moved)) for name, offsets in old.marks.items()}
    return replace(new, marks=marks, token_marks=old.token_marks, tags=old.tags)
