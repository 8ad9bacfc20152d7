"""Proposes candidates, and screens them on a sample of the rows. Time goes to those that lead."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.candidates import ModelCandidate, Scored, on_labels, within_budget
from labelgraph.auto.catalog import Breadth
from labelgraph.auto.effort import Effort
from labelgraph.auto.feature_candidates import refined
from labelgraph.auto.graph_candidates import on_graph
from labelgraph.auto.learned import try_learning
from labelgraph.auto.protocol import Candidate
from labelgraph.auto.supervised import PILOT_SHARE
from labelgraph.auto.views import (
    COUNTS,
    counts_view,
    looks_like_counts,
    plain_views,
    principal_view,
)
from labelgraph.graph.space import Space
from labelgraph.learning.learner import sample_rows

# A graph is hopeless if its loss is above the leader's by this many standard errors.
HOPELESS = 3
# A graph needs this many times as many rows as neighbours, or its edges say little.
_ROWS_PER_NEIGHBOR = 4
# Models are the only help where graphs fail, so each of them may cost several budgets.
_MODEL_BUDGETS = 3
# A pilot costs more only with many classes of many features, where a forest never led.
_PILOT_BUDGETS = 0.75
# A pilot forest loses about a third of its accuracy to its few trees, so it passes at this share.
_PILOT_PASS = 0.6


@dataclass(eq=False)
class Screening:
    """The `rows` of the sample, their arena, and what was found there."""

    rows: np.ndarray
    arena: Arena
    scored: list[Scored]
    # The best view of the features themselves, with no projection and no learning.
    base: str
    # Counts of neighbours that can only be tried on all rows.
    deferred: list[int]
    history: list[dict]


def screen(table: Table, labels: Labels, effort: Effort, seed: int) -> Screening:
    return deepened(probed(table, labels, effort, seed), effort)


def probed(table: Table, labels: Labels, effort: Effort, seed: int) -> Screening:
    """The first stage: one kernel on each graph of each view."""
    rows, sample_labels = _sample(table, labels, effort, seed)
    arena = Arena(table[rows], sample_labels, seed)
    counts = [
        k for k in effort.neighbor_counts if k == NARROW or _ROWS_PER_NEIGHBOR * k < len(rows)
    ]
    # A sample with few rows to a class would condemn a wide graph that suits all rows.
    room = np.array([len(rows), len(labels.codes)]) / (_ROWS_PER_NEIGHBOR * len(labels.classes))
    deferred = [k for k in counts if max(NARROW, room[0]) < k <= room[1]]
    counts = [k for k in counts if k not in deferred]

    def probe(sites: list[Site]) -> list[Scored]:
        return scored_in(arena, [one for site in sites for one in probes_on(arena, site)])

    views = plain_views(arena.table)
    scored = probe([site for view in views.items() for site in arena.add_view(*view, counts)])
    base = leader_of(scored).site.view
    if principal := principal_view(arena.table, views[base]):
        scored += probe(arena.add_view("principal", principal, counts))
    if looks_like_counts(table):
        # Its axes come from more rows than the sample, which costs little and helps rare classes.
        scored += probe(arena.add_view(COUNTS, counts_view(table), counts))
    return Screening(rows, arena, scored, base, deferred, [])


def deepened(screening: Screening, effort: Effort) -> Screening:
    """The second stage: more methods on the good graphs, a learned metric, and the models."""
    arena, scored, base = screening.arena, list(screening.scored), screening.base
    scored += scored_in(arena, _on_good_graphs(arena, scored, effort.budget))
    best = Site(leader_of(scored).site.view, NARROW)
    others = _untried(arena, best, Breadth.BEST_GRAPH, scored)
    scored += scored_in(arena, within_budget(others, effort.budget))
    start = Site("standardized" if "standardized" in arena.views else base, NARROW)
    learned, history = try_learning(
        arena, leader_of([one for one in scored if one.site == start]), effort
    )
    # Class means find their own axes, and the base graph is built on all rows in any case.
    whole = best if best.view == COUNTS else Site(base, NARROW)
    scored += scored_in(arena, within_budget(refined(arena, whole).values(), effort.budget))
    scored += learned + scored_in(arena, _worthwhile_models(arena, scored, effort.budget))
    return replace(screening, scored=scored, history=history)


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


def leader_of(scored: Sequence[Scored]) -> Scored:
    return min(scored, key=lambda one: one.calibration.loss)


def probes_on(arena: Arena, site: Site) -> list[Candidate]:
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
    bests = [leader_of([one for one in probed if one.site == site]) for site in sites]
    leader, *others = sorted(bests, key=lambda one: one.calibration.loss)
    chosen = within_budget(_untried(arena, leader.site, Breadth.GOOD_GRAPHS, probed), budget)
    for other in others:
        if other.lag_behind(leader) <= HOPELESS:
            more = _untried(arena, other.site, Breadth.GOOD_GRAPHS, probed)
            chosen += within_budget(more, budget - sum(one.cost for one in chosen))
    return chosen


def _worthwhile_models(arena: Arena, scored: list[Scored], budget: float) -> list[Candidate]:
    """The models that are cheap, and the dear ones whose pilots come near the best so far."""
    best = max(one.accuracy for one in scored)

    def is_worthwhile(one: ModelCandidate) -> bool:
        if one.cost <= _MODEL_BUDGETS * budget:
            return True
        if one.recipe.pilot is None or PILOT_SHARE * one.cost > _PILOT_BUDGETS * budget:
            return False
        return one.pilot_accuracy() >= _PILOT_PASS * best

    return [one for one in on_labels(arena).values() if is_worthwhile(one)]
