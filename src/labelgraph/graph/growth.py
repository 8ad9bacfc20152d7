"""New rows join a graph of neighbours. Only they are searched for, and the old lists are mended."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.validation import Table, as_csr
from labelgraph.graph.builder import nearest
from labelgraph.graph.placement import ByFeatures, Placed
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.graph.search.auto import Neighbors, find_neighbors, query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.recall import is_near
from labelgraph.graph.search.scanner import Found, Index
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# A new row offers itself to this many times as many old rows as it lists, since it may be among the
# nearest of a row that is not among its own.
_OFFERS = 2
# So many rows tell the recall of the mended lists to about 0.01.
_RECALL_ROWS = 64


def stacked(old: Table, new: Table) -> Table:
    """Both tables in the form of the first, and in its type if that loses nothing."""
    if sp.issparse(old) != sp.issparse(new):
        new = sp.csr_array(new) if sp.issparse(old) else sp.csr_array(new).toarray()
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = new.astype(old.dtype)
    new = new if (narrow != new).sum() else narrow
    return np.vstack([old, new]) if isinstance(old, np.ndarray) else as_csr(sp.vstack([old, new]))


def _nearest_of(parts: list[Found], k: int) -> Found:
    ids, squared = (np.hstack(one) for one in zip(*parts, strict=True))
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(ids, order, 1), np.take_along_axis(squared, order, 1)


@stored("joined_index")
@dataclass(eq=False)
class JoinedIndex(Index):
    """An index for each run of rows. As in any index, empty rows are not counted in the `sizes`."""

    parts: list[Index]
    sizes: list[int]

    def __post_init__(self) -> None:
        self.is_exact = all(part.is_exact for part in self.parts)

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        found = []
        for part, size, end in zip(self.parts, self.sizes, np.cumsum(self.sizes), strict=True):
            rows = space.ids()[end - size : end]
            places, squared = part.query(space.subset(rows), queries, ids, min(k, size))
            found.append((rows[places], squared))
        return _nearest_of(found, k)

    def principal_axes(self) -> np.ndarray | None:
        return self.parts[0].principal_axes()

    def widened(self) -> Index | None:
        wider = [part.widened() for part in self.parts]
        parts = [new or old for new, old in zip(wider, self.parts, strict=True)]
        return JoinedIndex(parts, self.sizes) if any(wider) else None


@dataclass(eq=False)
class Growth:
    """The rows of `old`, followed by more in `table`. Their lists hold up to k neighbours."""

    old: ByFeatures
    table: Table
    k: int
    search: str
    seed: int

    @property
    def n_old(self) -> int:
        return self.old.table.shape[0]

    @cached_property
    def space(self) -> Space:
        return self.old.metric.space(self.table)

    @cached_property
    def _among_old(self) -> Found:
        ids, count = self.space.ids(), min(_OFFERS * self.k, self.n_old)
        old, new = self.space.subset(ids[: self.n_old]), self.space.subset(ids[self.n_old :])
        return query_neighbors(self.old.index, old, new, count)

    @cached_property
    def _among_new(self) -> tuple[Found, Index]:
        """The new rows' neighbours among each other, and an index of all the rows.

        Their search takes in the latest runs that are no longer than it, so the runs stay few.
        """
        filled, index = np.flatnonzero(~self.space.empty_rows()), self.old.index
        before = int(np.searchsorted(filled, self.n_old))
        runs = [(index, before)] if before else []
        if isinstance(index, JoinedIndex):
            runs = list(zip(index.parts, index.sizes, strict=True))
        start = self.n_old
        while runs and runs[-1][1] <= len(filled) - before:
            before -= runs.pop()[1]
            start = filled[before]
        rows = self.space.ids()[start:]
        found = Neighbors(np.empty((1, 0), np.int32), np.empty((1, 0)), 1.0, ExactIndex())
        if len(rows) > 1:
            count = min(self.k, len(rows) - 1)
            found = find_neighbors(self.space.subset(rows), count, self.search, self.seed)
        runs += [(found.index, len(filled) - before)] * (len(filled) > before)
        ids, squared = rows[found.ids[self.n_old - start :]], found.squared[self.n_old - start :]
        if runs:
            parts, sizes = [run[0] for run in runs], [run[1] for run in runs]
            index = JoinedIndex(parts, sizes) if len(runs) > 1 else parts[0]
        return (ids, np.where(ids < self.n_old, np.inf, squared)), index

    @cached_property
    def _of_new_rows(self) -> Found:
        return _nearest_of([self._among_old, self._among_new[0]], self.k)

    def placed(self, placement: ByFeatures) -> Placed:
        """The new rows' places among the old ones, by a placement that has this metric."""
        return placement.among(*(one[:, : placement.n_neighbors] for one in self._among_old))

    def placement(self, old: ByFeatures) -> ByFeatures:
        """A placement on all the rows, for one whose graph was not kept."""
        kernel = old.kernel
        if kernel.widths is not None:
            widths = self._of_new_rows[1][:, : old.n_neighbors].mean(axis=1)
            kernel = replace(kernel, widths=np.append(kernel.widths, widths))
        grown = replace(old, table=self.table, index=self._among_new[1], kernel=kernel)
        return grown.knowing(space=self.space)

    def graph(self, old: NeighborGraph, n_neighbors: int | None) -> NeighborGraph:
        """`n_neighbors` is what the graph was asked for. One of very few rows has fewer."""
        if n_neighbors == old.neighbors.shape[1]:
            found = self._mended(old)
        else:
            found = nearest(self.space, n_neighbors, self.search, self.seed)
        kernel = old.placement.kernel
        return NeighborGraph.of(
            self.table,
            self.old.metric,
            self.space,
            found,
            kernel="gaussian" if kernel.widths is None else "local",
            sharpness=kernel.sharpness,
            search=self.search,
            seed=self.seed,
        )

    def _mended(self, old: NeighborGraph) -> Neighbors:
        k = old.neighbors.shape[1]
        ids = np.vstack([old.neighbors, self._of_new_rows[0][:, :k]])
        squared = np.vstack([old.squared, self._of_new_rows[1][:, :k]])
        rows, offers = self._offers(squared[:, -1], k)
        ids[rows], squared[rows] = _nearest_of([(ids[rows], squared[rows]), offers], k)
        count = min(_RECALL_ROWS, len(ids))
        sample = np.random.default_rng(self.seed).choice(len(ids), count, replace=False)
        exact = query_neighbors(ExactIndex(), self.space, self.space.subset(sample), k + 1)[1]
        recall = float(is_near(squared[sample], exact[:, -1:]).mean())
        return Neighbors(ids, squared, recall, self._among_new[1])

    def _offers(self, farthest: np.ndarray, k: int) -> tuple[np.ndarray, Found]:
        """The old rows to which a new one is nearer than their `farthest`, and k such for each."""
        ids, squared = self._among_old
        new, rank = np.nonzero(squared < farthest[ids])
        order = np.lexsort((squared[new, rank], ids[new, rank]))
        new, rank = new[order], rank[order]
        rows, firsts, line = np.unique(ids[new, rank], return_index=True, return_inverse=True)
        turn = np.arange(len(line)) - firsts[line]
        line, turn, new, rank = (one[turn < k] for one in (line, turn, new, rank))
        offers = np.zeros((len(rows), k), np.int32), np.full((len(rows), k), np.inf)
        offers[0][line, turn], offers[1][line, turn] = self.n_old + new, squared[new, rank]
        return rows, offers
