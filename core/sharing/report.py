"""What the HTML report of a visitor's work holds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from .. import figures
from ..analysis.comparison import Comparison
from ..analysis.intervention import default_edits
from ..study import Study
from .export import to_report
from .work import Work


def report(work: Work, study: Study) -> str:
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
    if edits := work.edits.get(work.place, default_edits(study)):
        results = (figures.edit_accuracy, figures.edit_control, figures.edit_cumulative)
        sections[f"Intervention: {'; '.join(map(str, edits))}"] = [partial(make, study, edits) for make in results]
    return to_report(f"{study.task.title} on {study.model.title}", sections)
