"""Graphs that the user brings, as weights or as distances."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from labelgraph._core.threads import chunks
from labelgraph._core.validation import as_csr, canonical, check_values, count_rows, locate
from labelgraph._kernels.adjacency import is_clean
from labelgraph.graph.edges import Edges, distance_matrix
from labelgraph.linalg.walk import csr_parts

PRECOMPUTED = ("precomputed", "precomputed_distances")
# The neighbours kept from a dense matrix of distances: as many as `KNNGraph` takes by default.
_DENSE_NEIGHBORS = 10


def check_matrix(X: Any, kind: str) -> sp.csr_array:
    """Weights or distances as float64 CSR. Of dense distances, each row's nearest are kept."""
    count_rows(X)
    matrix = as_csr(X) if sp.issparse(X) else check_array(X, ensure_all_finite=False)
    what = "weights" if kind == "precomputed" else "distances"
    check_values(matrix, f"The matrix of {what}", bounded=what == "distances")
    if (matrix.data if sp.issparse(matrix) else matrix).min(initial=0) < 0:
        value, place = locate(matrix, lambda block: block < 0)
        raise ValueError(f"Negative values in data: {what} cannot be, but {place} is {value:g}.")
    if isinstance(matrix, np.ndarray) and what == "distances":
        keep = min(matrix.shape[1], _DENSE_NEIGHBORS + 1)
        parts = chunks(len(matrix), 256)
        found = np.vstack([np.argpartition(matrix[p], keep - 1)[:, :keep].copy() for p in parts])
        matrix = distance_matrix(found, np.take_along_axis(matrix, found, 1), matrix.shape[1])
    return sp.csr_array(matrix).astype(float, copy=False)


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
