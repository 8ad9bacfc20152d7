"""The damped harmonic system of docs/mathematics.md, on P̃ = ε/n·11ᵀ + (1-ε)P.

P̃ is dense and is never formed: a solve with it is a sparse solve and a rank-one correction.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import each_large_block, weighted_sum
from labelgraph.labels.targets import Targets
from labelgraph.linalg.repeated import RepeatedRows
from labelgraph.linalg.system import LinearSystem, Solver, Starts
from labelgraph.linalg.walk import Walk, reached_from

# The transposed solve can be read off the basis while no row is this much heavier than a label.
# That ratio multiplies the solver's error.
_SYMMETRIC_SPREAD = 1e4
# With no basis it saves only a dense right-hand side, which is worth fewer digits.
_SOLVED_SPREAD = 1e3


def _combine(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`basis @ values`. If each column of `values` picks one label, that only scales columns."""
    first = np.abs(values[:, 0]).argmax()
    scales = values.diagonal(-first)
    if len(scales) == values.shape[1] and np.count_nonzero(scales) == np.count_nonzero(values):
        return basis[:, first : first + len(scales)] * scales
    return basis @ values


def _add_outer(matrix: np.ndarray, column: np.ndarray, row: np.ndarray) -> None:
    """`matrix += np.outer(column, row)`, with no temporary as large as the matrix."""

    def add(part: slice) -> None:
        matrix[part] += column[part, None] * row

    each_large_block(add, matrix)


class ClampedSystem:
    """x = damping·P x on the unlabelled rows that labels reach, with x given on the labels."""

    def __init__(self, walk: Walk, rows: np.ndarray, damping: float, solver: Solver) -> None:
        self.walk, self.rows, self.damping = walk, rows, damping
        self.reached = reached_from(walk.components, rows)
        free = self.reached.copy()
        free[rows] = False
        self.linear = LinearSystem(walk, damping, free, solver)
        self.leaving = damping * walk.matrix[rows]
        self.entering = damping * walk.columns(rows)
        self.basis: np.ndarray | None = None
        self._kept: tuple[np.ndarray, np.ndarray] | None = None
        component = walk.components[rows]
        self.alone = np.bincount(component)[component] == 1

    def _source(self, values: np.ndarray) -> RepeatedRows:
        """`entering @ values`. All rows that have no labelled neighbour share one row of zeros."""
        entering, index = self.entering, np.zeros(self.walk.n, np.int32)
        touched = np.unique(entering.indices)
        index[touched] = np.arange(1, len(touched) + 1)
        parts = entering.data, index[entering.indices], entering.indptr
        compact = sp.csc_array(parts, shape=(len(touched) + 1, len(self.rows)))
        return RepeatedRows(compact @ values, index)

    def absorb(self, values: np.ndarray, tol: float | None = None) -> np.ndarray:
        """The solution over all rows, for some columns of values on the labels."""
        if self.basis is not None:
            return _combine(self.basis, values)
        if self._kept and np.array_equal(values, self._kept[0]):
            return self._kept[1].copy()
        solution = self.linear.solve(self._source(values), tol)
        solution[self.rows] = values
        return solution

    def keep(self, values: np.ndarray) -> None:
        """Solve once for values that will be absorbed several times."""
        self._kept = values, self.absorb(values)


