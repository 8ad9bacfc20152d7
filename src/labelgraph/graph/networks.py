"""From networks as users have them to a matrix of weights, and the rows' ids if they have any."""

from collections.abc import Mapping
from numbers import Integral
from string import digits
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, counted, is_shuffled_count, only_counts, some_of
from labelgraph._core.parameters import check_count
from labelgraph.graph.edges import Edges
from labelgraph.graph.precomputed import with_columns_as_rows
from labelgraph.tables.cell_values import PLAIN, Marks, as_numbers, text_of

Network = tuple[Any, np.ndarray | None]

END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_WEIGHT_NAMES = ("weight", "weights", "w")
LAYOUT = "An edge list has the columns source, target and perhaps weight."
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


def count_out_of_order(nodes: np.ndarray) -> bool:
    """Whether ids are the numbers from 0 or from 1 on, perhaps as text, and out of order."""
    numbers = pd.Index(as_numbers(pd.Series(nodes)))
    return is_shuffled_count(numbers) or is_shuffled_count(numbers - 1)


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
    return with_columns_as_rows(frame), (columns if only_counts(rows) else rows).to_numpy(copy=True)


def from_edges(edges: pd.DataFrame, nodes: Any) -> Network:
    """The network of the table that `checked_edges` gives."""
    ends, ids = pd.concat([edges.iloc[:, 0], edges.iloc[:, 1]]), None
    if isinstance(nodes, Integral) or (nodes is None and _are_whole(ends)):
        n_rows, rows = _numbered_rows(ends, nodes)
    else:
        if nodes is None:
            nodes = pd.unique(edges.iloc[:, :2].to_numpy().ravel())
        elif np.ndim(nodes) == 0 and not hasattr(nodes, "__len__"):
            raise InputError(f"nodes must be a count, or the ids in row order; got {nodes!r}.")
        index = as_ids(nodes, "nodes")
        n_rows, rows, ids = len(index), index.get_indexer(ends), index.to_numpy(copy=True)
        if len(unknown := ends[rows < 0].sort_index()):
            raise InputError(
                f"{edges.index.name} {unknown.index[0]}: the edges name {some_of(unknown)}, but "
                f"{index.name or 'nodes'} does not. It has ids such as {some_of(index[:1])}. Spell "
                f"the ids alike in both, or leave out {counted(unknown.index.nunique(), 'edge')}."
            )
    weights = edges.iloc[:, 2].to_numpy() if edges.shape[1] == 3 else np.ones(len(edges))
    # The first entry of an edge is the one that counts.
    order = np.argsort(-weights, kind="stable")
    first, second = rows.reshape(2, -1)[:, order]
    kept, values = Edges.of_pairs(n_rows, first, second, weights[order])
    return sp.csr_array(kept.matrix(values)), ids


def checked_edges(frame: pd.DataFrame, marks: Marks = PLAIN) -> pd.DataFrame:
    """The columns of the two ends, and of the weights as numbers if there are any.

    Errors name an edge by the frame's index, such as "Line" 3.
    """
    edges = frame.iloc[:, _find_columns(frame, marks)].infer_objects()
    place = edges.index.name
    if (is_open := edges.iloc[:, :2].isna().any(axis=1)).any():
        raise InputError(
            f"{place} {is_open.idxmax()} has a missing end. Give it both a source and a target, or "
            "leave it out."
        )
    if edges.shape[1] == 3:
        cells = edges.iloc[:, 2]
        weights = as_numbers(cells, marks).astype(float)
        if len(bad := cells[~(weights >= 0)]):
            raise InputError(
                f"{place} {bad.index[0]}, column {str(cells.name)!r}: {text_of(bad.iloc[0])!r} "
                "is not a weight, which is a number of at least 0.",
                flags="If the numbers have commas, set --decimal or --thousands.",
            )
        edges.isetitem(2, weights)
    return edges


def _find_columns(frame: pd.DataFrame, marks: Marks) -> list[int]:
    """The positions of the source, the target and perhaps the weight."""
    names = [str(name).strip().casefold() for name in frame]
    # Headings that only count the columns, as R's V1, V2 and V3 do, say nothing about them.
    is_unnamed = len({name.rstrip(digits) for name in names}) == 1
    if len(names) in (2, 3) and is_unnamed:
        return list(range(len(names)))
    # Of only two columns, w is an end, as in (v, w).
    weight_names = _WEIGHT_NAMES if len(names) > 2 else ("weight",)
    weight = [name for name in weight_names if name in names][:1]
    rest = [name for name in names if name not in weight]
    ends = next((pair for pair in END_NAMES if set(pair) <= set(rest)), rest)
    if len(ends) != 2 or any(names.count(name) > 1 for name in [*ends, *weight]):
        raise InputError(
            f"The edges have the shape {frame.shape}, and the columns {some_of(list(frame))}. "
            f"{LAYOUT}",
            "Give them those names.",
            flags="Name them so on its first line, with no title above.",
        )
    if len(names) == 3 and not weight:
        (third,) = (at for at, name in enumerate(names) if name not in ends)
        # Equal weights give the same fit as none.
        if pd.Series(as_numbers(frame.iloc[:, third], marks)).nunique() > 1:
            raise InputError(
                f"Are the numbers in the column {frame.columns[third]!r} weights? If they are, "
                "rename it to 'weight'. If they are not, drop it."
            )
    return [names.index(name) for name in [*ends, *weight]]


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


def frame_of(edges: Any) -> pd.DataFrame:
    """A row for each edge, from a frame, an array, a list, or one of networkx's views."""
    if isinstance(edges := as_pandas(edges), pd.DataFrame):
        return edges.reset_index(drop=True)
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
                "edges, pass its transpose. For two with weights, pass it as floats."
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
