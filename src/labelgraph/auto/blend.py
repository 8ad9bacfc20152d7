"""Calibrates candidates on their held-out scores, blends them, and judges that whole choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from labelgraph._core.labels import Labels
from labelgraph._core.threads import chunks

# The inverse temperatures to try, in units of the scores' spread: from nearly uniform to nearly
# certain, in steps of a quarter, which the loss can hardly tell apart.
_SHARPNESS = np.geomspace(0.1, 12, 22)
# An average of calibrated distributions is too timid, so the blend is raised to one of these.
_EXPONENTS = np.geomspace(0.5, 3, 19)
# How many units of Brier loss it takes to move a nat of weight away from the prior.
_CAUTION = 0.5
# A candidate with less weight is not worth running on all rows.
_LEAST_WEIGHT = 0.02
# Each blend that judges labels has then seen 95% of the others, and so is nearly the final one.
_FOLDS = 20
# With many classes, a row's largest scores are kept singly, and the rest in as many runs.
_SINGLE_SCORES = 16
# Errors (candidates × labels × classes) to hold at a time: 32 MB.
_BLOCK_VALUES = 2**22


def unit_of(scores: np.ndarray) -> float:
    """The typical spread of a row's scores."""
    return float(np.sqrt(scores.var(axis=1).mean())) or 1.0


def sharpened(distributions: np.ndarray, exponent: float) -> np.ndarray:
    powers = distributions**exponent
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def _smoothed(n_labels: int, n_classes: int) -> tuple[float, float]:
    """The target of a label's own class, and of each other one.

    It is as if one more label had been wrong, so that a lack of errors does not mean certainty.
    """
    other = 1 / (n_classes * (n_labels + 1))
    return n_labels / (n_labels + 1) + other, other


