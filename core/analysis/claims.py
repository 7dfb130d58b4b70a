"""The paper's claims beside what the stored results show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .. import paper
from ..measurements import Evaluate, Patch
from ..models import LARGE, MEDIUM, SMALL, NotDownloadedError
from ..results.lab import Lab, NotComputedError
from ..sharing.link import write_trail
from ..study import Study
from ..tasks import COLORED_OBJECTS, GREATER_THAN, IOI, WORLD_CAPITALS
from ..tasks.pairs import Task
from . import accuracy, circuits, heads, intervention, scale
from .overlap import Circuit, Overlap
from .roles import roles
from .stats import Estimate
from .sweep import Sweep

RULE = (
    "A claim is split into checks. It holds if all pass, partly if some do, and does not hold if none do. "
    "A figure passes if the paper's is within a tenth of ours, or within our 95% interval widened by √2, since "
    "the paper drew its own sample. A named head passes if it helps and is among the ten heads that help most."
)
TOP = 10
Finding = tuple[str, Sequence[bool]]


def close(ours: Estimate | float, papers: float) -> bool:
    ours = ours if isinstance(ours, Estimate) else Estimate(ours)
    reach = ours.high - ours.value if papers > ours.value else ours.value - ours.low
    return bool(abs(papers - ours.value) <= np.fmax(abs(papers) / 10, np.sqrt(2) * reach))


def verdict_of(checks: Sequence[bool]) -> str:
    return "holds" if all(checks) else "partly" if any(checks) else "does not hold"


def _named(sweep: Sweep, names: Sequence[str]) -> Finding:
    text = "; ".join(f"{name} {sweep.estimate(name):+.1f}" for name in names)
    return text, [name in sweep.most_helpful(TOP) and sweep.estimate(name).value < 0 for name in names]


def _share(found: set[str], circuit: Sequence[str]) -> str:
    return f"{len(found)}/{len(circuit)} (MLPs: {sum(name.startswith('mlp') for name in found)})"


class _Findings:
    """One method a claim: what we measured, and which of the claim's checks pass."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._sweeps: dict[tuple[Task, Patch], Sweep] = {}

    def study(self, task: Task = COLORED_OBJECTS, model: str = MEDIUM) -> Study:
        return Study(self.lab, self.lab.model(model), task)

    def sweep(self, task: Task, patch: Patch) -> Sweep:
        if (task, patch) not in self._sweeps:
            self._sweeps[task, patch] = Sweep(self.study(task).get(patch))
        return self._sweeps[task, patch]

    def stage(self, task: Task, number: int) -> Sweep:
        return self.sweep(task, circuits.standard_trail(self.study(task))[number])

    def circuit(self, task: Task, mlps: bool = False) -> Circuit:
        return Circuit([self.sweep(task, patch) for patch in circuits.standard_trail(self.study(task))], mlps)

    def edited(self, name: str) -> intervention.Outcome:
        return intervention.outcome(self.study(), [paper.EDITS[name]])

    def colour_accuracy(self) -> Finding:
        result = self.study().get(Evaluate())
        right, listed = accuracy.accuracy(result), accuracy.among_options(result)
        return f"{right:.1f%}; one of the three in {listed:.1f%}", [close(right, 49.6), close(listed, 100)]

    def small_fails(self) -> Finding:
        right = accuracy.accuracy(self.study(model=SMALL).get(Evaluate()))
        return f"{right:.1f%}, where guessing gives 33.3%", [right.low <= 100 / 3]

    def prefers_io(self) -> Finding:
        result = self.study(IOI).get(Evaluate())
        share = accuracy.preference(result)
        return f"{share:.1f%}; logit difference {accuracy.metric(result):.2f}", [close(share, 100)]

    def colour_movers(self) -> Finding:
        sweep = self.stage(COLORED_OBJECTS, 0)
        text, checks = _named(sweep, ("15.14", "16.15", "17.4", "18.5", "19.15"))
        return text, [*checks, close(sweep.estimate("15.14"), -28), close(sweep.estimate("16.15"), -13)]

    def gatherers(self) -> Finding:
        return _named(self.stage(COLORED_OBJECTS, 1), (*paper.GATHERERS, "13.3"))

    def colour_induction(self) -> Finding:
        return _named(self.stage(COLORED_OBJECTS, 2), ("9.3", "6.4"))

    def blocked(self) -> Finding:
        name = "Block gatherers: question"
        after = accuracy.accuracy(self.edited(name).after)
        table = intervention.control(self.study(), [paper.EDITS[name]])
        unedited, random_sets = table.iloc[0], table["value"].iloc[2:].mean()
        text = (
            f"{after:.1f%}; random heads {random_sets:.1f}% against {unedited['value']:.1f}% unedited (n = "
            f"{unedited['pairs']})"
        )
        return text, [close(after, 35), close(random_sets, unedited["value"])]

    def inhibition_hurts(self) -> Finding:
        sweep = self.stage(COLORED_OBJECTS, 1)
        effects = [sweep.estimate(head) for head in paper.INHIBITION]
        in_range = [close(effect, float(np.clip(effect.value, 1, 3))) for effect in effects]
        return _named(sweep, paper.INHIBITION)[0], [*(effect.low > 0 for effect in effects), *in_range]

    def negative_mover_leads(self) -> Finding:
        sweep, head = self.stage(IOI, 0), paper.NEGATIVE_MOVER
        largest = sweep.ranking(1, mlps=False).index[0]
        text = _named(sweep, list(dict.fromkeys([head, *sweep.most_helpful(1), largest])))[0]
        return text, [sweep.most_helpful(1) == [head], largest == head]

    def ioi_inhibition(self) -> Finding:
        return _named(self.stage(IOI, 1), paper.INHIBITION)

    def ioi_induction(self) -> Finding:
        sweep, verdicts = self.stage(IOI, 2), roles(self.study(IOI))["role"]
        top = sweep.most_helpful(5)
        text = "; ".join(f"{head} {sweep.estimate(head):+.1f}, {verdicts[head]}" for head in top)
        return text, [verdicts[head] in ("induction", "duplicate token") for head in top]

    def side_branch(self) -> Finding:
        return _named(self.sweep(IOI, paper.SIDE_BRANCH), ("16.0", "18.2", "18.9"))

    def repair(self) -> Finding:
        outcomes = [
            self.edited(name) for name in ("The paper's repair", "Inhibition heads only", "Negative mover only")
        ]
        after, broken = [accuracy.accuracy(outcome.after) for outcome in outcomes], int(outcomes[0].broken.sum())
        text = f"{'; '.join(f'{share:.1f%}' for share in after)}; {broken} new mistakes"
        return text, [*map(close, after, (93.7, 81.5, 78.1)), broken == 0]

    def position_bias(self) -> Finding:
        table = accuracy.by_tag(self.study().get(Evaluate()), "answer slot")
        text = "; ".join(f"slot {row[0]} {Estimate(*row[2:]):.1f%}" for row in table.itertuples(index=False))
        return text, [table["low"].max() > table["high"].min()]

    def overlap(self) -> Finding:
        overlap = Overlap(self.circuit(COLORED_OBJECTS), self.circuit(IOI))
        union, count = len(overlap.union), overlap.papers_count or 0
        text = (
            f"{len(overlap.shared)}/{union} = {overlap.estimate():.0f%}; counted the paper's way, "
            f"{count}/{union} = {count / union:.0%}"
        )
        return text, [close(overlap.estimate(), 78)]

    def after_repair(self) -> Finding:
        found = intervention.downstream(self.study(), [paper.REPAIR])
        wrong, right, times = found.change("to_wrong"), found.change("to_right"), found.attribution_ratio
        text = f"{wrong:+.1f}; {right:+.1f}; {times:.1f} times in total; {found.correlation:.2f}"
        return text, [close(wrong, -8.7), close(right, 2.7), close(times, 3), close(found.correlation, 0.69)]

    def negative_mover_looks(self) -> Finding:
        def shares(task: Task) -> dict[str, Estimate]:
            table = heads.attention_by_position(heads.observed(self.study(task)), paper.NEGATIVE_MOVER)
            return {name: Estimate(*row[:3]) for row in table.itertuples(index=False) for name in row[3].split(" = ")}

        ioi, colours = shares(IOI), shares(COLORED_OBJECTS)
        first, right, wrong = colours[heads.FIRST], colours["RIGHT"], colours["WRONG"]
        text = f"S2 {ioi['S2']:.0f%}; first token {first:.0f%}; right colour {right:.1f%}, the two wrong {wrong:.1f%}"
        return text, [
            ioi["S2"].low > max(ioi["IO"].high, ioi["S1"].high),
            first.value > 50,
            max(right.value, wrong.value / 2) < 5,
        ]

    def brown(self) -> Finding:
        table = heads.attention_by_word(heads.observed(self.study()), "19.15")
        words = {row[0].strip(): Estimate(*row[2:]) for row in table.itertuples(index=False)}
        text = "attention to " + "; ".join(f"{word} {share:.0f%}" for word, share in list(words.items())[:3])
        return text, [next(iter(words)) == "brown"]

    def _contained(self, task: Task, others: Sequence[Task]) -> tuple[list[str], list[set[str]]]:
        own = self.circuit(task, mlps=True).members()
        return own, [set(own) & set(self.circuit(other, mlps=True).members()) for other in others]

    def greater_than(self) -> Finding:
        own, shared = self._contained(GREATER_THAN, (COLORED_OBJECTS, IOI))
        text = "; ".join(_share(found, own) for found in shared)
        return text, [
            close(len(found) / len(own), papers) for found, papers in zip(shared, (4 / 18, 3 / 18), strict=True)
        ]

    def capitals(self) -> Finding:
        own, shared = self._contained(WORLD_CAPITALS, (COLORED_OBJECTS, IOI))
        movers = set(self.stage(WORLD_CAPITALS, 0).most_helpful(7))
        reused = movers & {*self.circuit(COLORED_OBJECTS).members(), *self.circuit(IOI).members()}
        whole = set.union(*shared)
        return f"{len(reused)}/7; {_share(whole, own)}", [
            close(len(reused), 4),
            close(len(whole) / len(own), 4 / 16),
        ]

    def larger_models(self) -> Finding:
        shared = int(scale.top_heads(self.lab, LARGE, with_roles=False)["shared"].sum()) // 2
        return f"Large {shared}; XL not run", [close(shared, 5)]


