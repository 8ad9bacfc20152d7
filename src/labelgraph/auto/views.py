"""The ways of seeing the features that GraphClassifier chooses among."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from labelgraph._core.archive import Stored
from labelgraph._core.validation import Table
from labelgraph.graph.space import Space

_PRINCIPAL_FEATURES = (10, 2000)
_MOST_AXES = 32


@dataclass(eq=False)
class View(Stored):
    """Features under a metric and a scale, then perhaps centred and projected on some axes."""

    name: str
    metric: str
    scale: np.ndarray
    center: np.ndarray | None = None
    axes: np.ndarray | None = None

    def features(self, table: Table) -> Table:
        """The table that this view's graph is built on."""
        if self.axes is None:
            return table
        space = Space.of(table, self.metric).rescaled(self.scale)
        return np.vstack(
            [(space.read_dense(ids) - self.center) @ self.axes for ids in space.blocks()]
        )

    def space(self, table: Table) -> Space:
        if self.axes is None:
            return Space.of(table, self.metric).rescaled(self.scale)
        return Space.of(self.features(table))


def plain_views(table: Table) -> list[View]:
    """The features as they are, and rescaled where that changes anything."""
    space = Space.of(table)
    views = [View("raw", "euclidean", space.scale)]
    if space.is_wide:
        # Lengths swamp Euclidean distances among long rows, such as word counts.
        views.insert(int(isinstance(table, np.ndarray)), View("cosine", "cosine", space.scale))
    elif not space.is_standardized():
        views.append(View("standardized", "euclidean", space.standardized().scale))
    return views


def principal_view(table: Table, base: View) -> View | None:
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
    return View("principal", base.metric, base.scale, center, axes[:, : -count - 1 : -1].copy())
