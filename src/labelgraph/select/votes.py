"""The blend as a sum of terms, which gives the scores of the fitted rows and of new ones."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placed, Placement
from labelgraph.linalg.walk import reached_from
from labelgraph.select.axes import by_blocks, coordinates
from labelgraph.select.basis import Basis
from labelgraph.select.models import Model, Uncompress
from labelgraph.storage.records import stored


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
    def vote(self, total: "ScoreSum", coefficients: np.ndarray) -> None: ...


class ScoreSum:
    """The one pass over all rows. Candidates hand in their parts, and share what work they can.

    Their scores come from the labels of the rows `labelled`.
    """

    def __init__(self, n_rows: int, width: int, labelled: np.ndarray) -> None:
        self.shape, self.labelled = (n_rows, width), labelled
        self._coefficients: dict[Voter, np.ndarray] = {}
        self._unspread: dict[Basis, list] = {}
        self._graph_votes: dict[Placement, np.ndarray] = {}
        self._model_votes: list[ModelVote] = []
        self._by_models: np.ndarray | None = None

    def add_coefficients(self, kernel: Voter, coefficients: np.ndarray) -> None:
        """A kernel is applied once, to the sum of its candidates' coefficients."""
        self._coefficients[kernel] = self._coefficients.get(kernel, 0) + coefficients

    def add_to_spread(
        self, basis: Basis, on_groups: np.ndarray, rows: np.ndarray, on_rows: np.ndarray
    ) -> None:
        """Values that are still to take two steps of the walk. A graph's members share those."""
        self._unspread.setdefault(basis, []).append((on_groups, rows, on_rows))

    def add_scores(self, placement: Placement, scores: np.ndarray) -> None:
        """Scores of all rows, which new rows are to take from their neighbours. They are kept."""
        if self._graph_votes.setdefault(placement, scores) is not scores:
            self._graph_votes[placement] += scores

    def add_model(self, vote: ModelVote, scores: np.ndarray) -> None:
        """A model for new rows, and its scores on the fitted ones, which are kept."""
        self._model_votes.append(vote)
        if self._by_models is None:
            self._by_models = scores
        else:
            self._by_models += scores

    def finished(self) -> tuple[np.ndarray, Ensemble]:
        """The scores of all rows, in float32, and what gives those of new ones."""
        for kernel, coefficients in self._coefficients.items():
            kernel.vote(self, coefficients)
        for basis, parts in self._unspread.items():
            values = np.sum([part[0] for part in parts], axis=0).astype("f4")[basis.spectrum.groups]
            for _, rows, on_rows in parts:
                values[rows] += on_rows
            scores = basis.smoothed(values, 2)
            # A graph has nothing to say of the rows that it joins to no label.
            scores[~reached_from(basis.graph.components, self.labelled)] = 0
            self.add_scores(basis.placement, scores)
        total = np.zeros(self.shape, "f4") if self._by_models is None else self._by_models
        for votes in self._graph_votes.values():
            total += votes
        graph_votes = [GraphVote(*item) for item in self._graph_votes.items()]
        return total, Ensemble(self.shape[1], graph_votes, self._model_votes)
