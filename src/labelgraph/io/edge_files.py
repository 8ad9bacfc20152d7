"""A file of edges as a `Graph` on the rows of a table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.graph.networks import END_NAMES, LAYOUT, as_ids, checked_edges, frame_of, from_edges
from labelgraph.graph.public import Graph
from labelgraph.io.delimited import read_delimited
from labelgraph.io.files import PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text, reading
from labelgraph.io.table_files import read_frame
from labelgraph.io.workbooks import read_sheet
from labelgraph.tables.cell_values import Marks, as_text

_ENDINGS = (".csv", ".tsv", ".txt", ".npy", *PARQUET, *WORKBOOKS)
# networkx ends each line with a dict of the edge's attributes, in which the weight is optional.
_ATTRIBUTES = re.compile(r"(?<=[ \t,;|])\{('.*)?\}[ \t]*$", re.MULTILINE)
_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")
# Excel's first line, such as sep=; says no more than the separators on the next line do.
_SEP_LINE = re.compile(r'(?i)\A"?sep=.*')


def read_edges(path: Path, dialect: Dialect, ids: pd.DataFrame, n_rows: int, note: Note) -> Graph:
    """The ends of the edges are the rows' ids or, if the rows have none, their numbers from 0."""
    if ids.shape[1] == 0:
        name = f"the table, whose rows are numbered 0 to {n_rows - 1},"
        nodes = pd.Index(np.arange(n_rows).astype(str), dtype=object, name=name)
    else:
        name = f"the table's column {ids.columns[-1]!r}"
        nodes = as_ids(ids.iloc[:, -1], f"For --edges, {name}").rename(name)
    with reading(path):
        try:
            return _read_graph(path, dialect, nodes, note)
        except InputError as error:
            if kind_of(path) in (*_ENDINGS, ""):
                raise
            raise InputError(
                f"{kind_of(path)} is not among the formats that are read, so the file was taken "
                f"for text with an edge on each line. If it is not, export its edges as one of "
                f"{', '.join(_ENDINGS)}. If it is: {error.with_flags}"
            ) from None


def _read_graph(path: Path, dialect: Dialect, nodes: pd.Index, note: Note) -> Graph:
    if kind_of(path) in PARQUET:
        frame = read_frame(path, dialect, note)
    elif kind_of(path) == ".npy":
        frame = frame_of(np.load(path))
        frame.index += 1
    else:
        frame = _under_header(_cells(path, dialect, nodes, note), nodes, path, note)
    edges = checked_edges(frame.rename_axis("Line"), Marks(dialect.decimal, dialect.thousands))
    if edges.empty:
        raise InputError(f"It has no edges. {LAYOUT}")
    if unused := [name for name in frame if name not in edges]:
        note(f"The edges' column {some_of(unused)} is not used. {LAYOUT}")
    for end in (0, 1):
        edges.isetitem(end, as_text(edges.iloc[:, end]))
    return Graph(from_edges(edges, nodes)[0])


def _weight_in(attributes: re.Match) -> str:
    return found[1] if (found := _WEIGHT.search(attributes[0])) else "1"


def _cells(path: Path, dialect: Dialect, nodes: pd.Index, note: Note) -> pd.DataFrame:
    """The cells of every line, since the first may be a header or an edge."""
    if kind_of(path) in WORKBOOKS:
        return read_sheet(path, dialect.sheet, note)
    text = _ATTRIBUTES.sub(_weight_in, _SEP_LINE.sub("", read_text(path, dialect)))
    # Published edge lists have remarks after a # or a %.
    marks = "".join(mark for mark in "#%" if not nodes.str.startswith(mark).any())
    text = re.sub(rf"(?m)^[{marks}].*", "", text) if marks else text
    if not (body := text.lstrip("\n ")):
        raise InputError("It is empty.")
    first, n_above = body.partition("\n")[0], text.count("\n", 0, len(text) - len(body))
    usual = [dialect.sep or "\t", *"\t;|,"]
    sep = next((one for one in usual if one in first and one != dialect.decimal), r"\s+")
    sep = "," if sep == r"\s+" and len(first.split()) == 1 else sep
    # The first line is given twice, as the header and as a row.
    hint = f"{LAYOUT} Delete any title above them."
    cells = read_delimited(f"{first}\n{body}", Dialect(sep), note, hint, n_above)
    return cells.set_axis(range(cells.shape[1]), axis=1).replace("", None)


def _under_header(cells: pd.DataFrame, nodes: pd.Index, path: Path, note: Note) -> pd.DataFrame:
    """The edges under their header. Edge lists often have none, and lose no line to one."""
    is_filled = np.array([as_text(column) != "" for _, column in cells.items()], bool)
    if not is_filled.any():
        raise InputError("It is empty.")
    cells = cells.loc[is_filled.any(axis=0), is_filled.any(axis=1)]
    first = as_text(cells.iloc[0])
    if first[0] == "":  # pandas and R write their row numbers with no heading
        return cells.iloc[1:, 1:].set_axis(first[1:], axis=1)
    if tuple(map(str.casefold, first[:2])) in END_NAMES or not nodes.isin(first[:2]).any():
        return cells.iloc[1:].set_axis(first, axis=1)
    note(f"The first line of {path} names a row, so it is read as an edge, not as a header.")
    names = ["source", "target", "weight", *map(str, range(4, len(first) + 1))]
    return cells.set_axis(names[: len(first)], axis=1)
