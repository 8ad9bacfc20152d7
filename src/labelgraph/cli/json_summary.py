"""The JSON summary of a fit."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

import labelgraph
from labelgraph.advice.findings import LISTED
from labelgraph.cli.findings import Findings
from labelgraph.cli.rows import Rows
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.inference.method_fit import MethodFit
from labelgraph.io.fitted_rows import labels_of
from labelgraph.select.classes import ClassFit
from labelgraph.select.numbers import ValueFit


def _records(frame: pd.DataFrame) -> list[dict]:
    """JSON has no NaN, so a gap is null."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_json(findings: Findings, rows: Rows, options: Namespace, seconds: float) -> dict[str, Any]:
    model, fit = findings.model, findings.fit
    summary = {
        "version": labelgraph.__version__,
        "input": options.table.name,
        "method": type(model).__name__,
        "n_rows": findings.n_rows,
        "n_features": model.n_features_in_,
        "n_labels": findings.n_labels,
        "n_unreached": findings.n_unreached,
        "seconds": seconds,
    }
    if isinstance(fit, ValueFit):
        targets = findings.targets.set_axis(labels_of(model)[0])
        summary["known"] = targets["known"].to_dict()
        summary["estimated_error"] = targets["error"].to_dict()
    else:
        shares = findings.shares
        summary |= {
            "recall": fit.graph.recall if isinstance(fit.graph, NeighborGraph) else None,
            "estimated_accuracy": fit.estimated_accuracy if findings.n_labels else None,
            "accuracy_interval": fit.accuracy_interval if isinstance(fit, ClassFit) else None,
            "classes": findings.classes,
            "confusions": findings.confusions,
            "shares": None if isinstance(shares, str) else shares,
            "why_no_shares": shares if isinstance(shares, str) else None,
            "suspect_labels": rows.located(findings.suspects.head(LISTED)),
            "label_next": rows.located(findings.suggestions),
        }
    if findings.standing:
        summary["guarantee"] = asdict(findings.standing)
    if findings.encoding:
        summary["columns"] = findings.encoding.report()
    if findings.column_groups is not None:
        summary["column_groups"] = findings.column_groups
    if isinstance(fit, ClassFit):
        summary |= {
            "accept": findings.accept,
            "n_accepted": findings.n_accepted,
            "n_far_from_labels": len(findings.novel),
            "novel_rows": rows.located(findings.novel.head(LISTED)),
        }
    if not isinstance(fit, MethodFit):
        summary["candidates"] = fit.selection.candidates.query("weight > 0")
    return {
        name: _records(value) if isinstance(value, pd.DataFrame) else value
        for name, value in summary.items()
    } | {"notes": list(options.notes)}
