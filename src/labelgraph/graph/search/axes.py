"""The leading principal axes of a table, found with products of bytes.

Those products are exact, so every processor finds the same axes, to the rounding of float64.
"""

import numpy as np
from scipy.linalg import solve_triangular

from labelgraph._kernels import pairs
from labelgraph.graph.search.scanner import Frame
from labelgraph.graph.space import Space

# Twice the rows, or a third step, gained under 0.003 of recall on images and on embeddings.
_ROWS, _STEPS = 2048, 2
# A row counts as at most this many times as long as the median, so that outliers claim no axis.
_LONGEST = 3
# An axis whose variance is under this share of the first one's has only rounding to describe.
_LEAST_VARIANCE = 1e-5


def coded(rows: np.ndarray) -> np.ndarray:
    return pairs.encode(np.ascontiguousarray(rows, np.float32))


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    gram = rows @ rows.T
    # The ridge lets through rows that depend on earlier ones, and leaves them short.
    gram[np.diag_indices_from(gram)] += 1e-9 * (gram.diagonal().max() or 1)
    return solve_triangular(np.linalg.cholesky(gram), rows, lower=True)


def principal_axes(space: Space, frame: Frame, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` orthonormal columns, by subspace iteration on a sample. The first leads."""
    ids = rng.choice(space.n, min(space.n, _ROWS), replace=False).astype(np.int32)
    sample = frame.narrow(space, ids)
    lengths = np.sqrt(coded(sample)[:, -1].view(np.float32))
    if not lengths.any():
        return np.empty((space.n_columns, 0), np.float32)
    sample /= np.maximum(lengths, _LONGEST * np.median(lengths[lengths > 0]))[:, None]
    sample -= sample.mean(axis=0)
    rows, columns = coded(sample), coded(sample.T)
    axes = rng.standard_normal((min(most, len(ids)), space.n_columns))
    for step in range(_STEPS):
        scores = pairs.project(coded(_orthonormal(axes) if step else axes), rows)[:, :-1]
        axes = pairs.project(coded(scores.T), columns)[:, :-1].T.astype(float)
    squares, turn = np.linalg.eigh(axes @ axes.T)
    kept = np.flatnonzero(squares > _LEAST_VARIANCE**2 * squares[-1])[::-1]
    return (axes.T @ (turn[:, kept] / np.sqrt(squares[kept]))).astype(np.float32)
