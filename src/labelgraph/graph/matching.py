"""Matches the rows of X and y to those of a `Graph` that the user gave."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import Table
from labelgraph._estimator import result_of
from labelgraph.graph.networks import as_ids
from labelgraph.graph.placement import ByFeatures, Placement
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import MatrixGraph, RowGraph
from labelgraph.graph.space import Space
from labelgraph.tables.inputs import is_anndata

# A table that was shuffled or rescaled differs from the graph's own in some of this many rows.
_COMPARED_ROWS = 256


def in_order_of(graph: Graph, X: Any, y: Any) -> tuple[Graph, Any]:
    """The graph and the labels in one order: that of the ids of X or y, if they have any."""
    if (nodes := graph.nodes) is None:
        return graph, y
    X = X.obs if is_anndata(X) else X
    rows, labelled = _ids_of(X, "The index of X", nodes), _ids_of(y, "The index of y", nodes)
    if rows is None:
        rows = labelled if labelled is not None and len(labelled) == len(nodes) else nodes
        if X is not None and not rows.equals(nodes):
            warnings.warn(
                "X has no ids, and y has the graph's in another order. The rows of X are taken to "
                "follow y. To leave no doubt, pass X as a frame with the ids as its index.",
                stacklevel=6,
            )
    if len(rows) < len(nodes):
        raise InputError(f"X has no row for the graph's {some_of(nodes.difference(rows))}.")
    if labelled is not None and not labelled.equals(rows):
        y = y.astype(object).set_axis(labelled).reindex(rows)
    if rows.equals(nodes):
        return graph, y
    built, order = result_of(graph), nodes.get_indexer(rows)
    reordered = MatrixGraph.of(built.graph.weights[order][:, order])
    return graph_holding(replace(built, graph=reordered, nodes=built.nodes[order])), y


def _ids_of(data: Any, what: str, nodes: pd.Index) -> pd.Index | None:
    """The index of a frame or a Series, unless it only counts the rows."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        return None
    if len(data) == len(nodes) and data.index.equals(pd.RangeIndex(len(nodes))):
        return None
    ids = as_ids(data.index, what)
    if len(unknown := ids[nodes.get_indexer(ids) < 0]):
        raise InputError(
            f"{what} has {some_of(unknown)}, but the graph's nodes do not. To match the rows by "
            "position instead, pass an array."
        )
    return ids


def placement_for(graph: RowGraph, table: Table | None) -> Placement:
    """How new rows join the graph, given that they will look like the rows of `table`."""
    own = graph.placement
    if table is None:
        return own
    if not isinstance(own, ByFeatures) or own.n_columns != table.shape[1]:
        return ByFeatures.beside_a_graph(table)
    rows = np.linspace(0, graph.n - 1, min(graph.n, _COMPARED_ROWS)).astype(int)
    for row in rows if table is not own.table else ():
        # Row by row, since a dense block of wide sparse rows could be huge.
        given, held = (Space.of(one).read_dense(np.array([row])) for one in (table, own.table))
        if not np.allclose(given, held, rtol=1e-5, atol=0):
            raise InputError(
                f"Row {row} of X is not the row that the graph was built on. Pass the same rows in "
                "the same order, or None. To pair the edges with other features, use "
                "Graph(graph.weights)."
            )
    return own
