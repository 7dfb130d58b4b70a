"""Links, saved work and exports."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import Comparison, Edit, InputError, Patch, figures, make_task, open_study
from core.charts.prompts import alignment_html, attention_html
from core.figures import export
from core.figures.figure import WORK_FILE
from core.paper import presets
from core.sharing import link
from core.sharing.draft import Draft
from core.sharing.report import Entry
from core.sharing.saved import from_items, parts, read_work, to_item, to_json
from core.sharing.viewed import Viewed
from core.sharing.work import EditRow, Work
from core.tasks import IOI
from core.tasks.template import EXAMPLES

from .test_edits import edits
from .test_patching import receivers

MARKUP = [
    {
        "clean": f"{start} Lucy met James, and James wrote to",
        "corrupted": f"{start} Lucy met James, and Lucy wrote to",
        "answer": "Lucy",
        "corrupted_answer": "James",
    }
    for start in ("</script><b>x</b> **bold** $a$ :red[hi]", "=1+1")
]
TITLE = "=<b>'\"</b>"
# Format 1, as released. Every later version must open it.
SAVED = """{"kind": "circuit-reuse work", "format": 1,
 "view": {"model": "openai-community/gpt2", "task": "own-KEY", "other": "ioi", "n": 10,
   "heads": {"openai-community/gpt2": "9.9"}},
 "tasks": [{"key": "own-KEY", "title": "Mine", "bos": false, "skip_bad_rows": true, "pairs": [
   {"clean": "a b", "corrupted": "a c", "answer": "x", "corrupted_answer": "y", "options": ["x", "y"],
    "marks": {"W": [2]}, "row": 2}]}],
 "trails": [{"model": "openai-community/gpt2", "task": "own-KEY",
   "steps": [{"receivers": ["9.9.v"], "position": "W", "hold": "all"}]}],
 "edits": [{"model": "openai-community/gpt2", "task": "ioi", "edits": [
   {"kind": "block", "heads": ["9.9"], "to": ["IO"], "at": "END", "strength": 0.5, "renormalise": true}]}]}"""

steps = st.builds(
    Patch,
    st.lists(receivers, min_size=1, max_size=3),
    st.sampled_from(["END", "-2"]),
    st.sampled_from(["heads", "all"]),
)


@given(
    trail=st.lists(steps, min_size=1, max_size=3),
    listed=st.lists(edits(), max_size=3),
    n=st.none() | st.integers(1, 999),
)
def test_a_view_survives_a_link_and_a_file(trail, listed, n):
    work = Work("openai-community/gpt2", "ioi", "greater-than", n)
    work.follow(tuple(trail))
    work.head = "3.1"
    work.set_edits(tuple(listed))
    opened = Work()
    assert link.apply_query(opened, link.to_query(work)) == []
    assert opened == work
    assert read_work("w", to_json(work).encode()) == work


@given(
    query=st.dictionaries(st.sampled_from(link.KEYS), st.text() | st.text("0123456789.,:;@qmlpforceEND-"), min_size=1)
)
def test_any_link_gives_a_view_that_can_be_linked_again(query):
    work = Work()
    problems = link.apply_query(work, query)
    assert all(problem.startswith("The link's") for problem in problems)
    assert link.apply_query(Work(), link.to_query(work)) == []


def test_format_1_opens_whole():
    work = read_work("w", SAVED.encode())
    (task,) = work.tasks.values()
    assert (task.title, task.skip_bad_rows, task.own_pairs[0].marks) == ("Mine", True, {"W": (2,)})
    assert (work.task, work.n, work.head, work.trail) == (task.key, 10, "9.9", (Patch("9.9.v", "W", "all"),))
    assert work.edits[work.model, "ioi"] == (Edit("block", "9.9", "IO", strength=0.5, renormalise=True),)


def test_a_format_1_task_keeps_the_key_that_links_and_exported_code_know_it_by():
    assert list(read_work("w", SAVED.encode()).tasks) == ["own-36c9f3a83f1e79715c1a"]


def test_a_task_is_saved_with_its_template_and_settings_and_can_be_edited():
    work = Work()
    draft = Draft("template", bos=False, spelling=(("letter", "no-space"),), count=7)
    work.task = work.add_task(draft.task()).key
    work.follow((Patch(), Patch("3.1.q")))
    work.bos["ioi"] = True
    opened = read_work("w", to_json(work).encode())
    old = opened.tasks[work.task]
    assert (old, old.template, opened.bos) == (draft.task(), draft.template, {"ioi": True})
    new = opened.replace_task(old.key, replace(Draft.of(old), title="Renamed", count=9).task(old))
    assert (list(opened.tasks), opened.task, new.title, new.size) == ([new.key], new.key, "Renamed", 9)
    assert opened.trail == work.trail
    opened.remove_task(new.key)
    assert (opened.tasks, opened.trails, opened.task) == ({}, {}, "colored-objects")


def full_work():
    work = Work("openai-community/gpt2", n=7, lesson=(2, 1), prompt="Hi", settings={"card": "Map"})
    work.choose_task(work.add_task(make_task(MARKUP, TITLE)).key)
    work.follow((Patch(), Patch("3.1.q")))
    work.select(["9.9, mlp3"])
    work.rows[work.scope] = EditRow("zero", ("9.9", "1.1")), EditRow("force", (), ("END",))
    work.bos["ioi"] = True
    work.pin("key", Entry("Page", "Sentence", ("Caveat",), "Note", "Code", cells=(("a",), ("1",))))
    work.draft = Draft(files=(("a.xlsx", b"\xff\x00"),), columns=(("clean", "said"),), title="Half")
    return work


def test_the_browsers_items_hold_all_of_the_work_and_one_damaged_item_costs_no_other():
    work = full_work()
    items = {name: to_item(part) for name, part in parts(work).items()}
    assert from_items(items) == (work, {})
    damaged = next(name for name in items if name.startswith("trails"))
    restored, unread = from_items(items | {damaged: "{"})
    assert (restored, list(unread)) == (replace(work, trails={}), [damaged])


def test_a_file_holds_what_is_on_screen_with_its_unfinished_row():
    text = to_json(work := full_work())
    assert [edit["heads"] for edit in json.loads(text)["edits"][0]["edits"]] == [["1.1", "9.9"]]
    assert read_work("w", text.encode()) == replace(work, lesson=None, prompt="", settings={}, draft=Draft())


def test_an_opened_file_wins_over_the_address_and_says_what_it_brought():
    saved, waiting = full_work(), Work()
    link.apply_query(waiting, link.to_query(saved) | {"trail": "logits@END;5.5.q@END", "edits": "zero:2.2"})
    waiting.merge(saved)
    assert (waiting.trail, waiting.rows) == (saved.trail, saved.rows)
    assert saved.summary() == "1 task, 1 trail, 2 edits and 1 pinned figure"


def test_a_report_has_the_pinned_figures_or_else_all_and_names_the_rest():
    viewed, (first, second) = Viewed(), (Entry("Page", f"Figure {n}.", (), "", "") for n in "AB")
    viewed.add(1, first)
    viewed.add(2, second)
    viewed.miss(3, "The attention view.")
    everything, pinned = (viewed.report(pins, "").partition("Left out") for pins in ({}, {"b": second}))
    assert "Figure A." in everything[0] and "Figure B." in everything[0] and "The attention view." in everything[2]
    assert "Figure A." not in pinned[0] and "Figure B." in pinned[0] and "Not pinned: Figure A." in pinned[2]


def test_an_edited_row_keeps_its_positions_and_tags():
    row = {"clean": "Lima is in", "corrupted": "Oslo is in", "answers": ["a", "b"], "wrong_answers": ["c"]}
    task = make_task([row | {"position_verb": "is", "tag_size": "big"}] * 2)
    draft = Draft.of(task)
    assert draft.task(task) == task
    rows = (draft.rows[0], (2, ("Old Lima is in", *draft.rows[1][1][1:])), (0, ("a", "b", "c", "d", "")))
    _, edited, added = replace(draft, rows=rows).task(task).own_pairs
    assert (edited.marks, edited.tags, edited.right, added.row) == ({"VERB": (10,)}, {"size": "big"}, ("a", "b"), 3)


def test_saved_tasks_keep_their_keys_and_never_enter_a_link():
    work = Work()
    for task in (make_task(MARKUP, TITLE), make_task(EXAMPLES["Opposites"].pairs(5), TITLE, bos=True)):
        work.task = work.add_task(task).key
    opened = read_work("w", to_json(work).encode())
    assert opened.tasks == work.tasks
    assert [task.title for task in opened.tasks.values()] == [TITLE, f"{TITLE} (2)"]
    assert "opposite" not in str(link.to_query(work)).lower()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 7', "has format 7"),
        ("circuit-reuse work", "shopping", "not a file of saved work"),
        ('"9.9.v"', '"banana"', "damaged at trails.0.steps.0"),
        ('"strength": 0.5', '"strength": 9', "from 0 to 1"),
        ('"pairs": [', '"pairs": [7, ', "damaged at tasks.0.pairs.0"),
        ('"n": 10', '"n": -1', "number of pairs"),
        ("}]}]}", "", "not valid JSON"),
    ],
)
def test_nonsense_in_saved_work_names_the_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_work("w", SAVED.replace(old, new).encode())


def test_the_offered_python_gives_the_figures_numbers(shipped_lab, gpt2_lab, tmp_path):
    study, work = open_study("gpt2-medium", "colored-objects", lab=shipped_lab), Work()
    own = open_study("gpt2", work.add_task(make_task(MARKUP, TITLE)), lab=gpt2_lab)
    (tmp_path / WORK_FILE).write_text(to_json(work))
    shown = [
        figures.effects(study.at_most(200), presets.STAGES[study.task.key]["Gatherers' values"]),
        figures.edit_accuracy(study, (presets.REPAIR,)),
        figures.overlap_curve(Comparison(study, study.on(IOI), percent=3.0)),
        figures.scores(own),
    ]
    script = "".join(f"{figure.code}figure.table.to_json('{index}.json')\n" for index, figure in enumerate(shown))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    for index, figure in enumerate(shown):
        column = "effect" if index == 0 else "value"
        np.testing.assert_allclose(pd.read_json(tmp_path / f"{index}.json")[column], figure.table[column], atol=1e-4)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not any(name in ("src", "href") for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_in_every_view_and_export(gpt2_lab):
    work = Work("openai-community/gpt2", other="ioi", n=2)
    work.task, work.head = work.add_task(make_task(MARKUP, TITLE)).key, "9.9"
    study = open_study("gpt2", work.tasks[work.task], 2, lab=gpt2_lab)
    dataset, prompt = study.dataset, MARKUP[0]["clean"]

    tokens = Page(alignment_html(dataset, dataset.pairs[0]))
    assert "b" not in tokens.tags and "</</scriptscript><><bb>>" in tokens.text
    assert Page(attention_html([prompt, "<!--"], np.eye(2), "9.9")).tags == ["meta", "body", "div", "script", "script"]

    cells = [cell for row in csv.reader(io.StringIO(export.to_csv(figures.pairs(study)))) for cell in row]
    assert prompt in cells and f"'{MARKUP[1]['clean']}" in cells
    assert not any(cell.startswith("=") for cell in cells)

    figure = figures.cumulative_attribution(study)
    svg = ElementTree.fromstring(export.to_svg(figure))
    assert TITLE in list(svg.itertext())
    assert study.model.revision in "".join(svg.itertext())
    assert export.to_png(figure).startswith(b"\x89PNG")
    assert set(pd.read_csv(io.StringIO(export.to_csv(figure)), skiprows=4)["series"]) == {f"'{TITLE}"}

    viewed = Viewed()
    for shown in (figure, figures.pairs(study), figures.attention_to_tokens(study, "9.9")):
        viewed.add(shown.name, Entry.of(shown, TITLE))
    viewed.miss("card", TITLE)
    whole = Page(viewed.report({}, ""))
    assert not {"b", "script"} & set(whole.tags)
    assert prompt in whole.text and whole.tags.count("svg") == 2
    assert json.loads(to_json(work))["tasks"][0]["pairs"][0]["clean"] == prompt
