"""What the graph builders share: from a metric and a kernel to a graph that takes new rows."""

import numpy as np
import scipy.sparse as sp

from labelgraph._core import limits
from labelgraph._core.estimator import Estimator
from labelgraph._core.parameters import check_choice, check_count
from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table
from labelgraph.graph.edges import Edges, neighbor_edges
from labelgraph.graph.search.auto import SEARCHES, Neighbors, find_neighbors, query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import METRICS, Space
from labelgraph.graph.weights import KERNELS, Kernel, weight_matrix


def connect(
    space: Space, n_neighbors: int | None, search: str, seed: int
) -> tuple[Edges, np.ndarray, Neighbors | None]:
    """The edges of the kNN graph, or of the complete one, with their squared lengths."""
    if space.n < 2:
        raise ValueError("A graph needs at least 2 rows; X has 1 sample.")
    if n_neighbors is None:
        edges = Edges.complete(space.n)
        return edges, edges.squared_lengths(space), None
    neighbors = find_neighbors(space, min(n_neighbors, space.n - 1), search, seed)
    return (*neighbor_edges(space, neighbors, search, seed), neighbors)


def distance_matrix(found: np.ndarray, values: np.ndarray, n_columns: int) -> sp.csr_array:
    """Neighbour lists as CSR rows. A stored zero is a distance of zero."""
    indptr = np.arange(0, found.size + 1, found.shape[1])
    return sp.csr_array((values.ravel(), found.ravel(), indptr), shape=(len(found), n_columns))


def _all_neighbors(edges: Edges, squared: np.ndarray) -> Neighbors:
    matrix = edges.matrix(squared)
    ids, lengths = matrix.indices.reshape(edges.n, -1), matrix.data.reshape(edges.n, -1)
    order = np.argsort(lengths, axis=1, kind="stable")
    ids, lengths = np.take_along_axis(ids, order, 1), np.take_along_axis(lengths, order, 1)
    return Neighbors(ids, lengths, 1.0, ExactIndex())


class GraphBuilder(Estimator):
    """A subclass's `_fit` settles the metric and the kernel's sharpness, then calls `_build`."""

    n_neighbors: int | None
    kernel: str
    metric: str
    search: str

    def _check_parameters(self) -> None:
        check_count("n_neighbors", self.n_neighbors, optional=True)
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("metric", self.metric, METRICS)
        check_choice("search", self.search, SEARCHES)

    def _check_size(self, n_rows: int) -> None:
        if self.n_neighbors is None:
            advice = "Give n_neighbors a number, for a sparse graph."
            limits.refuse_above(
                limits.MAX_COMPLETE_ROWS, n_rows, "rows in a complete graph", advice
            )
        else:
            k = min(self.n_neighbors, n_rows - 1)
            limits.refuse_above(limits.MAX_NEIGHBORS, k, "neighbours")
            limits.refuse_above(limits.MAX_EDGES, n_rows * k, "edges (rows × neighbours)")

    def _build(self, space: Space, sharpness: float | None, seed: int) -> None:
        """A sharpness of None is the inverse of the mean squared distance to a neighbour."""
        self._weigh(space, *connect(space, self.n_neighbors, self.search, seed), sharpness)

    def _weigh(
        self,
        space: Space,
        edges: Edges,
        squared: np.ndarray,
        neighbors: Neighbors | None,
        sharpness: float | None,
    ) -> None:
        self._space, self._neighbors = space, neighbors or _all_neighbors(edges, squared)
        if sharpness is None:
            sharpness = 1 / (self._neighbors.squared.mean() or squared.max() or 1)
        self._kernel = Kernel.on(edges, squared, self.kernel, sharpness)
        self.weights_ = weight_matrix(edges, self._kernel.log_weights(edges, squared))
        self.neighbors_, self.recall_ = self._neighbors.ids, self._neighbors.recall
        self.distances_ = self._distances(self._neighbors.squared)

    def _distances(self, squared: np.ndarray) -> np.ndarray:
        return np.sqrt(squared)

    def _average(self, table: Table, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each new row's weighted mean of `values` over its nearest rows, and if it equals one."""
        space, k = self._space, self.neighbors_.shape[1]
        k += k == space.n - 1  # a new row has one more row to choose from
        queries = space.alike(table)
        means, is_copy = np.empty((queries.n, values.shape[1])), np.empty(queries.n, bool)
        for part in chunks(queries.n, max(1, 2**23 // k)):
            asking = queries.subset(queries.ids()[part])
            found, squared = query_neighbors(self._neighbors.index, space, asking, k)
            means[part] = self._kernel.shares(distance_matrix(found, squared, space.n)) @ values
            is_copy[part] = squared[:, 0] == 0
        return means, is_copy
