"""The chosen blend, on the fitted rows and on new ones, and the result of `GraphClassifier`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelgraph._core.validation import Table
from labelgraph.auto.blend import sharpened
from labelgraph.auto.standardizer import Standardizer
from labelgraph.auto.supervised import Model
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import Placed, Placement
from labelgraph.inference.fit import Fit
from labelgraph.storage.records import stored

# The share of its confidence that the farthest row keeps. It is above 0, so the prediction stays.
_LEAST_TRUST = 0.25


@stored("graph_vote")
@dataclass(eq=False)
class GraphVote:
    """The weighted distributions of the candidates on one graph, summed."""

    placement: Placement
    votes: np.ndarray


@stored("model_vote")
@dataclass(eq=False)
class ModelVote:
    standardizer: Standardizer
    model: Model
    factor: float
    weight: float


@stored("ensemble")
@dataclass(eq=False)
class Ensemble:
    graph_votes: list[GraphVote]
    model_votes: list[ModelVote]
    exponent: float

    def on_fitted_rows(self, table: Table) -> np.ndarray:
        return self._finished(sum(one.votes for one in self.graph_votes), table)

    def on_new_rows(self, table: Table, place: Callable[[int], Placed]) -> np.ndarray:
        """`place(i)` places the rows in the graph of vote i."""
        votes = (place(at).shares @ one.votes for at, one in enumerate(self.graph_votes))
        return self._finished(sum(votes), table)

    def _finished(self, total: Any, table: Table) -> np.ndarray:
        """Add the votes of the models, which share one reading of the rows."""
        if self.model_votes:
            total = total + self.model_votes[0].standardizer.apply(self._model_votes, table)
        return sharpened(total + 1e-100, self.exponent)

    def _model_votes(self, rows: Table) -> Any:
        return sum(
            one.weight * softmax(one.factor * one.model.scores(rows), axis=1)
            for one in self.model_votes
        )


def tempered(
    blended: np.ndarray, closeness: np.ndarray, reached: np.ndarray, frequencies: np.ndarray
) -> np.ndarray:
    """Distributions with less confidence far from the labels, and none where no label reaches."""
    trust = (_LEAST_TRUST + (1 - _LEAST_TRUST) * closeness)[:, None]
    distributions = trust * blended
    distributions += (1 - trust) / blended.shape[1]
    distributions[~reached] = frequencies
    return distributions


@stored("blend_fit")
@dataclass(eq=False, kw_only=True)
class BlendFit(Fit):
    ensemble: Ensemble
    closeness: np.ndarray
    held_out: np.ndarray
    estimated_accuracy: float
    learned: LearnedMetric | None
    accuracy_interval: tuple[float, float]
    candidates: pd.DataFrame

    @cached_property
    def distributions(self) -> np.ndarray:
        labels = self.labels
        distributions = tempered(self.scores, self.closeness, self.reached, labels.frequencies)
        distributions[labels.indices] = labels.one_hot
        return distributions

    @property
    def far_from_labels(self) -> np.ndarray:
        return self.closeness < 1

    @property
    def feature_importances(self) -> np.ndarray | None:
        return None if self.learned is None else self.learned.importances

    @property
    def history(self) -> pd.DataFrame | None:
        return None if self.learned is None else self.learned.history

    def extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        near = self.placement.place(table)

        def place(at: int) -> Placed:
            placement = self.ensemble.graph_votes[at].placement
            return near if placement is self.placement else placement.place(table)

        reached = near.shares @ self.reached.astype(float) > 0
        blended = self.ensemble.on_new_rows(table, place)
        closeness = near.shares @ self.closeness
        distributions = tempered(blended, closeness, reached, self.labels.frequencies)
        distributions[near.is_copy] = near.shares[near.is_copy] @ self.distributions
        return distributions, reached
