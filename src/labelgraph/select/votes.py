"""The blend as a sum of terms, which gives the scores of the fitted rows and of new ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from labelgraph._core.blocks import by_blocks, each_block
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placed, Placement
from labelgraph.linalg.walk import reached_from
from labelgraph.select.axes import coordinates
from labelgraph.select.basis import Basis
from labelgraph.select.models import Model, Uncompress
from labelgraph.select.problem import Problem
from labelgraph.storage.records import stored

# The largest error that rounding may cause in a model's scores, as a share of their spread. Numbers
# may follow an exact formula, but no held-out labels could show so small a change in a chance.
_ROUNDING_OF_CLASSES, _ROUNDING_OF_NUMBERS = 5e-3, 1e-3


@stored("graph_vote")
@dataclass(eq=False)
class GraphVote:
    """Scores of the fitted rows. A new row takes the mean of its neighbours'."""

    placement: Placement
    votes: np.ndarray


@stored("model_vote")
@dataclass(eq=False)
class ModelVote:
    """`weights` × a model of the rows' coordinates, for some `columns` of the targets."""

    metric: Metric
    # The stored format fixes this field's name.
    straightening: Uncompress | None
    model: Model
    columns: np.ndarray
    weights: np.ndarray
    # Only in formats 1 and 2: the inverse temperature at which the scores become a distribution.
    sharpness: float | None = None

    def on(self, table: Table) -> np.ndarray:
        def of_block(part: slice) -> np.ndarray:
            rows = coordinates(self.metric, table[part])
            scores = self.model.scores(self.straightening(rows) if self.straightening else rows)
            return scores if self.sharpness is None else softmax(self.sharpness * scores, axis=1)

        return self.weights * by_blocks(of_block, table.shape[0], float)


@stored("ensemble")
@dataclass(eq=False)
class Ensemble:
    width: int
    graph_votes: list[GraphVote]
    model_votes: list[ModelVote]
    # Stored formats 1 and 2 hold mixtures: sums of distributions, which are raised to this power.
    exponent: float | None = None

    def on_new_rows(self, table: Table, placed: dict[Placement, Placed]) -> np.ndarray:
        total = np.zeros((table.shape[0], self.width))
        for vote in self.graph_votes:
            total += placed[vote.placement].shares @ vote.votes
        for one in self.model_votes:
            total[:, one.columns] += one.on(table)
        return total if self.exponent is None else self.exponent * np.log(total + 1e-100)


class Voter(Protocol):
    def vote(self, total: "ScoreSum", weights: np.ndarray) -> None: ...


@dataclass(eq=False)
class Unspread:
    """Values on a graph's groups and on some rows, which are still to take two steps."""

    on_groups: np.ndarray
    on_rows: list[tuple[np.ndarray, np.ndarray]]

    def spread(self, basis: Basis) -> np.ndarray:
        on_groups, groups = self.on_groups.astype("f4"), basis.spectrum.groups
        values = by_blocks(lambda part: on_groups.take(groups[part], axis=0), len(groups))
        for rows, on_rows in self.on_rows:
            values[rows] += on_rows
        return basis.smoothed(values, 2)


class ScoreSum:
    """The pass over all rows. Candidates hand in their parts, and share what work they can.

    Their scores come from the labels of the rows `labelled`.
    """

    def __init__(self, n_rows: int, problem: Problem) -> None:
        self.shape, self.labelled = (n_rows, problem.width), (problem.whole or problem).rows
        self.rounding = _ROUNDING_OF_CLASSES if problem.has_classes else _ROUNDING_OF_NUMBERS
        self._weights: dict[Voter, np.ndarray] = {}
        self._unspread: dict[Basis, Unspread] = {}
        self._graph_votes: dict[Placement, np.ndarray] = {}
        self._model_votes: dict[Callable[[slice], Table], list[ModelVote]] = {}

    def add_weights(self, kernel: Voter, weights: np.ndarray) -> None:
        """A kernel is applied once, to the sum of its candidates' weights."""
        self._weights[kernel] = self._weights.get(kernel, 0) + weights

    def to_spread(self, basis: Basis) -> Unspread:
        """A graph's kernels add to this, and so share its two steps."""
        shape = len(basis.spectrum.is_joined), self.shape[1]
        return self._unspread.setdefault(basis, Unspread(np.zeros(shape), []))

    def add_scores(
        self, placement: Placement, scores: Callable[[slice], np.ndarray], weights: np.ndarray
    ) -> None:
        """`scores` of each block of rows, which new rows are to take from their neighbours."""
        if placement not in self._graph_votes:
            self._graph_votes[placement] = np.zeros(self.shape, "f4")
        votes, factors = self._graph_votes[placement], weights.astype("f4")

        def add(part: slice) -> None:
            votes[part] += factors * scores(part)

        each_block(add, len(votes))

    def add_model(self, vote: ModelVote, points: Callable[[slice], Table]) -> None:
        """A model, and what gives the fitted rows' points. Its models share each block of those."""
        self._model_votes.setdefault(points, []).append(vote)

    def _add_spread(self, basis: Basis) -> None:
        scores = self._unspread.pop(basis).spread(basis)
        # A graph has nothing to say of the rows that it joins to no label.
        scores[~reached_from(basis.graph.components, self.labelled)] = 0
        self.add_scores(basis.placement, scores.__getitem__, np.ones(1))

    def _of_block(self, part: slice) -> np.ndarray:
        total = np.zeros((part.stop - part.start, self.shape[1]), "f4")
        for votes in self._graph_votes.values():
            total += votes[part]
        for points, models in self._model_votes.items():
            rows = points(part)
            for one in models:
                total += one.weights.astype("f4") * one.model.scores(rows)
        return total

    def finished(self) -> tuple[np.ndarray, Ensemble]:
        """The scores of all rows, in float32, and what gives those of new ones."""
        while self._weights:
            kernel, weights = self._weights.popitem()
            kernel.vote(self, weights)
        for basis in list(self._unspread):
            self._add_spread(basis)
        graph_votes = [GraphVote(*item) for item in self._graph_votes.items()]
        model_votes = [one for models in self._model_votes.values() for one in models]
        ensemble = Ensemble(self.shape[1], graph_votes, model_votes)
        return by_blocks(self._of_block, self.shape[0]), ensemble
