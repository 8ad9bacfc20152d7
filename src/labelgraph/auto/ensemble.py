"""The chosen blend, on the fitted rows and on new ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from labelgraph._core.validation import Table
from labelgraph.auto.blend import sharpened
from labelgraph.auto.standardizer import Standardizer
from labelgraph.auto.supervised import Model
from labelgraph.graph.placement import Placed, Placement
from labelgraph.storage.records import stored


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
    # What each class is multiplied by, so that the rows come to the shares that the user gave.
    class_factors: np.ndarray | None = None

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
        # A row on which every vote abstains comes out uniform.
        return self.with_factors(sharpened(total + 1e-100, self.exponent))

    def with_factors(self, distributions: np.ndarray) -> np.ndarray:
        factors = self.class_factors
        return distributions if factors is None else sharpened(distributions * factors, 1)

    def _model_votes(self, rows: Table) -> Any:
        return sum(
            one.weight * softmax(one.factor * one.model.scores(rows), axis=1)
            for one in self.model_votes
        )
