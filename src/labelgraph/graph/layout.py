"""Rows as points whose clusters are those of their graph."""

import numpy as np
import scipy.sparse as sp
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from labelgraph._core.products import leading_axes, product
from labelgraph._core.validation import Table
from labelgraph.linalg.walk import Walk

# So many random or principal directions keep distances to within about a tenth.
_DIMENSIONS = 64
# t-SNE's usual count of near rows, and the fewest of its steps after which clusters have parted.
_PERPLEXITY, _TSNE_STEPS = 30, 400


def averaged(walk: Walk, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Each row's mean of the values at the end of a walk. It sometimes rests, so cannot swing."""
    for _ in range(n_steps):
        values = (values * (1 + 5 * walk.leak[:, None]) + 5 * walk.step(values)) / 6
    return values


def by_walks(walk: Walk, n_steps: int, seed: int) -> np.ndarray:
    """Points of length 1 that are near where short walks from two rows end in the same places."""
    noise = np.random.default_rng(seed).standard_normal((walk.n, _DIMENSIONS))
    points = averaged(walk, noise, n_steps)
    return np.asarray(normalize(points - points.mean(axis=0)))


def on_leading_axes(rows: Table) -> np.ndarray:
    """A few centred dense columns that keep most of the distances, with a total variance of 1."""
    if isinstance(rows, np.ndarray):
        rows = rows - rows.mean(axis=0)
    if rows.shape[1] > _DIMENSIONS:
        rows = product(rows, leading_axes(rows, _DIMENSIONS)[1])
    points = sp.csr_array(rows).toarray() if sp.issparse(rows) else np.asarray(rows)
    points = points - points.mean(axis=0)
    points /= np.abs(points).max() or 1
    return points / (np.sqrt(points.var(axis=0).sum()) or 1)


def flat_map(rows: Table) -> np.ndarray:
    """Two coordinates for each of a few thousand rows, which keep near rows together."""
    points = on_leading_axes(rows)
    if min(points.shape) <= 2 or not points.any():
        return np.pad(points, ((0, 0), (0, 1)))[:, :2]
    perplexity = min(_PERPLEXITY, max(1, (len(points) - 1) / 3))
    tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_STEPS, angle=0.8, random_state=0)
    return np.asarray(tsne.fit_transform(points))
