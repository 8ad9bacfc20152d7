"""What a fit found, for the outputs, the JSON summary and the HTML report."""

from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import labelgraph
from labelgraph._core.exceptions import InputError
from labelgraph._estimator import inputs_of
from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.advice.next_labels import suggest_labels
from labelgraph.inference.fit import fit_of
from labelgraph.io.results import with_ids

# As many rows as a reader will go through in one sitting.
_LISTED = 20


def _records(frame: pd.DataFrame) -> list[dict]:
    """JSON has no NaN, so a gap is null."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@dataclass(eq=False)
class Findings:
    """`y`, `results` and `skipped` are in the model's order, and `ids` in the table's."""

    options: Namespace
    model: Any
    y: Any
    results: pd.DataFrame
    skipped: np.ndarray
    ids: pd.DataFrame
    # Where each of the model's rows is in the table, which `update` may be given in another order.
    places: np.ndarray
    seconds: float

    def __post_init__(self) -> None:
        self.results["labeled"] = pd.notna(np.asarray(self.y)).reshape(len(self.y), -1).all(axis=1)

    def _ask(self, of_any_fit: Any, *arguments: Any) -> Any:
        """A single method lacks the calls that give advice, so its fit is read directly."""
        if call := getattr(self.model, of_any_fit.__name__, None):
            return call(*arguments)
        return of_any_fit(fit_of(self.model), *arguments)

    def to_label(self, count: int) -> np.ndarray:
        """The rows to ask for next. One that a person has skipped is never asked for again."""
        if self.options.random:
            rng = np.random.default_rng([len(self.results), len(self.unlabelled)])
            rows = rng.permutation(self.unlabelled.index)
        else:
            rows = self._ask(suggest_labels, count + len(self.skipped))
        return rows[~np.isin(rows, self.skipped)][:count]

    def _located(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows counted from 1, as in the output below its header, beside their ids."""
        places = self.places[table["row"]]
        ids = self.ids.iloc[places].reset_index(drop=True) if self.ids.shape[1] else self.ids
        return with_ids(ids, table.reset_index(drop=True).assign(row=places + 1))

    @cached_property
    def estimated_accuracy(self) -> float:
        return fit_of(self.model).estimated_accuracy

    @cached_property
    def unlabelled(self) -> pd.DataFrame:
        return self.results[~self.results["labeled"]].rename_axis("row")

    @cached_property
    def suspects(self) -> pd.DataFrame:
        return self._located(self._ask(suspect_labels).query("suspicion > 0.5").head(_LISTED))

    @cached_property
    def novel(self) -> pd.DataFrame:
        far = self.unlabelled.query("far_from_labels").nlargest(_LISTED, "novelty")
        return self._located(far[["prediction", "novelty"]].reset_index())

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = self.unlabelled.loc[self.to_label(_LISTED), ["prediction", "confidence"]]
        return self._located(rows.reset_index())

    @cached_property
    def classes(self) -> pd.DataFrame:
        return self._ask(class_report).reset_index()

    @cached_property
    def shares(self) -> pd.DataFrame | str:
        """The classes' shares, or why there are none."""
        if not hasattr(self.model, "class_shares"):
            return "The shares need GraphClassifier."
        try:
            return self.model.class_shares().reset_index()
        except InputError as error:
            return error.with_flags

    def summary(self) -> dict[str, Any]:
        model, rows = self.model, self.unlabelled
        summary = {
            "version": labelgraph.__version__,
            "input": self.options.table.name,
            "method": type(model).__name__,
            "n_rows": len(self.results),
            "n_features": getattr(model, "n_features_in_", None),
            "n_labels": len(self.results) - len(rows),
            "n_unreached": int(np.count_nonzero(~model.reached_)),
            "seconds": self.seconds,
        }
        if hasattr(model, "classes_"):
            summary |= {
                "recall": getattr(model.graph_, "recall_", None),
                "estimated_accuracy": self.estimated_accuracy if summary["n_labels"] else None,
                "accuracy_interval": getattr(model, "accuracy_interval_", None),
                "classes": self.classes,
                "shares": None if isinstance(self.shares, str) else self.shares,
                "why_no_shares": self.shares if isinstance(self.shares, str) else None,
                "suspect_labels": self.suspects,
                "label_next": self.suggestions,
            }
        else:
            errors = np.ravel(model.estimated_error_).tolist()
            summary["known"] = self.y.count().to_dict()
            summary["estimated_error"] = dict(zip(self.y, errors, strict=True))
        if encoding := inputs_of(model).encoding:
            summary["columns"] = encoding.report()
        if "accepted" in rows:
            summary |= {
                "accept": self.options.accept,
                "n_accepted": int(rows["accepted"].sum()),
                "n_far_from_labels": int(rows["far_from_labels"].sum()),
                "novel_rows": self.novel,
            }
        if hasattr(model, "candidates_"):
            summary["candidates"] = model.candidates_.query("weight > 0")
        return {
            name: _records(value) if isinstance(value, pd.DataFrame) else value
            for name, value in summary.items()
        } | {"notes": self.options.notes}
