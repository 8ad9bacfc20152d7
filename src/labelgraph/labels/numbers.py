"""Reads a user's numeric targets, once: one column or many, with NaN for what is unknown."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError, UnclearBlankError
from labelgraph._core.frames import as_name, column_names
from labelgraph._core.lazy import Lazy
from labelgraph._core.sentinels import find_sentinels
from labelgraph._core.validation import check_values
from labelgraph.labels.classes import Labels, as_array_or_pandas
from labelgraph.labels.spellings import AUTO, markers_in, seeks_blanks

# Shares that were written with three decimals miss 1 by less than this.
_SHARES_SLACK = 5e-3


class Pattern(NamedTuple):
    """Columns that are known on the same rows, which count among the rows that have any value."""

    rows: np.ndarray
    columns: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        return values[np.ix_(self.rows, self.columns)]


@dataclass(eq=False)
class KnownValues(Lazy):
    """Row `rows[t]` has `values[t]`, of which some may be NaN. `is_flat` if y had one dimension."""

    n_rows: int
    rows: np.ndarray
    values: np.ndarray
    names: list | None
    is_flat: bool
    # Rows with the same number are always held out together.
    groups: np.ndarray | None = None

    def as_labels(self) -> Labels:
        """One class, on the rows that have any value."""
        codes = np.full(self.n_rows, -1, np.int32)
        codes[self.rows] = 0
        return Labels(np.zeros(1), codes, self.groups)

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def center(self) -> np.ndarray:
        return np.nanmean(self.values, axis=0)

    @cached_property
    def spread(self) -> np.ndarray:
        gaps = self.values - self.center
        # Scaled before it is squared, so that tiny values do not underflow.
        largest = np.nanmax(np.abs(gaps), axis=0)
        return largest * np.nanstd(gaps / np.where(largest > 0, largest, 1), axis=0)

    @cached_property
    def standardized(self) -> np.ndarray:
        """Each column at mean 0 and variance 1, with 0 for what is unknown."""
        unit = np.where(self.spread > 0, self.spread, 1)
        return np.where(self.known, (self.values - self.center) / unit, 0)

    @cached_property
    def patterns(self) -> list[Pattern]:
        columns: dict[bytes, list[int]] = {}
        for column, known in enumerate(self.known.T):
            columns.setdefault(known.tobytes(), []).append(column)
        return [
            Pattern(np.flatnonzero(self.known[:, own[0]]), np.array(own))
            for own in columns.values()
        ]

    @cached_property
    def are_shares(self) -> bool:
        """Whether each row is a distribution over the columns, as soft labels are."""
        misses = np.abs(self.values.sum(axis=1) - 1)
        return bool(self.values.min() >= 0 and misses.max() < _SHARES_SLACK)

    @cached_property
    def are_tags(self) -> np.ndarray:
        """Which columns hold only 0 and 1."""
        return (np.isin(self.values, (0, 1)) | ~self.known).all(axis=0)

    @property
    def are_alike(self) -> bool:
        """Whether there are several columns, and all are chances: tags or shares."""
        return self.values.shape[1] > 1 and (self.are_shares or bool(self.are_tags.all()))

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's least and largest possible value. Chances, counts and amounts have some.

        A column with no negative value is of counts if all are whole, and of amounts if some are 0.
        """
        least = np.nanmin(self.values, axis=0)
        are_whole = ~(self.values % 1 > 0).any(axis=0)
        has_floor = (least == 0) | (least > 0) & (are_whole | self.are_shares)
        return np.where(has_floor, 0, -np.inf), np.where(self.are_tags | self.are_shares, 1, np.inf)

    def restored(self, standardized: np.ndarray) -> np.ndarray:
        """Predictions in the user's units, within their bounds. Shares sum to 1."""
        values = standardized * self.spread + self.center
        if self.are_shares:
            values = np.maximum(values, np.finfo(float).tiny)
            return values / values.sum(axis=1, keepdims=True)
        return np.clip(values, *self.bounds)

    def shaped(self, values: np.ndarray) -> np.ndarray:
        """An array whose last axis is the columns, without that axis if y had none."""
        return values[..., 0] if self.is_flat else values


