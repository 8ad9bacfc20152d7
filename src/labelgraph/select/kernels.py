"""Kernels between the labelled rows. Each can apply a regression's weights to all rows.

Each has a mean diagonal of about 1, and adds the constant 1, which is a regression's intercept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from labelgraph._core.blocks import by_blocks
from labelgraph._core.products import dense_product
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


class Design(NamedTuple):
    """Features F whose last column is 1, for the kernel F·penalty⁻¹·Fᵀ + parts·partsᵀ."""

    columns: np.ndarray
    penalty: np.ndarray
    # More features, which say in which of some separate parts each label lies.
    parts: sp.csr_array | None = None


def _with_ones(features: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    def of_block(part: slice) -> np.ndarray:
        return np.hstack([block := features(part), np.ones((len(block), 1))])

    return by_blocks(of_block, count, float)


class RidgeKernel:
    """It gives a `design` if it `has_features` that are fewer than the labels, or else a `gram`.

    Neither is kept, since they are far larger than what a vote needs.
    """

    has_features: bool

    def gram(self) -> np.ndarray:
        """The kernel between the labels, without the 1."""
        raise NotImplementedError

    def design(self) -> Design:
        raise NotImplementedError

    def vote(self, total: ScoreSum, weights: np.ndarray) -> None:
        """`weights` has a row for each feature and then each part, or else for each label."""
        raise NotImplementedError


def _mean_square(rows: Table) -> float:
    return float(row_norms(rows, squared=True).mean()) or 1.0


class Reach:
    """Where two steps of the lazy walk lead from some rows: RA on groups, and R on the `rows`.

    R gives the term for detail. Many labels leave it out, since the nearby labels supply that.
    """

    def __init__(self, basis: Basis, starts: np.ndarray) -> None:
        self.basis, self.has_detail = basis, len(starts) <= MOST_EXACT
        on_groups = basis.reach_of_groups(starts)
        self.on_joined = on_groups[:, basis.spectrum.is_joined]
        self.on_others = on_groups[:, ~basis.spectrum.is_joined]
        if self.has_detail:
            # Only the rows that are reached are kept, so that no product is as long as the graph.
            self.rows, self.on_rows = basis.reach(starts)
            self.detail = _DETAIL / _mean_square(self.on_rows)
            self.gram = self.near(self)

    @classmethod
    def of_labels(cls, basis: Basis, problem: Problem) -> "Reach":
        return problem.once((cls, basis), lambda: cls(basis, problem.rows))

    def near(self, other: "Reach") -> np.ndarray:
        """The sparse terms of the kernel between another's starts and these."""
        terms = other.on_others @ self.on_others.T
        if self.has_detail:
            _, own, theirs = np.intersect1d(self.rows, other.rows, True, return_indices=True)
            terms += self.detail * (other.on_rows[:, theirs] @ self.on_rows[:, own].T)
        return terms.toarray()


