"""The ways to score a prediction, and what an effect of 100% means under each."""

from __future__ import annotations

from ..errors import InputError
from ..tasks.dataset import Dataset
from ..tasks.pairs import KL

# What the whole gap between the clean and the corrupted run is, under each metric.
METRICS = {
    "logit difference": "the answer's whole lead over the corrupted answer that the corruption takes away",
    "probability": "all the probability that the answer loses in the corrupted run",
    "log-probability": "the whole fall in the logarithm of the answer's probability",
    "probability difference": "the whole fall in the answer's probability minus the corrupted answer's",
    KL: "the whole divergence of the corrupted run's prediction from the clean run's, over all tokens",
}


def read_metric(name: str | None) -> str | None:
    """A metric in its one spelling. None stands for the task's own."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalpha, text.lower()))

    found = [metric for metric in METRICS if letters(metric) == letters(name or "")]
    if name and not found:
        raise InputError(f"Unknown metric '{name[:40]}'. The metrics are {', '.join(METRICS)}.")
    return found[0] if found else None


def require_answers(dataset: Dataset) -> None:
    if dataset.task.metric == KL:
        raise InputError(f"{dataset.task.title} has no answers, so it can only be patched, with {KL} as the metric.")
