"""The graph that methods work on. It owns its weights, its walk and the solvers' set-ups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.graph.edges import links_out_of_copies, neighbor_edges
from labelgraph.graph.metric import LearnedMetric, Metric
from labelgraph.graph.outliers import bulk_mean
from labelgraph.graph.placement import ByDistances, ByFeatures, ByWeights, Placement
from labelgraph.graph.precomputed import edges_of_distances, symmetric
from labelgraph.graph.search.auto import Neighbors
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS, Kernel, weight_matrix
from labelgraph.linalg.walk import Walk
from labelgraph.storage.records import stored

# A graph of more rows than this does not keep its distances, which would take 80 bytes a row. They
# are computed again from X if someone asks for them.
_ROWS_FOR_KEPT_DISTANCES = 2_000_000


class RowGraph(Lazy):
    """Symmetric weights with an empty diagonal, and the way in which new rows join them."""

    weights: sp.csr_array
    placement: Placement
    recall: float

    @property
    def n(self) -> int:
        return self.weights.shape[0]

    @cached_property
    def walk(self) -> Walk:
        return Walk.from_weights(self.weights)

    @property
    def components(self) -> np.ndarray:
        return self.walk.components

    def step(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean of the values, over its neighbours."""
        return self.walk.step(values)

    def weights_between(self, rows: np.ndarray) -> sp.csr_array:
        """The weights among some rows, up to a common factor."""
        return self.weights[rows][:, rows]


@stored("matrix_graph")
@dataclass(eq=False)
class MatrixGraph(RowGraph):
    """A graph that the user brought, or that a cluster found."""

    weights: sp.csr_array
    placement: Placement

    @classmethod
    def of(cls, matrix: sp.csr_array, kind: str = "precomputed") -> "MatrixGraph":
        """From a checked matrix of weights or, if `kind` says so, of distances."""
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                "A precomputed graph must be square, with a row and a column for each row of the "
                f"data, but this one has the shape {matrix.shape}."
            )
        if kind == "precomputed":
            return cls(symmetric(matrix), ByWeights(matrix.shape[0]))
        kernel, weights = Kernel.weighing(*edges_of_distances(matrix), "local", LOCAL_SHARPNESS)
        return cls(weights, ByDistances(kernel))


@stored("neighbor_graph")
@dataclass(eq=False)
class NeighborGraph(RowGraph):
    """A graph of each row's nearest `neighbors`. Its distances and weights follow from those.

    The extra edges lead out of groups of equal rows, which would otherwise list only each other.
    """

    placement: ByFeatures
    neighbors: np.ndarray
    extra_sources: np.ndarray
    extra_targets: np.ndarray
    recall: float

    @classmethod
    def of(
        cls,
        table: Table,
        metric: Metric,
        space: Space,
        found: Neighbors,
        *,
        kernel: str = "local",
        sharpness: float | None = LOCAL_SHARPNESS,
        search: str = "auto",
        seed: int = 0,
    ) -> "NeighborGraph":
        """From the neighbours that were found in `space`, which is `table` under `metric`.

        A sharpness of None is the inverse of the mean squared distance to a neighbour.
        """
        extra = links_out_of_copies(space, found, search, seed)
        edges, squared = neighbor_edges(space, found.ids, found.squared, extra)
        if sharpness is None:
            sharpness = 1 / (bulk_mean(found.squared) or squared.max() or 1)
        weigher, weights = Kernel.weighing(edges, squared, kernel, sharpness)
        placement = ByFeatures(table, metric, found.index, weigher, found.ids.shape[1])
        graph = cls(placement.knowing(space=space), found.ids, *extra, found.recall)
        if graph.n > _ROWS_FOR_KEPT_DISTANCES:
            return graph.knowing(weights=weights)
        return graph.knowing(weights=weights, squared=found.squared)

    @property
    def n(self) -> int:
        return len(self.neighbors)

    @cached_property
    def squared(self) -> np.ndarray:
        space, (n, k) = self.placement.space, self.neighbors.shape
        return space.squared_between(np.repeat(space.ids(), k), self.neighbors.ravel()).reshape(
            n, k
        )

    @cached_property
    def nearest(self) -> np.ndarray:
        """Each row's distance to its nearest row."""
        if "squared" in vars(self):
            return np.sqrt(self.squared[:, 0])
        space = self.placement.space
        return np.sqrt(space.squared_between(space.ids(), self.neighbors[:, 0]))

    @property
    def distances(self) -> np.ndarray:
        return np.sqrt(self.squared)

    @cached_property
    def weights(self) -> sp.csr_array:
        extra = self.extra_sources, self.extra_targets
        edges, squared = neighbor_edges(self.placement.space, self.neighbors, self.squared, extra)
        return weight_matrix(edges, self.placement.kernel.log_weights(edges, squared))

    @cached_property
    def walk(self) -> Walk:
        walk = Walk.from_weights(self.weights)
        if self.n > _ROWS_FOR_KEPT_DISTANCES:
            self.forget("weights", "squared")
        elif len(self.extra_sources) == 0:
            # Few methods read the weights again, and they follow from the kept distances alone.
            self.forget("weights")
        return walk

    def weights_between(self, rows: np.ndarray) -> sp.csr_array:
        return sp.diags_array(self.walk.degree[rows]) @ self.walk.matrix[rows][:, rows]


@stored("built_graph")
@dataclass(eq=False)
class BuiltGraph:
    """What a fitted builder or a `Graph` holds. `nodes` are the rows' ids, if they have any."""

    graph: RowGraph
    learned: LearnedMetric | None = None
    nodes: np.ndarray | None = None
    feature_names: np.ndarray | None = None
