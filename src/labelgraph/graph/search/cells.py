"""Approximate search, row by row: scan the nearest cells in int16 or float32, and rank exactly.

It is slower than `joint`, and serves the rows that codes of one byte do not: tight clusters that
lie far apart. How many cells to scan is tuned on a sample, before the search.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelgraph._core.kmeans import k_means
from labelgraph._core.lazy import Lazy
from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph._kernels.coarsening import sort_by_group
from labelgraph.graph.search.exact import ExactIndex, rank_in_full
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Frame, Index, Shortlists, in_chunks
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Rough centres do: on Fashion-MNIST, more training cost more than the probes that it saved.
_TRAINING_ROWS_PER_CELL, _TRAINING_STEPS = 24, 3
# Beyond this many cells, their centres get cells of their own, so that time grows as n, not n².
_FLAT_CENTERS = 768
# Those cells are small, since a row seeks far fewer centres than a search scans rows.
_CENTERS_PER_CELL = 48
# Rows in one task: enough to pay for laying out the centres that they meet.
_CHUNK = 4096
# Cells are put in order in groups of this many, whose rows about fill the second-level cache.
_CELLS_PER_GROUP = 16
# Smaller cells cost more to route to than they save in the scan, on Fashion-MNIST.
_CELL_SIZE = 192
# Even a short search is cut in so many tasks, so that the threads finish together.
_CHUNKS_PER_THREAD = 4
# A task of fewer queries spends its time on laying out cells.
_FEWEST_QUERIES = 4096
# Multiply-adds in one task, which Ctrl-C has to wait for.
_WORK_PER_TASK = 2e10
# A task's queries hold at most this many float32 values, which are 16 MB.
_VALUES_PER_TASK = 2**22
# The recall to reach within so many scanned rows per query. The last is where the search gives up.
_TARGETS = ((6_000, 0.98), (16_000, 0.96), (40_000, 0.92))
# The typical error of a squared distance in int16, over the rows' squared length.
_INT16_ERROR = 2.5e-5


@stored("centers")
@dataclass(eq=False)
class Centers(Lazy):
    points: np.ndarray
    cells: "Partition | None"

    @classmethod
    def of(cls, points: np.ndarray, rng: np.random.Generator) -> "Centers":
        centers = cls(points, None)
        if len(points) > _FLAT_CENTERS:
            centers.cells = Partition.of(centers.space, centers.frame, _CENTERS_PER_CELL, rng)
        return centers

    @cached_property
    def space(self) -> Space:
        return Space.of(self.points)

    @cached_property
    def frame(self) -> Frame:
        return Frame.identity(self.points.shape[1])

    def nearest(self, queries: np.ndarray, count: int, quantized: bool) -> np.ndarray:
        lists = Shortlists(queries, count, quantized=quantized)
        if self.cells is None:
            lists.scan(self.space, self.frame, self.space.ids())
        else:
            # The centres that are sought lie in few cells, since near centres share them.
            self.cells.scan(self.space, self.frame, lists, 3 + count // 2)
        return lists.ids[:, :count]

    def assign(self, read: Callable[[slice], np.ndarray], n: int, quantized: bool) -> np.ndarray:
        parts = chunks(n, _CHUNK)
        homes = parallel_map(
            lambda part: self.nearest(read(part), 1, quantized)[:, 0].copy(), parts
        )
        return np.concatenate(list(track(homes, "sorting rows into buckets", len(parts))))


@stored("partition")
@dataclass(eq=False)
class Partition:
    """k-means cells over float32 points. Cell c holds `members[starts[c] : starts[c + 1]]`."""

    centers: Centers
    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(
        cls,
        points: Space,
        frame: Frame,
        cell_size: int,
        rng: np.random.Generator,
        quantized: bool = False,
    ) -> "Partition":
        n_cells = max(1, points.n // cell_size)
        size = min(points.n, n_cells * _TRAINING_ROWS_PER_CELL)
        sample = frame.narrow(points, rng.choice(points.n, size, replace=False).astype(np.int32))

        def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
            """By the search's own scan, whose time grows more slowly than the centres."""
            return Centers.of(centers, rng).assign(rows.__getitem__, size, quantized)

        centers = Centers.of(k_means(sample, n_cells, _TRAINING_STEPS, rng, nearest), rng)
        ids = points.ids()
        homes = centers.assign(lambda part: frame.narrow(points, ids[part]), points.n, quantized)
        filled, homes = np.unique(homes, return_inverse=True)
        members, starts = sort_by_group(homes.astype(np.int32), len(filled))
        if len(filled) < len(centers.points):
            centers = Centers.of(centers.points[filled], rng)
        return cls(centers, members, starts)

    @property
    def n_cells(self) -> int:
        return len(self.starts) - 1

    def scan(self, points: Space, frame: Frame, lists: Shortlists, n_probes: int) -> None:
        probes = self.centers.nearest(lists.queries, min(n_probes, self.n_cells), lists.quantized)
        # The nearest cell goes first: it sets a bar that few later points pass.
        for columns in (probes[:, :1], probes[:, 1:]):
            lists.scan_cells(points, frame, self.members, self.starts, columns)

    def local_order(self) -> np.ndarray:
        """The points by cell, with near cells together."""
        cells = self.centers.cells
        if cells is None:
            rng = np.random.default_rng(0)
            cells = Partition.of(self.centers.space, self.centers.frame, _CELLS_PER_GROUP, rng)
        return np.concatenate(
            [self.members[self.starts[cell] : self.starts[cell + 1]] for cell in cells.members]
        )


