"""Block conjugate gradient, plain or multilevel, working in float32 and judged in float64.

Each round solves for a correction, adds it in float64 and recomputes the true residual. A panel
that float32 cannot finish is solved again in float64.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import taken
from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph._kernels.krylov import Grids, Panel, store
from labelgraph.linalg import hierarchy
from labelgraph.linalg.repeated import RepeatedRows, RightHandSide
from labelgraph.linalg.walk import Walk

# Columns solved at once: 16 float32 values of a row fill one cache line.
PANEL_WIDTH = 16
# The kernels' widths. Half the width takes half the memory, and more than half the time.
_WIDTHS = {"f4": (4, 8, PANEL_WIDTH), "f8": (8, PANEL_WIDTH)}
# A panel of this many rows takes a gigabyte. A graph of more is huge: its panels are half as wide,
# which holds a fit under 800 bytes a row, and nothing is kept that can be made again.
_HUGE_ROWS = 2_000_000
# A panel's work space, beside its solution, is as large as this many solutions.
_SOLUTIONS_PER_PANEL = 3
# The factor by which one round can shrink the residual before rounding makes its estimate wrong.
_FLOAT32_REACH, _FLOAT64_REACH = 3e-5, 1e-11
# A multilevel round normally takes under 20 steps. One that takes this many is stuck on rows of
# tiny degree, which hardly count in its inner product, and is restarted.
_MULTILEVEL_ROUND = 60
# Matrix entries to visit between chances for Ctrl-C: a few tenths of a second.
_WORK_PER_CALL = 2e7
# Above this, a work space per thread costs too much memory, and threads share one panel's rows.
_ROWS_FOR_PANEL_THREADS = 200_000


class Krylov:
    def __init__(self, walk: Walk, damping: float, free: np.ndarray, *, multilevel: bool) -> None:
        # The walk keeps this set-up, so holding the walk itself would make a cycle.
        self._system = replace(walk), damping, free
        self._levels: list[hierarchy.Level] | None = hierarchy.build(*self._system)
        self.order = self._levels[0].order
        self._n_blocks = len(self.order) // self._levels[0].block_rows
        self._is_huge = len(self.order) > _HUGE_ROWS
        self.multilevel = multilevel
        self.needs_float64 = not hierarchy.suits_float32(self._levels)
        self._steps_per_call = max(1, int(_WORK_PER_CALL / (len(walk.indices) + len(self.order))))
        self._lock = threading.Lock()
        self._grids: dict[str, Grids] = {}
        self._idle: dict[tuple[str, int, int], list[Panel]] = {}

    def solve(
        self,
        rhs: RightHandSide,
        out: np.ndarray,
        tol: float,
        max_iter: int | None,
        start: np.ndarray | None = None,
        *,
        in_float64: bool = False,
    ) -> tuple[int, float]:
        """Write the free rows of `out`; return the most steps and the worst residual."""
        in_float64 |= self.needs_float64
        # The multilevel solver has eight rounds. Plain CG ends in n steps, but for rounding.
        budget = max_iter or (500 if self.multilevel else max(10_000, 2 * len(self.order)))

        source_rows = taken(rhs.index, self.order) if isinstance(rhs, RepeatedRows) else self.order
        parts = self._parts(rhs.shape[1])
        # All of `out` takes up memory from its first write on. So a few solutions wait for that,
        # until the last work space has been freed.
        holds_back = self._is_huge and len(parts) <= _SOLUTIONS_PER_PANEL
        if holds_back:
            parts.reverse()  # the last may have fewer columns, and is then the least to hold
        held: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

        def attempt(part: slice, steps: int, precise: bool) -> tuple[int, float]:
            panel, idle = self._panel(part, precise)
            if isinstance(rhs, RepeatedRows):
                panel.load_repeated(rhs.table[:, part], source_rows)
            else:
                panel.load(rhs[:, part], source_rows)
            residual = np.inf if start is None else panel.start_from(start[:, part], self.order)
            if not residual <= 1:  # there is no start, or it is worse than none
                residual = panel.start_from_zero()
            outcome = self._refine(panel, residual, tol, steps, precise)
            solution, scale = panel.scaled_solution()
            spare = [] if self._is_huge else [panel]
            del panel
            if holds_back:
                used = np.ascontiguousarray(solution[:, : part.stop - part.start])
                held.append((used, scale, out[:, part]))
            else:
                store(solution, scale, out[:, part], self.order, n_threads())
            idle += spare
            return outcome

        def solve_panel(part: slice) -> tuple[int, float]:
            steps, residual = attempt(part, budget, in_float64)
            if residual > tol and not in_float64 and steps < budget:
                more, residual = attempt(part, budget - steps, True)
                steps += more
            return steps, residual

        steps, residuals = zip(*self._over_panels(solve_panel, parts), strict=True)
        while held:
            store(*held.pop(0), self.order, n_threads())
        return max(steps), max(residuals)

    def quadratic_forms(self, rhs: sp.csc_array, tol: float) -> np.ndarray | None:
        """bᵀ M A⁻¹ b for each column b, where M is the degrees over their largest.

        Its error is the square of the residual, so half the steps reach `tol`. That holds only
        where the cycle damps every kind of error alike; elsewhere the answer is None.
        """
        if self.needs_float64 or not self.multilevel:
            return None
        rows = rhs.tocsr()[self.order].tocsc()
        goal = max(3 * np.sqrt(tol), _FLOAT32_REACH)

        def forms(part: slice) -> np.ndarray:
            b = rows[:, part].tocoo()
            width = b.shape[1]
            lengths = np.sqrt(np.bincount(b.col, b.data**2, width))
            unit = (b.data / np.maximum(lengths, 1e-300)[b.col]).astype("f4")
            panel, idle = self._panel(part, False)
            panel.restart_on(b.row.astype("i4"), b.col.astype("i4"), unit)
            is_solved = self._iterate(panel, goal, _MULTILEVEL_ROUND)[1] <= goal
            found = panel.quadratic_forms()[:width] * lengths**2
            idle.append(panel)
            return found if is_solved else np.full(width, np.nan)

        result = np.concatenate(list(self._over_panels(forms, self._parts(rhs.shape[1]))))
        return None if np.isnan(result).any() else result

    def free_workspace(self) -> None:
        """Free the panels' memory. The levels of all but a huge graph stay, for the next solve."""
        self._idle.clear()
        if self._is_huge:
            # They are as large as a panel, and take only as long to make again as ten steps.
            self._grids.clear()

    def _parts(self, n_columns: int) -> list[slice]:
        """The columns of each panel."""
        return chunks(n_columns, PANEL_WIDTH // 2 if self._is_huge else PANEL_WIDTH)

    def _over_panels(self, work: Callable[[slice], Any], parts: list[slice]) -> Iterator:
        # Ctrl-C cannot interrupt other threads, so only short solves are given to them.
        short = self.multilevel and len(self.order) <= _ROWS_FOR_PANEL_THREADS
        # Threads take whole panels if that keeps as many busy as one panel's blocks would.
        apart = short and len(parts) >= min(n_threads(), self._n_blocks)
        return track((parallel_map if apart else map)(work, parts), "spreading labels", len(parts))

    def _panel(self, part: slice, precise: bool) -> tuple[Panel, list[Panel]]:
        """A work space for these columns, and the list to return it to for another use."""
        dtype = "f8" if precise else "f4"
        width = min(width for width in _WIDTHS[dtype] if width >= part.stop - part.start)
        with self._lock:
            if dtype not in self._grids:
                # A second precision is seldom needed, so the levels are not kept for it.
                levels, self._levels = self._levels or hierarchy.build(*self._system), None
                if precise or not self.multilevel:
                    # Each of these steps reads the matrix itself, which is quicker in its order.
                    levels = [level.copied() for level in levels]
                self._grids[dtype] = Grids(levels, dtype, self.multilevel, n_threads())
            idle = self._idle.setdefault((dtype, width, n_threads()), [])
            return idle.pop() if idle else Panel(self._grids[dtype], width, n_threads()), idle

    def _iterate(self, panel: Panel, goal: float, most: int) -> tuple[int, float]:
        steps, running = 0, np.inf
        while running > goal and steps < most:
            taken, running = panel.iterate(min(self._steps_per_call, most - steps), goal)
            steps += taken
        return steps, running

    def _refine(
        self, panel: Panel, residual: float, tol: float, budget: int, precise: bool
    ) -> tuple[int, float]:
        per_round = _MULTILEVEL_ROUND if self.multilevel else budget
        steps, best, failures = 0, residual, 0
        # A round fails if it does not halve the residual. float32 then gives way to float64, which
        # has nothing to give way to, and so gets more tries.
        while residual > tol and steps < budget and failures < (4 if precise else 1):
            # The goal is a little below tol, since the running residual is only an estimate.
            goal = max(0.9 * tol, residual * (_FLOAT64_REACH if precise else _FLOAT32_REACH))
            taken, running = self._iterate(panel, goal, min(per_round, budget - steps))
            steps += taken
            residual = panel.restart(running if goal < running < np.inf else goal)
            failures = 0 if residual < 0.5 * best else failures + 1
            best = min(best, residual)
            if precise and running > goal:
                # Rows of large degree dominate the inner product even once they are solved.
                # Zeroing their residual lets the next round work on the others.
                size = np.abs(panel.residual)
                panel.residual[size < 1e-4 * size.max(axis=0)] = 0
        return steps, residual if np.isfinite(residual) else np.inf
