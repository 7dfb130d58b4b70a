"""Direct logit attribution: the logit difference as a sum over what each component writes at END."""

from __future__ import annotations

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..measurements import Result
from . import stats
from .accuracy import ESTIMATE


def of_heads(result: Result) -> Float[np.ndarray, "pair head"]:
    return result.of("parts", result.dataset.model.graph.heads)


def of_head(result: Result, head: str) -> stats.Estimate:
    return stats.mean(result.of("parts", head), result.dataset.units)


def running_total(result: Result) -> Float[np.ndarray, "pair step"]:
    """The embedding's share, then the total after each attention layer and each MLP."""
    graph, parts = result.dataset.model.graph, result["parts"]
    heads = [parts[:, graph.head_span(layer)].sum(1) + result["bias"][:, layer] for layer in range(graph.layers)]
    mlps = [parts[:, graph.mlp_span(layer)].sum(1) for layer in range(graph.layers)]
    return np.column_stack([result["start"], *graph.interleave(heads, mlps)]).cumsum(1)


def cumulative(result: Result) -> pd.DataFrame:
    layers = range(result.dataset.model.layers)
    table = pd.DataFrame(stats.means(running_total(result), result.dataset.units).T, columns=ESTIMATE)
    names = ["embedding", *(f"{part} {layer}" for layer in layers for part in ("attention", "MLP"))]
    return table.assign(x=table.index / 2, after=names)
