"""Probabilistic graph-based pointwise smoothness (Fang, Chang and Lauw; PGP)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from labelgraph._core.parameters import check_number, with_parameters
from labelgraph._kernels.importance import importance as importance_of
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.importance import GatedMethod
from labelgraph.inference.method import Folds, Solution, Task, first_meetings
from labelgraph.labels.targets import Targets
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.decay import faint_below, solve_decaying
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import LIGHTEST, Walk


def _per_unit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """n_y over the total of class y's chain; 0 for a class that has no label."""
    return np.divide(counts, totals, out=np.zeros(totals.shape), where=counts > 0)


@dataclass(frozen=True)
class PGPMethod(GatedMethod):
    alpha: float

    def _chains(
        self,
        walk: Walk,
        damping: float,
        targets: Targets,
        values: np.ndarray,
        measure: np.ndarray,
        start: np.ndarray | None = None,
    ) -> Solution:
        """π is `measure` times the clamped solution for `values`, normalised by class."""
        system = ClampedSystem(walk, targets.rows, damping, self.solver)
        clamped, visible = solve_decaying(system.linear, system.entering @ values, start)
        clamped[targets.rows] = visible[targets.rows] = values
        system.linear.free_workspace()
        factors = _per_unit(targets.totals, measure @ clamped)
        scores = measure[:, None] * clamped * factors
        evidence = visible * (factors / factors.max())
        linear = system.linear
        return Solution(scores, linear.n_iter, linear.residual, evidence, system=(system, clamped))

    def solve_plain(self, task: Task) -> Solution:
        walk, targets = task.walk, task.targets
        targets.require_shares("PGP")
        start = None
        if task.start is not None:
            # Each class's clamped solution is 1 on its labels, and less elsewhere.
            start = task.start / walk.degree[:, None]
            start /= np.maximum(start.max(axis=0), 1e-300)
        return self._chains(walk, 1 - self.alpha, targets, targets.values, walk.degree, start)

    def influences(self, task: Task, row: int) -> np.ndarray:
        targets, degree = task.targets, task.walk.degree
        clamped = task.solution(replace(self, criterion=None)).system[1]
        factors = targets.values @ _per_unit(targets.totals, degree @ clamped)
        return degree[row] * factors * first_meetings(task, row, 1 - self.alpha, self.solver)

    def solve_important(self, task: Task, criterion: str) -> Solution:
        """The reweighted chains are again a clamped solve, on the weights w_ij ω_i ω_j."""
        walk, targets, onward = task.walk, task.targets, 1 - self.alpha
        first = self.solve_plain(task).evidence
        assert first is not None
        importance = importance_of(criterion, first, np.ones(walk.n, np.uint8))
        moves = onward * walk.probabilities * importance[walk.indices]
        returning = self.alpha + onward * walk.leak
        row_totals = returning + onward * walk.step(importance[:, None])[:, 0]
        measure = walk.degree * importance * row_totals
        reweighted = Walk(
            walk.indptr,
            walk.indices,
            moves / np.repeat(row_totals, np.diff(walk.indptr)),
            np.maximum(measure, LIGHTEST * measure.max()),
            returning / row_totals,
        )
        values = targets.values / row_totals[targets.rows, None]
        solution = self._chains(reweighted, 1.0, targets, values, measure)
        solution.importance = importance
        return solution

    def plain_folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds:
        """Releasing a label is the rank-one change of the harmonic solution, then a new total."""
        solution = task.solution(self)
        system, clamped = solution.system
        rows, targets, degree = task.targets.rows, task.targets.values, task.walk.degree
        probes = Probes(task.walk, rows, exact)
        returns, others = probes.split(
            lambda *probe: system.leaving @ system.absorb(*probe), targets
        )
        held = np.maximum(others, 0) / (1 - np.clip(returns, 0, system.damping))[:, None]
        shift, free = held - targets, system.linear.free
        # By symmetry, θᵀH_t over the unlabelled rows is θ_t times the steps of a walk from t.
        steps = system.leaving @ system.linear.solve(np.ones((len(degree), 1)))
        free_totals = np.maximum((degree * free) @ clamped + degree[rows, None] * steps * shift, 0)
        held_totals = degree[rows, None] * held
        label_totals = degree[rows] @ targets - degree[rows, None] * targets
        factors = _per_unit(task.targets.totals - targets, free_totals + held_totals + label_totals)

        faint = faint_below(system.linear)
        system.linear.free_workspace()

        def mean() -> np.ndarray:
            scores = clamped * factors.sum(axis=0) + system.absorb(shift * factors)
            system.linear.free_workspace()
            is_clear = clamped.sum(axis=1, keepdims=True) > faint
            assert solution.evidence is not None
            return np.maximum(np.where(is_clear, scores, solution.evidence), 0)

        masses = (free_totals + held_totals) * factors
        doubtful = probes.exact & (held.sum(axis=1) < faint / 10)
        return Folds(held_totals * factors, masses, mean, probes.exact, doubtful)


@with_parameters
class PGP(MethodEstimator):
    """Probabilistic pointwise smoothness: one Markov chain for each class.

    A chain walks the graph and returns to its class's labels. A row's score for a class is its
    stationary probability in that chain, times the class's count of labels. The default `decision`
    is "argmax".

    Parameters
    ----------
    {graph}
    alpha : float, default=0.2
        The chance, at each step, that a chain returns to its class's labels.
    {decision}
    {importance}
    {solver}
    {stopping}
    {unlabeled}
    {running}

    Attributes
    ----------
    {method_attributes}

    References
    ----------
    Y. Fang, K. C.-C. Chang and H. W. Lauw, "Graph-based Semi-supervised Learning: Realizing
    Pointwise Smoothness Probabilistically", ICML 2014.

    {oh_yang}

    Examples
    --------
    {example_digits}
    >>> model = lg.PGP().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    graph: Any = None
    _: KW_ONLY
    alpha: float = 0.2
    decision: str = "argmax"
    class_prior: Any = None
    importance: str | None = None
    importance_threshold: float | None = 0.15
    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _method(self) -> PGPMethod:
        check_number("alpha", self.alpha, "(0, 1)")
        return PGPMethod(
            self.alpha,
            solver=Solver(self.solver, self.tol, self.max_iter),
            criterion=self.importance,
            threshold=self.importance_threshold,
        )