def brier_losses(scores: np.ndarray, given: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each label's Brier loss under softmax(factor × scores), in a row for each factor.

    Low scores only matter through their sum, so with many classes each run of them is replaced by
    its mean. The cost of a factor then does not grow with the number of classes.
    """
    n_labels, n_classes = scores.shape
    scores = scores - scores.max(axis=1, keepdims=True)
    own, sizes = scores[np.arange(n_labels), given], np.ones(n_classes)
    if n_classes > 2 * _SINGLE_SCORES:
        runs = np.geomspace(_SINGLE_SCORES, n_classes, _SINGLE_SCORES + 1).round().astype(int)
        bounds = np.union1d(np.arange(_SINGLE_SCORES), runs)
        sizes = np.diff(bounds).astype(float)
        scores = np.add.reduceat(np.sort(scores, axis=1)[:, ::-1], bounds[:-1], axis=1) / sizes
    right, other = _smoothed(n_labels, n_classes)
    constant = right**2 + (n_classes - 1) * other**2 - 2 * other
    losses = np.empty((len(factors), n_labels))
    for row, factor in zip(losses, factors, strict=True):
        odds = np.exp(factor * scores)
        total = odds @ sizes
        row[:] = odds**2 @ sizes / total**2 - 2 * (right - other) * np.exp(factor * own) / total
    return losses + constant


@dataclass(eq=False)
class Calibration:
    """One candidate's held-out scores, with each label's loss at each of some temperatures."""

    scores: np.ndarray
    factors: np.ndarray
    losses: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, given: np.ndarray) -> "Calibration":
        factors = _SHARPNESS / unit_of(scores)
        return cls(scores, factors, brier_losses(scores, given, factors))

    @property
    def best_losses(self) -> np.ndarray:
        """Each label's loss at the temperature that suits all labels best."""
        return self.losses[self.losses.sum(axis=1).argmin()]

    @property
    def loss(self) -> float:
        # Rounded, so that rounding errors never decide between equal candidates.
        return round(float(self.best_losses.mean()), 9)


@dataclass(eq=False)
class Blend:
    """Σ_k weights_k · softmax(factors_k · scores_k), raised to `exponent` and normalised."""

    factors: np.ndarray
    weights: np.ndarray
    exponent: float = 1.0

    def mix(
        self, scores: Sequence[np.ndarray], rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        total = np.zeros_like(scores[0][rows])
        for one, factor, weight in zip(scores, self.factors, self.weights, strict=True):
            if weight:
                total += weight * softmax(factor * one[rows], axis=1)
        return total


class Scoreboard:
    """Some candidates on the same labels. Each family of them starts with an equal weight."""

    def __init__(
        self,
        candidates: Sequence[Calibration],
        labels: Labels,
        families: Sequence[str],
        caution: float = _CAUTION,
    ) -> None:
        self.candidates, self.labels, self.caution = candidates, labels, caution
        self.scores = [one.scores for one in candidates]
        _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
        self.log_prior = -np.log(sizes[family] * len(sizes))

    def blend(self) -> Blend:
        return self._blends([np.arange(len(self.labels.given))], [np.ones(1, bool)])[0]

    def judged_blend(self, seed: int) -> tuple[Blend, np.ndarray]:
        """The blend, and each label's distribution from a blend that was chosen without it."""
        folds = self.labels.folds(_FOLDS, np.random.default_rng(seed))
        *partial, blend = self._blends(folds, list(~np.eye(len(folds) + 1, len(folds), dtype=bool)))
        held_out = np.empty(self.scores[0].shape)
        for fold, without_it in zip(folds, partial, strict=True):
            held_out[fold] = without_it.mix(self.scores, fold)
        logs = np.log(np.maximum(held_out, 1e-100))
        losses = brier_losses(logs, self.labels.given, _EXPONENTS).sum(axis=1)
        blend.exponent = float(_EXPONENTS[np.argmin(losses + _CAUTION * np.log(_EXPONENTS) ** 2)])
        return blend, sharpened(held_out, blend.exponent)

    def _blends(self, folds: list[np.ndarray], selections: list[np.ndarray]) -> list[Blend]:
        """The best blend on each selection of folds.

        A blend's loss is a quadratic form in the products of the candidates' errors. Those add up
        over folds, so they are computed once for each fold and each temperature that is chosen.
        """
        by_fold = np.array(
            [[one.losses[:, fold].sum(axis=1) for one in self.candidates] for fold in folds]
        )
        chosen = np.array([by_fold[among].sum(axis=0).argmin(axis=1) for among in selections])
        codes, places = np.unique(
            chosen + len(_SHARPNESS) * np.arange(chosen.shape[1]), return_inverse=True
        )
        owners, steps = np.divmod(codes, len(_SHARPNESS))
        factors = np.array([one.factors for one in self.candidates])[owners, steps]
        products = np.array([self._error_products(owners, factors, fold) for fold in folds])
        sizes, blends = np.array([len(fold) for fold in folds]), []
        for among, used in zip(selections, places.reshape(chosen.shape), strict=True):
            gram = products[among].sum(axis=0)[np.ix_(used, used)]
            weights = _stack(gram, sizes[among].sum(), self.log_prior, self.caution)
            weights[weights < min(_LEAST_WEIGHT, weights.max() / 4)] = 0
            blends.append(Blend(factors[used], weights / weights.sum()))
        return blends

    def _error_products(
        self, owners: np.ndarray, factors: np.ndarray, fold: np.ndarray
    ) -> np.ndarray:
        n_labels, n_classes = self.scores[0].shape
        right, other = _smoothed(n_labels, n_classes)
        products = np.zeros((len(owners), len(owners)))
        for part in chunks(len(fold), max(1, _BLOCK_VALUES // (len(owners) * n_classes))):
            rows = fold[part]
            scores = np.array([self.scores[owner][rows] for owner in owners])
            errors = softmax(factors[:, None, None] * scores, axis=2) - other
            errors[:, np.arange(len(rows)), self.labels.given[rows]] -= right - other
            flat = errors.reshape(len(owners), -1)
            products += flat @ flat.T
        return products


def _stack(gram: np.ndarray, n_labels: int, log_prior: np.ndarray, caution: float) -> np.ndarray:
    """The weights of least Brier loss, held towards the prior by their divergence from it."""

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = logits - logits.max()
        logs -= np.log(np.exp(logs).sum())
        weights, surprise = np.exp(logs), caution * (logs - log_prior)
        slope = 2 * gram @ weights + surprise
        return weights @ (gram @ weights + surprise), weights * (slope - weights @ slope)

    start = log_prior - gram.diagonal() / max(10, n_labels / 10)
    return softmax(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x)
