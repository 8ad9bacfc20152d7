"""From the screening on a sample to the finalists on all rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.validation import Table
from labelgraph.auto.arena import GIVEN, LABELS_ONLY, NARROW, Arena, Site
from labelgraph.auto.blend import Blend, unit_of
from labelgraph.auto.candidates import Scored, candidate, on_labels, scoreboard, within_budget
from labelgraph.auto.catalog import WITHOUT_COMPARING, Breadth, variants
from labelgraph.auto.effort import Effort
from labelgraph.auto.feature_candidates import RefinedCandidate, RidgeCandidate, refined
from labelgraph.auto.graph_candidates import GraphCandidate, on_graph
from labelgraph.auto.learned import LEARNED
from labelgraph.auto.protocol import Candidate
from labelgraph.auto.screening import HOPELESS, Screening, leader_of, scored_in
from labelgraph.auto.views import COUNTS, are_plainly_counts, presumed_view
from labelgraph.inference.on_graph import GraphInUse

# How many of the best graph's methods go on to all rows whatever they cost. Other graphs send one.
_LEADERS = 2
# A refinement may cost this many budgets on all rows.
_DEAR_BUDGETS = 3
# A graph with less of the sample's blend than this is not worth a search of all rows.
_FAINT_WEIGHT = 0.05


@dataclass(eq=False)
class Finalists:
    """The candidates on all rows, and the labels (by position) that may judge them."""

    arena: Arena
    scored: list[Scored]
    judges: np.ndarray
    # The graph that the user sees as `graph_`.
    base: Site
    history: list[dict] = field(default_factory=list)


def can_compare(labels: Labels) -> bool:
    """A class's only label cannot be predicted without it, so it says nothing of a candidate."""
    return labels.holdout.can_judge


def fixed_blend(finalists: Finalists) -> Blend:
    """Equal weights and mild temperatures, for finalists that could not be compared."""
    members: list[Any] = [one.candidate for one in finalists.scored]
    units = np.array([unit_of(one.scores()[0]) for one in members])
    return Blend(1 / units, np.full(len(units), 1 / len(units)))


def on_given_graph(used: GraphInUse, table: Table, labels: Labels, seed: int) -> Finalists:
    arena = Arena(table, labels, seed)
    arena.add_graph(GIVEN, used.graph, used.placement)
    listed = on_graph(arena, GIVEN)
    if not can_compare(labels):
        return with_fixed_blend(arena, listed[WITHOUT_COMPARING], GIVEN)
    chosen: list[Candidate] = [*listed.values(), *refined(arena, GIVEN).values()]
    return Finalists(arena, scored_in(arena, chosen), np.arange(len(labels.indices)), GIVEN)


def without_comparing(table: Table, labels: Labels, seed: int) -> Finalists:
    """The blend for one label a class, on the one view that is likeliest to suit."""
    arena, (view, metric) = Arena(table, labels, seed), presumed_view(table)
    (site,) = arena.add_view(view, metric, [NARROW])
    return with_fixed_blend(arena, on_graph(arena, site)[WITHOUT_COMPARING], site)


def with_fixed_blend(arena: Arena, start: GraphCandidate | RidgeCandidate, base: Site) -> Finalists:
    """A method and its refinements, with equal weights."""
    labels, (first,) = arena.labels, scored_in(arena, [start])
    others = [replace(first, candidate=one) for one in refined(arena, start.key.site).values()]
    return Finalists(arena, [first, *others], np.arange(len(labels.indices)), base)


