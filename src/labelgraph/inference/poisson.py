"""Poisson learning (Calder, Cook, Thorpe and Slepčev)."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.labels import Labels
from labelgraph.inference.base import GraphInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.inference.signed import soften
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk, reached_from, row_maxima


class PoissonSystem:
    """(D - W) F = sources on the labels, on each component apart, with θ-weighted mean 0."""

    def __init__(self, walk: Walk, labels: Labels, solver: Solver) -> None:
        self.walk, self.labels = walk, labels
        component = walk.components
        self._rows_of = sp.csr_array((walk.degree, (component, np.arange(walk.n))))
        self._volume = self._rows_of.sum(axis=1)[:, None]
        self._home = component[labels.indices]
        shape = len(self._volume), len(self._home)
        self._labels_of = sp.csr_array((np.ones(shape[1]), (self._home, range(shape[1]))), shape)
        self._counts = self._labels_of @ labels.one_hot
        # The Laplacian is singular; holding one heavy row of each component at 0 loses nothing.
        heaviest = row_maxima(self._rows_of.indptr, self._rows_of.data)
        tops = np.flatnonzero(walk.degree == heaviest[component])
        free = reached_from(component, labels.indices)
        free[tops[np.unique(component[tops], return_index=True)[1]]] = False
        self.linear = LinearSystem(walk, 1.0, free, solver)

    def green(self, sources: np.ndarray, tol: float | None = None) -> np.ndarray:
        """G @ sources, over all rows."""
        component = self.walk.components
        rhs = self.labels.scatter(sources / self.walk.degree[self.labels.indices, None])
        rhs -= (self._labels_of @ sources / self._volume)[component]
        solution = self.linear.solve(rhs, tol)
        solution -= (self._rows_of @ solution / self._volume)[component]
        return solution

    def scores(self) -> np.ndarray:
        counts = self._counts[self._home]
        scores = self.green(self.labels.one_hot - counts / counts.sum(axis=1, keepdims=True))
        return self._settle(scores, self._counts[self.walk.components])

    def held_out(self, probes: Probes) -> np.ndarray:
        """A fold loses a source, and the mean that is taken from the others moves."""
        rows, targets = self.labels.indices, self.labels.one_hot
        _, others = probes.split(lambda *probe: self.green(*probe)[rows], targets)
        counts = self._counts[self._home] - targets
        means = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
        return self._settle(others - others.sum(axis=1, keepdims=True) * means, counts)

    @staticmethod
    def _settle(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """A component with one class has no source or sink; all of it is that class."""
        present = counts > 0
        single = present.sum(axis=1) == 1
        size = np.sqrt(np.mean(scores[~single] ** 2)) if not single.all() else 0
        scores[single] = 2 * (size or 1) * (present[single] - 1 / present.shape[1])
        return scores


class Poisson(GraphInference):
    """Labels are sources and sinks, not fixed values. Strong at one to five labels a class.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        decision: str = "argmax",
        class_prior: Any = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.decision = decision
        self.class_prior = class_prior
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _nonnegative(self, scores: np.ndarray) -> np.ndarray:
        return soften(scores)

    def _solve(self, labels: Labels) -> Solution:
        system = PoissonSystem(self._walk, labels, self._solver)
        scores, linear = system.scores(), system.linear
        linear.release()
        return Solution(scores, linear.n_iter, linear.residual, system=system)

    def _folds(self, solution: Solution, exact: bool | None) -> Folds | None:
        if self.decision == "cmn":
            return None
        probes = Probes(self._walk, self._labels.indices, exact)
        held_out = solution.system.held_out(probes)
        solution.system.linear.release()
        # The folds' sources average to a multiple of the full ones.
        return Folds(held_out, None, soften(solution.scores), probes.exact)
