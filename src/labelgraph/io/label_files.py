"""Labels from a file of their own: matched to the rows by id if it has ids, else by position."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph.io.cells import as_text
from labelgraph.io.datasets import numbered, reading
from labelgraph.io.files import PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text
from labelgraph.io.frames import find_column, read_frame, unnamed_column

_QUOTED_LINE = re.compile(r'\s*"([^"]*)"\s*')
# Enough ids to show a pattern, such as lost leading zeros.
_IDS_SHOWN = 5


def read_label_file(
    path: Path, column: str | None, dialect: Dialect, ids: pd.DataFrame, n_rows: int, note: Note
) -> pd.Series:
    """One label for each row: a .npy vector, a .txt of one to a line, or a column of a table.

    `ids` has the id columns of the rows, if any. The result's index has lines of the file.
    """
    with reading(path):
        if kind_of(path) == ".npy":
            labels = _read_vector(path)
        elif (lines := _read_lines(path, column, dialect, n_rows)) is not None:
            labels = lines
        else:
            layout = Dialect(dialect.sep, encoding=dialect.encoding, sheet=dialect.sheet)
            frame = read_frame(path, layout, note, keep_blank_column=True)
            labels = _from_table(frame, column, ids, note)
            if frame.shape[1] == 1 and kind_of(path) in WORKBOOKS:
                labels = _to_length(_less_surplus_blanks(labels, n_rows), n_rows, note)
    if len(labels) != n_rows:
        raise ValueError(
            f"{path} has {len(labels)} labels, but there are {n_rows} rows. A .txt file has no "
            "header, a table has one, and a row with no label needs its own empty line or cell. "
            "A table that has the --id column needs only the labelled rows."
        )
    return labels


def _read_vector(path: Path) -> pd.Series:
    values = np.load(path, allow_pickle=False)
    if values.size != len(values):
        raise ValueError(f"It must hold one label for each row; its shape is {values.shape}.")
    return numbered(values.astype(str).ravel() if values.dtype.kind == "S" else values.ravel())


def _read_lines(path: Path, column: str | None, dialect: Dialect, n_rows: int) -> pd.Series | None:
    """The labels of a file with one to a line, where commas need no quotes. None for a table."""
    if kind_of(path) in (*PARQUET, *WORKBOOKS):
        return None
    lines = read_text(path, dialect.encoding).removesuffix("\n").split("\n")
    labels = [quoted[1] if (quoted := _QUOTED_LINE.fullmatch(line)) else line for line in lines]
    if column is None:
        has_header = kind_of(path) != ".txt"
        if has_header and re.search("[,;\t]", labels[0]):
            return None
    elif not (has_header := labels[0].strip() == column):
        return None
    return _less_surplus_blanks(numbered(np.array(labels, object)).iloc[int(has_header) :], n_rows)


def _less_surplus_blanks(labels: pd.Series, n_rows: int) -> pd.Series:
    """Empty lines are rows with no label, but for those past the last row."""
    return labels if as_text(labels.iloc[n_rows:]).any() else labels.iloc[:n_rows]


def _to_length(labels: pd.Series, n_rows: int, note: Note) -> pd.Series:
    """A sheet does not record the empty cells below its last label."""
    if 0 < len(labels) < n_rows:
        note(f"The sheet of labels ends {n_rows - len(labels)} rows early; those have no label.")
        return labels.reindex(range(labels.index[0], labels.index[0] + n_rows))
    return labels


def _from_table(
    frame: pd.DataFrame, column: str | None, ids: pd.DataFrame, note: Note
) -> pd.Series:
    headings = {name.casefold(): name for name in frame.columns}
    keys = {
        name: name if name in frame else headings[name.casefold()]
        for name in ids.columns
        if name.casefold() in headings
    }
    if column is None:
        others = [name for name in frame.columns if name not in keys.values()]
        if len(others) != 1:
            raise ValueError("It has several columns; name the labels' with --label.")
        column = others[0]
    labels = frame[find_column(frame, column, "for --label")]
    own = {name: as_text(frame[key]).tolist() for name, key in keys.items() if key != labels.name}
    if all(texts == ids[name].tolist() for name, texts in own.items()):
        return labels
    # Row names with no heading are often a count that each file made for itself.
    row_names = own.pop(unnamed_column(0), None)
    if not own and row_names is not None:
        if len(labels) == len(ids) and all(text.isdigit() for text in row_names):
            note(
                "The rows are numbered differently in the table and in the file of labels, and are "
                "matched by position. To match them by number, give both columns a name, and --id."
            )
            return labels
        own = {unnamed_column(0): row_names}
    return _joined(labels, pd.DataFrame(own), ids[list(own)])


def _joined(labels: pd.Series, label_ids: pd.DataFrame, row_ids: pd.DataFrame) -> pd.Series:
    """The label of each row's id, or a blank."""
    given, rows = pd.MultiIndex.from_frame(label_ids), pd.MultiIndex.from_frame(row_ids)
    for faulty, cause in (
        (given.duplicated(), "are repeated"),
        (~given.isin(rows), "are not in the table"),
        (given.isin(rows[rows.duplicated()]), "belong to several rows of the table"),
    ):
        if faulty.any():
            shown = ", ".join(
                f"{'/'.join(key)!r} (line {line})"
                for key, line in zip(given[faulty][:_IDS_SHOWN], labels.index[faulty], strict=False)
            )
            raise ValueError(
                f"{faulty.sum()} of its ids in {', '.join(map(repr, row_ids))} {cause}: {shown}."
            )
    positions = given.get_indexer(rows)
    # No line has the number 0, so the rows that the file leaves out come back blank.
    return labels.reindex(np.append(labels.index, 0)[positions])
