"""A graph through anchors: each row is joined to its nearest k-means centres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from labelgraph._core.kmeans import lloyd_steps
from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table, check_features
from labelgraph.graph.edges import distance_matrix
from labelgraph.graph.placement import Placed
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import Space
from labelgraph.storage.checkpoint import remember
from labelgraph.storage.records import stored

# k-means runs on a sample: ten rows to an anchor, at the most anchors that are taken by default.
_SAMPLE_ROWS = 10_000
# On so few rows to an anchor, k-means has settled by then.
_MOST_STEPS = 30


@stored("anchors")
@dataclass(eq=False)
class Anchors(Lazy):
    """The `graph_` of an `AnchorGraph`: its anchors, and Z, each row's weights on them."""

    anchors_: np.ndarray
    memberships_: sp.csr_array
    metric: str
    n_nearest: int
    width: float

    takes_features = True

    @classmethod
    def of(cls, space: Space, n_anchors: int, n_nearest: int, seed: int) -> "Anchors":
        anchors = remember("anchors", lambda: _cluster(space, n_anchors, seed))
        n_nearest = min(n_nearest, len(anchors))
        found, squared = ExactIndex().query(Space.of(anchors), space, space.ids(), n_nearest)
        shared = np.bincount(found.ravel(), minlength=len(anchors)) > 1
        if n_nearest <= shared.sum() < len(anchors):
            # An anchor that an outlier has to itself would cut that row, and its label, off.
            anchors = anchors[shared]
            found, squared = ExactIndex().query(Space.of(anchors), space, space.ids(), n_nearest)
        width = float(np.sqrt(squared[:, -1]).mean()) or 1.0
        memberships = _memberships(found, squared, width, len(anchors))
        return cls(anchors, memberships, space.metric, n_nearest, width)

    @property
    def n_columns(self) -> int:
        return self.anchors_.shape[1]

    def check(self, X: Any) -> Table:
        return check_features(X)

    def step(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean of the values, over the rows that share its anchors."""
        return self.memberships_ @ (self.inverse_loads[:, None] * (self.memberships_.T @ values))

    def place(self, table: Table) -> Placed:
        """New rows' weights on the anchors."""
        rows = Space.of(table, self.metric)
        found = ExactIndex().query(Space.of(self.anchors_), rows, rows.ids(), self.n_nearest)
        return Placed(_memberships(*found, self.width, len(self.anchors_)), np.zeros(rows.n, bool))

    @cached_property
    def inverse_loads(self) -> np.ndarray:
        loads = self.memberships_.sum(axis=0)
        return np.divide(1, loads, out=np.zeros(len(loads)), where=loads > 1e-300)

    @cached_property
    def overlap(self) -> sp.csr_array:
        return (self.memberships_.T @ self.memberships_).tocsr()

    @cached_property
    def components(self) -> np.ndarray:
        of_anchors = connected_components(self.overlap, directed=False)[1]
        return of_anchors[self.memberships_.argmax(axis=1)]

    def weights_between(self, rows: np.ndarray) -> sp.csr_array:
        memberships = self.memberships_[rows]
        weights = sp.triu((memberships * self.inverse_loads) @ memberships.T, 1)
        return sp.csr_array(weights + weights.T)


def _cluster(space: Space, n_anchors: int, seed: int) -> np.ndarray:
    ids, size = space.ids(), max(_SAMPLE_ROWS, 5 * n_anchors)
    if space.n > size:
        ids = np.sort(np.random.default_rng(seed).choice(ids, size, replace=False))
    # Ordered by content, so that the anchors do not depend on the order of the rows.
    keys = space.subset(ids).keys()
    distinct = ids[np.unique(keys, return_index=True)[1]]
    # These are the random starts of scikit-learn's KMeans, so that a seed gives the same anchors.
    chances = np.full(len(distinct), 1 / len(distinct))
    starts = np.random.RandomState(seed).choice(
        distinct, min(n_anchors, len(distinct)), False, chances
    )
    sample = space.read(ids[np.argsort(keys, kind="stable")])
    return lloyd_steps(sample, space.read_dense(starts), _MOST_STEPS)


def _memberships(found: np.ndarray, squared: np.ndarray, width: float, count: int) -> sp.csr_array:
    weights = np.exp((squared[:, :1] - squared) / width**2)
    # Less than this is lost under the ridge, and must not count as a path.
    weights[weights < 1e-16] = 0
    matrix = distance_matrix(found, weights / weights.sum(axis=1, keepdims=True), count)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix
