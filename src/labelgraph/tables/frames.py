"""The one reading of a table, whether it is a frame in memory or came from a file."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_name, as_pandas, column_names, counted, find_names, some_of
from labelgraph._core.validation import Table, as_csr, check_features
from labelgraph.tables.bookkeeping import find_ids, refuse_named_total, refuse_sums
from labelgraph.tables.columns import (
    CATEGORY,
    MOST_LISTED,
    NUMBER,
    TEXT,
    UNUSED,
    Column,
    LeftOut,
    Reading,
    read_column,
    settled,
    usual_unit,
)
from labelgraph.tables.encoding import Encoding, encode, of_plain_numbers
from labelgraph.tables.inputs import features_of, is_anndata, refuse_other_names
from labelgraph.tables.times import may_be_serial_dates

_KINDS = {"numeric": NUMBER, "categorical": CATEGORY, "text": TEXT, "ignore": UNUSED}
_IN_PYTHON = Reading()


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
        raise InputError(
            f"The table has {X.shape[0]} rows and {X.shape[1]} columns; it needs at least one of "
            "each."
        )
    return X


def is_column_of_texts(X: Any) -> bool:
    if not isinstance(X, pd.Series | np.ndarray | list | tuple) or getattr(X, "ndim", 1) != 1:
        return False
    return pd.api.types.infer_dtype(np.fromiter(X, object, len(X))) == "string"


def is_table(X: Any) -> bool:
    """Whether X has columns that may be of any kind, and so is no mere matrix."""
    if not isinstance(X, pd.DataFrame):
        return is_column_of_texts(X) or (isinstance(X, pd.Series) and X.dtype.kind in "OU")
    return not all(isinstance(one, pd.SparseDtype) and one.fill_value == 0 for one in X.dtypes)


def kinds_named(named: Mapping[str, Any], reading: Reading = _IN_PYTHON) -> dict[Any, str]:
    """Each column's kind, from the columns that the user gave to each option."""
    options: dict[Any, str] = {}
    for option in _KINDS:
        names = named.get(option)
        for name in () if names is None else [names] if np.isscalar(names) else names:
            if (other := options.setdefault(as_name(name), option)) != option:
                both = f"{reading.options[other]} and {reading.options[option]}"
                raise InputError(
                    f"The column {name!r} is named in two options, {both}. Name it in one."
                )
    return {name: _KINDS[option] for name, option in options.items()}


def with_fields(frame: pd.DataFrame, whole: Collection) -> pd.DataFrame:
    """The frame with a column, such as "point.x", for each field of a struct not kept `whole`."""

    def fields(name: Any, cells: pd.Series) -> list[pd.Series]:
        first = cells.iloc[cells.notna().to_numpy().argmax()]
        if as_name(name) in whole or not isinstance(first, dict):
            return [cells]
        if not all(isinstance(cell, dict) for cell in cells.dropna()):
            raise InputError(
                f"Column {name!r} holds records, and also values of another kind. Make them all "
                "records, or leave the column out."
            )
        records = [cell if isinstance(cell, dict) else {} for cell in cells]
        inner = pd.DataFrame(records, cells.index).add_prefix(f"{name}.")
        return [column for item in inner.items() for column in fields(*item)]

    nested = {
        at: fields(name, frame.iloc[:, at])
        for at, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind in "OV"
    }
    if all(len(found) == 1 and found[0].name == frame.columns[at] for at, found in nested.items()):
        return frame
    columns = (nested.get(at, [cells]) for at, (_, cells) in enumerate(frame.items()))
    return pd.concat([cells for some in columns for cells in some], axis=1)


def encode_table(
    X: Any, kinds: Mapping[Any, str], reading: Reading = _IN_PYTHON
) -> tuple[Table, Encoding]:
    """Learn an encoding. `kinds` has what the user said of some columns; the rest are guessed."""
    frame = as_frame(X)
    # In an array of numbers, every column and every row is data.
    is_matrix = not is_table(as_pandas(X)) and _is_numeric(frame)
    frame = with_fields(frame, kinds)
    names = column_names(frame) or []
    if unknown := [name for name in kinds if name not in names]:
        raise InputError(
            f"X has no column {some_of(unknown)}; it has {some_of(names, MOST_LISTED)}."
        )
    refuse_named_total(frame, reading)
    if (
        reading.text_model is not None
        and len(names) == 1
        and is_column_of_texts(frame.iloc[:, 0].dropna())
    ):
        # However short its texts are, nothing else can be meant.
        kinds = {names[0]: TEXT, **kinds}
    found = []
    for kind, (_, cells) in zip(map(kinds.get, names), frame.items(), strict=True):
        found.append(
            read_column(cells, reading, kind, usual_unit(cells) if kind == NUMBER else None)
        )
    columns = settled(found, reading)
    if not is_matrix:
        numbers = {at: one.values for at, one in enumerate(columns) if one.kind == NUMBER}
        guessed = [at for at in numbers if names[at] not in kinds and not columns[at].spelling]
        ids = find_ids(names, {at: numbers[at] for at in guessed})
        for at in ids if len(ids) < sum(one.kind != UNUSED for one in columns) else ():
            columns[at] = Column(UNUSED, left_out=LeftOut.IDS)
            del numbers[at]
        refuse_sums(numbers.values(), frame.index, reading)
    if not any(one.kind == TEXT for one in columns):
        _tell_of_no_text(reading)
    table, encoding = encode(names, columns, reading)
    _tell_what_was_done(encoding, columns, reading)
    return table, encoding


