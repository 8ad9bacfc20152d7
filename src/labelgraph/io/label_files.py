"""Labels from a file of their own: matched to the rows by id if it has ids, else by position."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.io import sheets
from labelgraph.io.datasets import Dataset, numbered, reading
from labelgraph.io.files import HEADER_HINT, PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text
from labelgraph.io.frames import find_column, read_frame, unnamed_column
from labelgraph.tables.cells import as_text

_QUOTED_LINE = re.compile(r'\s*"([^"]*)"\s*')
# Enough ids to show a pattern, such as lost leading zeros.
_IDS_SHOWN = 5


@dataclass(eq=False)
class LabelFile:
    """A .npy vector, a .txt of one label to a line, or a table. The index has the file's lines."""

    path: Path
    frame: pd.DataFrame
    # The column of labels, or None if it is the one that is left once the ids are known.
    column: str | None

    @classmethod
    def read(cls, path: Path, column: str | None, dialect: Dialect, note: Note) -> "LabelFile":
        with reading(path):
            if kind_of(path) == ".npy":
                return cls(path, _read_vector(path).to_frame(""), "")
            if (lines := _read_lines(path, column, dialect)) is not None:
                return cls(path, lines.to_frame(), str(lines.name))
            frame = read_frame(path, dialect, note, keep_blank_column=True)
            headings = {name.casefold(): name for name in frame}
            if sheets.LABEL in headings and (column or "").casefold() not in headings:
                return cls(path, frame, headings[sheets.LABEL])
            return cls(path, frame, column and find_column(frame, column, "for --label"))

    def name_among(self, ids: list[str]) -> str | None:
        """The heading of the labels, if the columns `ids` leave no doubt of it."""
        taken = {name.casefold() for name in (*ids, "obs_names", unnamed_column(0))}
        others = [name for name in self.frame if name.casefold() not in taken]
        return others[0] if self.column is None and len(others) == 1 else self.column

    def for_rows_of(self, dataset: Dataset, note: Note) -> pd.Series:
        """One label or blank for each row."""
        n_rows = dataset.n_rows
        with reading(self.path):
            if (column := self.name_among(list(dataset.ids))) is None:
                raise InputError(
                    f"It has several columns; name the labels' with --label. {HEADER_HINT}"
                )
            labels = self.frame[column]
            if self.frame.shape[1] > 1:
                labels = _matched(self.frame, labels, dataset, note)
            elif kind_of(self.path) in WORKBOOKS:
                labels = _to_length(_less_surplus_blanks(labels, n_rows), n_rows, note)
            elif kind_of(self.path) not in (".npy", *PARQUET):
                labels = _less_surplus_blanks(labels, n_rows)
        if len(labels) != n_rows:
            raise InputError(
                f"{self.path} has {len(labels)} labels, but there are {n_rows} rows. A .txt file "
                "has no header, a table has one, and a row with no label needs its own empty line "
                "or cell. A table that has the --id column needs only the labelled rows. "
                f"{HEADER_HINT}"
            )
        return labels


def _read_vector(path: Path) -> pd.Series:
    values = np.lib.format.open_memmap(path, mode="r")
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"It must hold one label for each row; its shape is {values.shape}.")
    return numbered(np.array(values, str if values.dtype.kind == "S" else None).ravel())


def _read_lines(path: Path, column: str | None, dialect: Dialect) -> pd.Series | None:
    """The labels of a file with one to a line, where commas need no quotes. None for a table."""
    if kind_of(path) in (*PARQUET, *WORKBOOKS):
        return None
    lines = read_text(path, dialect).removesuffix("\n").split("\n")
    labels = [quoted[1] if (quoted := _QUOTED_LINE.fullmatch(line)) else line for line in lines]
    if column is None:
        has_header = kind_of(path) != ".txt"
        # A table may begin with empty lines, or with a title.
        if has_header and all(re.search("[,;\t]", line) for line in _telling_lines(labels)):
            return None
    elif not (has_header := labels[0].strip() == column):
        return None
    name = labels[0].strip() if has_header else ""
    return numbered(np.array(labels, object)).iloc[int(has_header) :].rename(name)


def _telling_lines(lines: list[str]) -> list[str]:
    """The lines that show whether a file has several columns: its header, or else all others."""
    return lines[:1] if re.search("[,;\t]", lines[0]) else [*filter(str.strip, lines[1:])] or [""]


def _less_surplus_blanks(labels: pd.Series, n_rows: int) -> pd.Series:
    """Empty lines are rows with no label, but for those past the last row."""
    return labels if as_text(labels.iloc[n_rows:]).any() else labels.iloc[:n_rows]


def _to_length(labels: pd.Series, n_rows: int, note: Note) -> pd.Series:
    """A sheet does not record the empty cells below its last label."""
    if 0 < len(labels) < n_rows:
        note(f"The sheet of labels ends {n_rows - len(labels)} rows early; those have no label.")
        return labels.reindex(range(labels.index[0], labels.index[0] + n_rows))
    return labels


