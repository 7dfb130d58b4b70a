"""Asking the model how a task's answers are written, and whether it ever writes them.

`Mary` after `to` takes a space, and `5` after `$` does not; `14235` may be a token's id. No rule on the text tells
these apart, so the model scores each reading on a few of the pairs, and the more probable one holds for all the
prompts that end alike.
"""

from __future__ import annotations

import math
import random
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast, get_args

import numpy as np
from jaxtyping import Float

from ..errors import InputError
from .answers import ANY_ENDING, Spellings, ending_of, token_id, uses_ids, written
from .dataset import ASKED, TokenPair
from .pairs import Pair, Spelling, Task, prompt_of, tidy
from .prompts import encode_prompt
from .vocabulary import Vocabulary

T = TypeVar("T")
SAMPLE_PAIRS = 12
# Long prompts make a smaller sample, down to three pairs.
SAMPLE_CHARACTERS = 4_000
# The geometric mean of the answers' probabilities, below which the model "all but never" writes them.
NEVER = 1e-4
# Numbers are read as ids only if the model finds that this many times more probable.
ID_ODDS = 20
# Runs the `Continue` measurement on these pairs, and gives its arrays.
Ask = Callable[[Sequence[TokenPair]], Mapping[str, np.ndarray]]
_ENDINGS = {
    "letter": "a letter",
    "CJK": "a CJK character",
    "digit": "a digit",
    "line break": "a line break",
    "tab": "a tab",
}


def read_spelling(given: str | Mapping[str, str] | None) -> tuple[tuple[str, Spelling], ...]:
    """From one spelling for every ending, or from a spelling for each, as in `{"letter": "space", "$": "no-space"}`."""
    chosen = {ANY_ENDING: given} if isinstance(given, str) else dict(given or {})
    for ending, spelling in chosen.items():
        if spelling not in get_args(Spelling) or (spelling == "ids" and ending != ANY_ENDING):
            raise InputError(f"Unknown spelling '{spelling[:20]}'. Choose space, no-space or, for a whole task, ids.")
        if len(kind := ending.removesuffix(" then mark")) != 1 and kind not in (*_ENDINGS, ANY_ENDING):
            raise InputError(f"Unknown ending '{ending[:20]}'. The endings are {', '.join(_ENDINGS)} and any one mark.")
    return tuple((ending, cast(Spelling, chosen[ending])) for ending in sorted(chosen))


def describe_ending(ending: str) -> str:
    kind = ending.removesuffix(" then mark")
    subject = "an answer" if kind == ending else "an answer that starts with a mark"
    return f"{subject} after {_ENDINGS.get(kind, repr(kind))}"


def describe(spellings: Spellings, task: Task) -> list[str]:
    """A sentence on each choice, and on who made it."""
    given = dict(task.spelling)

    def sentence(ending: str, spelling: Spelling) -> str:
        who = "as you chose" if ending in given or ANY_ENDING in given else "which the model finds more probable"
        if spelling == "ids":
            return f"The answers are read as token ids and not as numbers, {who}."
        subject = describe_ending(ending)
        return f"{subject[0].upper()}{subject[1:]} gets {'a space' if spelling == 'space' else 'no space'}, {who}."

    return [sentence(ending, spelling) for ending, spelling in spellings.items()]


