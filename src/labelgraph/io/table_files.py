"""Any table with named columns as one frame, whose index has the rows' lines in the file."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from labelgraph._core.exceptions import InputError
from labelgraph.io.delimited import read_delimited
from labelgraph.io.files import (
    INDEX,
    JSON_LINES,
    LAYOUT_HINT,
    PARQUET,
    WORKBOOKS,
    Dialect,
    Note,
    kind_of,
    read_text,
)
from labelgraph.io.workbooks import read_sheet
from labelgraph.tables.cell_values import as_text, is_arrow_text, text_of

# Names that fit on a line or two of a message.
_NAMES_SHOWN, _NAME_LETTERS = 8, 40
_JSON_HINT = 'Each line must hold one row, as in {"text": "hello", "label": null}.'


def read_frame(
    path: Path, dialect: Dialect, note: Note, *, keep_blank_column: bool = False
) -> pd.DataFrame:
    """The rows that are not blank. With `keep_blank_column`, all rows of a single column."""
    if kind_of(path) in PARQUET:
        return _with_names(_read_parquet(path))
    if kind_of(path) in JSON_LINES:
        return _with_names(_read_json_lines(path, dialect))
    if kind_of(path) in WORKBOOKS:
        frame = _under_header(read_sheet(path, dialect.sheet, note)[dialect.skip_rows :], path)
    else:
        frame = read_delimited(read_text(path, dialect), dialect, note)
    if not (keep_blank_column and frame.shape[1] == 1):
        if (blank := _blank_rows(frame)).any():
            if len(inner := frame.index[np.flatnonzero(np.trim_zeros(~blank, "b") == 0)]):
                note(
                    f"{path}: empty lines are skipped ({len(inner)}, the first at line {inner[0]})."
                )
            frame = frame[~blank]
        if len(frame) and not any(map(text_of, frame.columns)):
            # A spreadsheet writes an empty row above the header as a line of separators.
            frame = _under_header(frame, path)
    return _with_names(frame)


def unnamed_column(position: int) -> str:
    """What a column with an empty heading is called, counted from 0."""
    return f"(column {position + 1})"


def find_column(frame: pd.DataFrame, name: str, purpose: str) -> str:
    """The column that a user means by a name, which may differ in spaces or case."""
    wanted = _tidy(name)
    if wanted in frame.columns:
        return wanted
    if len(alike := [found for found in frame if found.casefold() == wanted.casefold()]) == 1:
        return alike[0]
    shown = ", ".join(repr(found[:_NAME_LETTERS]) for found in frame.columns[:_NAMES_SHOWN])
    more = f" and {count} more" if (count := frame.shape[1] - _NAMES_SHOWN) > 0 else ""
    raise InputError(
        f"There is no column {name!r} {purpose}. The columns are {shown}{more}. {LAYOUT_HINT}"
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    # Nullable types keep long integers exact beside a null, where floats would round them.
    # In nanoseconds, Spark's date 9999-12-31 would wrap round to 1816.
    frame = pd.read_parquet(path, dtype_backend="numpy_nullable", coerce_int96_timestamp_unit="us")
    # Floats need no such type, and in it NaN would not count as a null.
    types = {name: dtype.type for name, dtype in frame.dtypes.items() if dtype.kind == "f"}
    # pyarrow restores a Categorical only if it holds text.
    for column in (pq.ParquetDataset(path).schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            types[column["name"]] = "category"
    frame, index = frame.astype(types), frame.index
    levels = [name for name in index.names if name is not None and name not in frame]
    if levels:
        frame = frame.reset_index(levels)
        frame.attrs[INDEX] = list(map(_tidy, levels))
    elif index.names == [None] and index.inferred_type == "string" and index.is_unique:
        frame = frame.reset_index(names="", allow_duplicates=True)
    return frame.set_axis(range(1, len(frame) + 1))


def _read_json_lines(path: Path, dialect: Dialect) -> pd.DataFrame:
    records = {}
    for line, text in enumerate(read_text(path, dialect).split("\n"), 1):
        if line > dialect.skip_rows and text.strip():
            try:
                records[line] = json.loads(text)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(f"Line {line} is not JSON ({cause}). {_JSON_HINT}") from None
            if not isinstance(records[line], dict):
                raise InputError(f"Line {line} is not a JSON object. {_JSON_HINT}")
    # As objects at first, since floats would round long integers beside a null.
    frame = pd.DataFrame([*records.values()], [*records], dtype=object)
    if frame.empty:
        raise InputError(f"{path} is empty.")
    return frame.where(frame.notna(), None).infer_objects()


def _under_header(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows below the first that is not blank, which names their columns."""
    if (blank := _blank_rows(cells)).all():
        hint = " If the data is on another tab, name it with --sheet."
        raise InputError(f"{path} is empty.{hint if kind_of(path) in WORKBOOKS else ''}")
    header = int(np.argmin(blank))
    names = [text_of(cell) for cell in cells.iloc[header]]
    # A title or a remark above the header may lie to the right of the data.
    while not names[-1] and not as_text(cells.iloc[:, len(names) - 1]).any():
        names.pop()
    return cells.iloc[header + 1 :, : len(names)].set_axis(names, axis=1)


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        cells = column if blank.all() else column[blank]
        if is_arrow_text(cells):
            blank[blank] = (cells.str.strip() == "").to_numpy(bool)
        else:
            blank[blank] = as_text(cells) == ""
        if not blank.any():
            break
    return blank


def _tidy(name: object) -> str:
    return " ".join(str(name).replace("\ufeff", "").split())


def _with_names(frame: pd.DataFrame) -> pd.DataFrame:
    # R and pandas write row names under an empty heading, and spreadsheets add empty columns.
    names = [_tidy(name) or unnamed_column(at) for at, name in enumerate(frame.columns)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The column name {repeated[0]!r} is repeated. Rename one. {LAYOUT_HINT}")
    frame.columns = names
    return frame
