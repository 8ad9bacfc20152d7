"""What the four learners share: a sample to learn on, a start, and the learned metric."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, clone

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import warn
from labelgraph._core.frames import in_order_of_names
from labelgraph._core.parameters import (
    check_choice,
    check_count,
    check_number,
    positive_vector,
    with_parameters,
)
from labelgraph._core.progress import say
from labelgraph._core.validation import Table
from labelgraph._estimator import Job, fitted, result_of
from labelgraph.graph.builder import GraphBuilder, connect
from labelgraph.graph.edges import Edges
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.outliers import bulk_mean, tamed
from labelgraph.graph.row_graph import BuiltGraph
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS
from labelgraph.labels.blanks import refuse_hidden_blanks
from labelgraph.labels.classes import Labels, read_labels
from labelgraph.learning.folds import LEAST_GAIN, Judge, folds_by_content, judged_passes
from labelgraph.learning.gradient import Objective
from labelgraph.learning.optimizer import MetricOptimizer
from labelgraph.learning.start import f_weights
from labelgraph.linalg.system import Solver
from labelgraph.storage.checkpoint import begun_before, remember

# The gradient only steers a few L-BFGS steps, so rough solves will do. On USPS and on segment with
# noise columns, these learn as good a metric as solves to 1e-4.
LEARNING_SOLVER = Solver(tol=1e-3)
# The features' spreads are measured on at most this many unlabelled rows.
_SPREAD_ROWS = 10_000
# Each fold learns from three quarters of the labels, and takes about as long as all of them would.
_FOLDS = 4


class Learned(NamedTuple):
    """1/σ, the kernel's sharpness, the features' importances, and the rows of `history_`."""

    scale: np.ndarray
    sharpness: float
    importances: np.ndarray
    history: list[dict[str, Any]]


def sample_rows(labels: Labels, max_unlabeled: int | None, seed: int) -> np.ndarray:
    """All labelled rows and some unlabelled ones, ascending."""
    others = np.flatnonzero(labels.unlabeled)
    if max_unlabeled is not None and len(others) > max_unlabeled:
        others = np.random.default_rng(seed).choice(others, max_unlabeled, replace=False)
    return np.sort(np.concatenate([labels.indices, others]))


class Learner(OneToOneFeatureMixin, TransformerMixin, GraphBuilder):
    unlabeled: Any
    epsilon: float
    max_unlabeled: int | None

    bandwidths_ = fitted("learned.bandwidths")
    feature_importances_ = fitted("learned.importances")
    history_ = fitted("learned.history")

    def _learn(self, space: Space, labels: Labels, seed: int) -> Learned:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("epsilon", self.epsilon, "[0, 1)")
        check_count("max_unlabeled", self.max_unlabeled, 0, optional=True)

    def _read_labels(self, y: Any, n_rows: int) -> Labels:
        return read_labels(y, n_rows, self.unlabeled)

    def _refuse_hidden_blanks(self, job: Job) -> None:
        refuse_hidden_blanks(job.labels, self.unlabeled, lambda: [job.table])

    def _fit(self, job: Job) -> BuiltGraph:
        rows = sample_rows(job.labels, self.max_unlabeled, job.seed)
        sample = Space.of(job.table, self.metric).subset(rows)
        learner = self
        if isinstance(start := getattr(self, "bandwidth", None), pd.Series | dict):
            start = in_order_of_names(start, job.names, "bandwidth")
            learner = clone(self).set_params(bandwidth=start)
        labels = job.labels.take(rows)
        scale, sharpness, importances, history = learner._learn(sample, labels, job.seed)  # noqa: SLF001
        n_steps = max(1, sum(row.get("step", 0) > 0 for row in history))
        table = pd.DataFrame(history or {"round": [], "step": [], "objective": []})
        learned = LearnedMetric(1 / scale, importances, table, n_steps)
        return BuiltGraph(self._build(job.table, scale, sharpness, job.seed), learned, job.ids)

    def _at_unit_scale(self, space: Space, seed: int) -> tuple[np.ndarray, Edges]:
        """The space's scale times the factor that puts neighbours about 1 apart, and its edges."""
        # A complete graph takes its unit from the default number of neighbours.
        edges, squared = connect(space, self.n_neighbors or 10, self.search, seed)
        scale = space.scale / np.sqrt(bulk_mean(squared) or 1)
        return scale, edges if self.n_neighbors else Edges.complete(space.n)

    @with_shared_entries
    def transform(self, X: Any) -> Table:
        """Divide X by `bandwidths_`, so that Euclidean distances are the learned ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. Under the cosine metric they are first brought to length 1.

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
            The scaled rows, sparse if X is.

        Examples
        --------
        {example_iris}
        >>> lg.RobustHL().fit(X, y).transform(X).shape
        (150, 4)
        """
        metric = result_of(self).graph.placement.metric
        with self._running():
            space = metric.space(self._check_new_rows(X).table)
        rows = space.read(space.ids())
        return sp.csr_matrix(rows) if isinstance(X, sp.spmatrix) else rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def feature_importances(space: Space) -> np.ndarray:
    """Each feature's share of the variance in the learned metric."""
    shares = space.variances() * (space.scale / space.scale.max()) ** 2
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


