"""Harmonic solves at ε = 0 by each package, from weights to scores, judged by one residual."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import cg

import labelgraph as lg
from benchmarks.runner import timed

TOLERANCE = 1e-6


def residual(W: sp.csr_array, y: np.ndarray, scores: np.ndarray) -> float:
    """The worst column's relative residual in the row-normalised system."""
    P, free = sp.diags_array(1 / W.sum(axis=1)) @ W, y < 0
    rhs = P @ (y[:, None] == np.arange(scores.shape[1]))
    left = P @ scores - scores
    return float((np.linalg.norm(left[free], axis=0) / np.linalg.norm(rhs[free], axis=0)).max())


def _by_columns(
    W: sp.csr_array, y: np.ndarray, n_columns: int, reorder: bool, prepare: Callable
) -> np.ndarray:
    order = reverse_cuthill_mckee(W, symmetric_mode=True) if reorder else np.arange(len(y))
    free = order[y[order] < 0]
    scores = (y[:, None] == np.arange(n_columns)).astype(float)
    rows = W[free]
    root = np.sqrt(rows.sum(axis=1))
    scaling = sp.diags_array(1 / root)
    solve = prepare(
        sp.csr_matrix(sp.eye_array(len(free)) - scaling @ rows[:, free] @ scaling), root
    )
    for column, rhs in enumerate((scaling @ (rows @ scores)).T):
        scores[free, column] = solve(np.ascontiguousarray(rhs)) / root
    return scores


def _scipy(W: sp.csr_array, y: np.ndarray, tol: float, n: int, reorder: bool = False) -> np.ndarray:
    return _by_columns(W, y, n, reorder, lambda A, _: lambda b: cg(A, b, rtol=tol)[0])


def _pyamg(W: sp.csr_array, y: np.ndarray, tol: float, n: int) -> np.ndarray:
    import pyamg

    def prepare(A: sp.csr_matrix, root: np.ndarray) -> Callable:
        levels = pyamg.smoothed_aggregation_solver(A, B=root[:, None])
        return lambda b: levels.solve(b, tol=tol, accel="cg", maxiter=1000)

    return _by_columns(W, y, n, True, prepare)


def _graphlearning(W: sp.csr_array, y: np.ndarray, tol: float, n: int) -> np.ndarray:
    import graphlearning as gl

    rows = np.flatnonzero(y >= 0)
    return gl.ssl.laplace(sp.csr_matrix(W), tol=tol).fit(rows, y[rows])


SOLVERS: dict[str, Callable] = {
    "scipy cg": _scipy,
    "scipy cg, reordered": lambda *problem: _scipy(*problem, reorder=True),
    "PyAMG": _pyamg,
    "GraphLearning": _graphlearning,
}


def harmonic() -> lg.Harmonic:
    return lg.Harmonic("precomputed", epsilon=0, tol=TOLERANCE)


def solve(W: sp.csr_array, y: np.ndarray, who: str) -> dict:
    if who == "labelgraph":
        model = harmonic()
        seconds, scores = timed(lambda: model.fit(W, y).scores_)
    else:
        # Each peer stops by a norm of its own; a first run finds the tolerance that meets ours.
        solver, n_classes = SOLVERS[who], y.max() + 1
        trial = solver(W, y, TOLERANCE, n_classes if len(y) < 200_000 else 1)
        tol = TOLERANCE * 0.9 * TOLERANCE / residual(W, y, trial)
        seconds, scores = timed(lambda: solver(W, y, tol, n_classes))
    return {"seconds": seconds, "note": f"residual {residual(W, y, scores):.1e}"}
