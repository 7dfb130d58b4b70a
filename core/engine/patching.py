"""Exact path patching from every sender at once (paper appendix A.2).

1. Run the clean and the corrupted prompt.
2. Run the clean prompt with one sender's output at position p taken from the corrupted run, while other
   heads keep their clean output there. Record what the receivers read at p.       (`_SenderPass`)
3. Run the clean prompt with only those inputs overwritten, and score it.          (`_ReceiverPass`)

Each sender is one variant of the forward pass, and joins it at the first layer that it can change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from ..measurements import Patch
from .batch import Batch
from .forward import EVERYTHING, Pass, PerHead, Stream, Trace, Window, variant_tiles
from .weights import Weights

# Receivers by layer and input (q, k, v or mlp): the heads among them.
Sites = dict[tuple[int, str], list[int]]
# What they read at p in step 2.
Received = dict[tuple[int, str], Tensor]


def path_patch(batch: Batch, patch: Patch) -> Generator[None, None, dict[str, Tensor]]:
    """The pairs must have p equally far from END. Yields between runs and tiles of senders, to let other work run."""
    weights = batch.weights
    column = batch.column_of(patch.position)
    window = batch.window(column)
    clean = Pass(window, record=EVERYTHING)
    yield
    clean_final = clean.run(batch.clean)
    corrupted_final, corrupted = batch.run_corrupted([column], ("o_in", "down"))
    yield
    changes = _sender_changes(weights, clean.trace, corrupted)
    del corrupted

    sites = _sites(weights, patch)
    score = batch.scorer(clean_final)
    clean_metric = score(clean_final)
    # Receivers read at p, so step 2 needs no later token; the logits are read at END.
    sender_window, sender_trace = window, clean.trace
    if sites:
        sender_window = replace(window, stop=column + 1)
        sender_trace = {key: activation[:, :, :1] for key, activation in clean.trace.items()}

    patched = []
    for senders in variant_tiles(patch.sender_count(weights.info), window):
        step_2 = _SenderPass(sender_window, sender_trace, patch, sites, senders, changes)
        final = step_2.sweep()
        if sites:
            final = _ReceiverPass(window, clean.trace, sites, step_2.received).sweep()
        patched.append(score(final))
        yield
    corrupted_metric, change = batch.metric(corrupted_final), torch.cat(patched, dim=1) - clean_metric
    if weights.bfloat16 and not window.float32:
        change = _trim(change, clean_metric - corrupted_metric[:, None])
    return {"clean": clean_metric[:, 0], "corrupted": corrupted_metric, "change": change}


def _trim(change: Float[Tensor, "pair sender"], gap: Float[Tensor, "pair 1"]) -> Float[Tensor, "pair sender"]:
    """Drop digits below 0.003% of the pair's gap. After bfloat16 they are noise, and half of the stored size."""
    step = torch.exp2(gap.abs().clamp(min=1e-6).log2().floor() - 14)
    return (change / step).round() * step + 0.0


def _sender_changes(weights: Weights, clean: Trace, corrupted: Trace) -> Float[Tensor, "pair sender d"]:
    """What taking each sender from the corrupted run adds to the residual stream at p, where both traces start."""
    changes = []
    for layer in range(len(weights.blocks)):
        z, mlp = (corrupted[layer, name][:, 0, 0] - clean[layer, name][:, 0, 0] for name in ("o_in", "down"))
        changes += [weights.head_outputs(layer, z.unflatten(-1, (weights.heads, -1))), mlp[:, None]]
    return torch.cat(changes, dim=1)


def _sites(weights: Weights, patch: Patch) -> Sites:
    sites: Sites = defaultdict(list)
    for receiver in patch.inputs:
        sites[receiver.component.layer, receiver.input].append(weights.slot(receiver))
    return dict(sites)


