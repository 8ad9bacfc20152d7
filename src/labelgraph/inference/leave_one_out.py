"""Leave-one-out for any method, in closed form where it has one, and what the user gets of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from labelgraph._core.progress import track
from labelgraph.inference.decision import Decision, Evidence, normalized
from labelgraph.inference.method import Folds, Method, Task
from labelgraph.labels.classes import Labels


def held_out(
    method: Method, task: Task, decision: Decision, caps: np.ndarray, exact: bool | None = None
) -> tuple[Folds, np.ndarray]:
    """The folds, and each label's distribution in its own fold."""
    rows, shape = task.targets.rows, task.targets.values.shape
    closed = method.folds(task, exact, decision.uses_masses)
    total = np.zeros((0 if closed else task.targets.n_rows, shape[1]))
    folds = closed or Folds(
        np.zeros(shape), np.zeros(shape), lambda: total, True, np.ones(len(rows), bool)
    )
    held = method.nonnegative(folds.scores).copy()
    doubtful = [] if folds.doubtful is None else np.flatnonzero(folds.doubtful).tolist()
    for t in track(doubtful, "leave-one-out by refitting"):
        fold = task.without(t)
        solution = method.solve(fold)
        evidence = Evidence.of(method, fold, solution)
        folds.scores[t], held[t] = solution.scores[rows[t]], evidence.rows[rows[t]]
        if folds.masses is not None:
            folds.masses[t] = evidence.masses
        if closed is None:
            total += method.nonnegative(solution.scores)
    return folds, decided(task, decision, held * caps, folds.masses)


def decided(
    task: Task, decision: Decision, evidence: np.ndarray, masses: np.ndarray | None
) -> np.ndarray:
    """Each label's distribution, from its own fold's evidence for it and that fold's masses."""
    targets = task.targets
    counts, component = targets.totals - targets.values, task.graph.components[targets.rows]
    # A label that is alone in its component is reached by no other.
    reached = np.bincount(component)[component, None] > 1
    weighted = evidence * reached * decision.factors(masses, counts)
    return normalized(weighted, decision.fallback(counts))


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
        The held-out predictions.
    accuracy : float
        The share that is right. It is optimistic if the graph was learned from these same labels.
    stability : float
        From 0 to 1: how clearly the unlabelled rows' scores favour one class, once they are
        averaged over the fits that each lack one label: 1 - their mean entropy / log(n_classes).
    exact : bool
        False if the result was estimated, by solving for batches of distant labels at once.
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
        accuracy = float(np.mean(codes == labels.given)) if len(codes) else np.nan
        return cls(labels.indices.copy(), scores, labels.classes[codes], accuracy, stability, exact)


def stability(distributions: np.ndarray) -> float:
    if len(distributions) == 0:
        return 1.0
    entropy = entr(distributions).sum() / len(distributions)
    return float(np.clip(1 - entropy / np.log(distributions.shape[1]), 0, 1))
