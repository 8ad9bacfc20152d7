"""Reads a file of labels, and finds the labels in it by the headings of its columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.io.datasets import Dataset, numbered
from labelgraph.io.files import PARQUET, WORKBOOKS, Dialect, Note, kind_of, read_text, reading
from labelgraph.io.row_lookup import as_ids, id_headings, matched
from labelgraph.io.sheets import GUESS, KEY, LABEL, ROW, heading, headings_of
from labelgraph.io.table_files import find_column, read_frame, unnamed_column
from labelgraph.io.workbooks import read_sheet, sheet_names
from labelgraph.tables.cell_values import as_text

_QUOTED_LINE = re.compile(r'\s*"([^"]*)"\s*')
_SEPARATOR = re.compile("[,;\t]")
# A title and remarks above a header take no more lines than this.
_TOP_LINES = 30


@dataclass(eq=False)
class LabelFile:
    """A .npy vector, a .txt of one label to a line, or a table. The index has the file's lines."""

    path: Path
    frame: pd.DataFrame

    def __post_init__(self) -> None:
        """A sheet's own headings are known in any case."""
        marks = (mark for mark in (KEY, ROW, GUESS) if mark not in self.frame)
        self.frame = self.frame.rename(columns={heading(self.frame, mark): mark for mark in marks})

    @classmethod
    def read(
        cls, path: Path, names: Sequence[str], ids: Sequence[str], dialect: Dialect, note: Note
    ) -> "LabelFile":
        """`names` are the headings that the labels may have, and `ids` those of the rows' ids."""
        wanted = {name.casefold() for name in (*names, *ids, LABEL, ROW, KEY)}
        with reading(path):
            if kind_of(path) == ".npy":
                return cls(path, _read_vector(path).to_frame(""))
            if kind_of(path) in WORKBOOKS:
                dialect = _at_the_labels(path, wanted, dialect)
            elif kind_of(path) not in PARQUET:
                lines = read_text(path, dialect).removesuffix("\n").split("\n")
                if not any(map(str.strip, lines)):
                    raise InputError("It is empty.")
                top, n_found = _header(map(_SEPARATOR.split, lines[:_TOP_LINES]), wanted)
                is_list = kind_of(path) == ".txt" and not n_found
                # R's write.table separates its columns by spaces.
                if not (is_list and len(wanted & set(_cleaned(lines[0].split()))) > 1):
                    if is_list or _has_one_column(lines[top:]):
                        return cls(path, _one_column(lines, None if is_list else top))
                    dialect = replace(dialect, skip_rows=top)
            return cls(path, read_frame(path, dialect, note, keep_blank_column=True))

    @property
    def is_sheet(self) -> bool:
        """Whether the file was written for a person to fill in."""
        is_numbered = ROW in self.frame and heading(self.frame, LABEL) is not None
        return is_numbered or KEY in self.frame or GUESS in self.frame

    def is_plain_sheet(self, dataset: Dataset) -> bool:
        """Whether it is a sheet of this table, to which no one has added a column or a tab."""
        has_tabs = kind_of(self.path) in WORKBOOKS and len(sheet_names(self.path)) > 1
        own = {name.casefold().lstrip("'") for name in self.frame}
        return self.is_sheet and not has_tabs and own <= headings_of(dataset)

    def columns_for(self, name: str | None, ids: Iterable[str]) -> list[str]:
        """The columns that may hold the labels: `name`, or `label`, or any that is no id."""
        wanted = (LABEL, name) if self.is_sheet else (name, LABEL)
        if found := [own for one in wanted if one and (own := heading(self.frame, one))]:
            return [own for own in found if as_text(self.frame[own]).any()][:1] or found[:1]
        if self.frame.shape[1] == 1:
            return list(self.frame)
        taken = {one.casefold() for one in (*ids, "obs_names", unnamed_column(0))}
        others = [own for own in self.frame if own.casefold() not in taken]
        return [own for own in others if as_text(self.frame[own]).any()]

    def named_rows(self, ids: Sequence[str]) -> pd.DataFrame:
        """The ids of its lines, under the table's names. It has no column if the file has no ids.

        A list of all the rows may be long, so lines that hold only an id are first dropped.
        """
        keys = id_headings(list(self.frame), ids)
        if keys and not self.is_sheet:
            others = as_ids(self.frame.drop(columns=[*keys.values()]))
            self.frame = self.frame[(others != "").any(axis=1).to_numpy()]
        return as_ids(self.frame[[*keys.values()]].set_axis([*keys], axis=1))

    def for_rows_of(self, dataset: Dataset, name: str | None, is_demanded: bool) -> pd.Series:
        """A cell for each row. Its index is its line, or 0 for a row that the file leaves out."""
        with reading(self.path):
            if name and is_demanded:
                columns = [find_column(self.frame, name, "for --label")]
            elif not (columns := self.columns_for(name, dataset.ids)):
                raise InputError(
                    f"Its columns {some_of(list(self.frame))} hold no label. Fill in a column "
                    f"{LABEL!r}."
                )
            elif len(columns) > 1:
                raise InputError(
                    f"Any of its columns {some_of(columns)} could hold the "
                    f"labels. Rename the right one to {name or LABEL!r}, or name it with --label."
                )
            labels = self.frame[columns[0]]
            if self.frame.shape[1] > 1:
                labels = matched(self.frame, labels, dataset)
            elif kind_of(self.path) not in (".npy", *PARQUET):
                labels = _less_surplus_blanks(labels, dataset.n_rows)
            if len(labels) != dataset.n_rows:
                top = f"the header {columns[0][:40]!r}" if columns[0] else "no header"
                raise InputError(
                    f"It has {top} and {len(labels)} labels, but there are {dataset.n_rows} rows. "
                    "Labels without ids are matched by position, so every line counts, even an "
                    "empty one or a title, and a workbook loses empty lines at its end. Give one "
                    "line for each row, or add the table's --id column and list only the labelled "
                    "rows."
                )
        return labels


