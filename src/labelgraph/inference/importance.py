"""Vertex importance (Oh and Yang): its gate, and the loop round its kernel."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_choice, check_number
from labelgraph._core.threads import n_threads
from labelgraph._kernels import importance as kernel
from labelgraph.inference.base import GraphInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.linalg import hierarchy
from labelgraph.linalg.neumann import default_sweeps
from labelgraph.linalg.walk import reached_from

_WORK_PER_CALL = 5e8


class ImportanceInference(GraphInference):
    """A method with two forms: `_solve_plain`, and `_solve_important` where the gate is open."""

    importance: str | None
    importance_threshold: float | None

    def _solve_plain(self, labels: Labels) -> Solution:
        raise NotImplementedError

    def _solve_important(self, labels: Labels, criterion: str) -> Solution:
        raise NotImplementedError

    def _plain_folds(self, solution: Solution, exact: bool | None) -> Folds:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("importance", self.importance, (None, *kernel.CRITERIA))
        check_number("importance_threshold", self.importance_threshold, "[0, 1]", optional=True)

    def _solve(self, labels: Labels) -> Solution:
        threshold = self.importance_threshold
        if self.importance and (threshold is None or self._gate(labels).nonsmoothness > threshold):
            return self._solve_important(labels, self.importance)
        return self._solve_plain(labels)

    def _folds(self, solution: Solution, exact: bool | None) -> Folds | None:
        if solution.importance is not None:
            return None
        folds = self._plain_folds(solution, exact)
        if self.importance:
            opens = self._gate(self._labels).without_each > self.importance_threshold
            folds.doubtful = opens if folds.doubtful is None else opens | folds.doubtful
        return folds

    def _iterate(self, labels: Labels, criterion: str, damping: float, clamped: bool) -> Solution:
        """GRF if `clamped`, else LS, from F = Y, until F settles and has arrived everywhere."""
        walk = self._walk
        reached = reached_from(walk.components, labels.indices)
        order = hierarchy.local_order(walk, reached)
        level = hierarchy.restricted(walk, 1.0, order)
        scores, values, source = labels.scatter(labels.one_hot)[order], level.values, None
        active = (labels.unlabeled[order] | (not clamped)).view(np.uint8)
        if not clamped:
            root = np.sqrt(level.mass)
            values = values * np.repeat(root, np.diff(level.indptr)) / root[level.indices]
            source = (1 - damping) * scores

        system = level.indptr, level.indices, values, criterion, active, source, damping, len(order)
        budget = self.max_iter or default_sweeps(len(values))
        per_call = max(1, int(_WORK_PER_CALL / ((len(values) + len(order)) * scores.shape[1])))
        sweeps, change, waiting, least = 0, np.inf, len(order), 0
        while sweeps < budget and (change >= self.tol or sweeps < least):
            count = min(per_call, budget - sweeps, 20 + sweeps // 4)
            tol = 0 if sweeps < least else self.tol
            done, change = kernel.iterate(*system, scores, count, tol, n_threads())
            sweeps += done
            # The last rows to be reached are too faint to count in the change; give them time.
            still_waiting = int(np.sum(~scores.any(axis=1)))
            least, waiting = (2 * sweeps if still_waiting < waiting else least), still_waiting
        if change >= self.tol:
            warnings.warn(
                f"The iteration with importance={criterion!r} cycles or ran out of steps: after "
                f"{sweeps} the residual is {change:.2g}, above tol={self.tol:g}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        all_scores, importance = np.zeros((walk.n, scores.shape[1])), np.ones(walk.n)
        all_scores[order], importance[order] = scores, kernel.importance(criterion, scores, active)
        return Solution(all_scores, sweeps, change, importance=importance)
