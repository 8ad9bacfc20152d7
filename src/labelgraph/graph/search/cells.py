"""Approximate search, row by row: project, scan the nearest cells, and rank the best exactly.

It is slower than `joint`, and serves the rows that codes of one byte do not: tight clusters that
lie far apart, and wide sparse rows. How many cells to scan and how many candidates to rank is tuned
on a sample, before the search.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph.graph.search.exact import ExactIndex, rank_in_full
from labelgraph.graph.search.partition import Partition
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Frame, Index, Shortlists, in_chunks, rank
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Smaller cells cost more to route to than they save in the scan, on Fashion-MNIST.
_CELL_SIZE = 192
# Even a short search is cut in so many tasks, so that the threads finish together.
_CHUNKS_PER_THREAD = 4
# A smaller task spends its time on laying out cells. A larger one makes Ctrl-C wait, or holds over
# 16 MB of queries.
_FEWEST_QUERIES, _WORK_PER_TASK, _VALUES_PER_TASK = 4096, 2e10, 2**22
# Rows of up to so many columns are scanned about as quickly as they would be projected.
_UNPROJECTED_COLUMNS = 64
# The scan's cost stops falling below the first. The second holds the index to 650 bytes a row.
_FEWEST_DIMENSIONS, _MOST_DIMENSIONS = 16, 160
# The axes come from at most so many rows and values: over ten rows for each axis, within 8 MB.
_AXES_ROWS, _AXES_VALUES = 2048, 2**21
# The variance that the axes should keep, and the least that is worth projecting for. With less,
# ranking the extra candidates took longer than the shorter scan saved, on Fashion-MNIST.
_KEPT_VARIANCE, _LEAST_VARIANCE = 0.93, 0.9
# The projection alone may cost two thirds of the recall that the whole search may lose.
_PROJECTION_RECALL = 0.987
# Rows are projected this many values at a time, which are 2 MB and stay in the cache.
_BLOCK_VALUES = 2**19
# The recall to reach within so many scanned rows per query. The last is where the search gives up.
_TARGETS = ((6_000, 0.98), (16_000, 0.96), (40_000, 0.92))
# How alike the dropped parts of two near rows are taken to be: midway from unrelated to equal.
_RESIDUAL_AGREEMENT = 0.5
# The typical error of a squared distance in int16, over the rows' squared length.
_INT16_ERROR = 2.5e-5


def _principal_axes(space: Space, frame: Frame, rng: np.random.Generator) -> np.ndarray | None:
    """Axes that keep most of the variance, or None if it takes too many of them to pay."""
    most = min(_MOST_DIMENSIONS, space.n_columns // 2, space.n // 4)
    if space.n_columns <= _UNPROJECTED_COLUMNS or most < _FEWEST_DIMENSIONS:
        return None
    size = min(space.n, _AXES_ROWS, max(2 * most, _AXES_VALUES // space.n_columns))
    sample = frame.narrow(space, np.sort(rng.choice(space.n, size, replace=False)).astype(np.int32))
    sample -= sample.mean(axis=0)
    # Equal rows have no axes, and a wild outlier would overflow float32 in the decomposition.
    if not (total := np.einsum("ij,ij->", sample, sample, dtype=float)) or total > 1e30:
        return None
    _, singular, axes = randomized_svd(sample, most, n_oversamples=0, n_iter=1, random_state=0)
    kept = np.cumsum(singular.astype(float) ** 2) / total
    # A projection to under a quarter of the columns pays even if it keeps little of the variance.
    if kept[-1] < _LEAST_VARIANCE and space.n_columns <= 4 * _MOST_DIMENSIONS:
        return None
    count = max(_FEWEST_DIMENSIONS, int(np.searchsorted(kept, _KEPT_VARIANCE)) + 1)
    return np.ascontiguousarray(axes[:count].T)


def _suits_int16(space: Space, frame: Frame, sample: RecallSample) -> bool:
    """Whether its error is under 1% of the k-th squared distance, for 99% of the rows."""
    lengths = np.square(frame.narrow(space, sample.ids), dtype=float).sum(axis=1)
    blurred = _INT16_ERROR * lengths > 0.01 * sample.kth_squared[:, 0] * frame.unit**2
    return bool(np.mean(blurred & (sample.kth_squared[:, 0] > 0)) < 0.01)


def _project(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Coordinates on the axes, and last the length of what they leave out."""
    out = np.empty((len(rows), axes.shape[1] + 1), np.float32)
    kept = np.matmul(rows, axes, out=out[:, :-1])
    left = np.einsum("ij,ij->i", rows, rows) - np.einsum("ij,ij->i", kept, kept)
    out[:, -1] = np.sqrt(np.maximum(left, 0))
    return out


