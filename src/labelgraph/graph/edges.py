"""The undirected edges of a graph, each held once, and how to get them from neighbour lists."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.threads import n_threads
from labelgraph._kernels import adjacency, distances
from labelgraph.graph.search.auto import Neighbors, find_neighbors
from labelgraph.graph.search.copies import Copies, crowded_rows
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import Space
from labelgraph.linalg.hierarchy import local_order
from labelgraph.linalg.walk import Walk, square_csr

Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(eq=False)
class Edges:
    """Edge e joins `first[e] < second[e]`; edges are sorted by both ends."""

    n: int
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of_pairs(
        cls, n: int, source: np.ndarray, target: np.ndarray, values: np.ndarray
    ) -> tuple["Edges", np.ndarray]:
        """The union of directed pairs, less loops, and the first value given for each edge."""
        ends = np.ascontiguousarray(source, np.int32), np.ascontiguousarray(target, np.int32)
        values = np.ascontiguousarray(values, float)
        first, second, kept = adjacency.undirected(n, *ends, values, n_threads())
        return cls(n, first, second), kept

    @classmethod
    def complete(cls, n: int) -> "Edges":
        first, second = np.triu_indices(n, 1)
        return cls(n, first.astype(np.int32), second.astype(np.int32))

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The CSR pattern and the edge behind each entry, for weights that change many times."""
        indptr, indices, edge = self._csr(np.arange(len(self.first), dtype=float))
        return indptr, indices, edge.astype(np.int64)

    def _csr(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return adjacency.symmetric_rows(self.n, self.first, self.second, values, n_threads())

    def matrix(self, values: np.ndarray) -> sp.csr_array:
        return square_csr(*self._csr(values))

    def walk(self, log_weights: np.ndarray) -> Walk:
        indptr, indices, edge = self._rows
        return Walk.from_log_weights(indptr, indices, log_weights[edge])

    def in_local_order(self) -> tuple["Edges", np.ndarray]:
        """These edges on rows renumbered to keep neighbours together, and those rows in order."""
        zeros = np.zeros(len(self.first))
        order = local_order(self.walk(zeros), np.ones(self.n, bool))
        position = np.argsort(order).astype(np.int32)
        return Edges.of_pairs(self.n, position[self.first], position[self.second], zeros)[0], order

    def fold(self, entries: np.ndarray) -> np.ndarray:
        """Sum the two entries of each edge, given in the order of `matrix`."""
        return np.bincount(self._rows[2], entries, len(self.first))

    def row_sums(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the sum of its edges' values, and how many of those are positive."""
        return adjacency.end_sums(self.n, self.first, self.second, values, n_threads())

    def over_ends(self, values: np.ndarray, by_row: np.ndarray, factor: float) -> np.ndarray:
        """`factor` × each edge's value over the sum of `by_row` at its ends, or 0 if that is 0."""
        return adjacency.over_ends(self.first, self.second, values, by_row, factor, n_threads())

    def squared_lengths(self, space: Space) -> np.ndarray:
        return space.squared_between(self.first, self.second)

    def feature_sums(self, space: Space, coefficients: np.ndarray) -> np.ndarray:
        """For each feature, the sum of coefficient × its share of the edge's squared length."""
        ends = self.first, self.second
        return distances.feature_sums(space.rows, *ends, coefficients, n_threads()) * space.scale**2


def distance_matrix(found: np.ndarray, values: np.ndarray, n_columns: int) -> sp.csr_array:
    """Neighbour lists as CSR rows. A stored zero is a distance of zero."""
    indptr = np.arange(0, found.size + 1, found.shape[1])
    return sp.csr_array((values.ravel(), found.ravel(), indptr), shape=(len(found), n_columns))


def neighbor_edges(
    space: Space, neighbors: np.ndarray, squared: np.ndarray, extra: Pairs
) -> tuple[Edges, np.ndarray]:
    """The edges from each row to its neighbours, and the extra ones, with their squared lengths."""
    pairs = [np.repeat(space.ids(), neighbors.shape[1]), neighbors.ravel(), squared.ravel()]
    if len(extra[0]):
        more = *extra, space.squared_between(*extra)
        pairs = [np.concatenate(parts) for parts in zip(pairs, more, strict=True)]
    return Edges.of_pairs(space.n, *pairs)


def links_out_of_copies(space: Space, neighbors: Neighbors, search: str, seed: int) -> Pairs:
    """Copies of a row fill each other's lists. Join them to their k nearest distinct rows."""
    if len(crowded := crowded_rows(neighbors.squared)) == 0:
        return crowded, crowded
    copies = Copies(space.n, crowded, space.subset(crowded).keys())
    if (k := min(neighbors.ids.shape[1], len(copies.distinct) - 1)) == 0:
        return crowded[:0], crowded[:0]
    others = space.subset(copies.distinct)
    if copies.are_few and not others.empty_rows().any():
        found = ExactIndex().query(others, others, copies.asking, k)[0]
    else:
        found = find_neighbors(others, k, search, seed).ids[copies.asking]
    source, entry = copies.links(k)
    return source, copies.distinct[found[entry]]
