"""The metrics under which a table's rows can be compared. Each is found on a sample of the rows."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from labelgraph._core.validation import Table
from labelgraph.graph.metric import CountMetric, Metric, log_counts, looks_centered
from labelgraph.graph.space import Space
from labelgraph.select.axes import coordinates, leading_axes

# With fewer features there is nothing to drop, and with more their covariance takes too long.
_PRINCIPAL_FEATURES = (10, 2000)
# Neighbours stay meaningful, and quick to find, in up to about this many dimensions.
_MOST_AXES = 32
# Columns whose spreads differ by more than this factor are taken to be in different units.
_UNLIKE_SPREADS = 10
# Sentence embeddings have this many columns or more, whose spreads are within this factor of each
# other, but for this share of them. Standardising those gained nothing.
_EMBEDDING_COLUMNS, _LIKE_SPREADS, _IDLE_SHARE = 256, 4, 0.02
# A few whole-numbered columns are more likely ages or ratings than counts of one kind.
_LEAST_COUNTED = 32
# The largest count over the median one that is not zero. Pixels reach about 3.
_LONG_TAIL = 10
# As many columns as scanpy's tutorials keep. On cells, 25 axes did better than their 50.
_DISPERSED_COLUMNS, _COUNT_AXES = 2000, 25
# It is added to means and variances, so that a column that is seen in a few rows is not blown up.
_RARE = 0.01


def plain_metrics(sample: Table, is_weighed: bool = False) -> dict[str, Metric]:
    """The features as they are, and rescaled where that changes anything. The likelier is first.

    Standardising the columns of an encoder that has weighed them would blow up rare categories.
    """
    space = Space.of(sample)
    raw = {"raw": Metric("euclidean", space.scale)}
    if is_weighed:
        return raw
    if space.is_wide:
        # Lengths swamp Euclidean distances among long rows, such as word counts.
        cosine = {"cosine": Metric("cosine", space.scale)}
        return raw | cosine if isinstance(sample, np.ndarray) else cosine
    spreads = np.sqrt(space.variances())
    idle, most = np.quantile(spreads, [_IDLE_SHARE, 1])
    is_embedding = len(spreads) >= _EMBEDDING_COLUMNS and most < _LIKE_SPREADS * idle
    if is_embedding or space.is_standardized():
        return raw
    standardized = {"standardized": Metric("euclidean", space.standardized().scale)}
    is_unlike = most > _UNLIKE_SPREADS * np.quantile(spreads[spreads > 0], 0.25)
    return standardized | raw if is_unlike else raw | standardized


def _values(table: Table) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.data


def looks_like_counts(table: Table, sample: Table) -> bool:
    """Whether it has many columns of whole numbers, none negative but in wild rows."""
    values = _values(sample)
    is_whole = (
        min(table.shape) >= _LEAST_COUNTED and values.any() and (values == values.round()).all()
    )
    return bool(is_whole and values.min() >= 0 and not looks_centered(_values(table)))


def has_long_tail(counts: Table) -> bool:
    """Counts of genes or words have one. Pixels, ratings and flags have none."""
    values = _values(counts)
    return bool(
        2 * np.count_nonzero(values > values.max() / _LONG_TAIL) <= np.count_nonzero(values)
    )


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


def principal_metric(sample: Table, base: Metric) -> Metric | None:
    """The axes of `base` whose variance stands above what noise alone would give."""
    n, m = sample.shape
    if not _PRINCIPAL_FEATURES[0] <= m <= _PRINCIPAL_FEATURES[1] or n < _MOST_AXES:
        return None
    rows = coordinates(base, sample)
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    center = rows.mean(axis=0)
    rows -= center
    variances, axes = scipy.linalg.eigh(rows.T @ rows / n, driver="evd")
    rank = min(n - 1, m)
    # The upper edge of the Marchenko–Pastur law, with the noise level taken from the median.
    ratio = rank / max(n, m)
    edge = np.median(variances[-rank:]) * (1 + np.sqrt(ratio)) ** 2 / (1 - ratio / 3)
    count = int(np.clip(np.count_nonzero(variances > edge), 2, _MOST_AXES))
    spread = np.sqrt(variances[-count:].clip(0).sum()) or 1
    return Metric(base.kind, base.scale, center, axes[:, : -count - 1 : -1] / spread)


def model_metric(sample: Table, is_weighed: bool) -> Metric:
    """Rows as models of the labels see them: at mean 0 and variance 1, or sparse at length 1."""
    space = Space.of(sample)
    if space.is_wide_sparse:
        return Metric("cosine", space.scale)
    scale = space.scale if is_weighed else space.standardized().scale
    return Metric("euclidean", scale, np.asarray(sample.mean(axis=0, dtype=float)) * scale)
