"""Each head's role on a task, from measurements and fixed rules. docs/method.md gives the rules and their record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..measurements import Attribute, Observe, Patch, Probe
from ..study import Study
from ..tasks.dataset import DIFF, END, RIGHT, WRONG, TokenPair
from ..tasks.probe import PROBE
from . import attribution, stats, trails
from .heads import CARD_PAIRS, attention_to, candidates
from .nodes import node_table

NO_ROLE = "no clear role"
MEANINGS = {
    "mover": "attends to a candidate answer and moves it into the prediction",
    "negative mover": "suppresses the candidate answer that it attends to",
    "inhibition": "attends to a wrong answer and steers the heads that help most",
    "content gatherer": "attends to the changed token and steers the heads that help most",
    "induction": "finds an earlier use of the current token and attends to what followed it",
    "duplicate token": "attends to an earlier use of the current token",
    "previous token": "attends to the token before",
    "answer writer": "writes an answer that is not in the prompt",
    "answer suppressor": "writes against an answer that is not in the prompt",
    NO_ROLE: "meets none of the rules",
}
ROLES = tuple(role for role in MEANINGS if role != NO_ROLE)
# All in percent.
SCORES = {
    "logit_effect": "Effect on the logits (%)",
    "query_effect": "Effect on the top five's queries (%)",
    "to_candidates": "Attention from END to candidate answers (%)",
    "to_right": "Attention from END to RIGHT (%)",
    "to_wrong": "Attention from END to WRONG (%)",
    "to_question": "Attention from END to DIFF, if no option (%)",
    "copy": "Copy score (%)",
    "negative_copy": "Negative copy score (%)",
    "induction": "Induction score (% of attention)",
    "duplicate_token": "Duplicate-token score (% of attention)",
    "previous_token": "Previous-token score (% of attention)",
}

# Calibrated on GPT-2 Small against Wang et al., and frozen before any other model was scored.
COPIES = 50
ATTENDS = 10
MOVES_LOGITS = 1
STEERS_QUERIES = 2
ON_TASK_PATTERN = 25
# 40% of the highest possible score. Only the second half of a repeated text has earlier copies to attend to.
PATTERN = {"induction": 20, "duplicate_token": 20, "previous_token": 40}


def _earlier_uses(position: str, shift: int, pair: TokenPair) -> list[int]:
    (query,) = pair.find(position)
    return [key + shift for key in range(query - shift) if pair.clean[key] == pair.clean[query]]


def _before(position: str, pair: TokenPair) -> list[int]:
    return [index - 1 for index in pair.find(position) if index]


def _question(pair: TokenPair) -> tuple[int, ...]:
    return () if pair.diff in pair.find(RIGHT) + pair.find(WRONG) else (pair.diff,)


def _off_the_first(keys: Callable[[TokenPair], Sequence[int]], pair: TokenPair) -> list[int]:
    """Heads with nothing to do rest on the first token, so attention there shows no pattern."""
    return [key for key in keys(pair) if key]


def evidence(study: Study) -> pd.DataFrame:
    """One row a head, with every number that the rules read."""
    sample, heads = study.at_most(CARD_PAIRS), study.model.graph.heads
    probed = Study(study.lab, study.model, PROBE).get(Probe())
    # The first sweep is asked for here too, so that all three share each pair's clean run.
    at_end, at_diff, _ = sample.get_all([Observe(END), Observe(DIFF), Patch()])
    views = {END: at_end, DIFF: at_diff}
    table = pd.DataFrame({name: 100 * scores.mean(0) for name, scores in probed.rows.items()}, index=heads)

    def attention(position: str, keys: Callable[[TokenPair], Sequence[int]]) -> np.ndarray:
        return 100 * attention_to(views[position], keys).mean(0)

    table["answer_in_prompt"] = at_end.dataset.mentions_answers
    table["to_candidates"] = attention(END, candidates)
    table["to_right"] = attention(END, lambda pair: pair.find(RIGHT))
    table["to_wrong"] = attention(END, lambda pair: pair.find(WRONG))
    table["to_question"] = attention(END, partial(_off_the_first, _question))
    for position in views:
        patterns = partial(_earlier_uses, position, 1), partial(_earlier_uses, position, 0), partial(_before, position)
        for score, keys in zip(PATTERN, patterns, strict=True):
            table[f"{score}_at_{position}"] = attention(position, partial(_off_the_first, keys))
    sweeps = trails.sweeps(sample, trails.default_trail(sample, stages=2))
    for name, sweep in zip(("logit_effect", "query_effect"), [*sweeps, None], strict=False):
        table[name] = sweep.heads["effect"] if sweep and sweep.in_percent else np.nan
        # With a reversed gap, an effect's sign no longer says whether the head helps.
        table[f"{name}_clear"] = sweep.heads["clear"] & (sweep.gap.value > 0) if sweep else False
    table["written"], table["written_clear"] = np.nan, False
    if not at_end.dataset.mentions_answers:
        parts = sample.get(Attribute())
        written = stats.means(attribution.of_heads(parts), parts.dataset.prompt_units)
        is_large = np.abs(written[0]) >= MOVES_LOGITS / 100 * abs(parts["total"].mean())
        table["written"] = written[0]
        table["written_clear"] = is_large & stats.clearly_not_zero(written, parts.dataset.prompt_units)
    return table


def _on_task(table: pd.DataFrame, score: str) -> pd.Series:
    return table[[f"{score}_at_{position}" for position in (END, DIFF)]].max(axis=1)


def judge(table: pd.DataFrame) -> pd.Series:
    """The first rule that a head meets gives its role. Each needs evidence from this task."""
    effect = table["logit_effect"]
    direct = table["logit_effect_clear"] & (effect.abs() >= MOVES_LOGITS)
    reads = direct & table["answer_in_prompt"] & (table["to_candidates"] >= ATTENDS)
    writes = direct & table["written_clear"]
    steers = (
        table["query_effect_clear"]
        & (table["query_effect"] <= -STEERS_QUERIES)
        & (table["query_effect"].abs() >= effect.abs() / 2)
    )
    helps_by_looking = (effect < 0) & (table["to_right"] > table["to_wrong"])
    rules = {
        "content gatherer": steers & (table["to_question"] >= ATTENDS) & (table["to_question"] >= table["to_wrong"]),
        "inhibition": steers & (table["to_wrong"] >= ATTENDS) & (table["to_wrong"] > table["to_right"]),
        "negative mover": reads & (table["negative_copy"] >= COPIES),
        "mover": reads & ((table["copy"] >= COPIES) | helps_by_looking),
        "answer writer": writes & (effect < 0) & (table["written"] > 0),
        "answer suppressor": writes & (effect > 0) & (table["written"] < 0),
    }
    for score, least in PATTERN.items():
        able = table[score] >= least
        # Many heads glance at the token before, so that role also needs the random text.
        plainly_at_work = (table[f"{score}_at_{DIFF}"] >= ON_TASK_PATTERN) & (score != "previous_token")
        rules[score.replace("_", " ")] = (able & (_on_task(table, score) >= ATTENDS)) | plainly_at_work
    return pd.Series(np.select(list(rules.values()), list(rules), NO_ROLE), index=table.index)


def roles(study: Study) -> pd.DataFrame:
    """The evidence, with each head's layer, number and role on this task."""
    return study.lab.memo(_judged, study.at_most(CARD_PAIRS)).copy()


