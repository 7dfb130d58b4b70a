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

from ..graph import Graph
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
    for senders in variant_tiles(len(patch.senders(weights.info.graph)), window):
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

    def moved(layer: int, name: str) -> Tensor:
        return corrupted[layer, name][:, 0, 0] - clean[layer, name][:, 0, 0]

    layers = range(len(weights.blocks))
    heads = [weights.head_outputs(layer, moved(layer, "o_in").unflatten(-1, (weights.heads, -1))) for layer in layers]
    return torch.cat(Graph.interleave(heads, [moved(layer, "down")[:, None] for layer in layers]), dim=1)


def _sites(weights: Weights, patch: Patch) -> Sites:
    sites: Sites = defaultdict(list)
    for receiver in patch.inputs:
        sites[receiver.owner.layer, receiver.kind].append(weights.slot(receiver))
    return dict(sites)


class _SenderPass(Pass):
    """Step 2, for a tile of senders: variant i is the clean run with sender i's output at p from the corrupted run.

    A part that is held does not run at all: it gives its recorded clean output. So with heads held, a change travels
    only along the residual stream and through MLPs. `received` collects what each receiver then reads at p.
    """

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
        self.graph = self.weights.info.graph
        self.last_layer = max((layer for layer, _ in sites), default=len(self.weights.blocks) - 1)
        self.received: Received = {}

    def sweep(self) -> Stream:
        return self.run_variants([self.graph.nodes[sender].layer for sender in self.senders], self.last_layer)

    def attention(self, layer: int, resid: Stream, end_only: bool) -> Stream:
        own = self.graph.head_span(layer)
        reaching = self._count(own.start)
        if reaching and (names := [name for name in "qkv" if (layer, name) in self.sites]):
            x = self.weights.blocks[layer].attention_norm(resid[:, :reaching])
            for name in names:
                self.received[layer, name] = self.heads_of(layer, name, x)[:, :, 0, self.sites[layer, name]]
        output = super().attention(layer, resid, end_only) if self.hold == "nothing" else self._held(layer, "o", resid)
        return self._swap(output, own)

    def mlp(self, layer: int, resid: Stream) -> Stream:
        own = self.graph.mlp_span(layer)
        if (layer, "mlp") in self.sites and (reaching := self._count(own.start)):
            self.received[layer, "mlp"] = resid[:, :reaching, 0]
        unread = bool(self.sites) and layer == self.last_layer
        output = self._held(layer, "down", resid) if self.hold == "all" or unread else super().mlp(layer, resid)
        return self._swap(output, own)

    def _count(self, stop: int) -> int:
        """How many of this tile's senders come before sender number `stop`."""
        return max(0, min(stop, self.senders.stop) - self.senders.start)

    def _held(self, layer: int, name: str, like: Stream) -> Stream:
        return self.baseline[layer, name].expand_as(like).clone()

    def _swap(self, output: Stream, senders: range) -> Stream:
        """Give these senders their corrupted output, each in its own variant."""
        start, stop = self._count(senders.start), self._count(senders.stop)
        output[:, start:stop, 0] += self.changes[:, self.senders.start + start : self.senders.start + stop]
        return output


class _ReceiverPass(Pass):
    """Step 3: variant i is the clean run, in which the receivers read at p what they read in step 2 for sender i.

    Nothing is held here, so whatever the receivers then write goes on through all later heads and MLPs. A receiver
    reads the recorded input even if an earlier receiver has changed the stream beneath it.
    """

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
