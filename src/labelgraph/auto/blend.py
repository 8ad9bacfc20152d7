"""Calibrates candidates on their held-out scores, blends them, and judges that whole choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from labelgraph._core.labels import Labels

_SHARPNESS = np.geomspace(0.1, 12, 22)
_EXPONENTS = np.geomspace(0.5, 3, 19)
# How many units of Brier loss it takes to move a nat of weight away from the prior.
_CAUTION = 0.5
_LEAST_WEIGHT = 0.02
_FOLDS = 20


def _smoothed(targets: np.ndarray) -> np.ndarray:
    """As if one more label had been wrong, so that no errors do not mean certainty."""
    return (len(targets) * targets + 1 / targets.shape[1]) / (len(targets) + 1)


def unit_of(scores: np.ndarray) -> float:
    """The typical spread of a row's scores."""
    return float(np.sqrt(np.mean((scores - scores.mean(axis=1, keepdims=True)) ** 2))) or 1.0


def sharpened(distributions: np.ndarray, exponent: float) -> np.ndarray:
    powers = distributions**exponent
    return powers / powers.sum(axis=1, keepdims=True)


def _brier(distributions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return ((distributions - targets) ** 2).sum(axis=-1)


def _stack(distributions: np.ndarray, targets: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    """The weights of least Brier loss, held towards the prior by their divergence from it."""
    errors = (distributions - targets).reshape(len(distributions), -1)
    gram = errors @ errors.T

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits)
        weights, surprise = np.exp(logs), _CAUTION * (logs - log_prior)
        slope = 2 * gram @ weights + surprise
        return weights @ (gram @ weights + surprise), weights * (slope - weights @ slope)

    start = log_prior - gram.diagonal() / max(10, len(targets) / 10)
    return softmax(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-6).x)


@dataclass(eq=False)
class Blend:
    """Σ_k weights_k · softmax(factors_k · scores_k), raised to `exponent` and normalised."""

    factors: np.ndarray
    weights: np.ndarray
    exponent: float = 1.0

    def mix(self, scores: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(self.weights)
        parts = softmax(self.factors[used, None, None] * scores[used], axis=2)
        return np.tensordot(self.weights[used], parts, 1)


class Panel:
    """The held-out scores of some candidates on the same labels. Each family starts equal."""

    def __init__(self, scores: np.ndarray, labels: Labels, families: Sequence[str]) -> None:
        self.scores, self.labels, self.targets = scores, labels, _smoothed(labels.one_hot)
        self.grid = _SHARPNESS / np.array([unit_of(one) for one in scores])[:, None]
        self.losses = np.stack(
            [
                _brier(softmax(factors[:, None, None] * scores, axis=2), self.targets)
                for factors in self.grid.T
            ],
            axis=1,
        )
        _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
        self.log_prior = -np.log(sizes[family] * len(sizes))

    def lowest_losses(self) -> np.ndarray:
        return self.losses.mean(axis=2).min(axis=1)

    def blend(self, among: np.ndarray | slice = slice(None)) -> Blend:
        best = self.losses[:, :, among].sum(axis=2).argmin(axis=1)
        factors = self.grid[np.arange(len(best)), best]
        calibrated = softmax(factors[:, None, None] * self.scores[:, among], axis=2)
        weights = _stack(calibrated, self.targets[among], self.log_prior)
        weights[weights < min(_LEAST_WEIGHT, weights.max() / 4)] = 0
        return Blend(factors, weights / weights.sum())

    def judged_blend(self, seed: int) -> tuple[Blend, np.ndarray]:
        """The blend, and each label's distribution from a blend that was chosen without it."""
        held_out = np.empty(self.targets.shape)
        for fold in self.labels.folds(_FOLDS, np.random.default_rng(seed)):
            rest = np.setdiff1d(np.arange(len(held_out)), fold)
            held_out[fold] = self.blend(rest).mix(self.scores[:, fold])
        # An average of calibrated opinions is too timid.
        losses = [_brier(sharpened(held_out, power), self.targets).sum() for power in _EXPONENTS]
        blend = self.blend()
        blend.exponent = float(_EXPONENTS[np.argmin(losses + _CAUTION * np.log(_EXPONENTS) ** 2)])
        return blend, sharpened(held_out, blend.exponent)
