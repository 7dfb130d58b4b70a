"""From rows with named cells to pairs: what each column means, and what its cells may hold."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ..errors import InputError
from .dataset import EVERYWHERE, MEANINGS
from .pairs import MAX_CHARACTERS, Pair, last_mention, prompt_of
from .text_files import HALF_A_CHARACTER, SURROGATE

# The names that each column goes by in this field's files. Where a file has two of them, the earlier is read.
NAMES = {
    "clean": "clean clean_prompt clean_prefix clean_text clean_input clean_sentence prompt",
    "corrupted": "corrupted corrupt corrupted_prompt corrupt_prompt patch_prefix corrupted_prefix corrupt_prefix "
    "patch_prompt corrupted_text corrupt_text corrupted_input corrupt_input corrupted_sentence counterfactual_prompt",
    "answer": "answer answers clean_answer clean_answers correct_answer correct_answers clean_label correct_label "
    "clean_target correct_token",
    "corrupted_answer": "corrupted_answer corrupted_answers corrupt_answer corrupt_answers wrong_answer wrong_answers "
    "patch_answer incorrect_answer incorrect_answers corrupted_label corrupt_label incorrect_label wrong_label "
    "corrupted_target corrupt_target incorrect_token",
    "answer_id": "answer_id answer_ids correct_idx clean_answer_idx answer_idx answers_idx correct_id country_idx",
    "corrupted_answer_id": "corrupted_answer_id corrupted_answer_ids incorrect_idx corrupted_answer_idx "
    "corrupted_answers_idx incorrect_id corrupted_country_idx",
    "options": "options",
}
REQUIRED = ("clean", "corrupted", "answer", "corrupted_answer")
_ANSWERS = REQUIRED[2:]
_EXTRA = re.compile(r"(position|tag)s?[ _.:-]+(.+)", re.IGNORECASE | re.DOTALL)
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
MAX_ANSWERS = 1_000

# A column's name for each thing that the user has picked: a key of `NAMES`, `position:NAME` or `tag:NAME`.
Picks = Mapping[str, str]
# A row's number, and its cells or the reason why they cannot be read.
Row = tuple[int, Mapping[str, Any] | str]


class ColumnsError(InputError):
    """The columns do not say which is which, so the user must."""


@lru_cache(maxsize=1_000)
def letters(name: str) -> str:
    """`Corrupted Answer`, `corrupted-answer` and `corruptedAnswer` all name one column."""
    return re.sub(r"[\W_]+", "", name.lower())


KNOWN = {letters(name) for names in NAMES.values() for name in names.split()}


def read_picks(picks: str | Picks | None) -> dict[str, str]:
    """From `answer=land,position:CITY=city`, or from the same as a dictionary."""
    if isinstance(picks, str):
        parts = [part.partition("=") for part in picks.split(",") if part.strip()]
        picks = {what: column for what, _, column in parts}
    read = {}
    for what, column in (picks or {}).items():
        role = next((role for role in NAMES if letters(role) == letters(what)), None)
        if not (role or _EXTRA.fullmatch(what.strip())) or not str(column).strip():
            raise InputError(
                f"'{what[:40]}={str(column)[:40]}' does not pick a column. Write WHAT=COLUMN, where WHAT is "
                f"{', '.join(NAMES)}, position:NAME or tag:NAME."
            )
        read[role or what.strip()] = str(column).strip()
    return read


def position_name(name: str) -> str:
    """Links and lists are separated by marks, so a name keeps none but + and -."""
    name = re.sub(r"[^\w+-]+", "_", name.strip()).upper()[:40]
    return f"P{name}" if re.fullmatch(r"[-\d]*", name) else name


@dataclass(frozen=True)
class Layout:
    """The column that holds each part of a pair."""

    columns: dict[str, str]
    ids: bool = False
    positions: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


def guess_layout(found: Sequence[str], picks: Picks) -> Layout:
    """As much as the names and the picks say. A required column may be missing."""
    by_letters = {letters(name): name for name in reversed(found)}
    picked = {}
    for what, column in picks.items():
        if column not in found and letters(column) not in by_letters:
            raise ColumnsError(f"There is no column '{column[:40]}'. {_listed(found)}")
        column = column if column in found else by_letters[letters(column)]
        holds_ids = what in _ANSWERS and re.search(r"[\W_](idx|ids?)$", column, re.IGNORECASE)
        picked[f"{what}_id" if holds_ids else what] = column
    free = {key: name for key, name in by_letters.items() if name not in picked.values()}
    columns = {
        role: free[known[0]]
        for role, names in NAMES.items()
        if (known := [letters(name) for name in names.split() if letters(name) in free])
    }
    columns |= {role: column for role, column in picked.items() if role in NAMES}

    def weight(suffix: str) -> tuple[int, ...]:
        return tuple(sum(role + suffix in among for role in _ANSWERS) for among in (picked, columns))

    # Text suits every model, so ids are read only where the file has no text or the user asks for them.
    ids = weight("_id") > weight("")
    answers = {role: columns[key] for role in _ANSWERS if (key := f"{role}_id" if ids else role) in columns}
    others = {role: columns[role] for role in ("clean", "corrupted", "options") if role in columns}
    named = {name: name for name in found if name not in picked.values()} | picked
    extras = [(match, column) for what, column in named.items() if (match := _EXTRA.fullmatch(what.strip()))]
    positions = {position_name(match[2]): column for match, column in extras if match[1].lower() == "position"}
    tags = {match[2].strip()[:40]: column for match, column in extras if match[1].lower() == "tag"}
    # auto-circuit's files list `end`, which every task has already.
    positions = {name: column for name, column in positions.items() if name != "END"}
    return Layout(others | answers, ids, positions, tags)


def layout_of(found: Sequence[str], picks: Picks, answers: bool = True) -> Layout:
    layout = guess_layout(found, picks)
    if not answers:
        layout = replace(layout, columns={role: name for role, name in layout.columns.items() if role in REQUIRED[:2]})
    if absent := [role for role in REQUIRED[: None if answers else 2] if role not in layout.columns]:
        subject = f"column {absent[0]} is" if len(absent) == 1 else f"columns {', '.join(absent)} are"
        raise ColumnsError(f"The {subject} missing. {_listed(found)}")
    used = [letters(column) for column in layout.columns.values()]
    if repeated := [
        name for name in found if letters(name) in used and list(map(letters, found)).count(letters(name)) > 1
    ]:
        raise InputError(f"The column {repeated[0]} appears twice.")
    if reserved := [name for name in layout.positions if name in (*MEANINGS, EVERYWHERE)]:
        raise InputError(f"{reserved[0]} is a built-in position. Call yours something else.")
    return layout


def _listed(found: Sequence[str]) -> str:
    return f"Columns found: {', '.join(name[:40] for name in found[:20] if name) or 'none'}."


def is_empty(value: object) -> bool:
    """A line break alone is an answer; spaces alone are not."""
    return (
        value is None
        or (isinstance(value, float) and value != value)
        or (isinstance(value, str) and not value.strip(" \xa0"))
    )


def _text(value: object, what: str) -> str:
    if isinstance(value, list | tuple | dict | bool):
        raise InputError(f"The value of {what} must be text.")
    if isinstance(value, Exception):
        raise InputError(f"The cell of {what} {value}")
    text = "" if is_empty(value) else str(value)
    if SURROGATE.search(text):
        raise InputError(f"{HALF_A_CHARACTER}.")
    return text


def _several(value: object, what: str, is_list: bool) -> list[str]:
    """The texts in a cell. One that `is_list` may separate them with bars; any may hold a list in quotes."""
    if not isinstance(value, list | tuple):
        text = _text(value, what)
        item = rf"(?:{_QUOTED}|-?(?:0|[1-9]\d{{0,17}})(?:\.\d+)?)" if is_list else _QUOTED
        if len(text) > 10 * MAX_CHARACTERS or not re.fullmatch(rf"\s*\[\s*(?:{item}\s*(?:,\s*|(?=\])))*+\]\s*", text):
            return [part.strip() for part in text.split("|")] if is_list and "|" in text.strip("| ") else [text]
        try:
            value = ast.literal_eval(text.strip()) or ([] if is_list else [text])
        except (SyntaxError, ValueError) as error:
            raise InputError(f"The list in {what} cannot be read.") from error
    assert isinstance(value, list | tuple)
    if len(value) > MAX_ANSWERS:
        raise InputError(f"There are {len(value):,} entries in {what}; the limit is {MAX_ANSWERS:,}.")
    return [_text(item, what) for item in value]


def _ids(value: object, what: str) -> list[str]:
    if isinstance(value, str) and "[" in value:
        # As NumPy and torch print their arrays.
        value = re.sub(r"np\.int\d+|tensor|array|[\[\](),]", " ", value).split()
    cells = [cell.strip() for cell in _several(value, what, is_list=True) if cell.strip()]
    if wrong := [cell for cell in cells if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", cell)]:
        raise InputError(f"'{wrong[0][:20]}' in {what} is not a token id.")
    return [str(int(cell.partition(".")[0])) for cell in cells]


def _pair(cells: Mapping[str, Any], layout: Layout, row: int) -> Pair:
    def answers(role: str) -> list[str]:
        if not (column := layout.columns.get(role)):
            return [""]
        if layout.ids:
            return _ids(cells[column], column) or [""]
        listed = _several(cells[column], column, is_list=letters(column).endswith("s"))
        return [answer.rstrip(" \xa0") for answer in listed] or [""]

    clean, corrupted = (_text(cells[layout.columns[role]], role) for role in REQUIRED[:2])
    (answer, *also_right), (other, *also_wrong) = map(answers, _ANSWERS)
    listed = _several(cells.get(layout.columns.get("options", "\0")), "options", is_list=True)
    options = tuple(option.strip() for option in listed if option.strip())
    if options and not layout.ids and answer.strip().casefold() not in map(str.casefold, options):
        raise InputError(f"The options do not include the answer '{answer.strip()}'. List them all, separated by |.")
    tags = {name: _tag(cells[column], name) for name, column in layout.tags.items()}
    return Pair(
        *(clean, corrupted, answer, other, options),
        tags=tags,
        also_right=tuple(also_right),
        also_wrong=tuple(also_wrong),
        row=row,
        ids=layout.ids,
    )


def _tag(value: object, name: str) -> str:
    return _text(str(value) if isinstance(value, bool) else value, name).strip()[:200] or "(none)"


def _with_positions(pairs: list[Pair], cells: list[dict[str, Any]]) -> list[Pair]:
    """A column of whole numbers counts tokens, unless each number is also a word of its prompt."""

    def is_number(cell: object) -> bool:
        return bool(re.fullmatch(r"\s*-?[0-9]{1,9}(\.0+)?\s*", str(cell)))

    def counts_tokens(name: str) -> bool:
        column = [(pair, row[name]) for pair, row in zip(pairs, cells, strict=True) if name in row]
        return all(is_number(cell) for _, cell in column) and not all(
            not isinstance(cell, int) and last_mention(pair.clean, str(cell)) for pair, cell in column
        )

    numbered = {name for name in {name for row in cells for name in row} if counts_tokens(name)}

    def marked(pair: Pair, row: dict[str, Any]) -> Pair:
        words = {name: _text(cell, name) for name, cell in row.items() if name not in numbered}
        spans = {name: last_mention(prompt_of(pair.clean), word) for name, word in words.items()}
        if absent := [name for name, span in spans.items() if not span]:
            raise InputError(f"'{words[absent[0]][:40]}', the position {absent[0]}, is not a word of the clean prompt.")
        numbers = {name: int(float(cell)) for name, cell in row.items() if name in numbered}
        return replace(pair, marks={name: (span[-1],) for name, span in spans.items()}, token_marks=numbers)

    found = []
    for pair, row in zip(pairs, cells, strict=True):
        try:
            found.append(marked(pair, row) if row else pair)
        except InputError as error:
            found.append(replace(pair, fault=str(error)))
    return found


def flatten(record: Mapping[Any, Any]) -> dict[str, Any]:
    """An object's own keys become columns too, as in `positions.S2`."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        is_object = isinstance(value, Mapping) and letters(str(name)) not in KNOWN
        cells |= {f"{name}.{key}": inner for key, inner in value.items()} if is_object else {str(name): value}
    return cells


