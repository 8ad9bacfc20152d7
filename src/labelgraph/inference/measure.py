"""Measure propagation (Subramanya and Bilmes)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from labelgraph._core.parameters import check_number, with_parameters
from labelgraph._core.progress import track
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Method, Solution, Task, lean_faint_rows
from labelgraph.linalg.neumann import default_sweeps
from labelgraph.linalg.system import Solver, warn_unconverged
from labelgraph.linalg.walk import reached_from

# The least departure from uniform that a published distribution can show.
_VISIBLE = 1e-9
# Each row must also have settled to this share of its own size, however faint it is.
_ROW_TOL = 1e-3
_UNDERFLOW = 1e-290


@dataclass(frozen=True)
class MeasureMethod(Method):
    mu: float
    nu: float
    alpha: float
    solver: Solver

    def solve(self, task: Task) -> Solution:
        """p and q are held as c·p - 1, which keeps the faint evidence of a far label."""
        walk, targets, c = task.walk, task.targets, task.targets.width
        targets.require_shares("Measure propagation")
        step, average = walk.kernel().multiply, np.full((c, 1), 1 / c)
        degree = self.mu * task.graph.weights.sum(axis=1)[:, None]
        loop = self.mu * self.alpha
        p_total = self.nu + degree + loop
        q_total = ~targets.unknown[:, None] + degree + loop
        source = targets.scatter(c * targets.values - 1) / q_total
        reached = reached_from(walk.components, targets.rows)

        def mix(values: np.ndarray, total: np.ndarray) -> np.ndarray:
            mixed = step(values)
            mixed *= degree / total
            mixed += values * (loop / total)
            return mixed

        p, q, waiting = np.zeros((walk.n, c)), source, walk.n + 1
        budget = self.solver.max_iter or default_sweeps(10 * len(walk.indices))
        sweeps, change = 0, np.inf
        for sweeps in track(iter(range(1, budget + 1)), "measure propagation"):
            logs = mix(np.log1p(np.maximum(q, 1e-16 - 1)), p_total)
            odds = np.expm1(logs - logs @ average)
            mean = odds @ average
            previous, p = p, (odds - mean) / (1 + mean)
            q = source + mix(p, q_total)
            if sweeps % 4 == 0 or sweeps == budget:
                moved, size = np.abs(p - previous) @ average, np.abs(p) @ average
                change = float(np.linalg.norm(p - previous) / np.linalg.norm(1 + previous))
                was_waiting, waiting = waiting, int(np.sum(size[reached] == 0))
                settled = (moved <= _ROW_TOL * size + _UNDERFLOW).all() and waiting == was_waiting
                if change < self.solver.tol and settled:
                    break
        if change >= self.solver.tol:
            warn_unconverged("Measure propagation", sweeps, change, self.solver.tol)
        size = np.abs(p).max(axis=1, keepdims=True)
        visible = 1 + p / np.maximum(size, 1e-300) * np.maximum(size, _VISIBLE)
        # Rows that float64 cannot tell from uniform have had no label.
        visible[size[:, 0] <= _UNDERFLOW] = 0
        evidence = lean_faint_rows(task, np.maximum(visible, 0), p, _UNDERFLOW, Solver())
        return Solution((1 + p) / c, sweeps, change, evidence)


@with_parameters
class MeasurePropagation(MethodEstimator):
    """Measure propagation: minimises divergences between neighbours' distributions.

    Its leave-one-out has no closed form, so it refits for each label. The default `decision` is
    "argmax".

    Parameters
    ----------
    {graph}
    mu : float, default=0.05
        The weight of the graph against the labels. It is in units of the edge weights, so this is
        the one method that depends on their scale.
    nu : float, default=0.01
        The pull towards the uniform distribution.
    alpha : float, default=1.0
        The weight of the loop that ties a row's two distributions together.
    {decision}
    {stopping}
    {unlabeled}
    {running}

    Attributes
    ----------
    {method_attributes}

    References
    ----------
    A. Subramanya and J. Bilmes, "Semi-Supervised Learning with Measure Propagation", JMLR 12, 2011.

    Examples
    --------
    {example_digits}
    >>> model = lg.MeasurePropagation().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    graph: Any = None
    _: KW_ONLY
    mu: float = 0.05
    nu: float = 0.01
    alpha: float = 1.0
    decision: str = "argmax"
    class_prior: Any = None
    tol: float = 1e-8
    max_iter: int | None = None
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _method(self) -> MeasureMethod:
        check_number("mu", self.mu, "(0, inf)")
        check_number("nu", self.nu, "[0, inf)")
        check_number("alpha", self.alpha, "(0, inf)")
        return MeasureMethod(self.mu, self.nu, self.alpha, Solver("auto", self.tol, self.max_iter))
