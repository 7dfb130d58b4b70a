import csv
import datetime
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import InputError, make_task, open_study
from core.tasks import files
from core.tasks.files import read_pairs, to_json_lines
from core.tasks.own import own_task
from core.tasks.text_files import MAX_FILE_BYTES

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


def workbook(rows, **formats):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on the next sheet"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cell, number_format in formats.items():
        sheet[cell].number_format = number_format
    book.save(content)
    return content.getvalue()


def read(text, name="pairs.csv", columns=None):
    return read_pairs([(name, text.encode() if isinstance(text, str) else text)], columns)


SAME = {
    "semicolons.csv": "\ufeffsep=;\r\n"
    + table([["Clean", "Corrupted", " Answer", "Corrupted Answer "], *ROWS], delimiter=";"),
    "tabs.tsv": table([HEADER, *ROWS], delimiter="\t"),
    "old line ends.csv": table([HEADER, *ROWS]).replace("\r\n", "\n").replace("\n", "\r"),
    "windows line ends.csv": table([HEADER, *ROWS]).replace("\r\n", "\n").replace("\n", "\r\n"),
    "reordered.csv": table([["id", *HEADER[::-1], "notes"], *(["1", *row[::-1], ""] for row in ROWS)]),
    "titled.csv": table([["Week 3", "", ""], [], HEADER, ROWS[0], ["", "", "", ""], HEADER, ROWS[1], []]),
    "spaces.csv": table([HEADER, *([f"{a} ", f"{b} ", f" {c} ", f" {d}"] for a, b, c, d in ROWS)]),
    "typed rows.csv": ",".join(HEADER) + "".join("\n" + ", ".join(f'"{cell}"' for cell in row) for row in ROWS),
    "other names.csv": table([["clean_prompt", "corrupt_prompt", "clean_label", "corrupted_label"], *ROWS]),
    "prefixes.tsv": table([["clean_prefix", "patch_prefix", "clean_answer", "patch_answer"], *ROWS], delimiter="\t"),
    "workbook.xlsx": workbook([["Week 3"], [], HEADER, *ROWS]),
    "typed.csv": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in [HEADER, *ROWS]),
    "pasted.csv": table([HEADER, *ROWS]).replace(" ", "\xa0"),
    "index last.csv": table([[*HEADER, ""], *([*row, "0"] for row in ROWS)]),
    "decomposed.csv": table([HEADER, *ROWS]).replace("é", "e\u0301"),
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


def test_the_start_of_a_prompt_is_kept_quoted_or_not():
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        (pair,) = read(
            table([["id", *HEADER], ["0", " Lima is in", " Oslo is in", " Peru", "Norway"]], quoting=quoting)
        )
        assert (pair.clean, pair.corrupted, pair.right, pair.wrong) == (
            " Lima is in",
            " Oslo is in",
            (" Peru",),
            ("Norway",),
        )
    (pair,) = read(",".join(HEADER) + "\nLima is in, Oslo is in, Peru, Norway")
    assert (pair.clean, pair.corrupted) == ("Lima is in", "Oslo is in")


@pytest.mark.parametrize("prompts", [('"Hi," said Ann to', '"Hi," said Ben to'), ('"Hi, said Ann', 'Ben said, bye"')])
def test_a_quotation_mark_in_a_plain_tsv_is_text(prompts):
    (pair,) = read("\t".join(HEADER) + "\n" + "\t".join([*prompts, "x", "y"]), "a.tsv")
    assert (pair.clean, pair.corrupted, pair.answer) == (*prompts, "x")


@pytest.mark.parametrize(
    ("header", "cells", "right", "wrong", "ids"),
    [
        ("correct_idx,incorrect_idx", "14.0,15", ("14",), ("15",), True),
        ("answers_idx,corrupted_answers_idx", '"[1, 2]",[np.int64(3)]', ("1", "2"), ("3",), True),
        (
            "answers,answers_idx,corrupted_answers,corrupted_answers_idx",
            "\"['a', 'b']\",[1],['c'],[2]",
            ("a", "b"),
            ("c",),
            False,
        ),
        ("answers,wrong_answers", "a|b,c", ("a", "b"), ("c",), False),
        ("answer,corrupted_answer", '"[1, 2]",|', ("[1, 2]",), ("|",), False),
    ],
)
def test_answers_come_as_ids_and_as_lists(header, cells, right, wrong, ids):
    (pair,) = read(f",clean,corrupted,{header}\n0,a,b,{cells}")
    assert (pair.right, pair.wrong, pair.ids) == (right, wrong, ids)
    assert vars(read(to_json_lines([pair]), "a.jsonl")[0]) == vars(pair) | {"row": 1}


def test_auto_circuits_word_indices_become_positions(gpt2_lab):
    prompt = {"clean": "1 2 3 4", "corrupt": "5 6 7 8", "answers": [" 5"], "wrong_answers": [" 9", " 1"]}
    content = {"seq_labels": [], "word_idxs": {"S+1": 1, "end": 3}, "prompts": [prompt]}
    task = own_task("", read(json.dumps(content), "a.json"))
    for bos in (False, True):
        (pair,) = open_study("gpt2", task, lab=gpt2_lab, bos=bos).dataset.pairs
        assert (pair.find("S+1"), len(pair.wrong)) == ((1 + bos,), 2)


def test_columns_can_be_picked_and_name_positions_and_tags(gpt2_lab):
    content = "Week 3\nsaid;twin;land;other;city;size;position_verb\n"
    content += "So Kathmandu is in;So Oslo is in;Nepal;Norway;Kathmandu;big;-2"
    with pytest.raises(InputError, match="Columns found: said, twin, land"):
        read(content)
    picks = "clean=said,corrupted=twin,answer=land,corrupted_answer=other,position:city=city,tag:size=size"
    dataset = open_study("gpt2", own_task("", read(content, columns=picks)), lab=gpt2_lab).dataset
    (pair,) = dataset.pairs
    assert [dataset.texts[pair.clean[pair.find(name)[0]]] for name in ("CITY", "VERB")] == ["u", " is"]
    assert (pair.tags, pair.row) == ({"size": "big"}, 3)
    with pytest.raises(InputError, match="no column 'lnd'"):
        read(content, columns=picks.replace("=land", "=lnd"))


def test_a_spreadsheets_numbers_are_read_as_shown_and_its_dates_refused():
    rows = [HEADER, ["a", "b", 7, 12.0], ["a", "b", datetime.date(2027, 5, 1), "June"]]
    numbers, date = read(workbook(rows, C2="00"), "a.xlsx")
    assert (numbers.answer, numbers.corrupted_answer) == ("07", "12")
    assert "was turned into '2027-05-01" in date.fault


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
        ("a.json", '[["prompt", " Red"]]', "no partners"),
        ("a.xlsx", "clean,corrupted", "cannot be read as an Excel workbook"),
    ],
    ids=range(10),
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
        read(b"x" * (MAX_FILE_BYTES + 1))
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
        assert task.family == "colored-objects"
        assert open_study("gpt2", task, lab=gpt2_lab).dataset.pairs == generated.pairs


text = st.text(st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n\t",;|'), min_size=1).filter(
    lambda cell: cell == cell.strip() and not cell.startswith("[")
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
