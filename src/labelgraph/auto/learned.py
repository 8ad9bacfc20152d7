"""Candidates on a learned metric. A label is scored on a metric that was learned without it."""

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.candidates import GraphCandidate, Scored, on_graph
from labelgraph.auto.catalog import Breadth
from labelgraph.auto.effort import Effort
from labelgraph.graph.metric import Metric
from labelgraph.learning.robust import default_problem
from labelgraph.storage.checkpoint import within

LEARNED = Site("learned", NARROW)
# With fewer labels than this, a learned metric fits their noise.
_LEAST_LABELS = 20
# With more features than this there are too many bandwidths for a few hundred labels to set.
_MOST_FEATURES = 2000
# The L-BFGS steps of a round, as in `RobustHL`.
_STEPS = 6


def try_learning(arena: Arena, start: str, effort: Effort) -> tuple[list[Scored], list[dict]]:
    """The candidates on a metric that is learned from the view `start`, and its history."""
    labels, n_features = arena.labels, arena.table.shape[1]
    enough = labels.counts[labels.counts > 1].sum() >= _LEAST_LABELS
    if not (effort.learning_folds and enough and 1 < n_features <= _MOST_FEATURES):
        return [], []
    held_out: dict[str, np.ndarray] = {}
    scales, history, kind = [], [], arena.views[start].kind
    folds = labels.folds(effort.learning_folds, np.random.default_rng(arena.seed))
    for number, fold in enumerate(track(folds, "learning the metric"), 1):
        with within(f"fold-{number}"):
            scale, steps = _learn(arena, start, labels.without(labels.indices[fold]), effort)
            own = Arena(arena.table, labels, arena.seed)
            own.add_view(LEARNED.view, Metric(kind, scale))
            for name, candidate in _candidates(own).items():
                scores = held_out.setdefault(name, np.empty(labels.one_hot.shape))
                scores[fold] = candidate.held_out()[fold]
        scales.append(scale)
        history += [{"fold": number} | step for step in steps]
    arena.add_view(LEARNED.view, Metric(kind, np.exp(np.log(scales).mean(axis=0))))
    final = _candidates(arena)
    return [Scored(final[name], held_out[name], labels.given) for name in held_out], history


def _learn(
    arena: Arena, start: str, labels: Labels, effort: Effort
) -> tuple[np.ndarray, list[dict]]:
    problem = default_problem(arena.views[start].space(arena.table), labels, arena.seed)
    point = problem.minimize(effort.learning_rounds, _STEPS)
    return problem.metric(point)[0], problem.history


def _candidates(arena: Arena) -> dict[str, GraphCandidate]:
    listed = on_graph(arena, LEARNED).items()
    return {name: one for name, one in listed if one.variant.breadth is not Breadth.BEST_GRAPH}
