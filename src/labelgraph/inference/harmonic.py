"""The harmonic solution (Gaussian random fields) and its leave-one-out by Sherman–Morrison."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_number, with_parameters
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.importance import GatedMethod
from labelgraph.inference.method import Folds, Solution, Task
from labelgraph.linalg.additions import Additions
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import Solver

# Up to this chance of return, 1 - r_t loses few digits.
_SAFE_RETURN = 0.97
# A row whose walk meets a label before a jump less often than this has scores that differ from the
# mean of all rows by about as little, which the decision's own factors can outweigh.
_LEAST_ABSORBED = 1e-4
# Jumps as rare as these only steady the solve, and are no part of what the user asks for.
_STEADYING_EPSILON = 1e-6
_ONE_LEVEL = ("neumann", "cg")


def _count_adrift(system: DampedSystem) -> int:
    return int(np.count_nonzero(system.linear.free & (system.restart > 1 - _LEAST_ABSORBED)))


@dataclass(eq=False)
class Release:
    """What releasing each label does. `escape` is 1 - r_t, and `shift` is δ_t."""

    held_out: np.ndarray
    escape: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, system: DampedSystem, probes: Probes) -> "Release":
        targets, whole = system.targets, system.solution_response()
        returns = system.return_probabilities() if probes.exact else None
        if returns is not None and returns[~system.alone].max(initial=0) < _SAFE_RETURN:
            others = whole - returns[:, None] * targets
            if system.epsilon > 0 and system.alone.any():
                # Nearly every walk from such a label returns, so that difference is all error.
                others[system.alone] = system.after_jump(system.alone, targets)
        else:
            others = probes.split(system.respond, targets, whole)[1]
        if system.are_shares:
            others = np.maximum(others, 0)
        # The other labels' share is 1 - r_t, without the cancellation of that subtraction.
        escape = others @ system.unit
        lone = (escape <= 0) | ((system.epsilon == 0) & system.alone)
        means = (targets.sum(axis=0) - targets) / max(1, len(targets) - 1)
        escape[lone] = np.inf
        held_out = np.where(lone[:, None], means, others / escape[:, None])
        return cls(held_out, escape, held_out - targets)

    def mean(self, system: DampedSystem, tol: float | None = None) -> np.ndarray:
        """F̄, the mean solution over the folds."""
        return system.solution + system.extend(self.shift / len(self.shift), tol)


@dataclass(frozen=True)
class HarmonicMethod(GatedMethod):
    epsilon: float

    def _system(self, task: Task) -> DampedSystem:
        start = task.start
        if start is not None and self.epsilon > 0:
            # The last column is for the chance to jump, which is nearly 0.
            start = np.pad(start, ((0, 0), (0, 1)))
        system = DampedSystem(task.walk, task.targets, self.epsilon, self.solver, start=start)
        if self.epsilon <= _STEADYING_EPSILON and _count_adrift(system):
            system.linear.free_workspace()
            system = DampedSystem(task.walk, task.targets, 0, self.solver)
        if system.hidden_error:
            raise InputError(
                "The scores cannot be computed accurately, since parts of the graph are joined to "
                f"the labels only by very weak edges: some are off by {system.hidden_error:.2g}. "
                "Remove those edges, raise the bandwidth, or label a row in each such part."
                + (" solver='multilevel' may also help." if self.solver.name in _ONE_LEVEL else "")
            )
        return system

    def _solved_system(self, task: Task) -> DampedSystem:
        """A solution that was corrected for added labels has no system of its own."""
        own = task.solution(self).system
        return own or task.shared(("system", self), lambda: self._system(task))

    def solve_plain(self, task: Task) -> Solution:
        if self in task.lasting and (corrected := task.lasting[self].solution(task.targets)):
            return Solution(corrected[0], 1, corrected[1])
        system = self._system(task)
        linear, caveat = system.linear, None
        linear.free_workspace()
        if adrift := _count_adrift(system):
            caveat = (
                f"{adrift} of {task.walk.n} rows are so far from every label that the random jumps "
                f"of epsilon={self.epsilon:g} drown the labels out, and their classes are "
                "unreliable. Leave epsilon at its default, or label some of them."
            )
        task.lasting.pop(self, None)
        if not caveat and system.epsilon == self.epsilon:
            task.lasting[self] = Additions(system)
        scores = system.solution[:, : task.targets.width]
        return Solution(scores, linear.n_iter, linear.residual, caveat=caveat, system=system)

    def influences(self, task: Task, row: int) -> np.ndarray:
        """Row `row` of the basis H, by one transposed solve."""
        if self.criterion:
            return replace(self, criterion=None).influences(task, row)
        system, unit = self._solved_system(task), task.unit_at(row)
        if row in system.rows:
            return unit[system.rows, 0]
        if system.epsilon == 0 and not system.reached[row]:
            return np.full(len(system.rows), 1 / len(system.rows))
        return np.maximum(system.adjoint(unit)[1][:, 0], 0)

    def solve_important(self, task: Task, criterion: str) -> Solution:
        solution = self.iterate(task, criterion, 1 - self.epsilon, clamped=True)
        reached = solution.scores.any(axis=1)
        mean = (solution.scores[reached] if self.epsilon else task.targets.values).mean(axis=0)
        solution.evidence = solution.scores.copy()
        solution.scores[~reached] = mean
        return solution

    def plain_folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds:
        system, targets = self._solved_system(task), task.targets
        probes = Probes(task.walk, targets.rows, exact)
        release, masses = Release.of(system, probes), None
        if with_masses:
            others = system.linear.free @ system.solution
            others = others + system.unlabeled_sums()[:, None] * release.shift
            masses = np.maximum(others, 0) + release.held_out
        system.linear.free_workspace()

        def mean() -> np.ndarray:
            # The correction to F is l times smaller than F, so it needs that much less accuracy.
            scores = release.mean(system, min(1e-3, self.solver.tol * len(targets.rows) * 10))
            system.linear.free_workspace()
            return np.maximum(scores, 0)

        return Folds(release.held_out[:, : targets.width], masses, mean, probes.exact)


@with_parameters
class Harmonic(MethodEstimator):
    """Gaussian random fields: each unlabelled row's scores are the mean of its neighbours'.

    A row's score for a class is the chance that a random walk from it meets a label of that class
    first. It is the quickest method, and its leave-one-out has a closed form. The default
    `decision` is "auto".

    Parameters
    ----------
    {graph}
    epsilon : float, default=1e-6
        The chance ε that the walk jumps to a random row at each step. Up to the default, it is
        set to 0 where the jumps would drown the labels, as on rows thousands of edges from any.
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
    {zhu}

    {oh_yang}

    Examples
    --------
    {example_digits}
    >>> model = lg.Harmonic().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    graph: Any = None
    _: KW_ONLY
    epsilon: float = 1e-6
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

    def _method(self) -> HarmonicMethod:
        check_number("epsilon", self.epsilon, "[0, 1)")
        return HarmonicMethod(
            self.epsilon,
            solver=Solver(self.solver, self.tol, self.max_iter),
            criterion=self.importance,
            threshold=self.importance_threshold,
        )
