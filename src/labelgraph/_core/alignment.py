"""The one matcher of ids: of rows to rows, of columns to columns, and of values to classes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Alignment(NamedTuple):
    """How some ids meet the wanted ones. Which mismatch is a fault is for the caller to say."""

    # For each wanted id, its position among the ids, or -1. Repeats are paired in their order.
    positions: np.ndarray
    # For each of the ids: whether it is not wanted, whether it repeats an earlier one, and whether
    # it is wanted more than once.
    is_unknown: np.ndarray
    is_repeated: np.ndarray
    is_shared: np.ndarray

    @property
    def is_missing(self) -> np.ndarray:
        """For each wanted id, whether it was not found."""
        return self.positions < 0


def align(ids: Any, wanted: Any) -> Alignment:
    """Find each wanted id among some others, so that `values[positions]` is in the wanted order.

    Either may be a list, an array, a Series, an Index, or a frame whose columns together make an
    id. Ids match only if they are equal: 1 is not "1".
    """
    ids, wanted = _as_index(ids), _as_index(wanted)
    if ids.nlevels != wanted.nlevels:
        ids, wanted = ids.to_flat_index(), wanted.to_flat_index()
    distinct = ids if ids.is_unique else ids.unique()
    positions = codes = distinct.get_indexer(wanted)
    own = np.arange(len(ids)) if ids.is_unique else distinct.get_indexer(ids)
    times_wanted = np.bincount(codes[codes >= 0], minlength=len(distinct))[own]
    if not ids.is_unique or (times_wanted > 1).any():
        positions = _numbered(own).get_indexer(_numbered(codes))
    return Alignment(positions, times_wanted == 0, ids.duplicated(), times_wanted > 1)


def _as_index(ids: Any) -> pd.Index:
    if isinstance(ids, pd.DataFrame):
        return pd.MultiIndex.from_frame(ids)
    if isinstance(ids, pd.Index):
        return ids
    return pd.Index(ids, dtype=object if isinstance(ids, list) else None, tupleize_cols=False)


def _numbered(codes: np.ndarray) -> pd.Index:
    """Each code with the count of its earlier repeats, which makes it unique."""
    return pd.MultiIndex.from_arrays([codes, pd.Series(codes).groupby(codes).cumcount()])
