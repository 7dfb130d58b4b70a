"""What a head attends to and what it writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..graph import Node
from ..measurements import Observe, Patterns, Promote, Request, Result
from ..study import Study
from ..tasks.dataset import DIFF, END, RIGHT, WRONG, Dataset, TokenPair
from . import stats
from .accuracy import ESTIMATE

CARD_PAIRS = 100
PROMOTION_PAIRS = 5
CLEAR_TREND = 0.3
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
    """The tokens that an answer could be taken from: the options' mentions, or else what the corruption changes."""
    words = {pair.clean[index] for index in pair.find(RIGHT) + pair.find(WRONG)}
    return tuple(index for index, token in enumerate(pair.clean) if token in words) or pair.find(DIFF)


def _position_labels(dataset: Dataset) -> dict[str, str]:
    """One label for each distinct position, by its name: `S2 = WRONG = DIFF`."""
    names: dict[tuple[tuple[int, ...], ...], list[str]] = {}
    for name in dataset.position_names:
        names.setdefault(tuple(dataset.locate(name)), []).append(name)
    return {same[0]: " = ".join(same) for same in names.values()}


def attention_by_position(result: Result, head: str) -> pd.DataFrame:
    dataset = result.dataset
    labels = {"0": FIRST} | _position_labels(dataset)
    rows = result.of("attention", head).astype(float)
    shares = [
        [row[list(pair.find(name))].sum() for name in labels] for row, pair in zip(rows, dataset.pairs, strict=True)
    ]
    table = pd.DataFrame(stats.means(100 * np.array(shares), dataset.clusters).T, columns=ESTIMATE)
    return table.assign(label=list(labels.values()))


def attention_by_token(result: Result, head: str) -> tuple[pd.DataFrame, int]:
    """Mean attention to every token, over the prompts of the commonest layout, and how many those are."""
    dataset = result.dataset
    layouts = [(len(pair.clean), pair.diff, candidates(pair)[0]) for pair in dataset.pairs]
    commonest = Counter(layouts).most_common(1)[0][0]
    chosen, length = [index for index, layout in enumerate(layouts) if layout == commonest], commonest[0]
    aligned = dataset.select(chosen)
    attention = result.of("attention", head)[chosen, :length]
    names = {
        aligned.pairs[0].find(name)[0]: name
        for name in reversed(aligned.single_positions)
        if len(set(aligned.locate(name))) == 1
    }

    def label(index: int) -> str:
        tokens = {pair.clean[index] for pair in aligned.pairs}
        example = dataset.texts[aligned.pairs[0].clean[index]]
        return example if len(tokens) == 1 else f"[{names.get(index, example.strip())}]"

    table = {
        "index": range(length),
        "token": list(map(label, range(length))),
        "attention": 100 * attention.mean(0, dtype=float),
    }
    return pd.DataFrame(table), len(aligned)


def attention_and_writing(result: Result, head: str) -> pd.DataFrame:
    """One row for each pair and each token that an answer could come from, or that was asked about."""
    dataset, looks, writes = result.dataset, result.of("attention", head), result.of("writes", head)
    rows = []
    for number, pair in enumerate(dataset.pairs):
        named = {token: name for name in (DIFF, *dataset.task.watched, WRONG, RIGHT) for token in pair.find(name)}
        for token, name in named.items():
            amounts = 100 * float(looks[number, token]), float(writes[number, pair.marked.index(token)])
            rows.append((pair.row, name, dataset.texts[pair.clean[token]], *amounts))
    table = pd.DataFrame(rows, columns=["pair", "position", "token", "attention", "writes"])
    return table.replace({"position": {DIFF: dataset.own_name(DIFF)}})


def writing_trend(table: pd.DataFrame) -> float:
    """Pearson's r between attention to a token and writing towards it; 0 where either never varies."""
    varies = len(table) > 2 and table["attention"].std() > 0 and table["writes"].std() > 0
    return float(table["attention"].corr(table["writes"])) if varies else 0.0


def attention_by_word(result: Result, head: str, count: int = 8) -> pd.DataFrame:
    """Mean attention to each candidate word, for the most attended ones. It shows a head that favours a word."""
    table = attention_and_writing(result, head)
    options = table[table["position"].isin([RIGHT, WRONG])]
    rows = []
    for word, group in (table if options.empty else options).groupby("token"):
        estimate = stats.mean(group["attention"].to_numpy(), group["pair"].to_numpy())
        rows.append((word, len(group), estimate.value, estimate.low, estimate.high))
    words = pd.DataFrame(rows, columns=["label", "mentions", *ESTIMATE])
    words[ESTIMATE] = words[ESTIMATE].clip(0, 100)
    # A word that is seen once or twice says more about its pair than about itself.
    return words[words["mentions"] >= min(4, words["mentions"].max())].nlargest(count, "value")


def promoted_tokens(study: Study, head: str) -> pd.DataFrame:
    result = study.at_most(PROMOTION_PAIRS).get(Promote())
    dataset = result.dataset
    lists = {
        verb: [
            " · ".join(token.strip() or repr(token) for token in tokens.tolist()) for tokens in result.of(name, head)
        ]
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
