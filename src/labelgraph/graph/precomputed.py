"""Graphs that the user brings, as weights or as distances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from labelgraph._core.archive import Stored
from labelgraph._core.threads import chunks
from labelgraph._core.validation import as_csr, canonical, check_values, count_rows, locate
from labelgraph._kernels.adjacency import is_clean, normalize_rows
from labelgraph.graph.builder import distance_matrix
from labelgraph.graph.edges import Edges
from labelgraph.graph.weights import LOCAL_SHARPNESS, Kernel, weight_matrix
from labelgraph.linalg.walk import csr_parts, row_maxima

PRECOMPUTED = ("precomputed", "precomputed_distances")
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


@dataclass(eq=False)
class PrecomputedGraph(Stored):
    """The `graph_` of an estimator that was given its graph."""

    weights_: sp.csr_array
    _kernel: Kernel | None = None

    @classmethod
    def of(cls, matrix: sp.csr_array, kind: str) -> "PrecomputedGraph":
        n = matrix.shape[0]
        if matrix.shape[1] != n:
            raise ValueError(f"A precomputed graph must be square; got shape {matrix.shape}.")
        if kind == "precomputed":
            return cls(_symmetric(matrix))
        entries = matrix.tocoo()
        # Sorted, so that the shortest of an edge's entries is the one that counts.
        order = np.argsort(entries.data, kind="stable")
        pairs = entries.row[order], entries.col[order], entries.data[order] ** 2
        edges, squared = Edges.of_pairs(n, *pairs)
        kernel = Kernel.on(edges, squared, "local", LOCAL_SHARPNESS)
        return cls(weight_matrix(edges, kernel.log_weights(edges, squared)), kernel)

    def _average(self, matrix: sp.csr_array, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As a builder's `_average`. A row with no edge gets zeros."""
        indptr, indices, entries = csr_parts(matrix)
        if self._kernel is not None:
            squared = sp.csr_array((entries**2, indices, indptr), shape=matrix.shape)
            return self._kernel.shares(squared) @ values, row_maxima(indptr, -entries) == 0
        largest = np.repeat(row_maxima(indptr, entries), np.diff(indptr))
        shares, _ = normalize_rows(indptr, entries / np.where(largest > 0, largest, 1))
        means = sp.csr_array((shares, indices, indptr), shape=matrix.shape) @ values
        return means, np.zeros(len(means), bool)


def _symmetric(matrix: sp.csr_array) -> sp.csr_array:
    """A copy with repeated entries summed, no diagonal, and the larger of w_ij and w_ji."""
    if is_clean(*csr_parts(matrix)):
        return matrix.copy()
    matrix = canonical(matrix)
    upper = sp.triu(matrix.maximum(matrix.T), 1, format="csr")
    return canonical(sp.csr_array(upper + upper.T))
