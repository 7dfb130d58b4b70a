"""The method as plain TransformerLens hooks: whole forward passes, one sender at a time.

It is slow on purpose, and shares no arithmetic with the engine. Tests use it as the oracle, and the
benchmark as the baseline. Clean prompts given together must be equally long, and so must corrupted ones.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..graph import Input, Node
from ..measurements import Patch
from ..measurements.edits import Edit
from ..tasks.dataset import EVERYWHERE, TokenPair
from ..tasks.means import MeanPlan

Hook = tuple[str, Callable[..., Tensor]]
FINAL = "ln_final.hook_in"


def metric(logits: Float[Tensor, "pair token vocabulary"], pairs: Sequence[TokenPair]) -> Float[Tensor, " pair"]:
    scores = []
    for last, pair in zip(logits[:, -1], pairs, strict=True):
        if pair.metric == "probability difference":
            scores.append(last.softmax(-1)[list(pair.right)].sum() - last.softmax(-1)[list(pair.wrong)].sum())
        else:
            scores.append(last[list(pair.right)].mean() - last[list(pair.wrong)].mean())
    return torch.stack(scores)


def _heads(layer: int) -> str:
    return f"blocks.{layer}.attn.hook_z"


def _mlp(layer: int) -> str:
    return f"blocks.{layer}.mlp.hook_out"


def _overwrite(name: str, where: tuple[Any, ...], source: Any) -> Hook:
    def replace(activation: Tensor, hook: Any) -> Tensor:
        activation = activation.clone()
        activation[where] = source[name][where]
        return activation

    return name, replace


class Reference:
    def __init__(self, bridge: Any, pairs: Sequence[TokenPair]) -> None:
        self.bridge, self.pairs = bridge, pairs
        self.layers = range(bridge.cfg.n_layers)
        self.tokens = torch.tensor([pair.clean for pair in pairs])
        outputs = [name(layer) for layer in self.layers for name in (_heads, _mlp)]
        logits, self.clean = self._run(self.tokens, [], outputs)
        self.clean_metric = metric(logits, pairs)
        logits, corrupted = self._run(torch.tensor([pair.corrupted for pair in pairs]), [], outputs)
        # What the corrupted run has in the place of each clean token.
        self.corrupted = {
            name: torch.stack([row[list(pair.partners)] for row, pair in zip(rows, pairs, strict=True)])
            for name, rows in corrupted.items()
        }
        self.corrupted_metric = metric(logits, pairs)

    def _run(self, tokens: Tensor, hooks: list[Hook], record: Sequence[str] = ()) -> tuple[Tensor, dict[str, Tensor]]:
        recorded: dict[str, Tensor] = {}

        def recorder(name: str) -> Hook:
            return name, lambda activation, hook: recorded.setdefault(name, activation.clone())

        return self.bridge.run_with_hooks(tokens, fwd_hooks=[*hooks, *map(recorder, record)]), recorded

    def change(self, patch: Patch, sender: Node) -> Float[Tensor, " pair"]:
        """The patched metric minus the clean one."""
        at = (torch.arange(len(self.pairs)), torch.tensor([pair.find(patch.position)[0] for pair in self.pairs]))
        held = {"heads": (_heads,), "all": (_heads, _mlp), "nothing": ()}[patch.hold]
        hooks = [_overwrite(name(layer), at, self.clean) for layer in self.layers for name in held]
        if sender.head is None:
            hooks.append(_overwrite(_mlp(sender.layer), at, self.corrupted))
        else:
            hooks.append(_overwrite(_heads(sender.layer), (*at, sender.head), self.corrupted))

        sites = [self._site(receiver, at) for receiver in patch.inputs]
        if patch.to_logits:
            sites = [(FINAL, (slice(None),) if patch.hold == "nothing" else at)]
        received = self._run(self.tokens, hooks, list({name for name, _ in sites}))[1]
        logits = self._run(self.tokens, [_overwrite(name, where, received) for name, where in sites])[0]
        return metric(logits, self.pairs) - self.clean_metric

    def _site(self, receiver: Input, at: tuple[Tensor, Tensor]) -> tuple[str, tuple[Any, ...]]:
        layer, head, config = receiver.owner.layer, receiver.owner.head, self.bridge.cfg
        if head is None:
            return f"blocks.{layer}.ln2.hook_out", at
        if receiver.kind != "q":
            head //= config.n_heads // (config.n_key_value_heads or config.n_heads)
        return f"blocks.{layer}.attn.hook_{receiver.kind}", (*at, head)

    def edited_logits(
        self, edits: Sequence[Edit], everyone: Sequence[Reference] = (), plans: Mapping[str, MeanPlan] | None = None
    ) -> Float[Tensor, "pair token vocabulary"]:
        """A mean is taken over the pairs of `everyone`, and over the tokens that its position's plan names."""
        hooks = [self._edit(edit, head, everyone, plans or {}) for edit in edits for head in edit.heads]
        return self._run(self.tokens, hooks)[0]

    def _edit(self, edit: Edit, head: Node, everyone: Sequence[Reference], plans: Mapping[str, MeanPlan]) -> Hook:
        name = _heads(head.layer)

        def attention(pattern: Tensor, hook: Any) -> Tensor:
            pattern = pattern.clone()
            for row, pair in enumerate(self.pairs):
                keys = sorted({key for position in edit.to for key in pair.find(position)})
                for query in pair.find(edit.at):
                    if edit.kind == "force" and edit.at == EVERYWHERE and query < max(keys):
                        continue
                    old = pattern[row, head.head, query]
                    new = torch.zeros_like(old) if edit.kind == "force" else old.clone()
                    new[keys] = 1 / len(keys) if edit.kind == "force" else 0
                    new = new / new.sum() if edit.renormalise else new
                    pattern[row, head.head, query] = (1 - edit.strength) * old + edit.strength * new
            return pattern

        def replacement(row: int, token: int) -> Tensor | float:
            if edit.kind != "mean":
                return self.corrupted[name][row, token, head.head] if edit.kind == "corrupted" else 0.0
            plan = plans[edit.at]
            slot = plan.slots[self.pairs[row].key][token]
            outputs = [
                other.clean[name][index, plan.sources[pair.key][slot], head.head]
                for other in everyone
                for index, pair in enumerate(other.pairs)
            ]
            return torch.stack(outputs).mean(0)

        def output(z: Tensor, hook: Any) -> Tensor:
            z = z.clone()
            for row, pair in enumerate(self.pairs):
                for token in pair.find(edit.at):
                    old = z[row, token, head.head]
                    z[row, token, head.head] = (1 - edit.strength) * old + edit.strength * replacement(row, token)
            return z

        return (f"blocks.{head.layer}.attn.hook_pattern", attention) if edit.to else (name, output)
