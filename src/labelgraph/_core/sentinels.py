"""Finds the numbers, such as -9999, that stand for gaps: they repeat, and lie far from the rest."""

from collections import defaultdict

import numpy as np

from labelgraph._core.samples import fixed_sample

# A sentinel is larger than the other values by this many times their range. The 99,999 at which
# the census caps capital gains is a true value, and is up to 5 ranges away.
_FAR = 10
# A value stands clear of the others at this share of their range. That is enough for a whole
# negative number among quantities that have no sign, and for a sentinel of another column.
_CLEAR = 0.25
# A column with fewer values than this may be a scale that starts below 0.
_MANY_VALUES = 10
# A column may have this many sentinels, whose sizes are within this factor, as 997 and 999 are.
_MOST_SENTINELS, _LIKE_SIZE = 3, 1.5
# The largest values of a long tail are seldom equal on so many rows.
_LEAST_ROWS = 3
# Sentinels are sought among so many values, which takes a hundredth of a second, and so many rows.
_SAMPLED_VALUES, _LEAST_SAMPLED_ROWS = 2**19, 200


def sampled_rows(n_rows: int, n_columns: int) -> np.ndarray:
    """The rows of a table among which to seek its sentinels."""
    return fixed_sample(n_rows, max(_SAMPLED_VALUES // n_columns, _LEAST_SAMPLED_ROWS))


def find_sentinels(values: np.ndarray) -> dict[int, list[float]]:
    """The sentinels of each column that has any. `values` has a row each, with NaN for a gap."""
    values = np.asarray(values, float)
    claims = defaultdict(list)
    for at in np.flatnonzero(_have_far_values(values) | _have_one_negative_value(values)):
        for value in _suspects(values[:, at]):
            claims[value].append(at)
    sentinels = []
    for value, columns in claims.items():
        is_value = values == value
        # The 255 of a pixel at the border is an ordinary value of most other pixels.
        is_mostly_far = 2 * is_value[:, _have_clear(values, value)].sum() > is_value.sum()
        if is_mostly_far and is_value[:, columns].any(axis=1).sum() >= _LEAST_ROWS:
            sentinels.append(value)
    found = defaultdict(list)
    others = np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values
    for value in sorted(sentinels):
        # Also a column that lacks it here, since other rows of that column may have it.
        for at in np.flatnonzero(_have_clear(others, value)):
            found[int(at)].append(value)
    return dict(found)


def sentinels_among_features(values: np.ndarray) -> dict[int, list[float]]:
    """A row that has nothing else is an outlier, and must not pass for a typical row with gaps."""
    is_flat = ((values == values[:, :1]) & (values != 0)).all(axis=1) & (values.shape[1] > 2)
    return {} if is_flat.all() else find_sentinels(values[~is_flat])


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def _have_clear(values: np.ndarray, value: float) -> np.ndarray:
    """The columns whose other values all keep their distance from this one."""
    low, high = _extremes(np.where(values == value, np.nan, values))
    return np.maximum(low - value, value - high) > _CLEAR * (high - low)


def _are_largest(values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return sizes >= np.fmax.reduce(sizes, axis=0) / _LIKE_SIZE


def _have_far_values(values: np.ndarray) -> np.ndarray:
    low, high = _extremes(np.where(_are_largest(values), np.nan, values))
    distance = np.fmax.reduce(np.abs(values), axis=0) - np.maximum(-low, high)
    return (low < high) & (distance > _FAR * (high - low))


def _have_one_negative_value(values: np.ndarray) -> np.ndarray:
    least = np.fmin.reduce(values, axis=0)
    are_negative = (least < 0) & (least % 1 == 0)
    low, high = _extremes(np.where(values == least, np.nan, values)[:, are_negative])
    are_negative[are_negative] = (low >= 0) & (low - least[are_negative] > _CLEAR * (high - low))
    return are_negative


def _suspects(column: np.ndarray) -> list[float]:
    distinct = np.unique(column[~np.isnan(column)])
    if _have_far_values(distinct[:, None])[0]:
        largest = distinct[_are_largest(distinct)]
        return largest.tolist() if len(largest) <= _MOST_SENTINELS else []
    return distinct[:1].tolist() if len(distinct) > _MANY_VALUES else []
