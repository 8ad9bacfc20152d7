"""The result of one method on one graph, under one decision rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labelgraph._core.blocks import each_large_block
from labelgraph._core.exceptions import warn
from labelgraph._core.threads import using_threads
from labelgraph._estimator import result_of
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.decision import Decision, Evidence, normalized, read_prior
from labelgraph.inference.fit import Fit
from labelgraph.inference.importance import Gate
from labelgraph.inference.leave_one_out import LeaveOneOut, held_out, stability
from labelgraph.inference.method import Method, Task
from labelgraph.inference.predictor import GraphInUse
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import NewRows

# Distributions that differ by less than this are the same but for rounding.
_ROUNDING = 1e-12


def method_of(estimator: Any) -> Method:
    """The plain method that an estimator's parameters describe."""
    return estimator._method()  # noqa: SLF001


@stored("method_fit")
@dataclass(eq=False, kw_only=True)
class MethodFit(Fit):
    # An unfitted copy of the estimator, so that a later `set_params` cannot change the folds.
    settings: Any
    n_iter: int
    residual: float
    decision: Decision
    class_factors: np.ndarray
    # The rows whose scores are too faint to give their distributions. The others' follow from them.
    faint_rows: np.ndarray
    faint_distributions: np.ndarray
    importance: np.ndarray | None
    anchor_scores: np.ndarray | None

    @classmethod
    def of(
        cls, settings: Any, decision: Decision, used: GraphInUse, labels: Labels, task: Task
    ) -> "MethodFit":
        method = method_of(settings)
        solution, gate = task.solution(method), Gate.of(task)
        if solution.caveat:
            warn(solution.caveat)
        evidence = Evidence.of(method, task, solution)
        fit = cls(
            labels=labels,
            public_graph=used.public,
            graph=used.graph,
            placement=used.placement,
            scores=solution.scores,
            reached=evidence.reached,
            n_iter=max(1, solution.n_iter),
            residual=solution.residual,
            nonsmoothness=gate.nonsmoothness,
            nonsmoothness_edges=gate.n_edges,
            settings=settings,
            decision=decision,
            class_factors=decision.fitted_factors(evidence, task),
            faint_rows=np.empty(0, np.int64),
            faint_distributions=np.empty((0, len(labels.classes))),
            importance=solution.importance,
            anchor_scores=solution.anchor_scores,
        )
        if not evidence.follows_scores:
            true = decision.distributions(evidence, labels.counts, fit._caps)
            plain = fit._from_scores()
            differ = np.abs(true - plain).max(axis=1) > _ROUNDING
            fit.faint_rows = np.flatnonzero(differ | (true.argmax(axis=1) != plain.argmax(axis=1)))
            fit.faint_distributions = true[fit.faint_rows]
        return fit.knowing(task=task)

    def updated(self, labels: Labels) -> "MethodFit":
        start = np.zeros((len(self.scores), len(labels.classes)))
        places = self.labels.places_in(labels)
        start[:, places[places >= 0]] = self.scores[:, places >= 0]
        task = self.task.updated(Targets.of(labels), start=start)
        prior = read_prior(self.settings.class_prior, labels.classes)
        used = GraphInUse(self.public_graph, self.graph, self.placement)
        fit = self.of(self.settings, Decision(self.decision.rule, prior), used, labels, task)
        task.start = None
        return fit

    def not_reaching(self, lack_images: np.ndarray) -> "MethodFit":
        """The neighbours of a row with no image mean nothing, so no label counts as reaching it."""
        self.reached = self.reached & ~(lack_images & self.labels.unlabeled)
        is_kept = self.reached[self.faint_rows] | ~lack_images[self.faint_rows]
        self.faint_rows = self.faint_rows[is_kept]
        self.faint_distributions = self.faint_distributions[is_kept]
        return self

    def influences(self, row: int) -> np.ndarray:
        return self.method.influences(self.task, row)

    @cached_property
    def method(self) -> Method:
        return method_of(self.settings)

    @cached_property
    def task(self) -> Task:
        return Task(self.graph, Targets.of(self.labels))

    @property
    def importance_used(self) -> bool:
        return self.importance is not None

    @property
    def row_importance(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.importance is None else self.importance

    @property
    def _caps(self) -> np.ndarray:
        """By how much the decision lowered each class's factor. The folds keep these."""
        if not self.decision.has_caps:
            return np.ones(len(self.class_factors))
        masses = (self.reached & self.labels.unlabeled) @ self.method.nonnegative(self.scores)
        plain = self.decision.factors(masses, self.labels.counts)
        return np.divide(self.class_factors, plain, out=np.ones(len(plain)), where=plain > 0)

    def _from_scores(self) -> np.ndarray:
        weights, evidence = self.method.nonnegative(self.scores), np.empty(self.scores.shape)
        fallback = self.decision.fallback(self.labels.counts)

        def decide(part: slice) -> None:
            np.multiply(weights[part], self.class_factors, out=evidence[part])
            evidence[part][~self.reached[part]] = 0
            normalized(evidence[part], fallback)

        with using_threads(self.settings.n_jobs):
            each_large_block(decide, evidence)
        return evidence

    @cached_property
    def distributions(self) -> np.ndarray:
        distributions = self._from_scores()
        distributions[self.faint_rows] = self.faint_distributions
        if self.decision.uses_masses or not self.method.overrules_labels:
            distributions[self.labels.indices] = self.labels.one_hot
        return distributions

    def extend(self, rows: NewRows) -> tuple[np.ndarray, np.ndarray]:
        shares = self.placement.place(rows.table).shares
        if self.anchor_scores is None:
            shares.data *= self.reached[shares.indices]
            evidence = shares @ self.distributions
        else:
            evidence = np.maximum(shares @ (self.anchor_scores * self.class_factors), 0)
        evidence[rows.lack_images] = 0
        reached = evidence.any(axis=1)
        return normalized(evidence, self.decision.fallback(self.labels.counts)), reached

    @cached_property
    def held_out(self) -> np.ndarray:
        with using_threads(self.settings.n_jobs):
            return held_out(self.method, self.task, self.decision, self._caps)[1]

    @property
    def estimated_accuracy(self) -> float:
        return float(np.mean(self.held_out.argmax(axis=1) == self.labels.given))

    @property
    def is_judged(self) -> bool:
        return self.labels.holdout.can_judge

    @property
    def learned(self) -> LearnedMetric | None:
        return result_of(self.public_graph).learned if isinstance(self.graph, RowGraph) else None

    def leave_one_out(self, exact: bool | None) -> LeaveOneOut:
        labels = self.labels
        folds, distributions = held_out(self.method, self.task, self.decision, self._caps, exact)
        mean = (folds.mean() * self.reached[:, None])[labels.unlabeled]
        steadiness = stability(normalized(mean, labels.frequencies))
        predicted = distributions.argmax(axis=1)
        return LeaveOneOut.of(labels, folds.scores, predicted, steadiness, folds.exact)
