"""Measure propagation (Subramanya and Bilmes)."""

from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_number
from labelgraph._core.progress import track
from labelgraph.inference.base import GraphInference
from labelgraph.inference.results import Solution
from labelgraph.linalg.neumann import default_sweeps
from labelgraph.linalg.system import warn_unconverged
from labelgraph.linalg.walk import reached_from

# The least departure from uniform that a published distribution can show.
_VISIBLE = 1e-9
_ROW_TOL = 1e-3


class MeasurePropagation(GraphInference):
    """Minimises Kullback–Leibler divergences between neighbours' distributions.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.
    mu : float, default=0.05
        The weight of the graph against the labels. It is in units of the edge weights, so this is
        the one method that depends on their scale.
    nu : float, default=0.01
        The pull towards the uniform distribution.
    alpha : float, default=1.0
        The weight of the loop that ties a row's two distributions together.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        mu: float = 0.05,
        nu: float = 0.01,
        alpha: float = 1.0,
        decision: str = "argmax",
        class_prior: Any = None,
        tol: float = 1e-8,
        max_iter: int | None = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.mu = mu
        self.nu = nu
        self.alpha = alpha
        self.decision = decision
        self.class_prior = class_prior
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("mu", self.mu, "(0, inf)")
        check_number("nu", self.nu, "[0, inf)")
        check_number("alpha", self.alpha, "(0, inf)")

    def _solve(self, labels: Labels) -> Solution:
        """p and q are held as c·p - 1, which keeps the faint evidence of a far label."""
        walk, c = self._walk, len(labels.classes)
        step, average = walk.kernel().multiply, np.full((c, 1), 1 / c)
        degree = self.mu * self.graph_.weights_.sum(axis=1)[:, None]
        loop = self.mu * self.alpha
        p_total = self.nu + degree + loop
        q_total = ~labels.unlabeled[:, None] + degree + loop
        source = labels.scatter(c * labels.one_hot - 1) / q_total
        reached = reached_from(walk.components, labels.indices)

        def mix(values: np.ndarray, total: np.ndarray) -> np.ndarray:
            mixed = step(values)
            mixed *= degree / total
            mixed += values * (loop / total)
            return mixed

        p, q, waiting = np.zeros((walk.n, c)), source, walk.n + 1
        budget = self.max_iter or default_sweeps(10 * len(walk.indices))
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
                settled = (moved <= _ROW_TOL * size + 1e-290).all() and waiting == was_waiting
                if change < self.tol and settled:
                    break
        if change >= self.tol:
            warn_unconverged("Measure propagation", sweeps, change, self.tol)
        size = np.abs(p).max(axis=1, keepdims=True)
        visible = 1 + p / np.maximum(size, 1e-300) * np.maximum(size, _VISIBLE)
        # A row that float64 cannot tell from uniform has had no label.
        visible[size[:, 0] < 1e-290] = 0
        return Solution((1 + p) / c, sweeps, change, np.maximum(visible, 0))
