"""Rows of named cells from CSV, TSV and Excel files, as people really save them."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from itertools import islice, zip_longest
from typing import Any

from ..errors import InputError
from .columns import KNOWN, Picks, Row, guess_layout, is_empty, letters
from .pairs import MAX_PAIRS
from .text_files import MAX_VALUES, check_size

TITLE_ROWS = 30
MAX_COLUMNS = 2_000
# Excel's own limit. It bounds the time that a file of blank lines takes.
MAX_LINES = 1 << 20
MAX_UNPACKED_BYTES = 150_000_000
Cells = Sequence[Any]


def _find_header(rows: Iterable[Cells], picks: Picks) -> tuple[tuple[int, ...], int]:
    """How much the best of the early rows looks like a header, and its index."""
    early = [(index, cells) for index, cells in enumerate(islice(rows, TITLE_ROWS)) if not all(map(is_empty, cells))]
    wanted = KNOWN | set(map(letters, picks.values()))

    def likeness(cells: Cells, below: Cells) -> tuple[int, ...]:
        names = [str(cell) for cell in cells[:MAX_COLUMNS] if not is_empty(cell)]
        plausible = len(cells) == len(below) and all(len(name) <= 40 for name in names)
        return len(wanted.intersection(map(letters, names))), plausible and len(names) > 1, min(len(names), 4)

    scored = [(likeness(a[1], b[1]), a[0]) for a, b in zip(early, [*early[1:], *early[-1:]], strict=True)]
    return max(scored, key=lambda found: found[0], default=((0,), 0))


def _named(name: str, rows: Iterable[Cells], header_index: int, too_wide: str) -> Iterator[Row]:
    numbered = enumerate(rows, start=1)
    header = ["" if is_empty(cell) else str(cell).strip() for cell in next(islice(numbered, header_index, None))[1]]
    width = len(header)
    header = header[: max((index for index, column in enumerate(header) if column), default=-1) + 1]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS:,} columns.")
    if repeated := [key for key, count in Counter(map(letters, header)).items() if count > 1 and key in KNOWN]:
        raise InputError(f"{name}: The column {next(c for c in header if letters(c) == repeated[0])} appears twice.")
    for row, cells in numbered:
        if row > MAX_LINES:
            raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines.")
        # Tables that were joined end to end repeat their header.
        if all(map(is_empty, cells)) or all(str(a).strip("\ufeff ") == b for a, b in zip(cells, header, strict=False)):
            continue
        # A column with no name may hold pandas's index. Any other cell there has slipped from the one before.
        beyond = [cell for cell in cells[len(header) :] if not is_empty(cell)]
        if not beyond or (len(cells) <= width and all(str(cell).isdigit() for cell in beyond)):
            yield row, {column: cell for column, cell in zip_longest(header, cells[: len(header)]) if column}
        else:
            yield row, too_wide


def text_rows(name: str, content: bytes, picks: Picks) -> list[Row]:
    def lines(**dialect: Any) -> Iterator[list[str]]:
        return csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), **dialect)

    def header_under(separator: str) -> tuple[tuple[int, ...], int]:
        try:
            return _find_header(lines(delimiter=separator, skipinitialspace=True), picks)
        except csv.Error:
            return (0,), 0

    separator = max(",;\t|", key=lambda separator: header_under(separator)[0])
    header_index = header_under(separator)[1]
    too_wide = f"There are more cells than columns. Put text that holds '{separator}' in quotes."

    def read(**dialect: Any) -> list[Row]:
        rows: list[Row] = []
        try:
            for row in islice(
                _named(name, lines(delimiter=separator, **dialect), header_index, too_wide), MAX_PAIRS + 1
            ):
                rows.append(row)  # One at a time, so that an error can name its row.
        except csv.Error as error:
            at = rows[-1][0] + 1 if rows else header_index + 2
            raise _QuotesError(f"{name} cannot be read at row {at} ({error}). Check its quotation marks.") from error
        return rows

    try:
        unpadded = read(strict=True, skipinitialspace=True)
    except _QuotesError:
        if separator != "\t":
            raise
        unpadded = None
    # In a plain TSV, a quotation mark is text. Read as Excel's, it breaks the file or swallows a tab.
    if unpadded is None or (separator == "\t" and _swallows_cells(unpadded)):
        return read(quoting=csv.QUOTE_NONE)
    header = next(islice(lines(delimiter=separator), header_index, None))
    if len(header) > 1 and all(cell.endswith(" ") for cell in header[:-1]):  # Columns that are lined up with spaces.
        return [(row, _trimmed(cells)) for row, cells in unpadded]
    try:
        as_typed = read(strict=True)
    except _QuotesError:
        return unpadded
    return unpadded if _is_padded(header, as_typed, picks) else as_typed


class _QuotesError(InputError):
    pass


def _trimmed(cells: Any) -> Any:
    return cells if isinstance(cells, str) else {name: cell and cell.rstrip(" ") for name, cell in cells.items()}


def _swallows_cells(rows: list[Row]) -> bool:
    records = (cells.values() for _, cells in rows if not isinstance(cells, str))
    return any(None in cells and any("\t" in cell for cell in cells if cell) for cells in records)


def _is_padded(header: Sequence[str], rows: list[Row], picks: Picks) -> bool:
    """Whether a space after a separator is only layout, as in `a, b, c`, and not the start of the cell's text."""
    records = [cells for _, cells in rows if not isinstance(cells, str)]
    if len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell):
        return True
    if len(records) < len(rows) or any(re.match(' +"', cell or "") for cells in records for cell in cells.values()):
        return True
    try:
        columns = guess_layout(list(records[0]) if records else [], picks).columns
    except InputError:
        return False
    prompts = [columns[role] for role in ("clean", "corrupted") if role in columns]
    # Twins do not differ in their first space in every row, unless one of them follows a separator and one does not.
    return len(prompts) == 2 and all(
        len({(cells[name] or "")[:1] == " " for name in prompts}) == 2 for cells in records
    )