@with_parameters
class GradientLearner(Learner):
    """A learner that follows the gradient of `_objective`."""

    _: KW_ONLY
    n_neighbors: int | None = 10
    kernel: str = "local"
    metric: str = "euclidean"
    search: str = "auto"
    bandwidth: Any = None
    penalty: float = 0.05
    penalty_on: str = "log"
    reduction: str = "mean"
    n_rounds: int = 4
    max_iter: int = 6
    max_unlabeled: int | None = 3000
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    n_iter_ = fitted("learned.n_iter")

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        """The objective, with its two sums divided by these counts."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("penalty", self.penalty, "[0, inf)")
        check_choice("penalty_on", self.penalty_on, ("log", "inverse"))
        check_choice("reduction", self.reduction, ("mean", "sum"))
        check_count("n_rounds", self.n_rounds)
        check_count("max_iter", self.max_iter)

    def _optimizer(self, space: Space, labels: Labels, seed: int) -> MetricOptimizer:
        return optimizer_for(self, self._objective, space, labels, seed)

    def _learn(self, space: Space, labels: Labels, seed: int) -> Learned:
        if self.bandwidth is not None:
            scale = 1 / positive_vector("bandwidth", self.bandwidth, space.n_columns, "feature")
            return self._descend(space.rescaled(scale), labels, seed)
        sample = space.subset(sample_rows(labels, _SPREAD_ROWS, seed))
        bulk = Space.of(tamed(sample.read(sample.ids(), scaled=False))).standardized()
        standardized = space.rescaled(bulk.scale)
        if begun_before(4):
            # Such a checkpoint holds one start, and passes that no fold has judged.
            scale = remember("start", lambda: self._at_unit_scale(standardized, seed)[0])
            return self._descend(space.rescaled(scale), labels, seed)
        return self._learn_in_folds(space, bulk, labels, seed)

    def _descend(self, start: Space, labels: Labels, seed: int) -> Learned:
        """As in the paper, learn from all labels and keep every step."""
        optimizer = self._optimizer(start, labels, seed)
        scale, sharpness = optimizer.metric(optimizer.minimize(self.n_rounds, self.max_iter))
        first, last = optimizer.history[0]["objective"], optimizer.history[-1]["objective"]
        say(f"learned the metric: the objective went from {first:.4g} to {last:.4g}")
        importances = feature_importances(start.rescaled(scale))
        return Learned(scale, sharpness, importances, optimizer.history)

    def _learn_in_folds(self, space: Space, bulk: Space, labels: Labels, seed: int) -> Learned:
        """`bulk` is a standardised sample of the rows, without its wild values."""
        standardized = space.rescaled(bulk.scale)
        weights = f_weights(standardized, labels)
        weighted = space.rescaled(bulk.scale * np.sqrt(weights))
        scale = remember("unit", lambda: self._at_unit_scale(weighted, seed)[0], nested=False)
        sharpness = LOCAL_SHARPNESS if self.kernel == "local" else 1.0
        if not labels.holdout.can_judge:
            warn(
                "Most classes have only one label, so no step could be judged and none was taken. "
                "Label more rows, or set bandwidth to learn from that start without judging."
            )
            return Learned(scale, sharpness, feature_importances(bulk.rescaled(scale)), [])
        judge = Judge(labels, folds_by_content(standardized, labels, _FOLDS, seed), self.epsilon)
        optimizers = []
        for fold in judge.folds:
            rest = labels.without(labels.indices[fold])
            start = space.rescaled(scale * np.sqrt(f_weights(standardized, rest) / weights))
            optimizers.append(self._optimizer(start, rest, seed))
        metrics, least, history = judged_passes(optimizers, judge, self.n_rounds, self.max_iter)
        if metrics:
            scale, sharpness = _mean_metric(metrics, bulk.scale)
        learned = Learned(scale, sharpness, feature_importances(bulk.rescaled(scale)), history)
        chosen = f"the F weights and {max(row['round'] * row['kept'] for row in history)} passes"

        def unlearned(plain: Space) -> tuple[float, np.ndarray, float]:
            scale, edges = self._at_unit_scale(plain, seed)
            optimizer = self._optimizer(space.rescaled(scale), labels, seed)
            shares = judge.shares(optimizer, optimizer.start(), edges, judge.folds)
            return judge.loss(shares), *optimizer.metric(optimizer.start())

        for name, plain in (("standardised features", standardized), ("equal bandwidths", space)):
            work = partial(unlearned, plain)
            loss, scale, sharpness = remember("plain", work, plain.signature, nested=False)
            if loss < least - LEAST_GAIN:
                least, chosen = loss, name
                history = [row | {"kept": False} for row in history]
                learned = Learned(scale, sharpness, learned.importances, history)
        say(f"learned the metric: held-out labels chose {chosen}")
        return learned


def _mean_metric(
    metrics: list[tuple[np.ndarray, float]], unit: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each feature gets the mean of its shares, which is steadier than learning once more."""
    scales, sharpnesses = map(np.array, zip(*metrics, strict=True))
    weights = (scales / unit) ** 2
    totals = weights.sum(axis=1, keepdims=True)
    return unit * np.sqrt((weights / totals).mean(axis=0) * totals.mean()), sharpnesses.mean()


def optimizer_for(
    learner: GradientLearner,
    objective: Callable[[int, int], Objective],
    space: Space,
    labels: Labels,
    seed: int,
) -> MetricOptimizer:
    """What a learner with these parameters minimises, starting from the space's own scale."""
    n_labeled, penalty, counts = len(labels.indices), learner.penalty, (1, 1)
    if learner.reduction == "mean":
        penalty, counts = penalty / n_labeled, (n_labeled, max(1, space.n - n_labeled))
    graph = learner.kernel, learner.n_neighbors, learner.search
    return MetricOptimizer(
        objective(*counts),
        space,
        labels,
        *graph,
        penalty,
        learner.penalty_on,
        LEARNING_SOLVER,
        seed,
    )
