"""Proposes candidates, and screens them on a sample of the rows. Time goes to those that lead."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.candidates import Candidate, Scored, on_graph, on_labels
from labelgraph.auto.catalog import Breadth
from labelgraph.auto.effort import Effort
from labelgraph.auto.learned import try_learning
from labelgraph.auto.views import plain_views, principal_view
from labelgraph.graph.space import Space
from labelgraph.learning.learner import sample_rows

# A graph is hopeless if its loss is above the leader's by this many standard errors.
_HOPELESS = 3


@dataclass(eq=False)
class Screening:
    """The `rows` of the sample, their arena, and what was found there."""

    rows: np.ndarray
    arena: Arena
    scored: list[Scored]
    # The best view that needs no projection and no learning.
    base: str
    history: list[dict]


def screen(table: Table, labels: Labels, effort: Effort, seed: int) -> Screening:
    rows, sample_labels = _sample(table, labels, effort, seed)
    arena = Arena(table[rows], sample_labels, seed)
    counts = [k for k in effort.neighbor_counts if k == NARROW or 4 * k < len(rows)]

    def probe(sites: list[Site]) -> list[Scored]:
        return scored_in(arena, [one for site in sites for one in _probes(arena, site)])

    views = plain_views(arena.table)
    scored = probe([site for view in views.items() for site in arena.add_view(*view, counts)])
    base = _leader(scored).site.view
    if principal := principal_view(arena.table, views[base]):
        scored += probe(arena.add_view("principal", principal, counts))
    scored += scored_in(arena, _on_good_graphs(arena, scored, effort.budget))
    scored += scored_in(arena, _on_best_graph(arena, scored, effort.budget))
    learned, history = try_learning(
        arena, "standardized" if "standardized" in views else base, effort
    )
    scored += learned + scored_in(arena, on_labels(arena).values())
    return Screening(rows, arena, scored, base, history)


def scored_in(arena: Arena, candidates: Iterable[Candidate]) -> list[Scored]:
    return [Scored.of(one, arena.labels) for one in track(list(candidates), "candidates")]


def _sample(table: Table, labels: Labels, effort: Effort, seed: int) -> tuple[np.ndarray, Labels]:
    """The rows to compare on, and their labels."""
    n_labels = len(labels.indices)
    if n_labels > effort.n_labels:
        # The other labels have had no say in the choice, and so can judge it.
        parts = max(2, -(-n_labels // max(effort.n_labels, 4 * len(labels.classes))))
        kept = labels.folds(parts, np.random.default_rng(seed))[0]
        labels = labels.without(np.delete(labels.indices, kept))
    rows = sample_rows(labels, effort.n_unlabeled, seed)
    # Ordered by content, so that the folds and the forest do not depend on the order of the rows.
    rows = rows[np.argsort(Space.of(table).subset(rows).keys(), kind="stable")]
    return rows, labels.take(rows)


def _leader(scored: Sequence[Scored]) -> Scored:
    return min(scored, key=lambda one: one.calibration.loss)


def _is_hopeless(one: Scored, leader: Scored) -> bool:
    behind = one.calibration.best_losses - leader.calibration.best_losses
    return bool(behind.mean() > _HOPELESS * behind.std() / np.sqrt(len(behind)) + 1e-9)


def _probes(arena: Arena, site: Site) -> list[Candidate]:
    listed = on_graph(arena, site).values()
    probes: list[Candidate] = [one for one in listed if one.variant.breadth is Breadth.EVERY_GRAPH]
    return probes or [one for one in listed if one.variant.stands_in]


def _untried(arena: Arena, site: Site, breadth: Breadth, scored: list[Scored]) -> list[Candidate]:
    tried = {one.candidate.key for one in scored}
    listed = on_graph(arena, site).values()
    return [one for one in listed if one.variant.breadth is breadth and one.key not in tried]


def _on_good_graphs(arena: Arena, probed: list[Scored], budget: float) -> list[Candidate]:
    """More candidates on the best graph, and on the next ones while they have hope and budget."""
    sites = dict.fromkeys(one.site for one in probed)
    bests = [_leader([one for one in probed if one.site == site]) for site in sites]
    leader, *others = sorted(bests, key=lambda one: one.calibration.loss)
    chosen = _untried(arena, leader.site, Breadth.GOOD_GRAPHS, probed)
    for other in others:
        more = _untried(arena, other.site, Breadth.GOOD_GRAPHS, probed)
        budget -= 0 if _is_hopeless(other, leader) else sum(one.cost for one in more)
        chosen += more if budget >= 0 and not _is_hopeless(other, leader) else []
    return chosen


def _on_best_graph(arena: Arena, scored: list[Scored], budget: float) -> list[Candidate]:
    """The remaining methods on the best view, the cheapest first, while the budget lasts."""
    site = Site(_leader(scored).site.view, NARROW)
    listed = sorted(_untried(arena, site, Breadth.BEST_GRAPH, scored), key=lambda one: one.cost)
    spent = np.cumsum([one.cost for one in listed])
    return listed[: max(1, int(np.sum(spent <= budget)))]
