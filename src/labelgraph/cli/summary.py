"""What a fit found, for the JSON summary and the HTML report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import labelgraph
from labelgraph._estimator import inputs_of
from labelgraph.auto import advice
from labelgraph.auto.blend_fit import BlendFit
from labelgraph.auto.suggestions import suggest_labels
from labelgraph.inference.fit import Fit, fit_of
from labelgraph.io.results import with_ids

# As many rows as a reader will go through in one sitting.
_LISTED = 20


@dataclass(eq=False)
class Findings:
    model: Any
    ids: pd.DataFrame
    source: str
    seconds: float
    notes: list[str]
    # Where each of the model's rows is in the table, which `update` may be given in another order.
    order: np.ndarray

    @property
    def fit(self) -> Fit:
        return fit_of(self.model)

    def _located(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows counted from 1, as in the output below its header, beside their ids."""
        ids = self.ids.iloc[table["row"]].reset_index(drop=True) if self.ids.shape[1] else self.ids
        return with_ids(ids, table.assign(row=self.order[table["row"]] + 1))

    @cached_property
    def suspects(self) -> pd.DataFrame:
        table = advice.suspect_labels(self.fit)
        return self._located(
            table[table["held_out_prediction"] != table["label"]]
            .head(_LISTED)
            .reset_index(drop=True)
        )

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = suggest_labels(self.fit, _LISTED)
        confidence = self.fit.distributions[rows].max(axis=1)
        columns = {
            "row": rows,
            "prediction": self.fit.predictions[rows],
            "confidence": confidence,
        }
        return self._located(pd.DataFrame(columns))

    @cached_property
    def classes(self) -> pd.DataFrame:
        labels = self.fit.labels
        predicted = np.bincount(
            self.fit.distributions.argmax(axis=1), minlength=len(labels.classes)
        )
        return pd.DataFrame(
            {"class": labels.classes, "labels": labels.counts, "predictions": predicted}
        )

    def summary(self) -> dict[str, Any]:
        model, fit = self.model, self.fit
        summary = {
            "version": labelgraph.__version__,
            "input": self.source,
            "method": type(model).__name__,
            "n_rows": len(fit.reached),
            "n_features": model.n_features_in_,
            "n_labels": len(fit.labels.indices),
            "n_unreached": int(np.count_nonzero(~fit.reached)),
            "recall": getattr(model.graph_, "recall_", None),
            "estimated_accuracy": fit.estimated_accuracy,
            "accuracy_interval": fit.accuracy_interval if isinstance(fit, BlendFit) else None,
            "seconds": self.seconds,
        }
        tables = {
            "classes": self.classes,
            "suspect_labels": self.suspects,
            "label_next": self.suggestions,
        }
        if encoding := inputs_of(model).encoding:
            tables["columns"] = encoding.report()
        if isinstance(fit, BlendFit):
            tables["candidates"] = fit.candidates.query("weight > 0")
        return (
            summary
            | {name: table.to_dict("records") for name, table in tables.items()}
            | {"notes": self.notes}
        )
