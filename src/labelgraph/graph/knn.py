"""The fixed k-nearest-neighbour graph."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any

import numpy as np

from labelgraph._core.frames import in_order_of_names
from labelgraph._core.parameters import positive_vector, with_parameters
from labelgraph._estimator import Job, result_of
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.row_graph import BuiltGraph
from labelgraph.graph.weights import LOCAL_SHARPNESS


@with_parameters
class KNNGraph(GraphBuilder):
    """A symmetric graph that joins each row to its nearest neighbours.

    Two rows are joined if either is among the other's nearest. Under the cosine metric,
    `distances_` are 1 - cos. Pass it as the `graph` of any method, or fit it once and share it
    through `to_graph`.

    Parameters
    ----------
    {n_neighbors}
    {kernel}
    bandwidth : float or array-like of shape (n_features,), optional
        The width σ of the Gaussian kernel. By default σ² is the mean squared distance to a
        neighbour. If you give one for each feature, each feature is divided by its own before the
        search, with either kernel.
    {metric}
    {search}
    {running}

    Attributes
    ----------
    {builder_attributes}

    Notes
    -----
    To find the neighbours of new rows, the "cells" search holds up to one byte for each value of X,
    from the first new row on. The k-d tree and pynndescent hold a copy of X, and the search of wide
    sparse rows holds 24 bytes for each non-zero value.

    References
    ----------
    The local kernel follows L. Zelnik-Manor and P. Perona, "Self-Tuning Spectral Clustering",
    NIPS 2004.

    Examples
    --------
    >>> import labelgraph as lg
    >>> lg.KNNGraph(n_neighbors=1).fit([[0.0], [1.0], [3.0]]).neighbors_.ravel().tolist()
    [1, 0, 1]
    """

    n_neighbors: int | None = 10
    _: KW_ONLY
    kernel: str = "local"
    bandwidth: Any = None
    metric: str = "euclidean"
    search: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _fit(self, job: Job) -> BuiltGraph:
        scale, sharpness = np.ones(job.table.shape[1]), None
        if self.bandwidth is not None:
            given = in_order_of_names(self.bandwidth, job.names, "bandwidth")
            widths = positive_vector("bandwidth", given, len(scale), "feature")
            if np.ndim(given) == 0:
                sharpness = 1 / widths[0] ** 2
            else:
                scale, sharpness = 1 / widths, 1.0
        sharpness = LOCAL_SHARPNESS if self.kernel == "local" else sharpness
        return BuiltGraph(self._build(job.table, scale, sharpness, job.seed), nodes=job.ids)

    @cached_property
    def distances_(self) -> np.ndarray:
        """See the attributes of the class."""
        graph = result_of(self).graph
        with self._running():
            return graph.squared / 2 if graph.placement.metric.kind == "cosine" else graph.distances
