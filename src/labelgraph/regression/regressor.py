"""GraphRegressor: numeric targets from a few known values, with an error that was held out."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError, UnreachedWarning
from labelgraph._core.frames import as_pandas, by_index_of, find_names
from labelgraph._estimator import Job, check_parameters, fitted, new_rows_of, result_of
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.precomputed import PRECOMPUTED
from labelgraph.graph.public import Graph
from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.on_graph import OnGraph, is_precomputed
from labelgraph.regression.fit import RegressionFit
from labelgraph.regression.graphs import best_view, graph_on
from labelgraph.regression.models import KNOWN_ONLY
from labelgraph.regression.values import KnownValues, numeric_columns, read_values
from labelgraph.tables.encoder import TableEncoder

# The summary names the errors of at most this many targets, and as many candidates.
_LISTED = 5


class GraphRegressor(MultiOutputMixin, RegressorMixin, OnGraph):
    """Predicts numbers for all rows from those of a few: one target or many, tags, or soft labels.

    It blends smoothers on a graph of the rows with ridge regression, kernel ridge regression and
    forests, by how well each predicts values that are held out. On many tables the graph adds
    little, and `summary` says so.

    Parameters
    ----------
    graph : Graph, KNNGraph, "precomputed" or "precomputed_distances", optional
        By default it chooses a graph of the features. With a `Graph`, X may be None; with either
        string, X is the square matrix.
    {running}

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The known values as they were given, and predictions for the rest. A column of only 0 and 1
        is predicted between them, and rows that all sum to 1 are predicted as distributions.
    estimated_error_ : float or ndarray of shape (n_targets,)
        The root mean squared error to expect, if the known rows are a random sample.
    held_out_ : ndarray of the shape of `transduction_`
        Each known value as predicted without its row, by a blend that was chosen without it. It is
        NaN elsewhere.
    reached_ : ndarray of bool of shape (n_rows,)
        Whether the graph joins the row to a known value of every target.
    candidates_ : DataFrame
        Each candidate's `features`, `method`, held-out `r2`, and `weight` in the blend.
    encoder_ : TableEncoder or None
        What turned X into features, if it held categories, dates, text or gaps.
    {columns}

    References
    ----------
    L. Breiman, "Stacked Regressions", Machine Learning 24, 1996.

    Examples
    --------
    >>> import numpy as np, labelgraph as lg
    >>> from sklearn.datasets import load_diabetes
    >>> X, truth = load_diabetes(return_X_y=True)
    >>> y = np.where(np.arange(len(X)) < 100, truth, np.nan)
    >>> model = lg.GraphRegressor().fit(X, y)
    >>> bool(np.corrcoef(model.transduction_[100:], truth[100:])[0, 1] > 0.6)
    True
    """

    transduction_ = fitted("transduction")
    estimated_error_ = fitted("estimated_error")
    held_out_ = fitted("held_out_on_all_rows")
    reached_ = fitted("reached")
    candidates_ = fitted("candidates")

    def __init__(
        self,
        graph: Any = None,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def encoder_(self) -> TableEncoder | None:
        return self._encoder()

    @property
    def _encodes_tables(self) -> bool:
        return not is_precomputed(self.graph)

    def _check_parameters(self) -> None:
        graph = self.graph
        if isinstance(graph, KNNGraph):
            check_parameters(graph)
        elif not (graph is None or isinstance(graph, Graph) or is_precomputed(graph)):
            raise InputError(
                f"graph must be None, a Graph, a KNNGraph or one of {PRECOMPUTED}; got {graph!r}."
            )

    def _count_labels(self, y: Any) -> int:
        return len(numeric_columns(y)[0])

    def _read_labels(self, y: Any, n_rows: int) -> KnownValues:
        return read_values(y, n_rows)

    def _fit(self, job: Job) -> RegressionFit:
        if self.graph is None:
            view, metric = best_view(job.table, job.labels, job.seed)
            graph: RowGraph = graph_on(job.table, metric, job.seed)
            placement = graph.placement
        else:
            view, (_, graph, placement) = "given", self._graph_in_use(job)
        table = placement.table if isinstance(placement, ByFeatures) else None
        features = table, self._inputs.encoding
        fit = RegressionFit.of(job.labels, view, graph, placement, *features, job.seed)
        _warn_unreached(fit, fit.reached, "rows")
        return fit

    @with_shared_entries
    def predict(self, X: Any) -> np.ndarray:
        """Predict new rows, with no refit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)
            The new rows. If the fit had no features, X holds the new rows' weights or distances to
            the fitted rows.

        Returns
        -------
        ndarray of shape (n_new_rows,) or (n_new_rows, n_targets)
            The predictions. A row equal to a fitted one gets that row's `transduction_`.

        Examples
        --------
        {example_iris}
        >>> widths = X[:, 3].copy()
        >>> widths[y == -1] = float("nan")
        >>> model = lg.GraphRegressor().fit(X[:, :3], widths)
        >>> bool(model.predict([[5.0, 3.4, 1.45]])[0] < 0.5)
        True
        """
        fit: RegressionFit = result_of(self)
        with self._running():
            predictions, reached = fit.extend(new_rows_of(self, X))
        _warn_unreached(fit, reached, "new rows")
        return fit.values.shaped(predictions)

    @with_shared_entries
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the values of y that are known, as a mean over the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)
            The rows, as for `predict`.
        y : array-like of shape (n_new_rows,) or (n_new_rows, n_targets)
            Their values. Those that are NaN do not count.
        sample_weight : array-like of shape (n_new_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those as good as the mean of y.

        Examples
        --------
        {example_iris}
        >>> widths = X[:, 3].copy()
        >>> widths[y == -1] = float("nan")
        >>> lg.GraphRegressor().fit(X[:, :3], widths).score(X[:, :3], X[:, 3]) > 0.85
        True
        """
        predicted = self.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        truth = read_values(by_index_of(as_pandas(X), y), len(predicted))
        if truth.values.shape[1] != predicted.shape[1]:
            raise InputError(
                f"y has {truth.values.shape[1]} targets, but the model has {predicted.shape[1]}."
            )
        names = result_of(self).values.names
        if names and truth.names and (order := find_names(names, truth.names)).min() >= 0:
            predicted = predicted[:, order]
        scores = []
        for column, known in enumerate(truth.known.T):
            rows = truth.rows[known]
            weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
            pair = truth.values[known, column], predicted[rows, column]
            scores.append(r2_score(*pair, sample_weight=weights))
        return float(np.mean(scores))

    @with_shared_entries
    def summary(self) -> str:
        """Describe what was chosen, and how far to trust it.

        Returns
        -------
        str
            A few lines of text.

        Examples
        --------
        {example_iris}
        >>> widths = X[:, 3].copy()
        >>> widths[y == -1] = float("nan")
        >>> lg.GraphRegressor().fit(X[:, :3], widths).summary().splitlines()[0]
        '150 rows, 15 with known values, 1 target.'
        """
        fit: RegressionFit = result_of(self)
        values, count = fit.values, fit.predictions.shape[1]
        lines = [
            f"{values.n_rows:,} rows, {len(values.rows):,} with known values, "
            f"{count:,} target{'s' * (count > 1)}."
        ]
        if encoding := self._inputs.encoding:
            lines.append(encoding.summary())
        names = values.names or (["y"] if values.is_flat else range(count))
        targets = pd.DataFrame(
            {"name": names, "spread": values.spread, "error": fit.relative_errors}
        )
        worst = f", for the {_LISTED} hardest targets" if count > _LISTED else ""
        lines.append(f"Held-out root mean squared error{worst}:")
        for name, spread, error in targets.nlargest(_LISTED, "error").itertuples(index=False):
            lines.append(f"  {name}: {error * spread:.5g} (R² {1 - error**2:.2f})")
        candidates = fit.candidates
        on_graph = candidates["weight"][candidates["features"] != KNOWN_ONLY].sum()
        lines.append(
            f"The graph has {on_graph:.0%} of the blend. Rows that it joins to no known value: "
            f"{np.count_nonzero(~fit.reached):,}."
        )
        lines.append(f"The heaviest of {len(candidates)} candidates:")
        for one in candidates.query("weight > 0").head(_LISTED).itertuples():
            lines.append(f"  {one.weight:4.0%}  {one.method} ({one.features})")
        return "\n".join(lines)


def _warn_unreached(fit: RegressionFit, reached: np.ndarray, rows: str) -> None:
    """A row that has features gets the votes of the models, wherever it lies in the graph."""
    if fit.standardizer is None and (count := np.count_nonzero(~reached)):
        warnings.warn(
            f"{count} of {len(reached)} {rows} are reached by no known value of some target, and "
            "get only its typical value.",
            UnreachedWarning,
            stacklevel=4,
        )