class Speller:
    def __init__(self, task: Task, pairs: Sequence[Pair], vocabulary: Vocabulary, ask: Ask) -> None:
        self.task, self.vocabulary, self.ask = task, vocabulary, ask
        self.pairs = [pair for pair in pairs if not pair.fault]
        random.Random(0).shuffle(self.pairs)

    def choose(self) -> dict[str, Spelling]:
        """The spelling of every ending at which the typing leaves it open."""
        given = dict(self.task.spelling)
        if given.get(ANY_ENDING) == "ids":
            return {ANY_ENDING: "ids"}
        examples: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for pair in self.pairs:
            found = {ending_of(pair, answer): (pair.corrupted, answer) for answer in reversed(pair.wrong)}
            found |= {ending_of(pair, answer): (pair.clean, answer) for answer in reversed(pair.right)}
            for ending in filter(None, found):
                examples[ending].append(found[ending])
        chosen = {ending: given.get(ending, given.get(ANY_ENDING)) for ending in sorted(examples)}
        spellings = {ending: spelling or self._likelier(examples[ending]) for ending, spelling in chosen.items()}
        return {ANY_ENDING: "ids"} if not given and self._are_ids(spellings) else spellings

    def doubt(self, spellings: Spellings) -> str | None:
        """What the model writes instead, if it all but never writes the answers. With ids, that is an error."""
        sample = self._sample([(pair.clean, pair) for pair in self.pairs])
        if not sample:
            return None
        probes = [self._first_token(prompt, pair, spellings) for prompt, pair in sample]
        found = self.ask(probes)
        if (typical := math.exp(found["log_probability"].mean())) >= NEVER:
            return None
        index, model = int(found["log_probability"].argmin()), self.vocabulary.model
        prompt, pair = sample[index]
        predictions = zip(found["top_text"][index].tolist(), found["top_probability"][index].tolist(), strict=True)
        wanted = repr(self.vocabulary.text(probes[index].right[0])) if probes[index].right else "no token of its own"
        ids = uses_ids(pair, spellings)
        message = (
            f"{model.title} all but never writes these answers (a typical probability of {typical:.0e} on "
            f"{len(sample)} of the pairs). After {self._tail(prompt)!r} it predicts "
            f"{', '.join(f'{text!r} ({share:.0%})' for text, share in predictions)}, and the "
            f"{f'id {pair.answer}' if ids else 'scored answer'} is {wanted}."
        )
        if ids and (ANY_ENDING, "ids") not in self.task.spelling:
            raise ForeignIdsError(f"{message} The ids are probably another tokenizer's: use their model, or give text.")
        return message

    def _tail(self, prompt: tuple[int, ...]) -> str:
        return ("…" if len(prompt) > 8 else "") + "".join(self.vocabulary.spell(prompt)[-8:])

    def _sample(self, examples: Sequence[tuple[str, T]]) -> list[tuple[tuple[int, ...], T]]:
        """The first few examples whose prompts can be run, with the prompts as tokens."""
        sample: list[tuple[tuple[int, ...], T]] = []
        characters = 0
        for prompt, about in examples[: 20 * SAMPLE_PAIRS]:
            if len(sample) == SAMPLE_PAIRS or (characters > SAMPLE_CHARACTERS and len(sample) >= 3):
                break
            try:
                sample.append(
                    (encode_prompt(prompt_of(prompt), "prompt", self.task.bos, self.vocabulary).tokens, about)
                )
                characters += len(prompt)
            except InputError:
                continue  # The validator reports it.
        return sample

    def _probe(self, prompt: tuple[int, ...], then: Sequence[int], last: Sequence[int]) -> TokenPair:
        """Asks how probable it is that the prompt goes on with `then`, and after that with any token of `last`."""
        tokens = (*prompt, *then)[-self.vocabulary.model.max_tokens :]
        return TokenPair(tokens, tokens, tuple(last), positions={ASKED: (max(len(tokens) - len(then) - 1, 0),)})

    def _word(self, prompt: tuple[int, ...], text: str) -> TokenPair:
        """The first word is enough to tell spellings apart."""
        tokens = self.vocabulary.continuation(re.sub(r"(?s)(?<=\S)\s.*", "", text)[:16])
        return self._probe(prompt, tokens[:-1], tokens[-1:])

    def _first_token(self, prompt: tuple[int, ...], pair: Pair, spellings: Spellings) -> TokenPair:
        if uses_ids(pair, spellings):
            ids = (token for answer in pair.right if (token := token_id(answer)) is not None)
            return self._probe(prompt, (), [token for token in ids if token < self.vocabulary.size])
        answers = [self.vocabulary.continuation(written(pair, answer, spellings)[:16]) for answer in pair.right]
        # A bare space says nothing about the answer that follows it.
        skip = int(all(len(tokens) > 1 and self.vocabulary.text(tokens[0]) == " " for tokens in answers))
        return self._probe(
            prompt, answers[0][:skip], sorted({t for tokens in answers for t in tokens[skip : skip + 1]})
        )

    def _compare(self, first: list[TokenPair], second: list[TokenPair]) -> Float[np.ndarray, " 2"]:
        """The mean log-probability of each of two readings."""
        return self.ask([*first, *second])["log_probability"].reshape(2, -1).mean(1) if first else np.zeros(2)

    def _likelier(self, examples: list[tuple[str, str]]) -> Spelling:
        sample = self._sample(examples)
        spaced, joined = self._compare(*([self._word(p, lead + tidy(a)) for p, a in sample] for lead in (" ", "")))
        return "space" if spaced >= joined else "no-space"

    def _are_ids(self, spellings: Spellings) -> bool:
        answers = (answer for pair in self.pairs if not pair.ids for answer in (*pair.right, *pair.wrong))
        if any(pair.ids for pair in self.pairs) or any(token_id(a) is None for a in answers if a.strip()):
            return False
        sample = self._sample([(pair.clean, pair) for pair in self.pairs if pair.answer.strip()])
        as_ids, as_text = self._compare(
            [self._first_token(prompt, pair, {ANY_ENDING: "ids"}) for prompt, pair in sample],
            [self._word(prompt, written(pair, pair.answer, spellings)) for prompt, pair in sample],
        )
        return bool(as_ids > max(as_text + math.log(ID_ODDS), math.log(NEVER)))


class ForeignIdsError(InputError):
    """The user can overrule this by choosing the spelling `ids`."""
