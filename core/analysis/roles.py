"""A verdict on each head, from measurements and fixed rules. docs/method.md gives the rules and their record."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..measurements import Observe, Patch, Probe
from ..study import Study
from ..tasks.dataset import DIFF, END, RIGHT, WRONG, TokenPair
from ..tasks.probe import PROBE
from . import trails
from .heads import CARD_PAIRS, attention_to, candidates
from .nodes import node_table

ROLES = ("mover", "negative mover", "inhibition", "content gatherer", "induction", "duplicate token", "previous token")
NO_ROLE = "no clear role"
MEANINGS = {
    "mover": "copies a word that it attends to into the prediction",
    "negative mover": "suppresses the word that it attends to",
    "inhibition": "attends to a wrong answer and steers the movers away from it",
    "content gatherer": "attends to what is being asked and tells the movers",
    "induction": "finds an earlier use of the current token and attends to what followed it",
    "duplicate token": "attends to an earlier use of the current token",
    "previous token": "attends to the token before",
    NO_ROLE: "meets none of the rules",
}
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


def evidence(study: Study) -> pd.DataFrame:
    """One row a head, with every number that the rules read."""
    sample = study.at_most(CARD_PAIRS)
    # What a head can do does not depend on the task, so it is always probed on the same names.
    probed = Study(study.lab, study.model, PROBE).get(Probe())
    # The first sweep is asked for here too, so that all three share each pair's clean run.
    at_end, at_diff, _ = sample.get_all([Observe(END), Observe(DIFF), Patch()])
    views = {END: at_end, DIFF: at_diff}
    table = pd.DataFrame(
        {name: 100 * scores.mean(0) for name, scores in probed.rows.items()}, index=study.model.graph.heads
    )

    def attention(position: str, keys: Callable[[TokenPair], list[int] | tuple[int, ...]]) -> np.ndarray:
        return 100 * attention_to(views[position], keys).mean(0)

    table["to_candidates"] = attention(END, candidates)
    table["to_right"] = attention(END, lambda pair: pair.find(RIGHT))
    table["to_wrong"] = attention(END, lambda pair: pair.find(WRONG))
    table["to_question"] = attention(END, _question)
    for position in views:
        table[f"induction_at_{position}"] = attention(position, partial(_earlier_uses, position, 1))
        table[f"duplicate_token_at_{position}"] = attention(position, partial(_earlier_uses, position, 0))
        table[f"previous_token_at_{position}"] = attention(position, partial(_before, position))
    sweeps = trails.sweeps(sample, trails.default_trail(sample, stages=2))
    for name, sweep in zip(("logit_effect", "query_effect"), [*sweeps, None], strict=False):
        # Where the prompts score alike, there is no percentage to judge by.
        usable = sweep is not None and sweep.in_percent and not sweep.gap.includes_zero
        table[name] = sweep.heads["effect"] if sweep and sweep.in_percent else np.nan
        table[f"{name}_clear"] = (sweep.heads["low"] * sweep.heads["high"] > 0) if sweep and usable else False
    return table


def judge(table: pd.DataFrame) -> pd.Series:
    """The first rule that a head meets gives its role."""
    direct = table["logit_effect_clear"] & (table["logit_effect"].abs() >= MOVES_LOGITS)
    reads = direct & (table["to_candidates"] >= ATTENDS)
    steers = (
        table["query_effect_clear"]
        & (table["query_effect"] <= -STEERS_QUERIES)
        & (table["query_effect"].abs() >= table["logit_effect"].abs() / 2)
    )
    helps_by_looking = (table["logit_effect"] < 0) & (table["to_right"] >= table["to_wrong"])
    rules = {
        "content gatherer": steers & (table["to_question"] >= ATTENDS) & (table["to_question"] >= table["to_wrong"]),
        "inhibition": steers & (table["to_wrong"] >= ATTENDS) & (table["to_wrong"] > table["to_right"]),
        "negative mover": reads & (table["negative_copy"] >= COPIES),
        "mover": reads & ((table["copy"] >= COPIES) | helps_by_looking),
    }
    for score, least in PATTERN.items():
        # Many heads glance at the token before, so only the random text decides that role.
        on_task = (table[f"{score}_at_{DIFF}"] >= ON_TASK_PATTERN) & (score != "previous_token")
        rules[score.replace("_", " ")] = (table[score] >= least) | on_task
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
    reason: str
    # What the head can do, and whether this task makes use of it.
    capabilities: dict[str, bool]

    @property
    def label(self) -> str:
        """A head can earn a role on random text alone, which must not read as work on this task."""
        return self.role if self.capabilities.get(self.role, True) else f"{self.role} (idle)"


def verdict(study: Study, head: str) -> Verdict:
    row = roles(study).iloc[study.model.graph.head_index(head)]
    looks = f"{row['to_candidates']:.0f}% of its attention at END goes to candidate answers"
    direct = "unknown" if np.isnan(row["logit_effect"]) else f"{row['logit_effect']:+.1f}%"
    moves = f"its effect on the logits is {direct}"
    steers = f"its effect on the movers' queries is {row['query_effect']:+.1f}%"
    reasons = {
        "mover": f"{looks}, {moves}, and its copy score is {row['copy']:.0f}%.",
        "negative mover": f"{looks}, {moves}, and its negative copy score is {row['negative_copy']:.0f}%.",
        "inhibition": f"{row['to_wrong']:.0f}% of its attention at END goes to WRONG, and {steers}.",
        "content gatherer": f"{row['to_question']:.0f}% of its attention at END goes to DIFF, and {steers}.",
        NO_ROLE: f"{looks}, and {moves}.",
    }
    can = {
        role: row["role"] == role or (row["to_candidates"] >= ATTENDS and abs(row["logit_effect"]) >= MOVES_LOGITS)
        for role, score in (("mover", "copy"), ("negative mover", "negative_copy"))
        if row[score] >= COPIES
    }
    for score, least in PATTERN.items():
        role, on_task = score.replace("_", " "), max(row[f"{score}_at_{position}"] for position in (END, DIFF))
        reasons[role] = (
            f"{row[score]:.0f}% of its attention on random text has this pattern, and {on_task:.0f}% on this task."
        )
        if row[score] >= least:
            can[role] = on_task >= ATTENDS
    return Verdict(row["role"], reasons[row["role"]], {role: bool(used) for role, used in can.items()})
