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
    accept: float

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
        return self._located(table[table["suspicion"] > 0.5].head(_LISTED).reset_index(drop=True))

    @cached_property
    def results(self) -> pd.DataFrame:
        """The unlabelled rows' results, by position."""
        return self.fit.results(None, self.accept)[self.fit.labels.unlabeled]

    @cached_property
    def novel(self) -> pd.DataFrame:
        far = self.results[self.results["far_from_labels"]].nlargest(_LISTED, "novelty")
        return self._located(far[["prediction", "novelty"]].reset_index(names="row"))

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
        return advice.class_report(self.fit).assign(predictions=predicted).reset_index()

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
            summary |= {
                "accept": self.accept,
                "n_accepted": int(self.results["accepted"].sum()),
                "n_far_from_labels": int(self.results["far_from_labels"].sum()),
            }
            tables["novel_rows"] = self.novel
            tables["candidates"] = fit.candidates.query("weight > 0")
        return (
            summary
            | {name: table.to_dict("records") for name, table in tables.items()}
            | {"notes": self.notes}
        )
