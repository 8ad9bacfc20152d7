"""The names of the fitted rows: a frame's index, or a network's ids."""

from typing import Any

import numpy as np
import pandas as pd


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
