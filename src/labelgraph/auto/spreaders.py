"""The graph methods as candidates. Each gives held-out scores, and scores of all rows, alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph.inference.base import GraphInference
from labelgraph.inference.gate import Gate
from labelgraph.inference.harmonic import Harmonic
from labelgraph.inference.matern import MaternKernel, Regression
from labelgraph.inference.pgp import PGP
from labelgraph.inference.poisson import PoissonSystem
from labelgraph.inference.results import Solution
from labelgraph.inference.spreading import Spreading
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk, reached_from

# Far finer than a few labels can tell apart.
_SOLVER = Solver(tol=1e-5)
_IMPORTANCE_FOLDS = 10
GATE = 0.15

MATERN = {
    f"Matern(power={power}, tau={tau}, noise={noise})": (power, tau, noise)
    for power, tau in ((1, 0.001), (2, 0.02), (4, 0.1), (8, 0.3))
    for noise in (0.01, 0.3)
}
POISSON = "Poisson()"
IMPORTANT = "Spreading(importance='ambiguity')"
CLASSIC: dict[str, GraphInference] = {
    "Harmonic()": Harmonic(tol=1e-6),
    "Spreading()": Spreading(),
    "PGP()": PGP(),
    IMPORTANT: Spreading(importance="ambiguity", importance_threshold=None, tol=1e-4),
}


@dataclass(eq=False)
class Spreader:
    """One graph and its labels, with the set-up that its candidates share."""

    graph: Any
    labels: Labels

    @cached_property
    def walk(self) -> Walk:
        return Walk.from_weights(self.graph.weights_)

    @cached_property
    def _grams(self) -> dict[tuple[int, float], np.ndarray]:
        return {}

    @property
    def gate(self) -> Gate:
        rows = self.labels.indices
        return Gate.of(self.graph.weights_[rows][:, rows], self.labels.given)

    def _matern(self, method: str) -> tuple[MaternKernel, Regression]:
        power, tau, noise = MATERN[method]
        kernel = MaternKernel(self.walk, self.labels, tau, _SOLVER)
        if (power, tau) not in self._grams:
            self._grams[power, tau] = kernel.gram(power)
        return kernel, Regression(self._grams[power, tau], self.labels.one_hot, noise)

    def _classic(self, method: str, labels: Labels) -> GraphInference:
        return CLASSIC[method]._bound_to(self.graph, self.walk, labels)

    def held_out(self, method: str) -> np.ndarray:
        labels = self.labels
        if method in MATERN:
            return self._matern(method)[1].held_out
        if method == POISSON:
            return PoissonSystem(self.walk, labels, _SOLVER).held_out(
                Probes(self.walk, labels.indices)
            )
        if method != IMPORTANT:
            return self._classic(method, labels)._held_out_distributions(None, refit=False)[1]
        # Importance has no closed form, and a refit for each label would cost too much.
        scores = np.empty(labels.one_hot.shape)
        for fold in labels.folds(_IMPORTANCE_FOLDS, np.random.default_rng(0)):
            rows = labels.indices[fold]
            scores[fold] = self._classic(method, labels.without(rows))._distributions()[0][rows]
        return scores

    def solve(self, method: str) -> tuple[np.ndarray, int, float]:
        """The scores of all rows, with the solver's steps and residual."""
        work: LinearSystem | Solution
        if method in MATERN:
            kernel, fit = self._matern(method)
            scores, work = fit.predict(kernel, MATERN[method][0], fit.coefficients), kernel.linear
        elif method == POISSON:
            system = PoissonSystem(self.walk, self.labels, _SOLVER)
            scores, work = system.scores(), system.linear
        else:
            bound = self._classic(method, self.labels)
            scores, work = bound._distributions()[0], bound._solution
        # A graph has no opinion on rows that it does not join to a label.
        scores[~reached_from(self.walk.components, self.labels.indices)] = 0
        return scores, work.n_iter, work.residual
