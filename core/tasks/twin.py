"""A pair seen from its corrupted prompt, which is the one that denoising runs."""

from __future__ import annotations

from dataclasses import dataclass, field

from .dataset import EVERYWHERE, TokenPair


@dataclass(frozen=True)
class Twin(TokenPair):
    """The prompts change places and the answers do not. A position is where its tokens' partners are."""

    original: TokenPair = field(default=TokenPair((), ()))

    @property
    def diff(self) -> int:
        return self.original.diff

    def find(self, position: str) -> tuple[int, ...]:
        if position == EVERYWHERE:
            return super().find(position)
        return tuple(sorted({self.original.partners[index] for index in self.original.find(position)}))


def twin_of(pair: TokenPair) -> TokenPair:
    if isinstance(pair, Twin):
        return pair.original
    return Twin(pair.corrupted, pair.clean, pair.right, pair.wrong, pair.options, pair.metric, original=pair)
