"""The parts of an HTML page with no script and nothing to fetch. A user's text stays text."""

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from labelgraph.io.held_values import Values

# A longer text is folded away after the first count of characters, and cut after the second.
_SHOWN_LETTERS, _MOST_LETTERS = 300, 5000
# An id or a number is not broken over two lines.
_UNBROKEN_LETTERS = 20
# A table is folded away after so many lines, and a row after so many values.
_SHOWN_ENTRIES = 20
# Control characters, and the halves of a pair that a file's name may hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.2rem 0 .3rem; font-size: 1.25rem }
p, pre { margin: .5rem 0; max-width: 54rem }
pre { font: inherit; white-space: pre-wrap }
code { background: #f2f2f2; padding: 0 .2rem }
nav a { margin-right: 1rem; white-space: nowrap }
img { width: 33rem; max-width: 100% }
summary { cursor: pointer; color: #1558a6 }
.headline { font-size: 1.25rem; font-weight: 600 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
th { vertical-align: bottom; max-width: 9rem }
td { vertical-align: top; max-width: 16rem }
td .short { white-space: nowrap }
td:has(.values) { max-width: none; min-width: 20rem; width: 55% }
.values { overflow-wrap: anywhere }
.values span { display: inline-block; margin-right: .9rem }
.values i { color: #666; font-style: normal; font-size: .85em }
.bar { display: inline-block; height: .7rem; background: #4a86c5 }
"""


class Html(str):
    """Markup. Any other text is escaped where it enters the page."""


def escaped(text: Any) -> str:
    return text if isinstance(text, Html) else escape(_UNPRINTABLE.sub("\ufffd", str(text)))


def tag(name: str, *content: Any, **attributes: str) -> Html:
    opening = "".join(f' {key.rstrip("_")}="{escape(one)}"' for key, one in attributes.items())
    return Html(f"<{name}{opening}>{''.join(map(escaped, content))}</{name}>")


def _folded(title: str, *content: Any) -> Html:
    return tag("details", tag("summary", title), *content)


def _value(value: Any) -> Html:
    """`bdi` keeps text that runs from right to left from reordering its surroundings."""
    if isinstance(value, Html):
        return value
    text = str(value)
    if len(text) <= _UNBROKEN_LETTERS:
        return tag("bdi", text, class_="short")
    if len(text) <= _SHOWN_LETTERS:
        return tag("bdi", Html(escaped(text).replace("_", "_<wbr/>")))
    whole = tag("bdi", text[:_MOST_LETTERS] + "…" * (len(text) > _MOST_LETTERS))
    return tag("span", tag("bdi", f"{text[:_SHOWN_LETTERS]}…"), _folded("Read more", whole))


def values(pairs: Values) -> Html:
    """Some columns of a row, each after its name."""
    shown = [tag("span", tag("i", _value(name)), " ", _value(value)) for name, value in pairs]
    if rest := shown[_SHOWN_ENTRIES:]:
        shown[_SHOWN_ENTRIES:] = [_folded("More columns", *rest)]
    return tag("div", *shown, class_="values")


def bar(share: float) -> Html:
    return tag("span", class_="bar", style=f"width: {8 * share:.2f}rem")


def table(frame: pd.DataFrame) -> Html:
    def part(lines: pd.DataFrame) -> Html:
        head = tag("tr", *(tag("th", _value(name)) for name in lines))
        rows = lines.itertuples(index=False, name=None)
        body = (tag("tr", *(tag("td", _value(one)) for one in row)) for row in rows)
        return tag("div", tag("table", head, *body), class_="wide")

    if len(frame) <= _SHOWN_ENTRIES:
        return part(frame) if len(frame) else Html()
    rest = frame[_SHOWN_ENTRIES:]
    return tag("div", part(frame[:_SHOWN_ENTRIES]), _folded(f"The other {len(rest):,}", part(rest)))


def picture(draw: Callable, model: Any, description: str) -> Html:
    figure, image = Figure(figsize=(5.6, 4.2), layout="constrained"), io.BytesIO()
    # The browser sets the text, so labels in any script show, whatever fonts matplotlib has.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        draw(model, ax=figure.subplots())
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    encoded = b64encode(image.getvalue()).decode()
    return Html(f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">')


def document(name: str, parts: Iterable[Html]) -> str:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f"<title>Labels for {escaped(name)}</title>",
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
    ]
    return "\n".join([*head, tag("h1", "Labels for ", tag("bdi", name)), *parts, "</html>"])
