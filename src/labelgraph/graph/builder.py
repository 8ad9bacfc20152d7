"""What the graph builders share: from a metric and a kernel to a graph that takes new rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core import limits
from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_choice, check_count
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import Table, read_only
from labelgraph._estimator import Estimator, fitted, inputs_of, result_of
from labelgraph.graph.edges import Edges, links_out_of_copies, neighbor_edges
from labelgraph.graph.metric import Metric
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.graph.search.auto import SEARCHES, Neighbors, find_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import METRICS, Space
from labelgraph.graph.weights import KERNELS


def connect(
    space: Space, n_neighbors: int | None, search: str, seed: int
) -> tuple[Edges, np.ndarray]:
    """The edges of the kNN graph, or of the complete one, with their squared lengths."""
    if n_neighbors is None:
        edges = Edges.complete(space.n)
        return edges, edges.squared_lengths(space)
    found = nearest(space, n_neighbors, search, seed)
    extra = links_out_of_copies(space, found, search, seed)
    return neighbor_edges(space, found.ids, found.squared, extra)


def nearest(space: Space, n_neighbors: int | None, search: str, seed: int) -> Neighbors:
    """Each row's nearest rows, or all others in order if `n_neighbors` is None."""
    if space.n < 2:
        raise InputError("A graph needs at least 2 rows, but X has only 1 sample.")
    if n_neighbors is not None:
        return find_neighbors(space, min(n_neighbors, space.n - 1), search, seed)
    edges, squared = connect(space, None, search, seed)
    matrix = edges.matrix(squared)
    ids, lengths = matrix.indices.reshape(space.n, -1), matrix.data.reshape(space.n, -1)
    order = np.argsort(lengths, axis=1, kind="stable")
    ids, lengths = np.take_along_axis(ids, order, 1), np.take_along_axis(lengths, order, 1)
    return Neighbors(ids, lengths, 1.0, ExactIndex())


def refuse_too_many_neighbors(n_rows: int, n_neighbors: int) -> None:
    advice = "Lower n_neighbors."
    limits.refuse_above(limits.MAX_NEIGHBORS, n_neighbors, "neighbours", advice)
    limits.refuse_above(limits.MAX_EDGES, n_rows * n_neighbors, "edges (rows × neighbours)", advice)


def _shared(name: str) -> Any:
    """A fitted attribute that cannot be written to, since graphs and fits hold the same array."""

    def read(self: Any) -> Any:
        with using_threads(self.n_jobs):
            return read_only(getattr(result_of(self).graph, name))

    return property(read, doc="See the attributes of the class.")


class GraphBuilder(Estimator):
    """A subclass's `_fit` settles the metric and the kernel's sharpness, then calls `_build`."""

    n_neighbors: int | None
    kernel: str
    metric: str
    search: str

    weights_ = _shared("weights")
    neighbors_ = _shared("neighbors")
    distances_ = fitted("graph.distances")
    recall_ = fitted("graph.recall")

    def _check_parameters(self) -> None:
        check_count("n_neighbors", self.n_neighbors, optional=True)
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("metric", self.metric, METRICS)
        check_choice("search", self.search, SEARCHES)

    def _check_size(self, n_rows: int) -> None:
        if self.n_neighbors is None:
            advice = "Set n_neighbors to a number such as 10, which joins only near rows."
            limits.refuse_above(
                limits.MAX_COMPLETE_ROWS, n_rows, "rows in a complete graph", advice
            )
        else:
            k = min(self.n_neighbors, n_rows - 1)
            refuse_too_many_neighbors(n_rows, k)

    def _build(
        self, table: Table, scale: np.ndarray, sharpness: float | None, seed: int
    ) -> NeighborGraph:
        metric = Metric(self.metric, scale)
        space = metric.space(table)
        found = nearest(space, self.n_neighbors, self.search, seed)
        settings: dict[str, Any] = {"kernel": self.kernel, "search": self.search, "seed": seed}
        return NeighborGraph.of(table, metric, space, found, sharpness=sharpness, **settings)

    @with_shared_entries
    def to_graph(self) -> Graph:
        """Give the fitted graph as a value that any `graph=` takes.

        A method that is fitted on it does not search for neighbours again. The graph keeps the rows
        and the metric, so that method can still predict new rows from their features. If the index
        of X has ids, they become the graph's `nodes`.

        Returns
        -------
        Graph
            It shares its arrays with this builder, and stays as it is if the builder is refitted.

        Examples
        --------
        {example_iris}
        >>> graph = lg.KNNGraph().fit(X).to_graph()
        >>> lg.Spreading(graph).fit(X, y).predict([[5.0, 3.4, 1.5, 0.3]])
        array([0])
        """
        names = getattr(self, "feature_names_in_", None)
        if encoding := inputs_of(self).encoding:
            # The graph holds the features, so a frame that was not encoded must not fit it.
            names = np.array(encoding.feature_names(), object)
        built = result_of(self)
        ids = None if built.nodes is None else pd.Index(built.nodes, tupleize_cols=False)
        are_ids = ids is not None and ids.is_unique and not ids.hasnans
        return graph_holding(
            replace(built, nodes=built.nodes if are_ids else None, feature_names=names)
        )
