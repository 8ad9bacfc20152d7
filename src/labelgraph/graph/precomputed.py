"""Graphs that the user brings, as weights or as distances."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_array

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError, checking_input
from labelgraph._core.frames import as_pandas, some_of
from labelgraph._core.threads import chunks
from labelgraph._core.validation import as_csr, canonical, check_values, count_rows, locate
from labelgraph._kernels.adjacency import is_clean
from labelgraph.graph.edges import Edges, distance_matrix
from labelgraph.linalg.walk import csr_parts

PRECOMPUTED = ("precomputed", "precomputed_distances")
# The neighbours kept from a dense matrix of distances: as many as `KNNGraph` takes by default.
_DENSE_NEIGHBORS = 10
# One minus a float32 cosine can fall this far below 0, as a share of the largest value.
_ROUNDING = 1e-4
# A graph of neighbours that was made dense shows in this many of its rows.
_CHECKED_ROWS = 200


def check_matrix(X: Any, kind: str) -> sp.csr_array:
    """Weights or distances as float64 CSR. Of dense distances, each row's nearest are kept."""
    count_rows(X := as_pandas(X))
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    with checking_input():
        matrix = as_csr(X) if sp.issparse(X) else check_array(X, ensure_all_finite=False)
    what = "weights" if kind == "precomputed" else "distances"
    check_values(matrix, f"The matrix of {what}", bounded=what == "distances")
    values = matrix.data if sp.issparse(matrix) else matrix
    least = float(values.min(initial=0))
    slack = _ROUNDING * float(values.max(initial=0)) if least < 0 else 0
    if least < -slack:
        value, place = locate(matrix, lambda block: block < -slack)
        raise InputError(
            f"Negative values in data: {place} of the graph is {value:g}, and {what} cannot be "
            "negative. Set such values to 0, or leave those edges out."
        )
    if isinstance(matrix, np.ndarray) and what == "distances":
        _refuse_zeros_for_no_edge(matrix)
        keep = min(matrix.shape[1], _DENSE_NEIGHBORS + 1)
        parts = chunks(len(matrix), 256)
        found = np.vstack([np.argpartition(matrix[p], keep - 1)[:, :keep].copy() for p in parts])
        matrix = distance_matrix(found, np.take_along_axis(matrix, found, 1), matrix.shape[1])
    matrix = sp.csr_array(matrix).astype(float, copy=least < 0)
    if least < 0:
        np.maximum(matrix.data, 0, out=matrix.data)
    return matrix


def _refuse_zeros_for_no_edge(distances: np.ndarray) -> None:
    """Rows at distance 0 are equal, so they have the same other rows at distance 0.

    In a graph of neighbours that was made dense, most pairs have 0, and that does not hold.
    """
    is_zero = distances[:: -(-len(distances) // _CHECKED_ROWS)] == 0
    if is_zero.mean() > 0.5 and np.unique(is_zero, axis=0).sum(axis=0).max() > 1:
        raise InputError(
            "Most of these distances are zero, which would make those rows the nearest. If a zero "
            "means no edge, pass the matrix as sparse: scipy.sparse.csr_array(distances)."
        )


def with_columns_as_rows(X: Any) -> Any:
    """A square frame with its columns in the order of its index, if both have the same names."""
    if not isinstance(X, pd.DataFrame) or X.shape[0] != X.shape[1]:
        return X
    # A header that was read from a file is text, even where the index became numbers.
    order = align(list(map(str, X.columns)), list(map(str, X.index))).positions
    is_counted = any(axis.equals(pd.RangeIndex(len(X))) for axis in X.axes)
    if (order == np.arange(len(X))).all() or (order < 0).all():
        return X
    by_position = "If the columns are in the order of the rows, pass X.to_numpy()."
    if (order < 0).any():
        if is_counted:
            return X
        raise InputError(
            f"The matrix has no column for {some_of(X.index[order < 0])}. {by_position}"
        )
    if is_counted:
        raise InputError(
            "The matrix's index and columns have the same numbers in different orders. To match "
            f"them by number, pass X[X.index]. {by_position}"
        )
    return X.iloc[:, order]


def edges_of_distances(matrix: sp.csr_array) -> tuple[Edges, np.ndarray]:
    """The edges that a matrix of distances stores, and their squared lengths."""
    entries = matrix.tocoo()
    # Sorted, so that the shortest of an edge's entries is the one that counts.
    order = np.argsort(entries.data, kind="stable")
    pairs = entries.row[order], entries.col[order], entries.data[order] ** 2
    return Edges.of_pairs(matrix.shape[0], *pairs)


def symmetric(matrix: sp.csr_array) -> sp.csr_array:
    """A copy with repeated entries summed, no diagonal, and the larger of w_ij and w_ji."""
    if is_clean(*csr_parts(matrix)):
        return matrix.copy()
    matrix = canonical(matrix)
    upper = sp.triu(matrix.maximum(matrix.T), 1, format="csr")
    return canonical(sp.csr_array(upper + upper.T))
