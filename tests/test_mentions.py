"""Heads in running text, and the terms around them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as some

from core import Comparison, Edit, Patch, figures, open_study
from core.figures.glossary import positions
from core.figures.mentions import mention, plain, split
from core.paper import claims, presets
from core.tasks import TASKS


@given(some.lists(some.tuples(some.integers(0, 99), some.integers(0, 99))), some.text(" ,(%)-+.q", min_size=1))
def test_only_marked_heads_are_found_and_the_text_is_unchanged(places, between):
    heads = [f"{layer}.{head}" for layer, head in places]
    text = "".join(f"{mention(head)}{between}12.3 " for head in heads)
    assert split(text)[1::2] == heads
    assert "".join(split(text)) == plain(text) == "".join(f"{head}{between}12.3 " for head in heads)


def test_an_edits_strength_is_not_taken_for_a_head():
    edit = Edit("zero", "1.2", strength=0.5)
    assert split(edit.describe(mention))[1::2] == ["1.2"]
    assert str(edit) == "Zero 1.2 at END, strength 0.5"


def test_figures_mark_their_heads_and_python_callers_see_no_marks(shipped_lab):
    study, other = (open_study("gpt2-medium", task, lab=shipped_lab) for task in ("colored-objects", "ioi"))
    for figure, heads in [
        (figures.effects(study, Patch()), ["15.14", "16.15", "14.14"]),
        (figures.edit_accuracy(study, (presets.REPAIR,)), list(presets.REPAIR.heads)),
        (figures.head_effects(study, "22.14", other), ["22.14"]),
        (figures.importance_difference(Comparison(study, other)), ["11.6", "19.1"]),
    ]:
        assert split(figure.marked_sentence + figure.marked_note)[1::2] == heads
        assert " ".join(figure.settings.values()).isprintable()
    assert claims.scoreboard(shipped_lab).map(str.isprintable).all(axis=None)


def test_a_heads_role_is_given_for_each_task(shipped_lab):
    figure = figures.head_across_tasks(open_study("gpt2-medium", "ioi", lab=shipped_lab), "22.14")
    assert dict(zip(figure.table["label"], figure.table["role"], strict=True)) == {
        "Colored Objects": "negative mover",
        "IOI": "negative mover",
        "Greater-Than": "no clear role",
        "World Capitals": "answer suppressor",
    }
    assert "depends on the task" in figure.sentence


@pytest.mark.parametrize("task", TASKS)
def test_every_position_on_a_card_is_explained(shipped_lab, task):
    study = open_study("gpt2", task, lab=shipped_lab)
    figure = figures.attention_to_positions(study, "9.9")
    shown = set(re.findall(r"[A-Z][A-Z\d]+", " ".join(figure.table["label"])))
    assert set(study.dataset.position_names) == shown <= set(figure.terms) & set(positions(study.task))
    assert "Attention" in figure.terms and "Mover" not in figure.terms