def _cell_text(cell: Any) -> str | Exception | None:
    """A cell as it was typed, or why that cannot be known. Only a column that is used raises the error."""
    value, advice = cell.value, "Format the column as Text, and type it again."
    if isinstance(value, date | time | timedelta | bool) or (value is not None and cell.data_type == "e"):
        return ValueError(f"was turned into '{value}' by the spreadsheet. {advice}")
    if not isinstance(value, int | float):
        # Excel writes a carriage return as _x000D_.
        return value and value.replace("_x000D_", "\r")
    if cell.number_format in ("General", "@"):
        return f"{value:.15g}"
    if digits := re.fullmatch(r"(0+)(?:\.(0+))?", cell.number_format):
        return f"{value:0{len(digits[0])}.{len(digits[2] or '')}f}"
    return ValueError(f"holds the number {value:.15g} in the format '{cell.number_format}'. {advice}")


def excel_rows(name: str, content: bytes, picks: Picks) -> list[Row]:
    """The rows of the first sheet that has the best header."""
    from openpyxl import load_workbook

    def cells_of(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()
        count = 0
        for cells in sheet.iter_rows():
            if (count := count + len(cells)) > MAX_VALUES // 4:
                raise InputError(f"{name} is over the limit of {MAX_VALUES // 4:,} cells.")
            yield list(map(_cell_text, cells))

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(f"Unpacked, {name}", sum(part.file_size for part in archive.infolist()), MAX_UNPACKED_BYTES)
        with warnings.catch_warnings(action="ignore"):
            sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            headers = [(_find_header(cells_of(sheet), picks), sheet) for sheet in sheets]
            (likeness, index), sheet = max(headers, key=lambda found: found[0][0][0])
            rows = _named(name, cells_of(sheet), index, "There is a cell under no column.") if any(likeness) else ()
            return list(islice(rows, MAX_PAIRS + 1))
    except InputError:
        raise
    except (
        Exception
    ) as error:  # A damaged workbook fails in the zip, XML or openpyxl layers, which share no base class.
        raise InputError(f"{name} cannot be read as an Excel workbook ({error}). Save it as .xlsx.") from error
