"""Tasks and their pairs, as text."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

Metric = Literal["logit difference", "probability difference"]
MAX_PAIRS = 50_000
MAX_CHARACTERS = 10_000
SLOT = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Pair:
    clean: str
    corrupted: str
    answer: str
    corrupted_answer: str
    options: tuple[str, ...] = ()
    # Named positions, as offsets of characters in the clean prompt.
    marks: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # Facts to break errors down by, such as the template.
    tags: dict[str, str] = field(default_factory=dict)
    # For tasks with many right answers.
    also_right: tuple[str, ...] = ()
    also_wrong: tuple[str, ...] = ()
    # Where the pair stands in the user's file, for messages.
    row: int = 0
    # Why the file's row could not be read. The validator reports it with the other bad rows.
    fault: str = ""


@dataclass(frozen=True)
class Task:
    """A stream of pairs and the way they are scored. The key of a user's task is the hash of its pairs."""

    key: str
    title: str
    about: str = field(compare=False)
    generate: Callable[[Vocabulary, int], Iterator[Pair]] = field(compare=False, repr=False)
    # The paper's number of pairs, or all of a user's.
    size: int = field(compare=False)
    # The meaning of each position that its pairs mark.
    positions: dict[str, str] = field(default_factory=dict, compare=False)
    metric: Metric = "logit difference"
    bos: bool = False
    # Pairs that share this tag are not independent, so they are resampled together.
    cluster_tag: str | None = None
    # For a user's task: its pairs as given, and the built-in task whose form they have, if any.
    own_pairs: tuple[Pair, ...] | None = field(default=None, compare=False, repr=False)
    like: str | None = None
    skip_bad_rows: bool = False

    @property
    def built_in(self) -> bool:
        return self.own_pairs is None

    @property
    def form(self) -> str:
        """The key under which the paper's presets for this task are listed."""
        return self.like or self.key


def digest(value: object) -> str:
    """A short, stable hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=vars).encode()).hexdigest()[:20]


def tidy(prompt: str) -> str:
    """One spelling for what looks the same. A stray space at either end would change the tokens unseen."""
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", prompt)).strip(" \t\xa0")


def fill(template: str, words: Mapping[str, str]) -> tuple[str, dict[str, list[int]]]:
    """The template with each {slot} replaced, and the last character of each of the slot's mentions."""
    text = ""
    ends: dict[str, list[int]] = {}
    for index, part in enumerate(SLOT.split(template)):
        text += words[part] if index % 2 else part
        if index % 2:
            ends.setdefault(part, []).append(len(text) - 1)
    return text, ends


def distinct(draw: Callable[[], Pair | None], patience: int = 2_000) -> Iterator[Pair]:
    """Draw until new pairs stop coming. A longer run extends a shorter one, as draws come in one order."""
    seen = set()
    misses = 0
    while misses < patience:
        pair = draw()
        if pair is None or (pair.clean, pair.corrupted) in seen:
            misses += 1
            continue
        misses = 0
        seen.add((pair.clean, pair.corrupted))
        yield pair
