"""What a method hands back, and what `leave_one_out` gives the user."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from labelgraph._core.labels import Labels


@dataclass(eq=False)
class Solution:
    scores: np.ndarray
    n_iter: int
    residual: float
    # Non-negative rows in the proportions of the scores, where those are too faint to hold them.
    evidence: np.ndarray | None = None
    importance: np.ndarray | None = None
    # The method's own set-up, for its folds to reuse.
    system: Any = None


@dataclass(eq=False)
class Folds:
    """Row t of `scores` and of `masses` is from the fit without label t."""

    scores: np.ndarray
    masses: np.ndarray | None  # column sums over the fold's unlabelled rows, for CMN
    mean: np.ndarray  # non-negative, in the proportions of the mean over folds
    exact: bool
    doubtful: np.ndarray | None = None  # folds that only a refit gets right


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Each label as predicted without it, on the fitted graph.

    Attributes
    ----------
    indices : ndarray of shape (n_labels,)
        The labelled rows, ascending.
    scores : ndarray of shape (n_labels, n_classes)
        The method's raw held-out scores.
    predictions : ndarray of shape (n_labels,)
    accuracy : float
        Optimistic if the graph was learned from these same labels.
    stability : float
        1 - the mean entropy, over unlabelled rows, of the folds' mean scores, in units of log c.
    exact : bool
        False if the folds were estimated by groups.
    """

    indices: np.ndarray
    scores: np.ndarray
    predictions: np.ndarray
    accuracy: float
    stability: float
    exact: bool

    @classmethod
    def of(
        cls, labels: Labels, scores: np.ndarray, codes: np.ndarray, stability: float, exact: bool
    ) -> "LeaveOneOut":
        accuracy = float(np.mean(codes == labels.given))
        return cls(labels.indices.copy(), scores, labels.classes[codes], accuracy, stability, exact)


def stability(distributions: np.ndarray) -> float:
    if len(distributions) == 0:
        return 1.0
    entropy = entr(distributions).sum() / len(distributions)
    return float(np.clip(1 - entropy / np.log(distributions.shape[1]), 0, 1))
