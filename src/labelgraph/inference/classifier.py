"""What every classifier shares: its labels, its published result, and new rows."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.estimator import Estimator
from labelgraph._core.exceptions import UnreachedWarning
from labelgraph._core.labels import Labels, encode, read_labels
from labelgraph._core.validation import Table
from labelgraph.graph.precomputed import PRECOMPUTED, check_matrix


def normalized(evidence: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Non-negative rows scaled to sum to 1. A zero row becomes `fallback`."""
    totals = evidence @ np.ones((evidence.shape[1], 1))
    shares = evidence / np.where(totals > 0, totals, 1)
    empty = totals[:, 0] <= 0
    shares[empty] = np.broadcast_to(fallback, shares.shape)[empty]
    return shares


def warn_unreached(reached: np.ndarray, rows: str, hint: str = "") -> None:
    if count := np.count_nonzero(~reached):
        warnings.warn(
            f"{count} of {len(reached)} {rows} are reached by no label, and get only the class "
            f"frequencies.{hint}",
            UnreachedWarning,
            stacklevel=4,
        )


class Classifier(ClassifierMixin, Estimator):
    unlabeled: Any

    @property
    def _precomputed(self) -> str | None:
        graph = getattr(self, "graph", None)
        return graph if isinstance(graph, str) and graph in PRECOMPUTED else None

    def _check_input(self, X: Any) -> Table:
        return check_matrix(X, self._precomputed) if self._precomputed else super()._check_input(X)

    def _read_labels(self, y: Any, n_rows: int) -> Labels:
        return read_labels(y, n_rows, self.unlabeled)

    @cached_property
    def _fitted_rows(self) -> Table:
        """The X of the fit, for a refit. It is not stored with the model."""
        raise ValueError("This model was loaded without its rows; fit it again.")

    def _publish(
        self, table: Table, labels: Labels, distributions: np.ndarray, reached: np.ndarray
    ) -> None:
        self._fitted_rows, self._labels, self.classes_ = table, labels, labels.classes
        self.label_distributions_, self.reached_ = distributions, reached
        self.transduction_ = labels.classes[distributions.argmax(axis=1)]
        hint = " reached_ marks them; label one of each group, or use more neighbours."
        warn_unreached(reached, "rows", hint)

    @property
    def _held_out(self) -> np.ndarray:
        """The distribution of each labelled row, as predicted without its label."""
        raise NotImplementedError

    def _estimated_accuracy(self) -> float:
        return float(np.mean(self._held_out.argmax(axis=1) == self._labels.given))

    def _extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The distributions of new rows, and whether any label reaches them."""
        raise NotImplementedError

    def _predict_rows(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        with self._running():
            distributions, reached = self._extend(self._check_new_rows(X))
        warn_unreached(reached, "new rows")
        return distributions, reached

    def predict_proba(self, X: Any) -> np.ndarray:
        """The distribution over `classes_` of new rows, from their nearest fitted rows.

        With a precomputed graph, X holds the new rows' weights or distances to the fitted rows.
        """
        return self._predict_rows(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of new rows, with no refit."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows of X that have a label in y."""
        return self._accuracy(self.predict_proba(X), y, sample_weight)

    def _accuracy(self, distributions: np.ndarray, y: Any, sample_weight: Any = None) -> float:
        truth = read_labels(encode(y, self.unlabeled), len(distributions), self.unlabeled)
        if len(truth.indices) == 0:
            raise ValueError("y has no label to score on.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[truth.indices]
        position = pd.Index(self.classes_, dtype=object).get_indexer(truth.classes.astype(object))
        predicted = distributions[truth.indices].argmax(axis=1)
        return float(np.average(predicted == position[truth.given], weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = bool(self._precomputed)
        return tags
