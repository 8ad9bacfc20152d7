"""How many cells each row must visit, worked out on a sample before any visit is made."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labelgraph.graph.search.pairing import Cells
from labelgraph.graph.search.recall import RecallSample

# The recall to reach within so many pairs a row. It is lowered where rows have so little structure
# that each further neighbour is dear. Past the last number of pairs, the search gives up.
_TARGETS = ((6_000, 0.981), (64_000, 0.95))
# Cells of about 170 rows reach the last of the targets with this many visits.
MOST_PROBES = 384
# Each trial visits this share more cells than the last, so the search overshoots by no more.
_GROWTH = 0.2


@dataclass
class Reach:
    """What visits to each row's nearest `n_probes` cells cost and miss, judged by the sample."""

    n_probes: int
    pairs_each: float
    missed: float

    @property
    def allowed(self) -> float:
        """The share of the neighbours that a search this costly may miss."""
        return 1 - next((recall for most, recall in _TARGETS if self.pairs_each <= most), 0)


class Forecast:
    """The reach of ever more probes, worked out as far as it is asked for.

    A share `lost` of the neighbours is missed even if they are visited, since codes are rough.
    """

    def __init__(self, cells: Cells, sample: RecallSample, lost: float) -> None:
        self.cells, self.sample, self.lost = cells, sample, lost
        self.most_probes = min(MOST_PROBES, cells.tree.n_cells)
        rows = cells.positions(np.column_stack([sample.ids, sample.nearest]))
        self.asking = rows[:, 0]
        # Each pair of a sample's row and a true neighbour of it, and the cells of both ends.
        self._asker, self._place = np.nonzero(sample.is_neighbor)
        self._others = rows[:, 1:][self._asker, self._place]
        self._own_homes = cells.homes(self.asking)[self._asker, None]
        self._other_homes = cells.homes(self._others)[:, None]
        self._known: dict[int, Reach] = {}

    def reach(self, n_probes: int) -> Reach:
        """The reach if all rows visit, so that either end of a pair may find the other."""
        if n_probes not in self._known:
            self._known[n_probes] = self._reach(n_probes, both_ways=True)
        return self._known[n_probes]

    def enough(self, n_probes: int, left: float, most_pairs: float = np.inf) -> Reach | None:
        """The least reach beyond `n_probes` that meets its target, within `most_pairs` a row.

        `left` is the share of the visits' misses that will remain after descent.
        """
        for reach in map(self.reach, self._counts_beyond(n_probes)):
            if reach.pairs_each > most_pairs:
                break
            if reach.missed * left + self.lost <= reach.allowed:
                return reach
        return None

    def probes_for_new_rows(self) -> int:
        """The cells that a new row must visit. No fitted row will visit it in return."""
        reaches = (self._reach(n, both_ways=False) for n in self._counts_beyond(0))
        return next((r.n_probes for r in reaches if r.missed <= r.allowed), self.most_probes)

    def _counts_beyond(self, n_probes: int) -> Iterator[int]:
        while n_probes < self.most_probes:
            n_probes = min(self.most_probes, n_probes + 1 + int(_GROWTH * n_probes))
            yield n_probes

    def _reach(self, n_probes: int, *, both_ways: bool) -> Reach:
        probes = self.cells.probes(self.asking, n_probes)
        visited = np.hstack([self._own_homes, probes[self._asker]])
        is_met = (visited == self._other_homes).any(axis=1)
        if both_ways:
            theirs = self.cells.probes(self._others[~is_met], n_probes)
            is_met[~is_met] = (theirs == self._own_homes[~is_met]).any(axis=1)
        seen = np.zeros(self.sample.nearest.shape, bool)
        seen[self._asker, self._place] = is_met
        pairs_each = self.cells.n_hosts(probes).sum(axis=1).mean()
        return Reach(n_probes, pairs_each, 1 - self.sample.recall_among(seen))
