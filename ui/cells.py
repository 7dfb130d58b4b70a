"""A token map whose cells can be clicked, and the cell that was."""

from __future__ import annotations

from core import figures
from core.measurements import TokenMap
from core.study import Study

from . import jobs, visitor
from .show import draw


def chosen(study: Study) -> tuple[TokenMap, int, str] | None:
    """The map, layer and position."""
    return visitor.current().cells.get(study)


def clear() -> None:
    visitor.current().cells = {}


def draw_map(study: Study, asked: TokenMap, urgent: bool = False) -> bool:
    """Whether the map is there."""

    def pick(cell: str) -> None:
        layer, _, position = cell.partition("@")
        visitor.current().cells = {study: (asked, int(layer), position)}

    if found := jobs.need(figures.token_map, study, asked, urgent=urgent):
        cell = chosen(study)
        draw(found, pick, [f"{cell[1]}@{cell[2]}"] if cell and cell[0] == asked else [])
    return bool(found)
