"""Comparing the engine with the slow reference, one pair at a time."""

import functools

import numpy as np
import torch

from core.analysis.sweep import Sweep
from core.engine.loading import load_bridge
from core.engine.reference import Reference, metric
from core.measurements import Evaluate
from core.tasks.means import plan_means

bridge_of = functools.lru_cache(maxsize=1)(load_bridge)


def references(study):
    return [Reference(bridge_of(study.model), [pair]) for pair in study.dataset.pairs]


def patching_error(study, patch, senders=None):
    """The largest error in the metric's change and in points of effect, and the largest true change."""
    sweep, slow = Sweep(study.get(patch)), references(study)
    components = study.model.graph.nodes
    senders = components if senders is None else [study.model.graph.find(name) for name in senders]
    expected = np.array([[one.change(patch, sender).item() for sender in senders] for one in slow])
    # "No path" is right only if the reference finds no change.
    found = np.nan_to_num(sweep.changes[:, [components.index(sender) for sender in senders]])
    gap = np.mean([(one.clean_metric - one.corrupted_metric).item() for one in slow])
    effect_error = np.abs(100 * found.mean(0) / sweep.gap.value - 100 * expected.mean(0) / gap).max()
    return np.abs(found - expected).max(), effect_error, np.abs(expected).max()


def assert_edits_match(study, edits, tolerance):
    result, slow = study.get(Evaluate(tuple(edits))), references(study)
    plans = {edit.at: plan_means(study.dataset, edit.at) for edit in edits if edit.kind == "mean"}
    logits = [one.edited_logits(edits, slow, plans) for one in slow]
    expected = torch.cat([metric(row, one.pairs) for row, one in zip(logits, slow, strict=True)])
    np.testing.assert_allclose(result["metric"], expected, atol=tolerance)
    top = torch.stack([row[0, -1].softmax(-1).max() for row in logits])
    np.testing.assert_allclose(result["top_probability"][:, 0], top, atol=tolerance)
    return float((expected - torch.cat([one.clean_metric for one in slow])).abs().max())
