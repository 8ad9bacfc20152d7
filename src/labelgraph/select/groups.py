"""Weighs a table's groups of columns. Each has a blend of its own, and their scores are added.

Scores are logarithms of chances, or standardised values. Their weights need not sum to 1, so the
evidence of two telling groups adds up. Held-out labels set the weights, under a Gaussian prior.
"""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.optimize import nnls
from scipy.special import log_softmax, softmax

from labelgraph.select import engine
from labelgraph.select.blend import LEAST_WEIGHT, cut_of, summed, validation_folds
from labelgraph.select.engine import Outcome
from labelgraph.select.problem import Problem
from labelgraph.select.views import Views
from labelgraph.storage.checkpoint import within

# Each figure was tuned on five sets of texts, on other rows than the docs report.

# The prior's mean for a group that is likely to be idle. Below 0, it must earn any weight.
_DOUBTED_WEIGHT = -0.5
# A group tells something if it beats guessing by so many nats. Idle ones did one time in twenty.
_LEAST_EVIDENCE = 3
# The prior's precision for each weight.
_PRECISION = 2
# That for the difference between a text's words and its meaning, which a few labels misjudge.
_TIE = 14
# Newton's steps.
_STEPS = 8


def run(
    groups: list[Views], problem: Problem, are_alike: bool = False
) -> tuple[Outcome, list[Outcome]]:
    """The outcome of all the groups, and each one's part in it."""
    if len(groups) == 1:
        outcome = engine.run(groups[0], problem, are_alike)
        return outcome, [outcome]
    outcomes = []
    for number, views in enumerate(groups):
        with within(f"group-{number}"):
            outcomes.append(engine.run(views, problem, are_alike))
    judges = reduce(np.intersect1d, (one.validation for one in outcomes))
    held_out = [one.held_out for one in outcomes]
    spreads = np.array([_spread(one.scores, problem.has_classes) for one in outcomes])
    if len(judges) and problem.holdout.can_judge:
        some, folds = validation_folds(problem.take(judges))
        judged, validation = problem.take(judges[some]), judges[some]
        scores = np.array([one[validation] for one in held_out])
        mean, precision = _prior(groups, _evidence(scores, judged) > _LEAST_EVIDENCE)
        tried = _fitted(scores, judged, folds, mean, precision)
    else:
        mean = _prior(groups, np.ones(len(groups), bool))[0]
        tried, validation, folds = np.maximum(mean, 0)[None], judges[:0], []
        if any(is_described := [one.descriptions is not None for one in groups]):
            # The other groups could only learn what the described one has guessed.
            tried = np.array([is_described], float)
        elif problem.has_classes:
            # With no loss to go by, a group counts by how seldom it parts the first's neighbours.
            steps = groups[0].fixed[0].bases[0].steps
            tried /= [cut_of(steps, one.scores.argmax(axis=1)) for one in outcomes]
            tried /= tried.sum()
    weights = np.array([_pruned(one, spreads, mean) for one in tried])
    shares = weights[-1] * spreads / (weights[-1] @ spreads)
    parts = [_scaled(*each) for each in zip(outcomes, weights[-1], shares, strict=True)]
    whole = replace(
        parts[shares.argmax()],
        scores=sum(one.scores for one in parts),
        held_out=summed(held_out, weights[:, :, None], validation, folds).astype(float),
        validation=judges,
    )
    return whole, parts


def _spread(scores: np.ndarray, are_classes: bool) -> float:
    """How far the scores move from row to row. Their mean only repeats the classes' sizes."""
    centered = scores - scores.mean(axis=1, keepdims=True) if are_classes else scores
    return float(np.sqrt(centered.var(axis=0).mean())) + 1e-12


def _evidence(scores: np.ndarray, problem: Problem) -> np.ndarray:
    """The log-likelihood of each group's held-out scores, less that of guessing."""
    if not problem.has_classes:
        errors = np.mean((scores - problem.values) ** 2, axis=(1, 2))
        return -len(problem) / 2 * np.log(errors + 1e-12)
    own = log_softmax(scores, axis=2)[:, np.arange(len(problem)), problem.strata]
    return (own - np.log(problem.values.mean(axis=0)[problem.strata])).sum(axis=1)


