"""The kinds of measurement, and the reasons why one may not apply to a task."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self, get_args

from ..errors import InputError
from ..graph import HEAD_INPUTS, LOGITS, Graph, Input, Node, read_heads, read_inputs, split_names
from ..tasks.dataset import DIFF, END, EVERYWHERE, WRONG, Dataset
from .edits import Edit
from .metrics import read_metric, require_answers

# Each array of a result, and its axes after the first, which is the pair.
Arrays = dict[str, tuple[str, ...]]
_TOP: Arrays = dict.fromkeys(("top", "top_text", "top_probability"), ("rank",))
Hold = Literal["heads", "all", "nothing"]
MapOf = Literal["resid", "attention", "mlp"]


@dataclass(frozen=True)
class Measurement:
    # How many pairs to use when the caller does not say and none are shipped.
    usual_pairs: ClassVar[int] = 100
    activity: ClassVar[str]
    arrays: ClassVar[Arrays]
    # Its name in the store, where that is not the name of its class.
    stored_as: ClassVar[str | None] = None
    needs_answers: ClassVar[bool] = True

    def checked(self, dataset: Dataset) -> Self:
        """This measurement in the spelling it is stored under, or an error if it cannot be made."""
        return self

    @property
    def array_names(self) -> list[str]:
        return list(self.arrays)

    @property
    def settings(self) -> dict[str, Any]:
        """What it is stored under."""
        return asdict(self)

    @property
    def all_edits(self) -> tuple[Edit, ...]:
        return getattr(self, "edits", ())

    @property
    def mean_positions(self) -> set[str]:
        """Where parts are mean-ablated, which makes each pair's result depend on all the others."""
        return {edit.at for edit in self.all_edits if edit.kind == "mean"}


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


@dataclass(frozen=True)
class Edited(Measurement):
    """A measurement of the clean prompt, after edits applied in order."""

    edits: tuple[Edit, ...] = ()

    def checked(self, dataset: Dataset) -> Self:
        for edit in self.edits:
            edit.check(dataset)
        return self


@dataclass(frozen=True)
class Evaluate(Edited):
    """The metric and the top tokens.

    After edits, only the first top token. With none, five, and the same for the corrupted prompt as `corrupted_...`.
    """

    activity: ClassVar[str] = "Running the prompts"
    arrays: ClassVar[Arrays] = {
        prefix + name: axes
        for prefix in ("", "corrupted_")
        for name, axes in {"metric": (), "correct": (), **_TOP}.items()
    }

    @property
    def array_names(self) -> list[str]:
        return [name for name in self.arrays if not (self.edits and name.startswith("corrupted_"))]


@dataclass(frozen=True)
class Lens(Edited):
    """The top tokens that the stream at END gives after the embedding and after each layer."""

    activity: ClassVar[str] = "Running the prompt"
    arrays: ClassVar[Arrays] = dict.fromkeys(_TOP, ("depth", "rank"))
    needs_answers: ClassVar[bool] = False


@dataclass(frozen=True)
class Neurons(Measurement):
    """One MLP at END: the tokens that it moves most, and each neuron's direct effect on the logit difference.

    `change` comes from giving the neuron its corrupted activation, with everything else as in the clean run.
    """

    layer: int
    usual_pairs: ClassVar[int] = 50
    activity: ClassVar[str] = "Patching the neurons"
    arrays: ClassVar[Arrays] = {"clean": (), "corrupted": (), "change": ("neuron",)} | dict.fromkeys(
        ("promoted", "demoted"), ("rank",)
    )


@dataclass(frozen=True)
class NeuronTokens(Measurement):
    """The tokens that each neuron moves most when its activation rises, whatever the prompt."""

    layer: int
    neurons: tuple[int, ...]
    activity: ClassVar[str] = "Unembedding the neurons"
    arrays: ClassVar[Arrays] = dict.fromkeys(("promoted", "demoted"), ("chosen neuron", "rank"))


