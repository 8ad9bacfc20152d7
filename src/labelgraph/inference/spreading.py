"""Label spreading (Zhou et al.'s local and global consistency; LS)."""

from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_number
from labelgraph.inference.importance import ImportanceInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.linalg.decay import faint_below, solve_decaying
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem
from labelgraph.linalg.walk import reached_from


class Spreading(ImportanceInference):
    """Label spreading: F = (1-α)(I - αS)⁻¹Y, with S = D^-½ W D^-½.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.
    alpha : float, default=0.9
        How much of its scores a row takes from its neighbours.
    decision : {"cmn", "argmax"}, default="cmn"
        With "argmax" this is scikit-learn's `LabelSpreading`, which may overrule a given label.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        alpha: float = 0.9,
        decision: str = "cmn",
        class_prior: Any = None,
        importance: str | None = None,
        importance_threshold: float | None = 0.15,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.alpha = alpha
        self.decision = decision
        self.class_prior = class_prior
        self.importance = importance
        self.importance_threshold = importance_threshold
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _keeps_labels(self) -> bool:
        return self.decision == "cmn"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "(0, 1)")

    def _solve_plain(self, labels: Labels) -> Solution:
        # (I - αS)⁻¹ = D^½ (I - αP)⁻¹ D^-½.
        walk = self._walk
        root = np.sqrt(walk.degree)[:, None]
        reached = reached_from(walk.components, labels.indices)
        system = LinearSystem(walk, self.alpha, reached, self._solver)
        rhs = labels.scatter((1 - self.alpha) * labels.one_hot / root[labels.indices])
        solution, visible = solve_decaying(system, rhs)
        system.release()
        return Solution(root * solution, system.n_iter, system.residual, visible, system=system)

    def _solve_important(self, labels: Labels, criterion: str) -> Solution:
        return self._iterate(labels, criterion, self.alpha, clamped=False)

    def _plain_folds(self, solution: Solution, exact: bool | None) -> Folds:
        """F is linear in Y, so a fold is F less one column of the Green's matrix G."""
        system, labels = solution.system, self._labels
        rows, root = labels.indices, np.sqrt(self._walk.degree)[:, None]

        def at_labels(source: np.ndarray, tol: float | None = None) -> np.ndarray:
            return (1 - self.alpha) * root[rows] * system.solve(source / root, tol)[rows]

        def green(values: np.ndarray, tol: float | None) -> np.ndarray:
            return at_labels(labels.scatter(values), tol)

        probes = Probes(self._walk, rows, exact)
        _, held_out = probes.split(green, labels.one_hot)
        held_out, masses = np.maximum(held_out, 0), None
        if self.decision == "cmn":
            unlabeled = system.free & labels.unlabeled
            # G is symmetric, so the sums of its columns are one more solve.
            lost = at_labels(unlabeled[:, None].astype(float)) * labels.one_hot
            masses = np.maximum(unlabeled @ solution.scores - lost, 0) + held_out
        system.release()
        assert solution.evidence is not None
        faint = probes.exact & (held_out.sum(axis=1) < faint_below(system) / 10)
        return Folds(held_out, masses, solution.evidence, probes.exact, faint)
