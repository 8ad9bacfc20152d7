"""Exact search: every pair, in tiles."""

import numpy as np
import scipy.sparse as sp

from labelgraph._core.threads import n_threads
from labelgraph.graph.search.scanner import Found, Frame, Index, Shortlists, in_chunks, rank
from labelgraph.graph.space import Space

# Multiply-adds in one task, which Ctrl-C has to wait for.
_WORK_PER_TASK = 2e10
_SPARE = 4


def _task_rows(n_queries: int, most: float) -> int:
    return int(max(1, min(most, -(-n_queries // n_threads()))))


class ExactIndex(Index):
    is_exact = True

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        if space.is_wide_sparse:
            return _query_sparse(space, queries, ids, k)
        frame, everyone = Frame.of(space), space.ids()

        def search(part: np.ndarray) -> Found:
            lists = Shortlists(frame.narrow(queries, part), k + 1 + _SPARE)
            lists.scan(space, frame, everyone)
            found, squared = rank(space, queries, part, lists.ids, k)
            if (unsure := _unsure(lists, squared[:, -1] * frame.unit**2)).any():
                all_rows = np.broadcast_to(everyone, (unsure.sum(), space.n))
                found[unsure], squared[unsure] = rank(space, queries, part[unsure], all_rows, k)
            return found, squared

        m = space.n_columns
        most = min(np.clip(_WORK_PER_TASK / (space.n * m), 48, 2040), 2**21 / m)
        return in_chunks(search, ids, k, _task_rows(len(ids), most), "neighbours")


def rank_in_full(
    space: Space, queries: Space, ids: np.ndarray, candidates: np.ndarray, k: int
) -> Found:
    """The nearest k of each query's candidates, or of all rows where it has too few."""
    found, squared = rank(space, queries, ids, candidates, k)
    if (short := found[:, -1] < 0).any():
        found[short], squared[short] = ExactIndex().query(space, queries, ids[short], k)
    return found, squared


def _unsure(lists: Shortlists, kth_squared: np.ndarray) -> np.ndarray:
    """Queries for which float32 may have dropped a true neighbour: tight clusters far out."""
    length = np.einsum("ij,ij->i", lists.queries, lists.queries, dtype=float)
    error = 1e-7 * (4 + np.sqrt(lists.queries.shape[1])) * (length + kth_squared) + 1e-30
    dropped = 2.0 * lists.worst_score + length
    # Where the error is a sliver of the distance, what it can swap is a tie.
    doubtful = (dropped - error < kth_squared) & (error > 1e-4 * kth_squared) & (kth_squared > 0)
    return doubtful | (length > 1e29)


def _query_sparse(space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
    points = space.read(space.ids())
    half_lengths, columns = (points * points).sum(axis=1) / 2, sp.csr_array(points.T)
    keep = min(space.n, k + 1 + _SPARE)

    def search(part: np.ndarray) -> Found:
        scores = half_lengths - (queries.read(part) @ columns).toarray()
        candidates = np.argpartition(scores, keep - 1, axis=1)[:, :keep].astype(np.int32)
        return rank(space, queries, part, candidates, k)

    return in_chunks(search, ids, k, _task_rows(len(ids), 2**21 / space.n), "neighbours")
