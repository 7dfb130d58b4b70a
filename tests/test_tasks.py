import re

import pytest

from core import InputError, Template, make_task, open_study
from core.tasks import TASKS, colored_objects, ioi
from core.tasks.problems import BadRowsError
from core.tasks.template import EXAMPLES
from core.tasks.tokenise import tokenise

GOOD = {
    "clean": "After Lucy met James, James wrote to",
    "corrupted": "After Lucy met James, Lucy wrote to",
    "answer": "Lucy",
    "corrupted_answer": "James",
}


@pytest.fixture
def dataset_of(gpt2_lab):
    return lambda task, n=None, seed=0: open_study("gpt2", task, n, seed, gpt2_lab).dataset


def words_at(dataset, pair, position):
    return [token.strip() for token in dataset.tokens(pair.clean[index] for index in pair.find(position))]


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_pairs_are_seeded_distinct_and_extend(gpt2_lab, task):
    model = gpt2_lab.model("gpt2")
    many = tokenise(model, task).pairs
    assert len({(pair.clean, pair.corrupted) for pair in many}) == task.size
    assert tokenise(model, task, 7).pairs == many[:7] != tokenise(model, task, 7, seed=1).pairs


def test_ioi_uses_every_template_in_both_orders(dataset_of):
    dataset = dataset_of("ioi")
    assert len({tuple(pair.tags.values()) for pair in dataset.pairs}) == 2 * len(ioi.TEMPLATES) >= 28
    for pair in dataset.pairs:
        assert pair.clean[pair.find("IO")[0]] == pair.right[0] == pair.corrupted[pair.diff]
        assert pair.clean[pair.find("S1")[0]] == pair.wrong[0] == pair.clean[pair.diff]
        assert pair.find("S2") == pair.find("DIFF") == pair.find("WRONG")


def test_new_names_are_scored_as_the_clean_prompt(dataset_of):
    for flipped, abc in zip(dataset_of("ioi", 50).pairs, dataset_of("ioi-abc", 50).pairs, strict=True):
        assert (abc.clean, abc.right, abc.wrong) == (flipped.clean, flipped.right, flipped.wrong)
        assert len({abc.corrupted[abc.find(name)[0]] for name in ("IO", "S1", "S2")} - set(abc.clean)) == 3


def test_colored_objects_repeat_no_colour_and_no_object(dataset_of):
    dataset = dataset_of("colored-objects")
    assert len({pair.tags["template"] for pair in dataset.pairs}) == 9
    for pair in dataset.pairs:
        colours, objects = zip(*re.findall(r"\ban? (\w+) (\w+)", dataset.text(pair.clean)), strict=True)
        assert len(set(colours)) == len(set(objects)) == 6
        slot = 2 + int(pair.tags["answer slot"])
        assert words_at(dataset, pair, "OBJ1") == words_at(dataset, pair, "DIFF") == [objects[slot]]
        assert words_at(dataset, pair, "RIGHT") == [colours[slot]] == [dataset.texts[pair.right[0]].strip().lower()]
        assert set(words_at(dataset, pair, "WRONG")) == set(colours[3:]) - {colours[slot]}
        assert words_at(dataset, pair, "QUESTION") == ["What", "color", "is", "the", objects[slot], "?"]


def test_greater_than_scores_every_later_year(dataset_of):
    dataset = dataset_of("greater-than")
    for pair in dataset.pairs:
        year = int(words_at(dataset, pair, "YY")[0])
        assert sorted(map(int, dataset.tokens(pair.right))) == list(range(year + 1, 100))
        assert sorted(map(int, dataset.tokens(pair.wrong))) == list(range(year + 1))
        assert (pair.clean[0], dataset.texts[pair.corrupted[pair.diff]]) == (dataset.model.bos_token, "01")


def test_capitals_that_share_a_country_on_either_side_are_dependent(dataset_of):
    dataset = dataset_of("world-capitals")
    assert (
        len(set(dataset.units.ravel()))
        == len({prompt for p in dataset.pairs for prompt in (p.clean, p.corrupted)})
        < 60
    )
    assert (dataset.units[:, 0] != dataset.units[:, 1]).all()


def test_word_lists_adapt_to_the_tokenizer(gpt2_lab, monkeypatch):
    monkeypatch.setattr(colored_objects, "OBJECTS", [*colored_objects.OBJECTS, "xylophone"])
    assert {len(p.clean) for p in tokenise(gpt2_lab.model("gpt2"), TASKS["colored-objects"], 50).pairs} == {62}


