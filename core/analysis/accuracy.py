"""How well the model does a task, and where it goes wrong."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
import pandas as pd

from ..measurements import Result
from ..tasks.dataset import Dataset
from . import stats

ESTIMATE = ["value", "low", "high"]


def accuracy(result: Result) -> stats.Estimate:
    """How often the top token of the whole vocabulary is right, in percent."""
    return stats.percent(result["correct"], result.dataset.prompt_units)


def metric(result: Result, name: str = "metric") -> stats.Estimate:
    return stats.mean(result[name], result.dataset.units)


def scores(result: Result) -> tuple[stats.Estimate, stats.Estimate, stats.Estimate]:
    """Accuracy, and the metric on the clean and on the corrupted prompts."""
    return accuracy(result), metric(result), metric(result, "corrupted_metric")


def preference(result: Result) -> stats.Estimate:
    """How often the answer outscores the corrupted answer, in percent."""
    return stats.percent(result["metric"] > 0, result.dataset.units)


def among_options(result: Result) -> stats.Estimate:
    hits = [
        token in (*pair.right, *pair.rivals)
        for token, pair in zip(result["top"][:, 0], result.dataset.pairs, strict=True)
    ]
    return stats.percent(np.array(hits), result.dataset.prompt_units)


def tag_names(dataset: Dataset) -> list[str]:
    return [name for name in dataset.pairs[0].tags if all(name in pair.tags for pair in dataset.pairs)]


def by_tag(result: Result, tag: str) -> pd.DataFrame:
    """Accuracy for each value of a tag, such as the answer's slot."""
    values = pd.Series([pair.tags[tag] for pair in result.dataset.pairs])
    rows = [
        (value, len(chosen), *astuple(stats.percent(result["correct"][chosen], result.dataset.prompt_units[chosen])))
        for value, chosen in values.groupby(values).indices.items()
    ]
    return pd.DataFrame(rows, columns=["label", "pairs", *ESTIMATE])


def pair_table(result: Result) -> pd.DataFrame:
    dataset = result.dataset
    pairs = dataset.pairs
    return pd.DataFrame(
        {
            "pair": [pair.row for pair in pairs],
            "correct": result["correct"],
            "answer": [dataset.answers(pair.right) for pair in pairs],
            "prediction": result["top_text"][:, 0],
            dataset.task.metric: result["metric"],
            **{f"tag: {tag}": [pair.tags[tag] for pair in pairs] for tag in tag_names(dataset) if tag != "template"},
            "prompt": [dataset.text(pair.clean) for pair in pairs],
        }
    )


def predictions(result: Result, prefix: str = "") -> pd.DataFrame:
    """The first pair's top tokens; with the prefix `corrupted_`, after its corrupted prompt."""
    pair = result.dataset.pairs[0]
    kinds = dict.fromkeys(pair.wrong, "corrupted answer") | dict.fromkeys(pair.right, "answer")
    return pd.DataFrame(
        {
            "label": list(map(repr, result[f"{prefix}top_text"][0].tolist())),
            "value": 100 * result[f"{prefix}top_probability"][0].astype(float),
            "series": [kinds.get(token, "other") for token in result[f"{prefix}top"][0].tolist()],
        }
    )


def estimates(named: dict[str, stats.Estimate]) -> pd.DataFrame:
    return pd.DataFrame([(name, *astuple(e)) for name, e in named.items()], columns=["label", *ESTIMATE])
