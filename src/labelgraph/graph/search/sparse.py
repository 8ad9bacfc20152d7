"""Approximate search of wide sparse rows, such as texts.

Common words are on nearly every row's list, so they cost most of an exact search, and they decide
little. A query reads its rare words' lists first and stops at a budget. The rows that lead by then
are scored in full. The budget is tuned on a sample, before the search.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.inverted import Effort, InvertedLists
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Index
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# The sample's recall to reach with a budget of up to such a share of what the exact search reads.
# The first is a little high, since the first budget to reach it may have been lucky on the sample.
# Beyond the last share, long texts took about as long as the exact search, which is then used.
_TARGETS = ((0.1, 0.985), (0.2, 0.97))
# Scoring a row in full takes as long as reading so many entries of the lists, plus so many for each
# entry of the row. Timed on texts of 9 and of 150 different words.
_CANDIDATE_COST, _CANDIDATE_COST_PER_ENTRY = 70, 1.3
# Each trial has this much more effort than the last, so all of them cost four times the last.
_GROWTH = 4 / 3


@stored("sparse_index")
@dataclass(eq=False)
class SparseIndex(Index):
    """The tuned effort. The lists are made from the rows when they are first needed."""

    budget: int
    n_candidates: int

    @cached_property
    def _built(self) -> list[InvertedLists]:
        return []

    def lists(self, space: Space) -> InvertedLists:
        if not self._built:
            self._built.append(InvertedLists(space, tiered=True))
        return self._built[0]

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        effort = Effort(self.budget, self.n_candidates)
        return self.lists(space).query(space, queries, ids, k, effort)


def tuned_index(space: Space, k: int, asked: np.ndarray) -> tuple[Index, RecallSample]:
    """Work harder while the recall of the rows `asked` is low.

    The lists and the candidates get equal time.
    """
    index = SparseIndex(budget=0, n_candidates=2 * (k + 1))
    lists = index.lists(space)
    sample = RecallSample(asked, k, *lists.query(space, space, asked, k))
    candidate_cost = _CANDIDATE_COST + _CANDIDATE_COST_PER_ENTRY * lists.entries_per_row
    for share, target in _TARGETS:
        while (budget := index.n_candidates * candidate_cost) < share * lists.entries_per_query:
            index.budget = int(budget)
            if sample.recall(index.query(space, space, sample.ids, k)[1]) >= target:
                return index, sample
            index.n_candidates = int(_GROWTH * index.n_candidates)
    return ExactIndex(), sample
