"""The harmonic solution after labels were added, by Sherman–Morrison–Woodbury.

With M = I - P̃_UU for the first labels, and G the columns of M⁻¹ at the rows B that have been
labelled since, the solution is F + G·G_BB⁻¹·(Y_B - F_B). Each new label costs one column of a
solve, with the set-up that the first solve made.
"""

import numpy as np

from labelgraph.labels.targets import Targets
from labelgraph.linalg.damped import DampedSystem

# A solve takes about as long for this many columns as for one.
_FREE_COLUMNS = 8
# Each added label keeps a column, so after this many a new solve starts afresh.
_MOST_ADDED = 32
# The columns' errors add to that of the first solution, so they are solved this much more exactly.
_FINER = 10


class Additions:
    def __init__(self, system: DampedSystem) -> None:
        self._system = system
        self._columns: dict[int, np.ndarray] = {}

    def solution(self, targets: Targets) -> tuple[np.ndarray, float] | None:
        """The scores for these targets and their residual, or None if a new solve is better."""
        system = self._system
        is_added = ~np.isin(targets.rows, system.rows)
        added = targets.rows[is_added]
        missing = [row for row in added.tolist() if row not in self._columns]
        if not (
            np.array_equal(targets.values[~is_added], system.targets)
            and np.array_equal(targets.rows[~is_added], system.rows)
            and system.linear.free[added].all()
            and len(missing) <= max(_FREE_COLUMNS, targets.width)
            and len(missing) + len(self._columns) <= _MOST_ADDED
        ):
            return None
        if missing:
            self._columns.update(zip(missing, self._inverse_columns(missing), strict=True))
        scores = system.solution.copy()
        if len(added):
            green = np.array([self._columns[row] for row in added.tolist()]).T
            gaps = targets.values[is_added] - scores[added]
            scores += green @ np.linalg.solve(green[added], gaps)
            np.clip(scores, 0, 1, out=scores)
            scores[added] = targets.values[is_added]
        if system.epsilon == 0:
            scores[~system.reached] = targets.values.mean(axis=0)
        residual = self._residual(scores, targets)
        return (scores, residual) if residual <= system.linear.solver.tol else None

    def _inverse_columns(self, rows: list[int]) -> np.ndarray:
        """Columns of M⁻¹, one to a row of the result."""
        system = self._system
        sources = np.zeros((system.walk.n, len(rows)))
        sources[rows, range(len(rows))] = 1
        columns = system.linear.solve(sources, system.linear.tol / _FINER).T
        system.linear.free_workspace()
        return columns + np.outer(columns.sum(axis=1) / system.n_absorbed, system.restart)

    def _residual(self, scores: np.ndarray, targets: Targets) -> float:
        system, walk = self._system, self._system.walk
        free = system.reached & targets.unknown
        left = walk.step(scores)
        left *= system.damping
        left -= scores
        left += system.epsilon * (np.ones(walk.n) @ scores) / walk.n
        entering = walk.columns(targets.rows)
        touched = np.unique(entering.indices[free[entering.indices]])
        sizes = np.linalg.norm(entering[touched] @ targets.values, axis=0)
        return float((np.sqrt(free @ np.square(left, out=left)) / np.where(sizes, sizes, 1)).max())
