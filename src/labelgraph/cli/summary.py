"""The JSON summary of a fit."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import labelgraph
from labelgraph._estimator import inputs_of
from labelgraph.cli.findings import LISTED, Findings
from labelgraph.cli.rows import Rows
from labelgraph.inference.fit import fit_of


def _records(frame: pd.DataFrame) -> list[dict]:
    """JSON has no NaN, so a gap is null."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def as_json(findings: Findings, rows: Rows, options: Namespace, seconds: float) -> dict[str, Any]:
    model, unlabelled = findings.model, findings.unlabelled
    summary = {
        "version": labelgraph.__version__,
        "input": options.table.name,
        "method": type(model).__name__,
        "n_rows": len(findings.results),
        "n_features": getattr(model, "n_features_in_", None),
        "n_labels": findings.n_labels,
        "n_unreached": int(np.count_nonzero(~model.reached_)),
        "seconds": seconds,
    }
    if findings.has_classes:
        shares = findings.shares
        summary |= {
            "recall": getattr(model.graph_, "recall_", None),
            "estimated_accuracy": fit_of(model).estimated_accuracy if findings.n_labels else None,
            "accuracy_interval": getattr(model, "accuracy_interval_", None),
            "classes": findings.classes,
            "confusions": findings.confusions,
            "shares": None if isinstance(shares, str) else shares,
            "why_no_shares": shares if isinstance(shares, str) else None,
            "suspect_labels": rows.located(findings.suspects.head(LISTED)),
            "label_next": rows.located(findings.suggestions),
        }
    else:
        targets = findings.targets.set_index("target")
        summary["known"] = targets["known"].to_dict()
        summary["estimated_error"] = targets["error"].to_dict()
    if encoding := inputs_of(model).encoding:
        summary["columns"] = encoding.report()
    if "accepted" in unlabelled:
        summary |= {
            "accept": findings.accept,
            "n_accepted": int(unlabelled["accepted"].sum()),
            "n_far_from_labels": int(unlabelled["far_from_labels"].sum()),
            "novel_rows": rows.located(findings.novel),
        }
    if not findings.is_single_method:
        summary["candidates"] = model.candidates_.query("weight > 0")
    return {
        name: _records(value) if isinstance(value, pd.DataFrame) else value
        for name, value in summary.items()
    } | {"notes": list(options.notes)}
