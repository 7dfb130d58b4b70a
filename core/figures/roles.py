"""What heads do: the map of all of them, and one head's card."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..analysis import accuracy, attribution, circuits, heads
from ..analysis import roles as rules
from ..charts import maps, plots
from ..charts.style import BLUE, GREY, ORANGE, ROLE_COLOURS, task_colours
from ..errors import InputError
from ..measurements import Attribute
from ..study import Study
from ..tasks.dataset import END, RIGHT, WRONG
from .figure import Figure, figure, on_pairs


def _colour(study: Study) -> str:
    return task_colours([study.task.title])[study.task.title]


def _sample_note(study: Study) -> str:
    return on_pairs(len(study.at_most(heads.CARD_PAIRS).dataset), study)


@figure
def head_roles(study: Study, score: str = "role") -> Figure:
    """All heads, coloured by role or by one of `analysis.roles.SCORES`."""
    table = rules.roles(study).reset_index()
    if score == "role":
        shown = table[["component", "layer", "head", "role"]]
        sentence = (
            f"{(table['role'] != rules.NO_ROLE).sum()} of {len(table)} heads have a clear role on {study.task.title}."
        )
        return Figure(sentence, shown, maps.role_map(shown, ROLE_COLOURS), f"{_sample_note(study)}.")
    if score not in rules.SCORES:
        raise InputError(f"Unknown score '{score}'. The scores are role, {', '.join(rules.SCORES)}.")
    shown, title = table[["component", "layer", "head", "role", score]], rules.SCORES[score]
    top = shown.dropna().sort_values(score, key=np.abs, ascending=False).head(3)
    colour = maps.scaled(shown, score, title, signed=score.endswith("effect"))
    largest = [f"{name} ({value:.0f}%)" for name, value in zip(top["component"], top[score], strict=True)]
    return Figure(
        f"The largest are {', '.join(largest) or 'unknown'}.",
        shown,
        maps.head_map(shown, colour, {score: title, "role": "Role"}, no_path=score),
        f"{_sample_note(study)}.",
    )


@figure
def find_heads(study: Study, role: str) -> Figure:
    """The heads with one role, strongest first."""
    table = rules.roles(study)
    score = {"inhibition": "query_effect", "content gatherer": "query_effect"}.get(role, role.replace(" ", "_"))
    score = score if score in rules.SCORES else "logit_effect"
    found = table.loc[table["role"] == role, [score]].sort_values(score, key=np.abs, ascending=False).reset_index()
    shown = found.rename(columns={score: "value"}).assign(label=found["component"])
    return Figure(
        f"{len(found)} heads have the role “{role}” on {study.task.title}: a head that {rules.MEANINGS[role]}.",
        found,
        plots.bars(shown, rules.SCORES[score], ROLE_COLOURS[role], row_height=18),
        f"{_sample_note(study)}.",
    )


@figure
def attention_to_positions(study: Study, head: str, position: str = END) -> Figure:
    result = heads.observed(study, position)
    table = heads.attention_by_position(result, head)
    top = table.sort_values("value").iloc[-1]
    return Figure(
        f"On {study.task.title}, {head} attends from {position} most to {top['label']} ({top['value']:.0f}%).",
        table,
        plots.bars(table, "Mean attention (%)", _colour(study), domain=(0, 100)),
        f"{on_pairs(len(result), study)}; 95% intervals. A position of several tokens gets their sum.",
    )


@figure
def attention_to_tokens(study: Study, head: str, position: str = END) -> Figure:
    table, aligned = heads.attention_by_token(heads.observed(study, position), head)
    top = table.sort_values("attention").iloc[-1]
    return Figure(
        f"Along the {study.task.title} prompt, its attention peaks at token {top['index']}, "
        f"{top['token'].strip()!r} ({top['attention']:.0f}%).",
        table,
        plots.token_bars(table, _colour(study)),
        f"{on_pairs(aligned, study)}, those that line up. Brackets mark tokens that vary.",
    )


@figure
def attention_and_writing(study: Study, head: str, position: str = END) -> Figure:
    result = heads.observed(study, position)
    table = heads.attention_and_writing(result, head)
    r = heads.writing_trend(table)
    trend = "shows no clear trend for" if abs(r) < heads.CLEAR_TREND else "promotes" if r > 0 else "demotes"
    palette = {RIGHT: BLUE, WRONG: ORANGE, "S1": "#e6b800", "LABEL": "#009e73"}
    colours = {name: palette.get(name, GREY) for name in table["position"].unique()}
    return Figure(
        f"On {study.task.title}, {head} {trend} the tokens that it attends to (r = {r:.2f}).",
        table,
        plots.dots(
            table,
            ("attention", f"Attention from {position} to the token (%)"),
            ("writes", "Written towards that token (logits)"),
            ("position", colours),
        ),
        f"{on_pairs(len(result), study)}; a dot for each marked token of each pair.",
    )


@figure
def attention_to_words(study: Study, head: str, position: str = END) -> Figure:
    result = heads.observed(study, position)
    table = heads.attention_by_word(result, head)
    return Figure(
        f"Among the candidate words, it attends most to {table['label'].iloc[0].strip()!r} "
        f"({table['value'].iloc[0]:.0f}%).",
        table,
        plots.bars(table, "Mean attention to a mention (%)", _colour(study)),
        f"{on_pairs(len(result), study)}; 95% intervals.",
    )


@figure
def promoted_tokens(study: Study, head: str) -> Figure:
    table = heads.promoted_tokens(study, head)
    return Figure(
        f"The tokens that {head} moves most at END, on the first {len(table)} pairs of {study.task.title}.",
        table,
        None,
        "Its output, read through the unembedding. In early layers this is mostly noise.",
    )


@figure
def head_effects(study: Study, head: str) -> Figure:
    """The head's effect in each standard stage, and its direct attribution."""
    sweeps, written = circuits.sweeps(study), study.get(Attribute())
    direct = attribution.of_head(written, head)
    table = accuracy.estimates(
        {
            f"to {sweep.target}": sweep.estimate(head)
            for sweep in sweeps
            if sweep.in_percent and not np.isnan(sweep.estimate(head).value)
        }
    )
    return Figure(
        f"On {study.task.title}, {head} adds {direct:+.2f} directly to the logit difference.",
        table,
        plots.bars(table, "Patching effect (%); negative helps", _colour(study)),
        f"Attribution: {on_pairs(len(written), study)}. Effects: n = {len(sweeps[0]):,}; "
        "stages with no path are left out.",
    )


