"""The views of a network: its edges, each node's place among them, and its features along them."""

from functools import cache, partial

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from labelgraph._core.threads import n_threads
from labelgraph._core.validation import Table
from labelgraph._kernels import adjacency
from labelgraph.graph.metric import Metric
from labelgraph.graph.outliers import tamed
from labelgraph.linalg.polynomial import Polynomials
from labelgraph.linalg.walk import Walk
from labelgraph.select.axes import FEW_AXES, sample_of, unit_rows
from labelgraph.select.basis import Basis
from labelgraph.select.points import OwnPoints, SpreadPoints
from labelgraph.select.view import View, count_axes, leading_directions

EDGES, PLACE, FEATURES = "edges only", "place in the network", "features only"
NEAR, FAR = "features spread 2 steps", "features spread far"
BESIDE = "features beside the neighbours'"
SPREAD_VIEWS = FAR, NEAR, BESIDE

# Each figure was tuned on citation and shopping networks, on other draws of labels than the docs
# report, and without the test nodes of Cora's standard split.

# Many classes need more axes: so many for each.
_AXES_PER_CLASS = 2
# Polynomials in the walk's step: two lazy steps, and personalised PageRank.
_FILTERS = {NEAR: Polynomial([1, 2]) ** 2, FAR: Polynomial(0.9 ** np.arange(17))}
# The variance given to a node's own features, to those one and two steps away, and to its degree.
_BESIDE_SHARES = (1, 0.5, 0.25, 0.1)
# A part with less variance than this is constant, but for the rounding of float32.
_ROUNDING = 1e-10


def place_view(basis: Basis, table: Table | None) -> View:
    return View(PLACE, SpreadPoints(partial(_places, basis.graph.walk, table), basis.placement))


def _places(walk: Walk, table: Table | None) -> np.ndarray:
    """The log of the degree, its mean one and two steps away, of the triangles and of X's sum."""
    columns = [np.log1p(np.diff(walk.indptr))[:, None]]
    for _ in range(2):
        columns.append(walk.step(columns[-1]))
    columns.append(np.log1p(adjacency.triangles(walk.indptr, walk.indices, n_threads()))[:, None])
    if table is not None:
        sums = np.asarray(table.sum(axis=1, dtype=float))[:, None]
        columns.append(np.arcsinh(sums / (tamed(np.abs(sums)).mean() or 1) * 10))
    return _side_by_side(columns, [1 / len(columns)] * len(columns))


def _side_by_side(parts: list[np.ndarray], shares: list[float]) -> np.ndarray:
    """Centred, and each at its share of the variance."""
    rows = np.hstack(parts, dtype="f4")
    rows -= rows.mean(axis=0, dtype=float).astype("f4")
    ends = np.cumsum([part.shape[1] for part in parts])
    for part, share in zip(np.split(rows, ends[:-1], axis=1), shares, strict=True):
        variance = np.einsum("ij,ij", part, part, dtype=float) / len(rows)
        part *= np.sqrt(share / variance) if variance > _ROUNDING else 0
    return rows


class Network:
    """A graph whose nodes have features that it was not built from."""

    def __init__(self, basis: Basis, points: OwnPoints, sample: Table) -> None:
        self._basis, self._walk = basis, basis.graph.walk
        self._features = leading_directions(points, sample, count_axes(self._walk.n))
        self._views = cache(self._on_axes)

    def views(self, width: int) -> list[View]:
        """The features along the edges, on as many axes as targets of this width need."""
        # Spreading shrinks axes that the edges do not follow. Cutting them gains 1 to 3 points.
        return self._views(max(FEW_AXES, _AXES_PER_CLASS * width))

    def _on_axes(self, count: int) -> list[View]:
        near, far, beside = (
            SpreadPoints(make, self._basis.placement)
            for make in (
                partial(self._spread, NEAR, count),
                partial(self._spread, FAR, count),
                partial(self._beside, count),
            )
        )
        return [
            View(FAR, far, smoothed=(lambda _: far.array, self._basis)),
            View(NEAR, near),
            View(BESIDE, beside),
        ]

    def _spread(self, name: str, count: int) -> np.ndarray:
        """Each node's weighted mean of the features round it, on the leading axes of those."""
        polynomials, features = Polynomials(self._walk), self._features
        series, order = _FILTERS[name].convert(kind=Chebyshev).coef, polynomials.order
        spread = polynomials.apply(
            series, features.shape[1], lambda panel, part: np.copyto(panel, features[order, part])
        )
        spread /= polynomials.apply(series, 1, lambda panel, _: panel.fill(1))
        spread, width = unit_rows(spread)[polynomials.position], spread.shape[1]
        points = OwnPoints(spread, Metric("euclidean", np.ones(width), np.zeros(width)))
        return leading_directions(points, sample_of(spread), count)

    def _beside(self, count: int) -> np.ndarray:
        """A node's own features, the means of those one and two steps away, and its degree.

        They are kept apart, so that neighbours can speak for another class than their own.
        """
        parts = [self._features[:, :count]]
        for _ in range(2):
            parts.append(self._walk.lazy_step(parts[-1], 0))
        degree = np.log1p(np.diff(self._walk.indptr))[:, None]
        return _side_by_side([*parts, degree], list(_BESIDE_SHARES))
