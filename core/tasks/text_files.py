"""From a user's file to text and JSON, within limits of size."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from ..errors import InputError

MAX_FILE_BYTES = 50_000_000
# Parsed, a value takes some 60 bytes, however few it took in the file. 50,000 rows of 90 answers stay below this.
MAX_VALUES = 5_500_000
SURROGATE = re.compile("[\ud800-\udfff]")
HALF_A_CHARACTER = "The text holds half of a Unicode character"


def read_bytes(path: str | Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """One byte more than the limit at most, which is enough to refuse the file."""
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}.") from error


def check_size(name: str, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{name} is over the limit of {limit // 1_000_000} MB.")


def check_values(name: str, content: bytes, limit: int = MAX_VALUES) -> None:
    """Refuses a file of very many small values before they are parsed. Objects and lists cost more than text."""
    costs = {b"{": 4, b"[": 1, b",": 1, b":": 1, b";": 1, b"\t": 1, b"|": 1}
    if sum(cost * content.count(mark) for mark, cost in costs.items()) > limit:
        raise InputError(f"{name} is over the limit of about {limit / 1e6:g} million cells or values.")


def decode(name: str, content: bytes, limit: int = MAX_FILE_BYTES) -> str:
    check_size(name, len(content), limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name} is not UTF-8 text (line {line}). Save it as UTF-8; in Excel, choose 'CSV UTF-8'."
        ) from error


def parse_json(text: str, numbers_as_typed: bool = False) -> Any:
    """Every fault is a `JSONDecodeError`. With `numbers_as_typed`, 1.50 stays the text `1.50`."""
    hooks: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
    try:
        value = json.loads(text, **(hooks if numbers_as_typed else {}))
        if re.search(r"\\u[dD][89a-fA-F]", text) and SURROGATE.search(json.dumps(value, ensure_ascii=False)):
            raise json.JSONDecodeError(HALF_A_CHARACTER, text, text.lower().find("\\ud"))
    except json.JSONDecodeError:
        raise
    except RecursionError as error:
        raise json.JSONDecodeError("Nested too deeply", text, 0) from error
    except ValueError as error:
        long = re.search(r"\d{640}", text)
        raise json.JSONDecodeError("A number is too long", text, long.start() if long else 0) from error
    return value
