"""Inverted lists: for each column of a sparse table, the rows that use it, largest values first.

A query adds up its products with the rows on its columns' lists. Reading all of those lists is the
exact search. Reading the large values of short lists first leaves the common words for last.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from labelgraph._core.threads import n_threads
from labelgraph._kernels.inverted import Postings
from labelgraph.graph.search.scanner import Found, in_chunks, rank
from labelgraph.graph.space import Space

# A value's level is its logarithm, in steps this fine: a tier's values are within a fifth.
_LEVELS_PER_DOUBLING = 4
# Values below 1/256 of a column's largest share its last tier, which bounds the tiers' memory.
_MOST_TIERS = 32
# Products are divided by this power of their list's length, so that rare words come first. Short
# texts did alike from 0.5 to 2. Long ones need 2, since half a common word's list misleads.
_LENGTH_PENALTY = 2.0
# Rows that are ranked beyond the k wanted and the query itself, in case rounding swapped scores.
_SPARE = 4
# Entries read in one task, which Ctrl-C has to wait for: about half a second.
_ENTRIES_PER_TASK = 2e8
# A task that reads fewer spends its time on getting its queries, under Python's lock.
_FEWEST_ENTRIES = 1e6
# Queries in one task. More would save nothing, and leave the last threads idle for longer.
_MOST_TASK_ROWS = 2048


@dataclass(frozen=True)
class Effort:
    """How many entries of the lists a query reads, and how many rows it then scores in full."""

    budget: int
    n_candidates: int


EXHAUSTIVE = Effort(np.iinfo(np.int64).max, 0)


def _levels(values: np.ndarray) -> np.ndarray:
    return np.floor(_LEVELS_PER_DOUBLING * np.log2(np.abs(values))).astype(np.int32)


def _read(space: Space, ids: np.ndarray) -> sp.csr_array:
    """Some rows with no stored zero, which would have no level."""
    rows = sp.csr_array(space.read(ids))
    if not rows.data.all():
        rows.eliminate_zeros()
    return rows


def _tiers(
    columns: np.ndarray, values: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each entry's tier, and each column's first tier and its level."""
    levels = _levels(values)
    top = np.full(len(sizes), levels.min(initial=0), np.int32)
    np.maximum.at(top, columns, levels)
    depths = np.minimum(top[columns] - levels, _MOST_TIERS - 1)
    deepest = np.full(len(sizes), -1, np.int32)
    np.maximum.at(deepest, columns, depths)
    first_tier = np.concatenate([[0], np.cumsum(deepest + 1)])
    top -= _levels(np.maximum(sizes, 1) ** _LENGTH_PENALTY)
    return first_tier[columns] + depths, first_tier, top


class InvertedLists:
    """The lists of the rows of a space. Only those that are `tiered` can be read in part."""

    def __init__(self, space: Space, *, tiered: bool) -> None:
        points = _read(space, space.ids())
        sizes = np.bincount(points.indices, minlength=space.n_columns)
        used = np.flatnonzero(sizes)
        # Hashed tables leave most columns unused. All of those share one last, empty list.
        self._list_of_column = np.full(space.n_columns, len(used), np.int32)
        self._list_of_column[used] = np.arange(len(used))
        columns, sizes = self._list_of_column[points.indices], np.append(sizes[used], 0)
        if tiered:
            tiers, first_tier, top_level = _tiers(columns, points.data, sizes)
        else:
            tiers, first_tier, top_level = columns, np.arange(len(sizes) + 1), np.zeros_like(sizes)
        # scipy wants a column, and a table of zeros has no tier.
        first_tier[-1] = max(first_tier[-1], 1)
        by_tier = sp.csr_array(
            (points.data, tiers, points.indptr), (space.n, first_tier[-1])
        ).tocsc()
        half_lengths = row_norms(points, squared=True) / 2
        self._postings = Postings(
            points.indptr.astype(np.int64),
            columns,
            points.data,
            by_tier.indptr.astype(np.int64),
            by_tier.indices.astype(np.int32, copy=False),
            by_tier.data,
            first_tier,
            top_level.astype(np.int32),
            half_lengths,
            np.argsort(half_lengths, kind="stable").astype(np.int32),
        )
        self.entries_per_row = points.nnz / space.n
        # What an exact query reads, on average over the rows themselves.
        self.entries_per_query = float(np.square(sizes, dtype=float).sum()) / space.n

    def query(
        self, space: Space, queries: Space, ids: np.ndarray, k: int, effort: Effort = EXHAUSTIVE
    ) -> Found:
        """As `Index.query`. `space` has the rows that the lists were made of."""
        keep = k + 1 + _SPARE
        n_candidates = max(effort.n_candidates, keep)
        if queries.table.dtype != space.table.dtype:
            # `rank` would make each pair of rows dense, unless both tables have one dtype.
            space, queries = (
                replace(side, table=side.table.astype(float, copy=False))
                for side in (space, queries)
            )

        def search(part: np.ndarray) -> Found:
            rows = _read(queries, part)
            asked = rows.indptr.astype(np.int64), self._list_of_column[rows.indices], rows.data
            candidates = self._postings.shortlist(
                *asked, _levels(rows.data), effort.budget, n_candidates, keep
            )
            return rank(space, queries, part, candidates, k)

        entries = min(effort.budget, self.entries_per_query) + n_candidates * self.entries_per_row
        shared = max(-(-len(ids) // n_threads()), _FEWEST_ENTRIES / (1 + entries))
        size = min(_ENTRIES_PER_TASK / (1 + entries), _MOST_TASK_ROWS, shared)
        return in_chunks(search, ids, k, max(1, int(size)), "finding neighbours")
