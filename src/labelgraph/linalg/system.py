"""The linear system (I - damping·P) x = b on some rows of a graph, and the choice of solver.

One residual judges every solver: ‖b - (I - damping·P) x‖₂ / ‖b‖₂, for the worst column. The
system is row-normalised, so a row of tiny degree counts as much as any other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from labelgraph._core.exceptions import warn
from labelgraph._core.parameters import check_choice, check_count, check_number
from labelgraph.linalg import hierarchy
from labelgraph.linalg.krylov import Krylov
from labelgraph.linalg.neumann import Neumann
from labelgraph.linalg.repeated import RightHandSide, rows_of
from labelgraph.linalg.walk import Walk

# Up to this many unknowns, the dense inverse is faster than setting up an iteration.
_DIRECT_ROWS = 300
# Up to this many it takes seconds and 128 MB, and is the last resort when an iteration fails.
_RESCUE_ROWS = 4000
# A transposed solve multiplies by the degrees. If the largest is within the first factor of the
# least, that costs too few digits to matter. Beyond the second, only the dense inverse is reliable.
_HARMLESS_SPREAD, _HOPELESS_SPREAD = 1e3, 1e30
# Each repeat of a transposed solve gains about eight digits, and degrees span at most 280.
_TRANSPOSED_REPEATS = 40
# About the least residual that float64 can reach.
_TIGHTEST = 1e-14


@dataclass(frozen=True)
class Solver:
    name: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None

    def __post_init__(self) -> None:
        check_choice("solver", self.name, ("auto", "neumann", "cg", "multilevel"))
        check_number("tol", self.tol, "(0, 1)")
        check_count("max_iter", self.max_iter, optional=True)


def warn_unconverged(what: str, steps: int, residual: float, tol: float) -> None:
    warn(
        f"{what} did not converge: after {steps} steps the residual is {residual:.2g}, above "
        f"tol={tol:g}, so the scores may be inexact. Raise max_iter or tol.",
        ConvergenceWarning,
    )


class LinearSystem:
    """Solves on the `free` rows, with x = 0 on the others. The set-up serves every solve."""

    def __init__(self, walk: Walk, damping: float, free: np.ndarray, solver: Solver) -> None:
        self.walk, self.damping, self.free, self.solver = walk, damping, free, solver
        self.tol = solver.tol
        self.starts: Starts | None = None
        self.n_iter, self.residual, self._in_float64 = 0, 0.0, False
        self.n_free = int(np.count_nonzero(free))
        self._may_rescue = (
            solver.name != "neumann" and solver.max_iter is None and self.n_free <= _RESCUE_ROWS
        )
        self.direct = (
            solver.name == "auto"
            and self._may_rescue
            and (self.n_free <= _DIRECT_ROWS or walk.is_dense)
        )

    @cached_property
    def _inverse(self) -> np.ndarray:
        rows = np.flatnonzero(self.free)
        return hierarchy.restricted(self.walk, self.damping, rows).dense_inverse()

    @cached_property
    def _iteration(self) -> Krylov | Neumann:
        name, matrix = self.solver.name, (self.walk, self.damping, self.free)
        return self.walk.setups.get(
            (name, self.damping, np.packbits(self.free).tobytes()),
            lambda: (
                Neumann(*matrix) if name == "neumann" else Krylov(*matrix, multilevel=name != "cg")
            ),
        )

    def solve(
        self, rhs: RightHandSide, tol: float | None = None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """x for each column of `rhs`, which has a row for every row of the graph.

        A `start` near x saves steps. The residual that is reached does not depend on it.
        """
        solution = np.zeros(rhs.shape)
        if self.n_free == 0:
            return solution
        if self.direct:
            source = rows_of(rhs, self.free)
            solution[self.free] = self._inverse @ source
            if self.n_iter == 0:
                self._record(1, self._residual_of(solution, source))
            return solution
        goal = tol or self.tol
        if self.starts and start is None:
            start = self.starts.take(rhs.shape)
        precision = {"in_float64": True} if self._in_float64 else {}
        steps, residual = self._iteration.solve(
            rhs, solution, goal, self.solver.max_iter, start, **precision
        )
        if residual > max(goal, self.solver.tol):
            if self._may_rescue:
                self.direct, self.n_iter, self.residual = True, 0, 0.0
                return self.solve(rhs)
            warn_unconverged(f"The solver {self.solver.name!r}", steps, residual, self.solver.tol)
            np.nan_to_num(solution, copy=False, posinf=0, neginf=0)
        if tol is None:
            self._record(steps, residual)
        if self.starts:
            self.starts.keep(solution)
        return solution

    def solve_transposed(self, rhs: np.ndarray, tol: float | None = None) -> np.ndarray:
        """x with (I - damping·P)ᵀ x = rhs: the same solve between θ and 1/θ.

        Multiplying by θ magnifies the error on rows of large degree. Where degrees differ widely,
        the solve is therefore repeated on its own residual until that is small.
        """
        solution, degree = np.zeros(rhs.shape), self.walk.degree[:, None]
        spread = degree.max() / degree.min()
        self.direct |= self._may_rescue and spread > _HOPELESS_SPREAD
        if self.direct and self.n_free:
            solution[self.free] = self._inverse.T @ rhs[self.free]
            return solution
        if spread < _HARMLESS_SPREAD:
            solution = self.solve(rhs / degree, tol)
            solution *= degree
            return solution
        left = rhs * self.free[:, None]
        goal = self.tol * (100 if self.tol <= 1e-4 else 10)
        allowed = goal * np.linalg.norm(left, axis=0)
        for _ in range(_TRANSPOSED_REPEATS):
            left[np.abs(left) < allowed / (2 * np.sqrt(self.n_free + 1))] = 0
            solution += degree * self.solve(left / degree)
            left = rhs - solution + self.damping * (self.walk.matrix.T @ solution)
            left *= self.free[:, None]
            excess = np.linalg.norm(left, axis=0) / np.maximum(allowed, 1e-300)
            if excess.max() <= 1:
                return solution
        warn_unconverged("The solver", _TRANSPOSED_REPEATS, goal * excess.max(), self.tol)
        return solution

    def quadratic_forms(self, rhs: sp.csc_array) -> np.ndarray | None:
        """Σ_i θ_i b_i x_i for each column b and its solution x, if there is a short cut to that."""
        if self.direct or self.n_free == 0 or self._in_float64:
            return None
        if not isinstance(self._iteration, Krylov):
            return None
        forms = self._iteration.quadratic_forms(rhs, self.tol)
        return None if forms is None else forms * self.walk.degree.max()

    def tighten(self) -> bool:
        """Solve more exactly from now on, for a graph whose residual hides its error."""
        if self.direct or self.residual > self.solver.tol:
            return False
        # A graph that needs the tightest solve is left with errors that may cancel in a check.
        if self.tol > 2 * _TIGHTEST * (1e3 if self._may_rescue else 1):
            self.tol = max(_TIGHTEST, self.tol * 1e-3)
            self._in_float64 = isinstance(self._iteration, Krylov)
        elif self._may_rescue:
            self.direct = True
        else:
            return False
        self.n_iter, self.residual = 0, 0.0
        return True

    def free_workspace(self) -> None:
        """Free the work space of the solves so far."""
        if isinstance(iteration := vars(self).get("_iteration"), Krylov):
            iteration.free_workspace()

    def _record(self, steps: int, residual: float) -> None:
        self.n_iter, self.residual = max(self.n_iter, steps), max(self.residual, residual)

    def _residual_of(self, solution: np.ndarray, source: np.ndarray) -> float:
        left = source + (self.damping * self.walk.step(solution) - solution)[self.free]
        scale = np.maximum(np.abs(source).max(axis=0), 1e-150)
        lengths = np.maximum(np.linalg.norm(source / scale, axis=0), 1)
        return float((np.linalg.norm(left, axis=0) / scale / lengths).max())


class Starts:
    """For a sequence of solves that is repeated on a graph whose weights change a little.

    Each solve starts from the solution that the same solve had the last time.
    """

    def __init__(self) -> None:
        self._earlier: list[np.ndarray] = []
        self._latest: list[np.ndarray] = []

    def rewind(self) -> "Starts":
        """Begin the sequence again."""
        self._earlier, self._latest = self._latest[::-1], []
        return self

    def take(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """The next start. If the sequences differ it may be a poor one, which only costs steps."""
        start = self._earlier.pop() if self._earlier else None
        return start if start is not None and start.shape == shape else None

    def keep(self, solution: np.ndarray) -> None:
        self._latest.append(solution.copy())
