"""Reading pairs from CSV, TSV, JSON and JSON Lines, as people really save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .pairs import MAX_PAIRS, Pair

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 50_000_000
REQUIRED = ("clean", "corrupted", "answer", "corrupted_answer")
COLUMNS = (*REQUIRED, "options")
SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "ndjson")
_TITLE_ROWS = 30


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """One byte more than the limit at most, which is enough to refuse the file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}.") from error


def decode(name: str, content: bytes, limit: int = MAX_FILE_BYTES) -> str:
    if len(content) > limit:
        raise InputError(f"{name} is over the limit of {limit // 1_000_000} MB.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name} is not UTF-8 text (line {line}). Save it as UTF-8; in Excel, choose 'CSV UTF-8'."
        ) from error


def read_pairs(files: Sequence[tuple[str, bytes]]) -> list[Pair]:
    """Pairs from one named file, or from the two files of the paper's authors."""
    texts = {name: decode(name, content) for name, content in files}
    if len(files) == 2:
        return _authors_pairs(texts)
    if len(files) != 1:
        raise InputError("Give one file of pairs, or the authors' two Colored Objects files.")
    ((name, text),) = texts.items()
    if not text.strip():
        raise InputError(f"{name} is empty.")
    is_json = Path(name).suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text)
    pairs = list(islice(_json_pairs(name, text) if is_json else _table_pairs(name, text), MAX_PAIRS + 1))
    if len(pairs) > MAX_PAIRS:
        raise InputError(f"{name} is over the limit of {MAX_PAIRS:,} rows.")
    if not pairs:
        raise InputError(f"{name} has no pairs.")
    return pairs


def pairs_from_records(records: Iterable[Mapping[str, Any] | Pair]) -> list[Pair]:
    """Pairs from dictionaries. Empty rows are passed over."""
    return [_pair(record, row) for row, record in enumerate(records, start=1) if not _is_blank(record)]


def pairs_from_table(table: pd.DataFrame) -> list[Pair]:
    return pairs_from_records(table.astype(object).where(table.notna(), None).rename(columns=str).to_dict("records"))


def to_json_lines(pairs: Iterable[Pair]) -> str:
    records = ({name: getattr(p, name) for name in REQUIRED} | {"options": "|".join(p.options)} for p in pairs)
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _column(name: object) -> str:
    """`Corrupted Answer`, `corrupted-answer` and `corruptedAnswer` all name one column."""
    letters = re.sub(r"[\W_]+", "", str(name).lower())
    return next((column for column in COLUMNS if column.replace("_", "") == letters), str(name).strip())


def _missing(found: Sequence[str]) -> str:
    """What is wrong with these columns, or nothing."""
    if absent := [column for column in REQUIRED if column not in found]:
        listed = ", ".join(column[:40] for column in found[:12] if column) or "none"
        return f"The column {' and '.join(absent)} is missing. Columns found: {listed}."
    if repeated := [column for column in COLUMNS if found.count(column) > 1]:
        return f"The column {repeated[0]} appears twice."
    return ""


