"""GraphRegressor: numeric targets from a few known values, with an error that was held out."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from labelgraph._core.alignment import align
from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, by_index_of
from labelgraph._core.parameters import check_count, check_number, with_parameters
from labelgraph._core.row_index import index_of, read_weights
from labelgraph._estimator import Job, fitted, new_rows_of, on_one_fit, result_of
from labelgraph.advice import next_labels, summary
from labelgraph.automatic.base import Automatic
from labelgraph.graph.knn import KNNGraph
from labelgraph.inference.added_rows import Addition, holding
from labelgraph.labels.numbers import KnownValues, numeric_columns, read_values, without_markers
from labelgraph.select.additions import Grown
from labelgraph.select.numbers import ValueFit
from labelgraph.select.views import Views


@with_parameters
class GraphRegressor(MultiOutputMixin, RegressorMixin, Automatic):
    """Predict numbers for all rows from those of a few: one target or many, tags, or soft labels.

    It tries methods that spread the known values over a graph of similar rows, and also ridge
    regression, kernel ridge regression and forests. Each is tested on values that it was not shown
    (held-out values), and the result is a weighted combination of the best. On many tables the
    graph adds little; `summary()` gives the weight of each method.

    Parameters
    ----------
    graph : Graph, KNNGraph, "precomputed" or "precomputed_distances", optional
        By default, the model builds its own graphs from X. Give a `Graph` if the rows are the nodes
        of a network, and X may then be None.
    {precomputed}
    effort : {"low", "medium", "high"}, default="medium"
        How much to try. "low" is the quickest, and builds one graph. "medium" builds several graphs
        on a table of up to 8,000 rows, and "high" on one of up to 200,000.
    unlabeled : number, list or None, default="auto"
        A number, or several, that stands for an unknown value in y, as NaN always does. With
        "auto" there is none, and a y that seems to have one, such as -999, is refused. With None,
        every number is a true value.
    {unlike_rows}
    {text_model}
    {image_model}
    {running}

    Attributes
    ----------
    transduction_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The known values as they were given, and predictions for the rest. A target of only 0 and 1
        (a tag) gets chances between them, and a count is never predicted below 0. If the known rows
        each sum to 1 (soft labels), so do the predictions.
    estimated_error_ : float or ndarray of shape (n_targets,)
        The root mean squared error to expect, if the known rows are a random sample.
    held_out_ : ndarray of shape (n_rows,) or (n_rows, n_targets)
        The prediction for each known value by methods that were fitted and chosen without its row.
        It is NaN where the value is unknown.
    reached_ : ndarray of bool of shape (n_rows,)
        Whether the row has a path in the graph to a known value of every target. If it has none and
        there are no features, it gets a typical value, with an `UnreachedWarning`.
    candidates_ : DataFrame
        A row for each method that was tried. `features` says how it compared rows, `n_neighbors` is
        that of its graph or 0, and `method` is its name. `r2` is measured on held-out values, and
        `weight` is its share of the combination.
    encoder_ : TableEncoder or None
        What turned X into numbers, if it held categories, dates, text or empty values. Its
        `columns_` says what was done to each column.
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

    graph: Any = None
    _: KW_ONLY
    effort: str = "medium"
    unlabeled: Any = "auto"
    unlike_rows: str = "refuse"
    text_model: Any = None
    image_model: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    transduction_ = fitted("transduction")
    estimated_error_ = fitted("estimated_error")
    held_out_ = fitted("held_out_on_all_rows")
    reached_ = fitted("reached")

    def _count_labels(self, y: Any) -> int:
        return len(numeric_columns(y)[0])

    def _read_labels(self, y: Any, n_rows: int) -> KnownValues:
        return read_values(y, n_rows, self.unlabeled)

    def _result_for(self, job: Job) -> ValueFit:
        return ValueFit.of(self._views(job)[0], job.labels)

    def _with_labels(self, y: Any) -> ValueFit:
        old: ValueFit = result_of(self)
        values = read_values(y, old.n_rows, self.unlabeled)
        self._check_update(values, old.values)
        if values.names is None and values.values.shape[1] == old.values.values.shape[1]:
            values.names = old.values.names
        return ValueFit.of(self._views_of(old), replace(values, groups=old.groups))

    def _views_of(self, fit: ValueFit) -> list[Views]:
        views = fit.selection.views
        if fit.graph is not None or self.graph is None or views.given is not None:
            return fit.selection.groups
        if not isinstance(self.graph, KNNGraph):
            raise InputError(
                "This model was saved by an earlier release without its graph, which this call "
                "needs. Fit it again."
            )
        return self._views(Job(views.table, fit.values, views.seed))[0]

    def _with_rows(self, addition: Addition, y: Any) -> ValueFit:
        old: ValueFit = result_of(self)
        known = old.on_all_rows(old.values.values)
        new = without_markers(_values_like(old.values, y, addition.n_new), self.unlabeled)
        has_values = not np.isnan(new).all()
        grown = Grown.of(old, addition.with_labels() if has_values else addition, self.graph)
        fit = grown.numbers(old, addition)
        if grown.is_stale or has_values:
            return result_of(holding(self, fit).update(old.values.shaped(np.vstack([known, new]))))
        return fit

    @with_shared_entries
    def update(self, y: Any) -> Self:
        """Fit the same rows again, with values that were added, changed or removed.

        The graphs are kept, so this is quicker than `fit`.

        {all_or_nothing}

        Parameters
        ----------
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            All the known values, old and new, as for `fit`.

        Returns
        -------
        self
            The updated model.

        Examples
        --------
        {example_widths}
        >>> widths[70] = 1.8
        >>> float(model.update(widths).transduction_[70])
        1.8
        """
        return self._update(y)

    @on_one_fit
    @with_shared_entries
    def results(self, X: Any = None, *, coverage: float = 0.9) -> pd.DataFrame:
        """Give each row's prediction, with an interval around it.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features), optional
            New rows, as for `predict`. By default, the fitted rows.
        coverage : float, default=0.9
            The share of the true values that should lie within their intervals. That holds if the
            known rows are a random sample. With too few known values, the intervals are infinite.

        Returns
        -------
        DataFrame
            It has the index of X. Its columns are the `prediction`, the `low` and `high` ends of
            the interval, and `reached`, as in `reached_`. With several targets, each has its own
            first three columns, such as `prediction_price`. With new or added rows there is also
            `far_from_labels`, which marks those that are unlike the fitted ones. Such rows, and
            rows with gaps, get wider intervals.

        Examples
        --------
        {example_widths}
        >>> list(model.results())
        ['prediction', 'low', 'high', 'reached']
        """
        fit: ValueFit = result_of(self)
        check_number("coverage", coverage, "(0, 1)")
        if X is None:
            is_open = np.isnan(fit.on_all_rows(fit.values.values))
            margins = np.where(is_open, fit.margins(coverage, added := fit.added), 0)
            results, index = fit.results(fit.predictions, fit.reached, margins, added), fit.index
        else:
            with self._running():
                predictions, reached, batch = fit.extend(new_rows_of(self, X))
                unlikeness = batch.unlikeness()
            margins = fit.margins(coverage, unlikeness)
            results, index = fit.results(predictions, reached, margins, unlikeness), index_of(X)
        return results if index is None else results.set_axis(index)

    @on_one_fit
    @with_shared_entries
    def suggest_labels(self, n: int = 10) -> np.ndarray:
        """Choose the rows to measure next.

        They are far from the known rows and from each other, and each is typical of many others.
        Find their values, and call `update`.

        Parameters
        ----------
        n : int, default=10
            How many rows to choose.

        Returns
        -------
        ndarray of shape (n,)
            The positions of rows that lack a value, best first. For a frame, use them with `iloc`.

        Examples
        --------
        {example_widths}
        >>> widths[model.suggest_labels(3)]
        array([nan, nan, nan])
        """
        fit: ValueFit = result_of(self)
        check_count("n", n, 0)
        with self._running():
            graph = fit.graph or self._views_of(fit)[0].fixed[0].bases[0].graph
            return next_labels.suggest_values(fit, graph, n)

    @on_one_fit
    @with_shared_entries
    def predict(self, X: Any) -> np.ndarray:
        """Predict the values of new rows, without fitting again.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n_new_rows,) or (n_new_rows, n_targets)
            The predictions. A row equal to a fitted one gets that row's `transduction_`.

        Examples
        --------
        {example_widths}
        >>> bool(model.predict([[5.0, 3.4, 1.45]])[0] < 0.5)
        True
        """
        fit: ValueFit = result_of(self)
        with self._running():
            return fit.values.shaped(fit.extend(new_rows_of(self, X))[0])

    @on_one_fit
    @with_shared_entries
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² on the values of y that are known, as a mean over the targets.

        Parameters
        ----------
        {new_rows}
        y : array-like of shape (n_new_rows,) or (n_new_rows, n_targets)
            Their true values. Those that are NaN do not count.
        sample_weight : array-like of shape (n_new_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            1 for perfect predictions, and 0 for those that are no better than the mean of y.

        Examples
        --------
        {example_widths}
        >>> model.score(X[:, :3], X[:, 3]) > 0.85
        True
        """
        with self._running():
            # However unlike the rows are, their values show how good the predictions are.
            predicted = result_of(self).extend(new_rows_of(self, X).however_unlike())[0]
        truth = read_values(by_index_of(as_pandas(X), y), len(predicted), self.unlabeled)
        if truth.values.shape[1] != predicted.shape[1]:
            raise InputError(
                f"y has {truth.values.shape[1]} targets, but the model has {predicted.shape[1]}. "
                "Give a column for each target of the fit."
            )
        names = result_of(self).values.names
        if names and truth.names and (order := align(names, truth.names).positions).min() >= 0:
            predicted = predicted[:, order]
        scores, given = [], read_weights(sample_weight, X, y, len(predicted))
        for column, known in enumerate(truth.known.T):
            rows = truth.rows[known]
            weights = None if given is None else given[rows]
            pair = truth.values[known, column], predicted[rows, column]
            scores.append(r2_score(*pair, sample_weight=weights))
        return float(np.mean(scores))

    @on_one_fit
    @with_shared_entries
    def summary(self) -> str:
        """Say how good the result is, what to do next, and which methods were chosen.

        Returns
        -------
        str
            A few short paragraphs, to print. Their wording may change, so a program should read
            `estimated_error_`, `results()` and `candidates_` instead.

        Examples
        --------
        {example_widths}
        >>> model.summary().splitlines()[0]
        '150 rows, 38 with known values, 1 target.'
        """
        return summary.summary_of(self)


def _values_like(old: KnownValues, y: Any, n_rows: int) -> np.ndarray:
    """The targets of new rows, in the columns of the old ones."""
    shape = n_rows, old.values.shape[1]
    values, names = (np.full(shape, np.nan), None) if y is None else numeric_columns(y)[:2]
    if values.shape != shape:
        raise InputError(
            f"y must have the shape {shape}: a row for each new row, and a column for each "
            f"target; got {values.shape}."
        )
    if names and old.names and len(names) > 1:
        if (order := align(names, old.names).positions).min() < 0:
            raise InputError(f"y must have the targets {old.names}; got {names}.")
        return values[:, order]
    return values
