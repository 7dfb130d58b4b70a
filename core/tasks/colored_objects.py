"""Colored Objects (paper 2.1, appendix G): name an object's colour, after one worked example."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import replace

from .pairs import Pair, Task, distinct
from .vocabulary import Vocabulary

COLOURS = "orange red purple blue black yellow brown green".split()
OBJECTS = """
pencil notebook pen cup plate jug mug puzzle textbook leash necklace bracelet bottle ball envelope lighter bowl
""".split()
SURFACES = ("table", "desk", "floor")
OPENINGS = ("I see", "you see", "there is")
_TEST_EXAMPLE = re.compile(
    r"A: (?P<label>\w+)\nQ: (?P<template>On the \w+, \w+ \w+) (?P<scene>[^.\n]+)\. "
    r"(?P<question>What (?P<color>color) is the (?P<object>\w+)\?)\nA: ?$"
)


def _example(rng: random.Random, colours: list[str], objects: list[str]) -> str:
    """A scene and its question, with {} where the asked object goes."""
    one, two, three = (f"{'an' if c[0] in 'aeiou' else 'a'} {c} {o}" for c, o in zip(colours, objects, strict=True))
    scene = f"On the {rng.choice(SURFACES)}, {rng.choice(OPENINGS)} {one}, {two}, and {three}."
    return f"Q: {scene} What color is the {{}}?\nA:"


def generate(vocabulary: Vocabulary, seed: int) -> Iterator[Pair]:
    colours = [colour for colour in COLOURS if len(vocabulary.single_tokens([colour, colour.title()])) == 2]
    objects = vocabulary.single_tokens(OBJECTS)
    vocabulary.require(
        min(len(colours), len(objects)) >= 6, "Colored Objects", "it needs six colours and six objects as single tokens"
    )
    rng = random.Random(seed)

    def draw() -> Pair | None:
        # Six of each: a repeat across the two examples would be a second duplicate signal.
        hues, things = rng.sample(colours, 6), rng.sample(objects, 6)
        shown = rng.randrange(3)
        worked = f"{_example(rng, hues[:3], things[:3]).format(things[shown])} {hues[shown].title()}\n"
        prompt = worked + _example(rng, hues[3:], things[3:])
        asked, other = rng.sample(range(3, 6), 2)
        answers = f" {hues[asked].title()}", f" {hues[other].title()}"
        return recognise(Pair(prompt.format(things[asked]), prompt.format(things[other]), *answers))

    return distinct(draw)


def recognise(pair: Pair) -> Pair | None:
    """The pair with this task's options, positions and tags, if it has this task's form."""
    match = _TEST_EXAMPLE.search(pair.clean)
    items = list(re.finditer(r"\ban? (\w+) (\w+)", match["scene"])) if match else []
    objects = [item[2] for item in items]
    if not match or match["object"] not in objects:
        return None
    slot = objects.index(match["object"])
    question = re.finditer(r"\w+|\?", match["question"])
    marks = {
        "LABEL": (match.start("label"),),
        "OBJ1": (match.start("scene") + items[slot].end(2) - 1,),
        "QUESTION": tuple(match.start("question") + word.start() for word in question),
        "COLOR": (match.start("color"),),
        "OBJ2": (match.end("object") - 1,),
    }
    tags = {"answer slot": str(slot + 1), "colour": items[slot][1], "template": match["template"]}
    options = pair.options or tuple(item[1].title() for item in items)
    return replace(pair, options=options, marks=marks | pair.marks, tags=tags | pair.tags)


COLORED_OBJECTS = Task(
    key="colored-objects",
    title="Colored Objects",
    about="After one worked example, the model should name the colour of one of three objects. The corrupted "
    "prompt asks about another of the three (OBJ2).",
    generate=generate,
    size=1000,
    recognise=recognise,
    population="these scenes, colours and objects",
    watched=("LABEL",),
    positions={
        "LABEL": "the answer of the worked example",
        "OBJ1": "the object asked about, in the list",
        "QUESTION": "all the tokens of the last question",
        "COLOR": "the word “color” in that question",
        "OBJ2": "the object in that question",
    },
)
