"""Pairs of unequal length and sets of answers, through every kind of receiver and edit."""

import pytest

from core import Edit, Patch, make_task, open_study

from .oracle import assert_edits_match, patching_error
from .test_patching import STEPS

ROWS = [
    {"clean": clean, "corrupted": corrupted, "answers": [" Simon", " Amy"], "wrong_answers": [" Ruth", " Ben", " Tim"]}
    for clean, corrupted in [
        ("When Ruth and Simon left, Ruth gave a key to", "When Ruth and Simon left, Zebedee gave a key to"),
        ("When Ruth and Simon left, Zebedee gave a key to", "When Ruth and Simon left, Kate gave a key to"),
        ("When Ruth and Simon met Zed, Zed gave a key to", "When Ruth and Simon met Kate, Kate gave a key to"),
        (
            "When Ruth and Simon left the park, Ruth gave a key to",
            "When Ruth and Simon left the park, Kate gave a key to",
        ),
        ("When Ruth and Simon left the park, Ruth gave a key to", "When Ruth and Simon left, Ruth gave a key to the"),
    ]
]
EDITS = [
    Edit("force", "0.1,1.2", "WRONG"),
    Edit("block", "0.3,1.2", "DIFF", at="ALL"),
    Edit("zero", "0.1,1.0", at="DIFF"),
    Edit("mean", "0.2,1.3", at="DIFF"),
    Edit("mean", "0.2,1.3", at="ALL"),
    Edit("corrupted", "0.0,1.0,1.1"),
    Edit("corrupted", "0.0,1.0,1.1", at="DIFF"),
    Edit("corrupted", "0.0,1.0,1.1", at="ALL", strength=0.7),
]


@pytest.fixture(params=["gpt2", "neox", "llama"])
def study(request, tiny_model, tiny_lab):
    study = open_study(tiny_model(request.param), make_task(ROWS), lab=tiny_lab)
    assert {(len(p.clean) > len(p.corrupted)) - (len(p.clean) < len(p.corrupted)) for p in study.dataset.pairs} == {
        -1,
        0,
        1,
    }
    return study


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_every_receiver_equals_the_reference(study, step):
    error, _, largest = patching_error(study, step, ["0.0", "0.3", "mlp0", "1.1", "mlp1", "2.2"])
    assert error < 1e-4 < largest / 10


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_every_edit_equals_the_reference(study, edit):
    assert assert_edits_match(study, [edit], 1e-4) > 1e-3


def test_a_real_model_equals_the_reference(gpt2_lab):
    study = open_study("gpt2", make_task(ROWS[:3]), lab=gpt2_lab)
    assert patching_error(study, Patch("8.6.v,7.9.k", "DIFF"), ["5.5", "3.0", "mlp0"])[0] < 5e-3
