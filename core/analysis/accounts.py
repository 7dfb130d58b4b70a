"""A plain account of a head on any task: where it writes, what it reads, what it promotes, and whether that helps.

It needs no role, and reports measurements only.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..graph import Node, in_order
from ..measurements import Attribute, Promote, Result
from ..study import Study
from ..tasks.dataset import END, MEANINGS
from . import attribution, stats, trails
from .heads import CARD_PAIRS, PROMOTION_PAIRS, observed
from .roles import ATTENDS, MOVES_LOGITS
from .sweep import Sweep
from .words import listed, sentences


@dataclass(frozen=True)
class Account:
    head: Node
    # The position at which its output matters most, and what that output reaches.
    writes_at: str
    reaches: str
    effect: stats.Estimate
    is_clear: bool
    # Negative effects help only while the gap is the right way round.
    helps: bool
    # Its most attended token from there, apart from the first, and the two shares in percent.
    reads: str
    attention: float
    resting: float
    # What it adds to the logit difference directly, and its top tokens on a pair where it acts strongly.
    direct: stats.Estimate
    promotes: list[str]
    example: int

    @property
    def matters(self) -> bool:
        return abs(self.effect.value) >= MOVES_LOGITS

    def __str__(self) -> str:
        if np.isnan(self.effect.value):
            return sentences(self._reading, "The prompts score alike, so its effect has no size.")
        effect = f"{self.effect:+z.1f%}"
        if not self.matters:
            return sentences(self._reading, f"It matters little here: its largest effect is {effect}.")
        verb = "helps" if self.helps else "works against the answer"
        if not self.is_clear:
            verb = f"{verb} on these pairs, too few or too mixed to be sure"
        outcome = f"What it writes at {self.writes_at} {verb}: its effect on {self.reaches} is {effect}."
        return sentences(self._reading, self._promoting, outcome)

    @property
    def _reading(self) -> str:
        rest = f"{self.resting:.0f}% rests on the first token"
        if self.attention < ATTENDS:
            return f"From {self.writes_at} it reads no one token much; {rest}."
        return f"From {self.writes_at} it reads {self.reads} most ({self.attention:.0f}% of its attention; {rest})."

    @property
    def _promoting(self) -> str:
        if not self.promotes:
            return "It acts through later parts, and not on the prediction itself."
        side = "the answer" if self.direct.value > 0 else "the corrupted answer"
        lean = "neither answer clearly" if self.direct.includes_zero and not np.isnan(self.direct.low) else side
        tokens = listed(list(map(repr, self.promotes)))
        example = f"on pair {self.example}, for one, it raises {tokens} most"
        return f"It favours {lean} ({self.direct.value:+z.2f} in logits); {example}."


def _stages(study: Study) -> list[Sweep]:
    return study.lab.short_memo(trails.sweeps, study.at_most(CARD_PAIRS))


def _effects(stages: list[Sweep]) -> pd.DataFrame:
    """A column for each stage, in percent."""
    return pd.DataFrame(
        {n: sweep.heads["effect"] * (1 if sweep.in_percent else np.nan) for n, sweep in enumerate(stages)}
    )


def heads_that_matter(study: Study) -> list[Node]:
    """Those with an effect of at least 1% in a standard stage; a clear one, if the pairs allow any to be clear."""
    stages = _stages(study)
    large = _effects(stages).abs() >= MOVES_LOGITS
    clear = large & pd.DataFrame({number: sweep.heads["clear"] for number, sweep in enumerate(stages)})
    chosen = (clear if clear.any(axis=None) else large).any(axis=1)
    return in_order(chosen.index[chosen])


def _most_read(result: Result, head: Node, position: str) -> tuple[str, float, float]:
    """The description of a token that draws most attention over all pairs, its share, and the first token's."""
    dataset, shares = result.dataset, defaultdict[str, float](float)
    names = sorted(dataset.position_names, key=lambda name: name in MEANINGS)
    rows = 100 * result.of("attention", head).astype(float) / len(result)
    for row, pair in zip(rows, dataset.pairs, strict=True):
        (own,) = pair.find(position)
        earlier = [index + 1 for index in range(own - 1) if pair.clean[index] == pair.clean[own]]
        described = {"its own token": [own]} | {name: list(pair.find(name)) for name in names}
        described |= {"the token before": [own - 1], "the token after an earlier use of its own": earlier}
        for index, token in enumerate(pair.clean):
            described.setdefault(f"the token {dataset.texts[token]!r}", []).append(index)
        for description, indices in described.items():
            shares[description] += sum(row[index] for index in indices if index > 0)
    # Among descriptions of much the same tokens, the earlier is the plainer.
    best = next(text for text, share in shares.items() if share >= 0.95 * max(shares.values()))
    return best, float(shares[best]), float(rows[:, 0].sum())


def account(study: Study, name: str) -> Account:
    head, sample, stages = study.model.graph.find(name), study.at_most(CARD_PAIRS), _stages(study)
    effects = _effects(stages).iloc[study.model.graph.head_index(head)]
    sweep = stages[int(effects.abs().fillna(-1).argmax())]
    position, dataset = sweep.patch.position, sweep.result.dataset
    effect = sweep.estimate(head) if sweep.in_percent else stats.Estimate(np.nan)
    reads, attention, resting = _most_read(observed(study, position), head, position)
    promoted, parts = sample.at_most(PROMOTION_PAIRS).get(Promote()), sample.get(Attribute())
    example = int(np.abs(parts.of("parts", head)[: len(promoted)]).argmax())
    is_direct = position == END and abs(effects.iloc[0]) >= max(MOVES_LOGITS, abs(effect.value) / 2)
    return Account(
        head=head,
        writes_at=dataset.own_name(position),
        reaches=sweep.target,
        effect=effect,
        is_clear=bool(sweep.table["clear"][head]),
        helps=bool(effect.value * sweep.gap.value < 0),
        reads=reads,
        attention=attention,
        resting=resting,
        direct=attribution.of_head(parts, head),
        promotes=promoted.of("promoted", head)[example, :3].tolist() if is_direct else [],
        example=promoted.dataset.pairs[example].row,
    )
