"""The ways of seeing the features that GraphClassifier chooses among."""

import numpy as np
import scipy.linalg

from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.space import Space

# With fewer features there is nothing to drop, and with more their covariance takes too long.
_PRINCIPAL_FEATURES = (10, 2000)
# Neighbours stay meaningful, and quick to find, in up to about this many dimensions.
_MOST_AXES = 32
# Columns whose spreads differ by more than this factor are taken to be in different units.
_UNLIKE_SPREADS = 10
# So many rows give each column's spread to within a few percent.
_JUDGED_ROWS = 500


def plain_views(table: Table) -> dict[str, Metric]:
    """The features as they are, and rescaled where that changes anything. The likelier is first."""
    space = Space.of(table)
    raw = {"raw": Metric("euclidean", space.scale)}
    if space.is_wide:
        # Lengths swamp Euclidean distances among long rows, such as word counts.
        cosine = {"cosine": Metric("cosine", space.scale)}
        return raw | cosine if isinstance(table, np.ndarray) else cosine | raw
    if space.is_standardized():
        return raw
    return raw | {"standardized": Metric("euclidean", space.standardized().scale)}


def likeliest_view(table: Table, always: np.ndarray) -> Metric:
    """The view to take where no labels can choose: standardised if the spreads differ widely.

    It is judged on some evenly spaced rows, and on those of `always`.
    """
    rows = np.union1d(
        np.linspace(0, table.shape[0] - 1, _JUDGED_ROWS).astype(int), always[:_JUDGED_ROWS]
    )
    views, spreads = plain_views(table[rows]), np.sqrt(Space.of(table[rows]).variances())
    low, high = np.quantile(spreads[spreads > 0], [0.25, 1]) if spreads.any() else (1, 1)
    unlike = "standardized" in views and high > _UNLIKE_SPREADS * low
    return views["standardized"] if unlike else next(iter(views.values()))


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