def _prior(groups: list[Views], tells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the precision of the weights. Groups that read the same columns share a 1.

    Beside a group that `tells` something, one that does not is doubted. So are the plain columns:
    they are often idle, and with a few labels they seem to tell by chance.
    """
    encodings: list = [one.encoding for one in groups]
    is_same = np.array([[one.order == other.order for one in encodings] for other in encodings])
    is_plain, tells = np.array([one.is_weighed for one in encodings]), is_same @ tells
    is_doubted = (~tells & tells.any()) | (is_plain & tells[~is_plain].any())
    counts = is_same.sum(axis=1)
    mean = np.where(is_doubted, _DOUBTED_WEIGHT, 1 / counts)
    return mean, np.diag(_PRECISION + _TIE * counts) - _TIE * is_same


def _fitted(
    scores: np.ndarray,
    problem: Problem,
    folds: list[np.ndarray],
    mean: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """The likeliest weights without each fold, by one step from the last, which have all labels."""
    values, are_classes = problem.values, problem.has_classes
    count, width = values.shape
    if are_classes:
        # As if one more label had been wrong, so that no error does not mean certainty.
        values = (count * values + 1 / width) / (count + 1)
    else:
        noise = np.sqrt(np.mean((scores - values) ** 2, axis=1).min(axis=0)) + 1e-6
        scores, values = scores / noise, values / noise

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each label's gradient and Hessian of the negative log-likelihood."""
        predicted, roots = np.tensordot(weights, scores, 1), scores
        if are_classes:
            predicted = softmax(predicted, axis=1)
            roots = (scores - (scores * predicted).sum(axis=2, keepdims=True)) * np.sqrt(predicted)
        gradients = np.einsum("glc,lc->lg", scores, predicted - values)
        return gradients, np.einsum("glc,hlc->lgh", roots, roots)

    def stepped(weights: np.ndarray, gradients: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        curve = hessians.sum(axis=0)
        root = np.linalg.cholesky(curve + precision)
        target = curve @ weights - gradients.sum(axis=0) + precision @ mean
        return nnls(root.T, np.linalg.solve(root, target))[0]

    def loss(weights: np.ndarray) -> float:
        logs = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        return (weights - mean) @ precision @ (weights - mean) / 2 - np.sum(values * logs)

    weights = np.maximum(mean, 0)
    for _ in range(_STEPS if are_classes else 1):
        step, before = stepped(weights, *derivatives(weights)) - weights, loss(weights)
        # Among many classes the curvature changes so fast that a whole step may overshoot.
        while are_classes and loss(weights + step) > before:
            step /= 2
        weights = weights + step
    terms = derivatives(weights)
    without = (stepped(weights, *(np.delete(one, fold, axis=0) for one in terms)) for fold in folds)
    return np.array([*without, weights])


def _pruned(weights: np.ndarray, spreads: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Without the groups that hardly count. One that is left alone is just as it would be alone."""
    weights = weights if weights.any() else np.maximum(mean, 0)
    is_kept = weights * spreads >= LEAST_WEIGHT * (weights * spreads).max()
    return weights * is_kept if is_kept.sum() > 1 else 1.0 * is_kept


def _scaled(outcome: Outcome, weight: float, share: float) -> Outcome:
    """The weights of its `candidates` then sum to its `share`."""
    ensemble, factor = outcome.ensemble, np.float32(weight)
    graph_votes = [replace(one, votes=factor * one.votes) for one in ensemble.graph_votes]
    model_votes = [replace(one, weights=weight * one.weights) for one in ensemble.model_votes]
    if not weight:
        graph_votes, model_votes = [], []
    return replace(
        outcome,
        scores=factor * outcome.scores,
        ensemble=replace(ensemble, graph_votes=graph_votes, model_votes=model_votes),
        candidates=outcome.candidates.assign(weight=share * outcome.candidates["weight"]),
    )
