"""Finds wild values, such as 10⁹ or a sentinel, so that they set no centre, scale or axis.

A value is wild if a wide gap parts it from the bulk. A heavy tail has no such gap, and is kept.
"""

import numpy as np
from sklearn.utils.extmath import row_norms

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.space import Space

# A wild value is this many times as far from the centre as the farthest of the bulk. It was not
# tuned: even a tail as heavy as Cauchy's ends in such a gap only one time in ten.
_GAP = 10
# Values to sort at a time: few enough for the cache.
_BLOCK_VALUES = 2**16


def bulk_radius(distances: np.ndarray) -> np.ndarray:
    """The largest distance that is not wild, along the last axis. The bulk is at least half."""
    ordered, count = np.sort(distances, axis=-1), distances.shape[-1]
    start = (count - 1) // 2
    upper = ordered[..., start:]
    ends_bulk = np.ones(upper.shape, bool)
    ends_bulk[..., :-1] = upper[..., 1:] / _GAP > upper[..., :-1]
    # Values that are mostly equal show their spread only once enough of them differ.
    n_equal = np.count_nonzero(ordered == 0, axis=-1, keepdims=True)
    ends_bulk[..., :-1] &= np.arange(start + 1, count) >= n_equal + np.sqrt(count)
    return np.take_along_axis(upper, ends_bulk.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]


def bulk_mean(squared: np.ndarray) -> float:
    """The mean of those squared distances that are not wild."""
    distances = np.sqrt(squared)
    return float(squared[distances <= bulk_radius(distances.ravel())].mean())


def in_the_bulk(rows: Table) -> np.ndarray:
    """Marks the rows that are not wild as a whole. Copies count once, so they may be most rows."""
    distinct = np.unique(Space.of(rows).keys(), return_index=True)[1]
    if isinstance(rows, np.ndarray):

        def squares(columns: slice) -> np.ndarray:
            gaps = _from_the_medians(rows[:, columns], distinct)[1]
            return np.einsum("ij,ij->j", gaps, gaps)

        distances = np.sqrt(sum(parallel_map(squares, _runs_of_columns(rows))))
    else:
        distances = row_norms(rows.astype(float))
    return distances <= bulk_radius(distances[distinct])


def tamed(rows: Table) -> Table:
    """Without the wild rows, and with each wild cell of a dense table at its column's median.

    A cell can be wild in a row that is not, if other columns are in larger units.
    """
    is_kept = in_the_bulk(rows)
    rows = rows if is_kept.all() else rows[is_kept]
    if not isinstance(rows, np.ndarray):
        return rows

    result = np.array(rows)

    def tame(columns: slice) -> None:
        medians, distances = _from_the_medians(run := result[:, columns], slice(None))
        if (is_wild := distances > bulk_radius(distances)[:, None]).any():
            np.copyto(run, medians.astype(run.dtype), where=is_wild.T)

    list(parallel_map(tame, _runs_of_columns(rows)))
    return result


def _runs_of_columns(rows: np.ndarray) -> list[slice]:
    return chunks(rows.shape[1], 1 + _BLOCK_VALUES // len(rows))


def _from_the_medians(rows: np.ndarray, counted: np.ndarray | slice) -> tuple[np.ndarray, ...]:
    """The columns' lower medians over the `counted` rows, and a line of distances for each."""
    lines = np.ascontiguousarray(rows.T, float)
    ordered = np.sort(np.ascontiguousarray(lines[:, counted]))
    medians = ordered[:, (ordered.shape[1] - 1) // 2]
    return medians, np.abs(lines - medians[:, None])
