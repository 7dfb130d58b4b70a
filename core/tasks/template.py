"""Pairs from a template with slots and word lists."""

from __future__ import annotations

import random
import re
import tomllib
from dataclasses import astuple, dataclass, fields
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .dataset import EVERYWHERE, MEANINGS
from .pairs import MAX_CHARACTERS, MAX_PAIRS, SLOT, Pair, distinct, fill, tidy
from .text_files import decode, read_bytes

_SLOT_NAME = re.compile(r"(?P<draw>(?P<list>.*?)\d*)(?P<partner>_partner)?")
MAX_TEMPLATE_BYTES = 2_000_000
# The memory that tomllib takes grows with the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,99}+"|'[^'\n]{0,99}+')[ \t]*+){100}""")


@dataclass(frozen=True)
class Template:
    """`{name1}` and `{name2}` are different words of the list `name`. For a word `a=b`, `{name1_partner}` is `b`.

    `words` has one list a line: `name: Ann, Ben, Kate`.
    """

    clean: str
    corrupted: str
    answer: str
    corrupted_answer: str
    words: str

    def pairs(self, n: int = 200, seed: int = 0) -> list[Pair]:
        """Distinct pairs: n, or all there are if that is fewer."""
        if not 1 <= n <= MAX_PAIRS:
            raise InputError(f"The number of pairs must be from 1 to {MAX_PAIRS:,}, not {n:,}.")
        # In the validator's form already, so that the slots' offsets still hold there.
        *forms, words = map(tidy, astuple(self))
        if max(map(len, forms)) > MAX_CHARACTERS:
            raise InputError(f"A template is over the limit of {MAX_CHARACTERS:,} characters.")
        if forms[0] == forms[1]:
            raise InputError("The corrupted template equals the clean one. Change the slot that the corruption swaps.")
        lists = _word_lists(words)
        for form in forms:
            _check_braces(form, lists)
        slots = {name: _parse_slot(name, lists) for form in forms for name in SLOT.findall(form)}
        draws = {name: sorted({slot["draw"] for slot in slots.values() if slot["list"] == name}) for name in lists}
        for name, drawn in draws.items():
            if len(drawn) > len(lists[name]):
                raise InputError(f"The list '{name}' needs {len(drawn)} different words and has {len(lists[name])}.")
        rng = random.Random(seed)

        def draw() -> Pair:
            picked: dict[str, tuple[str, str]] = {}
            for name, drawn in draws.items():
                picked |= dict(zip(drawn, rng.sample(lists[name], len(drawn)), strict=True))
            filling = {name: picked[slot["draw"]][bool(slot["partner"])] for name, slot in slots.items()}
            (clean, ends), *others = (fill(form, filling) for form in forms)
            marks: dict[str, tuple[int, ...]] = {
                slot.upper() + (f"_{mention}" if mention > 1 else ""): (offset,)
                for slot, offsets in ends.items()
                for mention, offset in enumerate(offsets, start=1)
            }
            corrupted, answer, corrupted_answer = (text for text, _ in others)
            tags = {slot.lower(): filling[slot] for slot in ends}
            return Pair(clean, corrupted, answer, corrupted_answer, marks=marks, tags=tags)

        return list(islice(distinct(draw), n))


def _check_braces(form: str, lists: dict[str, list[tuple[str, str]]]) -> None:
    """A mistyped slot would otherwise stay in every prompt as text."""
    names = "|".join(map(re.escape, lists)) or "(?!)"
    slot = rf"(?:{names})[ \t_-]*\d*(?:[ \t_-]*partner)?"
    unmatched = rf"(?<!\\)\{{[ \t]*{slot}(?!\w)[^{{}}\n]{{0,3}}\}}?|(?<![\w{{])(?:{names})\d+(?:_partner)?[ \t]*\}}"
    outside_slots = re.sub(r"\\\{[^{}]*\}", " ", SLOT.sub(" ", form))
    doubled = re.search(rf"(?<!\\)\{{\{{[ \t]*{slot}[ \t]*\}}\}}", form, re.IGNORECASE)
    if stray := doubled or re.search(unmatched, outside_slots, re.IGNORECASE):
        raise InputError(
            f"'{stray[0].strip()}' looks like a slot, and is not one. Write a slot as {{{next(iter(lists))}1}}, "
            "and a brace that is only text as \\{."
        )


