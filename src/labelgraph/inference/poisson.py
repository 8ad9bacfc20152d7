"""Poisson learning (Calder, Cook, Thorpe and Slepčev)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.parameters import with_parameters
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Folds, Method, Solution, Task
from labelgraph.labels.targets import Targets
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk, reached_from, row_maxima


class PoissonSystem:
    """(D - W) F = sources on the labels, on each component apart, with θ-weighted mean 0."""

    def __init__(self, walk: Walk, targets: Targets, solver: Solver) -> None:
        self.walk, self.targets = walk, targets
        component = walk.components
        self._rows_of = sp.csr_array((walk.degree, (component, np.arange(walk.n))))
        self._volume = self._rows_of.sum(axis=1)[:, None]
        self._home = component[targets.rows]
        shape = len(self._volume), len(self._home)
        self._labels_of = sp.csr_array((np.ones(shape[1]), (self._home, range(shape[1]))), shape)
        self._totals = self._labels_of @ targets.values
        self._sizes = self._labels_of.sum(axis=1)[self._home, None]
        # The Laplacian is singular; holding one heavy row of each component at 0 loses nothing.
        heaviest = row_maxima(self._rows_of.indptr, self._rows_of.data)
        tops = np.flatnonzero(walk.degree == heaviest[component])
        free = reached_from(component, targets.rows)
        self._pinned = tops[np.unique(component[tops], return_index=True)[1]]
        free[self._pinned] = False
        self.linear = LinearSystem(walk, 1.0, free, solver)

    def green(
        self, sources: np.ndarray, tol: float | None = None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """G @ sources, over all rows."""
        component = self.walk.components
        rhs = self.targets.scatter(sources / self.walk.degree[self.targets.rows, None])
        rhs -= (self._labels_of @ sources / self._volume)[component]
        if start is not None:
            start = start - start[self._pinned][component]
        solution = self.linear.solve(rhs, tol, start)
        solution -= (self._rows_of @ solution / self._volume)[component]
        return solution

    def scores(self, start: np.ndarray | None = None) -> np.ndarray:
        sources = self.targets.values - self._totals[self._home] / self._sizes
        scores = self.green(sources, start=start)
        return self._settle(scores, self._totals[self.walk.components])

    def held_out(self, probes: Probes) -> np.ndarray:
        """A fold loses a source, and the mean that is taken from the others moves."""
        rows, values = self.targets.rows, self.targets.values
        are_shares = self.targets.are_shares
        # Rows of shares sum to 1, which gives the response to a constant without another column.
        sources = values if are_shares else np.column_stack([values, np.ones(len(rows))])
        _, others = probes.split(lambda *probe: self.green(*probe)[rows], sources)
        to_constant = others.sum(axis=1, keepdims=True) if are_shares else others[:, -1:]
        totals = self._totals[self._home] - values
        means = totals / np.maximum(1, self._sizes - 1)
        return self._settle(others[:, : values.shape[1]] - to_constant * means, totals)

    def _settle(self, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """A component with one class has no source or sink; all of it is that class."""
        if not self.targets.are_shares:
            return scores
        present = counts > 0
        single = present.sum(axis=1) == 1
        size = np.sqrt(np.mean(scores[~single] ** 2)) if not single.all() else 0
        scores[single] = 2 * (size or 1) * (present[single] - 1 / present.shape[1])
        return scores


@dataclass(frozen=True)
class PoissonMethod(Method):
    solver: Solver

    signed = True
    has_equal_masses = True

    def _system(self, task: Task) -> PoissonSystem:
        make = partial(PoissonSystem, task.walk, task.targets, self.solver)
        return task.shared(("system", self), make)

    def solve(self, task: Task) -> Solution:
        system = self._system(task)
        scores, linear = system.scores(task.start), system.linear
        linear.free_workspace()
        return Solution(scores, linear.n_iter, linear.residual)

    def influences(self, task: Task, row: int) -> np.ndarray:
        """The row of G at the labels of the row's own component, less its mean there."""
        rows, component, one = task.targets.rows, task.walk.components, np.ones((1, 1))
        system = PoissonSystem(task.walk, Targets(task.walk.n, np.array([row]), one), self.solver)
        column, is_near = system.green(one)[rows, 0], component[rows] == component[row]
        return is_near * (column - column[is_near].sum() / max(1, is_near.sum()))

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        if with_masses:
            return None
        system, probes = self._system(task), Probes(task.walk, task.targets.rows, exact)
        held_out = system.held_out(probes)
        system.linear.free_workspace()
        # The folds' sources average to a multiple of the full ones.
        return Folds(
            held_out, None, lambda: self.nonnegative(task.solution(self).scores), probes.exact
        )


@with_parameters
class Poisson(MethodEstimator):
    """Poisson learning: labels are sources and sinks, not fixed values.

    It is strong at one to five labels a class, if the classes are of similar size and the graph is
    connected. The default `decision` is "auto".

    Parameters
    ----------
    {graph}
    {decision}
    {solver}
    {stopping}
    {unlabeled}
    {running}

    Attributes
    ----------
    {method_attributes}

    References
    ----------
    J. Calder, B. Cook, M. Thorpe and D. Slepčev, "Poisson Learning: Graph Based Semi-Supervised
    Learning at Very Low Label Rates", ICML 2020.

    Examples
    --------
    {example_digits}
    >>> model = lg.Poisson().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    graph: Any = None
    _: KW_ONLY
    decision: str = "auto"
    class_prior: Any = None
    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _method(self) -> PoissonMethod:
        return PoissonMethod(Solver(self.solver, self.tol, self.max_iter))
