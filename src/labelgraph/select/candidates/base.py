"""What a candidate is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric
from labelgraph.select.models import Model
from labelgraph.select.problem import Problem
from labelgraph.select.view import View
from labelgraph.select.votes import ScoreSum


class Name(NamedTuple):
    """How `candidates_` shows a candidate."""

    features: str
    n_neighbors: int
    method: str


@dataclass(eq=False)
class Candidate:
    name: Name
    # Each label's scores from a fit without it, or without those that are held out with it.
    held_out: np.ndarray
    # Adds its scores on all rows to a sum, with a weight for each column.
    vote: Callable[[ScoreSum, np.ndarray], None]
    # Whether it has nothing to say of a row that its graph joins to no label.
    needs_a_path: bool = False
    # Its prior within its family. `catalog` multiplies in those of the family and the view.
    prior: float = 1
    family: str = ""
    # The metric that was learned for it, if any.
    learned: LearnedMetric | None = None

    def __post_init__(self) -> None:
        self.held_out = self.held_out.astype(np.float32, copy=False)


def refitted(
    method: str,
    train: Callable[[Table, np.ndarray, int], Model],
    view: View,
    problem: Problem,
) -> Candidate:
    """A model of the classes with no closed form for its folds: `train(rows, codes, width)`."""
    points = view.columns
    assert points is not None
    rows = points.at(problem.rows)

    def fit(kept: np.ndarray | slice) -> Model:
        return train(rows[kept], problem.strata[kept], problem.width)

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        points.vote(fit(slice(None)), total, weights)

    held_out = problem.by_refits(lambda kept, fold: fit(kept).scores(rows[fold]))
    return Candidate(Name(view.name, 0, method), held_out, vote)