def promote(screening: Screening, arena: Arena, effort: Effort) -> Finalists:
    """The best of the sample, moved to the `arena` of all rows."""
    trial, base = screening.arena, Site(screening.base, NARROW)
    if leader_of(screening.scored).site.view == COUNTS and are_plainly_counts(arena.table):
        # A graph of raw counts would be slow to build, and a poor guide to what to label next.
        base = Site(COUNTS, NARROW)
    table, labels = arena.table, arena.labels
    # The positions of the sample's labels among all labels.
    seen = np.searchsorted(labels.indices, screening.rows[trial.labels.indices])
    saw_all_labels = len(seen) == len(labels.indices)

    def carried_over(kept: list[Scored]) -> list[Scored]:
        """These scores from the sample, for the same candidates on all rows."""
        moved = []
        for one in kept:
            same = one.candidate if one.site == LABELS_ONLY else candidate(arena, one.candidate.key)
            if same is not None:
                moved.append(replace(one.on(np.argsort(seen)), candidate=same))
        return moved

    if saw_all_labels and len(screening.rows) == table.shape[0]:
        arena.views = trial.views
        return Finalists(arena, carried_over(screening.scored), seen, base, screening.history)

    weights = scoreboard(screening.scored, trial.labels).blend().weights
    order = np.argsort(-weights, kind="stable")
    ranked = [(screening.scored[at], weights[at]) for at in order if weights[at]]
    # Folds on the final metric would flatter it, unless other labels judge it. So its scores must
    # stay those of the sample, which only suits methods whose scale does not depend on the rows.
    sizes = len(labels.codes), len(labels.indices)
    portable = {name for name, one, _ in variants() if one.scale_free and one.allows(*sizes)}
    if saw_all_labels:
        ranked = [one for one in ranked if one[0].site != LEARNED or one[0].method in portable]
    weighed = [one for one, _ in ranked]
    ranked = [one for one in ranked if not isinstance(one[0].candidate, RefinedCandidate)]
    sites = _leading_sites(ranked, effort.n_graphs) or [base]
    if screening.deferred and sites[0] != LEARNED:
        # The wide graph shares the search of the best one, and takes the place of the weakest.
        sites = [Site(sites[0].view, screening.deferred[0]), *sites][: max(2, effort.n_graphs)]
    needed = [base, *sites]
    needed += [Site(COUNTS, NARROW)] * any(site.view == COUNTS for site in sites)
    for view in dict.fromkeys(site.view for site in needed):
        counts = {site.n_neighbors for site in needed if site.view == view}
        arena.add_view(view, trial.views[view], counts)

    scored, spare = [], effort.budget
    for one in _promising_refinements(screening.scored, arena):
        again = refined(arena, one.site)[one.method]
        if again.cost <= _DEAR_BUDGETS * effort.budget:
            scored += scored_in(arena, [again])
            spare -= again.cost
        elif saw_all_labels and one in weighed:
            # More rows seldom make it worse, so the sample's scores are a cautious stand-in.
            scored += carried_over([one])
    for place, site in enumerate(sites):
        leading = [one for one, _ in ranked if one.site.view == site.view]
        if site == LEARNED and saw_all_labels:
            scored += carried_over(leading[:_LEADERS])
            continue
        names = list(dict.fromkeys(one.method for one in leading))
        # The dearest leaders and the weaker graphs pay for the refinements.
        if spare < 0:
            listed, most = on_graph(arena, site), _DEAR_BUDGETS * effort.budget
            names = [
                name for name in names if name in listed and listed[name].cost <= most
            ] or names
        allowance = (1, spare) if place else (_LEADERS, effort.budget)
        chosen = _on_all_rows(arena, site, names, *allowance)
        scored += scored_in(arena, chosen)
    if saw_all_labels:
        scored += carried_over([one for one in screening.scored if one.site == LABELS_ONLY])
        return Finalists(arena, scored, seen, base, screening.history)
    # Models of the labels alone gain the most from the labels that the sample left out.
    names = [one.method for one, _ in ranked if one.site == LABELS_ONLY][:3]
    screened = {one.method for one in screening.scored}
    names, models = [*names, *screened & {"random forest"}], on_labels(arena)
    scored += scored_in(arena, [models[name] for name in models if name in names])
    judges = np.delete(np.arange(len(labels.indices)), seen)
    return Finalists(arena, scored, judges, base, screening.history)


def _promising_refinements(screened: list[Scored], arena: Arena) -> list[Scored]:
    """They gain the most from more rows, so any that has hope goes on, if its view does."""
    leader = leader_of(screened)
    return [
        one
        for one in screened
        if isinstance(one.candidate, RefinedCandidate)
        and one.site.view in arena.views
        and one.lag_behind(leader) <= HOPELESS
    ]


def _leading_sites(ranked: list[tuple[Scored, float]], most: int) -> list[Site]:
    totals: dict[Site, float] = {}
    for one, weight in ranked:
        if one.site != LABELS_ONLY:
            totals[one.site] = totals.get(one.site, 0) + weight
    sites = sorted(totals, key=lambda site: -totals[site])[:most]
    return [site for site in sites if totals[site] > _FAINT_WEIGHT]


def _on_all_rows(
    arena: Arena, site: Site, leading: list[str], n_sure: int, budget: float
) -> list[Candidate]:
    """The first `n_sure` methods that led on the sample, and as many others as the budget allows.

    All rows can favour another kernel than the sample did, so those that had no weight get a
    second chance. Where a leader is past its limit, the stand-ins take its place.
    """
    listed = on_graph(arena, site)
    chosen = {name for name in leading[:n_sure] if name in listed}
    if len(chosen) < len(leading[:n_sure]) or not leading:
        chosen |= {name for name, one in listed.items() if one.variant.stands_in}
    others = [
        one
        for name, one in listed.items()
        if name not in chosen and (name in leading or one.variant.breadth is not Breadth.BEST_GRAPH)
    ]
    return [listed[name] for name in sorted(chosen)] + within_budget(others, budget)
