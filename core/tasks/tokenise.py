"""From text to tokenised pairs. Every pair passes through here, so this is also the one validator."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ..errors import InputError
from ..models import ModelInfo
from . import answers
from .alignment import common_start
from .dataset import DIFF, END, RIGHT, WRONG, Dataset, TokenPair
from .pairs import KL, MAX_PAIRS, Pair, Task, last_mention, prompt_of
from .problems import BadRowsError, list_rows
from .prompts import Prompt, check_length, encode_prompt
from .spelling import Ask, Speller, describe
from .vocabulary import Vocabulary, vocabulary_of

# In a longer list of answers, such as every later year, a word that is also in the prompt is there by accident.
MOST_MENTIONS = 32
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f\xa0\xad\u200b\u2060\ufeff]")


def text_pairs(task: Task, vocabulary: Vocabulary, n: int | None, seed: int) -> list[Pair]:
    """The first n pairs of a built-in task, or all of a user's, each with its number."""
    if n is not None and not 1 <= n <= MAX_PAIRS:
        raise InputError(f"The number of pairs must be from 1 to {MAX_PAIRS:,}, not {n:,}.")
    drawn = islice(task.generate(vocabulary, seed), (n or task.size) if task.built_in else None)
    pairs = list(drawn)
    if len({pair.row for pair in pairs} - {0}) == len(pairs):
        return pairs
    return [replace(pair, row=number) for number, pair in enumerate(pairs, start=1)]


def tokenise(model: ModelInfo, task: Task, n: int | None = None, seed: int = 0, ask: Ask | None = None) -> Dataset:
    """`ask` runs the model, which settles the spelling of a user's answers. A built-in task states its own."""
    vocabulary = vocabulary_of(model)
    source = text_pairs(task, vocabulary, n, seed)
    vocabulary.opening((), task.bos)  # A model with no BOS token is one error, not one for each row.
    spellings, doubt = dict(task.spelling), None
    # A typed pair stands in no row, and if its answers are ids, they are the model's own predictions.
    is_typed = [pair.row for pair in task.own_pairs or ()] == [0]
    if ask and not task.built_in and task.metric != KL and not (is_typed and source[0].ids):
        speller = Speller(task, source, vocabulary, ask)
        spellings = speller.choose()
        doubt = speller.doubt(spellings)
    pairs, scored, problems = [], {}, {}
    for pair in source:
        try:
            tokenised, scored[pair.row] = _tokenise_pair(pair, task, spellings, vocabulary)
            pairs.append(tokenised)
        except InputError as error:
            problems[pair.row] = str(error)
    if problems and is_typed:
        raise InputError(problems[1])
    if problems and not (task.skip_bad_rows and pairs):
        raise BadRowsError(problems, len(source))
    if not pairs:
        raise InputError(f"{task.title} has no pairs.")
    dataset = with_texts(task, pairs, vocabulary)
    if task.built_in:
        return dataset
    notes = (*describe(spellings, task), *_notes(source, pairs, scored, problems))
    return replace(dataset, notes=notes, spelling=spellings, doubt=doubt)


