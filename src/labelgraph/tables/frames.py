"""Encodes a frame that is in memory. The command line reads its files to the same columns."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, column_names, find_names, some_of
from labelgraph._core.validation import Table, as_csr, check_features
from labelgraph.tables.columns import (
    CATEGORY,
    NO_VALUES,
    NUMBER,
    ONE_VALUE,
    UNUSED,
    Column,
    Reading,
    guess,
    looks_like_ids,
    read_as,
)
from labelgraph.tables.encoding import Encoding, encode
from labelgraph.tables.inputs import features_of, is_anndata


def as_frame(X: Any) -> pd.DataFrame:
    """Any dense table as a DataFrame. A single column of texts or of lists is a table too."""
    X = as_pandas(X)
    if sp.issparse(X):
        raise TypeError("A sparse matrix needs no encoding; give it to the estimator as it is.")
    if is_column_of_texts(X) or (isinstance(X, pd.Series) and X.dtype == object):
        X = pd.Series(X).to_frame(getattr(X, "name", None) or 0)
    elif not isinstance(X, pd.DataFrame):
        is_typed = getattr(X, "dtype", np.dtype(object)).kind in "OUST"
        cells = np.asarray(X, dtype=object) if is_typed else None
        if cells is not None and cells.ndim == 2 and cells.size:
            X = pd.DataFrame(cells).infer_objects()
        else:
            X = pd.DataFrame(check_features(X, gaps=True), copy=False)
    if 0 in X.shape:
        raise InputError(f"X has {X.shape[0]} rows and {X.shape[1]} columns; it needs one of each.")
    return X


def is_column_of_texts(X: Any) -> bool:
    if not isinstance(X, pd.Series | np.ndarray | list | tuple) or getattr(X, "ndim", 1) != 1:
        return False
    return pd.api.types.infer_dtype(np.fromiter(X, object, len(X))) == "string"


def encode_frame(frame: pd.DataFrame, kinds: Mapping[Any, str]) -> tuple[Table, Encoding]:
    """Learn an encoding. `kinds` has what the user said of some columns; the rest are guessed."""
    reading, names = Reading(), column_names(frame) or []
    if unknown := [name for name in kinds if name not in names]:
        raise InputError(f"X has no column {some_of(unknown)}; it has {some_of(names)}.")
    columns = []
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        if name not in kinds:
            columns.append(guess(cells, reading))
        elif kinds[name] == UNUSED:
            columns.append(Column(UNUSED))
        else:
            columns.append(Column(kinds[name], read_as(kinds[name], cells, reading)))
    # In a table of numbers alone every column is a feature, with gaps or without.
    is_mixed = any(column.kind != NUMBER and column.doubt != NO_VALUES for column in columns)
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        is_guessed_number = column.kind == NUMBER and name not in kinds
        if is_mixed and is_guessed_number and looks_like_ids(name, column.values):
            columns[at] = Column(UNUSED, doubt="looks like row ids")
    encoded = encode(names, columns, reading)
    if doubts := [
        f"{name!r} {one.doubt}, and is {'categories' if one.kind == CATEGORY else 'left out'}"
        for name, one in zip(names, columns, strict=True)
        if one.doubt not in (None, ONE_VALUE)
    ]:
        warnings.warn(
            f"Column {'; '.join(doubts[:10])}. To settle it, convert or drop the column, or name "
            "it in TableEncoder's numeric, categorical, text or ignore.",
            stacklevel=5,
        )
    return encoded


def apply_to_frame(encoding: Encoding, X: Any) -> Table:
    """The features of new rows. Columns are found by name if both tables have names."""
    frame, names = as_frame(X), encoding.names
    found = find_names(column_names(frame) or [], names)
    if missing := [names[at] for at in encoding.order if found[at] < 0]:
        counted = pd.RangeIndex(frame.shape[1])
        if not (frame.columns.equals(counted) or names == list(range(len(names)))):
            raise InputError(f"X has no column {some_of(missing)}, which the fit used.")
        found = np.arange(len(names))
    is_by_position = bool(missing) or not isinstance(as_pandas(X), pd.DataFrame)
    if is_by_position and frame.shape[1] != len(names):
        raise InputError(
            f"X has {frame.shape[1]} features, but TableEncoder is expecting {len(names)} features "
            "as input."
        )
    cells = {at: frame.iloc[:, found[at]].rename(names[at]) for at in encoding.order}
    return encoding.apply(cells, Reading())


def features_for_fit(X: Any) -> tuple[Table, Encoding | None]:
    """The features of any table, and their encoding unless the table is all plain numbers."""
    X = features_of(X, None).table if is_anndata(X) else X
    if not _is_mixed(X):
        table = check_features(X, gaps=True)
        if not has_gaps(table):
            return table, None
        if not isinstance(table, np.ndarray):
            return without_gaps(table, None), None
        X = pd.DataFrame(table, columns=column_names(X), copy=False)
    table, encoding = encode_frame(as_frame(X), {})
    return check_features(table), encoding


def _is_mixed(X: Any) -> bool:
    """Whether X is a frame, or a column of texts, that cannot be read as numbers."""
    if isinstance(X, pd.Series):
        return X.dtype.kind in "OU"
    if not isinstance(X, pd.DataFrame):
        return is_column_of_texts(X)
    others = (cells for _, cells in X.items() if cells.dtype.kind not in "iufbc")
    return not all(map(_holds_numbers, others))


def _holds_numbers(cells: pd.Series) -> bool:
    try:
        check_features(cells.to_frame(), gaps=True)
    except InputError:
        return False
    return True


def has_gaps(table: Table) -> bool:
    values = table if isinstance(table, np.ndarray) else table.data
    return values.dtype.kind == "f" and values.size > 0 and bool(np.isnan(values.min()))


def without_gaps(table: Table, fitted: Table | None) -> Table:
    """A copy with the medians of the fitted rows in its gaps. In sparse rows, a gap is a zero."""
    if not isinstance(table, np.ndarray):
        filled = as_csr(table).copy()
        filled.data[np.isnan(filled.data)] = 0
        return filled
    gaps, filled = np.isnan(table), table.copy()
    for at in np.flatnonzero(gaps.any(axis=0)):
        filled[gaps[:, at], at] = np.median(fitted[:, at]) if isinstance(fitted, np.ndarray) else 0
    return filled
