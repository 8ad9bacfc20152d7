"""Candidates that share their dear work, such as one kernel under several ridges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from labelgraph.inference.matern import Regression
from labelgraph.regression.values import KnownValues

Vote = TypeVar("Vote")

# Each ridge inverts a kernel's matrix on the known rows, in a third of a second at this size.
MOST_KERNEL_ROWS = 2000


@dataclass(eq=False)
class Family(Generic[Vote]):
    """`held_out[k]` is what candidate k predicts for each standardised value, without its row.

    `fit` takes a weight for each candidate and column, and gives the family's part in the blend.
    """

    features: str
    methods: list[str]
    held_out: np.ndarray
    fit: Callable[[np.ndarray], Vote]


def kernel_family(
    features: str,
    name: str,
    gram: np.ndarray,
    noises: Sequence[float],
    values: KnownValues,
    vote: Callable[[np.ndarray, np.ndarray], Vote],
) -> Family[Vote]:
    """Kernel ridge regression under each noise. `vote` takes coefficients and intercepts."""
    held_out, coefficients = np.zeros((2, len(noises), *values.values.shape))
    scales = np.empty(values.values.shape[1])
    for pattern in values.patterns:
        own, cells = gram[np.ix_(pattern.rows, pattern.rows)], np.ix_(*pattern)
        for at, noise in enumerate(noises):
            fit = Regression(own, pattern.of(values.standardized), noise)
            held_out[at][cells], coefficients[at][cells] = fit.held_out, fit.coefficients
            scales[pattern.columns] = fit.scale

    def blended(weights: np.ndarray) -> Vote:
        total = np.einsum("kc,klc->lc", weights, coefficients)
        return vote(total * scales, total.sum(axis=0))

    methods = [f"{name}, noise {noise:g}" for noise in noises]
    return Family(features, methods, held_out, blended)
