"""What every kind of candidate offers."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from labelgraph.auto.arena import Site
from labelgraph.auto.ensemble import GraphVote, ModelVote
from labelgraph.graph.placement import Placement

# A method with no closed form for its folds is refitted this often, not once for each label.
REFITS = 10
# The scores of all rows, with the solver's steps and residual.
Solved = tuple[np.ndarray, int, float]


class Key(NamedTuple):
    site: Site
    method: str


class Fitted(NamedTuple):
    """A candidate's part in the blend, and how its solver fared."""

    vote: GraphVote | ModelVote
    n_iter: int = 1
    residual: float = 0.0


class Candidate(Protocol):
    @property
    def key(self) -> Key: ...

    @property
    def cost(self) -> float:
        """The work of `held_out`, in rows × columns of a linear solve, or as much time."""

    def held_out(self) -> np.ndarray:
        """Each label's scores from a fit without it, or without its fold of `Labels.holdout`."""

    def fit(self, factor: float, weight: float) -> Fitted:
        """Fit on all labels, to vote with `weight` × softmax(`factor` × scores)."""


def voting(placement: Placement, solved: Solved, factor: float, weight: float) -> Fitted:
    scores, n_iter, residual = solved
    votes = weight * softmax(factor * scores, axis=1)
    # A method abstains on the rows that its graph does not join to a label.
    votes[~scores.any(axis=1)] = 0
    return Fitted(GraphVote(placement, votes), n_iter, residual)
