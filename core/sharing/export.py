"""Figures as files that carry their settings: CSV, SVG, PNG, and an HTML report. Users' text stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

from ..errors import InputError
from ..figures.figure import Figure
from ..paper import CITATION
from ..results.lab import NotComputedError

WIDTH = 640


def _inert(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe makes it text."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def to_csv(figure: Figure) -> str:
    """Settings come first, on lines that start with `#`. Read it with `skiprows=4`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows([f"# {name}: {' '.join(value.split())}"] for name, value in figure.settings.items())
    figure.table.map(_inert).rename(columns=_inert).to_csv(
        text, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    return text.getvalue()


def _spec(figure: Figure, captioned: bool) -> str:
    spec: dict[str, Any] = json.loads(figure.spec) | {"width": WIDTH, "background": "white", "autosize": "pad"}
    if captioned:
        sentence, *details = figure.settings.values()
        subtitle = [line for detail in details for line in textwrap.wrap(detail, 135)]
        spec["title"] = {
            "text": textwrap.wrap(sentence, 95),
            "subtitle": subtitle,
            "subtitleFontSize": 10,
            "anchor": "start",
            "offset": 12,
        }
    # XML has no control characters, and a token can be one.
    return re.sub(r"(?<!\\)\\(u00[01].|[bf])", "\ufffd", json.dumps(spec))


def to_svg(figure: Figure, captioned: bool = True) -> str:
    import vl_convert

    return vl_convert.vegalite_to_svg(_spec(figure, captioned), allowed_base_urls=[])


def to_png(figure: Figure) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_png(_spec(figure, captioned=True), scale=2, allowed_base_urls=[])


def _section(make: Callable[[], Figure]) -> str:
    try:
        figure = make()
    except NotComputedError:
        return "<p class=note>One figure is left out, because it has not been computed. Open its page first.</p>"
    except InputError as error:
        return f"<p class=note>One figure is left out: {escape(str(error))}</p>"
    body = (
        figure.table.head(200).to_html(index=False, border=0)
        if figure.chart is None
        else to_svg(figure, captioned=False)
    )
    cut = " The first 200 rows are shown." * (figure.chart is None and len(figure.table) > 200)
    return (
        f"<figure><p>{escape(figure.sentence)}</p>{body}"
        f"<p class=note>{escape(figure.settings['method'])}{cut} {escape(figure.settings['model'])}.</p>"
        f"<details><summary>Python</summary><pre>{escape(figure.code)}</pre></details></figure>"
    )


def to_report(title: str, sections: Mapping[str, Sequence[Callable[[], Figure]]]) -> str:
    """One page with no scripts and no outside files."""
    body = "".join(f"<h2>{escape(name)}</h2>{''.join(map(_section, figures))}" for name, figures in sections.items())
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>
body {{ font: 16px/1.5 sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em; background: white; color: #222 }}
figure {{ margin: 0 0 2.5em }} svg {{ max-width: 100%; height: auto }} pre {{ white-space: pre-wrap }}
td, th {{ padding: 2px 8px; text-align: left; font-size: 14px; white-space: pre-wrap }}
.note, details {{ color: #666; font-size: 13px }}
</style>
<h1>{escape(title)}</h1>{body}<p class=note>Made with Circuit Reuse, after {escape(CITATION)}.</p></html>"""
