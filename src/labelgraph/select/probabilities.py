"""From the blend's scores to probabilities, and what makes those less sure."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from labelgraph._core.blocks import by_blocks
from labelgraph.labels.classes import Labels
from labelgraph.select.models import exponentiated, lowered

# A class that is this far behind has no chance, and float32 still holds its odds.
_LEAST_LOG_ODDS = -80
# Shares are matched on about so many rows, which gives each to within half a point.
_PRIOR_ROWS = 20_000
# Steps of iterative scaling, which has settled long before.
_PRIOR_STEPS = 100
# A given share may outweigh the evidence by this factor, but no more.
_MOST_FACTOR = 1e4
# The share of its confidence that the farthest row keeps. It is above 0, so the prediction stays.
_LEAST_TRUST = 0.25
# The same for a row that says nothing.
_TRUST_WHEN_EMPTY = 0.01
# The range of new rows' temperature.
_TEMPERATURES = 0.25, 4


def as_shares(scores: np.ndarray, factors: np.ndarray | None) -> np.ndarray:
    def of_block(part: slice) -> np.ndarray:
        odds = lowered(scores[part].astype("f4"), _LEAST_LOG_ODDS)
        odds = exponentiated(odds, _LEAST_LOG_ODDS).astype(float)
        odds = odds if factors is None else odds * factors
        odds /= odds @ np.ones((odds.shape[1], 1))
        return odds

    return by_blocks(of_block, len(scores), float)


def factors_for(prior: np.ndarray, scores: np.ndarray, labels: Labels) -> np.ndarray:
    """What to multiply each class by, so that the unlabelled rows have these shares on average."""
    rows = np.flatnonzero(labels.unlabeled) if labels.unlabeled.any() else labels.indices
    sample = softmax(scores[rows[:: 1 + len(rows) // _PRIOR_ROWS]], axis=1) + 1e-12
    factors = np.ones(len(prior))
    for _ in range(_PRIOR_STEPS):
        factors = prior / (1 / (sample @ factors) @ sample)
        factors = np.maximum(factors / factors.max(), 1 / _MOST_FACTOR)
    return factors


def matching_temperature(scores: np.ndarray, factors: np.ndarray | None, goal: np.ndarray) -> float:
    """What to divide the scores by, so that their probabilities come closest to the `goal`."""
    offsets = 0 if factors is None else np.log(factors)

    def cross_entropy(temperature: float) -> float:
        return -np.sum(goal * log_softmax(scores / temperature + offsets, axis=1))

    return float(minimize_scalar(cross_entropy, bounds=_TEMPERATURES, options={"xatol": 1e-6}).x)


def less_sure(distributions: np.ndarray, closeness: np.ndarray, lacks: Any) -> np.ndarray:
    """Mixed with the even distribution, for rows that are far from the labels or lack evidence."""
    trust = _LEAST_TRUST + (1 - _LEAST_TRUST) * closeness
    trust = trust * np.maximum(1 - lacks, _TRUST_WHEN_EMPTY)
    trust = np.broadcast_to(trust, len(distributions))[:, None]
    even = (1 - trust) / distributions.shape[1]
    return by_blocks(lambda part: trust[part] * distributions[part] + even[part], len(trust), float)
