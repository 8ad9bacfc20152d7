"""The typed result of a classifier's fit, which plots, files, advice and the command line read."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, UnreachedWarning, warn
from labelgraph._estimator import Estimator, result_of
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.inference.result import Result
from labelgraph.labels.classes import Labels, encode, read_labels
from labelgraph.tables.encoding import NewRows


@dataclass(eq=False, kw_only=True)
class Fit(Result):
    labels: Labels
    # What the user sees as `graph_`.
    public_graph: Any
    scores: np.ndarray
    nonsmoothness: float
    nonsmoothness_edges: int

    if TYPE_CHECKING:
        # Each kind of fit has these, either as fields or computed on first use.

        @property
        def held_out(self) -> np.ndarray:
            """The distribution of each labelled row, as predicted without its label."""

        @property
        def estimated_accuracy(self) -> float: ...

        @property
        def is_judged(self) -> bool: ...

        @property
        def learned(self) -> LearnedMetric | None: ...

    @cached_property
    def distributions(self) -> np.ndarray:
        raise NotImplementedError

    def extend(self, rows: NewRows) -> tuple[np.ndarray, np.ndarray]:
        """The distributions of checked new rows, and whether any label reaches them."""
        raise NotImplementedError

    def influences(self, row: int) -> np.ndarray:
        """Each label's part in a fitted row's scores."""
        raise NotImplementedError

    def results(self, rows: NewRows | None, accept: float) -> pd.DataFrame:
        """A line for each of some new rows, or for each fitted row."""
        if rows is None:
            return self.columns(self.distributions, self.reached)
        return self.columns(*self.predict_rows(rows))

    def columns(self, distributions: np.ndarray, reached: np.ndarray) -> pd.DataFrame:
        likeliest = self.labels.classes[distributions.argmax(axis=1)]
        confidence = distributions.max(axis=1)
        return pd.DataFrame({"prediction": likeliest, "confidence": confidence, "reached": reached})

    @property
    def predictions(self) -> np.ndarray:
        return self.labels.classes[self.distributions.argmax(axis=1)]

    @property
    def described(self) -> list:
        """The classes that have a description, and so need no label."""
        return []

    @property
    def known_rows(self) -> np.ndarray:
        return self.labels.indices

    def predict_rows(self, rows: NewRows) -> tuple[np.ndarray, np.ndarray]:
        """`extend`, with a check of the width, and a warning about rows that no label reaches."""
        self.check_width(rows.table)
        distributions, reached = self.extend(rows)
        self.warn_unreached(reached, "new rows")
        return distributions, reached

    @property
    def for_unreached_rows(self) -> str:
        return "the class frequencies"

    def warn_unreached(self, reached: np.ndarray, rows: str, hint: str = "") -> None:
        if count := np.count_nonzero(~reached):
            warn(
                f"{count} of {len(reached)} {rows} are reached by no label, and get only "
                f"{self.for_unreached_rows}.{hint}",
                UnreachedWarning,
            )

    def finished(self) -> Self:
        """Compute the distributions now, so that a fit that has returned has done all its work."""
        self.knowing(distributions=self.distributions)
        remedy = ", or use more neighbours" if isinstance(self.graph, NeighborGraph) else ""
        hint = (
            " The column 'reached' of the results is false for them. Label some of those rows"
            f"{remedy}."
        )
        self.warn_unreached(self.reached, "rows", hint)
        return self

    def accuracy(
        self, distributions: np.ndarray, y: Any, unlabeled: Any, sample_weight: Any = None
    ) -> float:
        """The share of the labels in y that these distributions predict."""
        truth = encode(y, unlabeled, self.labels.classes, doubting=True)
        truth = read_labels(truth, len(distributions), unlabeled)
        if len(truth.indices) == 0:
            raise InputError("y has no label to score on. Give the true classes of some rows of X.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[truth.indices]
        if weights is not None and np.isnan(weights).any():
            raise InputError("sample_weight has no value for some of the rows that have a label.")
        position = truth.places_in(self.labels)
        predicted = distributions[truth.indices].argmax(axis=1)
        return float(np.average(predicted == position[truth.given], weights=weights))


def fit_of(model: Any) -> Fit:
    """The result of a fitted classifier."""
    fit = result_of(model) if isinstance(model, Estimator) else None
    if not isinstance(fit, Fit):
        raise InputError(f"Expected a fitted labelgraph classifier; got {type(model).__name__}.")
    return fit
