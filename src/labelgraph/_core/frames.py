"""The one place where a frame or a column of any library is read, and matched to others by name."""

import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from labelgraph._core.exceptions import InputError

# Enough names to show a pattern, such as lost leading zeros.
_NAMES_SHOWN = 3


def as_pandas(data: Any) -> Any:
    """A frame as a DataFrame and a column as a Series, with nulls as gaps. The rest is kept."""
    if isinstance(data, np.ndarray):
        return pd.DataFrame(np.asarray(data)) if data.dtype.names and data.ndim == 1 else data
    if data is None or isinstance(data, pd.DataFrame | pd.Series | list | tuple):
        return data
    if not isinstance(data, pa.Array | pa.ChunkedArray | pa.RecordBatch | pa.Table):
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            wrapped = wrapped.collect()
        if not isinstance(wrapped, nw.DataFrame | nw.Series):
            return data
        data = wrapped.to_arrow()
    # As floats, long integers beside a null would be rounded.
    return _with_signed_codes(data).to_pandas(integer_object_nulls=True, date_as_object=False)


def _with_signed_codes(data: Any) -> Any:
    """polars numbers its categories without a sign, which pyarrow converts only from version 23."""
    if isinstance(data, pa.RecordBatch | pa.Table):
        columns = list(map(_with_signed_codes, data.columns))
        return data.from_arrays(columns, data.schema.names, metadata=data.schema.metadata)
    kind = data.type
    if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
        return data.cast(pa.dictionary(pa.int64(), kind.value_type, kind.ordered))
    return data


def some_of(ids: Any) -> str:
    """The first few of some names or ids, for a message."""
    distinct = pd.unique(pd.Series(ids)).tolist()
    more = f" and {count:,} more" if (count := len(distinct) - _NAMES_SHOWN) > 0 else ""
    return ", ".join(map(repr, distinct[:_NAMES_SHOWN])) + more


def as_name(name: Any) -> Any:
    """A column's name as text or a whole number, which a model's file can hold."""
    return int(name) if isinstance(name, int | np.integer) else str(name)


def column_names(X: Any) -> list | None:
    """A frame's names, or None for data that has none."""
    return list(map(as_name, X.columns)) if isinstance(X, pd.DataFrame) else None


def find_names(own: list, wanted: list) -> np.ndarray:
    """Where each wanted name is among some others, or -1. Repeated names count in their order."""
    places: dict[Any, deque[int]] = defaultdict(deque)
    for at, name in enumerate(own):
        places[name].append(at)
    return np.array([places[name].popleft() if places[name] else -1 for name in wanted], int)


def in_order_of_names(values: Any, names: list | None, what: str) -> Any:
    """A parameter that has a value for each name, such as each class, in the order of the names.

    A Series whose index only counts its values is matched by position, unless it counts the names.
    """
    if names is None or not isinstance(values, pd.Series | Mapping):
        return values
    if isinstance(values, pd.Series):
        if _counts_rows(values.index) and set(values.index) != set(names):
            return values
        values = values.to_dict()
    if set(values) != set(names):
        raise InputError(
            f"{what} must name exactly {some_of(names)}; it names {some_of(list(values))}."
        )
    return [values[name] for name in names]


def _counts_rows(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def by_index_of(X: Any, values: Any, what: str = "y") -> Any:
    """Values that belong to the rows of X, in the order of X, if both have an index.

    Rows that `values` leaves out get a blank. An index that only counts the rows may not be meant
    as names, and a repeated one cannot be matched: both keep their positions, with a warning.
    """
    X, values = X.obs if hasattr(X, "obsm") else X, as_pandas(values)
    if not all(isinstance(one, pd.DataFrame | pd.Series) for one in (X, values)):
        return values
    rows, own = X.index, values.index
    if rows.equals(own):
        return values
    shared = own.to_flat_index().isin(rows.to_flat_index())
    is_counted = _counts_rows(own) or (_counts_rows(rows) and len(own) == len(rows))
    covered = shared.all() or shared.sum() == len(rows)
    if covered and own.is_unique and rows.is_unique and not is_counted:
        return (values.astype(object) if len(own) < len(rows) else values).reindex(rows)
    if len(own) != len(rows):
        if not is_counted and not shared.all():
            raise InputError(
                f"X and {what} differ in length, and the index of {what} has "
                f"{some_of(own[~shared].to_flat_index())}, but that of X does not."
            )
    elif shared.all() or not is_counted:
        warnings.warn(
            f"X and {what} have different indexes, and are matched by position. To match them by "
            f"index, pass {what}.reindex(X.index); if position is meant, pass {what}.to_numpy().",
            stacklevel=5,
        )
    return values