def _suits_int16(space: Space, frame: Frame, sample: RecallSample) -> bool:
    """Whether its error is under 1% of the k-th squared distance, for 99% of the rows."""
    lengths = np.square(frame.narrow(space, sample.ids), dtype=float).sum(axis=1)
    blurred = _INT16_ERROR * lengths > 0.01 * sample.kth_squared[:, 0] * frame.unit**2
    return bool(np.mean(blurred & (sample.kth_squared[:, 0] > 0)) < 0.01)


@stored("cell_index")
@dataclass(eq=False)
class CellIndex(Index):
    frame: Frame
    partition: Partition
    n_probes: int
    n_candidates: int
    quantized: bool

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        def search(part: np.ndarray) -> Found:
            rows = self.frame.narrow(queries, part)
            lists = Shortlists(rows, self.n_candidates, quantized=self.quantized)
            self.partition.scan(space, self.frame, lists, self.n_probes)
            return rank_in_full(space, queries, part, lists.ids, k)

        # Each chunk packs its cells anew, so it is as large as threads, Ctrl-C and memory allow.
        size = min(
            max(_FEWEST_QUERIES, len(ids) / (_CHUNKS_PER_THREAD * n_threads())),
            _WORK_PER_TASK / (self.n_probes * _CELL_SIZE * space.n_columns),
            _VALUES_PER_TASK / max(space.n_columns, self.n_candidates),
        )
        return in_chunks(search, ids, k, max(1, int(size)), "finding neighbours")

    def widened(self) -> Index | None:
        if self.n_probes * _CELL_SIZE > _TARGETS[-1][0] or self.n_probes >= self.partition.n_cells:
            return None
        return replace(self, n_probes=2 * self.n_probes)

    def local_order(self, space: Space) -> np.ndarray:
        return self.partition.local_order()


def tuned_index(space: Space, k: int, sample: RecallSample, rng: np.random.Generator) -> Index:
    """Scan more cells while the recall is low, or all rows if that comes to most of them."""
    frame = Frame.of(space)
    quantized = _suits_int16(space, frame, sample)
    partition = Partition.of(space, frame, _CELL_SIZE, rng, quantized)
    # The tuning starts from two cells, or enough to hold 4 k rows, and two spare candidates.
    index = CellIndex(frame, partition, 2 + 4 * k // _CELL_SIZE, k + 2, quantized)
    while index.n_probes < partition.n_cells / 2:
        scanned = index.n_probes * space.n / partition.n_cells
        target = next((recall for rows, recall in _TARGETS if scanned <= rows), 0)
        if sample.recall(index.query(space, space, sample.ids, k)[1]) >= target:
            return index
        # A quarter more each time, so that the search overshoots by no more than that.
        index.n_probes += 1 + index.n_probes // 4
    return ExactIndex()
