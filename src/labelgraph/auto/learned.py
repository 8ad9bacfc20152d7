"""Candidates on a learned metric. A label is scored on a metric that was learned without it."""

import numpy as np

from labelgraph._core.progress import track
from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.candidates import Scored, within_budget
from labelgraph.auto.catalog import Breadth
from labelgraph.auto.effort import Effort
from labelgraph.auto.graph_candidates import GraphCandidate, on_graph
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
# On a sample of more values than this, rounds stop once one gains less than this share. Where
# learning removes noise columns a round gains far more; on images it gains 1 or 2%.
_CHEAP_VALUES, _LEAST_GAIN = 500_000, 0.04
# A round takes about as long as this many solves for every label and class.
_ROUND_SOLVES = 8
# If one round would cost more budgets than this, all of them would take minutes.
_MOST_ROUND_BUDGETS = 4
# With this many labels to a feature there is little risk of fitting noise, so no pilot is needed.
_LABELS_PER_FEATURE = 4
# Many bandwidths are learned from pairs of one class, and fewer labels a class give too few.
_LABELS_PER_CLASS = 6
# The gain that a pilot must show, in standard errors.
_PILOT_GAIN = 1


def try_learning(arena: Arena, start: Scored, effort: Effort) -> tuple[list[Scored], list[dict]]:
    """The candidates on a learned metric, and its history. It starts from the view of `start`."""
    labels, n_features = arena.labels, arena.table.shape[1]
    enough = labels.counts[labels.counts > 1].sum() >= _LEAST_LABELS
    if not (effort.learning_folds and enough and 1 < n_features <= _MOST_FEATURES):
        return [], []
    folds = labels.folds(effort.learning_folds, np.random.default_rng(arena.seed))
    if not _is_worthwhile(arena, start, folds[0], effort):
        return [], []
    held_out: dict[str, np.ndarray] = {}
    metrics, history = [], []
    for number, fold in enumerate(track(folds, "learning the metric"), 1):
        with within(f"fold-{number}"):
            own, steps = _learned_without(fold, arena, start.site, effort.learning_rounds)
            for candidate in within_budget(_kernels(own), effort.budget / 2):
                scores = held_out.setdefault(candidate.key.method, np.empty(labels.one_hot.shape))
                scores[fold] = candidate.held_out()[fold]
        metrics.append(own.views[LEARNED.view])
        history += [{"fold": number} | step for step in steps]
    scale = np.exp(np.log([metric.scale for metric in metrics]).mean(axis=0))
    arena.add_view(LEARNED.view, Metric(metrics[0].kind, scale))
    final = on_graph(arena, LEARNED)
    return [Scored(final[name], held_out[name], labels.given) for name in held_out], history


def _is_worthwhile(arena: Arena, start: Scored, fold: np.ndarray, effort: Effort) -> bool:
    """Learning that is cheap always is. Dear learning of many bandwidths must pass a pilot."""
    labels, n_features = arena.labels, arena.table.shape[1]
    one_round = _ROUND_SOLVES * len(labels.codes) * (len(labels.indices) + 2 * len(labels.classes))
    if one_round <= effort.budget:
        return True
    if one_round > _MOST_ROUND_BUDGETS * effort.budget:
        return False
    if _LABELS_PER_FEATURE * n_features <= len(labels.indices):
        return True
    if len(labels.indices) < _LABELS_PER_CLASS * len(labels.classes):
        return False
    with within("fold-1"):
        own, _ = _learned_without(fold, arena, start.site, 1)
        learned = Scored.of(on_graph(own, LEARNED)[start.method], labels)
    return start.on(fold).lag_behind(learned.on(fold)) > _PILOT_GAIN


def _learned_without(
    fold: np.ndarray, arena: Arena, start: Site, n_rounds: int
) -> tuple[Arena, list[dict]]:
    """An arena with all the labels, on a metric that has not seen those of the fold."""
    metric, labels = arena.views[start.view], arena.labels
    known = labels.without(labels.indices[fold])
    problem = default_problem(metric.space(arena.table), known, arena.seed)
    least_gain = _LEAST_GAIN if arena.table.size > _CHEAP_VALUES else None
    scale = problem.metric(problem.minimize(n_rounds, _STEPS, least_gain))[0]
    own = Arena(arena.table, labels, arena.seed)
    own.add_view(LEARNED.view, Metric(metric.kind, scale))
    return own, problem.history


def _kernels(arena: Arena) -> list[GraphCandidate]:
    listed = on_graph(arena, LEARNED).values()
    return [one for one in listed if one.variant.breadth is not Breadth.BEST_GRAPH]
