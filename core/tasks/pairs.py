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
    from .template import Template
    from .vocabulary import Vocabulary

Metric = Literal["logit difference", "probability difference", "KL"]
# The metric of a task that has no answers.
KL: Metric = "KL"
# How to read an answer that was typed with no space before it.
Spelling = Literal["space", "no-space", "ids"]
MAX_PAIRS = 50_000
MAX_CHARACTERS = 10_000
SLOT = re.compile(r"(?<!\\)\{[ \t]*(\w+)[ \t]*\}")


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
    # Named positions, as numbers of tokens in the clean prompt as it was typed.
    token_marks: dict[str, int] = field(default_factory=dict)
    # Whether the answers are token ids, written in digits.
    ids: bool = False

    @property
    def right(self) -> tuple[str, ...]:
        return self.answer, *self.also_right

    @property
    def wrong(self) -> tuple[str, ...]:
        return self.corrupted_answer, *self.also_wrong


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
    # The positions, besides the options and DIFF, at which it is worth seeing what a head writes.
    watched: tuple[str, ...] = field(default=(), compare=False)
    # Where to turn for patching before DIFF, in a sentence.
    earlier_corruption: str = field(default="", compare=False)
    metric: Metric = "logit difference"
    # Whether prompts start with the BOS token. None leaves it to the model's tokenizer.
    bos: bool | None = None
    # The spelling after each kind of ending. The model chooses for the endings that are not listed.
    spelling: tuple[tuple[str, Spelling], ...] = ()
    # What its pairs are drawn from, and so what an interval is over.
    population: str = field(default="pairs like these", compare=False)
    # Pairs that share a prompt are not independent. With this set, pairs that share this tag are not, instead.
    group_tag: str | None = None
    # Gives a user's pair this task's positions and tags if it has this task's form, and None if not.
    recognise: Callable[[Pair], Pair | None] | None = field(default=None, compare=False, repr=False)
    # The built-in task whose prompts have the same form as this one's, if that is another task.
    variant_of: str | None = None
    # For a user's task: its pairs as given, and the template that they came from, if any.
    own_pairs: tuple[Pair, ...] | None = field(default=None, compare=False, repr=False)
    template: Template | None = field(default=None, compare=False, repr=False)
    skip_bad_rows: bool = False

    @property
    def built_in(self) -> bool:
        return self.own_pairs is None

    @property
    def family(self) -> str:
        """The key that a task shares with its variants."""
        return self.variant_of or self.key


def digest(value: object) -> str:
    """A short, stable hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=vars).encode()).hexdigest()[:20]


def tidy(text: str) -> str:
    """One spelling for what editors save in different ways: accents, line ends, and a web page's no-break spaces."""
    if " " not in text:
        text = text.replace("\xa0", " ")
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text))


def prompt_of(typed: str) -> str:
    """The text that is run. A last space is left off, because it belongs to the answer."""
    return re.sub(r"[ \xa0]\Z", "", tidy(typed))


def last_mention(prompt: str, word: str) -> range:
    """The characters of the word's last mention, in any letter case. Empty if there is none."""
    # Most words are not there, and this is far quicker than a pattern.
    if not (word := tidy(word).strip()) or word.casefold() not in prompt.casefold():
        return range(0)
    for match in reversed(list(re.finditer(re.escape(word), prompt, re.IGNORECASE))):
        before, after = prompt[max(match.start() - 1, 0) : match.start()], prompt[match.end() : match.end() + 1]
        if not _runs_on(word[0], before) and not _runs_on(word[-1], after):
            return range(*match.span())
    return range(0)


def is_unspaced(character: str) -> bool:
    """Chinese and Japanese put no spaces between words."""
    return unicodedata.east_asian_width(character) == "W" and "HANGUL" not in unicodedata.name(character, "")


def _runs_on(edge: str, neighbour: str) -> bool:
    return (neighbour.isalnum() or neighbour == "_") and not is_unspaced(edge) and not is_unspaced(neighbour)


def fill(template: str, words: Mapping[str, str]) -> tuple[str, dict[str, list[int]]]:
    """The template with each {slot} replaced, and the last character of each of the slot's mentions."""
    text = ""
    ends: dict[str, list[int]] = {}
    for index, part in enumerate(SLOT.split(template)):
        text += words[part] if index % 2 else part.replace("\\{", "{")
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
