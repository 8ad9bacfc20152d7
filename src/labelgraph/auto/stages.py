"""The stages of `GraphClassifier` in order, for a fit and for an update."""

from collections.abc import Callable

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.validation import Table
from labelgraph.auto.arena import Arena
from labelgraph.auto.assessment import assessed, blended
from labelgraph.auto.blend_fit import BlendFit
from labelgraph.auto.choice import Choice, worth_renewing
from labelgraph.auto.effort import EFFORTS
from labelgraph.auto.network import has_own_features, on_edges_and_features
from labelgraph.auto.promotion import Finalists, on_given_graph, promote, without_comparing
from labelgraph.auto.screening import screen
from labelgraph.auto.views import likeliest_view
from labelgraph.graph.placement import ByFeatures
from labelgraph.inference.on_graph import GraphInUse
from labelgraph.trust import sampling
from labelgraph.trust.sampling import Sampling

BaseGraph = GraphInUse | Callable[[Finalists], GraphInUse]


def _sampling(table: Table | None, labels: Labels, base: BaseGraph, seed: int) -> Sampling:
    if isinstance(base, GraphInUse):
        if not isinstance(base.placement, ByFeatures):
            return sampling.by_edges(labels, base.graph.walk)
        table = base.placement.table
    return sampling.by_features(labels, likeliest_view(table, labels.indices).space(table), seed)


def chosen(
    table: Table | None, labels: Labels, base: BaseGraph, effort: str, seed: int
) -> BlendFit:
    """A whole fit. `base` is the given graph, or makes `graph_` of the finalists."""
    drawn = _sampling(table, labels, base, seed)
    if isinstance(base, GraphInUse) and has_own_features(base):
        finalists = on_edges_and_features(base, table, drawn.labels, EFFORTS[effort], seed)
    elif isinstance(base, GraphInUse):
        finalists = on_given_graph(base, table, drawn.labels, seed)
    else:
        if drawn.labels.holdout.can_judge:
            screening = screen(table, drawn.labels, EFFORTS[effort], seed)
            finalists = promote(screening, Arena(table, drawn.labels, seed), EFFORTS[effort])
        else:
            finalists = without_comparing(table, drawn.labels, seed)
        base = base(finalists)
    verdict = blended(finalists)
    fit = assessed(finalists, verdict, base, labels, drawn.is_random)
    weights = verdict.blend.weights
    renewed = worth_renewing(finalists, weights, EFFORTS[effort].budget)
    # The best choice shifts slowly, so it is made afresh once the labels have doubled.
    fit.choice = Choice.of(finalists, weights, renewed, effort, len(labels.indices))
    return fit


def updated(old: BlendFit, labels: Labels, base: BaseGraph, effort: str, seed: int) -> BlendFit:
    """The old choice on new labels, or a new one if they have changed enough."""
    choice, fit = old.choice, None
    if choice is not None:
        effort, seed = choice.effort, choice.seed
        was = np.append(old.labels.places_in(labels), -1)[old.labels.codes]
        changes_left = choice.changes_left - np.count_nonzero(was != labels.codes)
        if changes_left > 0 and old.is_judged == labels.holdout.can_judge:
            fit = _rescored(old, choice, labels, int(changes_left))
    fit = fit or chosen(old.features, labels, base, effort, seed)
    before = np.append(old.labels.places_in(labels), -1)[old.scores.argmax(axis=1)]
    changed = float(np.mean(before != fit.scores.argmax(axis=1)))
    fit.progress = [*old.progress, *((*step[:2], changed) for step in fit.progress)]
    return fit


def _rescored(old: BlendFit, choice: Choice, labels: Labels, changes_left: int) -> BlendFit | None:
    base = GraphInUse(old.public_graph, old.graph, old.placement)
    drawn = _sampling(old.features, labels, base, choice.seed)
    finalists = choice.rescored(old.features, old.grouped_labels, drawn.labels)
    if finalists is None or old.is_judged != drawn.labels.holdout.can_judge:
        return None
    verdict = blended(finalists)
    fit = assessed(finalists, verdict, base, labels, drawn.is_random)
    # A member that has lost its weight stays, since the next labels may give it back.
    everyone = list(range(len(finalists.scored)))
    fit.choice = Choice.of(finalists, verdict.blend.weights, everyone, choice.effort, changes_left)
    return fit
