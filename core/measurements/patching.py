"""Path patching and token maps, and the reasons why one may not apply to a task."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, get_args

from ..errors import InputError
from ..graph import LOGITS, Graph, Input, Node, read_inputs, split_names
from ..tasks.dataset import DIFF, END, EVERYWHERE, Dataset
from .base import Arrays, Measurement
from .edits import Edit
from .metrics import read_metric, require_answers

Hold = Literal["heads", "all", "nothing"]
MapOf = Literal["resid", "attention", "mlp"]


@dataclass(frozen=True)
class Patching(Measurement):
    """Run one prompt with values from the other: the clean prompt, or with `denoise` the corrupted one.

    `clean` and `corrupted` are the metric, by default the task's, and `change` is how far each patch moves it.
    The `edits` hold in every run.
    """

    metric: str | None = field(default=None, kw_only=True)
    denoise: bool = field(default=False, kw_only=True)
    edits: tuple[Edit, ...] = field(default=(), kw_only=True)
    usual_pairs: ClassVar[int] = 50
    needs_answers: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", read_metric(self.metric))
        object.__setattr__(self, "edits", tuple(self.edits))

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    def checked(self, dataset: Dataset) -> Self:
        if dataset.pairs[0].clean == dataset.pairs[0].corrupted:
            raise InputError("The prompts are identical, so there is nothing to patch.")
        for edit in self.edits:
            edit.check(dataset)
        if self.metric in (None, dataset.task.metric):
            return replace(self, metric=None)
        require_answers(dataset)
        return self


@dataclass(frozen=True)
class TokenMap(Patching):
    """Replace, for each layer and token in turn, the stream entering the layer, its heads' output or its MLP's.

    The columns are the `positions`. With none they are all tokens, or the named ones if prompts differ in length.
    """

    of: MapOf = "resid"
    positions: tuple[str, ...] = ()
    usual_pairs: ClassVar[int] = 25
    activity: ClassVar[str] = "Mapping the tokens"
    arrays: ClassVar[Arrays] = {"clean": (), "corrupted": (), "change": ("layer", "column")}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "positions", tuple(dict.fromkeys(map(str.upper, split_names(self.positions)))))
        if self.of not in get_args(MapOf):
            raise InputError(f"Cannot map '{self.of}'. Choose from {', '.join(get_args(MapOf))}.")

    def checked(self, dataset: Dataset) -> Self:
        for position in self.positions:
            dataset.locate_one(position)
        if self.positions or len({len(pair.clean) for pair in dataset.pairs}) == 1:
            return super().checked(dataset)
        return replace(super().checked(dataset), positions=tuple(dataset.distinct_positions))


@dataclass(frozen=True)
class Patch(Patching):
    """Path patching from every sender. `hold` says what keeps its clean value on the way to the receivers.

    `change` covers the senders that have a path. The position may be ALL, for every token at once.
    """

    receivers: tuple[Input, ...] = (LOGITS,)
    position: str = END
    hold: Hold = "heads"
    activity: ClassVar[str] = "Path patching"
    arrays: ClassVar[Arrays] = {"clean": (), "corrupted": (), "change": ("node",)}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "receivers", read_inputs(self.receivers))
        object.__setattr__(self, "position", str(self.position).strip().upper())
        if self.hold not in get_args(Hold):
            raise InputError(f"Cannot hold '{self.hold}'. Choose from {', '.join(get_args(Hold))}.")

    @property
    def to_logits(self) -> bool:
        return self.receivers == (LOGITS,)

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The receivers that belong to a node."""
        return () if self.to_logits else self.receivers

    def senders(self, graph: Graph) -> list[Node]:
        """The nodes that have a path to some receiver."""
        return max(map(graph.senders, self.receivers), key=len)

    def checked(self, dataset: Dataset) -> Self:
        model, senders = dataset.model, self.senders(dataset.model.graph)
        checked, is_everywhere = super().checked(dataset), self.position == EVERYWHERE
        indices = dataset.locate_one(END if is_everywhere else self.position)
        if all(index < pair.diff for index, pair in zip(indices, dataset.pairs, strict=True)):
            raise InputError(
                f"The two prompts are identical up to {self.position}, so every effect there is zero by construction. "
                f"Patch at {dataset.own_name(DIFF)} or later, or use a corruption that changes an earlier token. "
                f"{dataset.task.earlier_corruption}".strip()
            )
        if not senders:
            raise InputError(f"No head or MLP comes before {', '.join(self.receivers)}, so there is no path to patch.")
        if all(index < len(pair.clean) - 1 for index, pair in zip(indices, dataset.pairs, strict=True)):
            dead_ends = all(r.owner.layer == model.layers - 1 and r.kind in ("q", "mlp") for r in self.inputs)
            if dead_ends and not (self.to_logits and self.hold == "nothing"):
                raise InputError(
                    f"There is no path: the prediction is read at {END}, and only a head's k or v can carry a change "
                    f"there from {self.position}. Patch to those, or ask for the total effect on the logits."
                )
        if is_everywhere and self.to_logits and self.hold != "nothing":
            return replace(checked, position=END)  # With the heads held, nothing gets there from another token.
        return replace(checked, position=dataset.common_name(self.position))
