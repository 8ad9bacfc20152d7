"""A file of edges as a `Graph` on the rows of a table."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.graph.public import Graph
from labelgraph.io.datasets import reading
from labelgraph.io.files import HEADER_HINT, PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text
from labelgraph.io.frames import read_frame, unnamed_column
from labelgraph.tables.cells import Marks, as_numbers, as_text, text_of

_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
_MOST_COMMENTS = 100
_LAYOUT = "An edge list has the columns source, target and perhaps weight."


def read_edges(path: Path, dialect: Dialect, ids: pd.DataFrame, n_rows: int, note: Note) -> Graph:
    """The ends of the edges are the rows' ids or, if the rows have none, their numbers from 0."""
    if ids.shape[1] == 0:
        nodes = pd.Index(np.arange(n_rows).astype(str), dtype=object)
    else:
        nodes = pd.Index(ids.iloc[:, -1])
        if nodes.has_duplicates:
            raise InputError(
                f"The table has the id {some_of(nodes[nodes.duplicated()])} in {nodes.name!r} more "
                "than once, so --edges cannot be matched to its rows."
            )
    with reading(path):
        dialect = replace(dialect, skip_rows=_count_comments(path, dialect, nodes))
        frame = _with_first_edge(read_frame(path, dialect, note), nodes, path, note)
        *ends, weight = _columns(frame, note)
        source, target = (_rows(frame[name], nodes) for name in ends)
        edges = pd.DataFrame({"source": source, "target": target})
        if weight is not None:
            edges["weight"] = _weights(frame[weight], dialect)
    if edges.empty:
        raise InputError(f"{path} has a header, but no edges.")
    return Graph.from_edges(edges, nodes=n_rows)


def _count_comments(path: Path, dialect: Dialect, nodes: pd.Index) -> int:
    """Published edge lists often begin with a few lines of remarks, each after a #."""
    if kind_of(path) in (*PARQUET, *WORKBOOKS) or nodes.str.startswith("#").any():
        return 0
    lines = read_text(path, dialect).split("\n", _MOST_COMMENTS)[:_MOST_COMMENTS]
    return len(list(takewhile(lambda line: line.startswith("#"), lines)))


def _with_first_edge(frame: pd.DataFrame, nodes: pd.Index, path: Path, note: Note) -> pd.DataFrame:
    """Edge lists often have no header, and their first line must not be lost as one."""
    first = frame.columns[:2]
    is_header = kind_of(path) in PARQUET or tuple(first.str.casefold()) in _ENDS
    if is_header or not first.isin(nodes).any():
        return frame
    note(f"The first line of {path} names a row, so it is read as an edge, not as a header.")
    line = frame.index[0] - 1 if len(frame) else 1
    edge = pd.DataFrame([frame.columns], [line], frame.columns, dtype=object)
    names = ["source", "target", "weight", *map(str, range(4, frame.shape[1] + 1))]
    return pd.concat([edge, frame.astype(object)]).set_axis(names[: frame.shape[1]], axis=1)


def _columns(frame: pd.DataFrame, note: Note) -> tuple[str, str, str | None]:
    """The names of the two ends' columns, and that of the weights if there is one."""
    names = {
        name.casefold(): name
        for at, (name, cells) in enumerate(frame.items())
        if name != unnamed_column(at) or as_text(cells).any()
    }
    ends = next((pair for pair in _ENDS if set(pair) <= set(names)), None)
    if ends is None and len(names) not in (2, 3):
        raise InputError(f"It has the columns {some_of(list(frame))}. {_LAYOUT}")
    source, target = (names.pop(key) for key in ends or list(names)[:2])
    weight = names.pop("weight", None)
    if weight is None and ends is None and names:
        weight = names.popitem()[1]
        note(f"The edges' column {weight!r} is read as their weights.")
    if names:
        note(f"The edges' column {some_of(list(names.values()))} is not used. {_LAYOUT}")
    return source, target, weight


def _rows(cells: pd.Series, nodes: pd.Index) -> np.ndarray:
    texts = as_text(cells)
    rows = np.where(texts == "", -1, nodes.get_indexer(texts))
    if (unknown := rows < 0).any():
        known = (
            f"the table's column {nodes.name!r}, which has ids such as {nodes[0]!r}"
            if nodes.name
            else f"the rows' numbers, 0 to {len(nodes) - 1}"
        )
        raise InputError(
            f"Line {cells.index[unknown][0]}: {unknown.sum():,} edges name "
            f"{some_of(texts[unknown])} in column {cells.name!r}, which is not among {known}."
            + f" {HEADER_HINT}"
            * bool(unknown[0])
        )
    return rows


def _weights(cells: pd.Series, dialect: Dialect) -> np.ndarray:
    weights = as_numbers(cells, Marks(dialect.decimal, dialect.thousands))
    if (bad := ~(weights >= 0)).any():
        raise InputError(
            f"Line {cells.index[bad][0]}, column {cells.name!r}: {text_of(cells[bad].iloc[0])!r} "
            "is not a weight, which is a number of at least 0. For commas, set --decimal "
            "or --thousands."
        )
    return weights
