"""What can be asked of a model. Each measurement gives arrays with one row a pair.

Shapes below leave out that first axis. `component` runs over `ModelInfo.components`.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np

from .components import LOGITS, Receiver, head_names, receiver_names
from .edits import Edit
from .errors import InputError
from .models import ModelInfo
from .tasks.dataset import DIFF, END, Dataset
from .tasks.pairs import digest

Rows = dict[str, np.ndarray]
Hold = Literal["heads", "all", "nothing"]


@dataclass(frozen=True)
class Measurement:
    # How many pairs to use when the caller does not say and none are shipped.
    usual_pairs: ClassVar[int] = 100
    activity: ClassVar[str]

    def checked(self, dataset: Dataset) -> Self:
        """This measurement in the spelling it is stored under, or an error if it cannot be made."""
        return self

    @property
    def mean_positions(self) -> set[str]:
        """Where heads are mean-ablated, which makes each pair's result depend on all the others."""
        return set()


@dataclass(frozen=True)
class Patch(Measurement):
    """Path patching from every sender. `hold` says what keeps its clean value on the way to the receivers.

    Gives `clean` and `corrupted` (the metric), and `change[component]` for the senders that have a path.
    """

    receivers: tuple[str, ...] = (LOGITS,)
    position: str = END
    hold: Hold = "heads"
    usual_pairs: ClassVar[int] = 50
    activity: ClassVar[str] = "Path patching"

    def __post_init__(self) -> None:
        object.__setattr__(self, "receivers", receiver_names(self.receivers))
        object.__setattr__(self, "position", str(self.position).strip().upper())
        if self.hold not in get_args(Hold):
            raise InputError(f"Cannot hold '{self.hold}'. Choose from {', '.join(get_args(Hold))}.")

    @property
    def to_logits(self) -> bool:
        return self.receivers == (LOGITS,)

    @property
    def inputs(self) -> list[Receiver]:
        return [] if self.to_logits else [Receiver.parse(name) for name in self.receivers]

    def sender_count(self, model: ModelInfo) -> int:
        """Senders with a path come first in `model.components`; this is how many there are."""
        return max((model.senders_before(r.component) for r in self.inputs), default=len(model.components))

    def checked(self, dataset: Dataset) -> Self:
        model = dataset.model
        for receiver in self.inputs:
            model.find(str(receiver.component))
        places = dataset.locate_one(self.position)
        if all(place < pair.diff for place, pair in zip(places, dataset.pairs, strict=True)):
            hint = " The task 'IOI, new names' (ioi-abc) differs from the first name on." * (dataset.task.key == "ioi")
            raise InputError(
                f"The two prompts are identical up to {self.position}, so every effect there is zero by construction. "
                f"Patch at {dataset.own_name(DIFF)} or later, or use a corruption that changes an earlier token.{hint}"
            )
        if not self.sender_count(model):
            raise InputError(f"No head or MLP comes before {', '.join(self.receivers)}, so there is no path to patch.")
        if all(place < len(pair.clean) - 1 for place, pair in zip(places, dataset.pairs, strict=True)):
            dead_ends = all(r.component.layer == model.layers - 1 and r.input in ("q", "mlp") for r in self.inputs)
            if dead_ends and not (self.to_logits and self.hold == "nothing"):
                raise InputError(
                    f"There is no path: the prediction is read at {END}, and only a head's k or v can carry a change "
                    f"there from {self.position}. Patch to those, or ask for the total effect on the logits."
                )
        return replace(self, position=dataset.common_name(self.position))


@dataclass(frozen=True)
class Edited(Measurement):
    """A measurement of the clean prompt, after edits applied in order."""

    edits: tuple[Edit, ...] = ()

    def checked(self, dataset: Dataset) -> Self:
        for edit in self.edits:
            edit.check(dataset)
        return self

    @property
    def mean_positions(self) -> set[str]:
        return {edit.at for edit in self.edits if edit.kind == "mean"}


@dataclass(frozen=True)
class Evaluate(Edited):
    """Gives `metric`, `correct`, and the top tokens as `top`, `top_text` and `top_probability`.

    After edits, only the first top token. With none, five, and the same for the corrupted prompt as `corrupted_...`.
    """

    activity: ClassVar[str] = "Running the prompts"


