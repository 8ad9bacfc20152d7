"""Vertex importance (Oh and Yang): its gate, and the loop round its kernel."""

from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._core.exceptions import warn
from labelgraph._core.parameters import check_choice, check_number
from labelgraph._core.threads import n_threads
from labelgraph._kernels import importance as kernel
from labelgraph.inference.method import Folds, Method, Solution, Task
from labelgraph.linalg import hierarchy
from labelgraph.linalg.neumann import default_sweeps
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import reached_from

# Multiply-adds between chances for Ctrl-C: a few tenths of a second.
_WORK_PER_CALL = 5e8


@dataclass(eq=False)
class Gate:
    n_edges: int
    nonsmoothness: float
    without_each: np.ndarray  # ns_l with each label hidden in turn

    @classmethod
    def of(cls, task: Task) -> "Gate":
        entries = task.graph.weights_between(task.targets.rows).tocoo()
        codes = task.targets.values.argmax(axis=1)
        weights = entries.data / entries.data.max(initial=1e-300)
        crossing = weights * (codes[entries.row] != codes[entries.col])
        # Entry t leaves out label t's edges. The extra last entry leaves out none.
        cut, total = (
            part.sum() - 2 * np.bincount(entries.row, part, len(codes) + 1)
            for part in (crossing, weights)
        )
        ratios = np.divide(cut, total, out=np.zeros(len(cut)), where=total > 1e-12 * total[-1])
        return cls(entries.nnz // 2, float(ratios[-1]), ratios[:-1])


@dataclass(frozen=True, kw_only=True)
class GatedMethod(Method):
    """A method with two forms: with vertex importance if the gate is open, and plain if not."""

    solver: Solver
    criterion: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        check_choice("importance", self.criterion, (None, *kernel.CRITERIA))
        check_number("importance_threshold", self.threshold, "[0, 1]", optional=True)

    def solve_plain(self, task: Task) -> Solution:
        raise NotImplementedError

    def solve_important(self, task: Task, criterion: str) -> Solution:
        raise NotImplementedError

    def plain_folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds:
        raise NotImplementedError

    def _is_open(self, task: Task) -> bool:
        return self.threshold is None or Gate.of(task).nonsmoothness > self.threshold

    def solve(self, task: Task) -> Solution:
        if self.criterion and self._is_open(task):
            task.targets.require_shares("Vertex importance")
            return self.solve_important(task, self.criterion)
        return self.solve_plain(task)

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        if self.criterion and self._is_open(task):
            return None
        folds = self.plain_folds(task, exact, with_masses)
        if self.criterion:
            opens = Gate.of(task).without_each > self.threshold
            folds.doubtful = opens if folds.doubtful is None else opens | folds.doubtful
        return folds

    def iterate(self, task: Task, criterion: str, damping: float, clamped: bool) -> Solution:
        """GRF if `clamped`, else LS, from F = Y, until F settles and has arrived everywhere."""
        walk, targets = task.walk, task.targets
        reached = reached_from(walk.components, targets.rows)
        order = hierarchy.local_order(walk, reached)
        level = hierarchy.restricted(walk, 1.0, order)
        scores, values, source = targets.scatter(targets.values)[order], level.values, None
        active = (targets.unknown[order] | (not clamped)).view(np.uint8)
        if not clamped:
            root = np.sqrt(level.mass)
            values = values * np.repeat(root, np.diff(level.indptr)) / root[level.indices]
            source = (1 - damping) * scores

        system = level.indptr, level.indices, values, criterion, active, source, damping, len(order)
        budget = self.solver.max_iter or default_sweeps(len(values))
        per_call = max(1, int(_WORK_PER_CALL / ((len(values) + len(order)) * scores.shape[1])))
        sweeps, change, waiting, least = 0, np.inf, len(order), 0
        while sweeps < budget and (change >= self.solver.tol or sweeps < least):
            count = min(per_call, budget - sweeps, 20 + sweeps // 4)
            tol = 0 if sweeps < least else self.solver.tol
            done, change = kernel.iterate(*system, scores, count, tol, n_threads())
            sweeps += done
            # The last rows to be reached are too faint to count in the change; give them time.
            still_waiting = int(np.sum(~scores.any(axis=1)))
            least, waiting = (2 * sweeps if still_waiting < waiting else least), still_waiting
        if change >= self.solver.tol:
            warn(
                f"The iteration with importance={criterion!r} cycles or ran out of steps: after "
                f"{sweeps} steps the residual is {change:.2g}, above tol={self.solver.tol:g}, so "
                "the scores may be inexact. Raise max_iter or tol, or try another importance.",
                ConvergenceWarning,
            )
        all_scores, importance = np.zeros((walk.n, scores.shape[1])), np.ones(walk.n)
        all_scores[order], importance[order] = scores, kernel.importance(criterion, scores, active)
        return Solution(all_scores, sweeps, change, importance=importance)
