"""Exact search: every pair, in tiles."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from labelgraph._core.threads import n_threads
from labelgraph.graph.search.inverted import InvertedLists
from labelgraph.graph.search.scanner import Found, Frame, Index, Shortlists, in_chunks, rank
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Multiply-adds in one task, which Ctrl-C has to wait for.
_WORK_PER_TASK = 2e10
# Places beyond k on a list. They set the last one far enough off to prove most results, and the
# coarser the scan, the more that takes.
_SPARE, _INT16_SPARE = 4, 20
# Below either of these, int16 saves less than its longer lists cost.
_INT16_COLUMNS, _INT16_VALUES = 64, 1e6
# Once int16 leaves this share of a task's queries to be scanned again, it no longer saves time.
_MOST_UNSURE = 0.3
# Each task lays out all the rows anew, which fewer queries do not pay for. More gain nothing.
_FEWEST_QUERIES, _MOST_QUERIES = 48, 2040
# A thread that scans fewer rows spends its time on filling its lists.
_FEWEST_RUN_ROWS = 8192
# A task's queries hold at most this many float32 values, which are 8 MB.
_VALUES_PER_TASK = 2**21
# Queries of a k-d tree in one task: some hundredths of a second, so that Ctrl-C need not wait.
_TREE_CHUNK = 8192


def _n_runs(space: Space) -> int:
    """The threads that can share the rows. Within a task of several, there is one."""
    return max(1, min(n_threads(), space.n // _FEWEST_RUN_ROWS))


@stored("exact_index")
class ExactIndex(Index):
    is_exact = True

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        if space.is_wide_sparse:
            return InvertedLists(space, tiered=False).query(space, queries, ids, k)
        frame, everyone, m = Frame.of(space), space.ids(), space.n_columns
        try_int16 = m >= _INT16_COLUMNS and space.n * m >= _INT16_VALUES
        keep = k + 1 + (_INT16_SPARE if try_int16 else _SPARE)

        def attempt(part: np.ndarray, quantized: bool) -> tuple[np.ndarray, ...]:
            lists = Shortlists(frame.narrow(queries, part), keep, quantized=quantized)
            lists.scan_in_parts(space, frame, np.array_split(everyone, _n_runs(space)))
            found, squared = rank(space, queries, part, lists.ids, k)
            return found, squared, _unsure(lists, squared[:, -1] * frame.unit**2)

        def search(part: np.ndarray) -> Found:
            """In int16, float32 and float64, each for the queries that the last left in doubt."""
            nonlocal try_int16
            quantized = try_int16
            found, squared, unsure = attempt(part, quantized)
            if quantized and unsure.any():
                # With lists of one length both give one answer, so threads may race for this.
                try_int16 &= bool(unsure.mean() < _MOST_UNSURE)
                again = np.flatnonzero(unsure)
                found[again], squared[again], unsure[again] = attempt(part[again], False)
            if unsure.any():
                all_rows = np.broadcast_to(everyone, (unsure.sum(), space.n))
                found[unsure], squared[unsure] = rank(space, queries, part[unsure], all_rows, k)
            return found, squared

        brief = np.clip(_WORK_PER_TASK / (space.n * m), _FEWEST_QUERIES, _MOST_QUERIES)
        size = min(brief, -(-len(ids) // n_threads()))
        if len(ids) < _FEWEST_QUERIES * _n_runs(space):
            size = len(ids)  # the threads share the rows instead
        size = max(1, int(min(size, _VALUES_PER_TASK / m)))
        return in_chunks(search, ids, k, size, "finding neighbours")


def rank_in_full(
    space: Space, queries: Space, ids: np.ndarray, candidates: np.ndarray, k: int
) -> Found:
    """The nearest k of each query's candidates, or of all rows where it has too few."""
    found, squared = rank(space, queries, ids, candidates, k)
    if (short := found[:, -1] < 0).any():
        found[short], squared[short] = ExactIndex().query(space, queries, ids[short], k)
    return found, squared


def _unsure(lists: Shortlists, kth_squared: np.ndarray) -> np.ndarray:
    """Queries for which the scan may have dropped a true neighbour: tight clusters far out."""
    length = np.einsum("ij,ij->i", lists.queries, lists.queries, dtype=float)
    root = np.sqrt(lists.queries.shape[1])
    # A float32 rounding is 1e-7 of its value. A few come before the sum, whose own grow as the root
    # of its length. The last term covers values so small that they underflow.
    error = 1e-7 * (4 + root) * (length + kth_squared) + 1e-30
    dropped = 2.0 * lists.scores[:, -1] + length
    if lists.quantized:
        # At worst every value of both rows is half a step off; the other row is within reach.
        error += 2.1 * root / 32767 * (length + np.sqrt(length * kth_squared))
        doubtful = dropped - error < kth_squared
    else:
        # Where the error is a sliver of the distance, what it can swap is a tie.
        doubtful = (dropped - error < kth_squared) & (error > 1e-4 * kth_squared)
        doubtful &= kth_squared > 0
    # A query this long had values clamped, to keep its square within float32.
    return doubtful | (length > 1e29)


@stored("tree_index")
class TreeIndex(Index):
    """Exact search in a few dimensions, by scipy's k-d tree."""

    is_exact = True

    @cached_property
    def _built(self) -> list[KDTree]:
        return []

    def _tree(self, space: Space) -> KDTree:
        if not self._built:
            self._built.append(KDTree(space.read_dense(space.ids()), balanced_tree=False))
        return self._built[0]

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        tree = self._tree(space)

        def search(part: np.ndarray) -> Found:
            candidates = tree.query(queries.read_dense(part), range(1, min(space.n, k + 1) + 1))[1]
            return rank(space, queries, part, candidates.astype(np.int32), k)

        return in_chunks(search, ids, k, _TREE_CHUNK, "finding neighbours")

    def local_order(self, space: Space) -> np.ndarray:
        return self._tree(space).indices.astype(np.int32)