def test_the_validator_lists_every_bad_row(dataset_of):
    rows = [
        GOOD,
        GOOD | {"corrupted_answer": "Lucy"},
        GOOD | {"corrupted": GOOD["clean"]},
        GOOD | {"answer": "Ann Lee", "corrupted_answer": "Ann"},
        GOOD | {"answer": ""},
        GOOD | {"clean": "word " * 600},
        {"clean": "a", "corrupted": "b", "answer": "c"},
    ]
    with pytest.raises(BadRowsError) as caught:
        dataset_of(make_task(rows))
    causes = ["are the same", "nothing to patch", "' Ann', is the start", "empty", "limit is 512", "corrupted_answer"]
    assert list(caught.value.problems) == [2, 3, 4, 5, 6, 7]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems.values(), strict=True))
    kept = dataset_of(make_task(rows, skip_bad_rows=True))
    assert (len(kept), kept.notes[-1]) == (1, "Left out because they cannot be used: rows 2 to 7.")


def test_one_problem_in_every_row_is_reported_once(dataset_of):
    with pytest.raises(BadRowsError) as caught:
        dataset_of(make_task([GOOD | {"answer": ""}] * 500))
    assert str(caught.value) == "500 of 500 rows cannot be used.\nEvery row: The answer is empty."
    with pytest.raises(BadRowsError) as caught:
        dataset_of(make_task([GOOD | {"clean": "word " * (600 + n)} for n in range(9)]))
    assert str(caught.value).splitlines()[1:] == [
        "Row 1: The clean prompt has 600 tokens; the limit is 512. Likewise rows 2 to 9."
    ]


def test_duplicates_and_long_answers_are_reported(dataset_of):
    _, duplicates, long = dataset_of(make_task([GOOD, GOOD, GOOD | {"answer": "Bartholomew"}])).notes
    assert "Duplicates" in duplicates and "row 2" in duplicates
    assert "goes on after the token that is scored: row 3" in long


def test_a_task_is_validated_again_for_another_model(dataset_of, tiny):
    task = make_task([GOOD | {"clean": "doctor " * 100}])
    assert len(dataset_of(task)) == 1
    with pytest.raises(BadRowsError, match="the limit is 256"):
        _ = tiny.on(task).dataset


def test_mentions_are_whole_words_in_any_case(dataset_of):
    pair = {"clean": "red ann Annex bored blue X", "corrupted": "red ann Annex bored blue Y"}
    task = make_task([pair | {"answer": "Ann", "corrupted_answer": "Blue", "options": "Ann|Red|Blue"}], bos=True)
    dataset = dataset_of(task)
    assert words_at(dataset, dataset.pairs[0], "RIGHT") == ["ann"]
    assert words_at(dataset, dataset.pairs[0], "WRONG") == ["red", "blue"]


def test_characters_that_span_tokens_are_shown_whole(dataset_of):
    row = GOOD | {name: f"東京 🙂 {GOOD[name]}" for name in ("clean", "corrupted")}
    dataset = dataset_of(make_task([row]))
    assert dataset.text(dataset.pairs[0].clean) == row["clean"]


def test_ten_thousand_pairs_work(dataset_of):
    assert len(dataset_of(make_task(EXAMPLES["Who owns it?"].pairs(5000) * 2))) == 10_000


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_are_valid(dataset_of, name):
    dataset = dataset_of(make_task(EXAMPLES[name].pairs(100)))
    assert (len(dataset), dataset.spelling, dataset.doubt) == (100, {"letter": "space"}, None)


def test_slots_become_positions(dataset_of):
    template = Template("{n1} met {n2}. {n1} saw", "{n1} met {n2}. {n2} saw", "{n2}", "{n1}", "n: Ann, Ben, Kate")
    dataset = dataset_of(make_task(template.pairs(100)))
    assert len(dataset) == 6
    assert [dataset.pairs[0].find(name) for name in ("N1", "N2", "N1_2")] == [(0,), (2,), (4,)]
    assert dataset.pairs[0].tags == {
        "n1": words_at(dataset, dataset.pairs[0], "N1")[0],
        "n2": words_at(dataset, dataset.pairs[0], "N2")[0],
    }


def test_a_slot_may_hold_spaces_and_an_escaped_brace_is_text():
    (pair,) = Template(r"\{ w1 } { w1 } {", "{w2 }", "{w1}", "{w2}", "w: a, b").pairs(1)
    assert (pair.clean, pair.corrupted) == (f"{{ w1 }} {pair.answer} {{", pair.corrupted_answer)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"corrupted": "{w1} is"}, "equals the clean one"),
        ({"answer": "{x}"}, "no word list"),
        *(({"clean": f"{slot} is"}, "looks like a slot") for slot in ("{w 1}", "{w-1}", "{w1", "w1}", "{{w1}}")),
        ({"words": "w: a=b"}, "needs 2 different words"),
        ({"words": "w: a=b, c"}, "'c' has none"),
        ({"words": "just words"}, "not a word list"),
        ({"clean": "{end} is", "words": "end: a\nw: a=b, c=d"}, "built-in position"),
    ],
)
def test_a_faulty_template_names_the_cause(changes, cause):
    fields = {"clean": "{w1} is", "corrupted": "{w2} is", "answer": "{w1_partner}", "corrupted_answer": "{w2_partner}"}
    with pytest.raises(InputError, match=cause):
        Template(**fields | {"words": "w: a=b, c=d"} | changes).pairs()
