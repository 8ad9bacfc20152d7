"""Matches the rows of X and y to those of a `Graph` that the user gave."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import (
    any_index_of,
    by_index,
    is_shuffled_count,
    only_counts,
    some_of,
    with_blanks,
)
from labelgraph._core.validation import Table
from labelgraph._estimator import result_of
from labelgraph.graph.networks import as_ids
from labelgraph.graph.placement import ByFeatures, Placement
from labelgraph.graph.public import Graph, graph_holding, has_two_orders
from labelgraph.graph.row_graph import MatrixGraph, RowGraph
from labelgraph.graph.space import Space

# A table that was shuffled or rescaled differs from the graph's own in some of this many rows.
_COMPARED_ROWS = 256


def in_order_of(graph: Graph, X: Any, y: Any) -> tuple[Graph, Any]:
    """The graph and the labels in one order: that of the ids of X or y, if they have any."""
    built, nodes, own = result_of(graph), graph.nodes, any_index_of(X)
    # A graph that has the features shows by those whether the rows of X are in its order.
    is_checked = X is not None and isinstance(built.graph.placement, ByFeatures)
    if not is_checked:
        index = any_index_of(y) if own is None else own
        _refuse_two_numberings(index, "y" if own is None else "X", nodes, built.graph.n)
    if nodes is None:
        # With no X, a Series that lists only some rows names them by number.
        is_partial = X is None and isinstance(y, pd.Series) and len(y) < built.graph.n
        is_numbered = is_partial and y.index.dtype.kind in "iu"
        return graph, by_index(pd.RangeIndex(built.graph.n), y) if is_numbered else y
    rows, labelled = _ids_of(own, "X", nodes), _ids_of(any_index_of(y), "y", nodes)
    if rows is None:
        is_listed = labelled is not None and len(labelled) == len(nodes)
        if has_two_orders(graph) and not is_listed and (X is not None or labelled is None):
            raise InputError(
                f"The graph's nodes are numbers that came in the order {some_of(nodes)}, so rows "
                "with no ids may be in that order, or by number. Give X and y the ids as their "
                "index, or list the ids in row order: Graph.from_edges(edges, nodes=ids)."
            )
        rows = labelled if labelled is not None and is_listed else nodes
        if X is not None and not rows.equals(nodes):
            raise InputError(
                "X has no ids, and y lists the graph's nodes in another order than the graph does, "
                "so the order of X is unclear. Pass X as a frame with the ids as its index."
            )
    if len(rows) < len(nodes):
        raise InputError(
            f"X has no row for the graph's {some_of(nodes.difference(rows))}. Add a row for each "
            "node, or leave those nodes out of the graph."
        )
    if labelled is not None:
        y = with_blanks(y.set_axis(labelled), rows).set_axis(rows if own is None else own)
    if rows.equals(nodes):
        # The order is settled now, also for arrays that later meet the fitted model's graph.
        return graph_holding(built) if has_two_orders(graph) else graph, y
    order, placement = nodes.get_indexer(rows), built.graph.placement
    reordered = MatrixGraph.of(built.graph.weights[order][:, order])
    if isinstance(placement, ByFeatures):
        reordered.placement = placement.in_order(order)
    return graph_holding(replace(built, graph=reordered, nodes=built.nodes[order])), y


def _refuse_two_numberings(
    index: pd.Index | None, what: str, nodes: pd.Index | None, n_rows: int
) -> None:
    """Row numbers out of order, beside rows that are only counted, may be names or leftovers."""
    if index is None or len(index) != n_rows:
        return
    if nodes is None and is_shuffled_count(index):
        by_number = f"{what}.sort_index()"
    elif nodes is not None and only_counts(index) and is_shuffled_count(nodes):
        by_number = f"{what}.reindex(graph.nodes)"
    else:
        return
    raise InputError(
        f"The graph and the index of {what} number the rows in different orders. To match them by "
        f"number, pass {by_number}. If {what} is in the graph's order, pass {what}.to_numpy()."
    )


def _ids_of(index: pd.Index | None, what: str, nodes: pd.Index) -> pd.Index | None:
    """An index as ids of the graph's nodes, unless it only counts the rows."""
    if index is None or (len(index) == len(nodes) and only_counts(index)):
        return None
    ids = as_ids(index, f"The index of {what}")
    if len(unknown := ids[nodes.get_indexer(ids) < 0]):
        raise InputError(
            f"The index of {what} has {some_of(unknown)}, but the graph's nodes do not. To match "
            "the rows by position instead, pass an array."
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
