"""The facts about a fitted model, each worked out once. Every summary and report shows these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._estimator import inputs_of, result_of
from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.inference.fit import Fit, fit_of
from labelgraph.inference.method_fit import MethodFit
from labelgraph.select.classes import ClassFit
from labelgraph.select.numbers import ValueFit
from labelgraph.select.student import Student

# As many rows as a reader will go through in one sitting.
LISTED = 20


def results_of(model: Any, X: Any, accept: float) -> pd.DataFrame:
    """The model's columns for new rows or, if X is None, for the fitted ones."""
    if isinstance(fit := result_of(model), Student):
        chances = model.predict_proba(X)
        columns = {"prediction": fit.classes[chances.argmax(axis=1)]}
        return pd.DataFrame(columns | {"confidence": chances.max(axis=1), "reached": True})
    results = model.results(X, accept=accept) if isinstance(fit, Fit) else model.results(X)
    return results.reset_index(drop=True)


@dataclass(eq=False)
class FitFindings:
    """For a classifier or a regressor. A column `row` holds positions in the model's order."""

    model: Any
    accept: float = 0.95

    def __post_init__(self) -> None:
        self.fit: ClassFit | MethodFit | ValueFit = result_of(self.model)
        self.encoding = inputs_of(self.model).encoding
        self.has_classes = isinstance(self.fit, Fit)
        self.is_single_method = isinstance(self.fit, MethodFit)
        self.n_rows = len(self.fit.reached)
        self.n_unreached = int(np.count_nonzero(~self.fit.reached))

    @cached_property
    def results(self) -> pd.DataFrame:
        if isinstance(fit := self.fit, ValueFit):
            is_open = np.isnan(fit.on_all_rows(fit.values.values)).any(axis=1)
        else:
            is_open = fit.labels.unlabeled
        return results_of(self.model, None, self.accept).assign(labeled=~is_open)

    @cached_property
    def unlabelled(self) -> pd.DataFrame:
        return self.results[~self.results["labeled"]].rename_axis("row")

    @property
    def n_labels(self) -> int:
        return self.n_rows - len(self.unlabelled)

    @cached_property
    def column_groups(self) -> pd.DataFrame | None:
        """Each group of columns and its weight, if the model weighs several."""
        if isinstance(self.fit, MethodFit) or len(blends := self.fit.selection.blends) < 2:
            return None
        table = pd.DataFrame(
            [(one.views.title, one.share) for one in blends], columns=["group", "weight"]
        )
        return table.sort_values("weight", ascending=False, kind="stable")

    # Of any classifier.

    @cached_property
    def classes(self) -> pd.DataFrame:
        return class_report(fit_of(self.model)).reset_index()

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """All the labels that look wrong, the worst first."""
        return suspect_labels(fit_of(self.model)).query("suspicion > 0.5")

    @cached_property
    def confusions(self) -> pd.DataFrame:
        """The classes whose held-out labels are most often taken for one other class."""
        fit = fit_of(self.model)
        labels, pairs = fit.labels, np.column_stack([fit.labels.given, fit.held_out.argmax(axis=1)])
        is_wrong = (pairs[:, 0] != pairs[:, 1]) & fit.is_judged
        pairs, counts = np.unique(pairs[is_wrong], axis=0, return_counts=True)
        table = pd.DataFrame(labels.classes[pairs], columns=["label", "held_out_prediction"])
        table = table.assign(count=counts, labels=labels.counts[pairs[:, 0]])
        return table.sort_values(["count", "labels"], ascending=[False, True]).head(LISTED)

    @cached_property
    def shares(self) -> pd.DataFrame | str:
        """The classes' shares, or why there are none."""
        if self.is_single_method:
            return "Only GraphClassifier estimates the shares. To use it, fit without --method."
        try:
            return self.model.class_shares().reset_index()
        except InputError as error:
            return error.with_flags

    # Of GraphClassifier.

    @property
    def commonest(self) -> tuple[Any, float]:
        """The largest class and its share, which is the accuracy of always guessing it."""
        sizes = result_of(self.model).class_sizes
        return self.classes["class"].tolist()[sizes.argmax()], sizes.max()

    @property
    def n_accepted(self) -> int:
        return int(self.unlabelled["accepted"].sum())

    @cached_property
    def novel(self) -> pd.DataFrame:
        """All the unlabelled rows that are far from the labels, the farthest first."""
        far = self.unlabelled.query("far_from_labels")[["prediction", "novelty"]]
        return far.sort_values("novelty", ascending=False, kind="stable").reset_index()

    # Of GraphRegressor.

    @cached_property
    def targets(self) -> pd.DataFrame:
        """For each target: how many values are known, their spread, and the held-out error."""
        fit: ValueFit = result_of(self.model)
        values, relative = fit.values, fit.relative_errors
        unnamed = ["y"] if values.is_flat else [f"column {at}" for at in range(len(relative))]
        columns = {"target": values.names or unnamed, "known": values.known.sum(axis=0)}
        errors = {"error": relative * values.spread, "r2": 1 - relative**2}
        return pd.DataFrame(columns | {"spread": values.spread} | errors)

    @cached_property
    def misses(self) -> pd.DataFrame:
        """The known values that are furthest from their held-out predictions."""
        fit, names = result_of(self.model), self.targets["target"].to_numpy()
        known, spread = fit.values.values, np.where(fit.values.spread > 0, fit.values.spread, 1)
        errors = np.nan_to_num(np.abs(fit.held_out - known) / spread)
        worst = np.argsort(-errors, axis=None, kind="stable")[: min(LISTED, (errors > 0).sum())]
        at = np.unravel_index(worst, errors.shape)
        columns = {"row": fit.values.rows[at[0]], "target": names[at[1]], "known_value": known[at]}
        return pd.DataFrame(columns | {"held_out_prediction": fit.held_out[at]})
