"""Kernels on a metric that RobustHL learns. A label is scored on a metric that never saw it."""

from dataclasses import replace
from functools import cache, partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.progress import track
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric, Metric
from labelgraph.graph.space import Space
from labelgraph.labels.classes import Labels
from labelgraph.learning.learner import feature_importances
from labelgraph.learning.robust import default_optimizer
from labelgraph.select.axes import sample_of
from labelgraph.select.basis import Basis
from labelgraph.select.blend import losses_of_classes
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.catalog import MOST_LEARNING_LABELS, candidates_on
from labelgraph.select.kinds import LEARNED, NARROW, STANDARDIZED
from labelgraph.select.metrics import plain_metric
from labelgraph.select.problem import Problem
from labelgraph.select.view import View, graphs_under, points_under
from labelgraph.select.views import Views
from labelgraph.select.votes import ScoreSum
from labelgraph.storage.checkpoint import within

# A metric is learned beside a sample of so many unlabelled rows, which bounds its time.
_UNLABELLED_ROWS = 1500
# The rounds and the L-BFGS steps of each, as in `RobustHL`.
_ROUNDS, _STEPS = 4, 6
# Rounds stop once one gains less than this share. Removing noise columns gains far more.
_LEAST_GAIN = 0.04
# A large table uses the metric only if it leads. So it is first tried on half of the folds, or on
# as few as hold this many labels.
_TRIAL_LABELS = 100
# It is given up if it is then behind by this many standard errors. Neither figure was tuned.
_BEHIND = 0.5


class Fold(NamedTuple):
    """What was learned without some labels, and the candidates with their scores of those."""

    scale: np.ndarray
    history: list[dict]
    candidates: list[Candidate]


def _kernels(metric: Metric, table: Table, views: Views, problem: Problem) -> list[Candidate]:
    (graph,) = graphs_under(metric, table, (NARROW,), problem.seed)
    basis = Basis(graph, graph.placement, graph.placement.n_neighbors)
    view = View(LEARNED, points_under(metric, table, sample_of(table)), [basis])
    # A copy of the problem, so that what the candidates share is freed with them.
    return candidates_on([view], views.priors, views.kind, replace(problem))


def _held_out(done: list[Fold]) -> list[np.ndarray]:
    """Each candidate's scores, fold after fold."""
    by_candidate = zip(*(fold.candidates for fold in done), strict=True)
    return [np.concatenate([one.held_out for one in alike]) for alike in by_candidate]


def _is_behind(
    done: list[Fold], tried: np.ndarray, rivals: list[Candidate], problem: Problem
) -> bool:
    """Whether the best of the rivals beats the best of these on the labels at positions `tried`."""
    scores = [one.held_out[tried] for one in rivals] + _held_out(done)
    losses = np.split(losses_of_classes(scores, problem.take(tried)), [len(rivals)])
    theirs, own = (part[part.mean(axis=1).argmin()] for part in losses)
    gaps = own - theirs
    return bool(gaps.mean() > _BEHIND * gaps.std() / np.sqrt(len(gaps)))


def on_a_learned_metric(views: Views, problem: Problem, rivals: list[Candidate]) -> list[Candidate]:
    """Each fold is judged on a sample of the rows. All rows are searched only for a vote."""
    assert views.table is not None
    table, rng = views.table, np.random.default_rng(problem.seed)
    others = np.delete(np.arange(views.n_rows), (problem.whole or problem).rows)
    others = rng.choice(others, min(len(others), _UNLABELLED_ROWS), replace=False)
    # Ordered by content, so that the sums of the gradient do not depend on the order of the rows.
    others = others[np.argsort(Space.of(table).subset(others).keys())] if len(others) else others
    sample = table[np.concatenate([problem.rows, others])]
    on_sample = replace(problem, rows=np.arange(len(problem)), whole=None)
    plain = STANDARDIZED if STANDARDIZED in views.priors else views.kind.columns.plain_view
    start = plain_metric(plain, views.sample)
    folds = problem.holdout.dealt(views.kind.effort.learning_folds, rng)

    def vote(at: int, total: ScoreSum, weights: np.ndarray) -> None:
        final()[at].vote(total, weights)

    def without(number: int) -> Fold:
        fold = folds[number - 1]
        rest = on_sample.take(np.delete(on_sample.rows, fold))
        rest = rest.take(rest.sample(MOST_LEARNING_LABELS))
        rows = np.concatenate(
            [rest.rows, fold[:MOST_LEARNING_LABELS], np.arange(len(problem), sample.shape[0])]
        )
        codes = np.pad(rest.strata, (0, len(rows) - len(rest)), constant_values=-1)
        groups = np.arange(len(rows)) + len(problem)
        groups[: len(rest)] = rest.holdout.units
        labels = Labels(np.arange(problem.width), codes, groups)
        learner = default_optimizer(start.space(sample[rows]), labels, problem.seed)
        with within(f"metric-{number}", partial(list, [codes])):
            scale = learner.metric(learner.minimize(_ROUNDS, _STEPS, _LEAST_GAIN))[0]
        judged = _kernels(Metric(start.kind, scale), sample, views, on_sample)
        # Their own votes are of the sample, and would keep its graph in memory.
        judged = [
            replace(one, held_out=one.held_out[fold], vote=partial(vote, at))
            for at, one in enumerate(judged)
        ]
        return Fold(scale, [{"fold": number} | step for step in learner.history], judged)

    def learned(numbers: range) -> list[Fold]:
        return list(track(parallel_map(without, numbers), "learning the metric", len(numbers)))

    numbers = range(1, len(folds) + 1)
    n_tried = (
        0 if views.kind.is_small else min(len(folds) // 2, ceil(_TRIAL_LABELS / len(folds[0])))
    )
    done = learned(numbers[:n_tried])
    if done and _is_behind(done, np.concatenate(folds[:n_tried]), rivals, problem):
        return []
    done += learned(numbers[n_tried:])
    metric = Metric(start.kind, np.exp(np.log([one.scale for one in done]).mean(axis=0)))
    final = cache(lambda: _kernels(metric, table, views, problem))

    order = np.argsort(np.concatenate(folds))
    history = pd.DataFrame([step for one in done for step in one.history])
    shown = LearnedMetric(None, feature_importances(metric.space(views.sample)), history)
    return [
        replace(one, held_out=scores[order], learned=shown)
        for one, scores in zip(done[0].candidates, _held_out(done), strict=True)
    ]