@figure
def head_scores(study: Study, head: str) -> Figure:
    """What the head can do, whatever the task."""
    row = rules.roles(study).iloc[heads.head_index(study.model, head)]
    names = ("copy", "negative_copy", "induction", "duplicate_token", "previous_token")
    table = pd.DataFrame(
        {"label": [rules.SCORES[name] for name in names], "value": row[list(names)].astype(float).to_numpy()}
    )
    top = table.sort_values("value").iloc[-1]
    return Figure(
        f"Apart from any task, the highest score of {head} is its {top['label'].split(' (')[0].lower()}: "
        f"{top['value']:.0f}%.",
        table,
        plots.bars(table, "Score (%)", GREY, domain=(0, 100)),
        "Copying: how often a name put through the head comes out in its top five tokens "
        f"({2 * rules.PROBE_PAIRS} names). "
        f"Patterns: {rules.PROBE_PAIRS} random texts said twice, where induction and duplicate scores can reach 49%.",
    )


@figure
def cumulative_attribution(*studies: Study) -> Figure:
    """The logit difference as it builds up through the layers."""
    results = {study.task.title: study.get(Attribute()) for study in studies}
    table = pd.concat(
        [attribution.cumulative(result).assign(series=title) for title, result in results.items()], ignore_index=True
    )
    jumps = [
        (
            f"{title} gains most from {curve.loc[curve['value'].diff().idxmax(), 'after']} and ends at "
            f"{curve['value'].iloc[-1]:.2f}"
        )
        for title, curve in table.groupby("series", sort=False)
    ]
    return Figure(
        f"{'; '.join(jumps)}.",
        table,
        plots.lines(table, "Layers completed", "Logit difference so far", task_colours(results)),
        f"{'; '.join(on_pairs(len(results[study.task.title]), study) for study in studies)}; 95% bands. "
        "The parts add up to the final logit difference.",
    )
