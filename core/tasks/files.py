"""Reading pairs from a user's file or records: which kind of file it is, and the shapes of JSON."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .columns import REQUIRED, Picks, Row, flatten, is_empty, pairs_from_rows, read_picks, to_record
from .pairs import MAX_PAIRS, Pair
from .tables import MAX_LINES, excel_rows, text_rows
from .text_files import check_size, check_values, decode, parse_json

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "ndjson", "xlsx")
# A file's name and its content.
File = tuple[str, bytes]
_LIST_KEYS = ("pairs", "prompts", "data", "examples")


def read_rows(files: Sequence[File], picks: Picks) -> list[Row]:
    """The rows of one file, or of two lists of [prompt, answer] that belong together."""
    for name, content in files:
        check_size(name, len(content))
    if len(files) == 2:
        return _partner_rows(files)
    if len(files) != 1:
        raise InputError("Give one file of pairs, or two lists of [prompt, answer] that belong together.")
    ((name, content),) = files
    rows = (
        excel_rows(name, content, picks) if Path(name).suffix.lower() == ".xlsx" else _text_file(name, content, picks)
    )
    if len(rows) > MAX_PAIRS:
        raise InputError(f"{name} is over the limit of {MAX_PAIRS:,} rows.")
    if not rows:
        raise InputError(f"{name} has no pairs.")
    return rows


def read_pairs(files: Sequence[File], columns: str | Picks | None = None, answers: bool = True) -> list[Pair]:
    picks = read_picks(columns)
    rows = read_rows(files, picks)
    try:
        return pairs_from_rows(rows, picks, answers)
    except InputError as error:
        raise type(error)(f"{files[0][0]}: {error}") from error


def pairs_from_records(
    records: Iterable[Mapping[str, Any] | Pair], columns: str | Picks | None = None, answers: bool = True
) -> list[Pair]:
    """Pairs from dictionaries, or as they are. Empty rows are passed over."""
    numbered = list(enumerate(records, start=1))
    given = {row: record for row, record in numbered if isinstance(record, Pair)}
    rows = (found for row, record in numbered if row not in given and (found := _row(row, record)))
    pairs = given | {pair.row: pair for pair in pairs_from_rows(rows, read_picks(columns), answers)}
    return [pairs[row] for row in sorted(pairs)]


def pairs_from_table(table: pd.DataFrame, columns: str | Picks | None = None, answers: bool = True) -> list[Pair]:
    # pandas turns a column of whole numbers into floats when one cell is empty.
    cells = table.convert_dtypes().astype(object).where(table.notna(), None).rename(columns=str)
    records = cells.map(lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell).to_dict("records")
    return pairs_from_records(records, columns, answers)


def to_json_lines(pairs: Iterable[Pair]) -> str:
    return "".join(f"{json.dumps(to_record(pair))}\n" for pair in pairs)


def _text_file(name: str, content: bytes, picks: Picks) -> list[Row]:
    check_values(name, content)
    text = decode(name, content)
    if not re.search(r"\S", text):
        raise InputError(f"{name} is empty.")
    if Path(name).suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return list(islice(_json_rows(name, text, content), MAX_PAIRS + 1))
    return text_rows(name, content, picks)


def _row(row: int, record: object, shared: Mapping[str, int] | None = None) -> Row | None:
    if not isinstance(record, Mapping):
        return row, f"A pair must be an object with the keys {', '.join(REQUIRED)}."
    cells = flatten(record)
    return None if all(map(is_empty, cells.values())) else (row, {**(shared or {}), **cells})


def _json_rows(name: str, text: str, content: bytes) -> Iterator[Row]:
    try:
        whole = parse_json(text, numbers_as_typed=True)
    except json.JSONDecodeError as error:
        is_lines = Path(name).suffix.lower() in (".jsonl", ".ndjson") or error.msg == "Extra data"
        if not is_lines and not re.match(r"\s*\{[^\r\n]*[\r\n]+\s*\{[^\r\n]*\}", text):
            raise InputError(f"{name} is not valid JSON: {error.msg} at line {error.lineno}.") from error
        yield from _json_lines(name, content)
        return
    wrapper = whole if isinstance(whole, dict) else {}
    records = next((wrapper[key] for key in _LIST_KEYS if key in wrapper), [whole] if wrapper else whole)
    if not isinstance(records, list):
        raise InputError(f"{name} must hold a list of pairs.")
    if _is_prompt_list(records):
        raise InputError(f"{name} has prompts with no partners. Give it together with the file of corrupted prompts.")
    shared = _word_indices(name, wrapper.get("word_idxs") or {})
    yield from filter(None, (_row(row, record, shared) for row, record in enumerate(records, start=1)))


def _word_indices(name: str, listed: object) -> dict[str, int]:
    """auto-circuit gives each named position once, for all the file's prompts."""
    if (
        not isinstance(listed, dict)
        or len(listed) > 512
        or not all(re.fullmatch(r"-?[0-9]{1,9}", str(number)) for number in listed.values())
    ):
        raise InputError(f"In {name}, word_idxs must give one token's number for each name.")
    return {f"position:{position}": int(number) for position, number in listed.items()}


def _json_lines(name: str, content: bytes) -> Iterator[Row]:
    for row, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8"), start=1):
        if row > MAX_LINES:
            raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines.")
        try:
            # Files that were joined end to end keep each one's byte-order mark.
            if (line := line.strip("\ufeff \t\n")) and (found := _row(row, parse_json(line, numbers_as_typed=True))):
                yield found
        except json.JSONDecodeError as error:
            yield row, f"This line is not valid JSON: {error.msg} at column {error.colno}."


def _is_prompt_list(records: object) -> bool:
    def is_entry(record: object) -> bool:
        return isinstance(record, list) and len(record) == 2 and all(isinstance(text, str) for text in record)

    return isinstance(records, list) and bool(records) and all(map(is_entry, records))


def _prompt_list(name: str, content: bytes) -> list[list[str]] | None:
    if not re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\[", content):
        return None
    check_values(name, content)
    try:
        records = parse_json(decode(name, content), numbers_as_typed=True)
    except json.JSONDecodeError:
        return None
    return records if _is_prompt_list(records) else None


def lacks_partners(file: File) -> bool:
    """Whether the file is a list of [prompt, answer], and so only half of a task."""
    return _prompt_list(*file) is not None


def _partner_rows(files: Sequence[File]) -> list[Row]:
    """The corrupted list has `mindiff` in its name, or else comes second."""
    first, second = sorted(files, key=lambda file: "mindiff" in file[0])
    clean, corrupted = _prompt_list(*first), _prompt_list(*second)
    if clean is None or corrupted is None:
        raise InputError("Two files are read together only if both are lists of [prompt, answer].")
    if len(clean) != len(corrupted):
        raise InputError(f"{first[0]} has {len(clean):,} prompts and {second[0]} has {len(corrupted):,}.")
    cells = ((a[0], b[0], a[1], b[1]) for a, b in zip(clean, corrupted, strict=True))
    return list(enumerate((dict(zip(REQUIRED, row, strict=True)) for row in cells), start=1))
