"""The one reading of a table, whether it is a frame in memory or came from a file."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_name, as_pandas, column_names, counted, some_of
from labelgraph._core.sentinels import sentinels_among_features
from labelgraph._core.validation import Table, as_csr, check_features
from labelgraph.tables.bookkeeping import find_ids, refuse_named_total, refuse_sums
from labelgraph.tables.columns import (
    CATEGORY,
    LEAKS,
    MOST_LISTED,
    NUMBER,
    TEXT,
    UNUSED,
    Column,
    Doubt,
    LeftOut,
    Reading,
    read_column,
    sentinels_in,
    settled,
    spelling_of_gaps,
    usual_unit,
    with_gaps,
)
from labelgraph.tables.encoding import Encoding, NewRows, Unused, encode, of_plain_numbers
from labelgraph.tables.leaks import find_leaks
from labelgraph.tables.parts import Number, Part
from labelgraph.tables.times import may_be_serial_dates

_KINDS = {"numeric": NUMBER, "categorical": CATEGORY, "text": TEXT, "ignore": UNUSED}
_IN_PYTHON = Reading()
# Sentinels are sought among so many values, which takes a hundredth of a second, and so many rows.
_SAMPLED_VALUES, _LEAST_SAMPLED_ROWS = 2**19, 200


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
    X: Any,
    kinds: Mapping[Any, str],
    reading: Reading = _IN_PYTHON,
    targets: Any = None,
    names: list | None = None,
) -> tuple[Table, Encoding]:
    """Learn an encoding. `kinds` has what the user said of some columns; the rest are guessed.

    A column that gives the `targets` away is left out. `names` are for the columns of a matrix.
    """
    frame = as_frame(X) if names is None else as_frame(X).set_axis(names, axis=1)
    # In an array of numbers, every column and every row is data.
    is_matrix = not is_table(as_pandas(X)) and _is_numeric(frame)
    frame = with_fields(frame, kinds)
    names = column_names(frame) or []
    if unknown := [name for name in kinds if name not in names]:
        raise InputError(
            f"X has no column {some_of(unknown)}; it has {some_of(names, MOST_LISTED)}."
        )
    refuse_named_total(frame, reading)
    leaks = {at: why for at, why in find_leaks(frame, targets).items() if names[at] not in kinds}
    if reading.text_model is not None and len(names) - len(leaks) == 1:
        at = next(at for at in range(len(names)) if at not in leaks)
        if is_column_of_texts(frame.iloc[:, at].dropna()):
            # However short its texts are, nothing else can be meant.
            kinds = {names[at]: TEXT, **kinds}
    found: list[Column | Doubt] = []
    for at, (_, cells) in enumerate(frame.items()):
        if at in leaks:
            found.append(Column(UNUSED, left_out=leaks[at]))
        else:
            unit = usual_unit(cells) if (kind := kinds.get(names[at])) == NUMBER else None
            found.append(read_column(cells, reading, kind, unit))
    columns = settled(found, reading)
    if not is_matrix:
        numbers = {at: one.values for at, one in enumerate(columns) if one.kind == NUMBER}
        guessed = [at for at in numbers if names[at] not in kinds and not columns[at].spelling]
        ids = find_ids(names, {at: numbers[at] for at in guessed})
        for at in ids if len(ids) < sum(one.kind != UNUSED for one in columns) else ():
            columns[at] = Column(UNUSED, left_out=LeftOut.IDS)
            del numbers[at]
        refuse_sums(numbers.values(), frame.index, reading)
    if plain := [at for at, one in enumerate(columns) if one.kind == NUMBER and not one.spelling]:
        rows = _sampled_rows(len(frame), len(plain))
        sample = np.column_stack([columns[at].values[rows] for at in plain])
        for at, sentinels in sentinels_among_features(sample).items():
            columns[plain[at]] = with_gaps(columns[plain[at]], sentinels)
    if not any(one.kind == TEXT for one in columns):
        _tell_of_no_text(reading)
    table, encoding = encode(names, columns, reading)
    _tell_of_leaks(names, leaks, reading)
    _tell_what_was_done(encoding, columns, reading)
    return table, encoding


def _sampled_rows(n_rows: int, n_columns: int) -> np.ndarray:
    count = min(n_rows, max(_SAMPLED_VALUES // n_columns, _LEAST_SAMPLED_ROWS))
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def _tell_of_leaks(names: list, leaks: Mapping[int, LeftOut], reading: Reading) -> None:
    for reason in LEAKS:
        if own := [names[at] for at in leaks if leaks[at] is reason]:
            reading.warn(f"Column {some_of(own)} {reason.value}, and is left out.")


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
    for at, (name, part, n_gaps, column) in enumerate(described):
        if column.left_out in LEAKS:
            continue
        if column.left_out is LeftOut.IDS:
            ids.append(name)
        elif part.kind != NUMBER:
            lines.append(f"Column {name!r}: {part.describe()}.")
        elif may_be_serial_dates(column.values):
            advice = "If they are dates, format them as dates."
            lines.append(f"Column {name!r} is read as numbers. {advice}")
        elif n_gaps:
            rows = counted(n_gaps, "row")
            lines.append(f"Column {name!r} is empty in {rows}. It is {encoding.describe(at)}.")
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


def apply_to_frame(encoding: Encoding, X: Any, reading: Reading = _IN_PYTHON) -> NewRows:
    """The features of new rows. Columns are found by name if both tables have names."""
    if sp.issparse(X) and encoding.is_of_a_matrix:
        return NewRows(_apply_to_sparse(encoding, check_features(X, gaps=True)))
    frame, names = with_fields(as_frame(X), set(encoding.names)), encoding.names
    is_counted = column_names(frame) == [*range(frame.shape[1])]
    if is_counted and frame.shape[1] == len(encoding.needed) < len(names):
        X = frame = frame.set_axis([names[at] for at in encoding.needed], axis=1)
    found = align(column_names(frame) or [], names).positions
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


def refuse_other_names(own: list, fitted: list, missing: Any) -> None:
    """Columns go by position only if those of one table are merely counted."""
    is_text = all(isinstance(name, str) for name in own)
    if not (own == [*range(len(own))] or (is_text and fitted == [*range(len(fitted))])):
        raise InputError(
            "",
            f"X has no column {some_of(missing)}, which the fit used. Add or rename it.",
            flags=f"The table has no column {some_of(missing)}, which the fit used. Add or rename "
            "it.",
        )


def _apply_to_sparse(encoding: Encoding, table: Any) -> Table:
    """The needed columns. In sparse rows, a gap is a zero."""
    if table.shape[1] not in (len(encoding.names), len(encoding.needed)):
        raise InputError(
            f"X has {table.shape[1]} features, but the model is expecting {len(encoding.names)} "
            "features as input."
        )
    is_whole = table.shape[1] == len(encoding.names)
    table = without_gaps(table[:, encoding.needed] if is_whole else table, None)
    spellings = np.array(encoding.spellings, object)[encoding.needed]
    for spelling in set(spellings) - {None}:
        is_sentinel = np.isin(table.data, np.array(sentinels_in(spelling), table.dtype))
        table.data[is_sentinel & (spellings == spelling)[table.indices]] = 0
    return table


def features_for_fit(
    X: Any, text_model: Any = None, targets: Any = None
) -> tuple[Table, Encoding | None]:
    """The features of any table, and their encoding unless the table is all plain numbers."""
    reading = Reading(text_model=text_model)
    if isinstance(X, pd.DataFrame) and not _is_numeric(X):
        X = X.infer_objects()
    if not is_table(X):
        return features_of_matrix(check_features(X, gaps=True), text_model, targets)
    if isinstance(X, pd.DataFrame) and _is_numeric(X):
        # Plain numbers are the features as they are, with no copy.
        columns = dict(enumerate((table := check_features(X, gaps=True)).T))
        if _is_plain(table, targets) and len(find_ids(list(X), columns)) in (0, len(columns)):
            refuse_named_total(X, _IN_PYTHON)
            refuse_sums(columns.values(), X.index, _IN_PYTHON)
            _tell_of_no_text(reading)
            return table, None
    table, encoding = encode_table(X, {}, reading, targets)
    return check_features(table), encoding


def _is_plain(table: Any, targets: Any) -> bool:
    sample = table[_sampled_rows(*table.shape)]
    return not (has_gaps(table) or sentinels_among_features(sample) or find_leaks(table, targets))


def features_of_matrix(
    table: Table, text_model: Any, targets: Any, names: list | None = None
) -> tuple[Table, Encoding | None]:
    """A checked matrix as it is, unless it has gaps, sentinels or a column that is a leak."""
    reading = Reading(text_model=text_model)
    if isinstance(table, np.ndarray) and not _is_plain(table, targets):
        table, encoding = encode_table(table, {}, reading, targets, names)
        return check_features(table), encoding
    _tell_of_no_text(reading)
    if isinstance(table, np.ndarray):
        return table, None
    leaks, sentinels = find_leaks(table, targets), _sentinels_of_sparse(table)
    if not (leaks or sentinels):
        return without_gaps(table, None) if has_gaps(table) else table, None
    names, kept = names or [*range(table.shape[1])], Number(NUMBER, 0.0)
    _tell_of_leaks(names, leaks, reading)
    parts: list[Part] = [
        Unused(leaks[at].value) if at in leaks else kept for at in range(len(names))
    ]
    order = [at for at in range(len(names)) if at not in leaks]
    spellings = [spelling_of_gaps(sentinels.get(at, [])) for at in range(len(names))]
    encoding = Encoding(names, parts, [0] * len(names), order, False, spellings)
    return _apply_to_sparse(encoding, table), encoding


def _sentinels_of_sparse(table: sp.csr_array) -> dict[int, list[float]]:
    """Among mostly zeros, any count lies far out. So only the well-filled columns are judged."""
    sample = table[_sampled_rows(table.shape[0], 1 + 2 * table.nnz // table.shape[0])]
    counts = np.bincount(sample.indices, minlength=table.shape[1])
    filled = np.flatnonzero(2 * counts > sample.shape[0])
    return {
        filled[at]: own for at, own in sentinels_among_features(sample[:, filled].toarray()).items()
    }


def as_numbers(X: Any) -> Any:
    """New rows for a fit on plain numbers, with any that are written as text read as numbers."""
    if not (isinstance(X, pd.DataFrame) and is_table(X)) or _is_numeric(X):
        return X
    return apply_to_frame(of_plain_numbers(column_names(X) or []), X).table


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(one.kind in "iufbc" and not isinstance(one, pd.SparseDtype) for one in frame.dtypes)


def has_gaps(table: Table) -> bool:
    values = table if isinstance(table, np.ndarray) else table.data
    return values.dtype.kind == "f" and values.size > 0 and bool(np.isnan(values.min()))


def with_new_gaps(table: Table, fitted: Table | None) -> Table:
    """New rows of plain numbers, with NaN for any sentinel that they bring and the fit lacked."""
    if not (isinstance(table, np.ndarray) and isinstance(fitted, np.ndarray)):
        return table
    if not sentinels_among_features(sample := table[_sampled_rows(*table.shape)]):
        return table
    # Beside the fitted rows, the largest values of a small batch may be ordinary.
    old, is_gap = fitted[_sampled_rows(*fitted.shape)], np.zeros(table.shape, bool)
    for at, values in sentinels_among_features(np.vstack([old, sample])).items():
        is_gap[:, at] = np.isin(table[:, at], np.setdiff1d(values, old[:, at]))
    return np.where(is_gap, np.nan, table) if is_gap.any() else table


def gaps_of(table: Table) -> sp.csr_array:
    if isinstance(table, np.ndarray):
        return sp.csr_array(np.isnan(table), dtype="f4")
    gaps = as_csr(table).astype("f4")
    gaps.data = np.isnan(gaps.data).astype("f4")
    gaps.eliminate_zeros()
    return gaps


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
