"""Figures as files that carry their settings: CSV, SVG and PNG. Users' text stays text in each."""

from __future__ import annotations

import csv
import io
import re

from ..charts import render
from .figure import Figure


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def to_csv(figure: Figure) -> str:
    """Settings come first, on lines that start with `#`. Read it with `skiprows=4`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows([f"# {name}: {' '.join(value.split())}"] for name, value in figure.settings.items())
    figure.table.map(_inert).rename(columns=_inert).to_csv(
        text, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    return text.getvalue()


def to_svg(figure: Figure) -> str:
    return render.svg(figure.spec, list(figure.settings.values()))


def to_png(figure: Figure) -> bytes:
    return render.png(figure.spec, list(figure.settings.values()))
