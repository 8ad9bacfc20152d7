"""Approximate search of all dense rows at once.

Rows are coded in one byte a column and sorted into small cells. Each row meets the rows of its
nearest cells, and every pair serves both its ends. Rounds of descent then try the neighbours of
neighbours. Last, each row's best candidates are ranked exactly. A sample with known neighbours
decides how far each of these steps goes.
"""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from labelgraph._core.threads import chunks, n_threads
from labelgraph._kernels import pairs
from labelgraph.graph.search.code_index import CodeIndex
from labelgraph.graph.search.codes import distances_in, rows_in
from labelgraph.graph.search.coding import cheapest_coding
from labelgraph.graph.search.exact import rank_in_full
from labelgraph.graph.search.forecast import Forecast, Reach
from labelgraph.graph.search.pairing import Cells, work_of
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.routing import Layout
from labelgraph.graph.search.scanner import Found, Frame, Index, run_parts
from labelgraph.graph.space import Space
from labelgraph.storage.checkpoint import Draft

# On embeddings and images, cells of 64 to 256 rows did equally well, and rough centres sufficed.
_QUICK = Layout(cell_size=128, n_children=128, training_rows=24, training_steps=3)
# Rows with little structure need half the pairs if the centres are well trained and in one level.
# Growing such a tree costs about `_THOROUGH_PAIRS` pairs a row, so it is for rows that need more.
_THOROUGH = Layout(cell_size=192, n_children=1536, training_rows=64, training_steps=6)
_THOROUGH_PAIRS = 6_000
# The share of the missed neighbours that descent left on embeddings and images.
_LEFT = 0.25
# On noise it left far more. So rows with little structure get the widest descent, which left this.
_WIDE_LEFT = 0.16
# A round of descent takes as long as visits to so many more rows, times the square of its width.
_DESCENT_COST = 5
# Descent stops when a round finds less than this share of the neighbours that were still missing.
_LEAST_GAIN = 0.15
# Descent looks at this many places beyond k, and its work grows as their square, so up to a limit.
_DESCENT_SPARE, _DESCENT_WIDTH = 6, 32
# A shortfall within the sample's own error is not worth another pass over all rows.
_TOLERATED_SHORTFALL = 0.003
# A pass over all pairs has n / 2 for each row, and they are about twice as quick as a visit's.
_ALL_PAIRS_SHARE = 0.25
# Ranking only the front of each list may cost this much recall, which is within the sample's error.
_RANKING_LOSS = 0.002
# The front ends at one of these multiples of the k-th squared distance between codes.
_MARGINS = (*(1 + 0.005 * 1.3**step for step in range(20)), np.inf)
# Rows ranked in one task, times their columns and neighbours: some hundredths of a second.
_RANKED_VALUES = 2**23
# A checkpoint can follow each step. This many products of bytes take a core about 15 seconds.
_WORK_PER_STEP = 2e12


class _Steps:
    """Runs the steps that improve the lists, and keeps the lists in any checkpoint meanwhile.

    The same rows always take the same steps. So a search resumes by walking through them again,
    without doing those that were done, and with the recalls that were measured at the time.
    """

    def __init__(self, cells: Cells, keep: int) -> None:
        self._draft = Draft(lambda: [cells.order, cells.starts, keep])
        n = len(cells.order)
        start: Any = self._draft.read() or (pairs.empty_lists(n, keep, n_threads()), 0, [])
        self.lists: np.ndarray = start[0]
        self._n_done: int = start[1]
        self._recalls: list[float] = start[2]
        self._n_steps = self._n_measured = 0

    def improve(self, step: Callable[[np.ndarray], None]) -> None:
        self._n_steps += 1
        if self._n_steps > self._n_done:
            step(self.lists)
            self._draft.write_if_due((self.lists, self._n_steps, self._recalls))

    def measure(self, recall: Callable[[], float]) -> float:
        if self._n_measured == len(self._recalls):
            self._recalls.append(recall())
        self._n_measured += 1
        return self._recalls[self._n_measured - 1]


