"""From text to tokenised pairs. Every pair passes through here, so this is also the one validator."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from ..errors import InputError
from ..models import ModelInfo
from .dataset import DIFF, END, RIGHT, WRONG, Dataset, TokenPair
from .own import own_task
from .pairs import MAX_CHARACTERS, MAX_PAIRS, Pair, Task, tidy
from .vocabulary import Vocabulary, vocabulary_of

if TYPE_CHECKING:
    from tokenizers import Encoding

MAX_TOKENS = 512


class BadRowsError(InputError):
    """Lists every row that cannot be used, with its cause."""

    def __init__(self, problems: dict[int, str], total: int) -> None:
        listed = "\n".join(f"Row {row}: {cause}" for row, cause in problems.items())
        super().__init__(f"{len(problems):,} of {total:,} rows cannot be used.\n{listed}")
        self.problems, self.total = problems, total


def tokenise(model: ModelInfo, task: Task, n: int | None = None, seed: int = 0) -> Dataset:
    """The first n pairs of a built-in task, or all of a user's."""
    if n is not None and not 1 <= n <= MAX_PAIRS:
        raise InputError(f"The number of pairs must be from 1 to {MAX_PAIRS:,}, not {n:,}.")
    vocabulary = vocabulary_of(model)
    source = list(islice(task.generate(vocabulary, seed), (n or task.size) if task.built_in else None))
    pairs, problems = [], {}
    for index, pair in enumerate(source, start=1):
        try:
            pairs.append(_tokenise_pair(pair, pair.row or index, task, vocabulary))
        except InputError as error:
            problems[pair.row or index] = str(error)
    if problems and not (task.skip_bad_rows and pairs):
        raise BadRowsError(problems, len(source))
    if not pairs:
        raise InputError(f"{task.title} has no pairs.")
    return _dataset(task, pairs, vocabulary, tuple(_notes(source, pairs, problems, vocabulary)))


def tokenise_prompt(model: ModelInfo, prompt: str, bos: bool = False) -> Dataset:
    """One prompt with no partner and no answer, for looking at attention."""
    vocabulary = vocabulary_of(model)
    ids = _encode(tidy(prompt), "prompt", bos, vocabulary)[1]
    pair = TokenPair(ids, ids, positions={END: (len(ids) - 1,)}, row=1)
    return _dataset(own_task("Typed prompt", []), [pair], vocabulary, ())


def spaced(prompt: str, answer: str) -> str:
    """The answer as the model would go on to write it."""
    answer = unicodedata.normalize("NFC", answer).strip()
    last, first = prompt[-1], answer[0]
    # A straight quote opens after a space or a bracket, and closes after anything else.
    opens = unicodedata.category(last) in ("Ps", "Pi") or re.search(r"(^|[\s(\[{=:])[\"']$", prompt)
    punctuation = all(unicodedata.category(character).startswith("P") for character in answer)
    joined = (last.isdigit() and first.isdigit()) or punctuation or last == "\n" or opens
    return answer if joined else f" {answer}"


