"""Greater-Than (Hanna et al., 2023; paper appendix H): end a span of years after it began."""

from __future__ import annotations

import random
from collections.abc import Iterator

from .pairs import Pair, Task, distinct, fill
from .vocabulary import Vocabulary

EVENTS = """
war siege reign dynasty famine drought voyage expedition rebellion conflict alliance truce feud trial occupation
campaign journey construction marriage dispute plague migration blockade crisis revolt partnership exile project
""".split()
TEMPLATE = "The {event} lasted from the year {XX}{YY} to the year {XX}"
TWO_DIGITS = [f"{number:02}" for number in range(100)]


def generate(vocabulary: Vocabulary, seed: int) -> Iterator[Pair]:
    def splits(century: str, year: str) -> bool:
        return [vocabulary.text(t) for t in vocabulary.continuation(f" {century}{year}")] == [f" {century}", year]

    centuries = [century for century in map(str, range(10, 19)) if splits(century, "01")]
    years = [(century, year) for century in centuries for year in range(2, 99) if splits(century, TWO_DIGITS[year])]
    whole = all(len(vocabulary.continuation(year)) == 1 for year in TWO_DIGITS)
    vocabulary.require(bool(years) and whole, "Greater-Than", "it does not split years into two two-digit tokens")
    rng = random.Random(seed)

    def draw() -> Pair:
        century, year = rng.choice(years)
        words = {"event": rng.choice(EVENTS), "XX": century, "YY": TWO_DIGITS[year]}
        clean, ends = fill(TEMPLATE, words)
        return Pair(
            clean=clean,
            corrupted=fill(TEMPLATE, words | {"YY": "01"})[0],
            answer=TWO_DIGITS[year + 1],
            corrupted_answer=TWO_DIGITS[year],
            also_right=tuple(TWO_DIGITS[year + 2 :]),
            also_wrong=tuple(TWO_DIGITS[:year]),
            marks={"EVENT": tuple(ends["event"]), "XX": (ends["XX"][0],), "YY": tuple(ends["YY"])},
            tags={"century": f"{century}00s", "decade": f"{year // 10}0s"},
        )

    return distinct(draw)


GREATER_THAN = Task(
    key="greater-than",
    title="Greater-Than",
    about="A span of years should end after it began (YY). The corrupted prompt starts in year 01, and both runs "
    "are scored as the probability of years later than the clean start, minus that of the other years.",
    generate=generate,
    size=200,
    positions={
        "EVENT": "the thing that lasted",
        "XX": "the start year's century",
        "YY": "the start year's last two digits",
    },
    metric="probability difference",
    bos=True,
    population="years and events, in this one sentence",
    spelling=(("digit", "no-space"),),
)