class _Search:
    """The passes that improve the lists of all rows, until the sample is satisfied."""

    def __init__(self, space: Space, forecast: Forecast, keep: int, is_hard: bool) -> None:
        self.space, self.forecast = space, forecast
        self.cells, self.sample = forecast.cells, forecast.sample
        self.width, self.left = min(self.sample.k + _DESCENT_SPARE, _DESCENT_WIDTH, keep), _LEFT
        most_pairs = _ALL_PAIRS_SHARE * space.n
        if is_hard and self.width < _DESCENT_WIDTH and forecast.enough(0, _WIDE_LEFT, most_pairs):
            self.width, self.left = _DESCENT_WIDTH, _WIDE_LEFT
        self.steps = _Steps(self.cells, max(keep, self.width))

    def _judged(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's keys, and which of them are true neighbours."""
        keys = self.steps.lists[self.forecast.asking]
        listed = _candidates(keys, self.cells.order, self.sample.k, np.inf)
        return keys, self.sample.are_true(self.space, listed)

    def recall(self) -> float:
        return self.sample.recall_among(self._judged()[1])

    def margin(self) -> float:
        """The narrowest front of the lists that holds nearly all their true neighbours."""
        (keys, is_true), recall = self._judged(), self.sample.recall_among
        fronts = (_front(keys, self.sample.k, margin) for margin in _MARGINS)
        are_enough = (
            recall(is_true & front) >= recall(is_true) - _RANKING_LOSS for front in fronts
        )
        return next(compress(_MARGINS, are_enough))

    def run(self) -> None:
        self.steps.improve(self.cells.pair_within)
        n_probed, left = 0, self.left
        while n_probed < self.forecast.most_probes:
            reach = self._next_reach(n_probed, left)
            if reach.pairs_each > _ALL_PAIRS_SHARE * self.space.n:
                self._pass(self.space.n / 2, self.cells.pair_all)
                break
            ranks = slice(n_probed, reach.n_probes)
            visit = partial(self.cells.pair_across, ranks=ranks, pairs_each=reach.pairs_each)
            self._pass(reach.pairs_each, visit)
            missed = self._descend(reach.allowed + _TOLERATED_SHORTFALL)
            if missed <= reach.allowed + _TOLERATED_SHORTFALL:
                break
            n_probed, left = reach.n_probes, missed / max(reach.missed, missed)

    def _next_reach(self, n_probed: int, left: float) -> Reach:
        forecast = self.forecast
        reach = forecast.enough(n_probed, left) or forecast.reach(forecast.most_probes)
        # A few more probes may be cheaper than the descent that they make needless.
        plain = forecast.enough(n_probed, 1, reach.pairs_each + _DESCENT_COST * self.width**2)
        return plain if plain and plain.allowed <= reach.allowed else reach

    def _descend(self, allowed: float) -> float:
        """Run rounds while they pay, and return the share of the neighbours still missed."""
        missed, before = 1 - self.steps.measure(self.recall), np.inf
        while allowed < missed < (1 - _LEAST_GAIN) * before:
            self.steps.improve(partial(self.cells.descend, width=self.width))
            missed, before = 1 - self.steps.measure(self.recall), missed
        return missed

    def _pass(self, pairs_each: float, compare: Callable[..., None]) -> None:
        """Run `compare(lists, rows)` over all rows, a step at a time."""
        size = max(1, int(_WORK_PER_STEP / work_of(self.cells.codes, max(1, pairs_each))))
        for rows in chunks(self.space.n, size):
            self.steps.improve(partial(compare, rows=rows))


def _front(keys: np.ndarray, k: int, margin: float) -> np.ndarray:
    """Marks the keys whose squared distance is within `margin` times that of the k-th."""
    squared = distances_in(keys)
    return squared <= margin * squared[:, k - 1 : k]


def _candidates(keys: np.ndarray, order: np.ndarray, k: int, margin: float) -> np.ndarray:
    """The rows of the table at the front of some lists, and -1 in place of the others."""
    rows = rows_in(keys)
    return np.where((rows >= 0) & _front(keys, k, margin), order[rows], -1)


def _shortlist(
    space: Space, k: int, asked: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float, CodeIndex, RecallSample] | None:
    """The lists of the rows in the order of the index, and the margin that is worth ranking."""
    frame = Frame.of(space)
    if not (chosen := cheapest_coding(space, frame, asked, k, rng)):
        return None
    coding, sample = chosen
    cells = Cells.of(coding.codes, space.ids(), _QUICK, rng)
    forecast = Forecast(cells, sample, coding.lost)
    may_visit_more = _ALL_PAIRS_SHARE * space.n > _THOROUGH_PAIRS
    if is_hard := may_visit_more and not forecast.enough(0, _LEFT, _THOROUGH_PAIRS):
        cells = Cells.of(cells.codes, cells.order, _THOROUGH, rng)
        forecast = Forecast(cells, sample, coding.lost)
    search = _Search(space, forecast, coding.keep, is_hard)
    search.run()
    layout = cells.tree, cells.order, cells.starts, forecast.probes_for_new_rows()
    index = CodeIndex(frame, coding.projection, *layout, coding.keep)
    return search.steps.lists, search.margin(), index, sample


def search_all(
    space: Space, k: int, asked: np.ndarray, rng: np.random.Generator
) -> tuple[Found, Index, RecallSample] | None:
    """Every row's k neighbours, an index, and the sample of the rows `asked` that tuned it.

    None if codes are too coarse for these rows, or the rows too long for a code.
    """
    if space.n_columns > pairs.MOST_COLUMNS or not (shortlist := _shortlist(space, k, asked, rng)):
        return None
    keys, margin, index, sample = shortlist
    found, squared = np.empty((space.n, k), np.int32), np.empty((space.n, k))

    def fill(part: slice) -> None:
        ids, candidates = index.order[part], _candidates(keys[part], index.order, k, margin)
        found[ids], squared[ids] = rank_in_full(space, space, ids, candidates, k)

    run_parts(
        fill, chunks(space.n, max(1, _RANKED_VALUES // (space.n_columns * k))), "ranking neighbours"
    )
    return (found, squared), index, sample
