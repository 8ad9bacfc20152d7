"""Which values of a column of labels are blanks, which are one class, and which leave a doubt.

Everything here works on the distinct values, for Python and the command line alike.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, UnclearBlankError

# The default of `unlabeled`: -1 marks a blank, unless the blanks are empty and it reads as a class.
AUTO = "auto"

# What programs write for a gap. These are doubted wherever they appear.
_GAP_WORDS = {"na", "n/a", "#n/a", "nan", "<na>", "null", "nat", "?"}
# What people write for one, and what is left of -1 in an unsigned integer or in one letter.
_MARKER_WORDS = {"unknown", "unlabeled", "unlabelled", "unassigned", "missing", "tbd"}
_MARKER_NUMBERS = {*(2**bits - 1 for bits in (8, 16, 32, 64)), 999, 9999, -99, -100, -999, -9999}
# Any value on more than this share of the rows is doubted, if no row is blank.
_NEARLY_ALL = 0.85
# Numbers are measurements if most of them differ, and they are more than so many fractions, or so
# many whole numbers that lie too far apart to count the classes.
_MANY_FRACTIONS, _MANY_WHOLE_NUMBERS, _SPREAD = 8, 20, 2
# In codes this short, such as letters or genotypes, the case may be the meaning.
_CODE_LENGTH = 2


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


def _amount(spelling: str) -> float:
    """The size of a number that may be written as a price, or NaN for any other text."""
    found = re.fullmatch(r"[$€£¥ ]*(-?\d[\d,]*\.?\d*(e[-+]\d+)?)[$€£¥% ]*", spelling)
    if found is None:
        return np.nan
    return float(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", found[1]).replace(",", ""))


def _shown(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)


@dataclass(eq=False)
class Tally:
    """The distinct values of a column, the rows that have each, and the rows that are null.

    `is_categorical` says that the user has declared the values to be classes.
    """

    values: np.ndarray
    counts: np.ndarray
    n_null: int
    is_categorical: bool


class Reading:
    """The class of each value of a tally. A value that is spelled like a `known` class is that."""

    def __init__(self, tally: Tally, unlabeled: Any, known: Any) -> None:
        self._tally = tally
        self._known = {_plain_text(one): one for one in known}
        self._places: dict[str, list[int]] = defaultdict(list)
        for at, value in enumerate(tally.values):
            self._places[spelling_of(value)].append(at)
        self._n_rows = tally.n_null + int(tally.counts.sum())
        self._n_empty = tally.n_null + self._count(self._places.pop("", []))
        self._known_spellings = {text.casefold(): one for text, one in self._known.items()}
        self._markers = self._markers_of(unlabeled)
        self._n_marked = sum(self._count(self._places.pop(one, [])) for one in self._markers)

    def _count(self, places: list[int]) -> int:
        return int(self._tally.counts[places].sum())

    def _markers_of(self, unlabeled: Any) -> set[str]:
        """The spellings of blanks. An empty one is the user's word that there are no others."""
        if isinstance(unlabeled, str) and unlabeled == AUTO:
            return set() if self._is_minus_one_a_class() else {"-1"}
        markers = unlabeled if isinstance(unlabeled, list | tuple | set) else [unlabeled]
        if any(np.ndim(one) != 0 for one in markers):
            raise InputError(f"unlabeled must be a value, or a list of values; got {unlabeled!r}.")
        return {"" if pd.isna(one) else spelling_of(one) for one in markers}

    def _is_minus_one_a_class(self) -> bool:
        if "-1" in self._known_spellings:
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
                    shown = ", ".join(map(_shown, self._tally.values[own]))
                    note(f"The labels {shown} are spellings of one class, {_shown(name)}.")
                found.append((name, own))
        return found

    def _apart_by_case(self, spelling: str, places: list[int]) -> list[list[int]]:
        cases = defaultdict(list)
        for at in places:
            cases[_plain_text(self._tally.values[at])].append(at)
        if len(cases) == 1 or cases.keys() <= self._known.keys():
            return list(cases.values())
        if spelling in self._known_spellings or max(map(len, self._places)) > _CODE_LENGTH:
            return [places]
        if self._tally.is_categorical:
            return list(cases.values())
        raise InputError(
            f"The labels {', '.join(map(repr, cases))} differ only in case. If they are one class, "
            "spell them alike.",
            "If they are not, give y as a pandas Categorical.",
            flags="If they are not, give them names that differ in more.",
        )

    def _name_of(self, spelling: str, places: list[int]) -> Any:
        values, counts = self._tally.values, self._tally.counts
        if spelling in self._known_spellings:
            return self._known.get(_plain_text(values[places[0]]), self._known_spellings[spelling])

        def untidiness(at: int) -> tuple:
            text = str(values[at])
            return text != _plain_text(values[at]), -counts[at], text.swapcase()

        return values[min(places, key=untidiness)]

    def refuse_blanks_as_classes(self) -> None:
        """Stop if a value that would become a class may well mark the rows with no label."""
        if "" in self._markers:
            return
        is_all_labelled = not (self._n_empty or self._n_marked)
        for spelling, places in self._places.items():
            count, value = self._count(places), self._tally.values[places[0]]
            share = count / self._n_rows
            if spelling in self._known_spellings:
                continue
            if spelling in _GAP_WORDS or _plain_text(value) == "None":
                is_doubted = True
            elif self._looks_like_a_marker(spelling):
                is_doubted = is_all_labelled or share > 0.5
            else:
                # Were one of two values the blank, a single class would be left.
                is_doubted = is_all_labelled and share > _NEARLY_ALL and len(self._places) > 2
            if is_doubted:
                cause = f"{count:,} of the {self._n_rows:,} rows have the label {_shown(value)}."
                raise UnclearBlankError(cause, value, sorted(self._markers) * bool(self._n_marked))

    def _looks_like_a_marker(self, spelling: str) -> bool:
        if re.fullmatch(r"-?\d{1,20}", spelling):
            return int(spelling) in _MARKER_NUMBERS and str(int(spelling) - 1) not in self._places
        return spelling in _MARKER_WORDS or (spelling == "-" and "+" not in self._places)

    def refuse_measurements(self) -> None:
        n_values = len(self._places)
        n_labels = self._n_rows - self._n_empty - self._n_marked
        n_known = len(self._places.keys() & self._known_spellings)
        if self._tally.is_categorical or 2 * n_values <= n_labels or 2 * n_known >= n_values:
            return
        numbers = np.array([*map(_amount, self._places)])
        are_fractions = n_values > _MANY_FRACTIONS and (numbers % 1 > 0).any()
        are_spread = n_values > _MANY_WHOLE_NUMBERS and np.ptp(numbers) > _SPREAD * n_values
        if np.isfinite(numbers).all() and (are_fractions or are_spread):
            raise InputError(
                f"The {n_labels:,} labels are {n_values:,} different numbers.",
                "If they are measurements, use GraphRegressor; if they are classes, give y as a "
                "pandas Categorical.",
                flags="If they are measurements, set --method GraphRegressor; if they are classes, "
                "put a letter before each.",
            )


def refuse_markers_among_values(values: np.ndarray) -> None:
    """Stop if numeric targets, a row each with NaN for a gap, seem to mark gaps with a number."""
    for marker in (-1, *sorted(_MARKER_NUMBERS)):
        is_marked = (values == marker).all(axis=1)
        if (count := np.count_nonzero(is_marked)) < 2:
            continue
        others = values[~is_marked]
        others = others[~np.isnan(others)]
        # Signs, and scales such as -1, 0, 1, have -1 as a value like any other.
        if len(others) == 0 or (marker == -1 and np.isin(others, (-1, 1)).all()):
            continue
        is_apart = marker < 0 and others.min() >= 0 and ((others % 1 > 0).any() or others.min() > 1)
        if 2 * count > len(values) or is_apart:
            raise InputError(
                f"{count:,} of the {len(values):,} rows have the value {marker}.",
                "If it marks an unknown value, replace it by NaN; if it is a true one, add a "
                "constant to y.",
                flags=f"If it marks an unknown value, set --unlabeled={marker}; if it is a true "
                "one, add a constant to the column.",
            )
