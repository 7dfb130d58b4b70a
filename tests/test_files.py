import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import InputError, make_task, open_study
from core.tasks import files
from core.tasks.files import read_pairs, to_json_lines
from core.tasks.own import own_task

HEADER = ["clean", "corrupted", "answer", "corrupted_answer"]
ROWS = [
    ["At the café, Ben paid Amy. Amy thanked", "At the café, Ben paid Amy. Ben thanked", "Ben", "Amy"],
    ["Pick None or 07.\nFirst:", "Pick 07 or None.\nFirst:", "None", "07"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(text, name="pairs.csv"):
    return read_pairs([(name, text.encode() if isinstance(text, str) else text)])


SAME = {
    "semicolons.csv": "\ufeffsep=;\r\n"
    + table([["Clean", "Corrupted", " Answer", "Corrupted Answer "], *ROWS], delimiter=";"),
    "tabs.tsv": table([HEADER, *ROWS], delimiter="\t"),
    "old line ends.csv": table([HEADER, *ROWS]).replace("\r\n", "\n").replace("\n", "\r"),
    "windows line ends.csv": table([HEADER, *ROWS]).replace("\r\n", "\n").replace("\n", "\r\n"),
    "reordered.csv": table([["id", *HEADER[::-1], "notes"], *(["1", *row[::-1], ""] for row in ROWS)]),
    "titled.csv": table([["Week 3", "", ""], [], HEADER, ROWS[0], ["", "", "", ""], HEADER, ROWS[1], []]),
    "spaces.csv": table([HEADER, *([f"\t{a} ", f"{b}  ", f" {c} ", f" {d}"] for a, b, c, d in ROWS)]),
    "typed.csv": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in [HEADER, *ROWS]),
    "decomposed.csv": table([HEADER, *ROWS]).replace("é", "e\u0301"),
    "padded.json": json.dumps([record | {"clean": f" {record['clean']} "} for record in RECORDS]),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"pairs": RECORDS}),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)) + "\r\n",
    "lines named json.json": "\n".join(map(json.dumps, RECORDS)),
    "camel.jsonl": "\n".join(map(json.dumps, RECORDS)).replace("corrupted_answer", "corruptedAnswer"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_same_pairs(gpt2_lab, name):
    def keys(task):
        dataset = open_study("gpt2", task, lab=gpt2_lab).dataset
        return [pair.key for pair in dataset.pairs], dataset.tokens(dataset.pairs[1].options)

    assert keys(own_task("", read(SAME[name], name))) == (keys(make_task(RECORDS))[0], [" None", " 07"])


def test_json_numbers_stay_as_typed():
    (pair,) = read('{"clean": "a", "corrupted": "b", "answer": 1.50, "corrupted_answer": 10}', "p.jsonl")
    assert (pair.answer, pair.corrupted_answer) == ("1.50", "10")


def test_a_dataframes_missing_cells_are_empty_and_not_the_word_nan():
    (pair,) = make_task(pd.DataFrame([RECORDS[0] | {"answer": float("nan")}])).own_pairs
    assert pair.answer == ""


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.csv",
            "clean,corrupted,answer\na,b,c",
            "corrupted_answer is missing. Columns found: clean, corrupted, answer",
        ),
        ("a.csv", "clean,corrupted,answer,corrupted_answer,Answer\na,b,c,d,e", "answer appears twice"),
        ("a.csv", ",".join(HEADER), "has no pairs"),
        ("a.csv", " \n", "is empty"),
        ("a.csv", table([HEADER, *ROWS]).encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("a.csv", ",".join(HEADER) + '\na,b,c,d\n"open,b,c,d\nx,y,z,w', "at row 3 .* quotation marks"),
        ("a.json", '[{"clean": 1},\n oops]', "not valid JSON.*line 2"),
        ("a.json", "[" * 100_000, "Nested too deeply"),
        ("a.json", '[["prompt", " Red"]]', "both of the authors' files"),
    ],
    ids=range(9),
)
def test_an_unreadable_file_names_the_cause(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


def test_an_unreadable_row_is_kept_for_the_validator():
    lines = read(f"{json.dumps(RECORDS[0])}\n{{oops\n[1]\n", "a.jsonl")
    assert [(pair.row, pair.fault[:22]) for pair in lines] == [
        (1, ""),
        (2, "This line is not valid"),
        (3, "A pair must be an obje"),
    ]
    (pair,) = read(",".join(HEADER) + "\nWell, then,Well, now,a,b")
    assert "more cells than columns" in pair.fault


def test_limits_are_refused(monkeypatch):
    with pytest.raises(InputError, match="limit of 50 MB"):
        read(b"x" * (files.MAX_FILE_BYTES + 1))
    monkeypatch.setattr(files, "MAX_PAIRS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        read(table([HEADER, *ROWS * 2]))


def test_the_authors_two_files_open_in_either_order(gpt2_lab):
    generated = open_study("gpt2", "colored-objects", n=3, lab=gpt2_lab).dataset

    def file(name, prompt, answer):
        entries = [
            [generated.text(getattr(p, prompt)), generated.texts[getattr(p, answer)[0]]] for p in generated.pairs
        ]
        return name, json.dumps(entries).encode()

    both = [file("data_mindiff.json", "corrupted", "wrong"), file("data.json", "clean", "right")]
    for ordered in (both, both[::-1]):
        task = own_task("", read_pairs(ordered))
        assert task.form == "colored-objects"
        assert open_study("gpt2", task, lab=gpt2_lab).dataset.pairs == generated.pairs


text = st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n\t",;|'), min_size=1).filter(
    lambda cell: cell == cell.strip()
)


@given(rows=st.lists(st.lists(text, min_size=4, max_size=4), min_size=1, max_size=4), separator=st.sampled_from(",;\t"))
def test_any_text_survives_a_table_and_json_lines(rows, separator):
    pairs = read(table([HEADER, *rows], delimiter=separator))
    for found in (pairs, read(to_json_lines(pairs), "a.jsonl")):
        assert [[getattr(pair, name) for name in HEADER] for pair in found] == rows


@given(content=st.binary(max_size=200) | text.map(str.encode), suffix=st.sampled_from(files.SUFFIXES))
def test_any_bytes_give_pairs_or_a_message(content, suffix):
    try:
        assert read(content, f"a.{suffix}")
    except InputError as error:
        assert f"a.{suffix}" in str(error)
