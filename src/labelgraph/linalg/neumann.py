"""The papers' solver: x ← b + damping·P x, in float64."""

import numpy as np

from labelgraph._core.threads import n_threads
from labelgraph._kernels.sweep import Matrix
from labelgraph.linalg import hierarchy
from labelgraph.linalg.repeated import RightHandSide, rows_of
from labelgraph.linalg.walk import Walk

# Multiply-adds between chances for Ctrl-C: about a tenth of a second.
_WORK_PER_CALL = 5e7


def default_sweeps(n_entries: int) -> int:
    """The budget of an iteration that may crawl: long chains need many sweeps, but cheap ones."""
    # That is about 2e9 multiply-adds a column, which take seconds, within bounds for extreme sizes.
    return int(np.clip(2e9 / (n_entries + 1), 20_000, 1_000_000))


class Neumann:
    def __init__(self, walk: Walk, damping: float, free: np.ndarray) -> None:
        self.order = hierarchy.local_order(walk, free)
        self.level = hierarchy.restricted(walk, damping, self.order)

    def solve(
        self,
        rhs: RightHandSide,
        out: np.ndarray,
        tol: float,
        max_iter: int | None,
        start: np.ndarray | None = None,
        *,
        rowwise: bool = False,
    ) -> tuple[int, float]:
        """Write the free rows of `out`; return the sweeps and the worst residual.

        The residual is relative to each column of `rhs` or, if `rowwise`, to each row of x.
        """
        level = self.level
        matrix = Matrix(level.indptr, level.indices, level.values, n_threads())
        source = np.ascontiguousarray(rows_of(rhs, self.order))
        scale = np.abs(source).max(axis=None if rowwise else 0)
        scale = np.where(scale > 0, scale, 1)
        source /= scale
        length = np.maximum(np.linalg.norm(source, axis=0), 1)
        solution = np.zeros_like(source) if start is None else start[self.order] / scale
        budget = max_iter or default_sweeps(len(level.values))
        most = max(1, int(_WORK_PER_CALL / (len(level.values) + 1) / source.shape[1]))
        sweeps, residual = 0, np.inf
        while residual > tol and sweeps < budget:
            # Runs grow with the sweeps so far, so at most an eighth of all are more than needed.
            count = min(most, 4 + sweeps // 8, budget - sweeps)
            change, row_change = matrix.neumann(source, solution, count)
            residual = row_change if rowwise else float((change / length).max())
            sweeps += count
        out[self.order] = solution * scale
        return sweeps, residual
