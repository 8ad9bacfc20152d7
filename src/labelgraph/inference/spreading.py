"""Label spreading (Zhou et al.'s local and global consistency; LS)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from labelgraph._core.parameters import check_number, with_parameters
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.importance import GatedMethod
from labelgraph.inference.method import Folds, Solution, Task
from labelgraph.linalg.decay import faint_below, solve_decaying
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import reached_from


@dataclass(frozen=True)
class SpreadingMethod(GatedMethod):
    alpha: float

    overrules_labels = True

    def solve_plain(self, task: Task) -> Solution:
        # (I - αS)⁻¹ = D^½ (I - αP)⁻¹ D^-½.
        walk, targets = task.walk, task.targets
        root = np.sqrt(walk.degree)[:, None]
        reached = reached_from(walk.components, targets.rows)
        system = LinearSystem(walk, self.alpha, reached, self.solver)
        rhs = targets.scatter((1 - self.alpha) * targets.values / root[targets.rows])
        start = None if task.start is None else task.start / root
        solution, visible = (
            solve_decaying(system, rhs, start) if targets.are_shares else (system.solve(rhs), None)
        )
        system.free_workspace()
        return Solution(root * solution, system.n_iter, system.residual, visible, system=system)

    def influences(self, task: Task, row: int) -> np.ndarray:
        """The Green's matrix is symmetric, so its row is one solve."""
        walk, rows, root = task.walk, task.targets.rows, np.sqrt(task.walk.degree)
        system = LinearSystem(walk, self.alpha, reached_from(walk.components, [row]), self.solver)
        column = solve_decaying(system, task.unit_at(row))[0][rows, 0]
        return (1 - self.alpha) * root[rows] * column / root[row]

    def solve_important(self, task: Task, criterion: str) -> Solution:
        return self.iterate(task, criterion, self.alpha, clamped=False)

    def plain_folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds:
        """F is linear in Y, so a fold is F less one column of the Green's matrix G."""
        solution, targets = task.solution(self), task.targets
        system, rows, root = solution.system, targets.rows, np.sqrt(task.walk.degree)[:, None]

        def at_labels(source: np.ndarray, tol: float | None = None) -> np.ndarray:
            return (1 - self.alpha) * root[rows] * system.solve(source / root, tol)[rows]

        def green(values: np.ndarray, tol: float | None) -> np.ndarray:
            return at_labels(targets.scatter(values), tol)

        probes = Probes(task.walk, rows, exact)
        held_out, masses, faint = probes.split(green, targets.values)[1], None, None
        if targets.are_shares:
            held_out = np.maximum(held_out, 0)
            faint = probes.exact & (held_out.sum(axis=1) < faint_below(system) / 10)
        if with_masses:
            unlabeled = system.free & targets.unknown
            # G is symmetric, so the sums of its columns are one more solve.
            lost = at_labels(unlabeled[:, None].astype(float)) * targets.values
            masses = np.maximum(unlabeled @ solution.scores - lost, 0) + held_out
        system.free_workspace()
        # The mean of the folds is a multiple of F.
        mean = solution.scores if solution.evidence is None else solution.evidence
        return Folds(held_out, masses, lambda: mean, probes.exact, faint)


@with_parameters
class Spreading(MethodEstimator):
    """Label spreading: F = (1-α)(I - αS)⁻¹Y, with S = D^-½ W D^-½.

    Labels are sources whose influence fades with distance, so a wrong label does less harm than
    under `Harmonic`. With decision="argmax" this is scikit-learn's `LabelSpreading`, and like that
    it may then overrule a given label. The default `decision` is "auto".

    Parameters
    ----------
    {graph}
    alpha : float, default=0.9
        How much of its scores a row takes from its neighbours.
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
    D. Zhou, O. Bousquet, T. Lal, J. Weston and B. Schölkopf, "Learning with Local and Global
    Consistency", NIPS 2003.

    {oh_yang}

    Examples
    --------
    {example_digits}
    >>> model = lg.Spreading().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    graph: Any = None
    _: KW_ONLY
    alpha: float = 0.9
    decision: str = "auto"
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

    def _method(self) -> SpreadingMethod:
        check_number("alpha", self.alpha, "(0, 1)")
        return SpreadingMethod(
            self.alpha,
            solver=Solver(self.solver, self.tol, self.max_iter),
            criterion=self.importance,
            threshold=self.importance_threshold,
        )