def _read_vector(path: Path) -> pd.Series:
    values = np.lib.format.open_memmap(path, mode="r")
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"It must hold one label for each row; its shape is {values.shape}.")
    return numbered(np.array(values, str if values.dtype.kind == "S" else None).ravel())


def _cleaned(cells: Iterable) -> list[str]:
    return [text.strip('"').casefold() for text in as_text(cells)]


def _header(rows: Iterable[Iterable], wanted: set[str]) -> tuple[int, int]:
    """The first row with the most of the wanted headings, or that is not blank; and their count."""
    ranks = [(len(wanted.intersection(cells)), any(cells)) for cells in map(_cleaned, rows)]
    return (ranks.index(max(ranks)), max(ranks)[0]) if ranks else (0, 0)


def _at_the_labels(path: Path, wanted: set[str], dialect: Dialect) -> Dialect:
    """How to read the tab of a workbook whose header has the most of the wanted headings."""
    tabs = {}
    for title in [dialect.sheet] if dialect.sheet else sheet_names(path):
        if not (cells := read_sheet(path, title, lambda _: None)).empty:
            tabs[title] = _header(cells[:_TOP_LINES].to_numpy(), wanted)
    if not tabs:
        raise InputError("It is empty.")
    most = max(n_found for _, n_found in tabs.values())
    title, *rivals = (title for title, (_, n_found) in tabs.items() if n_found == most)
    if rivals:
        raise InputError(
            f"Any of its tabs {some_of([title, *rivals])} could hold the labels. Save each tab of "
            "labels as a file of its own, and give each to --labels."
        )
    return replace(dialect, sheet=title, skip_rows=tabs[title][0])


def _has_one_column(lines: list[str]) -> bool:
    """Whether the header has one heading, and is no title above lines that all have several."""
    header, *others = (line.rstrip(",;\t ") for line in lines)
    others = [line for line in others if line]
    is_title = bool(others) and all(map(_SEPARATOR.search, others))
    return not (is_title or _SEPARATOR.search(header))


def _one_column(lines: list[str], header: int | None) -> pd.DataFrame:
    """One label to a line, in which a comma needs no quotes."""
    ends_with_separator = all(line.endswith((",", ";")) for line in lines[header:] if line)
    texts = (line.rstrip(",;") if ends_with_separator else line for line in lines)
    labels = numbered(np.array([_unquoted(text) for text in texts], object))
    if header is None:
        return labels.to_frame("")
    return labels.iloc[header + 1 :].to_frame(labels.iloc[header].strip())


def _unquoted(text: str) -> str:
    return quoted[1] if (quoted := _QUOTED_LINE.fullmatch(text)) else text


def _less_surplus_blanks(labels: pd.Series, n_rows: int) -> pd.Series:
    """Empty lines past the last row are no rows, unless another line may be the one too many."""
    if len(labels) <= n_rows:
        return labels
    texts = as_text(labels)
    # Any empty line may be a stray one, and a header that was taken for a label occurs only once.
    is_sure = texts[:n_rows].all() and np.count_nonzero(texts == texts[0]) > 1
    return labels.iloc[:n_rows] if is_sure and not texts[n_rows:].any() else labels
