"""From text to tokens: spaces, ids, BOS, sets of answers and alignment."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from core import Evaluate, InputError, LocalLab, Patch, make_task, open_study
from core.measurements import Continue, Request
from core.results.shipped import SHIPPED
from core.results.store import Store
from core.tasks import IOI
from core.tasks.alignment import align
from core.tasks.dataset import ASKED, Dataset, TokenPair
from core.tasks.pairs import tidy
from core.tasks.problems import BadRowsError
from core.tasks.tokenise import tokenise
from core.tasks.vocabulary import vocabulary_of

from .oracle import bridge_of
from .tiny import TOKENIZERS


def row(clean, corrupted, answer, corrupted_answer):
    return {"clean": clean, "corrupted": corrupted, "answer": answer, "corrupted_answer": corrupted_answer}


def as_run(dataset):
    pair = dataset.pairs[0]
    return dataset.text(pair.clean), *dataset.tokens((*pair.right, *pair.wrong))


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        (row("Ann met Ben. Ben wrote to", "Ann met Ben. Ann wrote to", "Ann", "Ben"), (" Ann", " Ben")),
        (row("It is $35, so I paid $", "It is $70, so I paid $", "35", "70"), ("35", "70")),
        (row("self.size = 1\nreturn self.", "self.name = 1\nreturn self.", "size", "name"), ("size", "name")),
        (row("1 2 3 4", "5 6 7 8", " 5", " 9"), (" 5", " 9")),
        (row("1 2 3 4", "5 6 7 8", "5", "9"), (" 5", " 9")),
        (row("From 1732 to 17", "From 1701 to 17", "40", "10"), ("40", "10")),
        (row("That is the end", "That is the start", ".", "of"), (".", " of")),
    ],
)
def test_the_model_decides_the_space(gpt2_lab, typed, run):
    assert as_run(open_study("gpt2", make_task([typed]), lab=gpt2_lab).dataset) == (typed["clean"], *run)


def test_the_space_is_decided_once_for_each_ending_and_can_be_overruled(gpt2_lab):
    rows = [
        row("Ann met Ben. Ben wrote to", "Ann met Ben. Ann wrote to", "Ann", "Ben"),
        row("Kate met Tom. Tom wrote to", "Kate met Tom. Kate wrote to", "Kate", "Tom"),
        row("It is unbelievably unforget", "It is unbelievably remark", "table", "able"),
        row("It is $35, so I paid $", "It is $70, so I paid $", "35", "70"),
    ]
    chosen = open_study("gpt2", make_task(rows), lab=gpt2_lab).dataset
    assert chosen.spelling == {"$": "no-space", "letter": "space"}
    assert chosen.tokens(chosen.pairs[2].right) == [" table"]
    overruled = open_study("gpt2", make_task(rows, spelling={"$": "space"}), lab=gpt2_lab).dataset
    assert overruled.tokens(overruled.pairs[3].right) == [" 35"]
    assert "as you chose" in overruled.notes[0] and "model finds" in overruled.notes[1]


def test_the_choice_is_stored(tiny_model, tmp_path):
    task, lab = make_task([row("Ruth to", "Kate to", "Amy", "Ben")]), LocalLab(store=Store(None, tmp_path))
    first = open_study(tiny_model(), task, lab=lab).dataset
    reader = LocalLab(store=Store(None, tmp_path)).reader()
    assert open_study(tiny_model(), task, lab=reader).dataset.pairs == first.pairs


def test_a_continuations_probability_equals_the_models(tiny):
    prompts = [((5, 6, 7, 8, 9), 2, (3, 4)), ((5, 6), 1, (7,)), ((9,), 0, (1,))]
    pairs = tuple(TokenPair(tokens, tokens, right, positions={ASKED: (at,)}) for tokens, at, right in prompts)
    (result,) = tiny.lab.results([Request(Continue(), Dataset(tiny.model, tiny.task, pairs, {}))])
    for found, (tokens, at, right) in zip(result["log_probability"], prompts, strict=True):
        steps = bridge_of(tiny.model)(torch.tensor([tokens]))[0].log_softmax(-1)
        given_tokens = sum(steps[index, tokens[index + 1]] for index in range(at, len(tokens) - 1))
        assert found == pytest.approx(float(given_tokens + steps[-1, list(right)].logsumexp(0)), abs=1e-4)


PRONOUNS = [("The nun waved because", "The monk waved because"), ("My sister left because", "My brother left because")]


def test_ids_under_any_name_are_ids_and_numbers_are_not(gpt2_lab):
    ids = open_study("gpt2", make_task([row(*prompts, 673, 339) for prompts in PRONOUNS]), lab=gpt2_lab).dataset
    assert (as_run(ids)[1:], ids.spelling) == ((" she", " he"), {"all": "ids"})
    numbers = make_task([row("Room 673, that is, room", "Room 339, that is, room", 673, 339)])
    assert as_run(open_study("gpt2", numbers, lab=gpt2_lab).dataset)[1] == " 6"


@pytest.mark.parametrize("ids", [(703, 344), (90_000, 90_001)])
def test_another_tokenizers_ids_are_refused_with_the_prediction(gpt2_lab, ids):
    rows = [{"clean": a, "corrupted": b, "correct_idx": ids[1], "incorrect_idx": ids[0]} for a, b in PRONOUNS]
    with pytest.raises(InputError, match=r"it predicts ' she' \(\d+%\).* another tokenizer"):
        _ = open_study("gpt2", make_task(rows), lab=gpt2_lab).dataset


def test_answers_that_the_model_never_writes_are_doubted(gpt2_lab):
    task = make_task([row(*prompts, " Tuesday", " Monday") for prompts in PRONOUNS])
    assert "it predicts ' she'" in open_study("gpt2", task, lab=gpt2_lab).dataset.doubt


texts = st.text(
    st.sampled_from(" \n\t0123456789.,$(éRuth鳥馬🙂") | st.characters(exclude_categories=["Cs", "Cc"]),
    min_size=1,
    max_size=12,
)
words = texts.map(tidy).filter(lambda text: "\xa0" not in text and "▁" not in text and "\ufffd" not in text)


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(start=words, cells=st.lists(words, min_size=4, max_size=4), spaced=st.booleans())
def test_the_tokens_that_are_run_decode_to_what_was_typed(tiny_model, tiny_lab, kind, start, cells, spaced):
    model = tiny_lab.model(tiny_model("llama", kind))
    clean, corrupted = (tidy(start + cell) for cell in cells[:2])
    answers = [cell.rstrip(" ") for cell in cells[2:]]
    task = make_task([row(clean, corrupted, *answers)], bos=False, spelling="space" if spaced else "no-space")
    try:
        (pair,) = tokenise(model, task).pairs
    except BadRowsError:
        assume(False)

    def decode(tokens):
        return vocabulary_of(model)._tokenizer.decode(tokens)

    def typed(prompt, answer):
        needs_space = clean.endswith(" ") or corrupted.endswith(" ") or (spaced and not answer[0].isspace())
        whole = prompt.removesuffix(" ") + " " * (needs_space and not answer.startswith(" ")) + answer
        # This kind of tokenizer starts every text with a space, and drops one when it decodes.
        return whole.removeprefix(" ") if kind == "sentencepiece" else whole

    for tokens, prompt in ((pair.clean, clean), (pair.corrupted, corrupted)):
        for scored, answer in zip((pair.right, pair.wrong), answers, strict=True):
            run = decode([*tokens, *scored])
            # The scored token may end inside a character, which garbles the run of bytes that it is in.
            assert typed(prompt, answer).startswith(run.partition("\ufffd")[0])
            assert "\ufffd" in run or len(run) > len(typed(prompt, "x")) - 2
    assert pair.right != pair.wrong


def test_a_last_space_goes_to_the_answer_and_indentation_stays(gpt2_lab):
    typed = row("  if a:\n    ", "  if b:\n    ", " a", "b")
    assert as_run(open_study("gpt2", make_task([typed]), lab=gpt2_lab).dataset) == ("  if a:\n   ", " a", " b")


def test_split_digits_are_scored_after_their_space(tiny_model, tiny_lab):
    model = tiny_lab.model(tiny_model("llama", "digit-splitting"))
    assert as_run(tokenise(model, make_task([row("3+4 =", "3+5 =", " 17", " 18")]))) == ("3+4 = 1", "7", "8")
    with pytest.raises(BadRowsError, match="only that bare space could be scored"):
        tokenise(model, make_task([row("3+4 =", "3+5 =", " 8", " Ruth")]))


def test_a_shared_start_joins_the_prompts_and_moves_the_mentions(gpt2_lab):
    typed = row("Ann Lee met Ann Ray. First came", "Ann Ray met Ann Lee. First came", "Ann Lee", "Ann Ray")
    dataset = open_study("gpt2", make_task([typed]), lab=gpt2_lab).dataset
    assert as_run(dataset) == (typed["clean"] + " Ann", " Lee", " Ray")
    assert [dataset.pairs[0].find(name) for name in ("RIGHT", "WRONG", "END")] == [(1,), (4,), (8,)]


@pytest.mark.parametrize(("kind", "usual"), [("byte-level", 0), ("sentencepiece", 1)])
def test_bos_follows_the_tokenizer_can_be_switched_and_is_never_doubled(tiny_model, tiny_lab, kind, usual):
    def count(task, bos=None):
        return open_study(tiny_model("llama", kind), task, 1, lab=tiny_lab, bos=bos).dataset.pairs[0].clean.count(0)

    assert [count(IOI, bos) for bos in (None, True, False)] == [usual, 1, 0]
    assert count(make_task([row("<|endoftext|>Ruth to", "<|endoftext|>Kate to", " Amy", " Ben")]), True) == 1


def test_a_changed_built_in_task_is_not_served_the_shipped_pairs(gpt2_lab):
    reader = LocalLab(store=Store(SHIPPED, None)).reader()
    for task in (replace(IOI, bos=True), replace(IOI, metric="probability difference")):
        study = open_study("gpt2", task, 2, lab=reader)
        assert study.dataset.pairs == tokenise(study.model, task, 2).pairs
        assert len(reader.store.lacking(study.request(Patch()))) == 2


def test_a_set_is_scored_by_its_mean_and_any_member_is_right(gpt2_lab):
    typed = {
        "clean": PRONOUNS[0][0],
        "corrupted": PRONOUNS[0][1],
        "answers": ["her", "she"],
        "wrong_answers": ["he", "his"],
    }
    study = open_study("gpt2", make_task([typed]), lab=gpt2_lab)
    (pair,), result = study.dataset.pairs, study.get(Evaluate())
    logits = bridge_of(study.model)(torch.tensor([pair.clean]))[0, -1]
    assert result["metric"][0] == pytest.approx(float(logits[[607, 673]].mean() - logits[[339, 465]].mean()), abs=1e-3)
    assert result["correct"][0]


@pytest.mark.parametrize(
    ("clean", "corrupted", "partners"),
    [
        ("abXYcd", "abZcd", "abZZcd"),
        ("abZcd", "abXYcd", "abYcd"),
        ("aXYbcXYd", "aZbcZd", "aZZbcZZd"),
        ("aXbc", "abc", "abbc"),
        ("ab", "abc", "ac"),
        ("abc", "ab", "abb"),
        ("aXYb", "abZZ", "abZZ"),
    ],
)
def test_tokens_correspond_through_what_the_prompts_share(clean, corrupted, partners):
    assert "".join(corrupted[index] for index in align(list(clean), list(corrupted))) == partners


@given(*[st.lists(st.integers(0, 3), min_size=1, max_size=12)] * 2)
def test_an_alignment_keeps_the_order_and_ends_at_end(clean, corrupted):
    partners = align(clean, corrupted)
    assert (len(partners), partners[-1]) == (len(clean), len(corrupted) - 1)
    assert partners[0] >= 0 and list(partners) == sorted(partners)


def test_python_uses_a_whole_file_and_a_sample_comes_from_all_of_it(tiny):
    task = make_task([row(f"Ruth {number} to", f"Kate {number} to", " Amy", " Ben") for number in range(400)])
    whole = open_study(tiny.model.name, task, lab=tiny.lab)
    assert len(whole.request(Patch()).dataset) == 400
    assert [pair.row for pair in replace(whole, n=3).dataset.pairs] == [1, 2, 3]
    for part in (replace(whole, sample=True).request(Patch()).dataset, whole.at_most(50).dataset):
        rows = [pair.row for pair in part.pairs]
        assert len(set(rows)) == 50 and 150 < np.mean(rows) < 250
