"""What the HTML report of a visitor's work holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape

from .. import figures
from ..analysis.comparison import Comparison
from ..analysis.intervention import default_edits
from ..charts import render
from ..errors import InputError
from ..figures import Figure
from ..results.driver import NotComputedError
from ..study import Study
from .work import Work


def report(work: Work, study: Study, credit: str = "") -> str:
    other = study.on(work.all_tasks.get(work.other, study.task))
    both = list(dict.fromkeys((study, other)))
    sections: dict[str, list[Callable[[], figures.Figure]]] = {
        "The task": [partial(figures.scores, study), partial(figures.pairs, study.at_most(10))],
        "Path patching": [
            *(partial(make, study, patch) for patch in work.trail for make in (figures.effects, figures.ranking)),
            partial(figures.circuit, study, work.trail),
        ],
        "Head roles": [partial(figures.head_roles, study)],
    }
    if work.head:
        card = (figures.attention_to_positions, figures.attention_and_writing, figures.head_effects)
        sections[f"Head {work.head}"] = [partial(make, one, work.head) for make in card for one in both]
    if other != study:
        views = (figures.union_circuit, figures.overlap_counts, figures.overlap_curve)
        sections[f"Overlap with {other.task.title}"] = [partial(make, Comparison(study, other)) for make in views]
    if edits := work.edits.get(work.scope, default_edits(study)):
        results = (figures.edit_accuracy, figures.edit_control, figures.edit_cumulative)
        sections[f"Intervention: {'; '.join(map(str, edits))}"] = [partial(make, study, edits) for make in results]
    return to_report(f"{study.task.title} on {study.model.title}", sections, credit)


def _section(make: Callable[[], Figure]) -> str:
    try:
        figure = make()
    except NotComputedError:
        return "<p class=note>One figure is left out, because it has not been computed. Open its page first.</p>"
    except InputError as error:
        return f"<p class=note>One figure is left out: {escape(str(error))}</p>"
    body = figure.table.head(200).to_html(index=False, border=0) if figure.chart is None else render.svg(figure.spec)
    cut = " The first 200 rows are shown." if figure.chart is None and len(figure.table) > 200 else ""
    return (
        f"<figure><p>{escape(figure.sentence)}</p>{body}"
        f"<p class=note>{escape(figure.settings['method'])}{cut} {escape(figure.settings['model'])}.</p>"
        f"<details><summary>Python</summary><pre>{escape(figure.code)}</pre></details></figure>"
    )


def to_report(title: str, sections: Mapping[str, Sequence[Callable[[], Figure]]], credit: str) -> str:
    """One page with no scripts and no outside files."""
    body = "".join(f"<h2>{escape(name)}</h2>{''.join(map(_section, figures))}" for name, figures in sections.items())
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>
body {{ font: 16px/1.5 sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; background: white; color: #222 }}
figure {{ margin: 0 0 2.5em }} svg {{ max-width: 100%; height: auto }} pre {{ white-space: pre-wrap }}
td, th {{ padding: 2px 8px; text-align: left; font-size: 14px; white-space: pre-wrap }}
.note, details {{ color: #666; font-size: 13px }}
</style>
<h1>{escape(title)}</h1>{body}<p class=note>Made with Circuit Reuse. {escape(credit)}</p></html>"""
