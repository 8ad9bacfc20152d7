"""The names of the fitted rows: a frame's index, or a network's ids."""

from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, by_index_of


def index_of(X: Any) -> pd.Index | None:
    """The index of a frame, unless it only counts the rows."""
    if not isinstance(X, pd.DataFrame | pd.Series):
        return None
    counts = X.index.name is None and X.index.equals(pd.RangeIndex(len(X)))
    return None if counts else X.index


def as_arrays(index: pd.Index) -> dict[str, Any]:
    """The index in a form that can be stored. Values of unusual types become text."""
    levels = []
    for level in map(index.get_level_values, range(index.nlevels)):
        values = np.asarray(level)
        if values.dtype == object and not all(isinstance(one, str | int) for one in values):
            values = np.array([str(one) for one in values], object)
        levels.append(values)
    names = [name if isinstance(name, int | None) else str(name) for name in index.names]
    return {"levels": levels, "names": names}


def from_arrays(levels: list[np.ndarray], names: list) -> pd.Index:
    if len(levels) == 1:
        return pd.Index(levels[0], name=names[0])
    return pd.MultiIndex.from_arrays(levels, names=names)


def read_groups(groups: Any, index: pd.Index | None, n_rows: int) -> np.ndarray | None:
    """A number for each row's group. A row with a blank is a group of its own."""
    if groups is None:
        return None
    rows = pd.DataFrame(index=pd.RangeIndex(n_rows) if index is None else index)
    groups = as_pandas(groups) if index is None else by_index_of(rows, groups, "groups")
    if np.shape(groups) not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"groups must have one value for each of {n_rows} rows; got shape {np.shape(groups)}."
        )
    values = pd.DataFrame(groups).iloc[:, 0]
    codes = pd.factorize(values.mask(values.isin([""])))[0]
    return np.where(codes < 0, n_rows + np.arange(n_rows), codes)