def _encode(text: str, name: str, bos: bool, vocabulary: Vocabulary) -> tuple[Encoding, tuple[int, ...]]:
    model = vocabulary.model
    if not text.strip():
        raise InputError(f"The {name} is empty.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The {name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    if bos and model.bos_token is None:
        raise InputError(f"{model.title} has no BOS token.")
    encoding = vocabulary.encode(text)
    ids = (model.bos_token or 0, *encoding.ids) if bos else tuple(encoding.ids)
    if len(ids) > (limit := min(MAX_TOKENS, model.max_tokens)):
        raise InputError(f"The {name} has {len(ids):,} tokens; the limit is {limit:,}.")
    return encoding, ids


def _tokenise_pair(pair: Pair, row: int, task: Task, vocabulary: Vocabulary) -> TokenPair:
    if pair.fault:
        raise InputError(pair.fault)
    prompt = tidy(pair.clean)
    encoding, clean = _encode(prompt, "clean prompt", task.bos, vocabulary)
    corrupted = _encode(tidy(pair.corrupted), "corrupted prompt", task.bos, vocabulary)[1]
    if len(clean) != len(corrupted):
        shown = ["|".join(vocabulary.spell(ids)).replace("\n", "\\n") for ids in (clean, corrupted)]
        raise InputError(
            f"The prompts must have the same number of tokens, but have {len(clean)} and {len(corrupted)}."
            f"\n  clean:     {shown[0]}\n  corrupted: {shown[1]}"
        )
    if clean == corrupted:
        raise InputError("The prompts are identical, so there is nothing to patch.")

    def scored(answer: str, name: str = "option") -> int:
        if not answer.strip():
            raise InputError(f"The {name} is empty.")
        if len(answer) > MAX_CHARACTERS:
            raise InputError(f"The {name} has {len(answer):,} characters; the limit is {MAX_CHARACTERS:,}.")
        return vocabulary.continuation(spaced(prompt, answer))[0]

    right, wrong = scored(pair.answer, "answer"), scored(pair.corrupted_answer, "corrupted answer")
    if right == wrong:
        raise InputError(f"Both answers start with the token '{vocabulary.text(right)}', so their scores are equal.")

    def tokens_at(offsets: Sequence[int]) -> tuple[int, ...]:
        found = (encoding.char_to_token(offset) if 0 <= offset < len(prompt) else None for offset in offsets)
        return tuple(sorted({index + task.bos for index in found if index is not None}))

    others = [option for option in pair.options if option.strip().casefold() != pair.answer.strip().casefold()]
    marks = {
        **pair.marks,
        RIGHT: _last_mentions(prompt, [pair.answer]),
        WRONG: _last_mentions(prompt, others or [pair.corrupted_answer]),
    }
    positions = {name: indices for name, offsets in marks.items() if (indices := tokens_at(offsets))}
    positions[DIFF] = (next(index for index, token in enumerate(clean) if token != corrupted[index]),)
    positions[END] = (len(clean) - 1,)
    return TokenPair(
        clean=clean,
        corrupted=corrupted,
        right=(right, *map(scored, pair.also_right)),
        wrong=(wrong, *map(scored, pair.also_wrong)),
        options=tuple(dict.fromkeys((right, wrong, *map(scored, others)))),
        metric=task.metric,
        positions=positions,
        tags=pair.tags,
        row=row,
    )


def _last_mentions(prompt: str, words: Sequence[str]) -> tuple[int, ...]:
    """Where each word's last mention starts; the first token is the one that is scored."""
    escaped = (re.escape(unicodedata.normalize("NFC", word).strip()) for word in words)
    mentions = (list(re.finditer(rf"(?<!\w){word}(?!\w)", prompt, re.IGNORECASE)) for word in escaped)
    return tuple(found[-1].start() for found in mentions if found)


def _dataset(task: Task, pairs: list[TokenPair], vocabulary: Vocabulary, notes: tuple[str, ...]) -> Dataset:
    used = {token for p in pairs for token in (*p.clean, *p.corrupted, *p.right, *p.wrong, *p.options)}
    texts = {token: vocabulary.text(token) for token in sorted(used)}
    partial = {token for token, text in texts.items() if "\ufffd" in text}
    prompts = (prompt for pair in pairs for prompt in (pair.clean, pair.corrupted))
    spelled = {prompt: vocabulary.spell(prompt) for prompt in prompts if not partial.isdisjoint(prompt)}
    return Dataset(vocabulary.model, task, tuple(pairs), texts, notes, spelled)


def _notes(
    source: list[Pair], pairs: list[TokenPair], problems: dict[int, str], vocabulary: Vocabulary
) -> Iterator[str]:
    if problems:
        yield f"Left out because they cannot be used: {_rows(list(problems))}."
    first_rows: dict[str, int] = {}
    if repeats := [pair.row for pair in pairs if first_rows.setdefault(pair.key, pair.row) != pair.row]:
        yield f"Duplicates of earlier rows, which count again and narrow the intervals: {_rows(repeats)}."
    if long := [
        row
        for index, pair in enumerate(source, start=1)
        if (row := pair.row or index) not in problems
        and any(
            len(vocabulary.continuation(spaced(tidy(pair.clean), a))) > 1 for a in (pair.answer, pair.corrupted_answer)
        )
    ]:
        yield f"An answer of several tokens is scored by its first: {_rows(long)}."


def _rows(rows: list[int], most: int = 20) -> str:
    rest = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:most]))}{rest}"
