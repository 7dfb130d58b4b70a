"""One prompt as tokens, and the tokens that its characters fall in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import InputError
from .pairs import MAX_CHARACTERS
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenizers import Encoding

MAX_TOKENS = 512


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: tuple[int, ...]
    encoding: Encoding
    # How many tokens were put before the typed ones: one for an added BOS, or none.
    added: int

    def tokens_at(self, offsets: Iterable[int]) -> tuple[int, ...]:
        """The first token of each character."""
        found = (self.encoding.char_to_token(offset) for offset in offsets if 0 <= offset < len(self.text))
        return tuple(sorted({index + self.added for index in found if index is not None}))

    def numbered(self, name: str, number: int) -> int:
        """The index of a token that a file names by its number, which counts only what was typed."""
        typed = len(self.tokens) - self.added
        if not -typed <= number < typed:
            raise InputError(
                f"The position {name} is token {number}, and the clean prompt has tokens 0 to {typed - 1}."
            )
        return number % typed + self.added


def check_length(count: int, name: str, vocabulary: Vocabulary) -> None:
    if count > (limit := min(MAX_TOKENS, vocabulary.model.max_tokens)):
        raise InputError(f"The {name} has {count:,} tokens; the limit is {limit:,}.")


def encode_prompt(text: str, name: str, bos: bool | None, vocabulary: Vocabulary) -> Prompt:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The {name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    encoding = vocabulary.encode(text)
    if not text.strip() or not (typed := encoding.ids):
        raise InputError(f"The {name} is empty.")
    opening = vocabulary.opening(typed, bos)
    check_length(len(opening) + len(typed), name, vocabulary)
    return Prompt(text, (*opening, *typed), encoding, len(opening))
