"""Which values of a column of labels are blanks, which are one class, and which leave a doubt.

Everything here works on the distinct values, for Python and the command line alike.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, UnclearBlankError

# The default of `unlabeled`: -1 marks a blank, unless the blanks are empty and it reads as a class.
AUTO = "auto"

# What programs write for a gap. Any other marker is found by where its rows lie: see `blanks`.
_GAP_WORDS = {"na", "n/a", "#n/a", "nan", "<na>", "null", "nat", "?", "[]"}
# A scale, such as half stars, has at most this many steps.
_MOST_STEPS = 20
# Text, such as the versions 1.1 and 1.10, is classes up to this many different fractions.
_MANY_FRACTIONS = 8
# Whole numbers that span more than so many times their count do not merely count the classes.
_SPREAD = 2
# Single letters for so few classes are typed answers, such as Y and N, whatever their case.
_MOST_ANSWERS = 3
# In codes this short, such as letters or genotypes, the case may be the meaning.
_CODE_LENGTH = 2


def seeks_blanks(unlabeled: Any) -> bool:
    """Whether the user has named no marker, and has not said that there is none either."""
    return isinstance(unlabeled, str | list) and unlabeled in (AUTO, [])


def markers_in(unlabeled: Any) -> list:
    markers = [*unlabeled] if isinstance(unlabeled, list | tuple | set) else [unlabeled]
    if any(np.ndim(one) != 0 for one in markers):
        raise InputError(f"unlabeled must be a value, or a list of values; got {unlabeled!r}.")
    return markers


def spelling_of(value: Any) -> str:
    """Equal for labels that differ only in case, spaces or Unicode form, and for 1 and 1.0."""
    return _plain_text(value).casefold()


def _plain_text(value: Any) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = " ".join(normalize("NFKC", text).replace("\u2212", "-").split())
    # Three zeros after a comma are thousands.
    whole = re.fullmatch(r"(-?\d+)(\.0*(e\+00)?|,00?)", text)
    return whole[1] if whole else text


def may_case_matter(spellings: Collection[str]) -> bool:
    """Whether values, each listed in one case, are short codes whose case may be their meaning."""
    longest = max(map(len, spellings), default=0)
    are_answers = longest == 1 and 1 < len(spellings) <= _MOST_ANSWERS
    return longest <= _CODE_LENGTH and not are_answers


def _amount(spelling: str) -> float:
    """The size of a number that may be written as a price, or NaN for any other text."""
    found = re.fullmatch(r"[$€£¥ ]*(-?\d[\d,]*\.?\d*(e[-+]\d+)?)[$€£¥% ]*", spelling)
    if found is None:
        return np.nan
    return float(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", found[1]).replace(",", ""))


def _shown(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)


class LabelValues:
    """The class of each of a column's distinct `values`, which are on `counts` rows each.

    `is_categorical` says that the user has declared the values to be classes. One that is spelled
    like a `known` class is that class.
    """

    def __init__(
        self,
        values: np.ndarray,
        counts: np.ndarray,
        n_rows: int,
        is_categorical: bool,
        unlabeled: Any,
        known: Any = (),
    ) -> None:
        self._values, self._counts, self._n_rows = values, counts, n_rows
        self._is_categorical = is_categorical
        self._known = {_plain_text(one): one for one in known}
        self._places: dict[str, list[int]] = defaultdict(list)
        for at, value in enumerate(values):
            self._places[spelling_of(value)].append(at)
        self._n_empty = n_rows - int(counts.sum()) + self._count(self._places.pop("", []))
        self._known_spellings = {text.casefold(): one for text, one in self._known.items()}
        self._markers = self._markers_of(unlabeled)
        self._n_marked = sum(self._count(self._places.pop(one, [])) for one in self._markers)

    def _count(self, places: list[int]) -> int:
        return int(self._counts[places].sum())

    def _markers_of(self, unlabeled: Any) -> set[str]:
        """The spellings of blanks. An empty one is the user's word that there are no others."""
        if isinstance(unlabeled, str) and unlabeled == AUTO:
            return set() if self._is_minus_one_a_class() else {"-1"}
        return {"" if pd.isna(one) else spelling_of(one) for one in markers_in(unlabeled)}

    def _is_minus_one_a_class(self) -> bool:
        if "-1" in self._known_spellings or "-2" in self._places:
            return True
        others = [one for one in {*self._places, *self._known_spellings} if one != "-1"]
        if "-1" not in self._places or not self._n_empty or np.isnan([*map(_amount, others)]).any():
            return False
        count = self._count(self._places["-1"])
        is_most = 2 * count > self._n_rows - self._n_empty
        if self._known or (is_most and len(others) > 1):
            raise UnclearBlankError(
                f"{self._n_empty:,} of the labels are empty, and {count:,} are -1.", -1
            )
        return True

    def classes(self, note: Callable[[str], None]) -> list[tuple[Any, list[int]]]:
        """Each class, and the positions of its spellings among the values."""
        found = []
        for spelling, places in self._places.items():
            for own in self._apart_by_case(spelling, places):
                name = self._name_of(spelling, own)
                if len(own) > 1:
                    shown = ", ".join(map(_shown, self._values[own]))
                    note(f"The labels {shown} are spellings of one class, {_shown(name)}.")
                found.append((name, own))
        return found

    def _apart_by_case(self, spelling: str, places: list[int]) -> list[list[int]]:
        cases = defaultdict(list)
        for at in places:
            cases[_plain_text(self._values[at])].append(at)
        if len(cases) == 1 or cases.keys() <= self._known.keys():
            return list(cases.values())
        if spelling in self._known_spellings:
            return [places]
        if self._is_categorical and len(spelling) <= _CODE_LENGTH:
            return list(cases.values())
        if not may_case_matter(self._places):
            return [places]
        raise InputError(
            f"The labels {', '.join(map(repr, cases))} differ only in case. If they are one class, "
            "spell them alike.",
            "If they are not, give y as a pandas Categorical.",
            flags="If they are not, give them names that differ in more.",
        )

    def _name_of(self, spelling: str, places: list[int]) -> Any:
        values, counts = self._values, self._counts
        if spelling in self._known_spellings:
            return self._known.get(_plain_text(values[places[0]]), self._known_spellings[spelling])

        def untidiness(at: int) -> tuple:
            text = str(values[at])
            return text != _plain_text(values[at]), -counts[at], text.swapcase()

        return values[min(places, key=untidiness)]

    def refuse_words_for_gaps(self) -> None:
        """Stop if a value that would become a class is what some program writes for a gap."""
        for spelling, places in self._places.items() if "" not in self._markers else ():
            if spelling in _GAP_WORDS and spelling not in self._known_spellings:
                count, value = self._count(places), self._values[places[0]]
                cause = f"{count:,} of the {self._n_rows:,} rows have the label {_shown(value)}."
                raise UnclearBlankError(
                    cause, value, sorted(self._markers) if self._n_marked else []
                )

    def refuse_measurements(self, note: Callable[[str], None]) -> None:
        """Stop if the new values are numbers that seldom repeat, or fractions that are no scale."""
        new = [one for one in self._places if one not in self._known_spellings]
        numbers = np.array([*map(_amount, new)])
        if self._is_categorical or not new or np.isnan(numbers).any():
            return
        n_labels = sum(self._count(self._places[one]) for one in new)
        finding = f"{n_labels:,} of the labels are {len(new):,} different numbers"
        mostly_differ, are_many = 2 * len(new) > n_labels, len(new) > _MOST_STEPS
        are_off_scale = are_many or bool((numbers % 0.5).any())
        if not (numbers % 1).any():
            are_measured = mostly_differ and are_many and np.ptp(numbers) > _SPREAD * len(new)
            are_measured &= 2 * len(new) > len(self._places)
            # One label for each code is a plan, and prices would be equal here and there.
            if are_measured and len(new) == n_labels and "".join(new).replace("-", "").isdigit():
                note(f"{finding}, each taken for a class. For measurements, use GraphRegressor.")
                return
        elif any(isinstance(one, str) for one in self._values):
            are_measured = mostly_differ and are_off_scale and len(new) > _MANY_FRACTIONS
        else:
            are_measured = are_many or (mostly_differ and are_off_scale)
        if are_measured:
            raise InputError(
                f"Unknown label type: {finding}, and look continuous.",
                "If they are measurements, use GraphRegressor; if they are classes, give y as a "
                "pandas Categorical.",
                flags="If they are measurements, set --method GraphRegressor; if they are classes, "
                "put a letter before each.",
            )
