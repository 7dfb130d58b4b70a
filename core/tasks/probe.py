"""The pairs on which heads are probed for what they can do, whatever task is being studied."""

from __future__ import annotations

import random
from collections.abc import Iterator

from .ioi import IOI
from .pairs import Pair, Task, distinct
from .vocabulary import InexpressibleError, Vocabulary


def generate(vocabulary: Vocabulary, seed: int) -> Iterator[Pair]:
    """Wang et al. test copying on IOI's names. A tokenizer that splits those is tested on words of its own."""
    try:
        return IOI.generate(vocabulary, seed)
    except InexpressibleError:
        texts = (vocabulary.text(token).strip() for token in range(min(vocabulary.size, 20_000)))
        words = vocabulary.single_tokens(sorted({text.casefold(): text for text in texts if text.isalpha()}.values()))
    vocabulary.require(len(words) >= 3, "the probe of copying", "it has fewer than three words as single tokens")
    rng = random.Random(seed)

    def draw() -> Pair:
        opening, first, second = rng.sample(words, 3)
        start = f"{opening} {first}, {second},"
        return Pair(f"{start} {second},", f"{start} {first},", f" {first}", f" {second}")

    return distinct(draw)


PROBE = Task("probe", "the probe", "Two names or words, of which a head may copy one.", generate, size=25)
