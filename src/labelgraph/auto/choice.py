"""What `GraphClassifier` chose, kept so that it can be run again on other labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.auto.arena import Arena, Site
from labelgraph.auto.candidates import Scored, candidate
from labelgraph.auto.graph_candidates import GraphCandidate
from labelgraph.auto.learned import LEARNED
from labelgraph.auto.promotion import Finalists
from labelgraph.auto.protocol import Candidate, Key
from labelgraph.graph.metric import Metric
from labelgraph.inference.method import first_meetings
from labelgraph.linalg.system import Solver
from labelgraph.storage.records import stored

# An update may cost this share of what the finalists did, and of the budgets of their screening.
# The rest of its work, on Fashion-MNIST and on sentence embeddings, costs about as much again.
_UPDATE_SHARE, _SCREENING_BUDGETS = 1 / 14, 4
# Members are run again until they have this much of the weight.
_RENEWED_WEIGHT = 0.85
# A member with this much weight is run again whatever it costs.
_ESSENTIAL_WEIGHT = 0.45
# A kernel keeps its columns. It needs one for each class and for each new label, of which a round
# has about so many, and those are this much dearer than the columns of a fit.
_USUAL_ROUND, _DEARER_COLUMN = 20, 6


def _renewal_cost(member: Candidate, labels: Labels) -> float:
    if isinstance(member, GraphCandidate) and member.method.holds_out_blocks:
        columns = _DEARER_COLUMN * (len(labels.classes) + _USUAL_ROUND)
        return member.cost * columns / len(labels.indices)
    return member.cost


def worth_renewing(finalists: Finalists, weights: np.ndarray, budget: float) -> list[int]:
    """The positions of the heaviest finalists that an update can afford."""
    members, labels = [one.candidate for one in finalists.scored], finalists.arena.labels
    left = _UPDATE_SHARE * (sum(one.cost for one in members) + _SCREENING_BUDGETS * budget)
    costs = [_renewal_cost(one, labels) for one in members]
    chosen: list[int] = []
    for at in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist():
        is_wanted = weights[chosen].sum() < _RENEWED_WEIGHT and costs[at] <= left
        if is_wanted or weights[at] >= _ESSENTIAL_WEIGHT:
            chosen.append(at)
            left -= costs[at]
    return chosen or [int(weights.argmax())]


@stored("choice")
@dataclass(eq=False)
class Choice(Lazy):
    # The blend's members, each as its view, its count of neighbours, its method and its weight.
    members: list[tuple[str, int, str, float]]
    # An update runs the first so many of them again.
    n_renewed: int
    views: dict[str, Metric]
    # Each graph as its view, its count of neighbours, itself and its placement.
    graphs: list[tuple]
    base: tuple[str, int]
    # By method, the held-out scores on the learned metric from before it saw those labels.
    unseen_scores: dict[str, np.ndarray]
    history: list[dict]
    effort: str
    seed: int
    # How many more labels may change before the choice is made afresh.
    changes_left: int

    @classmethod
    def of(
        cls,
        finalists: Finalists,
        weights: np.ndarray,
        renewed: list[int],
        effort: str,
        changes_left: int,
    ) -> "Choice":
        arena = finalists.arena
        order = [*renewed, *np.setdiff1d(np.flatnonzero(weights), renewed)]
        kept = [(finalists.scored[at], float(weights[at])) for at in order]
        arena.keep_only([finalists.base, *(one.site for one, _ in kept)])
        choice = cls(
            [(one.site.view, one.site.n_neighbors, one.method, weight) for one, weight in kept],
            len(renewed),
            arena.views,
            [(*site, graph, placement) for site, graph, placement in arena.graphs()],
            (finalists.base.view, finalists.base.n_neighbors),
            {one.method: one.held_out for one, _ in kept if one.site == LEARNED},
            finalists.history,
            effort,
            arena.seed,
            changes_left,
        )
        return choice.knowing(_arenas=[arena])

    @cached_property
    def _arenas(self) -> list[Arena]:
        """The fit's own arena, with its finished work, unless the model was loaded."""
        return []

    def _arena(self, table: Table | None, labels: Labels) -> Arena:
        if not self._arenas:
            arena = Arena(table, labels, self.seed)
            arena.views = dict(self.views)
            for view, n_neighbors, graph, placement in self.graphs:
                arena.add_graph(Site(view, n_neighbors), graph, placement)
            self._arenas.append(arena)
        return self._arenas[0]

    def _candidates(self, arena: Arena, count: int | None = None) -> list[tuple[Candidate, float]]:
        keys = [(Key(Site(view, k), method), weight) for view, k, method, weight in self.members]
        return [(one, weight) for key, weight in keys[:count] if (one := candidate(arena, key))]

    def rescored(self, table: Table | None, old: Labels, new: Labels) -> Finalists | None:
        """The renewed members on new labels, or None if none of them applies to those."""
        arena = self._arena(table, old).relabelled(new)
        members = [one for one, _ in self._candidates(arena, self.n_renewed)]
        scored = [Scored(one, self._held_out(one, old, new), new.given) for one in members]
        judges = np.arange(len(new.indices))
        return Finalists(arena, scored, judges, Site(*self.base), self.history) if scored else None

    def _held_out(self, member: Candidate, old: Labels, new: Labels) -> np.ndarray:
        """The learned metric would flatter the old labels, so those keep their earlier scores."""
        scores = member.held_out().copy()
        if member.key.site == LEARNED:
            earlier, places = self.unseen_scores[member.key.method], old.places_in(new)
            _, was, now = np.intersect1d(old.indices, new.indices, return_indices=True)
            scores[now] = earlier[was].min(axis=1, keepdims=True)
            scores[np.ix_(now, places[places >= 0])] = earlier[np.ix_(was, places >= 0)]
        return scores

    def influences(self, table: Table | None, labels: Labels, row: int) -> np.ndarray:
        """The members' influences, each scaled to its weight.

        Members that are no method on a graph count the walks that meet each label first.
        """
        arena, total, rest = self._arena(table, labels), np.zeros(len(labels.indices)), 1.0
        for one, weight in self._candidates(arena):
            if isinstance(one, GraphCandidate):
                own = one.method.influences(one.task, row)
                total += weight * own / (np.abs(own).sum() or 1)
                rest -= weight
        return total + max(rest, 0) * first_meetings(arena.task(Site(*self.base)), row, 1, Solver())
