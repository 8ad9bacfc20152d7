"""The one pass over all rows. Candidates hand in their parts, and share whatever work they can."""

from typing import Protocol

import numpy as np

from labelgraph.graph.placement import Placement
from labelgraph.linalg.walk import reached_from
from labelgraph.select.basis import Basis
from labelgraph.select.votes import Ensemble, GraphVote, ModelVote


class Voter(Protocol):
    def vote(self, tally: "Tally", coefficients: np.ndarray) -> None: ...


class Tally:
    """The sum of some candidates' scores, from the labels of the rows `labelled`."""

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
