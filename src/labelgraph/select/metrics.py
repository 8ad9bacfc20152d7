"""The metrics under which a table's rows can be compared. Each is found on a sample of the rows."""

import numpy as np
import scipy.sparse as sp

from labelgraph._core.products import leading_axes, product
from labelgraph._core.validation import Table
from labelgraph.graph.metric import CountMetric, Metric, log_counts
from labelgraph.graph.space import Space
from labelgraph.select.axes import FEW_AXES, coordinates, dense
from labelgraph.select.kinds import COSINE, STANDARDIZED

# Counts are compared on as many columns as scanpy's tutorials keep.
_DISPERSED_COLUMNS = 2000
# The axes of those columns. On cells, 25 did better than scanpy's 50.
_COUNT_AXES = 25
# It is added to means and variances, so that a column that is seen in a few rows is not blown up.
_RARE = 0.01


def plain_metric(view: str, sample: Table) -> Metric:
    """That of the view `raw`, `standardized` or `cosine`, which only rescale."""
    space = Space.of(sample)
    scale = space.standardized().scale if view == STANDARDIZED else space.scale
    return Metric("cosine" if view == COSINE else "euclidean", scale)


def counts_metric(sample: Table) -> Metric:
    """The usual steps for the counts of single cells, which suit other counts too.

    Rows are scaled to one total, and logarithms are taken. The most dispersed columns are
    standardised, and rows are compared by their directions on the leading axes of those.
    """
    rows = sample.astype(float)
    sums = rows.sum(axis=1)
    total = float(np.median(sums[sums > 0]))
    rows = log_counts(rows, total)
    mean = rows.mean(axis=0)
    variance = np.maximum((rows * rows).mean(axis=0) - mean**2, 0)
    kept = np.sort(np.argsort(-variance / (mean + _RARE), kind="stable")[:_DISPERSED_COLUMNS])
    scale, axes = 1 / np.sqrt(variance + _RARE), np.zeros((len(mean), _COUNT_AXES))
    _, axes[kept] = leading_axes(rows[:, kept] @ sp.diags_array(scale[kept]), _COUNT_AXES)
    return CountMetric("cosine", scale, mean, axes, total)


def words_metric(sample: Table) -> Metric:
    """A row with many words is no different in kind from one with few, and rare words say more."""
    uses = np.asarray((sample > 0).sum(axis=0))
    return Metric("cosine", np.log((2 + sample.shape[0]) / (1 + uses)))


def principal_metric(sample: Table, base: Metric) -> Metric:
    """The axes of `base` whose variance stands above what noise alone would give."""
    n, m = sample.shape
    rows = dense(coordinates(base, sample))
    center = rows.mean(axis=0)
    rows -= center
    variances, axes = np.linalg.eigh(product(rows.T, rows) / n)
    rank = min(n - 1, m)
    # The upper edge of the Marchenko–Pastur law, with the noise level taken from the median.
    ratio = rank / max(n, m)
    edge = np.median(variances[-rank:]) * (1 + np.sqrt(ratio)) ** 2 / (1 - ratio / 3)
    count = int(np.clip(np.count_nonzero(variances > edge), 2, FEW_AXES))
    spread = np.sqrt(variances[-count:].clip(0).sum()) or 1
    return Metric(base.kind, base.scale, center, axes[:, : -count - 1 : -1] / spread)


def model_metric(sample: Table, is_weighed: bool) -> Metric:
    """Rows as models of the labels see them: at mean 0 and variance 1, or sparse at length 1."""
    space = Space.of(sample)
    if space.is_wide_sparse:
        return Metric("cosine", space.scale)
    scale = space.scale if is_weighed else space.standardized().scale
    return Metric("euclidean", scale, np.asarray(sample.mean(axis=0, dtype=float)) * scale)