def _projection_of(space: Space, frame: Frame, axes: np.ndarray) -> Space:
    table = np.empty((space.n, axes.shape[1] + 1), np.float32)
    ids, parts = space.ids(), chunks(space.n, max(1, _BLOCK_VALUES // space.n_columns))

    def fill(part: slice) -> None:
        table[part] = _project(frame.narrow(space, ids[part]), axes)

    for _ in track(parallel_map(fill, parts), "projection", len(parts)):
        pass
    return Space.of(table)


@stored("cell_index")
@dataclass(eq=False)
class CellIndex(Index):
    frame: Frame
    axes: np.ndarray | None
    partition: Partition
    n_probes: int
    n_candidates: int
    quantized: bool

    @classmethod
    def build(
        cls,
        space: Space,
        frame: Frame,
        axes: np.ndarray | None,
        k: int,
        quantized: bool,
        rng: np.random.Generator,
    ) -> "CellIndex":
        points, points_frame = space, frame
        if axes is not None:
            points = _projection_of(space, frame, axes)
            points_frame = Frame.identity(points.n_columns)
        partition = Partition.of(points, points_frame, _CELL_SIZE, rng, quantized)
        # The tuning starts from two cells, or enough to hold 4 k rows, and two spare candidates.
        index = cls(frame, axes, partition, 2 + 4 * k // _CELL_SIZE, k + 2, quantized)
        return index.knowing(_projection=[] if axes is None else [points])

    @cached_property
    def _projection(self) -> list[Space]:
        return []

    def _projected(self, space: Space) -> Space:
        """The rows on the axes. They are not stored, so a loaded index makes them again."""
        assert self.axes is not None
        if not self._projection:
            self._projection.append(_projection_of(space, self.frame, self.axes))
        return self._projection[0]

    def shortlists(self, space: Space, queries: Space, ids: np.ndarray) -> Shortlists:
        if self.axes is None:
            points, frame, rows = space, self.frame, self.frame.narrow(queries, ids)
        else:
            points, frame = self._projected(space), Frame.identity(self.axes.shape[1] + 1)
            known = queries is space
            rows = points.table[ids] if known else self._project(queries, ids)
            rows[:, -1] *= _RESIDUAL_AGREEMENT
        lists = Shortlists(rows, self.n_candidates, quantized=self.quantized)
        self.partition.scan(points, frame, lists, self.n_probes)
        return lists

    def _project(self, queries: Space, ids: np.ndarray) -> np.ndarray:
        assert self.axes is not None
        parts = chunks(len(ids), max(1, _BLOCK_VALUES // queries.n_columns))
        return np.vstack([_project(self.frame.narrow(queries, ids[p]), self.axes) for p in parts])

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        def search(part: np.ndarray) -> Found:
            return rank_in_full(space, queries, part, self.shortlists(space, queries, part).ids, k)

        if self.axes is not None:
            self._projected(space)  # once, before the threads need it
        width = self.partition.centers.points.shape[1]
        # Each chunk packs its cells anew, so it is as large as threads, Ctrl-C and memory allow.
        size = min(
            max(_FEWEST_QUERIES, len(ids) / (_CHUNKS_PER_THREAD * n_threads())),
            _WORK_PER_TASK / (self.n_probes * _CELL_SIZE * width),
            _VALUES_PER_TASK / max(width, self.n_candidates),
        )
        return in_chunks(search, ids, k, max(1, int(size)), "neighbours")

    def widened(self) -> Index | None:
        if self.n_probes * _CELL_SIZE > _TARGETS[-1][0] or self.n_probes >= self.partition.n_cells:
            return None
        return replace(self, n_probes=2 * self.n_probes).knowing(_projection=self._projection)

    def local_order(self, space: Space) -> np.ndarray:
        return self.partition.local_order()

    def fit_candidates(self, space: Space, sample: RecallSample, k: int) -> bool:
        """Rank as few candidates as make up for the projection. False if no number does."""
        generous = copy(self).knowing(_projection=self._projection)
        # Ranking more candidates than this would take as long as a scan with no projection.
        generous.n_probes, generous.n_candidates = self.partition.n_cells, 8 * k + 48
        candidates = generous.shortlists(space, space, sample.ids).ids
        # The kernel's lists grow in steps of 8.
        for count in range(-(-self.n_candidates // 8) * 8, candidates.shape[1] + 1, 8):
            self.n_candidates = count
            squared = rank(space, space, sample.ids, candidates[:, :count], k)[1]
            if sample.recall(squared) >= _PROJECTION_RECALL:
                return True
        return False

    def fit_probes(self, space: Space, sample: RecallSample, k: int) -> bool:
        """Scan more cells while the recall is low. False if that comes to most of them."""
        while self.n_probes < self.partition.n_cells / 2:
            scanned = self.n_probes * space.n / self.partition.n_cells
            target = next((recall for rows, recall in _TARGETS if scanned <= rows), 0)
            if sample.recall(self.query(space, space, sample.ids, k)[1]) >= target:
                return True
            # A quarter more each time, so that the search overshoots by no more than that.
            self.n_probes += 1 + self.n_probes // 4
        return False


def tuned_index(space: Space, k: int, sample: RecallSample, rng: np.random.Generator) -> Index:
    frame = Frame.of(space)
    quantized = _suits_int16(space, frame, sample)
    index = CellIndex.build(space, frame, _principal_axes(space, frame, rng), k, quantized, rng)
    if index.axes is not None and not index.fit_candidates(space, sample, k):
        if space.is_wide_sparse:
            return ExactIndex()
        index = CellIndex.build(space, frame, None, k, quantized, rng)
    return index if index.fit_probes(space, sample, k) else ExactIndex()
