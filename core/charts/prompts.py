"""Prompts as HTML: token by token, and under a head's attention. Every token is escaped."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from jaxtyping import Float

from ..tasks.dataset import Dataset, TokenPair
from .style import FAINT

_CHANGED = "rgba(230,159,0,0.45)"
_CHIP = "display:inline-block;vertical-align:top;margin:0 2px 3px 0;text-align:center"
_TOKEN = "display:block;white-space:pre;padding:0 3px;border-radius:3px"
_LABEL = "display:block;font-size:10px;line-height:1.15;font-weight:600"


def tokens_html(dataset: Dataset, pair: TokenPair, corrupted: bool) -> str:
    """The tokens that differ are highlighted, and named positions are underlined and labelled."""
    chips = []
    for index, text in enumerate(dataset.prompt_tokens(pair.corrupted if corrupted else pair.clean)):
        covering = {name: indices for name, indices in pair.positions.items() if index in indices and not corrupted}
        # A position of several tokens in a row is named once, and underlined throughout.
        names = [name for name, indices in covering.items() if index - 1 not in indices]
        underline = ";border-bottom:2px solid" * bool(covering)
        background = _CHANGED if pair.clean[index] != pair.corrupted[index] else FAINT
        shown = escape(text).replace("\n", "↵") or "⋯"
        label = "<br>".join(map(escape, names))
        chips.append(
            f'<span title="token {index}" style="{_CHIP}">'
            f'<span style="{_TOKEN};background:{background}{underline}">{shown}</span>'
            f'<span style="{_LABEL}">{label}</span></span>'
        )
        if "\n" in text:
            chips.append("<br>")
    return f"<div>{''.join(chips)}</div>"


@cache
def _bundle() -> str:
    # Read as a file: importing circuitsvis imports torch, and its own HTML loads from the network.
    path = Path(str(distribution("circuitsvis").locate_file("circuitsvis/dist/cdn/iife.js")))
    return path.read_text(encoding="utf-8").replace("</script", r"<\/script")


def attention_html(tokens: Sequence[str], attention: Float[np.ndarray, "query key"], head: str) -> str:
    """A page that draws the pattern with circuitsvis, with no network."""
    props = {
        "tokens": [token.replace("\n", "↵") or "⋯" for token in tokens],
        "attention": [attention.round(3).tolist()],
        "headLabels": [head],
    }
    # With no "<" left, no token can close the script.
    data = json.dumps(props).replace("<", r"\u003c")
    # circuitsvis draws dark text whatever the theme, so it gets a white card.
    return (
        '<!doctype html><meta charset="utf-8">'
        '<body style="margin:0;padding:12px;background:#fff;color:#222;font-family:sans-serif"><div id="view"></div>'
        f'<script>{_bundle()}</script><script>CircuitsVis.render("view", CircuitsVis.AttentionPatterns, '
        f"{data})</script>"
    )
