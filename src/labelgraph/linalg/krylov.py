"""Block conjugate gradient, plain or multilevel, working in float32 and judged in float64.

Each round solves for a correction, adds it in float64 and recomputes the true residual. A panel
that float32 cannot finish is solved again in float64.
"""

import numpy as np

from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph._kernels.krylov import Grids, Panel
from labelgraph.linalg import hierarchy
from labelgraph.linalg.walk import Walk

PANEL_WIDTH = 16
# How far one round can trust its running residual.
_ROUND_REDUCTION = {np.dtype(np.float32): 3e-5, np.dtype(np.float64): 1e-11}
# Matrix entries to visit between chances for Ctrl-C.
_WORK_PER_CALL = 2e7
# Above this, a work space per thread costs too much memory, and threads share one panel's rows.
_ROWS_FOR_PANEL_THREADS = 200_000


class Krylov:
    def __init__(self, walk: Walk, damping: float, free: np.ndarray, *, multilevel: bool) -> None:
        self.levels, self.order = hierarchy.build(walk, damping, free)
        self.multilevel = multilevel
        self.precise = not hierarchy.suits_float32(self.levels)
        self._grids: dict[bool, Grids] = {}
        self._idle: dict[tuple[bool, int, int], list[Panel]] = {}

    def solve(
        self, rhs: np.ndarray, out: np.ndarray, tol: float, max_iter: int | None
    ) -> tuple[int, float]:
        """Write the free rows of `out`; return the most steps and the worst residual."""
        budget = max_iter or (500 if self.multilevel else max(10_000, 2 * len(self.order)))

        def solve_panel(part: slice) -> tuple[int, float]:
            steps, residual = self._refine(rhs[:, part], out[:, part], tol, budget, self.precise)
            if not residual <= tol and not self.precise and steps < budget:
                more, residual = self._refine(rhs[:, part], out[:, part], tol, budget - steps, True)
                steps += more
            return steps, residual

        parts = chunks(rhs.shape[1], PANEL_WIDTH)
        # Only short work goes to other threads, where Ctrl-C cannot reach it.
        short = self.multilevel and len(self.order) <= _ROWS_FOR_PANEL_THREADS
        steps, residuals = zip(*(parallel_map if short else map)(solve_panel, parts), strict=True)
        return max(steps), float(np.max(residuals))

    def release(self) -> None:
        """Free the work spaces; the set-up stays."""
        self._idle.clear()

    def _refine(
        self, rhs: np.ndarray, out: np.ndarray, tol: float, budget: int, precise: bool
    ) -> tuple[int, float]:
        if precise not in self._grids:
            self._grids[precise] = Grids(self.levels, np.float64 if precise else np.float32)
        grids, width = self._grids[precise], 8 if rhs.shape[1] <= 8 else PANEL_WIDTH
        idle = self._idle.setdefault((precise, width, n_threads()), [])
        try:
            panel = idle.pop()
        except IndexError:
            panel = Panel(grids, width, self.multilevel, n_threads())
        panel.load(rhs, self.order)

        per_call = max(1, int(_WORK_PER_CALL / (len(self.levels[0].values) + len(self.order))))
        # A multilevel round that takes this long has met rows its inner product cannot see.
        per_round = 60 if self.multilevel else budget
        steps, residual, best, failures = 0, 1.0, 1.0, 0
        while residual > tol and steps < budget and failures < (4 if precise else 1):
            goal = max(0.9 * tol, residual * _ROUND_REDUCTION[grids.dtype])
            running, stop = np.inf, min(budget, steps + per_round)
            while running > goal and steps < stop:
                taken, running = panel.iterate(min(per_call, stop - steps), goal)
                steps += taken
            residual = panel.restart(running if goal < running < np.inf else goal)
            failures = 0 if residual < 0.5 * best else failures + 1
            best = min(best, residual)
            if precise and running > goal:
                # Heavy rows that are done still fill the inner product; mute them.
                size = np.abs(panel.residual)
                panel.residual[size < 1e-4 * size.max(axis=0)] = 0
        panel.store(out, self.order)
        idle.append(panel)
        return steps, residual if np.isfinite(residual) else np.inf
