"""Regression with a graph Matérn kernel, or iterated Laplacian (Zhou and Belkin)."""

from typing import Any

import numpy as np
import scipy.linalg

from labelgraph._core import limits
from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_count, check_number
from labelgraph._core.validation import Table
from labelgraph.inference.base import GraphInference
from labelgraph.inference.results import Folds, Solution
from labelgraph.inference.signed import soften
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk

_HALF_POWER_SCORES = 30_000_000
_FAINT_LEAN = 0.01


class MaternKernel:
    """G = D^-½ (N + τI)^-p D^-½ less its θ-weighted mean, up to a factor."""

    def __init__(self, walk: Walk, labels: Labels, tau: float, solver: Solver) -> None:
        self.walk, self.labels = walk, labels
        self.linear = LinearSystem(walk, 1 / (1 + tau), np.ones(walk.n, bool), solver)

    def apply(self, values: np.ndarray, power: int) -> np.ndarray:
        """G @ values, over all rows."""
        degree = self.walk.degree / self.walk.degree.max()
        result = self.labels.scatter(values / degree[self.labels.indices, None])
        result -= values.sum(axis=0) / degree.sum()
        for _ in range(power):
            result = (1 - self.linear.damping) * self.linear.solve(result)
        return result

    def far_value(self) -> float:
        """G between rows that are far apart."""
        return -self.walk.degree.max() / self.walk.degree.sum()

    def gram(self, power: int) -> np.ndarray:
        """G_LL, in bounded panels, or as the square of half the power if memory allows."""
        rows = self.labels.indices
        probes = Probes(self.walk, rows, exact=True)
        if power % 2 or self.walk.n * len(rows) > _HALF_POWER_SCORES:
            return np.hstack([self.apply(values, power)[rows] for values, _ in probes.panels()])
        half = np.hstack([self.apply(values, power // 2) for values, _ in probes.panels()])
        half *= np.sqrt(self.walk.degree / self.walk.degree.max())[:, None]
        return half.T @ half


class Regression:
    """Kernel regression on the labels, with the kernel scaled to a mean diagonal of 1, plus 1."""

    def __init__(self, gram: np.ndarray, targets: np.ndarray, noise: float) -> None:
        self.scale = 1 / max(gram.diagonal().mean(), 1e-300)
        kernel = (gram + gram.T) * (self.scale / 2) + 1
        kernel.flat[:: len(kernel) + 1] += noise
        self.precision = scipy.linalg.inv(kernel, overwrite_a=True, check_finite=False)
        self.coefficients = self.precision @ targets
        self.errors = self.coefficients / self.precision.diagonal()[:, None]
        self.held_out = targets - self.errors

    def predict(self, kernel: MaternKernel, power: int, coefficients: np.ndarray) -> np.ndarray:
        return self.scale * kernel.apply(coefficients, power) + coefficients.sum(axis=0)

    def mean_coefficients(self) -> np.ndarray:
        """The mean over folds of the coefficients."""
        return self.coefficients - self.precision @ self.errors / len(self.errors)


class Matern(GraphInference):
    """Regression with the kernel (N + τI)^-p of the normalised Laplacian N.

    A higher `power` is smoother, which helps on noisy rows of many features. It needs a solve for
    each label, so it suits up to a few thousand of them.

    Parameters
    ----------
    graph : graph builder, "precomputed", "precomputed_distances" or None
        None is `KNNGraph()`.
    power : int, default=2
        p.
    tau : float, default=0.01
        τ. A label's reach is about √(p/τ) edges.
    noise : float, default=0.01
        ν, the ridge.

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        power: int = 2,
        tau: float = 0.01,
        noise: float = 0.01,
        decision: str = "argmax",
        class_prior: Any = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.power = power
        self.tau = tau
        self.noise = noise
        self.decision = decision
        self.class_prior = class_prior
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("power", self.power)
        check_number("tau", self.tau, "[1e-12, inf)")
        check_number("noise", self.noise, "(0, inf)")

    def _nonnegative(self, scores: np.ndarray) -> np.ndarray:
        return soften(scores)

    def _fit(self, table: Table, labels: Labels, seed: int) -> None:
        advice = "Harmonic, Spreading and Poisson have no such limit."
        limits.refuse_above(limits.MAX_MATERN_LABELS, len(labels.indices), "labels", advice)
        super()._fit(table, labels, seed)

    def _solve(self, labels: Labels) -> Solution:
        kernel = MaternKernel(self._walk, labels, self.tau, self._solver)
        fit = Regression(kernel.gram(self.power), labels.one_hot, self.noise)
        scores, linear = fit.predict(kernel, self.power, fit.coefficients), kernel.linear
        linear.release()
        evidence = self._with_faint_rows(scores, kernel.far_value() * fit.scale + 1, fit)
        return Solution(scores, linear.n_iter, linear.residual, evidence, system=(kernel, fit))

    def _with_faint_rows(self, scores: np.ndarray, far: float, fit: Regression) -> np.ndarray:
        """Beyond the kernel's reach the scores are a constant and noise, which must pick no class.

        Such rows take the direction of the nearest rows that the labels do move.
        """
        evidence, signal = soften(scores), scores - far * fit.coefficients.sum(axis=0)
        signal -= signal.mean(axis=1, keepdims=True)
        size = np.abs(signal).max(axis=1)
        clear = np.flatnonzero(size > min(1e-3, 1e3 * self.tol) * size.max())
        if 0 < len(clear) < len(size):
            system = ClampedSystem(self._walk, clear, 1.0, self._solver)
            faint, direction = system.linear.free, system.absorb(signal[clear] / size[clear, None])
            evidence[faint] = 1 + _FAINT_LEAN * direction[faint]
        return evidence

    def _folds(self, solution: Solution, exact: bool | None) -> Folds | None:
        if self.decision == "cmn":
            return None
        kernel, fit = solution.system
        mean = fit.predict(kernel, self.power, fit.mean_coefficients())
        kernel.linear.release()
        return Folds(fit.held_out.copy(), None, soften(mean), True)
