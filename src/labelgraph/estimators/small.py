"""The small classifier that `distill` gives. It keeps nothing that is particular to a few rows."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import Table
from labelgraph._estimator import Estimator, fitted, inputs_of, on_one_fit, result_of
from labelgraph.graph.metric import CountMetric, Metric
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.graph.space import Space
from labelgraph.select.axes import sample_of
from labelgraph.select.classes import ClassFit
from labelgraph.select.student import Student
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.inputs import Inputs, Prepared, features_of, is_anndata
from labelgraph.tables.parts import Category

# A word, an n-gram, a category or a sparse column is kept only if so many rows have it.
_LEAST_ROWS = 6
# It learns from a sample of at most about so many values, which take 1 GB.
_MOST_VALUES = 2**28
# Among more columns than this, standardising blows up those that are nearly constant.
_MANY_COLUMNS = 64
# The user is warned if its predictions are worse by this much, as the full model judges them.
_MOST_LOSS = 0.03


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

    classes_ = fitted("classes")
    agreement_ = fitted("agreement")

    def __init__(
        self, *, n_jobs: int | None = None, random_state: Any = None, verbose: int | None = None
    ) -> None:
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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
        student, inputs = result_of(self), inputs_of(self)
        X = features_of(X, inputs.layer) if is_anndata(X) else X
        own = X.inputs.names if isinstance(X, Prepared) else None
        if own and inputs.names and len(lacking := pd.Index(inputs.names).difference(own)):
            # With no rows, nothing tells how much is lost with them.
            raise InputError(
                f"The new rows lack the features {some_of(lacking)}, and a small model cannot "
                "fill them in. Add them, or predict with the full model."
            )
        with self._running():
            table = self._check_new_rows(X)
            if table.shape[1] != (width := student.usual_row.shape[1]):
                raise InputError(
                    f"The new rows have {table.shape[1]} features, but the model takes {width}. "
                    "Give the same columns as in the fit."
                )
            return student.distributions(table)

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


def _without_rare(encoding: Encoding, table: Table) -> tuple[Encoding, Table]:
    """The encoding with only its common words and categories, and the rows under it."""
    parts, blocks, start = list(encoding.parts), [], 0
    for at in encoding.order:
        part, width = parts[at], len(parts[at].suffixes())
        block, start = table[:, start : start + width], start + width
        if isinstance(part, Category):
            is_kept = np.count_nonzero(block, axis=0) >= _LEAST_ROWS
            is_kept[len(part.levels) :] = True
            levels = [level for level, kept in zip(part.levels, is_kept, strict=False) if kept]
            n_left_out = part.n_left_out + len(part.levels) - len(levels)
            parts[at], block = (
                replace(part, levels=levels, n_left_out=n_left_out),
                block[:, is_kept],
            )
        elif hasattr(part, "without_rare"):
            parts[at], block = part.without_rare(_LEAST_ROWS, block)
        blocks.append(block)
    rows = np.hstack(blocks) if isinstance(table, np.ndarray) else sp.hstack(blocks, format="csr")
    return replace(encoding, parts=parts), rows


def _untrained(fit: ClassFit, table: Table, inputs: Inputs) -> Student:
    base, sample = getattr(fit.placement, "metric", None), sample_of(table)
    classes, space, columns = fit.labels.classes, Space.of(sample), np.arange(table.shape[1])
    if isinstance(base, CountMetric) and len(base.scale) == len(columns):
        return Student.network(classes, sample, base, None, is_even=True)
    if not isinstance(table, np.ndarray):
        columns = np.flatnonzero(np.bincount(table.indices, minlength=len(columns)) >= _LEAST_ROWS)
    if len(columns) == 0:
        raise InputError(
            f"No word, category or feature is shared by {_LEAST_ROWS} rows, so a small model "
            "would reveal what single rows hold. Fit on more rows."
        )
    if sp.issparse(table) and (space.is_wide or inputs.encoding is not None):
        return Student.linear(classes, Metric("cosine", space.scale), columns)
    # Many columns that the blend found best left in their units, such as pixels, stay so.
    is_raw = base is not None and np.ptp(base.scale) == 0 and len(columns) > _MANY_COLUMNS
    metric = Metric("cosine" if space.is_wide else "euclidean", space.scale)
    return Student.network(classes, sample, metric, columns, is_even=inputs.are_weighed or is_raw)


def distilled(fit: ClassFit, inputs: Inputs, seed: int) -> tuple[Student, Inputs]:
    """A student of the fit, and how it is to read a table."""
    if (table := fit.features) is None:
        raise InputError(
            "A small model needs features, and this model was fitted on a graph alone. Fit it "
            "with the rows' features too."
        )
    targets, rows = fit.distributions, np.arange(table.shape[0])
    neighbors = fit.graph.neighbors if isinstance(fit.graph, NeighborGraph) else rows[:, None]
    is_kept_sparse = sp.issparse(table) and (inputs.encoding or Space.of(table).is_wide)
    if (size := table.size if is_kept_sparse else len(rows) * table.shape[1]) > _MOST_VALUES:
        count = _MOST_VALUES * len(rows) // size
        rows = np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
        table, targets, neighbors = table[rows], targets[rows], np.arange(count)[:, None]
    if inputs.encoding is not None:
        encoding, table = _without_rare(inputs.encoding, table)
        inputs = replace(inputs, encoding=encoding)
    student = _untrained(fit, table, inputs)
    student.train(table, targets, neighbors, seed)
    chosen = student.distributions(table).argmax(axis=1)
    student.agreement = float(np.mean(chosen == targets.argmax(axis=1)))
    if np.mean(targets.max(axis=1) - targets[np.arange(len(chosen)), chosen]) > _MOST_LOSS:
        warnings.warn(
            f"The small model agrees with the full one on only {student.agreement:.0%} of the "
            "rows. The classes may depend on rare words or on the edges of a given graph, which "
            "it does not keep. If that is too few, predict with the full model.",
            stacklevel=4,
        )
    return student, inputs
