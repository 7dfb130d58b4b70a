"""Edits to heads and MLPs, as plain data, and the reasons why one may not apply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from ..errors import InputError
from ..graph import Node, in_order, read_heads, split_names, split_nodes
from ..tasks.dataset import END, EVERYWHERE, Dataset, TokenPair

EditKind = Literal["force", "block", "zero", "mean", "corrupted"]
ATTENTION_KINDS = ("force", "block")
NOTHING_LEFT = "Blocking leaves no attention to renormalise"


@dataclass(frozen=True)
class Edit:
    """`force` and `block` change attention to the positions `to`; the other kinds replace the heads' output,
    and take MLPs among them.

    Strength blends the untouched value (0) with the edited one (1).
    """

    kind: EditKind
    heads: tuple[Node, ...]
    to: tuple[str, ...] = ()
    at: str = END
    strength: float = 1.0
    renormalise: bool = False

    def __post_init__(self) -> None:
        nodes = read_heads(self.heads) if self.kind in ATTENTION_KINDS else tuple(in_order(split_nodes(self.heads)))
        object.__setattr__(self, "heads", nodes)
        object.__setattr__(self, "to", tuple(sorted({name.upper() for name in split_names(self.to)})))
        object.__setattr__(self, "at", str(self.at).strip().upper())
        object.__setattr__(self, "strength", float(self.strength))
        if self.kind not in get_args(EditKind):
            raise InputError(f"Unknown edit '{self.kind}'. The kinds are {', '.join(get_args(EditKind))}.")
        if not self.heads:
            raise InputError("Name at least one head to edit.")
        if not 0 <= self.strength <= 1:
            raise InputError(f"The strength of an edit must be from 0 to 1, not {self.strength:g}.")
        if self.kind in ATTENTION_KINDS and not self.to:
            raise InputError(f"Name the positions to {self.kind} attention to.")
        if self.kind not in ATTENTION_KINDS and self.to:
            raise InputError("An ablation replaces a head's whole output, so it takes no positions to attend to.")
        if self.renormalise and self.kind != "block":
            raise InputError("Only blocked attention can be renormalised.")

    def __str__(self) -> str:
        return self.describe()

    def describe(self, show_heads: Callable[[str], str] = str) -> str:
        noun = "heads" if all(node.is_head for node in self.heads) else "parts"
        heads = show_heads(", ".join(self.heads)) if len(self.heads) <= 8 else f"{len(self.heads)} {noun}"
        action = {
            "force": f"Force {heads} onto {', '.join(self.to)}",
            "block": f"Block {heads} from {', '.join(self.to)}",
            "zero": f"Zero {heads}",
            "mean": f"Set {heads} to the mean",
            "corrupted": f"Take {heads} from the corrupted run",
        }[self.kind]
        parts = [f"{action} everywhere" if self.at == EVERYWHERE else f"{action} at {self.at}"]
        if self.renormalise:
            parts.append("renormalised")
        if self.strength < 1:
            parts.append(f"strength {self.strength:g}")
        return ", ".join(parts)

    def keys(self, pair: TokenPair) -> list[int]:
        """The tokens that attention is forced onto or blocked from."""
        return sorted({index for name in self.to for index in pair.find(name)})

    def queries(self, pair: TokenPair) -> list[int]:
        """The tokens at which the edit can change something."""
        if self.kind in ATTENTION_KINDS:
            earliest = self.keys(pair)[-1 if self.kind == "force" else 0]
        else:
            earliest = pair.diff if self.kind == "corrupted" else 0
        return [index for index in pair.find(self.at) if index >= earliest]

    def check(self, dataset: Dataset) -> None:
        layers = [dataset.model.graph.find(head).layer for head in self.heads]
        located = dataset.locate(self.at)
        for name in self.to:
            dataset.locate(name)
        if self.kind == "corrupted" and not any(map(self.queries, dataset.pairs)):
            raise InputError(f"Both prompts are the same up to {self.at}, so the corrupted run has nothing new there.")
        at_end = any(len(pair.clean) - 1 in tokens for pair, tokens in zip(dataset.pairs, located, strict=True))
        if min(layers) == dataset.model.layers - 1 and not at_end:
            raise InputError(f"What the last layer writes at {self.at} is never read. Edit it at {END}.")
        for pair, tokens in zip(dataset.pairs, located, strict=True):
            keys = self.keys(pair)
            if keys and self.at != EVERYWHERE and keys[-1] > tokens[0]:
                raise InputError(
                    f"In pair {pair.row}, {', '.join(self.to)} comes after {self.at}, "
                    "and a head cannot attend to a future position."
                )
            if self.renormalise and set(range(tokens[0] + 1)) <= set(keys):
                raise InputError(f"{NOTHING_LEFT}: in pair {pair.row}, token {tokens[0]} has every key blocked.")
