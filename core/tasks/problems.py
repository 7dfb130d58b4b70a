"""Telling the user which rows cannot be used, and why."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from ..errors import InputError


class BadRowsError(InputError):
    """Lists every row that cannot be used. Rows with one kind of cause share a line."""

    def __init__(self, problems: dict[int, str], total: int) -> None:
        kinds = defaultdict(list)
        for row, cause in problems.items():
            kinds[re.sub(r"(?s)(?<!\w)'.*'|\d[\d,]*", "", cause)].append(row)
        lines = []
        for first, *others in kinds.values():
            same = all(problems[row] == problems[first] for row in others)
            if others and same:
                rows = "every row" if len(others) + 1 == total else list_rows([first, *others], None)
                lines.append(f"{rows.capitalize()}: {problems[first]}")
            else:
                likewise = f" Likewise {list_rows(others, None)}." if others else ""
                lines.append(f"Row {first}: {problems[first]}{likewise}")
        super().__init__("\n".join([f"{len(problems):,} of {total:,} rows cannot be used.", *lines]))
        self.problems, self.total = problems, total


def list_rows(rows: Sequence[int], most: int | None = 12) -> str:
    """Such as `rows 2 to 9, 14`, with at most so many runs."""
    runs = [[row for _, row in run] for _, run in groupby(enumerate(rows), key=lambda item: item[1] - item[0])]
    shown = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:most]]
    hidden = sum(map(len, runs[len(shown) :]))
    return f"{'row' if len(rows) == 1 else 'rows'} {', '.join(shown)}" + (f" and {hidden:,} more" if hidden else "")
