"""Heads, MLPs and receivers, and how they are written: `15.14`, `mlp3`, `15.14.q`, `logits`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .errors import InputError

LOGITS = "logits"
HEAD_INPUTS = ("q", "k", "v")


@dataclass(frozen=True)
class Component:
    """An attention head, or a layer's MLP when `head` is None."""

    layer: int
    head: int | None = None

    @classmethod
    def parse(cls, name: str) -> Component:
        match = re.fullmatch(r"(\d{1,4})\.(\d{1,4})|mlp ?(\d{1,4})", name.strip().lower())
        if not match:
            raise InputError(f"'{name}' is not a head or an MLP. Write layer.head, as in 15.14, or mlp3.")
        return cls(int(match[3])) if match[3] else cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"mlp{self.layer}" if self.head is None else f"{self.layer}.{self.head}"

    def __lt__(self, other: Component) -> bool:
        return (self.layer, self.head is None, self.head) < (other.layer, other.head is None, other.head)


@dataclass(frozen=True)
class Receiver:
    """The place where a patched path ends: a head's q, k or v, or an MLP's input."""

    component: Component
    input: str

    @classmethod
    def parse(cls, name: str) -> Receiver:
        text = name.strip().lower()
        if text.startswith("mlp"):
            return cls(Component.parse(text), "mlp")
        head, _, kind = text.rpartition(".")
        if kind not in HEAD_INPUTS:
            raise InputError(f"'{name}' is not a receiver. Write logits, 15.14.q (or .k, .v) or mlp17.")
        return cls(Component.parse(head), kind)

    def __str__(self) -> str:
        return str(self.component) if self.input == "mlp" else f"{self.component}.{self.input}"


def split_names(names: str | Iterable[str]) -> list[str]:
    """Names from a list, or from text separated by commas."""
    parts = names.split(",") if isinstance(names, str) else names
    return [part.strip() for part in parts if part.strip()]


def head_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Heads in one spelling and order, so that equal sets compare equal."""
    heads = sorted({Component.parse(name) for name in split_names(names)})
    if mlps := [str(head) for head in heads if head.head is None]:
        raise InputError(f"{mlps[0]} is an MLP, and only attention heads can be used here.")
    return tuple(map(str, heads))


def receiver_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Receivers in one spelling and order, so that equal sets compare equal."""
    listed = split_names(names)
    if not listed:
        raise InputError("Name at least one receiver: logits, 15.14.q or mlp17.")
    if LOGITS in (lowered := {name.lower() for name in listed}):
        if len(lowered) > 1:
            raise InputError("The logits cannot share a step with other receivers. Patch to them separately.")
        return (LOGITS,)
    receivers = {Receiver.parse(name) for name in listed}
    return tuple(map(str, sorted(receivers, key=lambda receiver: (receiver.component, receiver.input))))
