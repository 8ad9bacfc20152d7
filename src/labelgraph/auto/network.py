"""The finalists of a network whose nodes have features: edges alone, features alone, and both."""

from dataclasses import replace

import numpy as np
import pandas as pd

from labelgraph._core.labels import Labels
from labelgraph._core.validation import Table
from labelgraph.auto.arena import EDGES, Arena, Site
from labelgraph.auto.candidates import Scored, within_budget
from labelgraph.auto.effort import Effort
from labelgraph.auto.feature_candidates import USUAL_RIDGE, on_network, refined
from labelgraph.auto.graph_candidates import on_graph
from labelgraph.auto.network_views import FAR, FEATURES, NETWORK_VIEWS
from labelgraph.auto.promotion import Finalists, can_compare, promote, with_fixed_blend
from labelgraph.auto.screening import HOPELESS, deepened, leader_of, probed, probes_on, scored_in
from labelgraph.inference.on_graph import GraphInUse

# A metric takes most of a fit's time, so it is learned only if the features alone come within this
# many standard errors of the leader.
_CLOSE = 1


def has_own_features(used: GraphInUse) -> bool:
    """Whether the rows have features that the graph was not built from."""
    return used.placement is not used.graph.placement


def on_edges_and_features(
    used: GraphInUse, table: Table, labels: Labels, effort: Effort, seed: int
) -> Finalists:
    arena, everyone = Arena(table, labels, seed), np.arange(len(labels.indices))
    arena.add_graph(EDGES, used.graph, used.placement)
    if not can_compare(labels):
        return with_fixed_blend(arena, on_network(arena, FAR)[USUAL_RIDGE], EDGES)
    ridges = [one for view in NETWORK_VIEWS for one in on_network(arena, view).values()]
    scored = scored_in(arena, ridges)
    sites = dict.fromkeys([Site(FAR, 0), leader_of(scored).site])
    refinements = [one for site in sites for one in refined(arena, site).values()]
    scored += scored_in(arena, within_budget(refinements, effort.budget))
    scored += _on_edges_alone(arena, leader_of(scored), effort.budget)

    screening = probed(table, labels, effort, seed)
    seen = np.searchsorted(labels.indices, screening.rows[screening.arena.labels.indices])
    rivals = [one.on(seen) for one in scored]
    alone = leader_of([*screening.scored, *(one for one in rivals if one.site.view == FEATURES)])
    lag = alone.lag_behind(leader_of(rivals))
    if lag > HOPELESS:
        return Finalists(arena, scored, everyone, EDGES)
    # The features may do as well without the edges, so they get what a plain table would.
    if lag > _CLOSE:
        effort = replace(effort, learning_folds=0)
    plain = promote(deepened(screening, effort), arena, effort)
    return replace(plain, scored=scored + plain.scored, base=EDGES)


def _on_edges_alone(arena: Arena, rival: Scored, budget: float) -> list[Scored]:
    """The cheapest probe, and the other methods that the budget allows if that has any hope."""
    probe = min(probes_on(arena, EDGES), key=lambda one: one.cost)
    scored = scored_in(arena, [probe])
    if scored[0].lag_behind(rival) > HOPELESS:
        return scored
    others = [one for one in on_graph(arena, EDGES).values() if one.key != probe.key]
    return scored + scored_in(arena, within_budget(others, budget))


def what_helped(candidates: pd.DataFrame) -> list[str]:
    """A line for the summary of a network with features, and none for any other fit."""
    views, weights = candidates["features"], candidates["weight"]
    together, edges = views.isin(set(NETWORK_VIEWS) - {FEATURES}), views == EDGES.view
    if not views.isin([*NETWORK_VIEWS, EDGES.view]).any():
        return []
    kinds = {"edges alone": edges, "features alone": ~(edges | together), "both": together}
    shares = (f"{name} {weights[chosen].sum():.0%}" for name, chosen in kinds.items())
    return [f"Weight in the blend: {', '.join(shares)}."]
