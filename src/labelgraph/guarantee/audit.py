"""The random audit, on which alone a guarantee rests.

The rows are put in an order, and each is drawn with one chance π. The audit passes the rows that
come before the k-th error that it draws. Whatever the order, the errors that it passes without
drawing them are at most negative binomial, NB(k, π).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import beta, nbinom

from labelgraph.storage.records import stored

# A forecast reads the order at so many places, and tries so many values of k.
_PLACES, _STOPS = 100, 40
# The true count of errors is taken to be the model's times a gamma factor of this shape, which has
# a deviation of a quarter.
_TRUST = 16


class Design(NamedTuple):
    """An audit's π and k, and the questions that it expects."""

    chance: float
    stop: int
    questions: float


def cheapest(doubts: np.ndarray, allowance: int, risk: float) -> Design:
    """The design that passes at most `allowance` errors, for the fewest expected questions.

    `doubts` has each row's chance of being an error, in order. They affect only the cost.
    """
    n = len(doubts)
    stops = np.unique(np.geomspace(1, 4 * (allowance + 1), _STOPS).astype(int))
    # The least π with P(NB(k, π) > allowance) ≤ risk, and a little more against rounding.
    chances = np.minimum(beta.isf(risk, stops, allowance + 1) * (1 + 1e-9), 1)
    places = ((np.arange(_PLACES) + 0.5) * n / _PLACES).astype(int)
    drawn_errors = chances[:, None] * np.append(0, doubts.cumsum())[places]
    passed = n * nbinom.cdf(stops[:, None] - 1, _TRUST, _TRUST / (_TRUST + drawn_errors)).mean(1)
    questions = n - (1 - chances) * passed
    at = questions.argmin()
    return Design(float(chances[at]), int(stops[at]), float(questions[at]))


class Marks(NamedTuple):
    """Masks over all rows. A blank was asked for and not given, so it is not answered."""

    is_answered: np.ndarray
    is_error: np.ndarray
    is_blank: np.ndarray


@stored("audit")
@dataclass(frozen=True, eq=False)
class Audit:
    """The `order` has rows, the surest first, and `is_drawn` has the coin of each.

    It keeps no answer itself, so answers may come in any order, for any row, and may change.
    """

    order: np.ndarray
    is_drawn: np.ndarray
    chance: float
    stop: int
    share_of_risk: float

    @property
    def sample(self) -> np.ndarray:
        """A drawn row after the stop must be asked anyway, so all can be asked at once."""
        return self.order[self.is_drawn]

    def passed(self, marks: Marks, risk: float) -> tuple[np.ndarray, int]:
        """The rows that are passed without being drawn, and the most errors that they hold.

        A drawn row with no answer counts as an error, so an unfinished audit claims less.
        """
        found = np.flatnonzero(self.is_drawn & (marks.is_error | ~marks.is_answered)[self.order])
        end = found[self.stop - 1] if len(found) >= self.stop else len(self.order)
        rows = self.order[:end][~self.is_drawn[:end]]
        # An audit that ends with fewer errors than its stop has shown more, at no further risk.
        stop = min(len(found) + 1, self.stop)
        most = int(nbinom.isf(risk * self.share_of_risk, stop, self.chance))
        # Answers that came later may show that this audit was one of the unlucky ones.
        is_refuted = np.count_nonzero((marks.is_error | marks.is_blank)[rows]) > most
        return (rows[:0], 0) if is_refuted else (rows, most)

    def most_errors(self, marks: Marks, risk: float) -> int:
        """A bound on the errors among all rows with no answer."""
        rows, most = self.passed(marks, risk)
        n_passed = np.count_nonzero(~marks.is_answered[rows])
        hidden = min(most - np.count_nonzero(marks.is_error[rows]), n_passed)
        return int(hidden + np.count_nonzero(~marks.is_answered) - n_passed)

    def least_blanks(self, is_blank: np.ndarray, risk: float) -> int:
        """So many rows, at the least, would get no answer if all were asked."""
        drawn = np.count_nonzero(is_blank[self.sample])
        return int(drawn and drawn + nbinom.ppf(risk, drawn, self.chance))
