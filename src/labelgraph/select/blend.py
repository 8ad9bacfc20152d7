"""The candidates' weights, and held-out scores that had no say in those weights.

The blend's scores are a weighted sum of the candidates'. The weights minimise the squared error of
the held-out values or, for classes, of the held-out probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls

from labelgraph._core.blocks import by_blocks
from labelgraph._core.threads import chunks, parallel_map
from labelgraph.select.models import exponentiated
from labelgraph.select.problem import Problem

# Each blend that judges labels has then seen 95% of the others, and so is nearly the final one.
_FOLDS = 20
# Regularisation: a candidate's own squared error counts this many labels more, over its prior. That
# spreads the weight over candidates that the labels cannot tell apart. Tuned on 160 problems of 10
# to 400 labels.
_REGULARIZATION = 0.4
# The same for numbers. Tuned on thirteen tables of numbers.
_REGULARIZATION_FOR_NUMBERS = 0.5
# The same for tags, which a broader blend ranks better.
_REGULARIZATION_FOR_TAGS = 2
# A candidate with less weight is not worth a pass over the rows.
LEAST_WEIGHT = 0.03
# Newton's steps for a temperature.
_STEPS = 6
# The pull towards 1 that keeps a temperature above 0, in nats.
_PULL = 0.5
# Weights are fitted on at most so many scores of a candidate, which bounds their time.
_MOST_SCORES = 100_000
# But they are fitted on at least so many labels.
_LEAST_LABELS = 300
# Where nothing can be held out, the candidates with this share of the largest prior are blended.
_DEFAULT_SHARE = 0.3
# Rows sampled to measure a cut.
_CUT_ROWS = 50_000
# A cut below this is sampling noise.
_LEAST_CUT = 1e-3


@dataclass(eq=False)
class Blend:
    """The scores are the sum of `weights[k]` × those of candidate k. Its `shares` sum to 1."""

    weights: np.ndarray
    shares: np.ndarray
    held_out: np.ndarray
    # Each candidate's mean squared error.
    losses: np.ndarray


def spread_of(scores: np.ndarray) -> np.ndarray:
    """The typical spread of a row's scores, or 1 if they have none."""
    spread = np.sqrt(scores.var(axis=-1).mean(axis=-1))
    return np.where(spread > 1e-30, spread, 1)


def _least_squares(products: np.ndarray, regularization: np.ndarray, least: float) -> np.ndarray:
    """The shares w ≥ 0, of sum 1, that minimise wᵀ(products + regularization·diagonal)w."""
    own = products.diagonal()
    own = np.maximum(own, max(least, 1e-12 * own.max()) or 1)
    root = np.linalg.cholesky((products + np.diag((regularization + 1e-6) * own)) / own.min()).T
    # The loss is homogeneous, so asking only for a sum near 1 changes just the scale.
    matrix, target = np.vstack([root, np.ones(len(own))]), np.eye(len(own) + 1)[-1]
    shares = nnls(matrix, target, maxiter=100 * len(own))[0]
    shares[shares < min(LEAST_WEIGHT * shares.sum(), shares.max() / 4)] = 0
    return shares / shares.sum()


def _stacked(
    errors: np.ndarray, folds: list[np.ndarray], regularization: np.ndarray, least: float = 0
) -> np.ndarray:
    """The shares without each fold, and last those from all folds.

    For the regularization, no candidate's own error counts as less than the `least`.
    """
    parts = (errors[:, fold].reshape(len(errors), -1).astype(float) for fold in folds)
    products = np.array([part @ part.T for part in parts])
    kept = [np.delete(products, at, axis=0).sum(axis=0) for at in range(len(folds))]
    regularization = regularization / errors.shape[1]
    return np.array(
        [_least_squares(one, regularization, least) for one in [*kept, products.sum(axis=0)]]
    )


