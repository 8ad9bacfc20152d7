"""The ways of seeing the features that GraphClassifier chooses among."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from labelgraph._core.validation import Table
from labelgraph.auto.axes import evenly_chosen, leading_axes
from labelgraph.auto.standardizer import columns_are_weighed
from labelgraph.graph.metric import CountMetric, Metric, log_counts
from labelgraph.graph.space import Space

COUNTS = "counts"
# With fewer features there is nothing to drop, and with more their covariance takes too long.
_PRINCIPAL_FEATURES = (10, 2000)
# Neighbours stay meaningful, and quick to find, in up to about this many dimensions.
_MOST_AXES = 32
# Columns whose spreads differ by more than this factor are taken to be in different units.
_UNLIKE_SPREADS = 10
# Sentence embeddings have this many columns or more, whose spreads are within this factor of each
# other, but for this share of them. Standardising those gained nothing.
_EMBEDDING_COLUMNS, _LIKE_SPREADS, _IDLE_SHARE = 256, 4, 0.02
# So many rows give each column's spread to within a few percent.
_JUDGED_ROWS = 500
# A few whole-numbered columns are more likely ages or ratings than counts of one kind.
_LEAST_COUNTED = 32
# Enough rows to tell what kind of numbers a table holds.
_INSPECTED_ROWS = 200
# The largest count over the median one that is not zero. Pixels reach about 3.
_LONG_TAIL = 10
# As many columns as scanpy's tutorials keep. On cells, 25 axes did better than their 50.
_DISPERSED_COLUMNS, _COUNT_AXES = 2000, 25
# It is added to means and variances, so that a column that is seen in a few rows is not blown up.
_RARE = 0.01


def plain_views(table: Table, *, thorough: bool = False) -> dict[str, Metric]:
    """The features as they are, and rescaled where that changes anything. The likelier is first.

    Standardising many columns of like spreads seldom pays for its time, so only a `thorough`
    caller gets that view.
    """
    space = Space.of(table)
    raw = {"raw": Metric("euclidean", space.scale)}
    if columns_are_weighed():
        return raw
    if space.is_wide:
        # Lengths swamp Euclidean distances among long rows, such as word counts.
        cosine = {"cosine": Metric("cosine", space.scale)}
        return raw | cosine if isinstance(table, np.ndarray) else cosine | raw
    if space.is_standardized() or (not thorough and _has_like_columns(space)):
        return raw
    return raw | {"standardized": Metric("euclidean", space.standardized().scale)}


def _has_like_columns(space: Space) -> bool:
    """Whether, as in embeddings, a few idle columns are all that standardising would change."""
    if space.n_columns < _EMBEDDING_COLUMNS:
        return False
    low, high = np.quantile(np.sqrt(space.variances()), [_IDLE_SHARE, 1])
    return bool(high < _LIKE_SPREADS * low)


def likeliest_view(table: Table, always: np.ndarray) -> Metric:
    """The view to take where no labels can choose: standardised if the spreads differ widely.

    It is judged on some evenly spaced rows, and on those of `always`.
    """
    rows = np.union1d(
        np.linspace(0, table.shape[0] - 1, _JUDGED_ROWS).astype(int), always[:_JUDGED_ROWS]
    )
    return _likelier_plain_view(table[rows])[1]


def presumed_view(table: Table) -> tuple[str, Metric]:
    """The one view to use where none can be tried against another."""
    return (
        (COUNTS, counts_view(table)) if are_plainly_counts(table) else _likelier_plain_view(table)
    )


def _likelier_plain_view(table: Table) -> tuple[str, Metric]:
    views, spreads = plain_views(table), np.sqrt(Space.of(table).variances())
    low, high = np.quantile(spreads[spreads > 0], [0.25, 1]) if spreads.any() else (1, 1)
    unlike = "standardized" in views and high > _UNLIKE_SPREADS * low
    name = "standardized" if unlike else next(iter(views))
    return name, views[name]


def _sampled_values(table: Table) -> np.ndarray:
    sample = table[np.linspace(0, table.shape[0] - 1, _INSPECTED_ROWS).astype(int)]
    return sample if isinstance(sample, np.ndarray) else sample.data


def looks_like_counts(table: Table) -> bool:
    """Whether it has many columns of whole numbers, none negative."""
    if min(table.shape) < _LEAST_COUNTED:
        return False
    sampled, values = _sampled_values(table), table if isinstance(table, np.ndarray) else table.data
    return bool(sampled.any() and (sampled % 1 == 0).all() and values.min() >= 0)


def are_plainly_counts(table: Table) -> bool:
    """Counts of genes or words have a long tail. Pixels, ratings and flags have none."""
    if not looks_like_counts(table):
        return False
    values = _sampled_values(table)
    return bool(values.max() >= _LONG_TAIL * np.median(values[values > 0]))


def counts_view(table: Table) -> Metric:
    """The usual steps for the counts of single cells, which suit other counts too.

    Rows are scaled to one total, and logarithms are taken. The most dispersed columns are
    standardised, and rows are compared by their directions on the leading axes of those.
    """
    rows = Space.of(table).read(evenly_chosen(table))
    sums = rows.sum(axis=1)
    total = float(np.median(sums[sums > 0])) if sums.any() else 1.0
    rows = log_counts(rows, total)
    mean = rows.mean(axis=0)
    variance = np.maximum((rows * rows).mean(axis=0) - mean**2, 0)
    kept = np.sort(np.argsort(-variance / (mean + _RARE), kind="stable")[:_DISPERSED_COLUMNS])
    scale, axes = 1 / np.sqrt(variance + _RARE), np.zeros((len(mean), _COUNT_AXES))
    _, axes[kept] = leading_axes(rows[:, kept] @ sp.diags_array(scale[kept]), _COUNT_AXES)
    return CountMetric("cosine", scale, mean, axes, total)


def principal_view(table: Table, base: Metric) -> Metric | None:
    """The axes of `base` whose variance stands above what noise alone would give."""
    n, m = table.shape
    if not _PRINCIPAL_FEATURES[0] <= m <= _PRINCIPAL_FEATURES[1] or n < _MOST_AXES:
        return None
    space = base.space(table)
    rows = space.read_dense(space.ids())
    center = rows.mean(axis=0)
    rows -= center
    variances, axes = scipy.linalg.eigh(rows.T @ rows)
    rank = min(n - 1, m)
    # The upper edge of the Marchenko–Pastur law, with the noise level taken from the median.
    ratio = rank / max(n, m)
    edge = np.median(variances[-rank:]) * (1 + np.sqrt(ratio)) ** 2 / (1 - ratio / 3)
    count = int(np.clip(np.count_nonzero(variances > edge), 2, _MOST_AXES))
    return Metric(base.kind, base.scale, center, axes[:, : -count - 1 : -1].copy())
