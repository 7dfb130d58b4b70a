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
        model.require_unchanged()
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.size: int = self._tokenizer.get_vocab_size()
        self._anchor = self.encode("a").ids
        framed = self._tokenizer.encode("a", add_special_tokens=True)
        self._adds_bos = bool(framed.special_tokens_mask[0])
        self._bos = framed.ids[0] if self._adds_bos else model.bos_token
        self.continuation = lru_cache(maxsize=100_000)(self._continuation)
        self.text = lru_cache(maxsize=200_000)(self._text)

    def encode(self, text: str) -> Encoding:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def _continuation(self, text: str) -> tuple[int, ...]:
        """The tokens of text that follows other text; some tokenizers put a space before a lone word."""
        # The first anchor that does not merge with the text.
        for anchor in ("a",) if text.startswith(" ") else ("a\n", "a", "a1", "a."):
            start, whole = self.encode(anchor).ids, self.encode(anchor + text).ids
            if whole[: len(start)] == start:
                return tuple(whole[len(start) :])
        return tuple(self.encode(text).ids)

    def opening(self, tokens: Sequence[int], bos: bool | None) -> tuple[int, ...]:
        """What goes before a prompt's tokens: the BOS token if it is wanted and was not typed, or nothing."""
        if not (self._adds_bos if bos is None else bos):
            return ()
        if self._bos is None:
            raise InputError(f"{self.model.title} has no BOS token.")
        return () if tokens and tokens[0] == self._bos else (self._bos,)

    def _text(self, token: int) -> str:
        return str(self._tokenizer.decode([*self._anchor, token], skip_special_tokens=False)).removeprefix("a")

    def piece(self, token: int) -> str:
        return f"⟨part {self._tokenizer.id_to_token(token)}⟩"

    def spell(self, prompt: Sequence[int]) -> list[str]:
        """Each token's text, where a character that spans tokens goes to the last of them."""
        from tokenizers.decoders import DecodeStream

        stream = DecodeStream(skip_special_tokens=False)
        # After an anchor, so that a tokenizer that drops a text's first space keeps this one's.
        return [stream.step(self._tokenizer, token) or "" for token in (*self._anchor, *prompt)][len(self._anchor) :]

    def single_tokens(self, words: Iterable[str]) -> list[str]:
        """The words that are one token after a space."""
        return [word for word in words if len(self.continuation(f" {word}")) == 1]

    def require(self, enough: bool, task: str, reason: str) -> None:
        if not enough:
            raise InexpressibleError(f"The tokenizer of {self.model.title} cannot express {task}: {reason}.")


@lru_cache(maxsize=4)
def vocabulary_of(model: ModelInfo) -> Vocabulary:
    return Vocabulary(model)
