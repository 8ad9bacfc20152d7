"""The harmonic solution (Gaussian random fields) and its leave-one-out by Sherman–Morrison."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_number
from labelgraph.inference.importance import ImportanceInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.probes import Probes

# Up to this chance of return, 1 - r_t loses few digits.
_SAFE_RETURN = 0.97


@dataclass(eq=False)
class Release:
    """What releasing each label does. `escape` is 1 - r_t, and `shift` is δ_t."""

    held_out: np.ndarray
    escape: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, system: DampedSystem, targets: np.ndarray, probes: Probes) -> "Release":
        returns = system.return_probabilities() if probes.exact else None
        if returns is not None and returns[~system.alone].max(initial=0) < _SAFE_RETURN:
            others = system.solution_response() - returns[:, None] * targets
            if system.epsilon > 0 and system.alone.any():
                # Nearly every walk from such a label returns, so that difference is all error.
                others[system.alone] = system.after_jump(system.alone, targets)
        else:
            others = probes.split(system.respond, targets)[1]
        others = np.maximum(others, 0)
        # The other labels' share is 1 - r_t without the cancellation.
        escape = others.sum(axis=1)
        lone = (escape <= 0) | ((system.epsilon == 0) & system.alone)
        frequencies = (targets.sum(axis=0) - targets) / max(1, len(targets) - 1)
        escape[lone] = np.inf
        held_out = np.where(lone[:, None], frequencies, others / escape[:, None])
        return cls(held_out, escape, held_out - targets)

    def mean(self, system: DampedSystem, tol: float | None = None) -> np.ndarray:
        """F̄, the mean solution over the folds."""
        return system.solution + system.extend(self.shift / len(self.shift), tol)


class Harmonic(ImportanceInference):
    """Gaussian random fields: each unlabelled row's scores are the mean of its neighbours'.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.
    epsilon : float, default=1e-6
        ε, the chance that the walk jumps to a random row at each step.
    decision : {"cmn", "argmax"}, default="cmn"
        Class mass normalisation, or thresholding.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        epsilon: float = 1e-6,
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
        self.epsilon = epsilon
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
        check_number("epsilon", self.epsilon, "[0, 1)")

    def _solve_plain(self, labels: Labels) -> Solution:
        system = DampedSystem(
            self._walk, labels.indices, labels.one_hot, self.epsilon, self._solver
        )
        system.linear.release()
        return Solution(
            system.solution, system.linear.n_iter, system.linear.residual, system=system
        )

    def _solve_important(self, labels: Labels, criterion: str) -> Solution:
        solution = self._iterate(labels, criterion, 1 - self.epsilon, clamped=True)
        reached = solution.scores.any(axis=1)
        mean = solution.scores[reached].mean(axis=0) if self.epsilon else labels.frequencies
        solution.evidence = solution.scores.copy()
        solution.scores[~reached] = mean
        return solution

    def _plain_folds(self, solution: Solution, exact: bool | None) -> Folds:
        system, labels = solution.system, self._labels
        probes = Probes(self._walk, labels.indices, exact)
        release = Release.of(system, labels.one_hot, probes)
        masses = None
        if self.decision == "cmn":
            others = system.linear.free @ system.solution
            others = others + system.unlabeled_sums()[:, None] * release.shift
            masses = np.maximum(others, 0) + release.held_out
        mean = np.maximum(release.mean(system, min(1e-3, self.tol * len(labels.indices) * 10)), 0)
        system.linear.release()
        return Folds(release.held_out, masses, mean, probes.exact)
