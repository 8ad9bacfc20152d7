"""Rows as coordinates, perhaps on their principal axes. Sparse rows are never made dense."""

from collections.abc import Callable

import numpy as np
from sklearn.utils.extmath import row_norms

from labelgraph._core.blocks import each_block
from labelgraph._core.products import leading_axes, product
from labelgraph._core.samples import fixed_sample
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric, to_length_one
from labelgraph.graph.outliers import bulk_radius, tamed

# Scales and axes are found on a sample of about this many values. More hardly move them.
_SAMPLE_VALUES = 2_500_000
# The bounds on that sample's rows.
_LEAST_ROWS, _SAMPLE_ROWS = 4000, 20_000
# Neighbours stay meaningful, and quick to find, in up to about this many dimensions. Class means
# and the features of a network need no more, unless the classes are many.
FEW_AXES = 32
# Kernels see at most so many. Twice as many gained nothing on images and embeddings.
MOST_AXES = 128
# With fewer columns than this, a row's length says too much about it to be discarded.
MANY_COLUMNS = 16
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


def in_float32(metric: Metric, table: Table) -> Callable[[slice | np.ndarray], Table]:
    """What gives the `coordinates` of some rows in float32. Dense ones are computed in it too."""

    def rounded(rows: slice | np.ndarray) -> Table:
        return coordinates(metric, table[rows]).astype("f4")

    if metric.center is None or not isinstance(table, np.ndarray):
        return rounded
    narrowed = metric.narrowing()

    def computed(rows: slice | np.ndarray) -> Table:
        with np.errstate(over="ignore", invalid="ignore"):
            points = narrowed(table[rows])
        # A wild value may have overflowed.
        return points if np.abs(points).max() <= _FARTHEST else rounded(rows)

    return computed


def dense(rows: Table) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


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
    axes /= np.sqrt(product(rows, axes).var(axis=0).sum()) or 1
    return Metric(metric.kind, metric.scale, center, axes)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Give rows of many columns the length 1, in place. Then only their direction counts.

    Of rows with few columns only the wild ones are shortened, so that they swamp no neighbour.
    """
    if rows.shape[1] >= MANY_COLUMNS:
        each_block(lambda part: to_length_one(rows[part]), len(rows))
    else:
        lengths = row_norms(rows)
        is_wild = lengths > (radius := bulk_radius(lengths))
        rows[is_wild] *= radius / lengths[is_wild, None]
    return rows
