"""What a head attends to and what it writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..graph import Node
from ..measurements import Observe, Patterns, Promote, Request, Result
from ..study import Study
from ..tasks.dataset import DIFF, END, RIGHT, WRONG, Dataset, TokenPair
from . import stats
from .accuracy import ESTIMATE
from .words import token_list

CARD_PAIRS = 100
PROMOTION_PAIRS = 5
CLEAR_TREND = 0.3
# With fewer distinct prompts, a correlation of that size comes by chance more often than not.
TREND_PROMPTS = 10
FIRST = "first token"
# Up to this length every layer's attention is kept at once, so that changing the head computes nothing.
SHORT_PROMPT = 80


def observed(study: Study, position: str = END) -> Result:
    return study.at_most(CARD_PAIRS).get(Observe(position))


def attention_to(result: Result, keys: Callable[[TokenPair], Sequence[int]]) -> Float[np.ndarray, "pair head"]:
    """Each head's attention, summed over the tokens that `keys` picks in each pair."""
    rows = zip(result["attention"], result.dataset.pairs, strict=True)
    return np.stack([attention[:, list(keys(pair))].sum(-1, dtype=np.float32) for attention, pair in rows])


def candidates(pair: TokenPair) -> tuple[int, ...]:
    """The tokens that an answer could be taken from: every use of the options' words."""
    words = {pair.clean[index] for index in pair.find(RIGHT) + pair.find(WRONG)}
    return tuple(index for index, token in enumerate(pair.clean) if token in words)


def attention_by_position(result: Result, head: str) -> pd.DataFrame:
    dataset = result.dataset
    labels = {"0": FIRST} | dataset.position_labels
    rows = result.of("attention", head).astype(float)
    shares = [
        [row[list(pair.find(name))].sum() for name in labels] for row, pair in zip(rows, dataset.pairs, strict=True)
    ]
    table = pd.DataFrame(stats.means(100 * np.array(shares), dataset.prompt_units).T, columns=ESTIMATE)
    return table.assign(label=list(labels.values()))


def attention_by_token(result: Result, head: str) -> pd.DataFrame:
    """Mean attention to each token of the commonest layout of prompt, and the number of pairs behind each mean.

    A named token is found by its name in every pair. Any other is comparable only among prompts of that layout.
    """
    dataset, attention = result.dataset, 100 * result.of("attention", head).astype(float)
    layouts = [(len(pair.clean), *map(pair.find, dataset.position_names)) for pair in dataset.pairs]
    commonest = Counter(layouts).most_common(1)[0][0]
    alike = [index for index, layout in enumerate(layouts) if layout == commonest]
    example = dataset.pairs[alike[0]]
    names = {example.find(name)[0]: name for name in reversed(dataset.single_positions)}
    rows = []
    for index, token in enumerate(example.clean):
        name = names.get(index)
        found = list(enumerate(dataset.locate_one(name))) if name else [(row, index) for row in alike]
        varies = any(dataset.pairs[row].clean[at] != token for row, at in found)
        label = f"[{name or dataset.texts[token].strip()}]" if varies else dataset.texts[token]
        rows.append((index, label, np.mean([attention[row, at] for row, at in found]), len(found)))
    return pd.DataFrame(rows, columns=["index", "token", "attention", "pairs"])


def attention_and_writing(result: Result, head: str) -> pd.DataFrame:
    """One row for each pair and each token that an answer could come from, or that was asked about."""
    dataset, looks, writes = result.dataset, result.of("attention", head), result.of("writes", head)
    names = (DIFF, *dataset.task.watched, *((WRONG, RIGHT) if dataset.mentions_answers else ()))
    rows = []
    for number, pair in enumerate(dataset.pairs):
        named = {token: name for name in names for token in pair.find(name)}
        for token, name in named.items():
            amounts = 100 * float(looks[number, token]), float(writes[number, pair.marked.index(token)])
            rows.append((pair.row, name, dataset.texts[pair.clean[token]], *amounts))
    table = pd.DataFrame(rows, columns=["pair", "position", "token", "attention", "writes"])
    return table.replace({"position": {DIFF: dataset.own_name(DIFF)}})


def writing_trend(table: pd.DataFrame) -> float:
    """Pearson's r between attention to a token and writing towards it; 0 where either never varies."""
    varies = len(table) > 2 and table["attention"].std() > 0 and table["writes"].std() > 0
    return float(table["attention"].corr(table["writes"])) if varies else 0.0


def attention_by_word(result: Result, head: str, count: int = 8) -> tuple[pd.DataFrame, int]:
    """Mean attention to each candidate word, or else to each changed token, for the most attended ones; and the
    number of pairs that those come from. It shows a head that favours a word."""
    table, dataset = attention_and_writing(result, head), result.dataset
    table = table[table["position"].isin([RIGHT, WRONG] if dataset.mentions_answers else [dataset.own_name(DIFF)])]
    units = dict(zip((pair.row for pair in dataset.pairs), dataset.prompt_units, strict=True))
    rows = [
        (word, len(group), *astuple(stats.mean(group["attention"].to_numpy(), group["pair"].map(units).to_numpy())))
        for word, group in table.groupby("token")
    ]
    words = pd.DataFrame(rows, columns=["label", "mentions", *ESTIMATE])
    words[ESTIMATE] = words[ESTIMATE].clip(0, 100)
    # A word that is seen once or twice says more about its pair than about itself.
    often = words[words["mentions"] >= 4]
    shown = (often if len(often) >= min(count, len(words)) / 2 else words).nlargest(count, "value")
    return shown, table.loc[table["token"].isin(shown["label"]), "pair"].nunique()


def promoted_tokens(study: Study, head: str) -> pd.DataFrame:
    result = study.at_most(CARD_PAIRS).at_most(PROMOTION_PAIRS).get(Promote())
    dataset = result.dataset
    lists = {
        verb: list(map(token_list, result.of(name, head)))
        for verb, name in (("promotes", "promoted"), ("demotes", "demoted"))
    }
    return pd.DataFrame({"answer": [dataset.answers(pair.right) for pair in dataset.pairs], **lists})


def attention_pattern(study: Study, prompt: Dataset, head: str) -> tuple[list[str], Float[np.ndarray, "query key"]]:
    """The first prompt's tokens, and the head's attention among them."""
    index, tokens = study.model.graph.head_index(head), prompt.pairs[0].clean
    layer = None if len(tokens) <= SHORT_PROMPT else Node(head).layer
    (result,) = study.lab.results([Request(Patterns(layer), prompt.first(1))])
    patterns = result["attention"][0]
    return prompt.prompt_tokens(tokens), patterns[index % len(patterns), : len(tokens), : len(tokens)].astype(float)
