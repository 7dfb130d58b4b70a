"""Cases with known answers."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from core import Edit, Patch, open_study
from core.analysis import causal, caveats, stats
from core.analysis.overlap import Overlap, Stages, role_overlap
from core.analysis.sweep import Sweep
from core.engine.reference import metric
from core.measurements import Result
from core.paper import judging

from .oracle import references

PAIRS, SENDERS = 200, 24 * 17
HEADS = [index for index in range(SENDERS) if index % 17 < 16]


@pytest.fixture(scope="module")
def sweep_of(shipped_lab):
    dataset = open_study("gpt2-medium", "ioi", PAIRS, lab=shipped_lab).dataset

    def make(changes, gap=1.0):
        rows = {
            "change": np.broadcast_to(changes, (PAIRS, SENDERS)),
            "clean": np.zeros(PAIRS) + gap,
            "corrupted": np.zeros(PAIRS),
        }
        return Sweep(Result(Patch(), dataset, rows))

    return make


@pytest.fixture(scope="module")
def circuit_of(sweep_of):
    def make(*stages, seed=0):
        noise = np.random.default_rng(seed).normal(0, 0.01, (PAIRS, SENDERS))
        return Stages([sweep_of(noise - np.isin(np.arange(SENDERS), stage)) for stage in stages])

    return make


def test_a_mean_has_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    found = stats.mean(values, np.arange(12))
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_a_share_has_wilsons_interval(hits):
    expected = scipy.stats.binomtest(hits, 20).proportion_ci(method="wilson")
    found = stats.percent(np.arange(20) < hits, np.arange(20))
    assert (found.low / 100, found.high / 100) == pytest.approx(expected, abs=1e-9)


def test_a_ratios_interval_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    bottoms = rng.normal(2, 1, (1000, 100))
    found = [stats.ratio(0.3 * bottom + rng.normal(size=100), bottom, np.arange(100)) for bottom in bottoms]
    assert np.mean([estimate.low < 0.3 < estimate.high for estimate in found]) == pytest.approx(0.95, abs=0.02)


def test_repeating_pairs_within_clusters_does_not_narrow_an_interval():
    values, clusters = np.random.default_rng(0).normal(size=10), np.repeat(np.arange(10), 5)
    assert stats.mean(values[clusters], clusters).low == pytest.approx(stats.mean(values, np.arange(10)).low)
    assert stats.percent(values[clusters] > 0, clusters).low == pytest.approx(
        stats.percent(values > 0, np.arange(10)).low
    )


def dependent_design(prompts, pairs):
    """Pairs drawn from few prompts, as in the Opposites example and World Capitals."""
    every = np.array(list(itertools.permutations(range(prompts), 2)))
    return every[np.random.default_rng(0).choice(len(every), pairs, replace=False)]


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (1, 1)], ids=["clean", "corrupted", "both"])
@pytest.mark.parametrize(("prompts", "pairs"), [(15, 200), (43, 200), (43, 100)])
def test_intervals_cover_the_truth_when_pairs_share_prompts(prompts, pairs, weights):
    rng, units = np.random.default_rng(1), dependent_design(prompts, pairs)
    own = rng.normal(size=(prompts, 4000))
    values = weights[0] * own[units[:, 0]] + weights[1] * own[units[:, 1]] + 0.5 * rng.normal(size=(pairs, 4000))
    _, low, high = stats.means(values, units)
    assert 0.93 <= np.mean((low < 0) & (high > 0)) <= 0.97
    _, low, high = stats.means(values, np.arange(pairs))
    assert np.mean((low < 0) & (high > 0)) < 0.87


@pytest.mark.parametrize(("prompts", "pairs"), [(15, 200), (43, 200)])
def test_accuracy_intervals_cover_the_truth_when_prompts_recur(prompts, pairs):
    rng, clean = np.random.default_rng(2), dependent_design(prompts, pairs)[:, 0]
    truths = rng.uniform(0.05, 0.95, 2000)
    found = [stats.percent((rng.random(prompts) < truth)[clean], clean) for truth in truths]
    assert 0.93 <= np.mean([e.low < 100 * truth < e.high for e, truth in zip(found, truths, strict=True)]) <= 0.97


def test_noise_alone_is_seldom_called_clear():
    rng, units = np.random.default_rng(0), np.arange(50)
    noise = [stats.means(rng.normal(size=(50, SENDERS)), units) for _ in range(200)]
    assert np.mean([stats.clearly_not_zero(estimates, units).any() for estimates in noise]) < 0.09
    shifted = stats.means(rng.normal(size=(50, SENDERS)) + (np.arange(SENDERS) < 3), units)
    assert list(np.flatnonzero(stats.clearly_not_zero(shifted, units))) == [0, 1, 2]


def test_an_effect_is_a_ratio_of_means(sweep_of):
    sweep = sweep_of(np.full(SENDERS, -1.0), gap=np.tile([1.0, 3.0], PAIRS // 2))
    assert (sweep.estimate("3.3").value, caveats.collect([sweep.result])) == (pytest.approx(-50), [])


def test_a_tiny_gap_gives_raw_changes_and_an_unsure_one_a_caveat(sweep_of):
    tiny = sweep_of(np.full(SENDERS, -0.25), gap=0.0005)
    assert (tiny.estimate("3.3").value, tiny.unit) == (-0.25, "raw change in logit difference")
    unsure = sweep_of(np.full(SENDERS, -0.25), gap=np.tile([-10.0, 11.0], PAIRS // 2))
    assert unsure.estimate("3.3").value == pytest.approx(-50)
    assert "may be zero" in caveats.collect([unsure.result])[-1]
    assert "is zero" in caveats.collect([tiny.result])[-1]
    assert not unsure.table["clear"].any()
    assert "is reversed" in caveats.collect([sweep_of(np.zeros(SENDERS), gap=-1.0).result])[-1]


def test_identical_circuits_overlap_wholly(circuit_of):
    stages = HEADS[:8], HEADS[100:108]
    overlap = Overlap(circuit_of(*stages), circuit_of(*stages, seed=1))
    assert (overlap.estimate(), overlap.containment, len(overlap.union)) == (stats.Estimate(100, 100, 100), 1, 16)
    assert list(overlap.by_stage()["shared"]) == [8, 8]
    assert overlap.curve().query("x == 2").set_index("series")["value"]["two halves of one task"] == 100
    assert set(overlap.components().query("member == 'both'")["kept_a"]) == {100}


def test_disjoint_circuits_do_not_overlap(circuit_of):
    overlap = Overlap(circuit_of(HEADS[:8]), circuit_of(HEADS[200:208], seed=1))
    assert (overlap.estimate(), overlap.shared, len(overlap.union)) == (stats.Estimate(0, 0, 0), [], 16)
    assert overlap.curve().query("x == 2").set_index("series")["value"]["chance, matched by layer"] == 0


def test_a_circuit_inside_another_is_contained(circuit_of):
    overlap = Overlap(circuit_of(HEADS[:8]), circuit_of(HEADS[:8], HEADS[50:58]))
    assert (overlap.jaccard, overlap.containment) == (0.5, 1)


def test_chance_within_one_layer_is_hypergeometric(circuit_of):
    curve = Overlap(circuit_of(HEADS[:8]), circuit_of(HEADS[8:16])).curve().query("x == 2").set_index("series")
    expected = 100 * scipy.stats.hypergeom(16, 8, 8).expect(lambda shared: shared / (16 - shared))
    assert curve["value"]["chance, matched by layer"] == pytest.approx(expected, abs=2.5)


def test_noise_and_tiny_effects_make_no_circuit(sweep_of, circuit_of):
    assert circuit_of([], seed=1).members(10) == []
    assert len(circuit_of(HEADS[:3]).members()) == 3
    steady = sweep_of(np.random.default_rng(0).normal(-1e-4, 1e-6, (PAIRS, SENDERS)))
    assert steady.table["clear"].all() and Stages([steady]).members() == []


def test_unrelated_circuits_sit_at_chance(circuit_of):
    a, b = np.random.default_rng(0).permuted([HEADS, HEADS], axis=1)[:, :38]
    ours, chance, _ = Overlap(circuit_of(a), circuit_of(b, seed=2), 10).curve().query("x == 10").to_dict("records")
    assert chance["low"] <= ours["value"] <= chance["high"] < 20


def test_mlps_are_ranked_only_on_request(circuit_of):
    circuit = circuit_of([16, *HEADS[:7]])
    assert "mlp0" not in circuit.members()
    assert "mlp0" in replace(circuit, mlps=True).members()


def test_different_heads_in_the_same_roles_overlap_by_role(circuit_of):
    overlap = Overlap(circuit_of(HEADS[:8]), circuit_of(HEADS[200:208]))
    roles = pd.Series("mover", index=overlap.a.model.graph.heads)
    counts = overlap.by_role(roles, roles)
    assert (role_overlap(counts), counts.loc["mover", "same heads"]) == (1, 0)


def test_faithfulness_equals_the_reference(tiny):
    kept = ["0.1", "1.0", "1.2", "2.3"]
    removal = Edit("corrupted", [head for head in tiny.model.graph.heads if head not in kept], at="ALL")
    runs = [
        (metric(one.edited_logits([removal]), one.pairs), one.clean_metric, one.corrupted_metric)
        for one in references(tiny)
    ]
    edited, clean, corrupted = np.array(runs).mean(0)[:, 0]
    expected = 100 * (edited - corrupted) / (clean - corrupted)
    assert causal.faithfulness(tiny, kept).value == pytest.approx(expected, abs=0.1)
    assert min(abs(expected), abs(expected - 100)) > 1
    assert causal.faithfulness(tiny, []).value == pytest.approx(0, abs=0.01)


def test_the_verdict_rule():
    assert judging.close(stats.Estimate(53, 50, 56), 49)
    assert not judging.close(stats.Estimate(31, 25, 37), 78)
    assert not judging.close(0.5, 0.69)
    assert list(map(judging.verdict_of, ([True], [True, False], [False], None))) == [
        "holds",
        "partly",
        "does not hold",
        "measured differently",
    ]
