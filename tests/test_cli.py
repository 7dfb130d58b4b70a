import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from core import LocalLab, make_task
from core.cli import main
from core.sharing.saved import to_json
from core.sharing.work import Work

from .browser import ROOT

ROW = {
    "clean": "Ruth met Simon. Ruth saw",
    "corrupted": "Ruth met Simon. Simon saw",
    "answer": "Simon",
    "corrupted_answer": "Ruth",
}


@pytest.fixture
def run(capsys, tiny_model):
    """Returns the JSON of a command that succeeds, or the message of one that is refused."""

    def call(command, *flags, tiny=True):
        code = main([command, *(["--model", tiny_model()] if tiny else []), *map(str, flags), "--json"])
        out, err = capsys.readouterr()
        assert (code, bool(out)) in ((0, True), (2, False))
        return json.loads(out) if out else err

    return call


def test_evaluate_patch_and_intervene_give_their_keys(run):
    data = ("--task", "ioi", "--n", 4, "--no-cache")
    assert run("evaluate", *data).keys() >= {"n", "accuracy", "metric"}
    patched = run("patch", *data, "--receivers", "1.0.q,mlp1", "--position", "end")
    assert (patched["n"], len(patched["effects"]), patched["effects"]["mlp1"]) == (4, 15, None)
    assert patched["effects"]["1.3"] != 0 < patched["seconds"]
    edited = run(
        "intervene", *data, "--force", "1.1,2.0", "--to", "WRONG", "--ablate", "0.1", "--with", "mean", "--control"
    )
    assert edited.keys() >= {"n", "before", "after", "fixed", "broken"}
    assert len(edited["control"]) == 7
    assert run("repair", *data, "--heads", 2).keys() >= {"heads", "before", "after"}


@pytest.mark.parametrize(
    "line",
    [
        "claims",
        "overlap",
        "evaluate --task world-capitals",
        "patch --task greater-than",
        "roles --task ioi",
        "roles --task colored-objects --head 19.1",
        "trace --task ioi",
        "repair --task colored-objects",
        "intervene --task colored-objects --force 19.1 --to WRONG --control",
    ],
)
def test_shipped_results_print_as_text_and_json_with_no_model(line, capsys, monkeypatch):
    monkeypatch.setattr(LocalLab, "_compute", lambda *_: pytest.fail("It had to compute."))
    assert main(line.split()) == 0
    assert len(capsys.readouterr().out.splitlines()) >= 3
    assert main([*line.split(), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)


def test_overlap_agrees_with_its_own_lists(run):
    found = run("overlap", "--model", "gpt2-medium", "--tasks", "ioi,colored-objects", tiny=False)
    assert set(found["shared"]) < set(found["union"])
    assert found["jaccard"] == len(found["shared"]) / len(found["union"])


def test_bad_rows_are_refused_unless_skipped(run, tmp_path):
    (path := tmp_path / "pairs.jsonl").write_text(f"{json.dumps(ROW)}\n{{broken\n{json.dumps(ROW | {'answer': ''})}")
    message = run("evaluate", "--pairs", path)
    assert all(
        part in message for part in ("Row 2: This line is not valid JSON", "Row 3: The answer is", "--skip-bad-rows")
    )
    assert run("evaluate", "--pairs", path, "--skip-bad-rows")["n"] == 1


def test_all_of_a_file_is_used_and_printed_pairs_read_back(run, tmp_path, capsys, tiny_model):
    main(["pairs", "--model", tiny_model(), "--task", "ioi", "--n", "120"])
    (path := tmp_path / "pairs.jsonl").write_text(capsys.readouterr().out)
    from_file, built_in = run("evaluate", "--pairs", path), run("evaluate", "--task", "ioi", "--n", 120)
    assert (from_file["n"], from_file["metric"]) == (120, pytest.approx(built_in["metric"], abs=1e-5))


def test_pairs_shows_what_is_run_and_scored(run, tmp_path):
    (path := tmp_path / "pairs.csv").write_text("clean,twin,answer,corrupted_answer\nRuth and Kate to,Ruth to,Amy,Ben")
    assert "--columns" in run("pairs", "--pairs", path)
    found = run("pairs", "--pairs", path, "--columns", "corrupted=twin", "--spelling", "letter=space", "--bos")
    shown = found["pairs"][0]["run"]
    assert ("".join(shown["clean"]), shown["right"], shown["pair"]) == ("<|endoftext|>Ruth and Kate to", [" Amy"], 2)
    assert [shown["corrupted"][index] for index in shown["alignment"][-3:]] == [" to"] * 3


def test_templates_and_saved_work_are_sources(run, tmp_path):
    (path := tmp_path / "t.toml").write_text(
        'clean = "When {n1} met {n2}, {n1} saw"\ncorrupted = "When {n1} met {n2}, {n2} saw"\n'
        'answer = "{n2}"\ncorrupted_answer = "{n1}"\nwords = "n: Ruth, Simon, Kate"'
    )
    assert run("patch", "--template", path, "--receivers", "1.1.v", "--position", "N1_2")["n"] == 6
    work = Work()
    work.add_task(make_task([ROW], "Mine"))
    (path := tmp_path / "work.json").write_text(to_json(work))
    assert run("evaluate", "--work", path, "--task", "Mine")["n"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("patch --task ioi --receivers 30.2.q", "has no 30.2"),
        ("patch --task ioi --position NOWHERE", "no position 'NOWHERE'"),
        ("patch --task sums", "Unknown task 'sums'"),
        ("patch --task ioi --n 0", "at least 1"),
        ("patch --task ioi --n 99999999", "from 1 to 50,000"),
        ("patch --task greater-than", "cannot express Greater-Than"),
        ("evaluate --pairs nowhere.csv", "Cannot read 'nowhere.csv'"),
        ("intervene --task ioi", "Name an edit"),
        ("intervene --task ioi --edit force:1.1:WRONG:END:much", "not a number"),
        ("overlap --tasks ioi", "two tasks"),
        ("overlap --n 2 --percent 0", "above 0"),
        ("roles --task ioi --head mlp1", "is an MLP"),
    ],
)
def test_bad_input_exits_2_with_the_cause(run, line, cause):
    assert cause in run(*line.split())


class Hub(BaseHTTPRequestHandler):
    """A model hub with one model, whose files break off halfway."""

    def do_HEAD(self):
        known = self.path.startswith("/some/model/")
        self.send_response(200 if known else 404)
        headers = {"ETag": '"abc"', "X-Repo-Commit": "a" * 40, "Content-Length": "1000"}
        for name, value in (headers if known else {"X-Error-Code": "RepoNotFound"}).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("model", "cause"), [("no/such", "Unknown model 'no/such'"), ("some/model", "download of 'some/model' failed")]
)
def test_an_unknown_model_and_a_broken_download_are_named(tmp_path, model, cause):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        line = [sys.executable, "-m", "core", "evaluate", "--model", model, "--task", "ioi"]
        done = subprocess.run(line, env=settings, cwd=ROOT, capture_output=True, text=True)
        hub.shutdown()
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.rglob("config.json"))
