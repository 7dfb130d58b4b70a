"""One typed prompt, or a typed pair, as a task; and a pair as a template to fill with more words."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from string import ascii_lowercase

from .own import own_task
from .pairs import Pair, Task, prompt_of
from .template import Template

TITLE = "Quick Check"


@dataclass(frozen=True)
class Typed:
    """An answer that is left empty stands for what the model predicts."""

    prompt: str = ""
    twin: str = ""
    answer: str = ""
    twin_answer: str = ""


EXAMPLES = {
    "Who gets it?": Typed(
        "When Mary and John went to the store, John gave a drink to",
        "When Mary and John went to the store, Mary gave a drink to",
    ),
    "A fact": Typed(
        "Rome is the capital of Italy. Madrid is the capital of",
        "Rome is the capital of Italy. Berlin is the capital of",
    ),
    "He or she": Typed("The girl missed the bus because", "The boy missed the bus because"),
}


def prompt_task(prompt: str, bos: bool | None = None) -> Task:
    return own_task(TITLE, [Pair(prompt, prompt, "", "")], bos, answers=False)


def pair_task(pair: Pair) -> Task:
    return own_task(TITLE, [pair], answers=bool(pair.answer))


def to_template(typed: Typed) -> Template:
    """The words that differ become slots, and so do answers that the prompt mentions. Others follow their word."""
    prompts = [re.findall(r"\w+|\W", prompt_of(text)) for text in (typed.prompt, typed.twin)]
    answers = typed.answer.strip(), typed.twin_answer.strip()
    changes = SequenceMatcher(None, prompts[0], prompts[1], autojunk=False).get_opcodes()
    swaps = [
        (prompts[0][a], prompts[1][c]) for kind, a, b, c, d in changes if kind == "replace" and b - a == d - c == 1
    ]
    if len(prompts[0]) == len(prompts[1]):
        swaps = [(first, second) for first, second in zip(*prompts, strict=True) if first != second]
    is_mentioned = all(answer in prompts[0] for answer in answers)
    slots: dict[str, str] = {}
    lists: dict[str, list[str]] = {}
    names = ["word", *(f"word_{letter}" for letter in ascii_lowercase[1:])]
    for words in [answers] * is_mentioned + swaps:
        if names and words[0] != words[1] and all(word.isalnum() and word not in slots for word in words):
            lists[name := names.pop(0)] = list(words)
            slots |= {word: f"{{{name}{number}}}" for number, word in enumerate(words, start=1)}

    def form(words: list[str]) -> str:
        return "".join(slots.get(word, word.replace("{", "\\{")) for word in words)

    forms = [form(re.findall(r"\w+|\W", answer)) for answer in (typed.answer, typed.twin_answer)]
    if lists and not is_mentioned and all(answer.isalnum() and answer not in slots for answer in answers):
        lists["word"] = [f"{word}={answer}" for word, answer in zip(lists["word"], answers, strict=True)]
        forms = [text.replace(answers[n], f"{{word{n + 1}_partner}}") for n, text in enumerate(forms)]
    listed = "\n".join(f"{name}: {', '.join(entries)}" for name, entries in lists.items())
    return Template(form(prompts[0]), form(prompts[1]), forms[0], forms[1], listed)