@dataclass(frozen=True)
class Continue(Measurement):
    """How probable it is that the tokens after ASKED follow it, and then any of the right ones.

    The top tokens are those at ASKED.
    """

    activity: ClassVar[str] = "Checking the answers"
    arrays: ClassVar[Arrays] = {"log_probability": (), "top_text": ("rank",), "top_probability": ("rank",)}


@dataclass(frozen=True)
class Attribute(Edited):
    """Direct logit attribution at END, and each head's attention to the candidates.

    `parts`, `bias` and `start` add up to `total`. `to_wrong` is for the more attended wrong option.
    """

    activity: ClassVar[str] = "Attributing the logits"
    arrays: ClassVar[Arrays] = {
        "parts": ("node",),
        "bias": ("layer",),
        "start": (),
        "total": (),
        "to_right": ("head",),
        "to_wrong": ("head",),
    }


@dataclass(frozen=True)
class Observe(Measurement):
    """Each head's attention from one position, and what it writes there towards each named token, in logits."""

    position: str = END
    activity: ClassVar[str] = "Watching the heads"
    needs_answers: ClassVar[bool] = False
    arrays: ClassVar[Arrays] = {"attention": ("head", "token"), "writes": ("head", "marked token")}

    def checked(self, dataset: Dataset) -> Self:
        dataset.locate_one(self.position)
        return replace(self, position=dataset.common_name(self.position))


@dataclass(frozen=True)
class Patterns(Measurement):
    """The whole attention pattern of one layer's heads, or of all."""

    layer: int | None = None
    activity: ClassVar[str] = "Reading attention"
    needs_answers: ClassVar[bool] = False
    arrays: ClassVar[Arrays] = {"attention": ("chosen head", "query", "key")}


@dataclass(frozen=True)
class Promote(Measurement):
    """The tokens that each head moves most at END."""

    activity: ClassVar[str] = "Unembedding the heads"
    needs_answers: ClassVar[bool] = False
    arrays: ClassVar[Arrays] = dict.fromkeys(("promoted", "demoted"), ("head", "rank"))


@dataclass(frozen=True)
class Probe(Measurement):
    """What each head can do, whatever the task.

    Copying is tested on the pair's candidate answers, and the patterns on a random repeated text that the pair seeds.
    """

    activity: ClassVar[str] = "Probing the heads"
    arrays: ClassVar[Arrays] = dict.fromkeys(
        ("copy", "negative_copy", "induction", "duplicate_token", "previous_token"), ("head",)
    )


@dataclass(frozen=True)
class ForceEach(Measurement):
    """Force the `chosen` heads onto the wrong options, and with them each of the `candidates` in turn.

    `base` and `score` are the log-odds of the answer against the other options, without and with the candidate.
    """

    candidates: tuple[Node, ...]
    chosen: tuple[Node, ...] = ()
    activity: ClassVar[str] = "Trying heads"
    arrays: ClassVar[Arrays] = {"base": (), "score": ("candidate",)}
    stored_as: ClassVar[str] = "audition"

    def __post_init__(self) -> None:
        object.__setattr__(self, "candidates", read_heads(self.candidates))
        object.__setattr__(self, "chosen", read_heads(self.chosen))

    def checked(self, dataset: Dataset) -> Self:
        Edit("force", self.candidates + self.chosen, (WRONG,)).check(dataset)
        return self


@dataclass(frozen=True)
class Routes(Measurement):
    """Take each receiver's input at a position from the corrupted run, one receiver at a time.

    `change` in the metric is due to all that reaches the receiver there, from any sender.
    """

    receivers: tuple[Input, ...]
    position: str = END
    activity: ClassVar[str] = "Trying routes"
    arrays: ClassVar[Arrays] = {"change": ("receiver",)}

    def __post_init__(self) -> None:
        object.__setattr__(self, "receivers", read_inputs(self.receivers))

    def checked(self, dataset: Dataset) -> Self:
        if others := [receiver for receiver in self.receivers if receiver.kind not in HEAD_INPUTS]:
            raise InputError(f"Routes are a head's q, k or v, and {others[0]} is none of these.")
        for receiver in self.receivers:
            dataset.model.graph.find(receiver.owner)
        dataset.locate_one(self.position)
        return self
