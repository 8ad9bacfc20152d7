"""Regression with a graph Matérn kernel, or iterated Laplacian (Zhou and Belkin)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from labelgraph._core import limits
from labelgraph._core.parameters import check_count, check_number
from labelgraph._core.targets import Targets
from labelgraph._estimator import Job
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Folds, Method, Solution, Task
from labelgraph.inference.method_fit import MethodFit
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk

# Up to this many rows × labels (240 MB), half the power is held whole, which saves half the solves.
_HALF_POWER_SCORES = 30_000_000
# A row beyond the kernel's reach leans this little to its class, so that it shows no confidence.
_FAINT_LEAN = 0.01


class MaternKernel:
    """G = D^-½ (N + τI)^-p D^-½ less its θ-weighted mean, up to a factor."""

    def __init__(self, walk: Walk, targets: Targets, tau: float, solver: Solver) -> None:
        self.walk, self.targets = walk, targets
        self.linear = LinearSystem(walk, 1 / (1 + tau), np.ones(walk.n, bool), solver)

    def apply(self, values: np.ndarray, power: int) -> np.ndarray:
        """G @ values, over all rows."""
        degree = self.walk.degree / self.walk.degree.max()
        result = self.targets.scatter(values / degree[self.targets.rows, None])
        result -= values.sum(axis=0) / degree.sum()
        for _ in range(power):
            result = (1 - self.linear.damping) * self.linear.solve(result)
        return result

    def far_value(self) -> float:
        """G between rows that are far apart."""
        return -self.walk.degree.max() / self.walk.degree.sum()

    def gram(self, power: int) -> np.ndarray:
        """G_LL, in bounded panels, or as the square of half the power if memory allows."""
        rows = self.targets.rows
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


@dataclass(frozen=True)
class MaternMethod(Method):
    power: int
    tau: float
    noise: float
    solver: Solver

    signed = True

    def _regression(self, task: Task) -> tuple[MaternKernel, Regression]:
        """The kernel's matrix on the labels is the dear part, and every `noise` shares it."""
        kernel = MaternKernel(task.walk, task.targets, self.tau, self.solver)
        gram = task.shared(replace(self, noise=0), lambda: kernel.gram(self.power))
        kernel.linear.free_workspace()
        make = partial(Regression, gram, task.targets.values, self.noise)
        return kernel, task.shared(("regression", self), make)

    def solve(self, task: Task) -> Solution:
        kernel, fit = self._regression(task)
        scores, linear = fit.predict(kernel, self.power, fit.coefficients), kernel.linear
        linear.free_workspace()
        far = (kernel.far_value() * fit.scale + 1) * fit.coefficients.sum(axis=0)
        evidence = self._with_faint_rows(task, scores, far) if task.targets.are_shares else None
        return Solution(scores, linear.n_iter, linear.residual, evidence)

    def _with_faint_rows(self, task: Task, scores: np.ndarray, far: np.ndarray) -> np.ndarray:
        """Beyond the kernel's reach the scores are `far` plus noise, which must pick no class.

        Such rows take the direction of the nearest rows that the labels do move.
        """
        evidence, signal = self.nonnegative(scores), scores - far
        signal -= signal.mean(axis=1, keepdims=True)
        size = np.abs(signal).max(axis=1)
        clear = np.flatnonzero(size > min(1e-3, 1e3 * self.solver.tol) * size.max())
        if 0 < len(clear) < len(size):
            system = ClampedSystem(task.walk, clear, 1.0, self.solver)
            faint, direction = system.linear.free, system.absorb(signal[clear] / size[clear, None])
            evidence[faint] = 1 + _FAINT_LEAN * direction[faint]
        return evidence

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        if with_masses:
            return None
        kernel, fit = self._regression(task)

        def mean() -> np.ndarray:
            scores = fit.predict(kernel, self.power, fit.mean_coefficients())
            kernel.linear.free_workspace()
            return self.nonnegative(scores)

        return Folds(fit.held_out.copy(), None, mean, True)


class Matern(MethodEstimator):
    """Regression with the kernel (N + τI)^-p of the normalised Laplacian N.

    A higher `power` is smoother, which helps on noisy rows of many features. It needs a solve for
    each label, so it suits up to a few thousand of them.

    Parameters
    ----------
    {graph}
    power : int, default=2
        The power p.
    tau : float, default=0.01
        The shift τ. A label's reach is about √(p/τ) edges.
    noise : float, default=0.01
        The ridge ν: how far the scores of labelled rows may stray from their labels.
    {decision}
    {solver}
    {stopping}
    {unlabeled}
    {running}

    Attributes
    ----------
    {method_attributes}

    References
    ----------
    X. Zhou and M. Belkin, "Semi-supervised Learning by Higher Order Regularization", AISTATS 2011.

    Examples
    --------
    {example_digits}
    >>> model = lg.Matern().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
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

    def _method(self) -> MaternMethod:
        check_count("power", self.power)
        check_number("tau", self.tau, "[1e-12, inf)")
        check_number("noise", self.noise, "(0, inf)")
        return MaternMethod(
            self.power, self.tau, self.noise, Solver(self.solver, self.tol, self.max_iter)
        )

    def _classify(self, job: Job) -> MethodFit:
        advice = "Harmonic, Spreading and Poisson have no such limit."
        limits.refuse_above(limits.MAX_MATERN_LABELS, len(job.labels.indices), "labels", advice)
        return super()._classify(job)
