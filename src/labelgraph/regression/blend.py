"""The weights of the candidates, and held-out predictions that had no say in their weights."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

# Each fold's weights then lack a tenth of the rows, which changes them little.
_FOLDS = 10
# Every candidate's own squared error counts this many rows more, which spreads the weight over
# candidates that the rows cannot tell apart. Tuned on thirteen tables at 100 known values.
_CAUTION = 20.0
# Tags are ranked better by a broader blend. Tuned on the tags of images.
_CAUTION_IF_ALIKE = 100.0
# A candidate with less than this share of the heaviest one's weight is not worth keeping.
_FAINT = 0.02


class Blend(NamedTuple):
    """A weight for each candidate and column, and the error of each value as it was held out."""

    weights: np.ndarray
    errors: np.ndarray


def _least_squares(products: np.ndarray, caution: float) -> np.ndarray:
    """The weights, at least 0 and of sum 1, that minimise wᵀ(products + caution·diagonal)w."""
    own = products.diagonal()
    unit = max(own.min(), 1e-12 * own.max()) or 1
    cautious = (products + np.diag(caution * own)) / unit
    variances, axes = np.linalg.eigh(cautious)
    # The loss is homogeneous, so asking only for a sum near 1 changes just the weights' scale.
    matrix = np.vstack([np.sqrt(np.maximum(variances, 0))[:, None] * axes.T, np.ones(len(own))])
    weights = nnls(matrix, np.append(np.zeros(len(own)), 1), maxiter=100 * len(own))[0]
    weights[weights < _FAINT * weights.max()] = 0
    return weights / weights.sum()


def _together(
    errors: np.ndarray, known: np.ndarray, folds: list[np.ndarray], caution: float
) -> Blend:
    """One set of weights for all these columns."""
    parts = (errors[:, fold].reshape(len(errors), -1) for fold in folds)
    products = np.array([part @ part.T for part in parts])
    share, held_out = caution / known.sum(axis=0).mean(), np.empty(known.shape)
    for at, fold in enumerate(folds):
        weights = _least_squares(np.delete(products, at, axis=0).sum(axis=0), share)
        held_out[fold] = np.tensordot(weights, errors[:, fold], 1)
    weights = _least_squares(products.sum(axis=0), share)
    return Blend(np.repeat(weights[:, None], known.shape[1], axis=1), held_out)


def blend(errors: np.ndarray, known: np.ndarray, seed: int, *, alike: bool = False) -> Blend:
    """From each candidate's held-out errors, which are 0 where a value is not `known`.

    Columns that are `alike`, such as tags, share their weights. Others do if that predicts better.
    """
    folds = np.array_split(np.random.default_rng(seed).permutation(len(known)), _FOLDS)
    folds = [fold for fold in folds if len(fold)]
    shared = _together(errors, known, folds, _CAUTION_IF_ALIKE if alike else _CAUTION)
    if alike or known.shape[1] == 1:
        return shared
    columns = [
        _together(errors[..., [at]], known[:, [at]], folds, _CAUTION)
        for at in range(known.shape[1])
    ]
    apart = Blend(*map(np.hstack, zip(*columns, strict=True)))
    # In logarithms, so that halving an error counts the same in an easy column as in a hard one.
    return min(shared, apart, key=lambda one: np.log((one.errors**2).sum(axis=0) + 1e-12).sum())
