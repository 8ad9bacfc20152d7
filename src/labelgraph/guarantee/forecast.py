"""What the model expects a target to cost. No guarantee depends on anything here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from labelgraph.advice.next_labels import diffused
from labelgraph.guarantee.audit import Design, cheapest
from labelgraph.guarantee.targets import UNSEEN, Answers, Target
from labelgraph.inference.fit import fit_of

# These constants were tuned on the tuning sets of `benchmarks.guarantee`.
SMALLEST_ROUND = 20
# Small rounds teach more, but each takes an update. So a round is at least this share of the
# answers so far, and on so many rows it may be as large as they are.
_LEAST_GROWTH, _DOUBLING_ROWS = 0.3, 40_000
# Within that, a round takes between these shares of the questions that the audit expects.
_SMALL_SHARE, _LARGE_SHARE = 0.04, 0.25
# A round pays if this share of its rows would be asked anyway. It also improves the model.
_ASKED_ANYWAY = 0.7
# A forecast is not trusted until the answers are this share of the questions that it expects.
_LEAST_LEARNED = 0.5
# Rows that get no answer are expected to take at most this share of the allowance. They seem more
# common than they are, since the rows that are asked first are the hard ones.
_MOST_BLANKS = 0.7
# The steps over which the found rows of a class are spread. The floor lets the model rank the rows
# that they miss. The factor and the power make a chance of the two. All were tuned on pullovers,
# dresses, bags and boots among other images, and on foods in WordNet.
_STEPS, _LEAST_NEARNESS, _FACTOR, _POWER = 12, 1e-6, 3, 0.7


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What a model that has learned the answers expects of the rows."""

    answers: Answers
    # Each row's distribution over the classes.
    chances: np.ndarray
    # Averages a value over each row's surroundings.
    nearby: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Chooses rows to learn from, unless there is no model.
    suggest: Callable[[int], np.ndarray] | None = None

    @classmethod
    def of(cls, model: Any, answers: Answers) -> "Beliefs":
        """While the answers have only one class, the model is None."""
        if model is None:
            shape = answers.labels.n_rows, len(answers.labels.classes)
            return cls(answers, np.full(shape, 1 - _chance_of_a_new_class(answers)))
        fit = fit_of(model)
        nearby = partial(diffused, fit.graph.walk, n_steps=_STEPS)
        return cls(answers, fit.distributions, nearby, model.suggest_labels)

    def guesses(self, targets: list[Target]) -> np.ndarray:
        """The likeliest classes. One that is to be found is given only to rows that were asked."""
        sought = [target.code(self.answers) for target in targets if target.label is not None]
        is_sought = np.isin(np.arange(self.chances.shape[1]), sought)
        return (self.chances - 2 * is_sought if sought else self.chances).argmax(axis=1)

    def doubts(self, target: Target, guesses: np.ndarray) -> np.ndarray:
        """Each row's chance of being an error."""
        if target.label is None:
            chances = self.chances[np.arange(len(guesses)), guesses.clip(0)]
            return 1 - np.where(guesses < 0, 0, chances)
        if (code := target.code(self.answers)) == UNSEEN:
            return np.full(len(guesses), _chance_of_a_new_class(self.answers))
        # The model has learned from rows that look like the class, so it ranks the others poorly
        # and overrates them. Those are better told by how few found rows lie near them.
        near = self.nearby(1.0 * (self.answers.labels.codes == code))
        return np.minimum(_FACTOR * (self.chances[:, code] * (near + _LEAST_NEARNESS)) ** _POWER, 1)


def _chance_of_a_new_class(answers: Answers) -> float:
    """The chance of what no answer has shown yet, under Jeffreys's prior."""
    return 0.5 / (len(answers.labels.indices) + 1)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The audit of one target, if it began now or after one more round."""

    target: Target
    answers: Answers
    doubts: np.ndarray
    risk: float
    # The questions that the forecast before the last round expected to be left by now.
    to_beat: float = np.inf

    @cached_property
    def order(self) -> np.ndarray:
        """The open rows, the surest first."""
        rows = np.flatnonzero(self.answers.is_open)
        return rows[np.argsort(self.doubts[rows], kind="stable")]

    @cached_property
    def design(self) -> Design:
        return self._design_after(0)

    def _design_after(self, count: int) -> Design:
        """The design once so many of the most doubtful rows have been asked."""
        answers = self.answers
        doubts, asked = np.split(self.doubts[self.order], [len(self.order) - count])
        room = max(self.target.allowance(answers, asked.sum()) - answers.n_blank, 0)
        if answers.n_blank == 0:
            return cheapest(doubts, room, self.risk)
        blank_rate = answers.n_blank / answers.n_asked
        blank_rate = min(blank_rate, _MOST_BLANKS * room / len(self.order))
        # Blanks that the audit meets are errors too, beside those that it passes.
        met = blank_rate * (count + cheapest(doubts + blank_rate, room, self.risk).questions)
        return cheapest(doubts + blank_rate, room - int(met), self.risk)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether blanks leave no room, even if a class has twice the rows that are expected."""
        answers, expected = self.answers, self.doubts[self.order].sum()
        # Early on, few rows lie near a found one, and the answers' own share says more.
        expected = max(expected, answers.n_open * _chance_of_a_new_class(answers))
        return answers.n_blank > self.target.allowance(answers, 2 * expected)

    def _round_sizes(self) -> list[int]:
        """Those that are worth trying, the largest first."""
        n_asked, now = self.answers.n_asked, self.design.questions
        # A poor model wastes most of a round that seeks a rare class, so those rounds stay small.
        is_for_recall = self.target.label is not None
        growth = 0 if is_for_recall else (self.answers.labels.n_rows / _DOUBLING_ROWS) ** 0.5
        # The forecast from a few answers may be far too high.
        small = min(_SMALL_SHARE * now, 2 * n_asked)
        largest = np.clip(growth * n_asked, small, _LARGE_SHARE * now)
        sizes = (largest / np.array([1, 2, 4])).clip(max(_LEAST_GROWTH * n_asked, SMALLEST_ROUND))
        return np.unique(sizes.clip(max=len(self.order)).astype(int))[::-1].tolist()

    @cached_property
    def round_size(self) -> int:
        """How many rows to learn from next, or 0 if that no longer pays."""
        n_asked, now, sizes = self.answers.n_asked, self.design.questions, self._round_sizes()
        has_room = self.answers.n_blank <= self.target.allowance(self.answers)
        if n_asked < _LEAST_LEARNED * now or not has_room:
            return sizes[0]
        # The last round saved less than it cost. One for recall never does, since its rows would be
        # asked anyway. An early one may only seem to, as the model loses its overconfidence.
        if self.target.label is None and n_asked >= now >= self.to_beat:
            return 0
        pay = (n for n in sizes if now - self._design_after(n).questions >= _ASKED_ANYWAY * n)
        return next(pay, 0)

    def most_doubtful(self, count: int) -> np.ndarray:
        return self.order[::-1][:count]
