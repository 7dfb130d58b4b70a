import re
import subprocess
import sys

from core import figures, open_study
from core.tasks.template import read_template

from .browser import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), flags=re.DOTALL)


def test_the_python_examples_run(tmp_path):
    script = "\n".join(blocks("python.md", "python"))
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)
    assert "come from 15.14" in done.stdout
    assert "(12, 104)" in done.stdout


def test_the_template_example_reads(tmp_path):
    (path := tmp_path / "example.toml").write_text(blocks("own-tasks.md", "toml")[0])
    assert len(read_template(path).pairs()) == 4 * 3 * 4 * 3


def test_figures_display_in_a_notebook(shipped_lab):
    study = open_study("gpt2", "ioi", lab=shipped_lab)
    assert figures.scores(study)._repr_mimebundle_()["image/svg+xml"].startswith("<svg")
    assert "<table" in figures.pairs(study)._repr_mimebundle_()["text/html"]


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
            if anchor:
                assert f"# {anchor.replace('-', ' ')}" in (page.parent / target).read_text().lower()
