"""Which predictions to accept, so that they reach an accuracy together and swallow no class."""

from dataclasses import dataclass

import numpy as np

from labelgraph.trust.novelty import largest
from labelgraph.trust.reliability import Reliability

# By the model's own chances, at most this share of any class is accepted as another.
_MOST_SWALLOWED = 0.2


@dataclass(eq=False)
class Bar:
    """An accepted row has the `least` confidence, and for each other class less than its cap."""

    least: float
    caps: np.ndarray

    @classmethod
    def of(
        cls,
        reliability: Reliability,
        distributions: np.ndarray,
        is_open: np.ndarray,
        sizes: np.ndarray,
        target: float,
    ) -> "Bar":
        """From the rows that may be accepted, and each class's expected count of rows."""
        confidence, predicted = largest(distributions), distributions.argmax(axis=1)
        least = reliability.bar(confidence[is_open], target)
        passes = is_open & (confidence >= least)
        own = np.bincount(predicted[passes], confidence[passes], distributions.shape[1])
        allowed = _MOST_SWALLOWED * sizes
        caps = np.full(len(allowed), np.inf)
        for code in np.flatnonzero(passes @ distributions - own > allowed):
            chances = np.sort(distributions[passes & (predicted != code), code])
            caps[code] = chances[np.searchsorted(chances.cumsum()[:-1], allowed[code], "right")]
        return cls(least, caps)

    def passes(self, distributions: np.ndarray) -> np.ndarray:
        passes, predicted = largest(distributions) >= self.least, distributions.argmax(axis=1)
        for code in np.flatnonzero(np.isfinite(self.caps)):
            passes &= (predicted == code) | (distributions[:, code] < self.caps[code])
        return passes


def within_target(chances: np.ndarray, target: float) -> np.ndarray:
    """The surest of some rows, as many as are expected to reach the target together.

    A batch may hold more hard rows than the fit did. It is allowed one error more than its target,
    so that a row that comes alone is judged as it would be among the fitted ones.
    """
    ranked = np.sort(chances)[::-1]
    is_over = np.cumsum(target - ranked) > 1
    return chances > ranked[is_over].max(initial=-1)