def _as_numbers(column: pd.Series, what: str) -> np.ndarray:
    if column.dtype.kind == "c":
        raise InputError("Complex data not supported in y. Give real numbers.")
    if column.dtype.kind in "mM":
        raise InputError(f"{what} holds times. Give them as numbers, such as days since a start.")
    if column.dtype.kind not in "fiub":
        cells = column.astype(object)
        cells = cells.where(cells.notna() & (cells.astype(str).str.strip() != ""), np.nan)
        column = pd.to_numeric(cells, errors="coerce")
        if len(bad := np.flatnonzero(column.isna() & cells.notna())):
            raise InputError(
                f"{what} holds {cells.iloc[bad[0]]!r} at row {bad[0]}, which is not a number.",
                "Mark an unknown value with NaN. For classes, use GraphClassifier.",
                flags="Leave an unknown value empty. For classes, leave out --method.",
            )
    return column.to_numpy(dtype=float, na_value=np.nan)


def numeric_columns(y: Any) -> tuple[np.ndarray, list | None, bool]:
    """y as a matrix with NaN for blanks, its columns' names, and whether it had one dimension."""
    if y is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None. Give a value for each row, "
            "with NaN where it is unknown."
        )
    y = as_array_or_pandas(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise InputError(f"y must be one column of numbers, or several; got shape {y.shape}.")
    names, frame = column_names(y), pd.DataFrame(y)
    if isinstance(y, pd.Series) and y.name is not None:
        names = [as_name(y.name)]
    limits.refuse_above(limits.MAX_SCORES, frame.size, "values (rows × columns of y)")
    values = np.empty(frame.shape)
    for at in range(frame.shape[1]):
        values[:, at] = _as_numbers(frame.iloc[:, at], _named(names, at, y.ndim == 1))
    check_values(np.where(np.isnan(values), 0, values), "y", names)
    return values, names, y.ndim == 1


def _named(names: list | None, column: int, is_flat: bool) -> str:
    if names is None:
        return "y" if is_flat else f"Column {column} of y"
    return f"The target {names[column]!r}"


def without_markers(values: np.ndarray, unlabeled: Any) -> np.ndarray:
    """The values, with NaN for each marker that the user has named."""
    if seeks_blanks(unlabeled):
        return values
    markers = [one for one in markers_in(unlabeled) if not pd.isna(one)]
    if not all(isinstance(one, Real) for one in markers):
        raise InputError(f"unlabeled must be a number, a list of them or None; got {unlabeled!r}.")
    return np.where(np.isin(values, markers), np.nan, values)


def _refuse_sentinels(values: np.ndarray) -> None:
    for at, sentinels in find_sentinels(values).items():
        for value in sentinels:
            if count := np.count_nonzero(values[:, at] == value):
                shown = int(value) if value.is_integer() else value
                cause = f"{count:,} rows have the value {shown}, which is far from all others."
                raise UnclearBlankError(cause, shown, otherwise="true value")


def read_values(y: Any, n_rows: int, unlabeled: Any = AUTO) -> KnownValues:
    """The targets of a fit."""
    values, names, is_flat = numeric_columns(y)
    values = without_markers(values, unlabeled)
    if len(values) != n_rows:
        raise InputError(
            f"X and y differ in length: X has {n_rows} rows, y has {len(values)}. Give a value "
            "for each row, with NaN where it is unknown."
        )
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    if counts.min() < 2:
        raise InputError(
            f"{_named(names, int(counts.argmin()), is_flat)} is known for "
            f"{'only 1 sample' if counts.min() else 'no row'}. Give its value for at least 2 rows."
        )
    rows = np.flatnonzero(known.any(axis=1))
    if seeks_blanks(unlabeled):
        _refuse_sentinels(values[rows])
    return KnownValues(n_rows, rows, values[rows], names, is_flat)
