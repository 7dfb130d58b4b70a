"""Heads named in running text. A mark tells the head 12.3 from the number 12.3, so that a page can link it."""

from __future__ import annotations

import re

# A noncharacter: Unicode keeps these for a program's own use.
_MARK = "\ufdd0"
_HEAD = r"(\d+\.\d+|mlp\d+)"


def mention(text: str) -> str:
    """Mark every head and MLP in text that holds no other decimal number."""
    return re.sub(_HEAD, rf"{_MARK}\1", text)


def plain(text: str) -> str:
    return text.replace(_MARK, "")


def split(text: str) -> list[str]:
    """Words and heads in turn, starting and ending with words."""
    return [plain(part) for part in re.split(_MARK + _HEAD, text)]
