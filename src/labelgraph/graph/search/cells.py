"""Approximate search, row by row: scan the nearest cells in int16 or float32, and rank exactly.

It is slower than `joint`, and serves the rows that codes of one byte do not: tight clusters that
lie far apart. How many cells to scan is tuned on a sample, before the search.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelgraph._core.threads import n_threads
from labelgraph.graph.search.exact import ExactIndex, rank_in_full
from labelgraph.graph.search.partition import Partition
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Frame, Index, Shortlists, in_chunks
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Smaller cells cost more to route to than they save in the scan, on Fashion-MNIST.
_CELL_SIZE = 192
# Even a short search is cut in so many tasks, so that the threads finish together.
_CHUNKS_PER_THREAD = 4
# A smaller task spends its time on laying out cells. A larger one makes Ctrl-C wait, or holds over
# 16 MB of queries.
_FEWEST_QUERIES, _WORK_PER_TASK, _VALUES_PER_TASK = 4096, 2e10, 2**22
# The recall to reach within so many scanned rows per query. The last is where the search gives up.
_TARGETS = ((6_000, 0.98), (16_000, 0.96), (40_000, 0.92))
# The typical error of a squared distance in int16, over the rows' squared length.
_INT16_ERROR = 2.5e-5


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
