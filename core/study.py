"""A model, a task and a number of pairs: what every analysis starts from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .errors import InputError
from .graph import Node
from .measurements import Edit, Measurement, Patch, Request, Result
from .models import ModelInfo
from .results.lab import Lab
from .tasks.dataset import Dataset
from .tasks.pairs import Task
from .tasks.vocabulary import InexpressibleError


@dataclass(frozen=True)
class Preset:
    """What has been published about one task on one model. Analyses fall back on general rules where it is empty."""

    stages: Mapping[str, Patch] = field(default_factory=dict)
    # Further trails, by their label.
    branches: Mapping[str, tuple[Patch, ...]] = field(default_factory=dict)
    edits: Mapping[str, Edit] = field(default_factory=dict)
    repair: Edit | None = None
    movers: tuple[Node, ...] = ()


@dataclass(frozen=True)
class Catalogue:
    """How a client, such as the paper, tells general code about its own tasks and heads."""

    # By the model's name and the task's family.
    presets: Mapping[tuple[str, str], Preset] = field(default_factory=dict)
    # The tasks that overviews set side by side. The first two are the main comparison.
    tasks: tuple[Task, ...] = ()


@dataclass(frozen=True)
class Study:
    """With no `n`, a measurement uses all of a user's pairs. Of a built-in task or a `sample`, it uses all the pairs
    that ship for it, or else its usual number."""

    lab: Lab = field(compare=False, repr=False)
    model: ModelInfo
    task: Task
    n: int | None = None
    seed: int = 0
    # Leading pairs to pass over, so that a result can be tested on pairs it was not found on.
    skip: int = 0
    # Whether a user's pairs are taken in a seeded random order. Files are often sorted, so their start is no sample.
    sample: bool = False
    catalogue: Catalogue = field(default_factory=Catalogue, compare=False, repr=False)

    @property
    def preset(self) -> Preset:
        return self.catalogue.presets.get((self.model.name, self.task.family), Preset())

    @property
    def main_pair(self) -> list[Study]:
        return list(map(self.on, self.catalogue.tasks[:2]))

    @property
    def peers(self) -> list[Study]:
        """This study on each of the catalogue's tasks that the model's tokenizer can write."""
        return [study for study in map(self.on, self.catalogue.tasks) if study.is_expressible]

    @property
    def dataset(self) -> Dataset:
        dataset = self.lab.dataset(self.model, self.task, self.n and self.n + self.skip, self.seed, self.sample)
        return dataset.select(range(self.skip, len(dataset))) if self.skip else dataset

    def split(self, first: int, second: int) -> tuple[Study, Study]:
        """Two studies with no pair in common, of at most these sizes. The first takes at most half of the pairs."""
        total = len(self.dataset)
        if total < 4:
            raise InputError(f"This needs at least 4 pairs, to keep some apart for testing, and there are {total}.")
        first = min(first, total // 2)
        mixed = self.at_most(total - 1)
        return replace(mixed, n=first), replace(mixed, n=min(second, total - first), skip=self.skip + first)

    @property
    def whole(self) -> Study:
        """All of a user's pairs, in the order of their file."""
        return self if self.task.built_in else replace(self, n=None, sample=False)

    @property
    def is_expressible(self) -> bool:
        try:
            return bool(self.dataset)
        except InexpressibleError:
            return False

    def on(self, task: Task) -> Study:
        return replace(self, task=task)

    def at_most(self, n: int) -> Study:
        is_part_of_a_file = not self.task.built_in and self.n is None and n < self.task.size
        return replace(self, n=min(n, self.n or n), sample=self.sample or is_part_of_a_file)

    def request(self, measurement: Measurement) -> Request:
        dataset = self.dataset
        if self.n is None and (self.task.built_in or self.sample):
            usual = measurement.usual_pairs
            shipped = self.lab.store.shipped_count(Request(measurement.checked(dataset.first(usual)), dataset))
            dataset = dataset.first(max(usual, shipped))
        return Request(measurement.checked(dataset), dataset)

    def get(self, measurement: Measurement) -> Result:
        return self.get_all([measurement])[0]

    def get_all(self, measurements: Sequence[Measurement]) -> list[Result]:
        """Asking together lets the measurements share each pair's clean run."""
        return self.lab.results([self.request(measurement) for measurement in measurements])

    def get_for_pair(self, measurement: Measurement, index: int) -> Result:
        dataset = self.dataset.select([index])
        return self.lab.results([Request(measurement.checked(dataset), dataset)])[0]

    def finished(self, measurement: Measurement) -> Study | None:
        """This study on as many leading pairs as the measurement has finished, if any. Computes nothing."""
        request = self.request(measurement)
        lacking = {pair.key for pair in self.lab.store.lacking(request)}
        pairs = request.dataset.pairs
        count = next((index for index, pair in enumerate(pairs) if pair.key in lacking), len(pairs))
        return replace(self, n=count) if count else None
