"""Solutions that decay with the distance from the labels, kept right however faint they get.

A residual of 1e-8 says nothing about a row whose scores are 1e-20. Sweeps that add only
non-negative terms do, so the faint rows are solved again by those, from the clear rows outwards.
"""

import numpy as np

from labelgraph.linalg.neumann import Neumann
from labelgraph.linalg.system import LinearSystem, warn_unconverged

# The error of a faint row, relative to its own size: about that of the clear rows.
_ROW_TOL = 1e-7
# Rows below this share of their source wait for another pass, which starts from a new scale.
_UNDERFLOW = 1e-200


def faint_below(system: LinearSystem) -> float:
    """The share of its source under which a solution of this system is mostly error."""
    return _UNDERFLOW if system.direct else min(1e-3, 1e3 * system.tol)


def solve_decaying(
    system: LinearSystem, rhs: np.ndarray, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """x for a non-negative `rhs`, and a copy whose rows are rescaled where x underflows."""
    solution = np.maximum(system.solve(rhs, start=start), 0)
    visible = solution.copy()
    faint = system.free & (solution.sum(axis=1) < faint_below(system) * rhs.max())
    if system.residual > system.solver.tol and not system.direct:
        return solution, visible
    scale, source = 1.0, rhs
    visible[faint] = 0
    front = visible.copy()
    while faint.any():
        source = (source + system.damping * system.walk.step(front)) * faint[:, None]
        top = source.max()
        if top == 0:
            break
        scale, source, front = scale * top, source / top, np.zeros_like(front)
        sweeps, residual = Neumann(system.walk, system.damping, faint).solve(
            source, front, _ROW_TOL, None, rowwise=True
        )
        if residual > _ROW_TOL:
            warn_unconverged("The solver for rows far from every label", sweeps, residual, _ROW_TOL)
        clear = faint & (front.sum(axis=1) >= _UNDERFLOW)
        front[~clear] = 0
        visible[clear], solution[clear] = front[clear], scale * front[clear]
        faint &= ~clear
    return solution, visible
