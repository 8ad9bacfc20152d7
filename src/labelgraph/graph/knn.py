"""The fixed k-nearest-neighbour graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from labelgraph._core.parameters import positive_vector
from labelgraph._core.validation import Table
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.edges import neighbor_edges
from labelgraph.graph.search.auto import Neighbors
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS


class KNNGraph(GraphBuilder):
    """A symmetric graph that joins each row to its nearest neighbours.

    Parameters
    ----------
    n_neighbors : int or None, default=10
        Neighbours of each row. None is the complete graph, for up to 10,000 rows.
    kernel : {"local", "gaussian"}, default="local"
        "local" is exp(-4d²/(s_i + s_j)), with s_i the mean d² over row i's edges: it has no scale.
        "gaussian" is exp(-Σ_d (x_id - x_jd)²/σ_d²).
    bandwidth : float or array-like of shape (n_features,), optional
        σ. A vector also rescales the features for the search, with either kernel. By default σ²
        is the mean squared distance to a neighbour.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine" the kernel sees rows of length 1.
    search : {"auto", "exact", "cells", "nndescent"}, default="auto"
        The last two are approximate. "auto" is exact wherever that is quick.
    n_jobs, random_state, verbose
        As for every estimator; see docs/api.md.

    Attributes
    ----------
    weights_ : csr_array of shape (n_rows, n_rows)
        Symmetric, with an empty diagonal.
    neighbors_, distances_ : ndarray of shape (n_rows, n_neighbors)
        Nearest first, the row itself left out. Cosine distance is 1 - cos.
    recall_ : float
        The share of true neighbours found, on a sample of rows; 1.0 when exact.
    """

    def __init__(
        self,
        n_neighbors: int | None = 10,
        *,
        kernel: str = "local",
        bandwidth: Any = None,
        metric: str = "euclidean",
        search: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.metric = metric
        self.search = search
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, table: Table, labels: Any, seed: int) -> None:
        space, sharpness = Space.of(table, self.metric), None
        if self.bandwidth is not None:
            widths = positive_vector("bandwidth", self.bandwidth, space.n_columns, "feature")
            if np.ndim(self.bandwidth) == 0:
                sharpness = 1 / widths[0] ** 2
            else:
                space, sharpness = space.rescaled(1 / widths), 1.0
        self._build(space, LOCAL_SHARPNESS if self.kernel == "local" else sharpness, seed)

    @classmethod
    def _from_neighbors(cls, space: Space, found: Neighbors, k: int, seed: int) -> "KNNGraph":
        """A fitted graph on the nearest k of neighbours that have been found already."""
        nearest = replace(found, ids=found.ids[:, :k].copy(), squared=found.squared[:, :k].copy())
        graph = cls(k, metric=space.metric)
        graph.n_features_in_ = space.n_columns
        graph._weigh(space, *neighbor_edges(space, nearest, "auto", seed), nearest, LOCAL_SHARPNESS)
        return graph

    def _distances(self, squared: np.ndarray) -> np.ndarray:
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared)
