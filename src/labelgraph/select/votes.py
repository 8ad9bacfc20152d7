"""The blend as a sum of terms, which give scores to new rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placed, Placement
from labelgraph.select.axes import by_blocks, coordinates
from labelgraph.select.models import Model
from labelgraph.select.straightening import Straightening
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
    straightening: Straightening | None
    model: Model
    columns: np.ndarray
    weights: np.ndarray
    # Only in a mixture: the scores are multiplied by it, and made a distribution.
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
