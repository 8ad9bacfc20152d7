"""Regression with a graph Matérn kernel, or iterated Laplacian (Zhou and Belkin)."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from labelgraph._core import limits
from labelgraph._core.parameters import check_count, check_number, with_parameters
from labelgraph._core.threads import chunks
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Folds, Method, Solution, Task, lean_faint_rows
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.linalg.polynomial import Polynomials, resolvent_series
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import LinearSystem, Solver

# Up to this size, half the power is held for all rows and labels, which saves half the work.
_HALF_POWER_BYTES = 240e6


class MaternKernel:
    """G = D^-½ (N + τI)^-p D^-½ less its θ-weighted mean, up to a factor."""

    def __init__(self, task: Task, power: int, tau: float, solver: Solver) -> None:
        self.task, self.power, walk = task, power, task.walk
        self.degree = walk.degree / walk.degree.max()
        self.linear = LinearSystem(walk, 1 / (1 + tau), np.ones(walk.n, bool), solver)
        # Where a rough answer will do, half the power may be a short polynomial.
        self.series = None
        if power % 2 == 0 and solver == Solver(tol=solver.tol) and not self.linear.direct:
            self.series = resolvent_series(walk, self.linear.damping, power // 2, solver.tol)

    @property
    def _polynomials(self) -> Polynomials:
        if Polynomials not in self.task.lasting:
            self.task.lasting[Polynomials] = Polynomials(self.task.walk)
        return self.task.lasting[Polynomials]

    @property
    def far_value(self) -> float:
        """G between rows that are far apart."""
        return -1 / self.degree.sum()

    def apply(self, values: np.ndarray) -> np.ndarray:
        """G @ values, over all rows."""
        if self.series is None:
            return self._solved(values, self.power)
        half, polynomials = self._half_by_series(values), self._polynomials
        whole = polynomials.apply(
            self.series, half.shape[1], lambda panel, part: np.copyto(panel, half[:, part])
        )
        result = whole[polynomials.position] / np.sqrt(self.degree)[:, None]
        result += self.far_value * values.sum(axis=0)
        return result

    def _solved(self, values: np.ndarray, power: int) -> np.ndarray:
        targets = self.task.targets
        result = targets.scatter(values / self.degree[targets.rows, None])
        result += self.far_value * values.sum(axis=0)
        for _ in range(power):
            result = (1 - self.linear.damping) * self.linear.solve(result)
        return result

    def _half_by_series(self, values: np.ndarray) -> np.ndarray:
        """(N + τI)^(-p/2) D^-½ values, in the polynomials' order of rows."""
        assert self.series is not None
        rows, polynomials = self.task.targets.rows, self._polynomials

        def fill(panel: np.ndarray, part: slice) -> None:
            panel[polynomials.position[rows]] = values[:, part] / np.sqrt(self.degree[rows, None])

        return polynomials.apply(self.series, values.shape[1], fill)

    def gram(self) -> np.ndarray:
        """G_LL, in bounded panels, or as the square of half the power if memory allows."""
        rows, n_rows = self.task.targets.rows, len(self.degree)
        panels = (values for values, _ in Probes(self.task.walk, rows, exact=True).panels())
        n_bytes = n_rows * len(rows) * (8 if self.series is None else 4)
        if self.power % 2 or n_bytes > _HALF_POWER_BYTES:
            return np.hstack([self.apply(values)[rows] for values in panels])
        if self.series is not None:
            half = self._half_by_series(np.eye(len(rows)))
            return (half.T @ half).astype(float) + self.far_value
        half = np.hstack([self._solved(values, self.power // 2) for values in panels])
        half *= np.sqrt(self.degree)[:, None]
        return half.T @ half

    def gram_from(self, known_rows: np.ndarray, known: np.ndarray) -> np.ndarray:
        """G_LL, given that of other labels. Only the labels that are new cost a column."""
        rows = self.task.targets.rows
        if np.array_equal(rows, known_rows):
            return known
        is_old = np.isin(rows, known_rows)
        new, gram = np.flatnonzero(~is_old), np.empty((len(rows), len(rows)))
        if 2 * len(new) > len(rows):
            return self.gram()
        places = np.searchsorted(known_rows, rows[is_old])
        gram[np.ix_(is_old, is_old)] = known[np.ix_(places, places)]
        for part in chunks(len(new), Probes(self.task.walk, rows, exact=True).width):
            columns = self.apply((np.arange(len(rows))[:, None] == new[part]).astype(float))[rows]
            gram[:, new[part]], gram[new[part]] = columns, columns.T
        return gram

    def effort(self) -> tuple[int, float]:
        """The steps that were taken, and the error that was reached."""
        if self.series is None:
            return self.linear.n_iter, self.linear.residual
        return 2 * (len(self.series) - 1), abs(1 - self.series.sum())


class Regression:
    """Kernel regression on the labels, with the kernel scaled to a mean diagonal of 1, plus 1."""

    def __init__(self, gram: np.ndarray, targets: np.ndarray, noise: float) -> None:
        self.gram, self.noise = gram, noise
        self.scale = 1 / max(gram.diagonal().mean(), 1e-300)
        precision = self._precision()
        # One-hot targets of many classes are mostly zeros.
        self.coefficients = np.ascontiguousarray((sp.csr_array(targets.T) @ precision).T)
        self.held_out = targets - self.coefficients / precision.diagonal()[:, None]

    def _precision(self) -> np.ndarray:
        """The inverse is as large as the kernel, and seldom needed twice, so it is not kept."""
        kernel = self.gram + self.gram.T
        kernel *= self.scale / 2
        kernel += 1
        kernel.flat[:: len(kernel) + 1] += self.noise
        return scipy.linalg.inv(kernel, overwrite_a=True, check_finite=False)

    def predict(self, kernel: MaternKernel, coefficients: np.ndarray) -> np.ndarray:
        return self.scale * kernel.apply(coefficients) + coefficients.sum(axis=0)

    def influences(self, kernel_row: np.ndarray) -> np.ndarray:
        """Each label's weight in the prediction for a row, given the kernel between them."""
        return self._precision() @ (self.scale * kernel_row + 1)

    def mean_coefficients(self) -> np.ndarray:
        """The mean over folds of the coefficients."""
        precision = self._precision()
        errors = self.coefficients / precision.diagonal()[:, None]
        return self.coefficients - precision @ errors / len(errors)


@dataclass(frozen=True)
class MaternMethod(Method):
    power: int
    tau: float
    noise: float
    solver: Solver

    signed = True

    def _regression(self, task: Task) -> tuple[MaternKernel, Regression]:
        """The kernel's matrix on the labels is the dear part, so an update keeps it."""
        kernel = MaternKernel(task, self.power, self.tau, self.solver)
        gram = kernel.gram_from(*task.lasting[self]) if self in task.lasting else kernel.gram()
        task.lasting[self] = task.targets.rows, gram
        kernel.linear.free_workspace()
        make = partial(Regression, gram, task.targets.values, self.noise)
        return kernel, task.shared(("regression", self), make)

    def solve(self, task: Task) -> Solution:
        kernel, fit = self._regression(task)
        scores = fit.predict(kernel, fit.coefficients)
        kernel.linear.free_workspace()
        far = (kernel.far_value * fit.scale + 1) * fit.coefficients.sum(axis=0)
        return Solution(scores, *kernel.effort(), system=far)

    def influences(self, task: Task, row: int) -> np.ndarray:
        one = np.ones((1, 1))
        from_row = task.updated(Targets(task.walk.n, np.array([row]), one))
        column = MaternKernel(from_row, self.power, self.tau, self.solver).apply(one)
        return self._regression(task)[1].influences(column[task.targets.rows, 0])

    def evidence(self, task: Task, solution: Solution) -> np.ndarray:
        """Beyond the kernel's reach the scores are a constant plus noise, which must pick none."""
        evidence, signal = self.nonnegative(solution.scores), solution.scores - solution.system
        signal -= signal.mean(axis=1, keepdims=True)
        least = min(1e-3, 1e3 * self.solver.tol) * np.abs(signal).max()
        return lean_faint_rows(task, evidence, signal, least, self.solver)

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        if with_masses:
            return None
        kernel, fit = self._regression(task)

        def mean() -> np.ndarray:
            scores = fit.predict(kernel, fit.mean_coefficients())
            kernel.linear.free_workspace()
            return self.nonnegative(scores)

        return Folds(fit.held_out.copy(), None, mean, True)


@with_parameters
class Matern(MethodEstimator):
    """Regression with the kernel (N + τI)^-p of the normalised Laplacian N.

    A higher `power` is smoother, which helps on noisy rows of many features. It needs a solve for
    each label, so it suits up to a few thousand of them, and refuses more than 10,000. The default
    `decision` is "argmax".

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

    graph: Any = None
    _: KW_ONLY
    power: int = 2
    tau: float = 0.01
    noise: float = 0.01
    decision: str = "argmax"
    class_prior: Any = None
    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _method(self) -> MaternMethod:
        check_count("power", self.power)
        check_number("tau", self.tau, "[1e-12, inf)")
        check_number("noise", self.noise, "(0, inf)")
        return MaternMethod(
            self.power, self.tau, self.noise, Solver(self.solver, self.tol, self.max_iter)
        )

    def _check_labels(self, labels: Labels) -> None:
        advice = "Harmonic, Spreading and Poisson have no such limit."
        limits.refuse_above(limits.MAX_MATERN_LABELS, len(labels.indices), "labels", advice)
