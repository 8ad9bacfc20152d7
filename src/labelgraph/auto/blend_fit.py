"""The result of `GraphClassifier`: its distributions, and how far each of them can be trusted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.labels import Labels
from labelgraph._core.targets import Targets
from labelgraph._core.validation import Table
from labelgraph.auto.choice import Choice
from labelgraph.auto.ensemble import Ensemble
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import Placed
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.inference.fit import Fit
from labelgraph.inference.method import Method, Task
from labelgraph.storage.records import stored
from labelgraph.trust.novelty import Novelty, as_share
from labelgraph.trust.reliability import Reliability

# The share of its confidence that the farthest row keeps. It is above 0, so the prediction stays.
_LEAST_TRUST = 0.25


def novelty_of(graph: RowGraph, labels: Labels, scores: np.ndarray) -> Novelty:
    nearest = np.sqrt(graph.squared[:, 0]) if isinstance(graph, NeighborGraph) else None
    return Novelty.of(graph.walk, labels, scores, nearest)


@stored("judging")
@dataclass(eq=False)
class Judging:
    """The labels that judged the blend, by position, and the group of every label."""

    judges: np.ndarray
    units: np.ndarray
    is_random: bool

    def reliability(self, labels: Labels, held_out: np.ndarray, scores: np.ndarray) -> Reliability:
        rows = labels.unlabeled if labels.unlabeled.any() else ~labels.unlabeled
        shares, usual = rows @ scores, scores.max(axis=1)[rows].mean()
        if not labels.unlabeled.any():
            usual = held_out.max(axis=1).mean()
        judges = Labels(labels.classes, labels.given, self.units).take(self.judges)
        return Reliability.of(judges, held_out[self.judges], shares, usual, self.is_random)


class Rows(NamedTuple):
    """What is known of some rows. `is_given` marks those that have a label, or equal such a row."""

    distributions: np.ndarray
    reached: np.ndarray
    novelty: np.ndarray
    is_given: np.ndarray


@stored("blend_fit")
@dataclass(eq=False, kw_only=True)
class BlendFit(Fit):
    ensemble: Ensemble
    # From 1 for an ordinary row to 0 for the most novel, whose confidence is cut the most.
    closeness: np.ndarray
    # The distribution of rows that no label reaches, or None if their features speak for them.
    fallback: np.ndarray | None
    # As the user gave them.
    groups: np.ndarray | None
    prior: np.ndarray | None
    held_out: np.ndarray
    estimated_accuracy: float
    learned: LearnedMetric | None
    accuracy_interval: tuple[float, float]
    candidates: pd.DataFrame
    # A model of format 1 has neither of these two.
    judging: Judging | None
    choice: Choice | None
    # After the fit and each update: the labels, the estimate, and the predictions that changed.
    progress: list[tuple[int, float, float]]

    def _tempered(
        self, blended: np.ndarray, closeness: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        trust = (_LEAST_TRUST + (1 - _LEAST_TRUST) * closeness)[:, None]
        distributions = trust * blended
        distributions += (1 - trust) / blended.shape[1]
        if self.fallback is not None:
            distributions[~reached] = self.fallback
        return distributions

    @cached_property
    def distributions(self) -> np.ndarray:
        distributions = self._tempered(self.scores, self.closeness, self.reached)
        distributions[self.labels.indices] = self.labels.one_hot
        return distributions

    @property
    def for_unreached_rows(self) -> str:
        return "what their features say" if self.fallback is None else "the class frequencies"

    @cached_property
    def novelty(self) -> Novelty:
        return novelty_of(self.graph, self.grouped_labels, self.scores)

    @property
    def far_from_labels(self) -> np.ndarray:
        return self.novelty.scores > 0

    @cached_property
    def grouped_labels(self) -> Labels:
        """The labels with the groups in which they were held out."""
        groups = np.full(len(self.reached), -1)
        groups[self.labels.indices] = self._judging.units
        return replace(self.labels, groups=groups, prior=self.prior)

    @property
    def _judging(self) -> Judging:
        positions = np.arange(len(self.labels.indices))
        return self.judging or Judging(positions, positions, is_random=True)

    @property
    def is_judged(self) -> bool:
        """Whether labels could be held out, so that the estimate and the confidences mean much."""
        return self.accuracy_interval != (0, 1)

    @property
    def labels_are_random(self) -> bool:
        return self._judging.is_random

    @cached_property
    def reliability(self) -> Reliability:
        return self._judging.reliability(self.labels, self.held_out, self.scores)

    @property
    def feature_importances(self) -> np.ndarray | None:
        return None if self.learned is None else self.learned.importances

    @property
    def history(self) -> pd.DataFrame | None:
        return None if self.learned is None else self.learned.history

    def influences(self, row: int) -> np.ndarray:
        if self.choice is None:
            return Method().influences(Task(self.graph, Targets.of(self.labels)), row)
        return self.choice.influences(self.features, self.grouped_labels, row)

    def _placed(self, table: Table) -> tuple[Placed, np.ndarray, np.ndarray, np.ndarray]:
        """The rows' places, their blended scores, their distributions, and which are reached."""
        near = self.placement.place(table)

        def place(at: int) -> Placed:
            placement = self.ensemble.graph_votes[at].placement
            return near if placement is self.placement else placement.place(table)

        reached = near.shares @ self.reached.astype(float) > 0
        blended = self.ensemble.on_new_rows(table, place)
        distributions = self._tempered(blended, near.shares @ self.closeness, reached)
        distributions[near.is_copy] = near.shares[near.is_copy] @ self.distributions
        return near, blended, distributions, reached

    def extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return self._placed(table)[2:]

    def _new_rows(self, table: Table) -> Rows:
        self.check_width(table)
        near, blended, distributions, reached = self._placed(table)
        self.warn_unreached(reached, "new rows")
        around = near.shares @ self.novelty.surroundings
        novelty = self.novelty.scored(around, blended, reached, near.nearest)
        novelty[near.is_copy] = near.shares[near.is_copy] @ self.novelty.scores
        is_given = near.is_copy & (near.shares @ self.labels.unlabeled.astype(float) == 0)
        return Rows(distributions, reached, novelty, is_given)

    def results(self, table: Table | None, accept: float) -> pd.DataFrame:
        if table is None:
            is_given = ~self.labels.unlabeled
            rows = Rows(self.distributions, self.reached, self.novelty.scores, is_given)
        else:
            rows = self._new_rows(table)
        results, is_far = self.columns(rows.distributions, rows.reached), rows.novelty > 0
        accepted, is_open = rows.is_given.copy(), ~rows.is_given & ~is_far
        if self.is_judged:
            confidence = results["confidence"].to_numpy()[is_open]
            accepted[is_open] = self.reliability.accepted(confidence, accept)
        novelty = as_share(rows.novelty)
        return results.assign(novelty=novelty, far_from_labels=is_far, accepted=accepted)