@dataclass(frozen=True)
class Continue(Measurement):
    """How probable it is that the tokens after ASKED follow it, and then any of the right ones.

    Gives `log_probability`, and the top tokens at ASKED as `top_text` and `top_probability`.
    """

    activity: ClassVar[str] = "Checking the answers"


@dataclass(frozen=True)
class Attribute(Edited):
    """Direct logit attribution at END, and each head's attention to the candidates.

    Gives `parts[component]`, `bias[layer]` and `start`, which add up to `total`; `to_right[head]`, and
    `to_wrong[head]` for the more attended wrong option.
    """

    activity: ClassVar[str] = "Attributing the logits"


@dataclass(frozen=True)
class Observe(Measurement):
    """Gives `attention[head, token]` from one position, and `writes[head, marked token]` there, in logits."""

    position: str = END
    activity: ClassVar[str] = "Watching the heads"

    def checked(self, dataset: Dataset) -> Self:
        dataset.locate_one(self.position)
        return replace(self, position=dataset.common_name(self.position))


@dataclass(frozen=True)
class Patterns(Measurement):
    """Gives `attention[head, query, key]` for one layer's heads, or for all."""

    layer: int | None = None
    activity: ClassVar[str] = "Reading attention"


@dataclass(frozen=True)
class Promote(Measurement):
    """Gives `promoted[head, rank]` and `demoted[head, rank]`: the tokens each head moves most at END."""

    activity: ClassVar[str] = "Unembedding the heads"


@dataclass(frozen=True)
class Probe(Measurement):
    """What each head can do, whatever the task.

    Gives `copy[head]` and `negative_copy[head]` on the pair's candidate answers, and `induction[head]`,
    `duplicate_token[head]` and `previous_token[head]` on a random repeated text that the pair seeds.
    """

    activity: ClassVar[str] = "Probing the heads"


@dataclass(frozen=True)
class Audition(Measurement):
    """Force the `chosen` heads onto the wrong options, and with them each of the `candidates` in turn.

    Gives `base` and `score[candidate]`: the log-odds of the answer against the other options.
    """

    candidates: tuple[str, ...]
    chosen: tuple[str, ...] = ()
    activity: ClassVar[str] = "Trying heads"

    def __post_init__(self) -> None:
        object.__setattr__(self, "candidates", head_names(self.candidates))
        object.__setattr__(self, "chosen", head_names(self.chosen))

    def checked(self, dataset: Dataset) -> Self:
        Edit("force", self.candidates + self.chosen, ("WRONG",)).check(dataset)
        return self


@dataclass(frozen=True)
class Routes(Measurement):
    """Take each receiver's input at a position from the corrupted run, one receiver at a time.

    Gives `change[receiver]` in the metric: all that reaches the receiver there, from any sender.
    """

    receivers: tuple[str, ...]
    position: str = END
    activity: ClassVar[str] = "Trying routes"

    def __post_init__(self) -> None:
        object.__setattr__(self, "receivers", receiver_names(self.receivers))


@dataclass(frozen=True, eq=False)
class Request:
    """One measurement on some pairs of one model: the key of the store and the header of an export."""

    measurement: Measurement
    dataset: Dataset

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that a pair's result depends on, apart from the pair."""
        model = self.dataset.model
        shared = {"mean_over": self.dataset.key} if self.measurement.mean_positions else {}
        kind = type(self.measurement).__name__.lower()
        return {"model": model.name, "revision": model.revision, "kind": kind, **asdict(self.measurement), **shared}

    @cached_property
    def key(self) -> str:
        return digest(self.settings)


@dataclass(frozen=True, eq=False)
class Result:
    measurement: Measurement
    dataset: Dataset
    rows: Rows

    def __getitem__(self, name: str) -> np.ndarray:
        return self.rows[name]

    def __len__(self) -> int:
        return len(self.dataset)

    def select(self, indices: list[int]) -> Result:
        rows = {name: array[indices] for name, array in self.rows.items()}
        return Result(self.measurement, self.dataset.select(indices), rows)


def join_rows(parts: list[Rows]) -> Rows:
    """Concatenate along pairs. Prompts differ in length, so other axes are padded with zeros."""
    joined = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        shape = np.max([array.shape for array in arrays], axis=0)[1:]
        padded = [
            a if a.shape[1:] == tuple(shape) else np.pad(a, [(0, 0), *((0, extra) for extra in shape - a.shape[1:])])
            for a in arrays
        ]
        joined[name] = np.concatenate(padded)
    return joined