@dataclass(frozen=True)
class Claim:
    name: str
    section: str
    paper: str
    find: Callable[[_Findings], Finding]
    page: str
    # Query parameters of the view that shows it.
    view: dict[str, str] = field(default_factory=dict)


def _step(task: Task, number: int) -> dict[str, str]:
    return {"task": task.key, "trail": write_trail(list(paper.STAGES[task.key].values())), "step": str(number)}


_F = _Findings
_REPAIR = {"edits": "force:12.3,13.4,13.13,19.1:WRONG:END"}
CLAIMS = (
    Claim(
        "Colored Objects accuracy; always one of the three colours",
        "2.1",
        "49.6%; 100%",
        _F.colour_accuracy,
        "datasets",
    ),
    Claim("GPT-2 Small fails Colored Objects", "3", "poor", _F.small_fails, "datasets", {"model": "gpt2"}),
    Claim("IOI prefers IO to S", "2.1", "100%", _F.prefers_io, "datasets", {"task": "ioi"}),
    Claim(
        "Colored Objects movers, to the logits",
        "4.1, C.1",
        "15.14 -28, 16.15 -13, 17.4, 18.5, 19.15",
        _F.colour_movers,
        "patching",
        _step(COLORED_OBJECTS, 1),
    ),
    Claim(
        "Content gatherers, to the movers' queries",
        "4.2",
        "11.6, 11.7, 12.15, 13.3",
        _F.gatherers,
        "patching",
        _step(COLORED_OBJECTS, 2),
    ),
    Claim(
        "Induction and duplicate heads, to the gatherers' values",
        "4.3",
        "9.3, 6.4",
        _F.colour_induction,
        "patching",
        _step(COLORED_OBJECTS, 3),
    ),
    Claim(
        "Gatherers blocked from the question",
        "4.2, C.2",
        "35%; random heads 49.9%",
        _F.blocked,
        "intervention",
        {"edits": "block:11.6,11.7,12.15:QUESTION:END"},
    ),
    Claim(
        "Inhibition heads work against the model on Colored Objects",
        "4.4",
        "+1 to +3",
        _F.inhibition_hurts,
        "patching",
        _step(COLORED_OBJECTS, 2),
    ),
    Claim(
        "The IOI negative mover is the most important head",
        "3",
        "19.1",
        _F.negative_mover_leads,
        "patching",
        _step(IOI, 1),
    ),
    Claim(
        "IOI inhibition heads, to the movers' queries",
        "B.3",
        "12.3, 13.4, 13.13 (printed as 13.14)",
        _F.ioi_inhibition,
        "patching",
        _step(IOI, 2),
    ),
    Claim(
        "IOI, to the inhibition heads' values",
        "D",
        "induction and duplicate heads",
        _F.ioi_induction,
        "patching",
        _step(IOI, 3),
    ),
    Claim(
        "IOI, to the query of 19.1",
        "B.2",
        "16.0, 18.2, 18.9",
        _F.side_branch,
        "patching",
        {"task": "ioi", "trail": "logits@END;19.1.q@END", "step": "2"},
    ),
    Claim(
        "Repair: all four heads; inhibition heads; 19.1",
        "5",
        "93.7%; 81.5%; 78.1%; no new mistakes",
        _F.repair,
        "intervention",
        _REPAIR,
    ),
    Claim("Position bias", "E.1", "present", _F.position_bias, "datasets", {"data": "Errors"}),
    Claim("Overlap of the top 2% per stage", "4", "25/32 = 78%", _F.overlap, "overlap"),
    Claim(
        "After the repair: movers' attention to wrong and right colours; attribution; Spearman",
        "5, F",
        "-8.7; +2.7; about 3 times; 0.69",
        _F.after_repair,
        "intervention",
        _REPAIR | {"result": "Downstream"},
    ),
    Claim(
        "19.1 attends to S2 on IOI, and parks on Colored Objects",
        "3, 4.4",
        "S2; first token; under 5% a colour",
        _F.negative_mover_looks,
        "roles",
        {"head": "19.1"},
    ),
    Claim("19.15 over-copies brown", "E", "brown most of all", _F.brown, "roles", {"head": "19.15", "card": "Writing"}),
    Claim(
        "Greater-Than: the share of its circuit in Colored Objects; in IOI",
        "H.1",
        "4/18; 3/18",
        _F.greater_than,
        "overlap",
        {"task": "greater-than", "other": "colored-objects", "mlps": "true"},
    ),
    Claim(
        "World Capitals: shared movers; whole circuit",
        "H.2",
        "4/7; 4/16",
        _F.capitals,
        "overlap",
        {"task": "world-capitals", "other": "ioi", "mlps": "true"},
    ),
    Claim(
        "Top 10 heads to the logits that both tasks share",
        "I",
        "Large 5; XL 0",
        _F.larger_models,
        "overlap",
        {"compare": "Scale"},
    ),
)


def scoreboard(lab: Lab) -> pd.DataFrame:
    """From stored results alone; a claim whose results are missing is "not run"."""
    findings, rows = _Findings(lab.reader()), []
    for claim in CLAIMS:
        try:
            measured, checks = claim.find(findings)
            verdict = verdict_of(checks)
        except (NotComputedError, NotDownloadedError):
            measured, verdict = "", "not run"
        rows.append((claim.name, claim.section, claim.paper, measured, verdict))
    return pd.DataFrame(rows, columns=["name", "section", "paper", "measured", "verdict"])
