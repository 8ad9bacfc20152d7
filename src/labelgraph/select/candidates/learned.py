"""Kernels on a metric that RobustHL learns. A label is scored on a metric that never saw it."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric, Metric
from labelgraph.graph.space import Space
from labelgraph.learning.learner import feature_importances
from labelgraph.learning.robust import default_problem
from labelgraph.select.axes import sample_of
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.candidates.kernel_ridge import on_graphs, on_points
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally
from labelgraph.select.view import NARROW, View, graphs_under, points_under
from labelgraph.select.views import COUNTS, Views
from labelgraph.storage.checkpoint import within

LEARNED = "learned"
# With fewer labels than the least, a metric fits their noise. The most bound its time, and must
# hold this many labels of a class on average, since it is learned from pairs of one class.
_LEAST_LABELS, _MOST_LABELS, _LABELS_PER_CLASS = 20, 250, 3
_UNLABELLED_ROWS = 1500
# The rounds and the L-BFGS steps of each, as in `RobustHL`. Rounds stop once one gains less than
# this share. Where learning removes noise columns a round gains far more.
_ROUNDS, _STEPS, _LEAST_GAIN = 4, 6, 0.04


@dataclass(eq=False)
class Learning:
    candidates: list[Candidate]
    shown: LearnedMetric


def _kernels(metric: Metric, table: Table, problem: Problem) -> list[Candidate]:
    (graph,) = graphs_under(metric, table, (NARROW,), problem.seed)
    basis = Basis(graph, graph.placement, graph.placement.n_neighbors)
    view = View(LEARNED, 1.5, points_under(metric, table, sample_of(table)), [basis])
    return [*on_graphs(view, problem), *on_points(view, problem)]


def _can_win(views: Views, problem: Problem) -> bool:
    if views.given is not None or problem.codes is None or views.fixed[0].name == COUNTS:
        return False
    counts = np.bincount(problem.codes)
    has_labels = counts[counts > 1].sum() >= _LEAST_LABELS and problem.holdout.can_judge
    has_pairs = _LABELS_PER_CLASS * problem.width <= min(len(problem), _MOST_LABELS)
    return (
        has_labels
        and has_pairs
        and 1 < views.plain_space.n_columns <= views.effort.learning_columns
    )


def learn(views: Views, problem: Problem) -> Learning | None:
    """Each fold is judged on a sample of the rows. All rows are searched only for a vote."""
    if not _can_win(views, problem):
        return None
    assert views.table is not None
    table, rng = views.table, np.random.default_rng(problem.seed)
    others = np.delete(np.arange(views.n_rows), (problem.whole or problem).rows)
    others = rng.choice(others, min(len(others), _UNLABELLED_ROWS), replace=False)
    # Ordered by content, so that the sums of the gradient do not depend on the order of the rows.
    others = others[np.argsort(Space.of(table).subset(others).keys())] if len(others) else others
    sample = table[np.concatenate([problem.rows, others])]
    on_sample = replace(problem, rows=np.arange(len(problem)), whole=None)
    start = views.plain_metrics.get("standardized") or next(iter(views.plain_metrics.values()))
    scales, history, held_out = [], [], []
    folds = problem.holdout.dealt(views.effort.learning_folds, rng)
    for number, fold in enumerate(track(folds, "learning the metric"), 1):
        rest = on_sample.take(np.delete(on_sample.rows, fold))
        rest = rest.take(rest.sample(_MOST_LABELS))
        rows = np.concatenate(
            [rest.rows, fold[:_MOST_LABELS], np.arange(len(problem), sample.shape[0])]
        )
        codes = np.pad(rest.strata, (0, len(rows) - len(rest)), constant_values=-1)
        groups = np.arange(len(rows)) + len(problem)
        groups[: len(rest)] = rest.holdout.units
        labels = Labels(np.arange(problem.width), codes, groups)
        learner = default_problem(start.space(sample[rows]), labels, problem.seed)
        with within(f"metric-{number}", partial(list, [codes])):
            scales.append(learner.metric(learner.minimize(_ROUNDS, _STEPS, _LEAST_GAIN))[0])
        history += [{"fold": number} | step for step in learner.history]
        judged = _kernels(Metric(start.kind, scales[-1]), sample, on_sample)
        held_out.append([one.held_out[fold] for one in judged])
    metric = Metric(start.kind, np.exp(np.log(scales).mean(axis=0)))
    final = cache(lambda: _kernels(metric, table, problem))

    def vote(at: int, tally: Tally, weights: np.ndarray) -> None:
        final()[at].vote(tally, weights)

    order = np.argsort(np.concatenate(folds))
    candidates = [
        replace(one, held_out=np.concatenate(parts)[order], vote=partial(vote, at))
        for at, (one, *parts) in enumerate(zip(judged, *held_out, strict=True))
    ]
    importances = feature_importances(metric.space(views.sample))
    return Learning(candidates, LearnedMetric(None, importances, pd.DataFrame(history)))
