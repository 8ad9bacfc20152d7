"""The small classifier that `distill` gives. It keeps nothing that is particular to a few rows."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.extmath import row_norms

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.parameters import with_parameters
from labelgraph._core.validation import Table
from labelgraph._estimator import Estimator, fitted, on_one_fit, result_of
from labelgraph.graph.metric import CountMetric, Metric
from labelgraph.graph.placement import check_rows_unchanged
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.graph.space import Space
from labelgraph.select.anonymity import Crowd, anonymous, rounded
from labelgraph.select.axes import sample_of
from labelgraph.select.classes import ClassFit
from labelgraph.select.student import Student
from labelgraph.tables.encoding import NewRows, split
from labelgraph.tables.reader import TableReader

# It learns from a sample of at most about so many values, which take 1 GB.
_MOST_VALUES = 2**28
# Among more columns than this, standardising blows up those that are nearly constant.
_MANY_COLUMNS = 64
# The user is warned if its predictions are worse by this much, as the full model judges them.
_MOST_LOSS = 0.03


@with_parameters
class SmallClassifier(ClassifierMixin, Estimator):
    """A classifier that holds no row. `GraphClassifier.distill` makes it.

    Parameters
    ----------
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes of the full model.
    agreement_ : float
        The share of the full model's fitted rows on which the two agree.
    {columns}

    Examples
    --------
    {example_iris}
    >>> lg.GraphClassifier(effort="low").fit(X, y).distill().agreement_ > 0.9
    True
    """

    _: KW_ONLY
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    classes_ = fitted("classes")
    agreement_ = fitted("agreement")

    def _check_parameters(self) -> None:
        raise InputError("A small model cannot be fitted. Fit GraphClassifier, and call distill().")

    @property
    def _encodes_tables(self) -> bool:
        return True

    def _fitted_rows(self) -> Table:
        return result_of(self).usual_row

    @on_one_fit
    @with_shared_entries
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the distributions of new rows.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features)
            The rows, as for the full model.

        Returns
        -------
        ndarray of shape (n_new_rows, n_classes)
            Each row's distribution over `classes_`.

        Examples
        --------
        {example_iris}
        >>> lg.GraphClassifier(effort="low").fit(X, y).distill().predict_proba(X[:2]).shape
        (2, 3)
        """
        student = result_of(self)
        with self._running():
            table = self._check_new_rows(X).table
            if table.shape[1] != (width := student.usual_row.shape[1]):
                raise InputError(
                    f"The new rows have {table.shape[1]} features, but the model takes {width}. "
                    "Give the same columns as in the fit."
                )
            distributions = student.distributions(table)
        if (encoding := self._inputs.encoding) is not None:
            distributions[encoding.missing_images(table)] = 1 / len(student.classes)
        return distributions

    @on_one_fit
    @with_shared_entries
    def predict(self, X: Any) -> np.ndarray:
        """Give the likeliest class of new rows.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features)
            The rows, as for the full model.

        Returns
        -------
        ndarray of shape (n_new_rows,)
            The classes.

        Examples
        --------
        {example_iris}
        >>> lg.GraphClassifier(effort="low").fit(X, y).distill().predict(X[:2])
        array([0, 0])
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return result_of(self).classes[likeliest]


def _beside_words(classes: np.ndarray, groups: list, sample: Table, columns: np.ndarray) -> Student:
    """It takes each group of columns at a length of about 1, as the words are."""
    tables = [rows.table for rows in split(NewRows(sample), groups)]
    lengths = [rounded(own, own) or 1 for own in (row_norms(one).mean() for one in tables)]
    metric = Metric("euclidean", 1 / np.repeat(lengths, [one.shape[1] for one in tables]))
    n_others = sum(len(one.sources) for one in groups if not one.is_weighed)
    return Student.linear(classes, metric, columns, int(np.count_nonzero(columns >= n_others)))


def _untrained(fit: ClassFit, table: Table, inputs: TableReader, crowd: Crowd) -> Student:
    if len(columns := np.flatnonzero(crowd.shares(table))) == 0:
        raise InputError(
            f"No word, category or feature is shared by {crowd.least} rows of several people, so a "
            "small model would reveal what single ones hold. Fit on more rows."
        )
    base, sample = getattr(fit.placement, "metric", None), sample_of(table)
    classes, space = fit.labels.classes, Space.of(sample)
    if isinstance(base, CountMetric) and len(base.scale) == table.shape[1]:
        counts = replace(base, total=float(rounded(base.total, base.total)))
        return Student.network(classes, sample, counts, None, is_even=True)
    if sp.issparse(table) and (space.is_wide or inputs.encoding is not None):
        if inputs.encoding is not None and inputs.encoding.groups:
            return _beside_words(classes, inputs.encoding.groups, sample, columns)
        return Student.linear(classes, Metric("cosine", space.scale), columns)
    # Many columns that the blend found best left in their units, such as pixels, stay so.
    is_raw = base is not None and np.ptp(base.scale) == 0 and len(columns) > _MANY_COLUMNS
    metric = Metric("cosine" if space.is_wide else "euclidean", space.scale)
    return Student.network(classes, sample, metric, columns, is_even=inputs.are_weighed or is_raw)


def distilled(fit: ClassFit, inputs: TableReader, seed: int) -> tuple[Student, TableReader]:
    """A student of the fit, and how it is to read a table."""
    if (table := fit.features) is None:
        raise InputError(
            "A small model needs features, and this model was fitted on a graph alone. Fit it "
            "with the rows' features too."
        )
    check_rows_unchanged(fit)
    groups, targets, rows = fit.groups, fit.distributions, np.arange(table.shape[0])
    neighbors = fit.graph.neighbors if isinstance(fit.graph, NeighborGraph) else rows[:, None]
    is_kept_sparse = sp.issparse(table) and (inputs.encoding or Space.of(table).is_wide)
    if (size := table.size if is_kept_sparse else len(rows) * table.shape[1]) > _MOST_VALUES:
        count = _MOST_VALUES * len(rows) // size
        rows = np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
        table, targets, neighbors = table[rows], targets[rows], np.arange(count)[:, None]
    crowd = Crowd.of(table, inputs.encoding, None if groups is None else groups[rows])
    if inputs.encoding is not None:
        shares = [one.share for one in fit.selection.blends]
        encoding, table = anonymous(inputs.encoding, table, crowd, shares)
        # The names of genes belong to a matrix, whose encoding only counts its columns.
        names = inputs.names if inputs.layer or inputs.names is None else encoding.names
        inputs = replace(inputs, names=names, encoding=encoding)
    student = _untrained(fit, table, inputs, crowd)
    student.train(table, targets, neighbors, seed)
    chosen = student.distributions(table).argmax(axis=1)
    student.agreement = float(np.mean(chosen == targets.argmax(axis=1)))
    if np.mean(targets.max(axis=1) - targets[np.arange(len(chosen)), chosen]) > _MOST_LOSS:
        warn(
            f"The small model agrees with the full one on only {student.agreement:.0%} of the "
            "rows. The classes may depend on rare words or categories, or on the edges of a given "
            "graph, which it does not keep. If that is too few, predict with the full model."
        )
    return student, inputs
