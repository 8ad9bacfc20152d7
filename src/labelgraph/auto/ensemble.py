"""The chosen blend, on the fitted rows and on new ones."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from labelgraph._core.archive import Stored
from labelgraph._core.checkpoint import remember
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.auto.blend import Blend, sharpened
from labelgraph.auto.candidates import LABELS_ONLY, Comparison
from labelgraph.auto.supervised import Model, Standardizer
from labelgraph.auto.views import View


@dataclass(eq=False)
class GraphVote(Stored):
    """One graph, and the weighted distributions of its candidates, summed."""

    view: View | None
    graph: Any
    votes: np.ndarray

    def average(self, table: Table, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.graph._average(self.view.features(table) if self.view else table, values)


@dataclass(eq=False)
class Ensemble(Stored):
    graphs: list[GraphVote]
    models: list[tuple[Model, float, float]]  # each with its factor and its weight
    standardizer: Standardizer | None
    exponent: float
    n_iter: int
    residual: float

    @classmethod
    def of(
        cls, finalists: Comparison, blend: Blend, standardizer: Standardizer | None
    ) -> "Ensemble":
        graphs: dict[tuple[str, int], GraphVote] = {}
        models, n_iter, residual = [], 1, 0.0
        for at in track(np.flatnonzero(blend.weights), "spreading the labels"):
            one, factor, weight = finalists.candidates[at], blend.factors[at], blend.weights[at]
            if one.view == LABELS_ONLY:
                models.append((finalists.models[one.method], factor, weight))
                continue
            spreader = finalists.spreader(one.view, one.n_neighbors)
            scores, steps, left = remember("scores", partial(spreader.solve, one.method))
            n_iter, residual = max(n_iter, steps), max(residual, left)
            empty = GraphVote(finalists.views.get(one.view), spreader.graph, np.zeros(scores.shape))
            vote = graphs.setdefault((one.view, one.n_neighbors), empty)
            vote.votes += weight * softmax(factor * scores, axis=1)
        kept = standardizer if models else None
        return cls(list(graphs.values()), models, kept, blend.exponent, n_iter, residual)

    def distributions(self, table: Table, *, fitted: bool) -> np.ndarray:
        total: Any = sum(
            one.votes if fitted else one.average(table, one.votes)[0] for one in self.graphs
        )
        for model, factor, weight in self.models:
            assert self.standardizer is not None
            total = total + weight * softmax(
                factor * self.standardizer.scores(model, table), axis=1
            )
        return sharpened(total + 1e-100, self.exponent)
