"""Finds a saved model's rows in a table that is read again, and may have been sorted or grown."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._estimator import new_rows_of, result_of
from labelgraph.io.datasets import Dataset, Source
from labelgraph.select.numbers import ValueFit
from labelgraph.tables.inputs import GivenTable

# Another table, or another order, differs from the fit's in some of this many rows.
_COMPARED_ROWS = 1000
# A pretrained model is slow, so it embeds only so many again.
_EMBEDDED_ROWS = 24
# Saving a table again may round its numbers by about this share of their columns' size.
_ROUNDING = 1e-4
_ADVICE = (
    "Give the table that has all the model's rows; it may have more. To label another table, use "
    "`labelgraph predict`."
)


def labels_of(model: Any) -> tuple[list[str], np.ndarray]:
    """The names of a model's targets, if it has any, and a column of its labels for each."""
    if isinstance(fit := result_of(model), ValueFit):
        values = fit.on_all_rows(fit.values.values)
        return [*map(str, fit.values.names or range(values.shape[1]))], values
    return [], np.array([*fit.labels.classes.tolist(), None], object)[fit.labels.codes, None]


def _place(dataset: Dataset, row: int) -> str:
    has_lines = dataset.adata is None and len(dataset.cells)
    return f"Line {dataset.cells.index[row]}" if has_lines else f"Row {row + 1}"


def find_fitted_rows(model: Any, source: Source | None, dataset: Dataset) -> np.ndarray:
    """Each row's position in the model: by its id if the fit had ids, else its own position.

    Rows that the model lacks come after its last, in the order of the table.
    """
    fit = result_of(model)
    if dataset.n_rows < (n_rows := len(model.reached_)):
        raise InputError(
            f"The table has {dataset.n_rows:,} rows, but the model has {n_rows:,}. {_ADVICE}"
        )
    order, fitted = np.arange(dataset.n_rows), source and source.rows
    if isinstance(fitted, pd.DataFrame) and set(fitted) <= set(dataset.ids):
        own = dataset.ids[list(fitted)]
        found = align(fitted, own)
        if not found.is_repeated.any():
            order = found.positions
            faults = {"repeats": own[own.duplicated()], "lacks": fitted[found.is_unknown]}
            for fault, ids in faults.items():
                if names := ["/".join(key) for key in ids.to_numpy()]:
                    raise InputError(f"The table {fault} the id {some_of(names)}. {_ADVICE}")
            order[order < 0] = np.arange(n_rows, dataset.n_rows)
    elif isinstance(fitted, pd.DataFrame) and dataset.n_rows > n_rows:
        raise InputError(
            f"The table needs the columns {some_of(list(fitted))} to identify its new rows."
        )
    if fit.features is not None and dataset.X is not None:
        is_unread = isinstance(dataset.X, GivenTable)
        count = _EMBEDDED_ROWS if is_unread else _COMPARED_ROWS
        rows = np.unique(np.linspace(0, n_rows - 1, count).astype(int))
        rows = np.flatnonzero(order < n_rows)[rows]
        given = sp.csr_array(new_rows_of(model, dataset.X.take(rows)).table, dtype=float)
        held = sp.csr_array(fit.features[order[rows]], dtype=float)
        sizes = np.maximum(abs(held).max(axis=0).toarray().ravel(), 1e-300)
        if (differs := (abs(given - held) / sizes).max(axis=1).toarray().ravel() > _ROUNDING).any():
            raise InputError(
                f"{_place(dataset, rows[differs][0])} of the table is not as it was in the fit. "
                "The table may have been edited, sorted after a fit with no --id, or read with "
                f"other options. {_ADVICE}"
            )
    return order
