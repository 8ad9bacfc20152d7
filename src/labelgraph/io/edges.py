"""A file of edges as a `Graph` on the rows of a table."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.graph.public import Graph
from labelgraph.io.datasets import reading
from labelgraph.io.files import HEADER_HINT, PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text
from labelgraph.io.frames import read_frame
from labelgraph.io.workbooks import read_sheet
from labelgraph.tables.cells import Marks, as_numbers, as_text, text_of

_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))
_LAYOUT = "An edge list has the columns source, target and perhaps weight."
# networkx ends each line with a dict of the edge's attributes, in which the weight is optional.
_ATTRIBUTES = re.compile(r"(?<=[ \t,;|])\{('.*)?\}[ \t]*$", re.MULTILINE)
_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")


def read_edges(path: Path, dialect: Dialect, ids: pd.DataFrame, n_rows: int, note: Note) -> Graph:
    """The ends of the edges are the rows' ids or, if the rows have none, their numbers from 0."""
    if ids.shape[1] == 0:
        nodes = pd.Index(np.arange(n_rows).astype(str), dtype=object)
    else:
        nodes = pd.Index(ids.iloc[:, -1])
        if nodes.has_duplicates:
            raise InputError(
                f"The table has the id {some_of(nodes[nodes.duplicated()])} in {nodes.name!r} more "
                "than once, so --edges cannot be matched to its rows. Give each row an id of its "
                "own."
            )
    with reading(path):
        if kind_of(path) in PARQUET:
            frame = read_frame(path, dialect, note)
        elif kind_of(path) == ".npy":
            frame = _read_array(path)
        else:
            frame = _named(_cells(path, dialect, nodes, note), nodes, path, note)
        *ends, weight = _columns(frame, note)
        source, target = (_rows(frame[name], nodes) for name in ends)
        edges = pd.DataFrame({"source": source, "target": target})
        if weight is not None:
            edges["weight"] = _weights(frame[weight], dialect)
    if edges.empty:
        raise InputError(f"{path} has a header, but no edges. {_LAYOUT}")
    return Graph.from_edges(edges, nodes=n_rows)


def _read_array(path: Path) -> pd.DataFrame:
    """An edge to a row or, as PyTorch Geometric keeps them, to a column."""
    array = np.load(path)
    array = array.T if array.ndim == 2 and len(array) == 2 and array.shape[1] > 3 else array
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise InputError(f"Its shape is {array.shape}. {_LAYOUT}")
    names = ["source", "target", "weight"][: array.shape[1]]
    return pd.DataFrame(array, range(1, len(array) + 1), names)


def _weight_in(attributes: re.Match) -> str:
    return found[1] if (found := _WEIGHT.search(attributes[0])) else "1"


def _cells(path: Path, dialect: Dialect, nodes: pd.Index, note: Note) -> pd.DataFrame:
    """The cells of every line, since the first may be a header or an edge."""
    if kind_of(path) in WORKBOOKS:
        return read_sheet(path, dialect.sheet, note)
    text = _ATTRIBUTES.sub(_weight_in, read_text(path, dialect))
    # Published edge lists have remarks after a # or a %.
    marks = "".join(mark for mark in "#%" if not nodes.str.startswith(mark).any())
    text = re.sub(rf"(?m)^[{marks}].*", "", text) if marks else text
    if not (body := text.lstrip("\n ")):
        raise InputError("It is empty.")
    first, n_above = body.partition("\n")[0], text.count("\n", 0, len(text) - len(body))
    usual = [dialect.sep or "\t", *"\t;|,"]
    sep = next((one for one in usual if one in first and one != dialect.decimal), r"\s+")
    sep = "," if sep == r"\s+" and len(first.split()) == 1 else sep
    try:
        cells = pd.read_csv(
            io.StringIO(body),
            sep=sep,
            header=None,
            dtype=pd.ArrowDtype(pa.string()),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise InputError(
            f"Its lines do not all have the columns of the first, {first[:40]!r} "
            f"({str(error).rpartition(': ')[2].strip()}). {_LAYOUT} {HEADER_HINT}"
        ) from None
    return cells.set_axis(cells.index + n_above + 1)


def _named(cells: pd.DataFrame, nodes: pd.Index, path: Path, note: Note) -> pd.DataFrame:
    """The edges under their header. Edge lists often have none, and lose no line to one."""
    is_filled = np.array([as_text(column) != "" for _, column in cells.items()], bool)
    if not is_filled.any():
        raise InputError("It is empty.")
    cells = cells.loc[is_filled.any(axis=0), is_filled.any(axis=1)]
    first = as_text(cells.iloc[0])
    if first[0] == "":  # pandas and R write their row numbers with no heading
        return cells.iloc[1:, 1:].set_axis(first[1:], axis=1)
    if tuple(name.casefold() for name in first[:2]) in _ENDS or not nodes.isin(first[:2]).any():
        return cells.iloc[1:].set_axis(first, axis=1)
    note(f"The first line of {path} names a row, so it is read as an edge, not as a header.")
    names = ["source", "target", "weight", *map(str, range(4, len(first) + 1))]
    return cells.set_axis(names[: len(first)], axis=1)


def _columns(frame: pd.DataFrame, note: Note) -> tuple[str, str, str | None]:
    """The names of the two ends' columns, and that of the weights if there is one."""
    names = {name.casefold(): name for name in frame}
    ends = next((pair for pair in _ENDS if set(pair) <= set(names)), None)
    if len(names) < frame.shape[1] or (ends is None and len(names) not in (2, 3)):
        raise InputError(f"It has the columns {some_of(list(frame))}. {_LAYOUT} {HEADER_HINT}")
    weight = names.pop("weight", None) if len(names) > 2 else None
    source, target = (names.pop(key) for key in ends or list(names)[:2])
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
            "is not a weight, which is a number of at least 0. If the numbers have commas, set "
            "--decimal or --thousands."
        )
    return weights