def pairs_from_rows(rows: Iterable[Row], picks: Picks, answers: bool = True) -> list[Pair]:
    """A row that cannot be read is kept with its fault, unless no row has the columns."""
    layouts: dict[tuple[str, ...], Layout | InputError] = {}
    pairs, position_cells = [], []
    for row, cells in rows:
        located = {}
        try:
            if isinstance(cells, str):
                raise InputError(cells)
            if (names := tuple(cells)) not in layouts:
                layouts[names] = _layout_or_error(names, picks, answers)
            if isinstance(layout := layouts[names], InputError):
                raise InputError(str(layout))
            pairs.append(_pair(cells, layout, row))
            located = {name: cells[column] for name, column in layout.positions.items() if not is_empty(cells[column])}
        except InputError as error:
            pairs.append(Pair("", "", "", "", row=row, fault=str(error)))
        position_cells.append(located)
    if layouts and len(errors := [e for e in layouts.values() if isinstance(e, InputError)]) == len(layouts):
        raise errors[0]
    return _with_positions(pairs, position_cells)


def _layout_or_error(names: Sequence[str], picks: Picks, answers: bool) -> Layout | InputError:
    try:
        return layout_of(names, picks, answers)
    except InputError as error:
        return error


def to_record(pair: Pair) -> dict[str, Any]:
    """The pair as a row that reads back."""
    suffix = "_id" if pair.ids else ""
    record: dict[str, Any] = {"clean": pair.clean, "corrupted": pair.corrupted}
    for role, answers in zip(_ANSWERS, (pair.right, pair.wrong), strict=True):
        record[role + suffix] = answers[0] if len(answers) == 1 else list(answers)
    extras = {"positions": pair.token_marks, "tags": pair.tags}
    return record | {"options": "|".join(pair.options)} | {name: value for name, value in extras.items() if value}
