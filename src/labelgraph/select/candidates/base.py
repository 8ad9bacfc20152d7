"""What a candidate is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelgraph._core.validation import Table
from labelgraph.select.models import Model
from labelgraph.select.points import Points
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally

# The view of the candidates that use no graph, and no unlabelled row.
LABELS_ONLY = "labels only"


class Name(NamedTuple):
    """How `candidates_` shows a candidate."""

    features: str
    n_neighbors: int
    method: str


@dataclass(eq=False)
class Candidate:
    name: Name
    # The share of the blend that it is expected to earn before any label has judged it. These were
    # set on other draws of labels than the docs report, over tables, text, cells and networks.
    prior: float
    # Each label's scores from a fit without it, or without those that are held out with it.
    held_out: np.ndarray
    # Adds its scores on all rows to a tally, with a weight for each column.
    vote: Callable[[Tally, np.ndarray], None]
    # Whether it has nothing to say of a row that its graph joins to no label.
    needs_a_path: bool = False

    def __post_init__(self) -> None:
        self.held_out = self.held_out.astype(np.float32)


def refitted(
    method: str,
    prior: float,
    train: Callable[[Table, np.ndarray, int], Model],
    points: Points,
    problem: Problem,
) -> Candidate:
    """A model of the classes with no closed form for its folds: `train(rows, codes, width)`."""
    rows = points.at(problem.rows)

    def fit(kept: np.ndarray | slice) -> Model:
        return train(rows[kept], problem.strata[kept], problem.width)

    def vote(tally: Tally, weights: np.ndarray) -> None:
        points.vote(fit(slice(None)), tally, weights)

    held_out = problem.by_refits(lambda kept, fold: fit(kept).scores(rows[fold]))
    return Candidate(Name(LABELS_ONLY, 0, method), prior, held_out, vote)
