"""The HTML report: one file, with no script and nothing to fetch."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from labelgraph import plot
from labelgraph.cli.summary import Findings

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2rem 0 .3rem; font-size: 1.2rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem 1.2rem .15rem 0; text-align: left; border-bottom: 1px solid #ddd }
td { overflow-wrap: anywhere }
img { width: 32rem; max-width: 100% }
.headline { font-size: 1.25rem }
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


def _section(title: str, lead: str, table: pd.DataFrame) -> str:
    shown = table.rename(columns=lambda name: name.replace("_", " "))
    body = shown.to_html(index=False, border=0, justify="left", float_format="{:.2f}".format)
    return f"<h2>{title}</h2><p>{lead}</p>{body if len(table) else '<p>None.</p>'}"


def _accuracy(summary: dict[str, Any]) -> str:
    if summary["accuracy_interval"] is None:
        return (
            f"Leave-one-out accuracy: <b>{summary['estimated_accuracy']:.0%}</b>. That is "
            "optimistic if the graph or the settings were chosen on these labels."
        )
    low, high = summary["accuracy_interval"]
    interval = f"95% interval {low:.0%} to {high:.0%}"
    return f"Estimated accuracy: <b>{summary['estimated_accuracy']:.0%}</b> ({interval})."


def render(findings: Findings) -> str:
    model, summary = findings.model, findings.summary()
    drawings = {
        "Map of the predictions": plot.prediction_map,
        "Held-out confusion matrix": plot.confusion_matrix,
        "Calibration": plot.calibration,
    }
    if findings.fit.learned is not None:
        drawings |= {
            "Feature importances": plot.feature_importances,
            "Learning history": plot.history,
        }
    title = f"Labels for {escape(findings.source)}"
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        f'<p class="headline">{_accuracy(summary)}</p>',
        f"<p>{summary['method']} labelled {summary['n_rows']:,} rows from {summary['n_labels']:,} "
        f"labels in {findings.seconds:.1f} s.",
        f"Rows that no label reaches: {summary['n_unreached']:,}.</p>",
        *(f"<p><b>Note.</b> {escape(note)}</p>" for note in findings.notes),
        *(_picture(draw, model, description) for description, draw in drawings.items()),
        _section(
            "Labels to check",
            "Without its own label, each of these is predicted otherwise. Rows count from 1.",
            findings.suspects,
        ),
        _section(
            "Rows to label next",
            "Uncertain rows, spread over the data, best first.",
            findings.suggestions,
        ),
        _section("Classes", "The given labels, and the rows predicted as each.", findings.classes),
    ]
    if "candidates" in summary:
        lead = "The predictions blend these candidates."
        parts.append(_section("Methods", lead, pd.DataFrame(summary["candidates"])))
    return "\n".join([*parts, "</html>"])
