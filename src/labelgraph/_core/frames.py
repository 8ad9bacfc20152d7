"""The one place where a frame or a column of any library is read, and matched to others by name."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError

# Enough names to show a pattern, such as lost leading zeros.
_NAMES_SHOWN = 3
# Values for more than this share of the first rows are more likely all of them, less a few that
# were lost: to a header, say, which shifts the rest.
_MOST_FIRST_ROWS = 0.9


def as_pandas(data: Any) -> Any:
    """A frame as a DataFrame and a column as a Series, with nulls as gaps. The rest is kept."""
    if isinstance(data, np.ndarray):
        return pd.DataFrame(np.asarray(data)) if data.dtype.names and data.ndim == 1 else data
    if isinstance(data, pd.DataFrame | pd.Series):
        return _without_string_views(data)
    if data is None or isinstance(data, list | tuple):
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


def as_labels(y: Any) -> Any:
    """As `as_pandas`, and a dict from each row's id to its label as a Series."""
    if not isinstance(y, Mapping):
        return as_pandas(y)
    labels = pd.Series(dict(y), dtype=object).infer_objects()
    labels = labels.sort_index() if is_shuffled_count(labels.index) else labels
    # Unlike pandas' default index, the keys 0, 1, 2 of a dict are surely meant as names.
    return labels.rename_axis("id") if only_counts(labels.index) else labels


def _without_string_views(data: Any) -> Any:
    """pandas holds this type of Arrow's, but can do nothing with it."""
    view = pd.ArrowDtype(pa.string_view())
    if isinstance(data, pd.DataFrame):
        if view not in {*data.dtypes}:
            return data
        return pd.concat([_without_string_views(column) for _, column in data.items()], axis=1)
    if isinstance(data.dtype, pd.ArrowDtype) and data.dtype == view:
        return pd.Series(pa.array(data.array).to_pylist(), data.index, object, data.name)
    return data


def _with_signed_codes(data: Any) -> Any:
    """polars numbers its categories without a sign, which pyarrow converts only from version 23."""
    if isinstance(data, pa.RecordBatch | pa.Table):
        columns = list(map(_with_signed_codes, data.columns))
        return data.from_arrays(columns, data.schema.names, metadata=data.schema.metadata)
    kind = data.type
    if pa.types.is_dictionary(kind) and pa.types.is_unsigned_integer(kind.index_type):
        return data.cast(pa.dictionary(pa.int64(), kind.value_type, kind.ordered))
    return data


def some_of(ids: Any, most: int = _NAMES_SHOWN) -> str:
    """The first few of some names or ids, for a message."""
    distinct = pd.unique(pd.Series(ids)).tolist()
    more = f" and {count:,} more" if (count := len(distinct) - most) > 0 else ""
    return ", ".join(map(repr, distinct[:most])) + more


def counted(count: Any, one: str, several: str | None = None) -> str:
    """A count with its noun, for a message: "1 row", or "2,000 rows"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def as_name(name: Any) -> Any:
    """A column's name as text or a whole number, which a model's file can hold."""
    return int(name) if isinstance(name, int | np.integer) else str(name)


def column_names(X: Any) -> list | None:
    """A frame's names, or None for data that has none."""
    return list(map(as_name, X.columns)) if isinstance(X, pd.DataFrame) else None


def in_order_of_names(values: Any, names: list | None, what: str) -> Any:
    """A parameter that has a value for each name, such as each class, in the order of the names.

    A Series whose index only counts its values is matched by position, unless it counts the names.
    """
    if names is None or not isinstance(values, pd.Series | Mapping):
        return values
    if isinstance(values, pd.Series):
        if only_counts(values.index) and set(values.index) != set(names):
            return values
        values = values.to_dict()
    if set(values) != set(names):
        raise InputError(
            f"{what} must name exactly {some_of(names)}; it names {some_of(list(values))}. Give "
            "one value for each of the first, and no others."
        )
    return [values[name] for name in names]


def only_counts(index: pd.Index) -> bool:
    """Whether an index is pandas' default one, which may or may not be meant as names."""
    return index.names == [None] and index.equals(pd.RangeIndex(len(index)))


def is_shuffled_count(index: pd.Index) -> bool:
    """Whether an index has the numbers from 0 on, out of order."""
    if index.dtype.kind not in "iuf" or index.is_monotonic_increasing:
        return False
    return index.sort_values().equals(pd.RangeIndex(len(index)))


def any_index_of(X: Any) -> pd.Index | None:
    """The index of a frame, of an AnnData object, or of what `TableEncoder` made of a frame."""
    X = X.obs if hasattr(X, "obsm") else X
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else getattr(X, "row_index", None)


def by_index_of(X: Any, values: Any, what: str = "y") -> Any:
    """Values that belong to the rows of X, in the order of X, if both have an index."""
    return by_index(any_index_of(X), as_labels(values), what)


def by_index(rows: pd.Index | None, values: Any, what: str = "y") -> Any:
    """Values in the order of some rows. Those that a Series leaves out get a blank.

    Only values that have no names keep their positions.
    """
    if rows is None or not isinstance(values, pd.DataFrame | pd.Series):
        return values
    own = values.index
    if rows.equals(own):
        return values
    is_as_long = len(own) == len(rows)
    if only_counts(own) and not (is_as_long and is_shuffled_count(rows)):
        # As of `y.head()`, whose rows are the same by index and by position.
        is_head = len(own) <= _MOST_FIRST_ROWS * len(rows) and rows[: len(own)].equals(own)
        return with_blanks(values, rows) if is_head else values
    by_position = f" If {what} is in the order of the rows, pass {what}.to_numpy()."
    by_position = by_position if is_as_long else ""
    found = align(own, rows)
    if found.is_unknown.any() and align(rows, own).is_unknown.any():
        raise InputError(
            f"The index of {what} has {some_of(own[found.is_unknown].to_flat_index())}, but that "
            f"of X does not: it has ids such as {some_of(rows[:1].to_flat_index())}. Give both "
            f"the same ids.{by_position}"
        )
    for name, index in (("X", rows), (what, own)):
        if index.has_duplicates:
            raise InputError(
                f"X and {what} have different indexes, and cannot be matched, since that of "
                f"{name} repeats {some_of(index[index.duplicated()].to_flat_index())}. Give each "
                f"row an id of its own.{by_position}"
            )
    if is_as_long and (only_counts(own) or only_counts(rows)):
        raise InputError(
            f"X and {what} have the same index in different orders. One of them is pandas' "
            "default 0, 1, 2, ..., so it is unclear whether to match the rows by index or by "
            f"position. To match them by index, pass {what}.reindex(X.index).{by_position}"
        )
    return with_blanks(values, rows)


def with_blanks(values: Any, rows: pd.Index) -> Any:
    """`values.reindex(rows)`, without turning integers into floats for the sake of the blanks."""
    is_typed = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
    return (values if is_typed or len(values) >= len(rows) else values.astype(object)).reindex(rows)
