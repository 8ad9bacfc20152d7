"""Decision rules: from a method's scores to each row's distribution over the classes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from labelgraph._core.blocks import each_large_block, taken, weighted_sum
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import in_order_of_names
from labelgraph._core.parameters import positive_vector
from labelgraph.inference.method import Method, Solution, Task
from labelgraph.linalg.walk import reached_from
from labelgraph.storage.records import stored

RULES = ("auto", "argmax", "cmn")
# What "auto" is for a method whose own scores give the classes equal masses: only the cap.
CAP_ONLY = "cap"
# A class with less mass than this cannot be scaled up without overflow.
_LEAST_MASS = 1e-250
# Quantiles of the share that a class's count of labels suggests. A class that wins more rows than
# the first is brought down to the second. Tuned on Fashion-MNIST, digits, and classes of 1% and
# 10%: with the second alone, a chance lack of labels costs equal classes up to four points.
_INFLATED_QUANTILE, _CAP_QUANTILE = 0.99, 0.8
# An inflated class gets a shorter border as it shrinks. One this much longer cuts a cluster.
_CUTS_A_CLUSTER = 1.5
# Rows that one class gives up may push another past its cap. That settles in far fewer rounds.
_MOST_ROUNDS = 100
# A factor is lowered by this much beyond a tie, so that the tied rows leave its class.
_PAST_A_TIE = 1 - 1e-9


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
        totals = np.concatenate(
            each_large_block(lambda part: rows[part] @ np.ones(rows.shape[1]), rows)
        )
        reached &= (totals > 0) | ~unknown
        return cls(rows, reached, weighted_sum(reached & unknown, weights), stand_in is None)


@stored("decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """One of `RULES` or `CAP_ONLY`, and the classes' shares if the user knows them.

    In its methods `counts` are the labels in each class, for one fit or for one fold in each row.
    """

    rule: str
    prior: np.ndarray | None = None

    @property
    def uses_masses(self) -> bool:
        return self.rule not in ("argmax", CAP_ONLY)

    @property
    def has_caps(self) -> bool:
        return self.rule in ("auto", CAP_ONLY) and self.prior is None

    def factors(self, masses: Any, counts: np.ndarray) -> np.ndarray:
        """What each class's scores are multiplied by, so that its mass comes to its share."""
        if not self.uses_masses:
            return (counts > 0).astype(float)
        # On a large graph the scores are nearly flat, and the shares then decide alone. Shares
        # from a few random labels are too noisy for that, so "auto" takes them to be equal.
        shares = self.prior if self.prior is not None else counts + 1 if self.rule == "cmn" else 1
        present = (masses > _LEAST_MASS) & (counts > 0)
        return np.where(present, shares / np.where(present, masses, 1), counts > 0)

    def fitted_factors(self, evidence: Evidence, task: Task) -> np.ndarray:
        """The factors of a whole fit. Equal masses inflate a rare class, so they are capped."""
        counts = task.targets.totals
        factors = self.factors(evidence.masses, counts)
        if not self.has_caps:
            return factors
        # At the least factor a class wins only rows where its raw score is the larger. Scores that
        # have equal masses already go down to what "cmn" would give them.
        least = (
            factors[counts > 0].min() if self.uses_masses else (counts + 1) / (counts.mean() + 1)
        )
        rows = taken(evidence.rows, np.flatnonzero(evidence.reached & task.targets.unknown))
        floors = np.zeros(len(counts)) + least
        lowered = capped(rows, factors, floors, counts)
        if len(classes := np.flatnonzero(lowered < factors)) == 0:
            return factors
        # A class that fills a cluster of its own is not inflated, however few its labels.
        before, after = (_winners(evidence, one) for one in (factors, lowered))
        borders = [_borders(task, one, classes) for one in (before, after)]
        is_cut = borders[1] > _CUTS_A_CLUSTER * borders[0]
        is_robbed = np.isin(classes, before[(before != after) & _is_uncontested(task)])
        if len(whole := classes[is_cut | is_robbed]) == 0:
            return lowered
        floors[whole] = factors[whole]
        return capped(rows, factors, floors, counts)

    def fallback(self, counts: np.ndarray) -> np.ndarray:
        """The distribution of a row that no label reaches."""
        shares = counts if self.prior is None else self.prior * (counts > 0)
        return shares / shares.sum(axis=-1, keepdims=True)

    def distributions(self, evidence: Evidence, counts: np.ndarray, caps: Any = 1) -> np.ndarray:
        weighted = evidence.rows * (self.factors(evidence.masses, counts) * caps)
        weighted[~evidence.reached] = 0
        return normalized(weighted, self.fallback(counts))


def _likeliest(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    classes = np.empty(len(rows), np.intp)
    each_large_block(lambda part: (rows[part] * factors).argmax(axis=1, out=classes[part]), rows)
    return classes


def _winners(evidence: Evidence, factors: np.ndarray) -> np.ndarray:
    return np.where(evidence.reached, _likeliest(evidence.rows, factors), -1)


def _is_uncontested(task: Task) -> np.ndarray:
    """Marks the rows whose component has labels of just one class."""
    components, (labels, classes) = task.graph.components, task.targets.values.nonzero()
    homes = np.unique([components[task.targets.rows[labels]], classes], axis=1)[0]
    return np.bincount(homes, minlength=components.max() + 1)[components] == 1


def _borders(task: Task, winners: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each of some classes, how many walkers leave its rows in a step, of one on each."""
    inside = (winners[:, None] == classes).astype(float)
    return (inside * (1 - task.graph.step(inside))).sum(axis=0)


def capped(
    rows: np.ndarray, factors: np.ndarray, floors: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The factors, lowered where a class of few labels wins far more rows than those suggest."""
    total = counts.sum()
    is_few = (counts > 0) & (counts * np.count_nonzero(counts) < total)
    if not is_few.any():
        return factors
    inflated, most = (
        (len(rows) * np.where(is_few, betaincinv(counts + 1, total - counts, q), 1)).astype(int)
        for q in (_INFLATED_QUANTILE, _CAP_QUANTILE)
    )
    factors, allowed = factors.copy(), inflated
    winners = _likeliest(rows, factors)
    for _ in range(_MOST_ROUNDS):
        is_over = (np.bincount(winners, minlength=len(counts)) > allowed) & (factors > floors)
        allowed = np.where(is_over, most, allowed)
        if not is_over.any():
            break
        for one in np.flatnonzero(is_over):
            won = np.flatnonzero(winners == one)
            rivals = rows[won] * factors
            rivals[:, one] = 0
            # The factor below which the class loses each of its rows.
            ties = rivals.max(axis=1) / rows[won, one]
            at_the_cap = np.partition(ties, most[one])[most[one]] * _PAST_A_TIE
            factors[one] = max(floors[one], at_the_cap)
            lost = ties > factors[one]
            winners[won[lost]] = rivals[lost].argmax(axis=1)
    return factors


def read_prior(prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """A user's `class_prior` in the order of `classes`."""
    if prior is None:
        return None
    names = classes.tolist()
    prior = in_order_of_names(prior, names, "class_prior")
    if np.shape(prior) != (len(names),):
        raise InputError(
            f"class_prior must have {len(names)} values, one for each class. Give the shares in "
            "the sorted order of the classes, or as a dict from each class to its share."
        )
    return positive_vector("class_prior", prior, len(names), "class")
