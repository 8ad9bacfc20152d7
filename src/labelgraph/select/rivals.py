"""Tags and shares that compete: a row that surely has one is less likely to have the others."""

import numpy as np

from labelgraph._core.known_values import KnownValues

# Higher exponents favour a row's likeliest tag more. None leaves the tags independent.
_EXPONENTS = (None, 1.0, 1.5, 2.0)
# A row with no chance of any tag gets an equal chance of each.
_LEAST_CHANCE = 1e-6


def as_rivals(chances: np.ndarray, exponent: float | None, values: KnownValues) -> np.ndarray:
    """Powers of the chances, scaled so that each row has the usual number of tags."""
    if exponent is None:
        return chances
    powers = np.maximum(chances, _LEAST_CHANCE) ** exponent
    usual = 1 if values.are_shares else values.center.sum()
    return np.minimum(usual * powers / powers.sum(axis=1, keepdims=True), 1)


def best_rivalry(held_out: np.ndarray, values: KnownValues) -> tuple[float | None, np.ndarray]:
    """The exponent that suits these predictions, and each of them under the other rows' choice."""
    if not (values.are_alike and values.known.all()):
        return None, held_out
    tried = np.array([as_rivals(held_out, exponent, values) for exponent in _EXPONENTS])
    losses = ((tried - values.values) ** 2).sum(axis=2)
    totals = losses.sum(axis=1)
    without_each = (totals[:, None] - losses).argmin(axis=0)
    return _EXPONENTS[totals.argmin()], tried[without_each, np.arange(len(held_out))]
