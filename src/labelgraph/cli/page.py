"""Fills in the HTML report. Its words and its layout are in `templates/`."""

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from labelgraph import plot
from labelgraph._core.frames import counted
from labelgraph._estimator import result_of
from labelgraph.advice.findings import LISTED
from labelgraph.advice.remedies import ON_THE_PAGE
from labelgraph.advice.summary import Summary, rounded
from labelgraph.cli.findings import Findings
from labelgraph.cli.rows import Rows

# Control characters, and the halves of a pair that a file's name may hold.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("labelgraph.cli"),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"counted": counted, "rounded": rounded, "format_as": format}
_TEMPLATES.filters["base64"] = lambda data: b64encode(data).decode()


def _listed(rows: Rows, found: pd.DataFrame) -> dict[str, Any]:
    """Some rows as a table shows them: their numbers, ids and values, and what was found."""
    positions, facts = found["row"].to_numpy(int), found.drop(columns="row")
    ids, values = rows.ids(positions), rows.values(positions)
    parts = rows.places[positions] + 1, ids.to_numpy(object), values, facts.to_dict("records")
    lines = [*zip(*parts, strict=True)]
    return {"ids": [*ids], "has_values": any(values), "facts": [*facts], "lines": lines}


def _held_out_values(model: Any, target: int, ax: Axes) -> None:
    fit = result_of(model)
    given, predicted = fit.values.values[:, target], fit.held_out[:, target]
    ax.scatter(given, predicted, s=14, alpha=0.5, linewidths=0, rasterized=True)
    ax.axline((fit.values.center[target],) * 2, slope=1, color="0.4", linestyle=":")
    ax.set(title="Predictions of held-out values", xlabel="given value", ylabel="prediction")


def _picture(model: Any, draw: Callable, **options: Any) -> str:
    """An address that holds the picture itself, so that the page fetches nothing."""
    figure, image = Figure(figsize=(5.6, 4.2), layout="constrained"), io.BytesIO()
    # The browser sets the text, so labels in any script show, whatever fonts matplotlib has.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        draw(model, ax=figure.subplots(), **options)
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def render(findings: Findings, rows: Rows, name: str, notes: Mapping[str, str]) -> str:
    """`notes` has the kind of each message that the command has printed."""
    template = "classifier.html.jinja" if findings.has_classes else "regressor.html.jinja"
    page = _TEMPLATES.get_template(template).render(
        name=name,
        found=findings,
        fit=findings.fit,
        summary=Summary.of(findings, ON_THE_PAGE),
        rows=rows,
        notes=[text for text, kind in notes.items() if kind == "note"],
        warnings=[text for text, kind in notes.items() if kind != "note"],
        listed=partial(_listed, rows),
        picture=partial(_picture, findings.model),
        LISTED=LISTED,
        plot=plot,
        held_out_values=_held_out_values,
    )
    return _UNPRINTABLE.sub("\ufffd", page)