def _judged(study: Study) -> pd.DataFrame:
    table = evidence(study)
    return node_table(study.model.graph.heads).join(table).assign(role=judge(table))


def role_of(study: Study, components: pd.Series) -> pd.Series:
    return components.map(roles(study)["role"]).fillna("MLP")


@dataclass(frozen=True)
class Verdict:
    role: str
    # The evidence for the role, or for there being none.
    reason: str
    # What the head can do on other text, and whether it does so on this task.
    capabilities: dict[str, bool]


def verdict(study: Study, head: str) -> Verdict:
    table = roles(study).iloc[[study.model.graph.head_index(head)]]
    row = table.iloc[0]
    looks = f"{row['to_candidates']:.0f}% of its attention at END goes to candidate answers"
    direct = "unknown" if np.isnan(row["logit_effect"]) else f"{row['logit_effect']:+z.1f}%"
    moves = f"its effect on the logits is {direct}"
    steers = f"its effect on the queries of the five heads that help most is {row['query_effect']:+.1f}%"
    writes = f"with no answer in the prompt, it adds {row['written']:+.2f} to the logit difference, and {moves}."
    sides = f"{row['to_right']:.0f}% to RIGHT and {row['to_wrong']:.0f}% to WRONG"
    unsure = "" if row["logit_effect_clear"] else ", which these pairs do not tell from zero"
    reasons = {
        "mover": f"{looks} ({sides}), {moves}, and its copy score is {row['copy']:.0f}%.",
        "negative mover": f"{looks}, {moves}, and its negative copy score is {row['negative_copy']:.0f}%.",
        "inhibition": f"{row['to_wrong']:.0f}% of its attention at END goes to WRONG, and {steers}.",
        "content gatherer": f"{row['to_question']:.0f}% of its attention at END goes to DIFF, and {steers}.",
        "answer writer": writes,
        "answer suppressor": writes,
        NO_ROLE: f"{looks}, and {moves}{unsure}." if row["answer_in_prompt"] else f"{moves}{unsure}.",
    }
    copying = (("mover", "copy"), ("negative mover", "negative_copy"))
    can = {role: row["role"] == role for role, score in copying if row[score] >= COPIES}
    for score, least in PATTERN.items():
        role, on_task = score.replace("_", " "), _on_task(table, score).iloc[0]
        reasons[role] = (
            f"{on_task:.0f}% of its attention has this pattern on this task, and {row[score]:.0f}% on random text."
        )
        if row[score] >= least:
            can[role] = on_task >= ATTENDS
    reason = reasons[row["role"]]
    return Verdict(row["role"], reason[0].upper() + reason[1:], {role: bool(used) for role, used in can.items()})