def _word_lists(text: str) -> dict[str, list[tuple[str, str]]]:
    lists = {}
    for line in filter(str.strip, text.splitlines()):
        name, colon, words = (part.strip() for part in line.partition(":"))
        if not colon or not re.fullmatch(r"\w*[^\W\d]", name):
            raise InputError(f"'{line[:40]}' is not a word list. Write a name that ends in a letter, then ': a, b, c'.")
        if name.lower() in lists:
            raise InputError(f"There are two word lists called '{name}'.")
        entries = (word.partition("=") for word in words.split(",") if word.strip())
        lists[name.lower()] = list(dict.fromkeys((word.strip(), partner.strip()) for word, _, partner in entries))
    return lists


def _parse_slot(name: str, lists: dict[str, list[tuple[str, str]]]) -> re.Match[str]:
    slot = _SLOT_NAME.fullmatch(name.lower())
    if name.upper() in (*MEANINGS, EVERYWHERE):
        raise InputError(f"The slot {{{name}}} has the name of a built-in position. Call it something else.")
    if not slot or slot["list"] not in lists:
        raise InputError(
            f"The slot {{{name}}} has no word list. The lists are: {', '.join(lists) or 'none'}. "
            "Write \\{ for a brace that is only text."
        )
    if slot["partner"] and (alone := [word for word, partner in lists[slot["list"]] if not partner]):
        raise InputError(f"{{{name}}} needs a partner for each word, and '{alone[0]}' has none. Write word=partner.")
    return slot


EXAMPLES = {
    "Saying thanks": Template(
        clean="After {name1} helped {name2} with the {thing1}, {name2} said thank you to",
        corrupted="After {name1} helped {name2} with the {thing1}, {name1} said thank you to",
        answer="{name1}",
        corrupted_answer="{name2}",
        words="name: John, Mary, Tom, James, Dan, Paul, Sam, Alice, Mark, David\n"
        "thing: boxes, dishes, car, garden, essay",
    ),
    "Who owns it?": Template(
        clean="{name1} has the {thing1}. {name2} has the {thing2}. The {thing1} belongs to",
        corrupted="{name1} has the {thing1}. {name2} has the {thing2}. The {thing2} belongs to",
        answer="{name1}",
        corrupted_answer="{name2}",
        words="name: John, Mary, Tom, James, Dan, Paul, Sam, Alice, Mark, David\n"
        "thing: key, ball, book, ring, map, coat, lamp, cup",
    ),
    "Opposites": Template(
        clean="The opposite of up is down. The opposite of {word1} is",
        corrupted="The opposite of up is down. The opposite of {word2} is",
        answer="{word1_partner}",
        corrupted_answer="{word2_partner}",
        words="word: hot=cold, big=small, fast=slow, good=bad, rich=poor, light=dark, high=low, long=short, "
        "strong=weak, wet=dry, early=late, happy=sad, left=right, open=closed, full=empty",
    ),
}


def read_template(path: str | Path) -> Template:
    """A TOML file with the five fields of a template, all text."""
    name = Path(path).name
    text = decode(name, read_bytes(path, MAX_TEMPLATE_BYTES), MAX_TEMPLATE_BYTES)
    try:
        if _LONG_KEY.search(text):
            raise RecursionError
        content = tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply. A template has five keys, each with text.") from error
    except ValueError as error:  # Besides bad TOML, an integer too long for Python.
        raise InputError(f"{name} is not valid TOML: {str(error).partition(';')[0]}.") from error
    keys = [field.name for field in fields(Template)]
    if wrong := [key for key in keys if not isinstance(content.get(key), str)]:
        raise InputError(f"{name} needs text for {', '.join(wrong)}.")
    return Template(*(content[key] for key in keys))
