"""Which token of one prompt stands in the place of each token of another."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher


def common_start(first: Sequence[int], second: Sequence[int]) -> int:
    """How many leading tokens are the same. The last token of either never counts: END corresponds to END."""
    most = min(len(first), len(second)) - 1
    return next((index for index in range(most) if first[index] != second[index]), most)


def through(anchors: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Every token's partner, given some (token, partner) in rising order that end with the last tokens.

    Each stretch up to an anchor is lined up from its end. Tokens that are left over at its start share the first
    token of the other stretch.
    """
    partners: list[int] = []
    earliest = 0
    for token, partner in anchors:
        partners += [
            max(partner - (token - index), min(earliest, partner)) for index in range(len(partners), token + 1)
        ]
        earliest = partner + 1
    return tuple(partners)


def align(clean: Sequence[int], corrupted: Sequence[int]) -> tuple[int, ...]:
    """By index if the prompts are equally long; otherwise through the tokens that they have in common."""
    if len(clean) == len(corrupted):
        return tuple(range(len(clean)))
    start, shift = common_start(clean, corrupted), len(corrupted) - len(clean)
    room = min(len(clean), len(corrupted)) - start
    tail = next((count for count in range(1, room) if clean[-1 - count] != corrupted[-1 - count]), room)
    if clean[-1] != corrupted[-1]:
        tail = 1
    middle = SequenceMatcher(None, clean[start:-tail], corrupted[start:-tail], autojunk=False)
    return through(
        [
            *((index, index) for index in range(start)),
            *((start + a + k, start + b + k) for a, b, size in middle.get_matching_blocks() for k in range(size)),
            *((index, index + shift) for index in range(len(clean) - tail, len(clean))),
        ]
    )
