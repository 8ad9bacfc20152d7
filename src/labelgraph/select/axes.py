"""Rows as coordinates, perhaps on their principal axes. Sparse rows are never made dense."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from labelgraph._core.samples import fixed_sample
from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.outliers import bulk_radius, tamed

# Scales and axes are found on a sample of about this many values. More hardly move them.
_SAMPLE_VALUES = 2_500_000
# The bounds on that sample's rows.
_LEAST_ROWS, _SAMPLE_ROWS = 4000, 20_000
# Spare directions in the search for axes, as Halko, Martinsson and Tropp (2011) advise.
_SPARE = 10
# Its passes over the sample. They advise a few.
_PASSES = 3
# With fewer columns than this, a row's length says too much about it to be discarded.
MANY_COLUMNS = 16
# Rows to work on at a time: few enough for the cache.
_BLOCK_ROWS = 2048
# No coordinate is larger, so that the squares of wild values stay finite in float32.
_FARTHEST = 1e6


def sample_of(table: Table) -> Table:
    """The rows on which scales and axes are found, free of wild values."""
    n_rows = table.shape[0]
    count = min(_SAMPLE_ROWS, max(_LEAST_ROWS, _SAMPLE_VALUES * n_rows // max(1, table.size)))
    if n_rows > count:
        table = table[fixed_sample(n_rows, count)]
    return tamed(table)


def coordinates(metric: Metric, table: Table) -> Table:
    """The rows under a metric, in float64. They are dense if it has a centre."""
    space = metric.space(table)
    if metric.center is None:
        return space.read(space.ids())
    rows = space.read_dense(space.ids())
    if metric.axes is None:
        rows -= metric.center
    return np.clip(rows, -_FARTHEST, _FARTHEST, out=rows)


def dense(rows: Table) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def leading_axes(rows: Table, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and at most `count` axes of the most variance, by subspace iteration."""
    center = np.asarray(rows.mean(axis=0, dtype=float))
    # Sparse rows are centred only in their products.
    rows, shift = (rows - center, 0 * center) if isinstance(rows, np.ndarray) else (rows, center)
    width = min(count + _SPARE, *rows.shape)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], width))
    for _ in range(_PASSES):
        basis = scipy.linalg.qr(rows.T @ (rows @ basis - shift @ basis), mode="economic")[0]
    scores = rows @ basis - shift @ basis
    return center, basis @ scipy.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :count]


def on_axes(
    metric: Metric, sample: Table, count: int | None, axes: np.ndarray | None = None
) -> Metric:
    """A metric with no axes, centred, at a total variance of 1, and on at most `count` axes."""
    rows = coordinates(Metric(metric.kind, metric.scale), sample)
    if count is None:
        rows = dense(rows)
        spread = np.sqrt(rows.var(axis=0).sum()) or 1
        return Metric(metric.kind, metric.scale / spread, rows.mean(axis=0) / spread)
    if axes is None:
        axes = leading_axes(rows, count)[1]
    center, axes = np.asarray(rows.mean(axis=0)), axes[:, :count].astype(float)
    axes /= np.sqrt((rows @ axes).var(axis=0).sum()) or 1
    return Metric(metric.kind, metric.scale, center, axes)


def by_blocks(
    work: Callable[[slice], np.ndarray], n_rows: int, dtype: type = np.float32
) -> np.ndarray:
    """The results of `work` on each block of rows, stacked."""
    first, *others = chunks(n_rows, _BLOCK_ROWS)
    start = work(first)
    result: np.ndarray = np.empty((n_rows, start.shape[1]), dtype)
    result[first] = start
    for _ in parallel_map(lambda part: np.copyto(result[part], work(part)), others):
        pass
    return result


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Give rows of many columns the length 1, in place. Then only their direction counts.

    Of rows with few columns only the wild ones are shortened, so that they swamp no neighbour.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if rows.shape[1] >= MANY_COLUMNS:
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
    else:
        is_wild = lengths > (radius := bulk_radius(lengths))
        rows[is_wild] *= radius / lengths[is_wild, None]
    return rows
