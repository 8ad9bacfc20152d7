"""What a fit found, for the JSON summary and the HTML report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import labelgraph
from labelgraph.auto import advice
from labelgraph.io.results import with_ids

_LISTED = 20


@dataclass(eq=False)
class Findings:
    model: Any
    ids: pd.DataFrame
    source: str
    seconds: float
    notes: list[str]

    def _located(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows counted from 1, as in the output below its header, beside their ids."""
        ids = self.ids.iloc[table["row"]].reset_index(drop=True) if self.ids.shape[1] else self.ids
        return with_ids(ids, table.assign(row=table["row"] + 1))

    @cached_property
    def suspects(self) -> pd.DataFrame:
        table = advice.suspect_labels(self.model)
        return self._located(
            table[table["held_out_prediction"] != table["label"]]
            .head(_LISTED)
            .reset_index(drop=True)
        )

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = advice.suggest_labels(self.model, _LISTED)
        confidence = self.model.label_distributions_[rows].max(axis=1)
        columns = {
            "row": rows,
            "prediction": self.model.transduction_[rows],
            "confidence": confidence,
        }
        return self._located(pd.DataFrame(columns))

    @cached_property
    def classes(self) -> pd.DataFrame:
        model = self.model
        predicted = np.bincount(
            model.label_distributions_.argmax(axis=1), minlength=len(model.classes_)
        )
        return pd.DataFrame(
            {"class": model.classes_, "labels": model._labels.counts, "predictions": predicted}
        )

    def summary(self) -> dict[str, Any]:
        model = self.model
        summary = {
            "version": labelgraph.__version__,
            "input": self.source,
            "method": type(model).__name__,
            "n_rows": len(model.reached_),
            "n_features": model.n_features_in_,
            "n_labels": len(model._labels.indices),
            "n_unreached": int(np.count_nonzero(~model.reached_)),
            "recall": getattr(model.graph_, "recall_", None),
            "estimated_accuracy": model._estimated_accuracy(),
            "accuracy_interval": getattr(model, "accuracy_interval_", None),
            "seconds": self.seconds,
        }
        tables = {
            "classes": self.classes,
            "suspect_labels": self.suspects,
            "label_next": self.suggestions,
        }
        if hasattr(model, "candidates_"):
            tables["candidates"] = model.candidates_.query("weight > 0")
        return (
            summary
            | {name: table.to_dict("records") for name, table in tables.items()}
            | {"notes": self.notes}
        )
