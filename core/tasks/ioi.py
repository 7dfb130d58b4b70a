"""Indirect Object Identification (Wang et al., 2022): name the person who was mentioned only once."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial

from .pairs import Pair, Task, distinct, fill
from .vocabulary import Vocabulary

NAMES = """
Aaron Adam Alan Alice Amy Andrew Anna Arthur Barbara Ben Brian Carl Carol Charles Chris Claire Daniel David Diana
Edward Ellen Emily Emma Eric Frank George Hannah Harry Helen Henry Ian Jack Jacob James Jane Jason Jennifer Jessica
John Joseph Julia Karen Kate Kevin Laura Linda Lisa Louis Lucy Luke Maria Martin Mary Matthew Michael Nancy Nathan
Nick Oliver Patrick Paul Peter Rachel Rebecca Richard Robert Ruth Ryan Sam Sarah Scott Simon Sophie Steven Susan
Thomas Tim Victor Walter William
""".split()
PLACES = "library market station office museum beach garden airport hotel park bakery school".split()
THINGS = "book key letter ticket drink camera ring map coat snack gift pen".split()
TEMPLATES = (
    "When {A} and {B} arrived at the {place}, {S2} gave a {thing} to",
    "After {A} and {B} left the {place}, {S2} handed a {thing} to",
    "While {A} and {B} were waiting at the {place}, {S2} passed a {thing} to",
    "Once {A} and {B} had reached the {place}, {S2} offered a {thing} to",
    "As {A} and {B} walked through the {place}, {S2} showed a {thing} to",
    "Before {A} and {B} went into the {place}, {S2} lent a {thing} to",
    "Yesterday, {A} and {B} met at the {place}. {S2} gave a {thing} to",
    "Later, {A} and {B} stopped by the {place}. {S2} handed a {thing} to",
    "On Monday, {A} and {B} drove to the {place}. {S2} brought a {thing} to",
    "That morning, {A} and {B} were talking in the {place}. {S2} passed a {thing} to",
    "Last week, {A} and {B} spent a day at the {place}, and {S2} gave a {thing} to",
    "At noon, {A} and {B} sat down near the {place}, and {S2} offered a {thing} to",
    "When {A} and {B} found a {thing} at the {place}, {S2} decided to give it to",
    "After {A} and {B} bought a {thing} near the {place}, {S2} wanted to hand it to",
    "Since {A} and {B} were both at the {place}, {S2} returned the {thing} to",
    "Then, {A} and {B} came back from the {place}. {S2} sent a {thing} to",
)


def generate(vocabulary: Vocabulary, seed: int, new_names: bool) -> Iterator[Pair]:
    names = vocabulary.single_tokens(NAMES)
    vocabulary.require(len(names) >= 5, "IOI", "fewer than five of its names are single tokens")
    rng = random.Random(seed)

    def draw() -> Pair:
        io, subject, *strangers = rng.sample(names, 5)
        number, io_first = rng.randrange(len(TEMPLATES)), rng.random() < 0.5
        first, second = (io, subject) if io_first else (subject, io)
        words = {"A": first, "B": second, "S2": subject, "place": rng.choice(PLACES), "thing": rng.choice(THINGS)}
        changed = dict(zip(("A", "B", "S2"), strangers, strict=True)) if new_names else {"S2": io}
        clean, ends = fill(TEMPLATES[number], words)
        io_slot, subject_slot = "AB" if io_first else "BA"
        return Pair(
            clean=clean,
            corrupted=fill(TEMPLATES[number], words | changed)[0],
            answer=f" {io}",
            corrupted_answer=f" {subject}",
            marks={"IO": tuple(ends[io_slot]), "S1": tuple(ends[subject_slot]), "S2": tuple(ends["S2"])},
            tags={"answer slot": "1" if io_first else "2", "template": TEMPLATES[number]},
        )

    return distinct(draw)


POSITIONS = {
    "IO": "the name that is said once, which is the answer",
    "S1": "the first mention of the repeated name",
    "S2": "the second mention of the repeated name",
}
IOI = Task(
    key="ioi",
    title="IOI",
    about="Indirect Object Identification. Two people are named, one is named again (S2), and the model should "
    "go on with the other (IO). The corrupted prompt repeats the other name, so the answer flips.",
    generate=partial(generate, new_names=False),
    size=1000,
    positions=POSITIONS,
    watched=("S1",),
    population="these templates and names",
    earlier_corruption="The task 'IOI, new names' (ioi-abc) differs from the first name on.",
)
IOI_ABC = Task(
    key="ioi-abc",
    title="IOI, new names",
    about="IOI with the ABC corruption of Wang et al.: the corrupted prompt has three new names, and both runs "
    "are scored as the clean prompt's indirect object minus its subject.",
    generate=partial(generate, new_names=True),
    size=1000,
    positions=POSITIONS,
    watched=("S1",),
    population="these templates and names",
    variant_of=IOI.key,
)
