"""The random audit, on which alone a guarantee rests.

The rows are put in an order, and each is drawn by a coin of its own. The audit has three stages.
Each ends at the k-th error that it draws, and the next doubles the odds of being drawn. So the sure
rows, which come first, are drawn the least. No row after the last stage is passed.

In a stage with the chance π, each error meets a fresh coin, wherever it lies. So the errors that
the stage passes are at most negative binomial, NB(k, π), independently of the stages before it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import betainc
from scipy.stats import beta, nbinom

from labelgraph.storage.records import stored

# The odds of each stage, as multiples of the first's. On the tuning sets of `benchmarks.guarantee`
# they saved 6% of the questions. More stages saved no more, and each is a sheet to fill in.
_ODDS = np.array([1, 2, 4])
# A forecast reads the order at so many places, and tries so many values of k.
_PLACES, _STOPS = 100, 40
# The true count of errors is taken to be the model's times a gamma factor of this shape, which has
# a deviation of a quarter.
_TRUST = 16
# These find the least chance to four digits.
_HALVINGS = 14


def _chances(first: float | np.ndarray) -> np.ndarray:
    """The chance of each stage, along a new last axis."""
    chance = np.asarray(first)[..., None]
    return _ODDS * chance / (1 + (_ODDS - 1) * chance)


def _risks(chance: float, stop: int, n_found: int, most: int) -> np.ndarray:
    """The chances that more than 0, 1, …, `most` errors are passed before so many are found."""
    passed, risks, size = np.arange(most + 1), np.zeros(most + 1), next_fast_len(2 * most + 2, True)
    for stage, own in enumerate(_chances(chance)):
        if (count := min(n_found - stage * stop, stop)) > 0:
            convolved = irfft(rfft(nbinom.pmf(passed, count, own), size) * rfft(risks, size), size)
            risks = nbinom.sf(passed, count, own) + convolved[: most + 1]
    return risks


@lru_cache
def _most_passed(chance: float, stop: int, n_found: int, risk: float) -> int:
    # An audit that kept its first chance throughout would pass more.
    most = int(nbinom.isf(risk, n_found, chance))
    return int(np.count_nonzero(_risks(chance, stop, n_found, most)[:most] > risk))


@lru_cache
def least_chance(stop: int, allowance: int, risk: float) -> float:
    """The first stage's least chance with which at most `allowance` errors are passed."""
    n_found = len(_ODDS) * stop
    # The audit passes more than its first stage alone, and less than three such stages.
    low, high = beta.isf(risk, [stop, n_found], allowance + 1)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_safe = _risks(middle, stop, n_found, allowance)[-1] <= risk
        low, high = (low, middle) if is_safe else (middle, high)
    # A little more, against rounding.
    return float(min(high * (1 + 1e-9), 1))


class Design(NamedTuple):
    """An audit's k, and the size of its first sample and all the questions that it expects."""

    stop: int
    allowance: int
    n_drawn: float
    questions: float


def cheapest(doubts: np.ndarray, allowance: int, risk: float) -> Design:
    """The design that passes at most `allowance` errors, for the fewest expected questions.

    `doubts` has each row's chance of being an error, in order. They affect only the cost, and so
    do the approximations here, which replace a sum of stages by one of the same mean and variance.
    """
    n = len(doubts)
    stops = np.unique(np.geomspace(1, 2 * (allowance + 1), _STOPS).astype(int))
    scale = np.sum(1 / _ODDS**2) / np.sum(1 / _ODDS)
    single = beta.isf(risk, stops * np.sum(1 / _ODDS) / scale, allowance + 1)
    chances = _chances(scale * single / (1 - (1 - scale) * single))
    # The errors that a stage's end has behind it are about gamma.
    scales = np.cumsum(1 / chances**2, axis=1) / np.cumsum(1 / chances, axis=1)
    shapes = stops[:, None] * np.cumsum(1 / chances, axis=1) / scales
    places = ((np.arange(_PLACES) + 0.5) * n / _PLACES).astype(int)
    errors = np.append(0, doubts.cumsum())[places, None, None]
    before_end = betainc(_TRUST, shapes, _TRUST / (_TRUST + errors / scales)).mean(axis=0)
    questions = n - n * np.sum(np.diff(chances, append=1) * before_end, axis=1)
    at = questions.argmin()
    return Design(int(stops[at]), allowance, float(n * chances[at, 0]), float(questions[at]))


class Marks(NamedTuple):
    """Masks over all rows. A blank was asked for and not given, so it is not answered."""

    is_answered: np.ndarray
    is_error: np.ndarray
    is_blank: np.ndarray


@stored("audit")
@dataclass(frozen=True, eq=False)
class Audit:
    """The `order` has rows, the surest first. `stages` has the first stage that would draw each.

    It keeps no answer itself, so answers may come in any order, for any row, and may change.
    """

    order: np.ndarray
    stages: np.ndarray
    chance: float
    stop: int
    share_of_risk: float

    @classmethod
    def of(
        cls, order: np.ndarray, coins: np.ndarray, chance: float, stop: int, share_of_risk: float
    ) -> "Audit":
        """`coins` has a uniform random number for every row."""
        stages = np.searchsorted(_chances(chance), coins[order], "right").astype(np.int8)
        return cls(order, stages, chance, stop, share_of_risk)

    @property
    def sample(self) -> np.ndarray:
        """The rows that every stage would draw, which are a fair sample of them all."""
        return self.order[self.stages == 0]

    def _walk(self, is_error: np.ndarray) -> tuple[np.ndarray, int]:
        """Whether each row is drawn, up to the end of the last stage, and the errors found."""
        is_error, is_drawn = is_error[self.order], np.zeros(len(self.order), bool)
        start = n_found = 0
        for stage in range(len(_ODDS)):
            is_drawn[start:] = self.stages[start:] <= stage
            found = start + np.flatnonzero((is_drawn & is_error)[start:])[: self.stop]
            start = found[-1] + 1 if len(found) == self.stop else len(self.order)
            n_found += len(found)
        return is_drawn[:start], n_found

    def drawn(self, marks: Marks) -> np.ndarray:
        """The rows that the answers so far call for, in order. Until the end, errors add to them.

        A row of the sample that lies after the end must be asked anyway.
        """
        is_drawn = self._walk(marks.is_error | marks.is_blank)[0]
        after_the_end = self.stages[len(is_drawn) :] == 0
        return self.order[np.append(is_drawn, after_the_end)]

    def passed(self, marks: Marks, risk: float) -> tuple[np.ndarray, int]:
        """The rows that are passed without being drawn, and the most errors that they hold.

        A drawn row with no answer counts as an error, so an unfinished audit claims less.
        """
        is_drawn, n_found = self._walk(marks.is_error | ~marks.is_answered)
        rows = self.order[: len(is_drawn)][~is_drawn]
        # An audit that ends with fewer errors than it may find has shown more, at no further risk.
        n_found = min(n_found + 1, len(_ODDS) * self.stop)
        most = _most_passed(self.chance, self.stop, n_found, risk * self.share_of_risk)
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