def _tokenise_pair(
    pair: Pair, task: Task, spellings: answers.Spellings, vocabulary: Vocabulary
) -> tuple[TokenPair, answers.Scored]:
    if pair.fault:
        raise InputError(pair.fault)
    prompt = encode_prompt(prompt_of(pair.clean), "clean prompt", task.bos, vocabulary)
    twin = encode_prompt(prompt_of(pair.corrupted), "corrupted prompt", task.bos, vocabulary)
    # A lone prompt, which has only predictions and attention, is its own twin.
    if prompt.tokens == twin.tokens and (task.metric, task.size) != (KL, 1):
        raise InputError("The prompts are identical, so there is nothing to patch.")
    scored = answers.NONE if task.metric == KL else answers.score(pair, spellings, vocabulary)
    clean, corrupted = prompt.tokens + scored.shared, twin.tokens + scored.shared
    check_length(max(len(clean), len(corrupted)), "prompt, with the start that its answers share,", vocabulary)

    right, wrong = pair.right, pair.wrong
    if answers.uses_ids(pair, spellings) or task.metric == KL:
        right, wrong = (tuple(map(vocabulary.text, side)) for side in (scored.right, scored.wrong))
    if len(right) + len(wrong) > MOST_MENTIONS:
        right, wrong = right[:1], wrong[:1]
    others = answers.other_options(pair, right)
    positions = {name: prompt.tokens_at(offsets) for name, offsets in pair.marks.items()}
    positions |= {name: (prompt.numbered(name, number),) for name, number in pair.token_marks.items()}
    positions[RIGHT] = _mentions(prompt, right, scored, vocabulary)
    positions[WRONG] = _mentions(prompt, others or [word for word in wrong if word not in right], scored, vocabulary)
    positions[DIFF], positions[END] = (common_start(clean, corrupted),), (len(clean) - 1,)
    named = {name: indices for name, indices in positions.items() if indices}
    tokens = clean, corrupted, scored.right, scored.wrong, scored.options
    return TokenPair(*tokens, metric=task.metric, positions=named, tags=pair.tags, row=pair.row), scored


def _mentions(prompt: Prompt, words: Sequence[str], scored: answers.Scored, vocabulary: Vocabulary) -> tuple[int, ...]:
    """In each word's last mention, the token that stands where the scored one does in the answer."""
    shared = sum(bool(vocabulary.text(token).strip()) for token in scored.shared)
    found = set()
    for span in filter(None, (last_mention(prompt.text, word) for word in words)):
        if start := prompt.tokens_at(span[:1]):
            after = prompt.tokens_at([span.stop]) or (len(prompt.tokens),)
            found.add(max(start[0], min(start[0] + shared, after[0] - 1)))
    return tuple(sorted(found))


def with_texts(task: Task, pairs: Sequence[TokenPair], vocabulary: Vocabulary) -> Dataset:
    used = {token for p in pairs for token in (*p.clean, *p.corrupted, *p.right, *p.wrong, *p.options)}
    texts = {token: vocabulary.text(token) for token in sorted(used)}
    partial = {token for token, text in texts.items() if "\ufffd" in text}
    prompts = (prompt for pair in pairs for prompt in (pair.clean, pair.corrupted))
    spelled = {prompt: vocabulary.spell(prompt) for prompt in prompts if not partial.isdisjoint(prompt)}
    # A token that is only part of a character is shown as the tokenizer writes it.
    texts |= {token: vocabulary.piece(token) for token in partial}
    return Dataset(vocabulary.model, task, tuple(pairs), texts, spelled=spelled)


def _notes(
    source: list[Pair], pairs: list[TokenPair], scored: dict[int, answers.Scored], problems: dict[int, str]
) -> Iterator[str]:
    first_rows: dict[str, int] = {}
    remarks = {
        "Left out because they cannot be used": list(problems),
        "Duplicates of earlier rows, which count in means and do not narrow intervals": [
            p.row for p in pairs if first_rows.setdefault(p.key, p.row) != p.row
        ],
        "Only one of the prompts starts with a space": [
            p.row for p in source if p.row in scored and p.clean.startswith(" ") != p.corrupted.startswith(" ")
        ],
        "A prompt holds a character that cannot be seen, and is run with it": [
            p.row
            for p in source
            if p.row in scored and _UNSEEN.search(f"{prompt_of(p.clean)} {prompt_of(p.corrupted)}")
        ],
        "The prompts differ in length, and are aligned": [p.row for p in pairs if len(p.clean) != len(p.corrupted)],
        "The answers start alike, so that start joins both prompts": [r for r, s in scored.items() if s.shared],
        "An answer goes on after the token that is scored": [row for row, found in scored.items() if found.goes_on],
    }
    return (f"{remark}: {list_rows(rows)}." for remark, rows in remarks.items() if rows)
