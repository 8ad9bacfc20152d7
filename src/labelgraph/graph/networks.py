"""From networks as users have them to a matrix of weights, and the rows' ids if they have any."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, some_of
from labelgraph._core.parameters import check_count
from labelgraph.graph.edges import Edges

Network = tuple[Any, np.ndarray | None]

# Row numbers this many times larger than the count of edges are ids, whatever their type.
_MOST_ROWS_PER_EDGE = 1000


def as_ids(ids: Any, what: str) -> pd.Index:
    """The ids as a flat index, refused if one is missing or repeated."""
    ids = as_pandas(ids)
    index = ids.to_flat_index() if isinstance(ids, pd.Index) else pd.Index(ids, tupleize_cols=False)
    if index.hasnans:
        raise InputError(
            f"{what} has a missing id, at position {np.argmax(index.isna())}. Give every row an id."
        )
    if index.has_duplicates:
        raise InputError(
            f"{what} has the id {some_of(index[index.duplicated()])} more than once. Give each row "
            "an id of its own."
        )
    return index


def from_networkx(network: Any) -> Network:
    import networkx

    nodes = list(network)
    if not nodes:
        raise InputError("The networkx graph has no node.")
    if all(isinstance(node, Integral) for node in nodes) and set(nodes) == set(range(len(nodes))):
        nodes = sorted(nodes)
    matrix = networkx.to_scipy_sparse_array(network, nodes, dtype=float)
    return matrix, as_ids(nodes, "The networkx graph").to_numpy()


def from_adjacency(frame: pd.DataFrame) -> Network:
    if frame.shape[0] != frame.shape[1]:
        raise InputError(
            f"An adjacency frame must be square; got shape {frame.shape}. For a list of edges, use "
            "Graph.from_edges."
        )
    rows, columns = as_ids(frame.index, "The index"), as_ids(frame.columns, "The header")
    # A header that was read from a file is text, even where the index became numbers.
    order = columns.astype(str).get_indexer(rows.astype(str))
    if (order >= 0).all():
        return frame.iloc[:, order], rows.to_numpy(copy=True)
    unnamed = pd.RangeIndex(len(rows))
    if rows.equals(unnamed) or columns.equals(unnamed):
        return frame, (columns if rows.equals(unnamed) else rows).to_numpy(copy=True)
    raise InputError(
        f"The adjacency frame has no column for {some_of(rows[order < 0])}. Give its columns the "
        "same ids as its index."
    )


def from_edges(edges: Any, nodes: Any) -> Network:
    source, target, weights = _columns_of(edges)
    ends = pd.concat([source, target], ignore_index=True)
    if ends.hasnans:
        raise InputError(
            f"Edge {np.argmax(source.isna() | target.isna())} has a missing end. Give it both a "
            "source and a target, or leave it out."
        )
    ids = None
    if isinstance(nodes, Integral) or (nodes is None and _are_whole(ends)):
        n_rows, rows = _numbered_rows(ends, nodes)
    else:
        if nodes is None:
            nodes = pd.unique(np.column_stack([source, target]).ravel())
        elif np.ndim(nodes) == 0 and not hasattr(nodes, "__len__"):
            raise InputError(f"nodes must be a count, or the ids in row order; got {nodes!r}.")
        index = as_ids(nodes, "nodes")
        n_rows, rows, ids = len(index), index.get_indexer(ends), index.to_numpy(copy=True)
        if (rows < 0).any():
            raise InputError(
                f"The edges name {some_of(ends[rows < 0])}, but nodes does not. It has ids such as "
                f"{some_of(index[:1])}. Spell the ids alike in both, or leave those edges out."
            )
    # The first entry of an edge is the one that counts.
    order = np.argsort(-weights, kind="stable")
    first, second = rows.reshape(2, -1)[:, order]
    kept, values = Edges.of_pairs(n_rows, first, second, weights[order])
    return sp.csr_array(kept.matrix(values)), ids


def _are_whole(ends: pd.Series) -> bool:
    return ends.empty or (ends.dtype.kind in "iuf" and bool((ends % 1 == 0).all()))


def _numbered_rows(ends: pd.Series, count: Any) -> tuple[int, np.ndarray]:
    advice = "If they are ids, give them in row order as nodes=."
    if not _are_whole(ends) or (ends < 0).any():
        raise InputError(f"The ends of the edges are not row numbers from 0. {advice}")
    largest = int(ends.max()) if len(ends) else -1
    if count is None:
        count = largest + 1
        if count > _MOST_ROWS_PER_EDGE * (len(ends) + 1):
            raise InputError(
                f"The edges are few, but name row {largest:,}, so their ends may not be row "
                f"numbers. {advice} If they are row numbers, give the number of rows as nodes=."
            )
    check_count("nodes", count)
    limits.refuse_above(limits.MAX_ROWS, count, "rows")
    if largest >= count:
        raise InputError(
            f"The edges name row {largest}, but rows run from 0 to {count - 1}. If the edges count "
            "the rows from 1, subtract 1 from both ends."
        )
    return int(count), ends.to_numpy(np.int64)


def _frame_of(edges: Any) -> pd.DataFrame:
    """A row for each edge, from an array, a list, or one of networkx's views."""
    if hasattr(edges, "number_of_edges"):
        raise InputError("This is a network, not a list of its edges. Use Graph(network).")
    view = type(edges).__name__
    rows: Any = np.asarray(edges) if hasattr(edges, "__array__") else list(edges)
    if len(rows) == 0:
        return pd.DataFrame(columns=[0, 1])
    if view.endswith("MultiEdgeView") or (view.endswith("MultiEdgeDataView") and edges.keys):
        rows = [(*edge[:2], *edge[3:]) for edge in rows]
    if isinstance(rows, np.ndarray):
        if rows.shape == (2, 3) and rows.dtype.kind in "iu":
            raise InputError(
                "An array of shape (2, 3) may be three edges, or two with weights. For three "
                "edges, pass its transpose. For two with weights, pass them as a list."
            )
        # PyTorch Geometric has a row of sources and a row of targets.
        is_wide = rows.ndim == 2 and len(rows) in (2, 3) and rows.shape[1] > 3
        frame = pd.DataFrame(rows.T if is_wide else rows)
    elif len(rows) in (2, 3) and all(_is_a_column(one) for one in rows):
        frame = pd.DataFrame(list(zip(*rows, strict=True)))
    else:
        frame = pd.DataFrame(rows)
    if frame.shape[1] == 4 and isinstance(frame.iloc[0, 3], Mapping):
        frame = frame.iloc[:, [0, 1, 3]].set_axis(range(3), axis=1)
    if frame.shape[1] == 3 and isinstance(frame.iloc[0, 2], Mapping):
        frame[2] = [attributes.get("weight", 1) for attributes in frame[2]]
    elif frame.shape[1] == 3 and isinstance(rows, list) and _are_keys(frame):
        frame = frame[[0, 1]]
    return frame