def _matched(frame: pd.DataFrame, labels: pd.Series, dataset: Dataset, note: Note) -> pd.Series:
    """The labels of a table, in the order of the rows that its ids or its row numbers name."""
    ids, headings = dataset.ids, {name.casefold(): name for name in frame if name != labels.name}
    keys = {
        name: heading
        for name in ids
        if (heading := headings.get(f"input_{name}".casefold(), headings.get(name.casefold())))
    }
    # pandas and R write an index with no heading, whatever the table calls it.
    has_index = not keys and ids.shape[1] == 1 and frame.columns[0] == unnamed_column(0)
    if has_index and sheets.has_usable_ids(dataset):
        texts = pd.Series(as_text(frame.iloc[:, 0]))
        is_count = len(texts) == len(ids) and texts.str.isdigit().all()
        if texts.isin(ids.iloc[:, 0]).all() and not is_count:
            keys = {ids.columns[0]: unnamed_column(0)}
    own = pd.DataFrame({name: as_text(frame[key]) for name, key in keys.items()})
    is_numbered = labels.name.casefold() == sheets.LABEL and sheets.ROW in headings
    if (
        is_numbered
        and not (keys and sheets.has_usable_ids(dataset))
        and _counts_from_one(frame[headings[sheets.ROW]])
    ):
        return _by_row_number(frame, frame[headings[sheets.ROW]], labels, dataset)
    if sheets.KEY in frame and not keys:
        raise InputError(
            f"This sheet names its rows in the column {frame.columns[0]!r}. Give the same --id as "
            "when it was made."
        )
    if not keys:
        _refuse_unmatched_ids(frame.drop(columns=labels.name), dataset)
        return labels
    if sheets.KEY in frame:
        own = sheets.restored_ids(frame, own, ids[list(own)])
    if all(own[name].tolist() == ids[name].tolist() for name in own):
        return labels
    # Row names with no heading are often a count that each file made for itself.
    if unnamed_column(0) in own and own.shape[1] > 1:
        own = own.drop(columns=unnamed_column(0))
    elif (
        unnamed_column(0) in own and len(labels) == len(ids) and own.iloc[:, 0].str.isdigit().all()
    ):
        note(
            "The rows are numbered differently in the table and in the file of labels, and are "
            "matched by position. To match them by number, give both columns a name, and --id."
        )
        return labels
    return _joined(labels, own, ids[list(own)])


def _refuse_unmatched_ids(others: pd.DataFrame, dataset: Dataset) -> None:
    """Labels are matched by position only if no column shows that they are in another order."""
    if len(others) != dataset.n_rows:
        return
    shared = {name: dataset.cells[name] for name in others if name in dataset.cells}
    for name, cells in others.items():
        theirs = as_text(cells)
        candidates = [*dataset.ids.items(), *([(name, shared[name])] if name in shared else [])]
        for own_name, own in candidates if len(set(theirs)) == len(theirs) else ():
            ours = as_text(own)
            if set(ours) == set(theirs) and (ours != theirs).any():
                raise InputError(
                    f"Its column {name!r} has the values of the table's {own_name!r} in another "
                    "order. To match the rows by them, give both the same name, and --id."
                )


def _counts_from_one(numbers: pd.Series) -> bool:
    """A column called "row" may also be an index from 0, or a place in a field."""
    texts = pd.Series([text for text in as_text(numbers) if text], dtype=object)
    return bool(texts.str.fullmatch(r"[1-9]\d*").all() and texts.nunique() > len(texts) / 2)


def _by_row_number(
    frame: pd.DataFrame, numbers: pd.Series, labels: pd.Series, dataset: Dataset
) -> pd.Series:
    own = pd.DataFrame({sheets.ROW: as_text(numbers)})
    counted = pd.DataFrame({sheets.ROW: np.arange(1, dataset.n_rows + 1).astype(str)}, dtype=object)
    joined, known = _joined(labels, own, counted), own[sheets.ROW].isin(counted[sheets.ROW])
    rows = own[sheets.ROW][known].to_numpy(int) - 1
    sheets.check_same_rows(frame[known.to_numpy()], rows, dataset.cells)
    return joined


def _joined(labels: pd.Series, label_ids: pd.DataFrame, row_ids: pd.DataFrame) -> pd.Series:
    """The label of each row's id, or a blank."""
    # A line with neither an id nor a label is a remark.
    kept = (label_ids != "").any(axis=1).to_numpy() | (as_text(labels) != "")
    labels, label_ids = labels[kept], label_ids[kept]
    given, rows = pd.MultiIndex.from_frame(label_ids), pd.MultiIndex.from_frame(row_ids)
    for faulty, cause in (
        (~given.isin(rows), "are not in the table"),
        (given.duplicated(), "are repeated"),
        (given.isin(rows[rows.duplicated()]), "belong to several rows of the table"),
    ):
        if faulty.any():
            shown = ", ".join(
                f"{'/'.join(key)!r} (line {line})"
                for key, line in zip(given[faulty][:_IDS_SHOWN], labels.index[faulty], strict=False)
            )
            raise InputError(
                f"{faulty.sum()} of its ids in {', '.join(map(repr, row_ids))} {cause}: {shown}."
            )
    # No line has the number 0, so the rows that the file leaves out come back blank. As objects,
    # whole numbers and truth values stay what they are beside those blanks.
    return labels.astype(object).reindex(np.append(labels.index, 0)[given.get_indexer(rows)])