class GraphKernel(RidgeKernel):
    """The Matérn kernel (λ + τ)⁻ᵖ on a graph's basis, smoothed by two steps at both ends.

    A group with no neighbour is a whole component, and its rows are simply alike.
    """

    def __init__(self, reach: Reach, power: int, tau: float) -> None:
        self.reach, self._of_groups = reach, reach.basis.features(power, tau)
        self.has_features = not reach.has_detail
        self._labelled_parts = np.unique(reach.on_others.indices)

    def gram(self) -> np.ndarray:
        smooth = self.reach.on_joined @ self._of_groups
        return smooth @ smooth.T + self.reach.gram

    def design(self) -> Design:
        on_joined = self.reach.on_joined
        columns = _with_ones(lambda part: on_joined[part] @ self._of_groups, on_joined.shape[0])
        parts = self.reach.on_others[:, self._labelled_parts]
        return Design(columns, np.eye(columns.shape[1]), parts)

    def row(self, row: int) -> np.ndarray:
        """The kernel between a fitted row and each label."""
        other = Reach(self.reach.basis, np.array([row]))
        on_groups = self._of_groups @ (other.on_joined @ self._of_groups)[0]
        return self.reach.on_joined @ on_groups + self.reach.near(other)[0] + 1

    def vote(self, total: ScoreSum, weights: np.ndarray) -> None:
        reach, is_joined = self.reach, self.reach.basis.spectrum.is_joined
        if self.has_features:
            on_vectors, constant, on_parts = np.split(
                weights, self._of_groups.shape[1] + np.arange(2)
            )
        else:
            on_vectors = self._of_groups.T @ (reach.on_joined.T @ weights)
            constant, on_parts = (
                weights.sum(axis=0),
                (reach.on_others.T @ weights)[self._labelled_parts],
            )
        on_groups = np.tile(constant, (len(is_joined), 1))
        on_groups[is_joined] += self._of_groups @ on_vectors
        on_groups[np.flatnonzero(~is_joined)[self._labelled_parts]] += on_parts
        spread = total.to_spread(reach.basis)
        spread.on_groups += on_groups
        if reach.has_detail:
            spread.on_rows.append((reach.rows, reach.on_rows.T @ (reach.detail * weights)))


class LinearKernel(RidgeKernel):
    def __init__(self, points: Points, rows: Table) -> None:
        self.points, self._rows, self._scale = points, rows, _mean_square(rows) ** -0.5
        self.has_features = isinstance(rows, np.ndarray) and rows.shape[1] < len(rows)

    def gram(self) -> np.ndarray:
        rows = self._scale * self._rows
        return dense_product(rows, rows.T)

    def design(self) -> Design:
        columns = _with_ones(lambda part: self._scale * self._rows[part], len(self._rows))
        return Design(columns, np.eye(columns.shape[1]))

    def vote(self, total: ScoreSum, weights: np.ndarray) -> None:
        if self.has_features:
            slopes, intercept = weights[:-1], weights[-1]
        elif isinstance(self._rows, np.ndarray):
            slopes, intercept = self._scale * self._rows.T @ weights, weights.sum(axis=0)
        else:
            # Sparse slopes, since most of a long row's columns are in no labelled row.
            slopes = sp.csr_array(self._scale * self._rows.T @ sp.csr_array(weights))
            intercept = weights.sum(axis=0)
        self.points.vote(Linear(self._scale * slopes, intercept), total, np.ones(len(intercept)))


class GaussianKernel(RidgeKernel):
    """It falls to exp(-decay) at the mean squared distance between labels.

    With many labels, only some are centres (Rasmussen and Williams 2006, section 8.3.1).
    """

    def __init__(self, points: Points, rows: Table, problem: Problem, decay: float) -> None:
        mean = np.asarray(rows.mean(axis=0))
        variance = _mean_square(rows) - mean @ mean
        self.points, self._rows, self.has_features = points, rows, len(problem) > MOST_EXACT
        self._width = float(2 * variance / decay) if variance > 1e-9 else 1.0
        self._centers = rows[problem.sample(MOST_EXACT)] if self.has_features else rows

    def _to_centers(self, rows: Table) -> np.ndarray:
        return gaussian(rows, self._centers, self._width)

    def gram(self) -> np.ndarray:
        gram = self._to_centers(self._centers)
        np.fill_diagonal(gram, 1)
        return gram

    def design(self) -> Design:
        columns = _with_ones(lambda part: self._to_centers(self._rows[part]), self._rows.shape[0])
        return Design(columns, scipy.linalg.block_diag(self.gram(), 1))

    def vote(self, total: ScoreSum, weights: np.ndarray) -> None:
        terms = (weights[:-1], weights[-1]) if self.has_features else (weights, weights.sum(axis=0))
        model = Gaussian(self._centers, self._width, *terms)
        self.points.vote(model, total, np.ones(weights.shape[1]))
