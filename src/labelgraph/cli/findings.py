"""The facts about a fitted model, gathered once for the outputs, the summary and the report."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._estimator import inputs_of, result_of
from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.advice.next_labels import suggest_labels
from labelgraph.advice.remedies import ON_THE_COMMAND_LINE
from labelgraph.advice.summary import on_columns, summary_of
from labelgraph.estimators.small import SmallClassifier
from labelgraph.inference.fit import fit_of
from labelgraph.io.fitted_rows import labels_of

# As many rows as a reader will go through in one sitting.
LISTED = 20


def results_of(model: Any, X: Any, accept: float) -> pd.DataFrame:
    """The model's columns for new rows or, if X is None, for the fitted ones."""
    if isinstance(model, SmallClassifier):
        chances = model.predict_proba(X)
        columns = {"prediction": model.classes_[chances.argmax(axis=1)]}
        return pd.DataFrame(columns | {"confidence": chances.max(axis=1), "reached": True})
    trust = {"accept": accept} if hasattr(model, "classes_") else {}
    return model.results(X, **trust).reset_index(drop=True)


@dataclass(eq=False)
class Findings:
    """A column `row` holds positions in the model's order, and so does `skipped`."""

    model: Any
    accept: float = 0.95
    # The rows that a person was asked for, and left empty.
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    asks_at_random: bool = False

    @property
    def has_classes(self) -> bool:
        return hasattr(self.model, "classes_")

    @property
    def is_single_method(self) -> bool:
        return not hasattr(self.model, "candidates_")

    def _ask(self, of_any_fit: Any, *arguments: Any) -> Any:
        """A single method lacks the calls that give advice, so its fit is read directly."""
        if call := getattr(self.model, of_any_fit.__name__, None):
            return call(*arguments)
        return of_any_fit(fit_of(self.model), *arguments)

    @cached_property
    def results(self) -> pd.DataFrame:
        is_labelled = pd.notna(labels_of(self.model)[1]).all(axis=1)
        return results_of(self.model, None, self.accept).assign(labeled=is_labelled)

    @cached_property
    def unlabelled(self) -> pd.DataFrame:
        return self.results[~self.results["labeled"]].rename_axis("row")

    @property
    def n_labels(self) -> int:
        return len(self.results) - len(self.unlabelled)

    @cached_property
    def is_judged(self) -> bool:
        """Whether there are enough labels of classes for the held-out ones to mean something."""
        return fit_of(self.model).is_judged

    def overview(self, **advice: str) -> str:
        """The fit in a few sentences. `advice` replaces some of the command line's remedies."""
        if not self.is_single_method:
            return summary_of(self.model, replace(ON_THE_COMMAND_LINE, **advice), self.accept)
        fit = fit_of(self.model)
        verdict = "The accuracy cannot be estimated, because most classes have only one label."
        if self.is_judged:
            verdict = (
                f"When each label is held out in turn, {fit.estimated_accuracy:.0%} are predicted "
                "correctly. That is optimistic if these labels were used to choose the settings."
            )
        counts = f"{len(fit.reached):,} rows, {self.n_labels:,} labels"
        lines = [f"{counts}, {len(fit.labels.classes):,} classes."]
        lines += [*on_columns(inputs_of(self.model).encoding), verdict]
        if count := np.count_nonzero(~fit.reached):
            lines.append(f"The graph joins {count:,} rows to no label. Label some of them.")
        return "\n".join(lines)

    def to_label(self, count: int) -> np.ndarray:
        """The rows to ask for next. One that a person has skipped is never asked for again."""
        if self.asks_at_random:
            rng = np.random.default_rng([len(self.results), len(self.unlabelled)])
            rows = rng.permutation(self.unlabelled.index)
        else:
            rows = self._ask(suggest_labels, count + len(self.skipped))
        return rows[~np.isin(rows, self.skipped)][:count]

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = self.unlabelled.loc[self.to_label(LISTED)]
        return rows.filter(regex="^(prediction|confidence)").reset_index()

    @cached_property
    def suspects(self) -> pd.DataFrame:
        """All the labels that look wrong, the worst first."""
        every = self._ask(suspect_labels).drop(columns="id", errors="ignore")
        return every.query("suspicion > 0.5")

    @cached_property
    def novel(self) -> pd.DataFrame:
        far = self.unlabelled.query("far_from_labels").nlargest(LISTED, "novelty")
        return far[["prediction", "novelty"]].reset_index()

    @cached_property
    def classes(self) -> pd.DataFrame:
        return self._ask(class_report).reset_index()

    @cached_property
    def confusions(self) -> pd.DataFrame:
        """The classes whose held-out labels are most often taken for one other class."""
        fit = fit_of(self.model)
        labels, pairs = fit.labels, np.column_stack([fit.labels.given, fit.held_out.argmax(axis=1)])
        is_wrong = (pairs[:, 0] != pairs[:, 1]) & self.is_judged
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

    @cached_property
    def targets(self) -> pd.DataFrame:
        """A regressor's targets: how many values of each are known, and its held-out error."""
        names, known = labels_of(self.model)
        counts, errors = pd.notna(known).sum(axis=0), np.ravel(self.model.estimated_error_)
        r2 = 1 - result_of(self.model).relative_errors ** 2
        return pd.DataFrame({"target": names, "known": counts, "error": errors, "r2": r2})

    @cached_property
    def misses(self) -> pd.DataFrame:
        """A regressor's known values that are furthest from their held-out predictions."""
        fit, names = result_of(self.model), self.targets["target"].to_numpy()
        known, spread = fit.values.values, np.where(fit.values.spread > 0, fit.values.spread, 1)
        errors = np.nan_to_num(np.abs(fit.held_out - known) / spread)
        worst = np.argsort(-errors, axis=None, kind="stable")[: min(LISTED, (errors > 0).sum())]
        at = np.unravel_index(worst, errors.shape)
        columns = {"row": fit.values.rows[at[0]], "target": names[at[1]], "known_value": known[at]}
        return pd.DataFrame(columns | {"held_out_prediction": fit.held_out[at]})
