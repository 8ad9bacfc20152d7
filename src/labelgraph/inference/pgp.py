"""Probabilistic graph-based pointwise smoothness (Fang, Chang and Lauw; PGP)."""

from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_number
from labelgraph._kernels.importance import importance as importance_of
from labelgraph.inference.importance import ImportanceInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.decay import faint_below, solve_decaying
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.walk import LIGHTEST, Walk


def _per_unit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """n_y over the total of class y's chain; 0 for a class that has no label."""
    return np.divide(counts, totals, out=np.zeros(totals.shape), where=counts > 0)


class PGP(ImportanceInference):
    """One Markov chain per class y; a row's score is n_y times its stationary probability.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.
    alpha : float, default=0.2
        The chance, at each step, that a chain returns to its class's labels.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        alpha: float = 0.2,
        decision: str = "argmax",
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "(0, 1)")

    def _chains(
        self, walk: Walk, damping: float, labels: Labels, values: np.ndarray, measure: np.ndarray
    ) -> Solution:
        """π is `measure` times the clamped solution for `values`, normalised by class."""
        system = ClampedSystem(walk, labels.indices, damping, self._solver)
        clamped, visible = solve_decaying(system.linear, system.entering @ values)
        clamped[labels.indices] = visible[labels.indices] = values
        system.linear.release()
        factors = _per_unit(labels.counts, measure @ clamped)
        scores = measure[:, None] * clamped * factors
        evidence = visible * (factors / factors.max())
        linear = system.linear
        return Solution(scores, linear.n_iter, linear.residual, evidence, system=(system, clamped))

    def _solve_plain(self, labels: Labels) -> Solution:
        return self._chains(self._walk, 1 - self.alpha, labels, labels.one_hot, self._walk.degree)

    def _solve_important(self, labels: Labels, criterion: str) -> Solution:
        """The reweighted chains are again a clamped solve, on the weights w_ij ω_i ω_j."""
        walk, onward = self._walk, 1 - self.alpha
        first = self._solve_plain(labels).evidence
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
        values = labels.one_hot / row_totals[labels.indices, None]
        solution = self._chains(reweighted, 1.0, labels, values, measure)
        solution.importance = importance
        return solution

    def _plain_folds(self, solution: Solution, exact: bool | None) -> Folds:
        """Releasing a label is the rank-one change of the harmonic solution, then a new total."""
        (system, clamped), labels = solution.system, self._labels
        rows, targets, degree = labels.indices, labels.one_hot, self._walk.degree
        probes = Probes(self._walk, rows, exact)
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
        factors = _per_unit(labels.counts - targets, free_totals + held_totals + label_totals)

        mean = clamped * factors.sum(axis=0) + system.absorb(shift * factors)
        faint = faint_below(system.linear)
        mean = np.where(clamped.sum(axis=1, keepdims=True) > faint, mean, solution.evidence)
        system.linear.release()
        masses = (free_totals + held_totals) * factors
        doubtful = probes.exact & (held.sum(axis=1) < faint / 10)
        return Folds(held_totals * factors, masses, np.maximum(mean, 0), probes.exact, doubtful)
