"""The cells of the search of all rows at once, kept to find the neighbours of new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelgraph.graph.search.codes import LEAST_SPARE, Projection, encode
from labelgraph.graph.search.exact import rank_in_full
from labelgraph.graph.search.forecast import MOST_PROBES
from labelgraph.graph.search.pairing import rows_per_task
from labelgraph.graph.search.routing import CellTree, Level
from labelgraph.graph.search.scanner import Found, Frame, Index, in_chunks
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored


@stored("code_index")
@dataclass(eq=False)
class CodeIndex(Index):
    """Cell c of the tree holds the rows `order[starts[c] : starts[c + 1]]`."""

    frame: Frame
    projection: Projection | None
    tree: CellTree
    order: np.ndarray
    starts: np.ndarray
    n_probes: int
    n_candidates: int

    @cached_property
    def _coded(self) -> list[Level]:
        """The rows' codes are not stored. They are made at the first query, in one pass."""
        return []

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        if not self._coded:
            codes = encode(space, self.frame, self.order, self.projection)
            self._coded.append(Level(codes, self.starts))
        rows, count = self._coded[0], max(self.n_candidates, k + LEAST_SPARE)

        def search(part: np.ndarray) -> Found:
            codes = encode(queries, self.frame, part, self.projection)
            nearest = rows.nearest(codes, self.tree.nearest(codes, self.n_probes), count)
            candidates = np.where(nearest < 0, -1, self.order[nearest])
            return rank_in_full(space, queries, part, candidates, k)

        pairs_each = self.n_probes * space.n / self.tree.n_cells
        size = rows_per_task(rows.centers, len(ids), pairs_each)
        return in_chunks(search, ids, k, size, "finding neighbours")

    def principal_axes(self) -> np.ndarray | None:
        return self.projection.axes if self.projection else None

    def widened(self) -> Index | None:
        if self.n_probes >= min(MOST_PROBES, self.tree.n_cells):
            return None
        wider = replace(self, n_probes=min(2 * self.n_probes, self.tree.n_cells))
        return wider.knowing(_coded=self._coded)
