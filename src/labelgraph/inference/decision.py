"""Decision rules: from a method's scores to each row's distribution over the classes."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import in_order_of_names
from labelgraph._core.labels import Labels
from labelgraph._core.parameters import positive_vector
from labelgraph.inference.method import Method, Solution, Task
from labelgraph.linalg.walk import reached_from
from labelgraph.storage.records import stored

RULES = ("auto", "argmax", "cmn")
# A class with less mass than this cannot be scaled up without overflow.
_LEAST_MASS = 1e-250
# A warning needs labels that random rows would give less often than this, in classes that get this
# many times their share of the labels, and together this share of the rows.
_NEVER, _INFLATED, _NOTABLE_SHARE = 0.002, 2.5, 0.05


def normalized(evidence: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Scale non-negative rows, in place, to sum to 1. A zero row becomes `fallback`."""
    totals = evidence @ np.ones((evidence.shape[1], 1))
    evidence /= np.where(totals > 0, totals, 1)
    empty = totals[:, 0] <= 0
    evidence[empty] = np.broadcast_to(fallback, evidence.shape)[empty]
    return evidence


class Evidence(NamedTuple):
    """Non-negative rows, those of them that a label reached, and each class's unlabelled mass."""

    rows: np.ndarray
    reached: np.ndarray
    masses: np.ndarray
    follows_scores: bool

    @classmethod
    def of(cls, method: Method, task: Task, solution: Solution) -> "Evidence":
        weights, unknown = method.nonnegative(solution.scores), task.targets.unknown
        stand_in = method.evidence(task, solution)
        rows = weights if stand_in is None else stand_in
        reached = reached_from(task.graph.components, task.targets.rows)
        reached &= (rows @ np.ones(rows.shape[1]) > 0) | ~unknown
        return cls(rows, reached, (reached & unknown) @ weights, stand_in is None)


@stored("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """One of `RULES`, and the classes' shares if the user knows them.

    In its methods `counts` are the labels in each class, for one fit or for one fold in each row.
    """

    rule: str
    prior: np.ndarray | None = None

    @property
    def uses_masses(self) -> bool:
        return self.rule != "argmax"

    def factors(self, masses: Any, counts: np.ndarray) -> np.ndarray:
        """What each class's scores are multiplied by, so that its mass comes to its share."""
        if not self.uses_masses:
            return (counts > 0).astype(float)
        # On a large graph the scores are nearly flat, and the shares then decide alone. Shares
        # from a few random labels are too noisy for that, so "auto" takes them to be equal.
        shares = self.prior if self.prior is not None else counts + 1 if self.rule == "cmn" else 1
        present = (masses > _LEAST_MASS) & (counts > 0)
        return np.where(present, shares / np.where(present, masses, 1), counts > 0)

    def fallback(self, counts: np.ndarray) -> np.ndarray:
        """The distribution of a row that no label reaches."""
        shares = counts if self.prior is None else self.prior * (counts > 0)
        return shares / shares.sum(axis=-1, keepdims=True)

    def distributions(self, evidence: Evidence, counts: np.ndarray) -> np.ndarray:
        weighted = evidence.rows * self.factors(evidence.masses, counts)
        weighted[~evidence.reached] = 0
        return normalized(weighted, self.fallback(counts))


def warn_if_unequal(labels: Labels, predicted: np.ndarray) -> None:
    """Equal masses inflate a rare class. Say so where the labels plainly contradict the result."""
    if len(predicted) == 0 or labels.holdout.is_even:
        return
    shares = np.bincount(predicted, minlength=len(labels.classes)) / len(predicted)
    # The chance of so few labels in each class, if the predictions were right.
    chances = bdtr(labels.counts, len(labels.indices), shares)
    inflated = (chances < _NEVER / len(shares)) & (shares > _INFLATED * labels.frequencies)
    if shares[inflated].sum() > _NOTABLE_SHARE:
        at = np.argmax(shares * inflated)
        warnings.warn(
            f"Class {labels.classes.tolist()[at]!r} has {labels.frequencies[at]:.1%} of the labels "
            f"but {shares[at]:.0%} of the predictions, since decision='auto' favours classes of "
            "equal size. If it is rare, give class_prior, or set decision='cmn'.",
            stacklevel=7,
        )


def read_prior(prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """A user's `class_prior` in the order of `classes`."""
    if prior is None:
        return None
    names = classes.tolist()
    prior = in_order_of_names(prior, names, "class_prior")
    if np.shape(prior) != (len(names),):
        raise InputError(f"class_prior must have {len(names)} values, one for each class.")
    return positive_vector("class_prior", prior, len(names), "class")