class _SenderPass(Pass):
    baseline: Trace

    def __init__(
        self,
        window: Window,
        clean: Trace,
        patch: Patch,
        sites: Sites,
        senders: range,
        changes: Float[Tensor, "pair sender d"],
    ) -> None:
        super().__init__(window, clean)
        self.hold, self.sites, self.senders, self.changes = patch.hold, sites, senders, changes
        self.per_layer = self.weights.heads + 1
        self.last_layer = max((layer for layer, _ in sites), default=len(self.weights.blocks) - 1)
        self.received: Received = {}

    def sweep(self) -> Stream:
        return self.run_variants([sender // self.per_layer for sender in self.senders], self.last_layer)

    def attention(self, layer: int, resid: Stream, end_only: bool) -> Stream:
        reaching = self._count(layer * self.per_layer)
        if reaching and (names := [name for name in "qkv" if (layer, name) in self.sites]):
            x = self.weights.blocks[layer].attention_norm(resid[:, :reaching])
            for name in names:
                self.received[layer, name] = self.heads_of(layer, name, x)[:, :, 0, self.sites[layer, name]]
        output = super().attention(layer, resid, end_only) if self.hold == "nothing" else self._held(layer, "o", resid)
        return self._swap(output, layer * self.per_layer, self.weights.heads)

    def mlp(self, layer: int, resid: Stream) -> Stream:
        own = (layer + 1) * self.per_layer - 1
        if (layer, "mlp") in self.sites and (reaching := self._count(own)):
            self.received[layer, "mlp"] = resid[:, :reaching, 0]
        unread = bool(self.sites) and layer == self.last_layer
        output = self._held(layer, "down", resid) if self.hold == "all" or unread else super().mlp(layer, resid)
        return self._swap(output, own, 1)

    def _count(self, stop: int) -> int:
        """How many of this tile's senders come before sender number `stop`."""
        return max(0, min(stop, self.senders.stop) - self.senders.start)

    def _held(self, layer: int, name: str, like: Stream) -> Stream:
        return self.baseline[layer, name].expand_as(like).clone()

    def _swap(self, output: Stream, first: int, count: int) -> Stream:
        """Give senders `first` to `first + count` their corrupted output, each in its own variant."""
        start, stop = self._count(first), self._count(first + count)
        output[:, start:stop, 0] += self.changes[:, self.senders.start + start : self.senders.start + stop]
        return output


class _ReceiverPass(Pass):
    baseline: Trace

    def __init__(self, window: Window, clean: Trace, sites: Sites, received: Received) -> None:
        super().__init__(window, clean)
        self.sites, self.received = sites, received

    def sweep(self) -> Stream:
        entries: list[int] = []
        for (layer, _), inputs in self.received.items():
            entries += [layer] * (inputs.shape[1] - len(entries))
        return self.run_variants(entries, end_only=all(at < len(self.weights.blocks) - 1 for at, _ in self.sites))

    def heads_of(self, layer: int, name: str, x: Stream) -> PerHead:
        inputs = super().heads_of(layer, name, x)
        if (layer, name) in self.sites:
            heads = self.sites[layer, name]
            clean = self.baseline[layer, name].unflatten(-1, inputs.shape[-2:])[:, :, 0, heads]
            inputs[:, :, 0, heads] = self._read(layer, name, clean, inputs.shape[1])
        return inputs

    def mlp(self, layer: int, resid: Stream) -> Stream:
        if (layer, "mlp") in self.sites:
            clean = self.baseline[layer, "resid"]
            clean = clean if self.weights.info.parallel_blocks else clean + self.baseline[layer, "o"]
            resid = resid.clone()
            resid[:, :, 0] = self._read(layer, "mlp", clean[:, :, 0], resid.shape[1])
        return super().mlp(layer, resid)

    def _read(self, layer: int, name: str, clean: Tensor, variants: int) -> Tensor:
        """A receiver's input in each variant. For senders that come after it, that is its clean input."""
        inputs = clean.repeat_interleave(variants, dim=1)
        if (layer, name) in self.received:
            inputs[:, : self.received[layer, name].shape[1]] = self.received[layer, name]
        return inputs
