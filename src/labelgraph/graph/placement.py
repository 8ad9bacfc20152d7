"""How new rows are placed among the fitted ones: by their features, distances or weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.lazy import Lazy
from labelgraph._core.threads import chunks, n_threads
from labelgraph._core.validation import Table, check_features
from labelgraph._core.watch import Watch
from labelgraph._kernels.adjacency import normalize_rows
from labelgraph.graph.edges import distance_matrix
from labelgraph.graph.metric import Metric
from labelgraph.graph.precomputed import check_matrix
from labelgraph.graph.search.auto import query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.scanner import Found, Index
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS, Kernel
from labelgraph.linalg.walk import csr_parts, row_maxima
from labelgraph.storage.records import stored

# Neighbours to find and weigh at a time, which bounds the temporary arrays at 64 MB each.
_CHUNK_ENTRIES = 2**23
# As many as `KNNGraph` takes by default.
_LOOKUP_NEIGHBORS = 10
# A row at a thousandth of the neighbours' distance differs only by rounding, and takes all weight.
_ROUNDING = 1e-6


class Placed(NamedTuple):
    """Each new row's weights on the fitted rows, and whether it equals one of them.

    A row of `shares` sums to 1, or is empty if the new row has no edge.
    """

    shares: sp.csr_array
    is_copy: np.ndarray
    # Each new row's distance to its nearest fitted row, if features placed it.
    nearest: np.ndarray | None = None
    # Its distance to its neighbours, over the usual length of their own edges.
    stretch: np.ndarray | None = None


class Placement(Protocol):
    @property
    def takes_features(self) -> bool: ...

    @property
    def n_columns(self) -> int: ...

    def check(self, X: Any) -> Table:
        """A user's new rows, in the form that `place` takes."""

    def place(self, table: Table) -> Placed: ...


def _without(own: np.ndarray, ids: np.ndarray, squared: np.ndarray) -> Found:
    """Lists of neighbours without each row itself or, if it was not found, without the last."""
    is_dropped = ids == own[:, None]
    is_dropped[:, -1] |= ~is_dropped.any(axis=1)
    return ids[~is_dropped].reshape(len(ids), -1), squared[~is_dropped].reshape(len(ids), -1)


@stored("by_features")
@dataclass(eq=False)
class ByFeatures(Lazy):
    """A new row is joined to its nearest rows of `table`."""

    table: Table
    metric: Metric
    index: Index
    kernel: Kernel
    n_neighbors: int

    takes_features = True

    def __post_init__(self) -> None:
        self._watch = Watch(self.table)

    def check_unchanged(self, rows: np.ndarray | None = None) -> None:
        """The user may have changed their own array since. `rows` are those that matter now."""
        if self._watch.sees_a_change(rows):
            raise InputError(
                "X has been changed in place since the fit, and the model keeps no copy of it. Fit "
                "again, and pass X.copy() if you mean to change X afterwards."
            )

    @classmethod
    def beside_a_graph(cls, table: Table) -> "ByFeatures":
        """For rows whose edges did not come from their features. It searches only for new rows."""
        kind = "cosine" if Space.of(table).is_wide else "euclidean"
        n_rows, n_columns = table.shape
        # The fitted rows have no widths, so a new row's own width stands for both ends of an edge.
        kernel = Kernel(LOCAL_SHARPNESS / 2, np.zeros(n_rows))
        count = min(_LOOKUP_NEIGHBORS, n_rows - 1)
        return cls(table, Metric(kind, np.ones(n_columns)), ExactIndex(), kernel, count)

    @property
    def n_columns(self) -> int:
        return self.table.shape[1]

    @cached_property
    def space(self) -> Space:
        return self.metric.space(self.table)

    def check(self, X: Any) -> Table:
        return check_features(X)

    def space_of(self, table: Table) -> Space:
        """Other rows, in the form in which they are compared with these."""
        return self.space.alike(table) if self.metric.axes is None else self.metric.space(table)

    def place(self, table: Table, own: np.ndarray | None = None) -> Placed:
        """If the rows are the fitted ones at the positions `own`, each is placed as if new."""
        self.check_unchanged(np.empty(0, int))
        space, queries, k = self.space, self.space_of(table), self.n_neighbors
        # A new row has one more row to choose from, and a fitted one will find itself.
        k += own is not None or k == space.n - 1
        parts = []
        for part in chunks(queries.n, max(1, _CHUNK_ENTRIES // k)):
            found = query_neighbors(self.index, space, queries.subset(queries.ids()[part]), k)
            parts.append(self.among(*(found if own is None else _without(own[part], *found))))
        shares, *others = zip(*parts, strict=True)
        placed = Placed(sp.vstack(shares, format="csr"), *map(np.concatenate, others))
        self.check_unchanged(placed.shares.indices)
        return placed

    def among(self, ids: np.ndarray, squared: np.ndarray) -> Placed:
        """The places of rows that have these nearest fitted rows, at these squared distances."""
        is_copy, mean = squared[:, 0] == 0, squared.mean(axis=1)
        squared = np.where(squared < _ROUNDING * mean[:, None], 0, squared)
        shares = self.kernel.shares(distance_matrix(ids, squared, self.table.shape[0]))
        widths = self.kernel.widths
        usual = np.zeros(len(ids)) if widths is None else widths[ids].mean(axis=1)
        stretch = np.sqrt(mean / np.where(usual > 0, usual, 1))
        return Placed(shares, is_copy, np.sqrt(squared[:, 0]), stretch)

    def in_order(self, order: np.ndarray) -> "ByFeatures":
        """The same for the rows in another order, which the search's index does not know."""
        widths = self.kernel.widths
        kernel = Kernel(self.kernel.sharpness, None if widths is None else widths[order])
        self.check_unchanged()
        return ByFeatures(self.table[order], self.metric, ExactIndex(), kernel, self.n_neighbors)


@stored("by_distances")
@dataclass(eq=False)
class ByDistances:
    """The user gives each new row's distances to some fitted rows."""

    kernel: Kernel

    takes_features = False

    @property
    def n_columns(self) -> int:
        assert self.kernel.widths is not None
        return len(self.kernel.widths)

    def check(self, X: Any) -> Table:
        return check_matrix(X, "precomputed_distances")

    def place(self, table: Any) -> Placed:
        indptr, indices, distances = csr_parts(table)
        squared = sp.csr_array((distances**2, indices, indptr), shape=table.shape)
        return Placed(self.kernel.shares(squared), row_maxima(indptr, -distances) == 0)


@stored("by_weights")
@dataclass(eq=False)
class ByWeights:
    """The user gives the weights of each new row's edges to the fitted rows."""

    n_columns: int

    takes_features = False

    def check(self, X: Any) -> Table:
        return check_matrix(X, "precomputed")

    def place(self, table: Any) -> Placed:
        indptr, indices, weights = csr_parts(table)
        # Each row is divided by its largest weight first, so that its sum cannot overflow.
        largest = np.repeat(row_maxima(indptr, weights), np.diff(indptr))
        shares, _ = normalize_rows(indptr, weights / np.where(largest > 0, largest, 1), n_threads())
        matrix = sp.csr_array((shares, indices, indptr), shape=table.shape)
        return Placed(matrix, np.zeros(table.shape[0], bool))


def check_rows_unchanged(result: Any, rows: np.ndarray | None = None) -> None:
    """Refuse a fit or a graph whose rows the user has changed in place."""
    holder = result if hasattr(result, "placement") else getattr(result, "graph", None)
    if isinstance(placement := getattr(holder, "placement", None), ByFeatures):
        placement.check_unchanged(rows)
