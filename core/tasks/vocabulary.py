"""A model's tokenizer, without torch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ..errors import InputError
from ..models import ModelInfo

if TYPE_CHECKING:
    from tokenizers import Encoding


class InexpressibleError(InputError):
    """A built-in task cannot be written in this model's tokens."""


class Vocabulary:
    def __init__(self, model: ModelInfo) -> None:
        from tokenizers import Tokenizer

        self.model = model
        path = model.folder / "tokenizer.json"
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower.
            raise InputError(f"The tokenizer of {model.title} cannot be read: {error}") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._anchor = self.encode("a").ids
        self.continuation = lru_cache(maxsize=100_000)(self._continuation)
        self.text = lru_cache(maxsize=200_000)(self._text)

    def encode(self, text: str) -> Encoding:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _continuation(self, text: str) -> tuple[int, ...]:
        """The tokens of text that follows other text; some tokenizers put a space before a lone word."""
        anchor = "a" if text.startswith(" ") else "a\n"
        return tuple(self.encode(anchor + text).ids[len(self.encode(anchor).ids) :])

    def _text(self, token: int) -> str:
        return str(self._tokenizer.decode([*self._anchor, token], skip_special_tokens=False)).removeprefix("a")

    def spell(self, prompt: Sequence[int]) -> list[str]:
        """Each token's text, where a character that spans tokens goes to the last of them."""
        from tokenizers.decoders import DecodeStream

        stream = DecodeStream(skip_special_tokens=False)
        return [stream.step(self._tokenizer, token) or "" for token in prompt]

    def single_tokens(self, words: Iterable[str]) -> list[str]:
        """The words that are one token after a space."""
        return [word for word in words if len(self.continuation(f" {word}")) == 1]

    def require(self, enough: bool, task: str, reason: str) -> None:
        if not enough:
            raise InexpressibleError(f"The tokenizer of {self.model.title} cannot express {task}: {reason}.")


@lru_cache(maxsize=4)
def vocabulary_of(model: ModelInfo) -> Vocabulary:
    return Vocabulary(model)
