"""The names of rows, such as a frame's index, and how values find their rows by them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import (
    any_index_of,
    as_labels,
    as_pandas,
    by_index,
    only_counts,
    some_of,
)


def index_of(X: Any) -> pd.Index | None:
    """The index of X, unless it only counts the rows."""
    index = any_index_of(X)
    return None if index is None or only_counts(index) else index


def as_arrays(index: pd.Index) -> dict[str, Any]:
    """The index as arrays that can be stored, and the types that those would lose."""
    levels, types = zip(
        *map(_plain, map(index.get_level_values, range(index.nlevels))), strict=True
    )
    names = [name if isinstance(name, int | None) else str(name) for name in index.names]
    return {"levels": list(levels), "names": names, "types": list(types)}


def _plain(level: Any) -> tuple[np.ndarray, Any]:
    kind = level.dtype
    if isinstance(kind, pd.DatetimeTZDtype):
        return level.tz_convert(None).to_numpy(), {"zone": pa.timestamp("s", kind.tz).tz}
    if isinstance(kind, pd.CategoricalDtype):
        return level.codes, {"categories": as_arrays(kind.categories), "ordered": kind.ordered}
    if isinstance(kind, np.dtype):
        return np.asarray(level), None
    # As floats, long integers beside a gap would be rounded.
    values = level.to_numpy(object if level.hasnans else None)
    is_named = not isinstance(kind, pd.ArrowDtype) and str(kind) != "str"
    return values, str(kind) if is_named else None


def _typed(values: np.ndarray, kind: Any) -> pd.Index:
    if not isinstance(kind, dict):
        return pd.Index(values, dtype=kind, tupleize_cols=False)
    if "zone" in kind:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(kind["zone"])
    categories = from_arrays(**kind["categories"])
    return pd.Index(pd.Categorical.from_codes(values, categories, kind["ordered"]))


def from_arrays(levels: list[np.ndarray], names: list, types: list | None = None) -> pd.Index:
    typed = list(map(_typed, levels, types or [None] * len(levels)))
    return (
        typed[0].rename(names[0])
        if len(typed) == 1
        else pd.MultiIndex.from_arrays(typed, names=names)
    )


def with_row_ids(table: pd.DataFrame, index: pd.Index | None) -> pd.DataFrame:
    """A table whose first column is `row`, with each row's `id` beside it if the rows have ids."""
    if index is not None:
        table.insert(1, "id", index.take(table["row"]).to_flat_index())
    return table


def read_groups(groups: Any, index: pd.Index | None, n_rows: int) -> np.ndarray | None:
    """A number for each row's group. A row with a blank is a group of its own."""
    if groups is None:
        return None
    rows = pd.RangeIndex(n_rows) if index is None else index
    groups = by_index(rows, as_pandas(groups), "groups")
    if np.shape(groups) not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups must have one value for each of {n_rows} rows; got shape {np.shape(groups)}."
        )
    values = pd.DataFrame(groups).iloc[:, 0]
    codes = pd.factorize(values.mask(values.isin([""])))[0]
    return np.where(codes < 0, n_rows + np.arange(n_rows), codes)


def read_weights(weights: Any, X: Any, y: Any, n_rows: int) -> np.ndarray | None:
    """A weight for each row of X, with NaN where a Series has none. An array X follows y."""
    if weights is None:
        return None
    rows = any_index_of(X)
    rows = any_index_of(as_pandas(y)) if rows is None else rows
    weights = np.asarray(by_index(rows, as_pandas(weights), "sample_weight"), float)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight must have a value for each of {n_rows} rows; got shape {weights.shape}."
        )
    return weights


def for_an_update(y: Any, index: pd.Index | None, n_rows: int, labelled: np.ndarray) -> Any:
    """New labels in the order of the fitted rows, if both have names."""
    if not isinstance(y := as_labels(y), pd.Series | pd.DataFrame):
        return y
    index = pd.RangeIndex(n_rows) if index is None else index
    ordered = by_index(index, y)
    if len(ordered) == len(index) > len(y):
        known = index[labelled]
        if len(left_out := known[align(y.index, known).is_missing]):
            raise InputError(
                f"y leaves out the labelled rows {some_of(left_out.to_flat_index())}. Pass the "
                "old labels with the new ones; to remove a label, give its row None or NaN."
            )
    return ordered
