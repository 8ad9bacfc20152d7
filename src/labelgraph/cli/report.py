"""The HTML report: one file, with no script and nothing to fetch."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from labelgraph import plot
from labelgraph.cli.summary import Findings
from labelgraph.io.earlier import REPORT_START

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .3rem; font-size: 1.2rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.2rem .15rem 0; text-align: left; border-bottom: 1px solid #ddd }
td { overflow-wrap: anywhere }
img { width: 32rem; max-width: 100% }
pre { font: inherit; white-space: pre-wrap }
p { margin: .4rem 0 }
.headline { font-size: 1.25rem; font-weight: 600 }
.beside { display: flex; flex-wrap: wrap; gap: 0 2rem; align-items: start }
.beside img { display: block }
"""


def _picture(draw: Callable, model: Any, description: str) -> str:
    figure, image = Figure(figsize=(5.6, 4.2), layout="constrained"), io.BytesIO()
    # The browser sets the text, so labels in any script show, whatever fonts matplotlib has.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        draw(model, ax=figure.subplots())
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    encoded = b64encode(image.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{encoded}">'


def _table(table: pd.DataFrame) -> str:
    shown = table.rename(columns=lambda name: name.replace("_", " "))
    body = shown.to_html(index=False, border=0, justify="left", float_format="{:.2f}".format)
    return body if len(table) else "<p>None.</p>"


def _section(title: str, lead: str, *parts: str) -> str:
    beside = "".join(f"<div>{part}</div>" for part in parts)
    return f'<h2>{title}</h2><p>{lead}</p><div class="beside">{beside}</div>'


def _how_good(findings: Findings) -> list[str]:
    model, rows, accuracy = findings.model, findings.results, findings.estimated_accuracy
    if hasattr(model, "summary"):
        low, high = model.accuracy_interval_
        headline = f"Estimated accuracy {accuracy:.1%} (95% interval {low:.0%} to {high:.0%})."
        headline = "The accuracy cannot be estimated." if (low, high) == (0, 1) else headline
        more = f"<pre>{escape(model.summary())}</pre>"
    else:
        headline = f"Leave-one-out accuracy: {accuracy:.0%}."
        more = "<p>That is optimistic if the graph or the settings were chosen on these labels.</p>"
    return [
        f'<p class="headline">{headline}</p>',
        f"<p>{type(model).__name__} labelled {len(rows):,} rows from {rows['labeled'].sum():,} "
        f"labels in {findings.seconds:.1f} s. Rows that no label reaches: "
        f"{(~rows['reached']).sum():,}.</p>",
        more,
        *(f"<p><b>Note.</b> {escape(note)}</p>" for note in findings.options.notes),
    ]


def _decisions(findings: Findings) -> list[str]:
    """What a reader must decide: which rows to accept, which labels to check, what may be new."""
    model, rows, accept = findings.model, findings.unlabelled, findings.options.accept
    layout = _picture(plot.prediction_map, model, "Map of the predictions")
    to_check = _section(
        "Labels to check",
        "The other labels speak clearly against each of these. Rows count from 1.",
        _table(findings.suspects),
    )
    if "accepted" not in rows:
        return [to_check, layout]
    accepted, curve = rows["accepted"].sum(), partial(plot.acceptance, accept=accept)
    lead = (
        f"<b>{accepted:,} of the {len(rows):,} unlabelled rows</b> can be expected to be "
        f"{accept:.0%} right together. The output's column <i>accepted</i> marks them."
    )
    if not accepted:
        lead = f"These labels cannot vouch for {accept:.0%} on any rows. Label some more."
    picture = ""
    if findings.results["labeled"].any():
        picture = _picture(curve, model, "Accuracy of the accepted rows")
    return [
        _section("Rows to accept", lead, picture),
        to_check,
        _section(
            "Rows that may be a new class",
            f"<b>{rows['far_from_labels'].sum():,} rows</b> are far from every label. A few "
            "percent usually are; a cluster of them on the map is worth a look.",
            layout,
            _table(findings.novel),
        ),
    ]


def _shares(findings: Findings) -> str:
    if isinstance(shares := findings.shares, str):
        return _section("Shares", escape(shares))
    in_percent = shares.set_index("class").map("{:.1%}".format).reset_index()
    lead = "Each class's share of all the rows, with a 95% interval."
    return _section("Shares", lead, _table(in_percent))


def _details(findings: Findings) -> list[str]:
    model = findings.model
    pictures = ""
    if findings.results["labeled"].any():
        pictures = _picture(plot.confusion_matrix, model, "Held-out confusion matrix")
        pictures += _picture(plot.calibration, model, "Calibration")
    parts = [
        _section(
            "Rows to label next",
            "Random rows." if findings.options.random else "Uncertain rows, spread over the data.",
            _table(findings.suggestions),
        ),
        _section(
            "Classes",
            "Precision and recall are those of the labels, when each is held out.",
            _table(findings.classes),
            pictures,
        ),
    ]
    if hasattr(model, "candidates_"):
        blend = _table(model.candidates_.query("weight > 0"))
        parts.append(_section("Methods", "The predictions blend these candidates.", blend))
    if any(getattr(one, "history_", None) is not None for one in (model, model.graph_)):
        parts.append(_picture(plot.feature_importances, model, "Feature importances"))
        parts.append(_picture(plot.history, model, "Learning history"))
    return parts


def render(findings: Findings) -> str:
    source = escape(findings.options.table.name)
    parts = [
        f"{REPORT_START}{source}</title>",
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>Labels for {source}</h1>",
        *_how_good(findings),
        _shares(findings),
        *_decisions(findings),
        *_details(findings),
    ]
    return "\n".join([*parts, "</html>"])
