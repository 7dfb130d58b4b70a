"""An MLP's card: its neurons, and the tokens that it and they move."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..errors import InputError
from ..graph import Node
from ..measurements import Neurons, NeuronTokens, Patch, Result
from ..study import Study
from . import stats
from .sweep import Effects, Sweep
from .words import token_list

TOP_NEURONS = 10


def ranked(study: Study) -> list[str]:
    """The MLPs, by the size of their effect on the logits."""
    among = [node for node in study.model.graph.nodes if not node.is_head]
    return list(Sweep(study.get(Patch())).ranking(len(among), among=among).index)


def leading(study: Study) -> str:
    return ranked(study)[0]


def measured(study: Study, mlp: str) -> Result:
    node: Node = study.model.graph.find(mlp)
    if node.is_head:
        raise InputError(f"{node} is a head, and only an MLP has neurons.")
    return study.at_most(Neurons.usual_pairs).get(Neurons(node.layer))


def top_neurons(study: Study, mlp: str) -> tuple[Effects, pd.DataFrame, float]:
    """The neurons with the largest direct effects, and the sum of the effects of all."""
    effects = Effects(result := measured(study, mlp))
    estimates = stats.ratios(result["change"], effects.denominators, result.dataset.units)
    top = np.argsort(-np.abs(estimates[0]), kind="stable")[:TOP_NEURONS]
    moved = study.at_most(Neurons.usual_pairs).get_for_pair(NeuronTokens(Node(mlp).layer, tuple(top.tolist())), 0)
    table = pd.DataFrame(estimates[:, top].T, columns=["value", "low", "high"]).assign(
        neuron=top,
        clear=stats.clearly_not_zero(estimates, result.dataset.units)[top],
        promotes=list(map(token_list, moved["promoted"][0])),
        demotes=list(map(token_list, moved["demoted"][0])),
    )
    return effects, table, float(estimates[0].sum())