def _is_empty(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _is_blank(record: object) -> bool:
    return isinstance(record, Mapping) and all(map(_is_empty, record.values()))


def _faulty(row: int, fault: str) -> Pair:
    return Pair("", "", "", "", row=row, fault=fault)


def _pair(record: object, row: int) -> Pair:
    if isinstance(record, Pair):
        return record
    if not isinstance(record, Mapping):
        return _faulty(row, f"A pair must be an object with the keys {', '.join(REQUIRED)}.")
    names = [_column(name) for name in record]
    if fault := _missing(names):
        return _faulty(row, fault)
    cells = {name: "" if _is_empty(value) else value for name, value in zip(names, record.values(), strict=True)}
    if nested := [name for name in REQUIRED if isinstance(cells[name], list | dict | bool)]:
        return _faulty(row, f"The value of {nested[0]} must be text.")
    options = cells.get("options", "")
    listed = map(str, options) if isinstance(options, list | tuple) else str(options).split("|")
    clean, corrupted, answer, corrupted_answer = (str(cells[name]) for name in REQUIRED)
    pair = Pair(clean, corrupted, answer.strip(), corrupted_answer.strip(), row=row)
    pair = replace(pair, options=tuple(option.strip() for option in listed if option.strip()))
    if pair.options and pair.answer.casefold() not in map(str.casefold, pair.options):
        return _faulty(row, f"The options do not include the answer '{pair.answer}'. List them all, separated by |.")
    if re.search("[\ud800-\udfff]", "".join([clean, corrupted, answer, corrupted_answer, *pair.options])):
        return _faulty(row, "The text holds half of a Unicode character.")
    return pair


def _parse_json(text: str) -> Any:
    # Numbers stay as they were typed: an answer 1.50 is not 1.5.
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except RecursionError as error:
        raise json.JSONDecodeError("Nested too deeply", text, 0) from error


def _json_pairs(name: str, text: str) -> Iterator[Pair]:
    try:
        whole = _parse_json(text)
    except json.JSONDecodeError as error:
        if Path(name).suffix.lower() not in (".jsonl", ".ndjson") and not re.match(r"\s*\{[^\r\n]*\S", text):
            raise InputError(f"{name} is not valid JSON: {error.msg} at line {error.lineno}.") from error
        yield from _json_lines(text)
        return
    records = whole.get("pairs", [whole]) if isinstance(whole, dict) else whole
    if not isinstance(records, list):
        raise InputError(f"{name} must hold a list of pairs.")
    if _is_authors_list(records):
        raise InputError(f"{name} has prompts with no partners. Give both of the authors' files together.")
    yield from (_pair(record, row) for row, record in enumerate(records, start=1) if not _is_blank(record))


def _json_lines(text: str) -> Iterator[Pair]:
    for row, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            # Files that were joined end to end keep each one's byte-order mark.
            if (line := line.strip("\ufeff \t\n")) and not _is_blank(record := _parse_json(line)):
                yield _pair(record, row)
        except json.JSONDecodeError as error:
            yield _faulty(row, f"This line is not valid JSON: {error.msg} at column {error.colno}.")


def _table_pairs(name: str, text: str) -> Iterator[Pair]:
    def rows(separator: str, strict: bool) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)

    row = 0
    try:
        # The header is the early row, under any separator, that names the most columns.
        candidates = [
            (separator, index, [_column(cell) for cell in cells])
            for separator in ",;\t|"
            for index, cells in enumerate(islice(rows(separator, strict=False), _TITLE_ROWS), start=1)
        ]
        separator, header_row, header = max(candidates, key=lambda found: len(set(found[2]) & set(COLUMNS)))
        if fault := _missing(header):
            raise InputError(f"{name}: {fault}")
        width = max(index for index, column in enumerate(header) if column) + 1
        for row, cells in enumerate(rows(separator, strict=True), start=1):
            if row <= header_row or not any(map(str.strip, cells)) or [_column(c) for c in cells] == header:
                continue
            if any(map(str.strip, cells[width:])):
                yield _faulty(row, f"There are more cells than columns. Put text that holds '{separator}' in quotes.")
            else:
                yield _pair(dict(zip(header, cells + [""] * len(header), strict=False)), row)
    except csv.Error as error:
        raise InputError(f"{name} cannot be read at row {row + 1} ({error}). Check its quotation marks.") from error


def _is_authors_list(records: object) -> bool:
    def is_entry(record: object) -> bool:
        return isinstance(record, list) and len(record) == 2 and all(isinstance(text, str) for text in record)

    return isinstance(records, list) and bool(records) and all(map(is_entry, records))


def _authors_pairs(texts: Mapping[str, str]) -> list[Pair]:
    """Two lists of [prompt, answer]. The corrupted one has `mindiff` in its name, or else comes second."""
    names = sorted(texts, key=lambda name: "mindiff" in name)
    try:
        lists = [_parse_json(texts[name]) for name in names]
    except json.JSONDecodeError:
        lists = []
    if len(lists) != 2 or not all(map(_is_authors_list, lists)):
        raise InputError("Two files are read together only if they are the authors' lists of [prompt, answer].")
    if len(lists[0]) != len(lists[1]):
        raise InputError(f"{names[0]} has {len(lists[0]):,} prompts and {names[1]} has {len(lists[1]):,}.")
    cells = ((clean[0], corrupted[0], clean[1], corrupted[1]) for clean, corrupted in zip(*lists, strict=True))
    return pairs_from_records(dict(zip(REQUIRED, row, strict=True)) for row in cells)