def _is_a_column(values: Any) -> bool:
    """Whether these are the ends of many edges, as `nonzero()` gives them, and not one edge."""
    return isinstance(values, list | np.ndarray | pd.Series) and len(values) > 3


def _are_keys(edges: pd.DataFrame) -> bool:
    """Whether the third column counts from 0 among parallel edges, as a MultiGraph's keys do."""
    if edges[2].dtype.kind != "i" or edges.iloc[0, 2] != 0:
        return False
    return bool((edges.groupby([0, 1], sort=False).cumcount() == edges[2]).all())


def _columns_of(edges: Any) -> tuple[pd.Series, pd.Series, np.ndarray]:
    """The sources, the targets and the checked weights."""
    if not isinstance(edges := as_pandas(edges), pd.DataFrame):
        edges = _frame_of(edges)
    named = edges.rename(columns=lambda name: str(name).strip().lower())
    if {"source", "target"} <= set(named):
        edges = named[[name for name in ("source", "target", "weight") if name in named]]
        if named.shape[1] == 3 and "weight" not in named:
            other = named.drop(columns=["source", "target"]).iloc[:, 0]
            if other.dtype.kind in "iuf":
                raise InputError(
                    f"Are the numbers in the column {other.name!r} weights? If they are, rename it "
                    "to 'weight'. If they are not, drop it."
                )
    if edges.shape[1] not in (2, 3):
        raise InputError(
            "edges must have a row for each edge, and the columns source, target and perhaps "
            f"weight; got shape {edges.shape}."
        )
    edges = edges.reset_index(drop=True).infer_objects()
    weights = np.ones(len(edges))
    if edges.shape[1] == 3:
        weights = pd.to_numeric(edges.iloc[:, 2], errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        at = int(np.argmax(bad))
        raise InputError(
            f"Edge {at} has the weight {edges.iloc[at, 2]}; weights must be numbers of at least 0."
        )
    return edges.iloc[:, 0], edges.iloc[:, 1], weights