class DampedSystem(ClampedSystem):
    """The harmonic extension of values on the labels under P̃, and its transpose.

    It solves for `targets` at once, from `start` if that is given; `starts` serves every solve.
    `solution` is then F, `restart` is each row's chance to jump before it meets a label, and
    `n_absorbed` sums the opposite chance over the rows.

    Checks and folds need the extension of a constant. Rows of class shares sum to one, so they give
    it for free; other targets get a last column of ones. Either way `self.targets @ unit` is 1.
    """

    def __init__(
        self,
        walk: Walk,
        targets: Targets,
        epsilon: float,
        solver: Solver,
        *,
        keep_basis: bool = False,
        start: np.ndarray | None = None,
        starts: Starts | None = None,
    ) -> None:
        super().__init__(walk, targets.rows, 1 - epsilon, solver)
        self.linear.starts = starts
        self.epsilon, self.are_shares = epsilon, targets.are_shares
        self.targets, self.unit = targets.values, np.ones(targets.width)
        if not self.are_shares:
            self.targets = np.column_stack([targets.values, np.ones(len(targets.rows))])
            self.unit = np.append(np.zeros(targets.width), 1)
        absorbed, self.restart = self._solve_checked(keep_basis, start)
        self.n_absorbed = weighted_sum(np.ones(walk.n), absorbed) @ self.unit
        if epsilon == 0:
            absorbed[~self.reached] = self.targets.mean(axis=0)
        self.solution = self._with_restarts(absorbed)

    def _solve_checked(
        self, keep_basis: bool, start: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A walk either ends at a label or restarts, so the two chances must sum to 1.

        That shows an error which no residual does: a cluster that hangs on very weak edges. What
        is left of it after the tightest solve is `hidden_error`.
        """
        values = np.eye(len(self.rows)) if keep_basis else self.targets
        width, jumps = values.shape[1], int(self.epsilon > 0)
        rhs = self._source(np.pad(values, ((0, 0), (0, jumps))))
        rhs.table[:, width:] = self.epsilon
        total = np.append(np.ones(width) if keep_basis else self.unit, np.ones(jumps))
        # On a sound graph, the error stays within a thousand times the residual.
        allowed = np.clip(1e3 * self.linear.tol, 1e-6, 0.1)

        def defect_of(part: slice) -> float:
            return np.abs(solution[part] @ total - self.linear.free[part]).max()

        while True:
            solution = self.linear.solve(rhs, start=start)
            defect = np.max(each_large_block(defect_of, solution))
            if defect <= allowed or not self.linear.tighten():
                break
        is_hidden = defect > max(allowed, 1e-3) and self.linear.residual <= self.linear.solver.tol
        self.hidden_error = float(defect) if is_hidden else 0.0
        absorbed = (
            solution[:, :width] if keep_basis or not jumps else np.empty((self.walk.n, width))
        )
        restart = np.zeros(self.walk.n)

        def split(part: slice) -> None:
            if keep_basis or self.are_shares:
                # These are probabilities, which the solver's error may have pushed just outside.
                np.clip(solution[part], 0, 1, out=solution[part])
            if jumps:
                restart[part] = np.where(self.reached[part], solution[part, width], 1)
                absorbed[part] = solution[part, :width]

        each_large_block(split, solution)
        absorbed[self.rows] = values
        if not keep_basis:
            return absorbed, restart
        self._basis_and_restart, self.basis = solution, absorbed
        return self.basis @ self.targets, restart

    @cached_property
    def _basis_means(self) -> np.ndarray:
        """`_mean_of` the basis, and of the basis with each row times its degree."""
        return np.stack([np.ones(self.walk.n), self.walk.degree]) @ self.basis / self.n_absorbed

    def _mean_of(self, absorbed: np.ndarray) -> np.ndarray:
        return weighted_sum(np.ones(self.walk.n), absorbed) / self.n_absorbed

    def _with_restarts(self, absorbed: np.ndarray) -> np.ndarray:
        if self.epsilon > 0:
            _add_outer(absorbed, self.restart, self._mean_of(absorbed))
        return absorbed

    def extend(self, values: np.ndarray, tol: float | None = None) -> np.ndarray:
        """H @ values."""
        return self._with_restarts(self.absorb(values, tol))

    @cached_property
    def _jumping(self) -> np.ndarray:
        return self.epsilon + self.leaving @ self.restart

    def respond(self, values: np.ndarray, tol: float | None = None) -> np.ndarray:
        """(P̃ H @ values) on the labels: where a walk that leaves a label next meets one."""
        if self.basis is not None:
            return _combine(self._basis_response, values)
        absorbed = self.absorb(values, tol)
        return self.leaving @ absorbed + np.outer(self._jumping, self._mean_of(absorbed))

    @cached_property
    def _basis_response(self) -> np.ndarray:
        steps = (self.leaving @ self._basis_and_restart)[:, : len(self.rows)]
        return steps + np.outer(self._jumping, self._basis_means[0])

    def solution_response(self) -> np.ndarray:
        """`respond(targets)`, with no solve."""
        return self.leaving @ self.solution + self.epsilon * self.solution.mean(axis=0)

    def after_jump(self, chosen: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Σ_{s≠t} (P̃H)_ts targets_s, for labels t that can reach the others only by a jump."""
        shares = (self.entering.T @ self._visits + 1)[:, None] * targets / self.n_absorbed
        return self._jumping[chosen, None] * (shares.sum(axis=0) - shares[chosen])

    def return_probabilities(self) -> np.ndarray | None:
        """r_t = (P̃H)_tt as quadratic forms, or None if the solver has no short cut to them."""
        forms = None if self.basis is not None else self.linear.quadratic_forms(self.entering)
        if forms is None:
            return None
        returns = forms / self.walk.degree[self.rows]
        if self.epsilon > 0:
            returns += self._jumping * (self.entering.T @ self._visits + 1) / self.n_absorbed
        return returns

    @cached_property
    def _visits(self) -> np.ndarray:
        # These counts are only multiplied by ε, or summed over many rows, so with a small ε a
        # rougher solve will do.
        tol = self.linear.tol * (1 if self.epsilon > 1e-4 else 100)
        return self.linear.solve_transposed(np.ones((self.walk.n, 1)), min(tol, 1e-3))[:, 0]

    def unlabeled_sums(self) -> np.ndarray:
        """The sum of each column of H over the unlabelled rows that labels reach."""
        sums = self.entering.T @ self._visits
        return sums + (sums + 1) * self.restart[self.linear.free].sum() / self.n_absorbed

    @cached_property
    def basis_gives_transpose(self) -> bool:
        """Whether Z follows from the kept basis, with no solve."""
        degree = self.walk.degree
        return self.basis is not None and degree.max() < _SYMMETRIC_SPREAD * degree[self.rows].min()

    def add_basis_sensitivity(self, weights: np.ndarray, out: np.ndarray) -> None:
        """`add_sensitivity(Z diag(weights), H, out)`, if `basis_gives_transpose`.

        Z and H are both the basis, rescaled, plus a matrix of rank one. Neither is formed.
        """
        degree, basis, kernel = self.walk.degree, self._basis_and_restart, self.walk.kernel()
        scale = weights / degree[self.rows]
        kernel.add_sensitivity(basis, basis, out, degree, np.append(scale, 0)[: basis.shape[1]])
        if self.epsilon > 0:
            means, arrivals = self._basis_means[0], self.epsilon * scale * self._basis_means[1]
            by_means, by_arrivals = np.stack([scale * means, arrivals]) @ basis[:, :-1].T
            left = np.column_stack([degree * by_means, self._visits])
            right = np.column_stack([self.restart, by_arrivals + arrivals @ means * self.restart])
            kernel.add_sensitivity(left, right, out)

    def left_extend(self, values: np.ndarray, tol: float | None = None) -> np.ndarray:
        """Z @ values: `values` on the labels, and M⁻ᵀ P̃_LUᵀ values on the other rows."""
        degree = self.walk.degree
        if self.basis_gives_transpose or degree.max() < _SOLVED_SPREAD * degree[self.rows].min():
            # θP is symmetric, so this is the forward solve between θ and 1/θ.
            solution = self.absorb(values / degree[self.rows, None], tol)
            solution *= degree[:, None]
        else:
            solution = self.linear.solve_transposed(self.leaving.T @ values, tol)
            solution[self.rows] = values
        return self._with_arrivals(solution, 0)

    def adjoint(
        self, source: np.ndarray, tol: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Λ = M⁻ᵀ source on the unlabelled rows, and (P̃ᵀΛ) on the labels.

        Λ is left at 0 on rows that no label reaches: the solution is constant there, so their
        edges do not matter.
        """
        unreached = source[~self.reached].sum(axis=0) * (self.epsilon > 0)
        width = source.shape[1]
        if self.epsilon > 0:
            # The visits are needed next, and one more column costs less than one more solve.
            source = np.column_stack([source, np.ones(self.walk.n)])
        solution = self.linear.solve_transposed(source, tol)
        if self.epsilon > 0:
            self._visits, solution = solution[:, width].copy(), solution[:, :width].copy()
        arrivals = self._arrivals(solution, unreached)
        solution = self._with_arrivals(solution, unreached)
        return solution, self.entering.T @ solution + arrivals

    def _arrivals(self, solution: np.ndarray, unreached: np.ndarray | int) -> np.ndarray:
        return self.epsilon * self._mean_of(solution) + unreached / self.n_absorbed

    def _with_arrivals(self, solution: np.ndarray, unreached: np.ndarray | int) -> np.ndarray:
        if self.epsilon > 0:
            _add_outer(solution, self._visits, self._arrivals(solution, unreached))
        return solution
