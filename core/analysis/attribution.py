"""Direct logit attribution: the logit difference as a sum over what each component writes at END."""

from __future__ import annotations

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..measurements import Result
from . import stats
from .accuracy import ESTIMATE
from .heads import head_index


def _by_layer(result: Result) -> Float[np.ndarray, "pair layer component"]:
    return result["parts"].reshape(len(result), result.dataset.model.layers, -1)


def of_heads(result: Result) -> Float[np.ndarray, "pair head"]:
    return _by_layer(result)[..., :-1].reshape(len(result), -1)


def of_head(result: Result, head: str) -> stats.Estimate:
    return stats.mean(of_heads(result)[:, head_index(result.dataset.model, head)], result.dataset.clusters)


def running_total(result: Result) -> Float[np.ndarray, "pair step"]:
    """The embedding's share, then the total after each attention layer and each MLP."""
    parts = _by_layer(result)
    steps = np.stack([parts[..., :-1].sum(-1) + result["bias"], parts[..., -1]], axis=-1).reshape(len(result), -1)
    return np.column_stack([result["start"], steps]).cumsum(1)


def cumulative(result: Result) -> pd.DataFrame:
    layers = range(result.dataset.model.layers)
    table = pd.DataFrame(stats.means(running_total(result), result.dataset.clusters).T, columns=ESTIMATE)
    names = ["embedding", *(f"{part} {layer}" for layer in layers for part in ("attention", "MLP"))]
    return table.assign(x=table.index / 2, after=names)
