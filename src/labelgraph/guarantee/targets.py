"""What may be promised, and the answers by which a promise is judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_number
from labelgraph.guarantee.audit import Marks
from labelgraph.labels.classes import Labels
from labelgraph.labels.spellings import spelling_of
from labelgraph.storage.records import stored

ACCURACY, RISK = 0.95, 0.05
# The code of a class that no answer has. That of a row with no answer is -1.
UNSEEN = -2


@dataclass(frozen=True, eq=False)
class Answers:
    """All the labels so far, and the rows that were asked for and got none."""

    labels: Labels
    skipped: np.ndarray

    @cached_property
    def is_blank(self) -> np.ndarray:
        return (np.bincount(self.skipped, minlength=self.labels.n_rows) > 0) & self.labels.unlabeled

    @cached_property
    def n_blank(self) -> int:
        return int(self.is_blank.sum())

    @cached_property
    def is_open(self) -> np.ndarray:
        """The rows that may still be asked."""
        return self.labels.unlabeled & ~self.is_blank

    @cached_property
    def n_open(self) -> int:
        return int(self.is_open.sum())

    @property
    def n_asked(self) -> int:
        """Labels that were given from the start count too."""
        return self.labels.n_rows - self.n_open

    def open_among(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.is_open[rows]]

    def codes_of(self, names: Any) -> np.ndarray:
        """The codes of some classes, which may be spelled otherwise, as on a command line."""
        classes = self.labels.classes.tolist()
        exact = {str(name): code for code, name in enumerate(classes)}
        alike = {spelling_of(name): code for code, name in enumerate(classes)}
        codes = [exact.get(str(name), alike.get(spelling_of(name), UNSEEN)) for name in names]
        return np.array(codes, int)


@stored("target")
@dataclass(frozen=True)
class Target:
    """A `share` of the class `label` must be found or, with no class, of all labels be right."""

    label: Any
    share: float

    def code(self, answers: Answers) -> int:
        return int(answers.codes_of([self.label])[0])

    def n_found(self, answers: Answers) -> int:
        return int(np.sum(answers.labels.codes == self.code(answers)))

    def marks(self, answers: Answers, guesses: np.ndarray) -> Marks:
        """For a recall, every row of the class is an error until it is asked."""
        codes, is_answered = answers.labels.codes, ~answers.labels.unlabeled
        is_error = codes != guesses if self.label is None else codes == self.code(answers)
        return Marks(is_answered, is_error & is_answered, answers.is_blank)

    def allowance(self, answers: Answers, more_found: float = 0) -> int:
        """The most errors with which the target is met."""
        # As a decimal, or a tenth of 1,000 rows would come to 99.
        share = Fraction(str(self.share))
        if self.label is None:
            return int((1 - share) * answers.labels.n_rows)
        return int((self.n_found(answers) + int(more_found)) * (1 - share) / share)

    def reached(self, answers: Answers, n_errors: int) -> float:
        """The accuracy or the recall, with so many errors."""
        if self.label is None or n_errors == 0:
            return 1 - n_errors / answers.labels.n_rows
        return self.n_found(answers) / (self.n_found(answers) + n_errors)


def targets_of(accuracy: Any, recall: Any) -> list[Target]:
    check_number("accuracy", accuracy, "(0, 1]", optional=True)
    if recall is not None and (not isinstance(recall, Mapping) or None in recall):
        raise InputError(
            f"recall must map a class to its share, such as {{'fraud': 0.9}}; got {recall!r}."
        )
    targets = [] if accuracy is None else [Target(None, float(accuracy))]
    for label, share in (recall or {}).items():
        check_number(f"recall[{label!r}]", share, "(0, 1]")
        targets.append(
            Target(label.item() if isinstance(label, np.generic) else label, float(share))
        )
    return targets or [Target(None, ACCURACY)]
