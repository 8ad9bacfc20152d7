"""Kernels between the labelled rows. Each can apply coefficients on those to all rows.

Each has a mean diagonal of about 1, and adds the constant 1, which is a regression's intercept.
"""

from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelgraph._core.validation import Table
from labelgraph.select.basis import Basis
from labelgraph.select.models import Gaussian, Linear, gaussian
from labelgraph.select.points import Points
from labelgraph.select.problem import Problem
from labelgraph.select.votes import ScoreSum

# The (p, τ) of a Matérn kernel that reaches along a whole graph, as Poisson learning does.
POISSON = 1, 1e-5
# Those of a kernel for clean clusters.
LONG = 2, 0.01
# Those of a smooth kernel, for noisy rows.
SMOOTH = 8, 0.3
# A matrix of this many labels is factorised in 30 ms. With more, a kernel gives features instead.
MOST_EXACT = 1200
# The weight of the term that restores what the groups lose near each label. From 0.1 to 0.3 did
# equally well on tables, images, cells and networks.
_DETAIL = 0.2
# Keeps the factorisation possible when centres repeat.
_JITTER = 1e-6


class RidgeKernel:
    """It has `features` F with the kernel FFᵀ + 1, or else a `gram`, which leaves out the 1."""

    features: np.ndarray | None = None
    # More features, which say in which of some separate parts each label lies.
    parts: sp.csr_array | None = None

    @cached_property
    def gram(self) -> np.ndarray:
        assert self.features is not None
        return self.features @ self.features.T

    def vote(self, total: ScoreSum, coefficients: np.ndarray) -> None:
        raise NotImplementedError


def _mean_square(rows: Table) -> float:
    return float(row_norms(rows, squared=True).mean()) or 1.0


class Reach:
    """Where two steps of the lazy walk lead from some rows: R on the `rows`, and RA on groups."""

    def __init__(self, basis: Basis, starts: np.ndarray) -> None:
        self.basis, spectrum = basis, basis.spectrum
        on_groups = basis.by_group(reach := basis.reach(starts))
        # Only the rows that are reached are kept, so that no product is as long as the graph.
        is_reached = np.zeros(basis.graph.n, bool)
        is_reached[reach.indices] = True
        self.rows = np.flatnonzero(is_reached)
        self.on_rows = reach[:, self.rows]
        self.on_joined = on_groups[:, spectrum.is_joined]
        self.on_others = on_groups[:, ~spectrum.is_joined]
        self.detail = _DETAIL / _mean_square(self.on_rows)

    def near(self, other: "Reach") -> np.ndarray:
        """The two sparse terms of the kernel between another's starts and these."""
        _, own, theirs = np.intersect1d(self.rows, other.rows, True, return_indices=True)
        detail = other.on_rows[:, theirs] @ self.on_rows[:, own].T
        return (self.detail * detail + other.on_others @ self.on_others.T).toarray()

    @cached_property
    def gram(self) -> np.ndarray:
        return self.near(self)


class GraphKernel(RidgeKernel):
    """The Matérn kernel (λ + τ)⁻ᵖ on a graph's basis, smoothed by two steps at both ends.

    A group with no neighbour is a whole component, and its rows are simply alike. The kernel of
    many labels leaves out the term for detail, which the mean of the nearby labels supplies.
    """

    def __init__(self, reach: Reach, power: int, tau: float) -> None:
        self.reach, self._of_groups = reach, reach.basis.features(power, tau)
        self._smooth = reach.on_joined @ self._of_groups
        if len(self._smooth) > MOST_EXACT:
            self.features = self._smooth
            self.parts = reach.on_others[:, np.unique(reach.on_others.indices)]

    @cached_property
    def gram(self) -> np.ndarray:
        return self._smooth @ self._smooth.T + self.reach.gram

    def row(self, row: int) -> np.ndarray:
        """The kernel between a fitted row and each label."""
        other = Reach(self.reach.basis, np.array([row]))
        smooth = self._smooth @ (other.on_joined @ self._of_groups)[0] + 1
        if self.features is None:
            return smooth + self.reach.near(other)[0]
        return smooth + (other.on_others @ self.reach.on_others.T).toarray()[0]

    def vote(self, total: ScoreSum, coefficients: np.ndarray) -> None:
        reach, is_joined = self.reach, self.reach.basis.spectrum.is_joined
        on_groups = np.tile(coefficients.sum(axis=0), (len(is_joined), 1))
        on_groups[is_joined] += self._of_groups @ (self._smooth.T @ coefficients)
        on_groups[~is_joined] += reach.on_others.T @ coefficients
        rows, on_rows = reach.rows[:0], coefficients[:0]
        if self.features is None:
            rows, on_rows = reach.rows, reach.on_rows.T @ (reach.detail * coefficients)
        total.add_to_spread(reach.basis, on_groups, rows, on_rows)


class LinearKernel(RidgeKernel):
    def __init__(self, points: Points, rows: Table) -> None:
        self.points, self._scale = points, _mean_square(rows) ** -0.5
        self._rows = rows * self._scale
        self.features = None if sp.issparse(rows) else self._rows

    @cached_property
    def gram(self) -> np.ndarray:
        return safe_sparse_dot(self._rows, self._rows.T, dense_output=True)

    def vote(self, total: ScoreSum, coefficients: np.ndarray) -> None:
        # Sparse weights, since most of a long row's columns are in no labelled row.
        factor = sp.csr_array(coefficients) if self.features is None else coefficients
        weights = self._scale * (self._rows.T @ factor)
        weights = sp.csr_array(weights) if self.features is None else weights
        model = Linear(weights, coefficients.sum(axis=0))
        self.points.vote(model, total, np.ones(coefficients.shape[1]))


class GaussianKernel(RidgeKernel):
    """It falls to exp(-decay) at the mean squared distance between labels.

    With many labels, only some are centres (Rasmussen and Williams 2006, section 8.3.1).
    """

    def __init__(self, points: Points, rows: Table, problem: Problem, decay: float) -> None:
        mean = np.asarray(rows.mean(axis=0))
        variance = _mean_square(rows) - mean @ mean
        self.points = points
        self._width = float(2 * variance / decay) if variance > 1e-9 else 1.0
        self._centers = rows if len(problem) <= MOST_EXACT else rows[problem.sample(MOST_EXACT)]
        self.gram = gaussian(self._centers, self._centers, self._width)
        np.fill_diagonal(self.gram, 1 + _JITTER)
        if len(problem) > MOST_EXACT:
            self._root = scipy.linalg.cholesky(self.gram, lower=True)
            between = gaussian(rows, self._centers, self._width)
            self.features = scipy.linalg.solve_triangular(self._root, between.T, lower=True).T

    def vote(self, total: ScoreSum, coefficients: np.ndarray) -> None:
        on_centers = coefficients
        if self.features is not None:
            moments = self.features.T @ coefficients
            on_centers = scipy.linalg.solve_triangular(self._root, moments, lower=True, trans="T")
        model = Gaussian(self._centers, self._width, on_centers, coefficients.sum(axis=0))
        self.points.vote(model, total, np.ones(coefficients.shape[1]))