class TemperatureScaling:
    """For each of some sets of scores, the inverse temperature whose softmax fits the labels best.

    The labels are smoothed as if one more had been wrong, so that no error does not mean certainty.
    """

    def __init__(self, scores: np.ndarray, codes: np.ndarray, units: np.ndarray) -> None:
        """The `scores` are in float32. They are overwritten with the `errors` of their softmax."""
        self.errors, self._units, self._factors = scores, units, np.ones(len(units))
        self._slopes, self._curves = np.empty((2, *scores.shape[:2]), "f4")
        runs = chunks(len(scores), 1 + _MOST_SCORES // scores[0].size)
        for _ in parallel_map(partial(self._fit, codes), runs):
            pass
        self.factors = self._factors / units

    def _fit(self, codes: np.ndarray, sets: slice) -> None:
        # With the classes first, each sum over them is over whole rows of memory.
        scores = self.errors[sets] / self._units[sets, None, None].astype("f4")
        scores = np.ascontiguousarray(scores.transpose(2, 0, 1))
        scores -= scores.max(axis=0)
        count = len(codes)
        own = (count * scores[codes, :, np.arange(count)].T + scores.mean(axis=0)) / (count + 1)
        for step in range(_STEPS + 1):
            chances = self._factors[sets, None].astype("f4") * scores
            exponentiated(chances.reshape(len(chances), -1))
            chances /= chances.sum(axis=0)
            weighed = chances * scores
            mean = weighed.sum(axis=0)
            self._slopes[sets] = mean - own
            self._curves[sets] = np.einsum("ckl,ckl->kl", weighed, scores) - mean**2
            if step < _STEPS:
                self._factors[sets] = self._stepped(np.ones(count, bool), sets)
        self.errors[sets] = chances.transpose(1, 2, 0) - 1 / (count + 1) / len(scores)
        self.errors[sets, np.arange(count), codes] -= count / (count + 1)

    @property
    def losses(self) -> np.ndarray:
        """The Brier score of each set."""
        return np.einsum("klc,klc->k", self.errors, self.errors, dtype=float) / self.errors.shape[1]

    def _stepped(self, kept: np.ndarray, sets: slice = slice(None)) -> np.ndarray:
        factors = self._factors[sets]
        slope = self._slopes[sets] @ kept + _PULL * np.log(factors)
        curve = np.maximum(self._curves[sets] @ kept, 0) + _PULL / factors
        return np.clip(factors - slope / curve, factors / 3, factors * 2)

    def without(self, fold: np.ndarray) -> np.ndarray:
        """The factors without some labels, by one more of Newton's steps."""
        return self._stepped(~np.isin(np.arange(self._slopes.shape[1]), fold)) / self._units


def validation_folds(problem: Problem) -> tuple[np.ndarray, list[np.ndarray]]:
    """The labels that set the weights, and their folds, which count among those."""
    validation = problem.sample(max(_LEAST_LABELS, _MOST_SCORES // problem.width))
    folds = problem.take(validation).holdout.dealt(_FOLDS, np.random.default_rng(problem.seed))
    return validation, folds


def summed(
    scores: list[np.ndarray], weights: np.ndarray, validation: np.ndarray, folds: list
) -> np.ndarray:
    """The blend's scores: on each fold by its own weights, and elsewhere by the last ones."""
    chosen = np.full(len(scores[0]), len(folds))
    for at, fold in enumerate(folds):
        chosen[validation[fold]] = at
    weights, used = weights.astype("f4"), np.flatnonzero(weights.any(axis=(0, 2)))

    def of_block(part: slice) -> np.ndarray:
        return np.asarray(sum(weights[chosen[part], at] * scores[at][part] for at in used))

    return by_blocks(of_block, len(chosen))


def _calibrated(scores: list[np.ndarray], problem: Problem, at: np.ndarray) -> TemperatureScaling:
    judged = np.array([one[at] for one in scores], "f4")
    return TemperatureScaling(judged, problem.strata[at], np.array([*map(spread_of, judged)]))


def losses_of_classes(scores: list[np.ndarray], problem: Problem) -> np.ndarray:
    """Each candidate's loss on each label. Their means are the `losses` of `of_classes`."""
    errors = _calibrated(scores, problem, validation_folds(problem)[0]).errors
    return np.einsum("klc,klc->kl", errors, errors, dtype=float)


def of_classes(scores: list[np.ndarray], priors: np.ndarray, problem: Problem) -> Blend:
    validation, folds = validation_folds(problem)
    each, codes = _calibrated(scores, problem, validation), problem.strata[validation]
    # Among candidates that miss no label, the boldest is not the best. Each might have missed one.
    shares = _stacked(each.errors, folds, _REGULARIZATION / priors, least=1)
    weights = (shares * [*map(each.without, folds), each.factors])[:, :, None]
    held_out = summed(scores, weights, validation, folds)
    # Averaging calibrated scores makes them underconfident, so fit a temperature afterwards.
    (factor,) = TemperatureScaling(
        held_out[None, validation].astype("f4"), codes, np.ones(1)
    ).factors
    held_out *= factor
    return Blend(factor * weights[-1], shares[-1], held_out, each.losses)


def by_smoothness(
    held_out: list[np.ndarray],
    priors: np.ndarray,
    scores_of: Callable[[int], np.ndarray],
    steps: sp.csr_array,
) -> Blend:
    """For classes whose only label cannot be predicted without it, so that no loss is known.

    The likeliest candidates are blended, each by how seldom its `scores_of` all rows part the
    neighbours of a walk with these `steps`.
    """
    shares, units = np.zeros((2, len(priors)))
    for at in np.flatnonzero(priors >= _DEFAULT_SHARE * priors.max()).tolist():
        scores = scores_of(at)
        shares[at] = priors[at] / cut_of(steps, scores.argmax(axis=1))
        units[at] = 1 / spread_of(scores)
    shares /= shares.sum()
    weights, losses = shares * units, np.full(len(shares), np.nan)
    return Blend(weights[:, None], shares, np.tensordot(weights, held_out, 1), losses)


def cut_of(steps: sp.csr_array, classes: np.ndarray) -> float:
    """The chance that a step changes the class, over what it would be between random rows."""
    rows = np.arange(0, len(classes), 1 + len(classes) // _CUT_ROWS)
    some = steps[rows].tocoo()
    changes = some.data @ (classes[rows[some.row]] != classes[some.col]) / len(rows)
    by_chance = 1 - np.sum((np.bincount(classes) / len(classes)) ** 2)
    return float((changes + _LEAST_CUT) / (by_chance + _LEAST_CUT))


def of_numbers(
    scores: list[np.ndarray], priors: np.ndarray, problem: Problem, are_alike: bool
) -> Blend:
    """Columns that `are_alike`, such as tags, share their weights. Others do if that is better."""
    validation, folds = validation_folds(problem)
    errors = np.array([one[validation] for one in scores]) - problem.values[validation]
    regularization = (
        _REGULARIZATION_FOR_TAGS if are_alike else _REGULARIZATION_FOR_NUMBERS
    ) / priors
    options = [_stacked(errors, folds, regularization)[:, :, None]]
    if problem.width > 1 and not are_alike:
        apart = [_stacked(errors[..., [at]], folds, regularization) for at in range(problem.width)]
        options.append(np.stack(apart, axis=2))
    losses = np.mean(errors**2, axis=(1, 2))
    blends = [
        Blend(one[-1], one[-1].mean(axis=1), summed(scores, one, validation, folds), losses)
        for one in options
    ]
    # In logarithms, so that halving an error counts the same in an easy column as in a hard one.
    return min(
        blends,
        key=lambda one: np.log(((one.held_out - problem.values) ** 2).sum(axis=0) + 1e-12).sum(),
    )
