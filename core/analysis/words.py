"""Small pieces of English."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quoted(token: str) -> str:
    """A token in running text. White space is spelled out, and the first part of a character has no text."""
    return f"“{token.strip() or repr(str(token))[1:-1] or '⋯'}”"


def token_list(tokens: Iterable[str]) -> str:
    return " · ".join(token.strip() or repr(str(token)) for token in tokens)


def sentences(*parts: str | None) -> str:
    """The parts that there are, one after another."""
    return " ".join(filter(None, parts))
