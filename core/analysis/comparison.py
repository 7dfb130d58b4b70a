"""Two circuits on one model, named by their tasks and trails."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..errors import InputError
from ..study import Study
from . import tracing, trails
from .overlap import USUAL_PERCENT, Overlap, Stages

Source = trails.Trail | Literal["standard", "traced"]


def circuit_of(study: Study, source: Source = "standard", mlps: bool = False, suffix: str = "") -> Stages:
    return study.lab.short_memo(_circuit, study, source if isinstance(source, str) else tuple(source), mlps, suffix)


def _circuit(study: Study, source: Source, mlps: bool, suffix: str) -> Stages:
    if source == "traced":
        traced = tracing.trace(study)
        return Stages(trails.sweeps(traced.study, traced.trail), mlps, suffix)
    return Stages(trails.sweeps(study, None if isinstance(source, str) else source), mlps, suffix)


@dataclass(frozen=True)
class Comparison:
    a: Study
    b: Study
    source_a: Source = "standard"
    source_b: Source = "standard"
    percent: float = USUAL_PERCENT
    mlps: bool = False

    @property
    def studies(self) -> list[Study]:
        return list(dict.fromkeys((self.a, self.b)))

    def overlap(self) -> Overlap:
        if self.a.model != self.b.model:
            raise InputError("Circuits can be compared only on one model.")
        first, second = (" (A)", " (B)") if self.a.task.title == self.b.task.title else ("", "")
        a, b = circuit_of(self.a, self.source_a, self.mlps, first), circuit_of(self.b, self.source_b, self.mlps, second)
        return self.a.lab.short_memo(Overlap, a, b, self.percent)
