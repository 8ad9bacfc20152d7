"""The ways of seeing a network's features together with its edges. None depends on the labels."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table
from labelgraph.auto.arena import EDGES, Arena, Site
from labelgraph.auto.axes import on_leading_axes, unit_rows
from labelgraph.auto.views import looks_like_counts, presumed_view
from labelgraph.graph.metric import Metric
from labelgraph.graph.space import Space
from labelgraph.linalg.polynomial import Polynomials
from labelgraph.linalg.walk import Walk

FEATURES = "features only"
NEAR = "features spread 2 steps"
FAR = "features spread far"
BESIDE = "features beside the neighbours'"
NETWORK_VIEWS = (FEATURES, NEAR, FAR, BESIDE)

# The figures of this file were tuned on other draws of labels than those that the docs report.
# Twice as many axes gained nothing. Large networks get fewer, to keep the features at 500 MB.
_MOST_AXES, _LEAST_AXES, _MOST_VALUES = 128, 32, 2**27
# Spreading shrinks the axes that the edges do not follow, and dropping those gains 1 to 3 points.
_SPREAD_AXES, _AXES_PER_CLASS = 24, 2
# Polynomials in the walk's step: two lazy steps, and personalised PageRank.
_FILTERS = {NEAR: Polynomial([1, 2]) ** 2, FAR: Polynomial(0.9 ** np.arange(17))}
# The variance given to a node's own features, to those one and two steps away, and to its degree.
_BESIDE_SHARES = (1, 0.5, 0.25, 0.1)
# A part with less variance than this is constant, but for the rounding of float32.
_ROUNDING = 1e-10
# Columns to take through a step of the walk at a time.
_PANEL = 16


def network_rows(arena: Arena, view: str) -> np.ndarray:
    """A view as a float32 table with a row for each node. It is made when it is first needed."""
    if view == FEATURES:
        return arena.label_free(Site(view, 0), None, lambda: _own_features(arena.table))
    walk, n_axes = arena.task(EDGES).walk, _AXES_PER_CLASS * len(arena.labels.classes)
    n_axes = max(n_axes, _SPREAD_AXES)

    def make() -> np.ndarray:
        features = network_rows(arena, FEATURES)
        if view == BESIDE:
            return _beside(features[:, : max(_LEAST_AXES, n_axes)], walk)
        polynomials = arena.task(EDGES).shared(Polynomials, lambda: Polynomials(walk))
        return _spread(features, polynomials, _FILTERS[view], n_axes)

    return arena.label_free(Site(view, 0), n_axes, make)


def _own_features(table: Table) -> np.ndarray:
    name, metric = presumed_view(table)
    if name == "raw" and looks_like_counts(table):
        # A node with many words is no different in kind from one with few.
        metric = Metric("cosine", metric.scale)
    count = int(np.clip(_MOST_VALUES // table.shape[0], _LEAST_AXES, _MOST_AXES))
    return unit_rows(on_leading_axes(metric.space(table), count))


def _spread(
    features: np.ndarray, polynomials: Polynomials, steps: Polynomial, n_axes: int
) -> np.ndarray:
    """Each node's weighted mean of the features round it, on the leading axes of those."""
    series, order = steps.convert(kind=Chebyshev).coef, polynomials.order
    spread = polynomials.apply(
        series, features.shape[1], lambda panel, part: np.copyto(panel, features[order, part])
    )
    spread /= polynomials.apply(series, 1, lambda panel, _: panel.fill(1))
    return unit_rows(on_leading_axes(Space.of(unit_rows(spread)), n_axes))[polynomials.position]


def _beside(features: np.ndarray, walk: Walk) -> np.ndarray:
    """A node's own features, the means of those one and two steps away, and its degree.

    They are kept apart, so that neighbours can speak for another class than their own.
    """
    n_nodes, width = features.shape
    rows = np.empty((n_nodes, 3 * width + 1), "f4")
    own, near, far, degree = parts = np.split(rows, width * np.arange(1, 4), axis=1)
    own[:], degree[:, 0] = features, np.log1p(np.diff(walk.indptr))
    for panel in chunks(width, _PANEL):
        near[:, panel] = walk.step(own[:, panel])
        far[:, panel] = walk.step(near[:, panel])
    rows -= rows.mean(axis=0, dtype=float).astype("f4")
    for part, share in zip(parts, _BESIDE_SHARES, strict=True):
        variance = np.einsum("ij,ij", part, part, dtype=float) / n_nodes
        part *= np.sqrt(share / variance) if variance > _ROUNDING else 0
    return rows
