"""Approximate search: project, scan a row's nearest cells, and rank the best of them exactly.

How many cells to scan and how many candidates to rank is tuned on a sample, before the search.
"""

from copy import copy
from dataclasses import dataclass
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

_CELL_SIZE = 192
_CHUNKS_PER_THREAD = 4
_MOST_DIMENSIONS = 160
_KEPT_VARIANCE = 0.93
_LEAST_VARIANCE = 0.9
_PROJECTION_RECALL = 0.987
# The recall to reach within so many scanned rows per query. The last is where the search gives up.
_TARGETS = ((6_000, 0.98), (16_000, 0.96), (40_000, 0.92))
# How alike the parts that the projection drops are, between near rows.
_RESIDUAL_AGREEMENT = 0.5
# The typical error of a squared distance in int16, over the rows' squared length.
_INT16_ERROR = 2.5e-5


def _principal_axes(space: Space, frame: Frame, rng: np.random.Generator) -> np.ndarray | None:
    """Axes that keep most of the variance, or None if it takes too many of them to pay."""
    most = min(_MOST_DIMENSIONS, space.n_columns // 2, space.n // 4)
    if space.n_columns <= 64 or most < 16:
        return None
    size = min(space.n, 2048, max(2 * most, 2**21 // space.n_columns))
    sample = frame.narrow(space, np.sort(rng.choice(space.n, size, replace=False)).astype(np.int32))
    sample -= sample.mean(axis=0)
    if not (total := np.einsum("ij,ij->", sample, sample, dtype=float)) or total > 1e30:
        return None
    _, singular, axes = randomized_svd(sample, most, n_oversamples=0, n_iter=1, random_state=0)
    kept = np.cumsum(singular.astype(float) ** 2) / total
    if kept[-1] < _LEAST_VARIANCE and space.n_columns <= 4 * _MOST_DIMENSIONS:
        return None
    return np.ascontiguousarray(axes[: max(16, np.searchsorted(kept, _KEPT_VARIANCE) + 1)].T)


def _suits_int16(space: Space, frame: Frame, sample: RecallSample) -> bool:
    """Whether its error is small beside the distances between neighbours."""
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
    ids, parts = space.ids(), chunks(space.n, max(16, 2**19 // space.n_columns))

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
        parts = chunks(len(ids), max(16, 2**19 // queries.n_columns))
        return np.vstack([_project(self.frame.narrow(queries, ids[p]), self.axes) for p in parts])

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        def search(part: np.ndarray) -> Found:
            return rank_in_full(space, queries, part, self.shortlists(space, queries, part).ids, k)

        if self.axes is not None:
            self._projected(space)  # once, before the threads need it
        width = self.partition.centers.points.shape[1]
        # Each chunk packs its cells anew, so it is as large as threads, Ctrl-C and memory allow.
        brief = max(256, 2e10 / (self.n_probes * _CELL_SIZE * width))
        size = min(
            max(4096, len(ids) / (_CHUNKS_PER_THREAD * n_threads())),
            brief,
            2**22 / max(width, self.n_candidates),
        )
        return in_chunks(search, ids, k, max(1, int(size)), "neighbours")

    def local_order(self, space: Space) -> np.ndarray:
        return self.partition.local_order()

    def fit_candidates(self, space: Space, sample: RecallSample, k: int) -> bool:
        """Rank as few candidates as make up for the projection. False if no number does."""
        generous = copy(self).knowing(_projection=self._projection)
        generous.n_probes, generous.n_candidates = self.partition.n_cells, 8 * k + 48
        candidates = generous.shortlists(space, space, sample.ids).ids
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
