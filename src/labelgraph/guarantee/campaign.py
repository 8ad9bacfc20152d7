"""The way to a guarantee: which rows to ask for next, and what holds so far.

`label_all` and the command line's sheets both drive this. It keeps no answers and no verdict. What
holds is worked out from the frozen guesses, the audits and the answers as they now are.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import warn
from labelgraph._core.frames import some_of
from labelgraph.guarantee.audit import Audit, Marks, least_chance
from labelgraph.guarantee.forecast import SMALLEST_ROUND, Beliefs, Forecast
from labelgraph.guarantee.targets import RISK, UNSEEN, Answers, Target
from labelgraph.labels.classes import Labels
from labelgraph.storage.checkpoint import fingerprint
from labelgraph.storage.records import stored

# It may have to fit a model, so it is called only when that is needed.
Learner = Callable[[], Beliefs]

_NO_ROWS = np.empty(0, int)
# The share of the risk that the first audit takes. Any other takes half of what is left, and so
# does one that the budget cuts short. So all the audits together stay within the risk.
_FIRST_SHARE = 0.9
# A budget that is too small for the target keeps this share for the audit.
_AUDITED_SHARE = 0.25
# A forecast may be wrong, so an audit is finished even if that costs this many times a new one.
_DEARER = 1.25


@stored("campaign")
@dataclass(eq=False)
class Campaign:
    targets: list[Target]
    seed: int
    risk: float = RISK
    # The rows of this round, and the questions that are expected after it.
    queue: np.ndarray = field(default_factory=_NO_ROWS.copy)
    n_later: int = 0
    # The predictions as the last audit froze them, and that audit of each target, by its class.
    guesses: Labels | None = None
    audits: dict[Any, Audit] = field(default_factory=dict)
    share_of_risk_left: float = 1.0
    is_out_of_reach: bool = False

    def aim_at(self, targets: list[Target], risk: float = RISK) -> None:
        if (targets, risk) != (self.targets, self.risk):
            self.targets, self.risk, self.queue, self.n_later = targets, risk, _NO_ROWS, 0

    # What holds.

    def most_errors(self, target: Target, answers: Answers) -> int:
        if target.label not in self.audits:
            return answers.n_open + answers.n_blank
        marks = target.marks(answers, self._frozen(answers))
        return self.audits[target.label].most_errors(marks, self.risk)

    def holds(self, answers: Answers) -> bool:
        return all(self.most_errors(one, answers) <= one.allowance(answers) for one in self.targets)

    def n_expected(self, answers: Answers) -> int:
        return len(answers.open_among(self.queue)) + self.n_later

    def labels(self, answers: Answers, learner: Learner) -> np.ndarray:
        """Every row's label: its answer, or else the guess that was audited, or else a new one."""
        given = answers.labels
        labels = np.full(given.n_rows, None)
        if self.guesses is not None:
            labels[: self.guesses.n_rows] = self.guesses.classes[self.guesses.codes]
        codes = np.where(given.unlabeled, self._frozen(answers), given.codes)
        if (codes == -1).any() and len(given.classes):
            new = learner().guesses(self.targets)
            codes = np.where(codes == -1, new, codes)
        if (codes >= 0).all():
            return given.classes[codes]
        labels[codes >= 0] = given.classes[codes[codes >= 0]]
        return labels

    def _audited(self, answers: Answers) -> list[tuple[Audit, Marks]]:
        """The audit of each target that has one, and its view of the answers."""
        frozen, audited = self._frozen(answers), (t for t in self.targets if t.label in self.audits)
        return [(self.audits[one.label], one.marks(answers, frozen)) for one in audited]

    def _frozen(self, answers: Answers) -> np.ndarray:
        """The audited guesses in the answers' codes, with -1 for rows that were added since."""
        codes = np.full(answers.labels.n_rows, -1)
        if (old := self.guesses) is not None:
            codes[: old.n_rows] = answers.codes_of(old.classes.tolist())[old.codes]
        return codes

    # What to ask.

    def next_rows(self, answers: Answers, learner: Learner, budget: float = np.inf) -> np.ndarray:
        """The rows to ask for, at most `budget` of them. None are left once the work is over."""
        self.is_out_of_reach = False
        if self.holds(answers):
            self.queue, self.n_later = _NO_ROWS, 0
        elif self._has_too_many_blanks(answers):
            self.is_out_of_reach = True
            return _NO_ROWS
        elif len(answers.open_among(self.queue)) == 0:
            self.queue = self._next_round(answers, learner, budget)
        rows = answers.open_among(self.queue)
        return rows[: int(min(budget, len(rows)))]

    def _has_too_many_blanks(self, answers: Answers) -> bool:
        n_open = answers.n_open
        seen = [audit.least_blanks(answers.is_blank, self.risk) for audit in self.audits.values()]
        least = max([answers.n_blank, *seen])
        return n_open == 0 or any(least > one.allowance(answers, n_open) for one in self.targets)

    def _next_round(self, answers: Answers, learner: Learner, budget: float) -> np.ndarray:
        expected, self.n_later = self.n_later, 0
        if len(answers.labels.indices) == 0:
            count = max(min(answers.labels.n_rows**0.5 / 2, budget / 4), SMALLEST_ROUND)
            rows = self._at_random(answers, int(count))
            self.n_later = answers.n_open - len(rows)
            return rows
        # An audit under way comes first: its stages, and then the rows after its end, if few.
        drawn = _joined([audit.drawn(marks) for audit, marks in self._audited(answers)])
        if len(unasked := answers.open_among(drawn)):
            self.n_later = max(expected - len(unasked), 0)
            return unasked
        unpassed = self._unpassed(answers)
        if 0 < len(unpassed) <= len(drawn):
            return unpassed
        return self._by_the_model(learner(), unpassed, len(drawn), budget, expected or np.inf)

    def _by_the_model(
        self,
        beliefs: Beliefs,
        unpassed: np.ndarray,
        last_sample: int,
        budget: float,
        to_beat: float,
    ) -> np.ndarray:
        """Finish the last audit, learn or begin a new audit, whichever should cost least."""
        answers = beliefs.answers
        guesses = beliefs.guesses(self.targets)
        risk = self.risk * self._share_of_risk(is_short=False)
        forecasts = [
            Forecast(target, answers, self._doubts(beliefs, target, guesses), risk, to_beat)
            for target in self.targets
        ]
        if any(one.is_out_of_reach for one in forecasts):
            self.is_out_of_reach = True
            return _NO_ROWS
        n_drawn, questions = _cost_of(forecasts)
        learns = any(one.round_size for one in forecasts)
        if self.audits:
            rows = _joined([unpassed, self._likely_errors(beliefs, unpassed)])
            if len(rows) <= (n_drawn if learns else _DEARER * questions):
                return rows

        is_short = questions > budget
        kept = min(n_drawn, _AUDITED_SHARE * (answers.n_asked + budget)) if is_short else n_drawn
        if learns and budget - kept >= SMALLEST_ROUND:
            rows = self._to_learn_from(forecasts, beliefs, budget - kept)
        elif is_short and budget <= max(last_sample, SMALLEST_ROUND):
            # So small an audit would show little, or less than the last one.
            rows = _joined([one.most_doubtful(int(budget) // len(forecasts)) for one in forecasts])
        else:
            self._freeze(forecasts, guesses, budget if is_short else None)
            rows = _joined([audit.sample for audit in self.audits.values()])
            if len(rows) == 0 and not self.holds(answers):
                return self._next_round(answers, lambda: beliefs, 0 if is_short else budget)
        self.n_later = max(round(questions) - len(rows), 0)
        return rows

    def _doubts(self, beliefs: Beliefs, target: Target, guesses: np.ndarray) -> np.ndarray:
        """The model's doubts, raised to the errors that the last audit's sample showed.

        An overconfident model would otherwise plan the same failing audit again and again.
        """
        answers, doubts = beliefs.answers, beliefs.doubts(target, guesses)
        if (audit := self.audits.get(target.label)) is None:
            return doubts
        is_error = target.marks(answers, self._frozen(answers)).is_error
        left = is_error[audit.sample].sum() / audit.chance - is_error[audit.order].sum()
        expected = max(doubts[answers.is_open].sum(), 1)
        return np.minimum(doubts * max(left / expected, 1), 1)

    def _unpassed(self, answers: Answers) -> np.ndarray:
        """The open rows that some target's audit does not cover, the most doubtful first."""
        n_rows = answers.labels.n_rows
        passes, place = np.zeros(n_rows, int), np.full(n_rows, n_rows)
        for audit, marks in self._audited(answers):
            passes[audit.passed(marks, self.risk)[0]] += 1
            place[audit.order] = np.arange(len(audit.order))
        rows = np.flatnonzero(answers.is_open & (passes < len(self.targets)))
        return rows[np.argsort(-place[rows], kind="stable")]

    def _likely_errors(self, beliefs: Beliefs, unpassed: np.ndarray) -> np.ndarray:
        """Passed rows that should hold as many errors as the bounds are too high by.

        Each that is found lowers a bound by one, and spends no risk. That makes up for a few blanks
        or corrections.
        """
        answers = beliefs.answers
        passed, picks = np.setdiff1d(np.flatnonzero(answers.is_open), unpassed), []
        for target in self.targets:
            excess = self.most_errors(target, answers) - len(unpassed) - target.allowance(answers)
            if excess > 0:
                doubts = beliefs.doubts(target, self._frozen(answers))[passed]
                order = np.argsort(-doubts, kind="stable")
                count = np.searchsorted(doubts[order].cumsum(), excess + excess**0.5)
                picks.append(passed[order[: max(count + 1, SMALLEST_ROUND)]])
        return _joined(picks)

    def _to_learn_from(
        self, forecasts: list[Forecast], beliefs: Beliefs, budget: float
    ) -> np.ndarray:
        answers, picks = beliefs.answers, []
        scale = min(budget / sum(one.round_size for one in forecasts), 1)
        for forecast in (one for one in forecasts if one.round_size):
            count, target = max(int(scale * forecast.round_size), 1), forecast.target
            is_unseen = target.label is not None and target.code(answers) == UNSEEN
            if is_unseen:
                warn(
                    f"No row has the class {target.label!r} yet, only "
                    f"{some_of(answers.labels.classes)}. Check its name, or label a row of it. "
                    "Until one is found, the questions go on."
                )
            if beliefs.suggest is None:
                picks.append(self._at_random(answers, count))
            elif target.label is None or is_unseen:
                suggested = beliefs.suggest(count + answers.n_blank)
                picks.append(answers.open_among(suggested)[:count])
            else:
                picks.append(forecast.most_doubtful(count))
        return _joined(picks)

    def _share_of_risk(self, is_short: bool) -> float:
        """What each target's next audit may spend."""
        share = 0.5 if is_short or self.audits else _FIRST_SHARE
        return self.share_of_risk_left * share / len(self.targets)

    def _freeze(self, forecasts: list[Forecast], guesses: np.ndarray, budget: float | None) -> None:
        """Begin the audits. With a `budget`, they only measure, and never stop."""
        answers, share = forecasts[0].answers, self._share_of_risk(budget is not None)
        # The targets share the coins, so that their samples overlap.
        coins, self.audits = self._generator(answers).random(len(guesses)), {}
        for forecast in forecasts:
            order, design = forecast.order, forecast.design
            if budget is None:
                stop = design.stop
                chance = least_chance(stop, design.allowance, self.risk * share)
            else:
                stop = len(order) + 1
                # The size of the sample is random, and should seldom pass the budget.
                chance = max(budget - 2 * budget**0.5, budget / 2) / len(order)
            self.audits[forecast.target.label] = Audit.of(order, coins, chance, stop, share)
        self.guesses = Labels(answers.labels.classes, guesses)
        self.share_of_risk_left -= share * len(forecasts)

    def _generator(self, answers: Answers) -> np.random.Generator:
        """It is new for each set of open rows.

        With the seed alone, a job that began from an earlier job's answers would toss the same
        coins. Every row that they draw would have been asked, and the audit would see no error.
        """
        digest = fingerprint([answers.is_open, self.share_of_risk_left])
        return np.random.default_rng([self.seed, int(digest, 16)])

    def _at_random(self, answers: Answers, count: int) -> np.ndarray:
        return self._generator(answers).permutation(np.flatnonzero(answers.is_open))[:count]


def _joined(some: list[np.ndarray]) -> np.ndarray:
    return pd.unique(np.concatenate([_NO_ROWS, *some]))


def _cost_of(forecasts: list[Forecast]) -> tuple[float, float]:
    """The rows that the audits would draw, and all their questions."""
    n_drawn = max(one.design.n_drawn for one in forecasts)
    n_after = sum(one.design.questions - one.design.n_drawn for one in forecasts)
    return n_drawn, min(n_drawn + n_after, len(forecasts[0].order))