def _tell_of_no_text(reading: Reading) -> None:
    if reading.text_model is not None:
        reading.warn(
            "No column is read as text, so the sentence model is not used. Short texts are taken "
            f"for categories, unless {reading.options['text']} names their column."
        )


def _tell_what_was_done(encoding: Encoding, columns: list[Column], reading: Reading) -> None:
    """A line for each column that is more than plain numbers."""
    lines, ids = [], []
    described = zip(encoding.names, encoding.parts, encoding.n_gaps, columns, strict=True)
    for name, part, n_gaps, column in described:
        if column.left_out is LeftOut.IDS:
            ids.append(name)
        elif part.kind != NUMBER:
            lines.append(f"Column {name!r}: {part.describe()}.")
        elif may_be_serial_dates(column.values):
            advice = "If they are dates, format them as dates."
            lines.append(f"Column {name!r} is read as numbers. {advice}")
        elif n_gaps:
            rows = counted(n_gaps, "row")
            lines.append(f"Column {name!r} is empty in {rows}. It is {part.describe()}.")
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"{len(lines) - MOST_LISTED} more columns have categories or gaps."]
    for line in lines:
        reading.note(line)
    if ids:
        advice = (
            "To name the rows by it, use {id}. To keep it as a feature, use {numeric} or "
            "{categorical}."
        )
        finding = f"Column {some_of(ids)} {LeftOut.IDS.value}, and is left out."
        reading.warn(f"{finding} {advice.format_map(reading.options)}")


def apply_to_frame(encoding: Encoding, X: Any, reading: Reading = _IN_PYTHON) -> Table:
    """The features of new rows. Columns are found by name if both tables have names."""
    frame, names = with_fields(as_frame(X), set(encoding.names)), encoding.names
    found = find_names(column_names(frame) or [], names)
    if missing := [names[at] for at in encoding.order if found[at] < 0]:
        refuse_other_names(column_names(frame) or [], names, missing)
        found = np.arange(len(names))
    is_by_position = bool(missing) or not isinstance(as_pandas(X), pd.DataFrame)
    if is_by_position and frame.shape[1] != len(names):
        raise InputError(
            f"X has {frame.shape[1]} features, but TableEncoder is expecting {len(names)} features "
            "as input.",
            flags="The columns of the fit had no names, so columns are matched by position. Leave "
            "out any others with --ignore.",
        )
    cells = {at: frame.iloc[:, found[at]].rename(names[at]) for at in encoding.order}
    return encoding.apply(cells, reading)


def features_for_fit(X: Any, text_model: Any = None) -> tuple[Table, Encoding | None]:
    """The features of any table, and their encoding unless the table is all plain numbers."""
    reading = Reading(text_model=text_model)
    X = features_of(X, None).table if is_anndata(X) else X
    if isinstance(X, pd.DataFrame) and not _is_numeric(X):
        X = X.infer_objects()
    if not is_table(X):
        if not has_gaps(table := check_features(X, gaps=True)):
            _tell_of_no_text(reading)
            return table, None
        if not isinstance(X := table, np.ndarray):
            return without_gaps(table, None), None
    elif isinstance(X, pd.DataFrame) and _is_numeric(X):
        # Plain numbers are the features as they are, with no copy.
        columns = dict(enumerate((table := check_features(X, gaps=True)).T))
        if not has_gaps(table) and len(find_ids(list(X), columns)) in (0, len(columns)):
            refuse_named_total(X, _IN_PYTHON)
            refuse_sums(columns.values(), X.index, _IN_PYTHON)
            _tell_of_no_text(reading)
            return table, None
    table, encoding = encode_table(X, {}, reading)
    return check_features(table), encoding


def as_numbers(X: Any) -> Any:
    """New rows for a fit on plain numbers, with any that are written as text read as numbers."""
    if not (isinstance(X, pd.DataFrame) and is_table(X)) or _is_numeric(X):
        return X
    return apply_to_frame(of_plain_numbers(column_names(X) or []), X)


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(one.kind in "iufbc" and not isinstance(one, pd.SparseDtype) for one in frame.dtypes)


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
