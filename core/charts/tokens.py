"""Grids with a prompt's words on an axis: token maps, the logit lens and attention."""

from __future__ import annotations

import altair as alt
import pandas as pd

from .maps import scaled
from .style import INK, Chart, clickable, finish

# A label is a number, which keeps equal words apart, then a space, then what is shown.
_WORD = "slice(datum.label, indexof(datum.label, ' ') + 1)"


def _labels(numbers: pd.Series, words: pd.Series) -> pd.Series:
    return numbers.astype(str) + " " + words.str.replace("\n", "↵").str.strip(" ").replace("", "·")


def _words(field: str, table: pd.DataFrame, title: str | None, angle: int = 0) -> dict:
    axis = alt.Axis(labelAngle=angle, labelExpr=_WORD, labelOverlap=False, labelFontSize=11, labelLimit=130)
    scale = alt.Scale(domain=list(dict.fromkeys(table[field])), paddingInner=0.06)
    return {"field": field, "type": "nominal", "scale": scale, "title": title, "axis": axis}


def _layers(layers: list) -> alt.Y:
    scale = alt.Scale(domain=layers[::-1], paddingInner=0.06)
    return alt.Y("layer:O", scale=scale, title="Layer", axis=alt.Axis(labelFontSize=10, labelOverlap=len(layers) > 30))


def _height(layers: int) -> int:
    return max(min(220, 24 * layers), 12 * layers)


def token_map(table: pd.DataFrame, title: str, ends: tuple[str, str]) -> Chart:
    """A click names its cell as `layer@position`."""
    cells = table.assign(
        column=_labels(table["position"], table["token"]),
        component=table["layer"].astype(str) + "@" + table["position"],
    )
    layers = sorted(set(cells["layer"]))
    numbers = {"effect": "Effect", "low": "95% from", "high": "95% to"}
    chart = clickable(alt.Chart(cells).mark_rect(cursor="pointer", strokeWidth=2)).encode(
        x=alt.X(**_words("column", cells, None, -45 if len(cells) <= 20 * len(layers) else -90)),
        y=_layers(layers),
        color=scaled(cells, "effect", title, ends),
        tooltip=[
            alt.Tooltip("component:N", title="Cell"),
            alt.Tooltip("token:N", title="Token"),
            *(
                alt.Tooltip(name, title=text, format=".3~f")
                for name, text in numbers.items()
                if cells[name].notna().any()
            ),
        ],
    )
    return finish(chart, _height(len(layers)))


def lens(table: pd.DataFrame, colour: str) -> Chart:
    layers = list(dict.fromkeys(table["layer"]))
    base = alt.Chart(table.assign(word=_labels(table["rank"], table["token"]).str.partition(" ")[2])).encode(
        x=alt.X("rank:O", title="Rank", scale=alt.Scale(paddingInner=0.04), axis=alt.Axis(labelAngle=0)),
        y=_layers(layers),
        tooltip=["layer", "token", alt.Tooltip("probability", title="Probability (%)", format=".1f")],
    )
    shade = alt.Opacity("probability:Q", scale=alt.Scale(domain=[0, 100], range=[0.04, 0.75]), legend=None)
    words = base.mark_text(color=INK, size=11, limit=62).encode(text=alt.Text("word:N"))
    return finish(base.mark_rect(color=colour).encode(opacity=shade) + words, _height(len(layers)))


def attention_map(table: pd.DataFrame) -> Chart:
    cells = table.assign(row=_labels(table["query"], table["from"]), column=_labels(table["key"], table["to"]))
    chart = (
        alt.Chart(cells)
        .mark_rect()
        .encode(
            x=alt.X(**_words("column", cells.sort_values("key"), "Looks at", -90)),
            y=alt.Y(**_words("row", cells, "From")),
            color=scaled(cells, "attention", "Attention (%)", signed=False),
            tooltip=["query", "from", "key", "to", alt.Tooltip("attention", format=".1f")],
        )
    )
    rows = cells["row"].nunique()
    return finish(chart, max(13 * rows, min(240, 24 * rows)))
