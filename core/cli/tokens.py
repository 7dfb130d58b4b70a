"""The commands that look along a prompt or inside an MLP."""

from __future__ import annotations

import time
from argparse import Namespace
from typing import Any

from ..analysis import caveats, mlps
from ..analysis import check as checks
from ..analysis.token_maps import SUBJECTS, MapEffects
from ..analysis.words import plural, token_list
from ..api import open_prompt
from ..measurements import Lens, TokenMap
from .data import lab_for, patching_options, study_for
from .output import Output, as_text


def _described(found: MapEffects) -> Output:
    table = found.table
    grid = table.pivot(index="position", columns="layer", values="effect").loc[list(found.columns)]
    data = {
        "n": len(found),
        "effects": {layer: grid[layer].to_dict() for layer in grid},
        "intervals": {
            layer: dict(zip(cells["position"], cells[["low", "high"]].to_numpy().tolist(), strict=True))
            for layer, cells in table.groupby("layer")
        },
        "tokens": found.columns,
        "unit": found.unit,
        "meaning": found.meaning,
        "gap": found.gap.value,
    }
    grid.insert(0, "token", [f"{position} {text!r}" for position, text in found.columns.items()])
    heading = f"Effect of {SUBJECTS[found.asked.of]} by layer ({found.unit}; {found.helpful_sign} helps)"
    return (
        data,
        f"{heading}, {plural(len(found), 'pair')}. {found.meaning}\n{as_text(grid, 0 if found.in_percent else 5)}",
    )


def map(args: Namespace) -> Output:
    lab, asked = lab_for(args), TokenMap(args.of, args.positions, **patching_options(args))
    study = study_for(args, lab)
    started, loading = time.perf_counter(), lab.loading_seconds
    found = MapEffects(study.get(asked))
    data, text = _described(found)
    seconds = time.perf_counter() - started - (lab.loading_seconds - loading)
    return data | {"seconds": seconds, "caveats": caveats.collect([found.result, study, *asked.edits])}, text


def neurons(args: Namespace) -> Output:
    study = study_for(args)
    mlp = args.mlp or mlps.leading(study)
    effects, table, total = mlps.top_neurons(study, mlp)
    table = table.rename(columns={"value": "effect"})[
        ["neuron", "effect", "low", "high", "clear", "promotes", "demotes"]
    ]
    data = {"n": len(effects), "mlp": mlp, "neurons": table, "total": total, "caveats": caveats.collect([study])}
    heading = f"Direct effects of the neurons of {mlp} ({effects.unit}; negative helps), {plural(len(effects), 'pair')}"
    return data, f"{heading}\n{as_text(table, 2)}"


def check(args: Namespace) -> Output:
    lab = lab_for(args)
    lens = open_prompt(args.model, args.prompt, lab=lab).get(Lens())
    texts, shares = lens["top_text"][0, 1:].tolist(), lens["top_probability"][0, 1:].tolist()
    data: dict[str, Any] = {"lens": texts, "lens_probabilities": shares}
    lines = [f"layer {layer}: {token_list(top)} (first: {shares[layer][0]:.0%})" for layer, top in enumerate(texts)]
    if args.twin:
        study = open_prompt(args.model, args.prompt, args.twin, *args.answers, lab=lab)
        data["map"], text = _described(MapEffects(study.get(TokenMap())))
        sweep, top = checks.leading_heads(study)
        effects = top["effect"]
        told = {look.head: look.line for look in checks.looks(study, tuple(effects.index))}
        data |= {"heads": effects.to_dict(), "accounts": told, "caveats": caveats.collect([sweep.result])}
        data["run"] = study.dataset.describe(study.dataset.pairs[0])
        lines += ["", text, "", *(f"{head} ({sweep.amount(effects[head])}): {line}" for head, line in told.items())]
    return data, "\n".join(lines)
