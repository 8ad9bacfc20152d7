"""`Graph`: a graph as a value that users build once and hand to any method."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.frames import as_pandas
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import read_only
from labelgraph._estimator import result_of
from labelgraph.graph import networks
from labelgraph.graph.precomputed import check_matrix
from labelgraph.graph.row_graph import BuiltGraph, MatrixGraph
from labelgraph.storage.records import register


class Graph:
    """An immutable, undirected graph on the rows of a table, which any `graph=` takes.

    A method that is fitted on it does not search for neighbours. X is then the rows' features, or
    None. `GraphClassifier` can use the edges and the features together. `sklearn.base.clone` shares
    the graph, and `labelgraph.save` stores it.

    If the graph has `nodes` and X or y has an index of the same ids, rows are matched by id, and
    results follow the order of that index. A Series y may also list only the labelled ids. Nodes
    such as "0", "1", ... or 1, 2, ... that merely came in another order are not matched to an
    array, since it could be in their order or by number.

    Parameters
    ----------
    weights : square matrix, DataFrame or networkx graph
        Non-negative weights, which are copied. Repeated entries are summed, the diagonal is
        dropped, and each edge gets the larger weight of its two directions. A frame's columns are
        matched to its index by name. A networkx graph gives its attribute "weight", or 1; if its
        nodes are the numbers 0 to n - 1, node i is row i, and otherwise rows follow its order.

    Attributes
    ----------
    weights : csr_array of shape (n_rows, n_rows)
        The weights: symmetric, with an empty diagonal, and read-only.
    weights_ : csr_array of shape (n_rows, n_rows)
        The same weights, under the name that they have in any other `model.graph_`.
    nodes : Index or None
        The rows' ids, if they were given.

    See Also
    --------
    Graph.from_edges : From a list of edges.
    KNNGraph.to_graph : From any fitted builder, with the metric that places new rows.

    Examples
    --------
    >>> import labelgraph as lg
    >>> graph = lg.Graph([[0, 3, 0], [3, 0, 1], [0, 1, 0]])
    >>> lg.Harmonic(graph, decision="argmax").fit(None, ["left", None, "right"]).transduction_
    array(['left', 'left', 'right'], dtype=object)
    """

    _result: BuiltGraph

    def __init__(self, weights: Any) -> None:
        networkx = sys.modules.get("networkx")
        if isinstance(weights, Graph):
            graph = weights
        elif networkx is not None and isinstance(weights, networkx.Graph):
            graph = _graph_of(*networks.from_networkx(weights), is_in_order=False)
        elif isinstance(weights := as_pandas(weights), pd.DataFrame):
            graph = _graph_of(*networks.from_adjacency(weights))
        else:
            graph = _graph_of(weights, None)
        vars(self).update(vars(graph))

    @classmethod
    def from_edges(cls, edges: Any, nodes: Any = None) -> "Graph":
        """Make a graph from a list of its edges.

        Parameters
        ----------
        edges : array-like of shape (n_edges, 2), or DataFrame
            The two ends of each edge, and perhaps its weight in a third column. A frame's columns
            are found by name: source and target (or from and to, or src and dst), and weight. Ends
            may have any names if no other column could be one, but weights must be named so. An
            array of shape (2, n_edges) and networkx's views of edges work too. An edge that is
            listed more than once, in either direction, gets its largest weight.
        nodes : int or array-like, optional
            The number of rows, if the ends are row numbers, or else the rows' ids in row order. By
            default integers are row numbers, and other ids are rows in order of first appearance.

        Returns
        -------
        Graph
            Rows that are in `nodes` but in no edge are kept, with no neighbour.

        Examples
        --------
        >>> import labelgraph as lg
        >>> edges = [("ann", "bo"), ("bo", "cy"), ("cy", "di")]
        >>> graph = lg.Graph.from_edges(edges, nodes=["ann", "bo", "cy", "di"])
        >>> lg.Harmonic(graph).fit(None, [0, -1, -1, 1]).transduction_
        array([0, 0, 1, 1])
        """
        edges = networks.checked_edges(networks.frame_of(edges).rename_axis("Edge"))
        weights, ids = networks.from_edges(edges, nodes)
        return _graph_of(weights, ids, is_in_order=nodes is not None)

    @property
    def weights(self) -> sp.csr_array:
        with using_threads(None):
            return read_only(self._result.graph.weights)

    weights_ = weights

    @property
    def nodes(self) -> pd.Index | None:
        ids = self._result.nodes
        return None if ids is None else pd.Index(ids, tupleize_cols=False, copy=True)

    def __repr__(self) -> str:
        return f"<Graph of {self._result.graph.n:,} rows>"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Graph cannot be changed. Make a new one with Graph(weights).")

    def __getstate__(self) -> dict[str, Any]:
        return {"_result": self._result, "_has_two_orders": has_two_orders(self)}

    def __sklearn_clone__(self) -> "Graph":
        return self

    def __deepcopy__(self, memo: dict) -> "Graph":
        return self


def _graph_of(weights: Any, nodes: np.ndarray | None, is_in_order: bool = True) -> Graph:
    """`is_in_order` says that the user chose the order of the nodes."""
    with using_threads(None):
        built = BuiltGraph(MatrixGraph.of(check_matrix(weights, "precomputed")), nodes=nodes)
    graph = graph_holding(built)
    if nodes is not None and not is_in_order:
        vars(graph)["_has_two_orders"] = networks.count_out_of_order(nodes)
    return graph


def has_two_orders(graph: Graph) -> bool:
    """Whether the nodes are numbers in an order that nobody chose."""
    return vars(graph).get("_has_two_orders", False)


def graph_holding(built: BuiltGraph) -> Graph:
    graph = Graph.__new__(Graph)
    vars(graph)["_result"] = built
    return graph


register("graph", Graph, lambda graph: {"built": result_of(graph)}, graph_holding)
