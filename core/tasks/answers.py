"""From a pair's answers to the tokens that are scored."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from ..errors import InputError
from .pairs import MAX_CHARACTERS, Pair, Spelling, is_unspaced, prompt_of, tidy
from .vocabulary import Vocabulary

# Stands for every ending in a task's spelling.
ANY_ENDING = "all"
Spellings = Mapping[str, Spelling]


def ending_of(pair: Pair, answer: str) -> str | None:
    """The kind of place where this answer joins its prompt, or None if the typing settles the space."""
    prompt = prompt_of(pair.clean)
    if pair.ids or not prompt or not answer or answer[0].isspace() or _ends_in_a_space(pair):
        return None
    last = prompt[-1]
    if last.isalpha() or unicodedata.category(last).startswith("M"):
        kind = "CJK" if is_unspaced(last) else "letter"
    else:
        kind = "digit" if last.isdigit() else {"\n": "line break", "\t": "tab"}.get(last, last)
    # A word takes a space where a full stop does not, so the two are judged apart.
    return kind if answer[0].isalnum() else f"{kind} then mark"


def _ends_in_a_space(pair: Pair) -> bool:
    return pair.clean.endswith((" ", "\xa0")) or pair.corrupted.endswith((" ", "\xa0"))


def uses_ids(pair: Pair, spellings: Spellings) -> bool:
    return pair.ids or spellings.get(ANY_ENDING) == "ids"


def written(pair: Pair, answer: str, spellings: Spellings) -> str:
    """The answer as it follows the prompt that is run."""
    answer = tidy(answer)
    if answer.startswith("\xa0"):
        return f" {answer[1:]}"
    if ending := ending_of(pair, answer):
        spaced = spellings.get(ending, spellings.get(ANY_ENDING, "space")) == "space"
    else:
        spaced = _ends_in_a_space(pair) and not answer.startswith(" ")
    return f" {answer}" if spaced else answer


def token_id(answer: str) -> int | None:
    digits = answer.strip()
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else None


@dataclass(frozen=True)
class Scored:
    # The tokens that all the answers start with. They join both prompts.
    shared: tuple[int, ...]
    right: tuple[int, ...]
    wrong: tuple[int, ...]
    options: tuple[int, ...]
    # Whether the answer or the corrupted answer goes on after its scored token.
    goes_on: bool


NONE = Scored((), (), (), (), False)


def other_options(pair: Pair, right: Iterable[str]) -> list[str]:
    taken = {answer.strip().casefold() for answer in right}
    return [option for option in pair.options if option.strip().casefold() not in taken]


def score(pair: Pair, spellings: Spellings, vocabulary: Vocabulary) -> Scored:
    """The first tokens at which the answers differ."""

    def tokens(answer: str, name: str) -> tuple[int, ...]:
        if not answer.strip(" "):
            raise InputError(f"The {name} is empty.")
        if len(answer) > MAX_CHARACTERS:
            raise InputError(f"The {name} has {len(answer):,} characters; the limit is {MAX_CHARACTERS:,}.")
        if not uses_ids(pair, spellings):
            found = vocabulary.continuation(written(pair, answer, spellings))
            if not found:
                raise InputError(f"The {name} {answer[:20]!r} has no tokens for this model.")
            return found
        if (token := token_id(answer)) is None:
            raise InputError(f"The {name} '{answer[:20]}' is not a token id.")
        if token >= vocabulary.size:
            raise InputError(
                f"The id {token} is outside the {vocabulary.size:,} tokens of {vocabulary.model.title}, "
                "so it is from another tokenizer."
            )
        return (token,)

    right = [tokens(answer, "answer") for answer in pair.right]
    wrong = [tokens(answer, "corrupted answer") for answer in pair.wrong]
    shared = tuple(
        column[0] for column in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*right, *wrong, strict=False))
    )
    at = len(shared)
    if set(right) == set(wrong):
        raise InputError("The answer and the corrupted answer are the same, so their scores are equal.")
    if any(len(answer) == at for answer in (*right, *wrong)):
        raise InputError(
            f"One answer, '{''.join(vocabulary.spell(shared))}', is the start of the other, so no token tells them "
            "apart. Add what follows it, such as a full stop."
        )
    if bare := [answer for answer in (*right, *wrong) if len(answer) > at + 1 and vocabulary.text(answer[at]) == " "]:
        raise InputError(
            f"{vocabulary.model.title} writes '{''.join(vocabulary.spell(bare[0])).strip()}' after a separate space "
            "and another answer without one, so only that bare space could be scored. Use answers of one kind, "
            "such as all digits or all words."
        )
    firsts = [tuple(dict.fromkeys(answer[at] for answer in side)) for side in (right, wrong)]
    if set(firsts[0]) == set(firsts[1]):
        raise InputError("The right and the wrong answers start with the same tokens, so their scores are equal.")
    # Options are listed with no spaces, and are written as the answer is.
    lead = " " if vocabulary.text(right[0][0]).startswith(" ") else ""
    others = other_options(pair, pair.right)
    options = (vocabulary.continuation(lead + tidy(option).strip()[:MAX_CHARACTERS]) for option in others)
    rivals = [option[at] for option in options if option[:at] == shared and len(option) > at]
    every = tuple(dict.fromkeys((firsts[0][0], firsts[1][0], *rivals)))
    return Scored(shared, firsts[0], firsts[1], every, max(len(right[0]), len(wrong[0])) > at + 1)
