"""Decides what a column holds, and reads it as that. No cell is retyped or dropped in silence."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.tables import cells as parse
from labelgraph.tables.cells import PLAIN, FaultyCell, Marks

NUMBER, DURATION, DATE, VECTOR = "number", "duration", "date", "vector"
CATEGORY, TEXT, UNUSED = "category", "text", "unused"
# Why a column is left out, when the user has nothing to decide.
NO_VALUES, ONE_VALUE = "has no values", "has only one value"

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|no|nr|number|row|rownames?)\W*$|^id[\W_]|^unnamed)|[a-z]I[Dd]$"
)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d[,' \u00a0\u202f]\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?")
_AMOUNT = re.compile(r"[-+(]?[$€£¥] ?[-+]?[\d., ]+\)?|[-+]?[\d.,]+ ?([$€£¥%]|[^\W\d]{1,3})")
_LOCAL_DATE = re.compile(r"\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]\d{1,4}([ T].*)?")
# Chinese and Japanese are written without spaces, so each of their letters counts as a word.
IDEOGRAPHS = "\u3040-\u30ff\u4e00-\u9fff"
_SPACED_WORD = re.compile(rf"[{IDEOGRAPHS}]|[^\s{IDEOGRAPHS}]+")
# Values are ids if this share are distinct; a few may repeat.
_DISTINCT_SHARE = 0.9
# Fewer values than this could all differ, or count up by one, by chance.
_FEW_VALUES = 20
# Names of categories are seldom longer than this many words, and seldom more than this many.
_SENTENCE_WORDS, _MANY_SENTENCES = 4, 100
# The look of a column is judged on this many of its distinct cells.
_JUDGED_CELLS = 1000


@dataclass(frozen=True)
class Reading:
    """How cells are read. With `impute`, a cell that holds no number is a gap, not an error."""

    marks: Marks = PLAIN
    impute: bool = False
    # What the values of a column's index are called in a message.
    row_word: str = "Row"
    note: Callable[[str], None] = lambda _: None

    def place(self, cells: pd.Series, position: int = 0) -> str:
        return f"{self.row_word} {cells.index[position]}, column {cells.name!r}"


@dataclass(eq=False)
class Column:
    """A column's values, read as its kind. `doubt` says why that kind may not be the one meant."""

    kind: str
    values: Any = None
    doubt: str | None = None


def read_as(kind: str, cells: pd.Series, reading: Reading) -> np.ndarray:
    """The values of a column of a known kind, with NaN or "" for a gap."""
    if kind in (CATEGORY, TEXT):
        return parse.as_text(cells)
    if kind == VECTOR:
        return _vectors(cells, reading)
    readers = {DATE: parse.as_days, DURATION: parse.as_seconds}
    values = readers[kind](cells) if kind in readers else parse.as_numbers(cells, reading.marks)
    _refuse_strays(kind, cells, values, reading)
    return values


def _refuse_strays(kind: str, cells: pd.Series, values: np.ndarray, reading: Reading) -> None:
    """Refuse a cell that has no value of this kind, and yet is no gap."""
    if not (unread := np.isnan(values)).any():
        return
    gaps = cells[unread]
    gaps = gaps[gaps.notna()]
    words = parse.words_in(gaps)
    if kind == NUMBER:
        _refuse_other_marks(words.rename(cells.name), reading)
    if reading.impute:
        return
    faulty = gaps[[isinstance(cell, FaultyCell) for cell in gaps]]
    if len(faulty):
        cell = faulty.iloc[0]
        where, what = reading.place(faulty), f"cell {cell.place} holds {cell.text}"
    elif len(words):
        wanted = {NUMBER: "finite number", DATE: "date such as 2024-01-31"}.get(kind, kind)
        where = reading.place(words.rename(cells.name))
        what = f"{words.iloc[0][:40]!r} is not a {wanted}"
    else:
        return
    raise InputError(
        f"{where}: {what}.",
        "Mend it or make it a gap, or name the column in TableEncoder's categorical or ignore.",
        flags="Mend it, or fill such cells with the column's median by --impute, or give the "
        "column to --categorical or --ignore.",
    )


def _has_other_marks(text: str, marks: Marks) -> bool:
    return bool(_COMMA_NUMBER.fullmatch(text if marks == PLAIN else text.replace(".", ",")))


def _refuse_other_marks(words: pd.Series, reading: Reading) -> None:
    """A number with another decimal mark must never become a gap, or a category."""
    distinct = words.drop_duplicates()
    for at, text in enumerate(distinct):
        if _has_other_marks(text, reading.marks):
            raise InputError(
                f"{reading.place(distinct, at)}: {text!r} is not a plain number.",
                "Convert the column to numbers, or name it in TableEncoder's categorical.",
                flags="Name its decimal mark with --decimal, as in --decimal ',', or its thousands "
                "separator with --thousands. If it is a code, give the column to --categorical.",
            )


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def _vectors(cells: pd.Series, reading: Reading) -> np.ndarray:
    """A column of lists of numbers as a matrix, with a row of NaN for each missing list."""
    lists = cells.to_numpy(object)
    sizes = np.array([len(cell) if _is_list(cell) else 0 for cell in lists])
    if len(words := parse.words_in(cells[sizes == 0])):
        raise InputError(f"{reading.place(words.rename(cells.name))} holds no list of numbers.")
    width = int(np.bincount(sizes[sizes > 0], minlength=1).argmax())
    if len(odd := np.flatnonzero((sizes != width) & (sizes > 0))):
        raise InputError(
            f"{reading.place(cells, odd[0])}: the list has {sizes[odd[0]]} numbers, and most have "
            f"{width}.",
            "Mend it, or leave the column out.",
            flags="Mend it, or leave the column out by --ignore.",
        )
    given = np.array(lists[sizes > 0].tolist())
    table = np.full((len(lists), width), np.nan, "f4" if given.dtype == "f4" else float)
    try:
        table[sizes > 0] = given
    except (TypeError, ValueError):
        raise InputError(f"Column {cells.name!r} must hold flat lists of numbers.") from None
    return table


def guess(cells: pd.Series, reading: Reading) -> Column:
    """Read a column as the kind that it seems to hold."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype.kind in "iuf":
        return Column(CATEGORY, parse.as_text(cells))
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    numbers = parse.as_numbers(cells, reading.marks)
    n_numbers = np.count_nonzero(~np.isnan(numbers))
    if n_numbers == len(cells) or (n_numbers and cells.dtype.kind in "iufb"):
        _refuse_strays(NUMBER, cells, numbers, reading)
        return Column(NUMBER, numbers)
    first = next(iter(cells.dropna()), None)
    if _is_list(first):
        item = next((item for cell in cells.dropna() for item in cell if _is_list(cell)), "")
        kind = TEXT if isinstance(item, str | dict) else VECTOR
        return Column(kind, read_as(kind, cells, reading))
    if isinstance(first, time | timedelta):
        return Column(DURATION, read_as(DURATION, cells, reading))
    if cells.dtype.kind == "M" or isinstance(first, pd.Period):
        return Column(DATE, read_as(DATE, cells, reading))
    words = parse.words_in(cells[np.isnan(numbers)]).rename(cells.name)
    if not (n_numbers or len(words)):
        return Column(UNUSED, doubt=NO_VALUES)
    if len(words) < n_numbers and (reading.impute or not _are_codes(numbers, words)):
        _refuse_strays(NUMBER, cells, numbers, reading)
        return Column(NUMBER, numbers)
    return _guess_among_words(cells, words, reading)


def _are_codes(numbers: np.ndarray, words: pd.Series) -> bool:
    """Whether numbers stand beside so many different words that they are names too, as tickets."""
    return words.nunique() > _FEW_VALUES and not np.any(numbers[~np.isnan(numbers)] % 1)


def _guess_among_words(cells: pd.Series, words: pd.Series, reading: Reading) -> Column:
    distinct = np.sort(words.unique())
    judged = distinct[:: -(-len(distinct) // _JUDGED_CELLS)]

    def most(is_such: Callable[[str], Any]) -> bool:
        return 2 * sum(bool(is_such(text)) for text in judged) > len(judged)

    if most(lambda text: _has_other_marks(text, reading.marks)) and not most(_LOCAL_DATE.fullmatch):
        _refuse_other_marks(words, reading)
    if 2 * np.count_nonzero(np.isfinite(parse.as_days(pd.Series(judged)))) > len(judged):
        return Column(DATE, read_as(DATE, cells, reading))
    texts, example = parse.as_text(cells), repr(words.iloc[0][:40])
    if len(distinct) == 1 and len(words) == len(cells) > 1:
        return Column(UNUSED, doubt=ONE_VALUE)
    is_varied = 2 * len(distinct) > len(words)
    are_many = len(distinct) >= _FEW_VALUES
    are_ids = are_many and len(distinct) > _DISTINCT_SHARE * len(words)
    for pattern, what in ((_LOCAL_DATE, "dates that are not ISO 8601"), (_AMOUNT, "amounts")):
        if are_many and most(pattern.fullmatch):
            doubt = f"holds {what}, such as {example}"
            return Column(UNUSED if is_varied else CATEGORY, texts, doubt)
    n_words = np.mean([len(_SPACED_WORD.findall(text)) for text in judged])
    if n_words >= _SENTENCE_WORDS and (is_varied or len(distinct) > _MANY_SENTENCES):
        return Column(TEXT, texts)
    if n_words > 1.5 and is_varied and are_many:
        return Column(TEXT, texts)
    if are_ids:
        return Column(UNUSED, doubt=f"looks like row ids, such as {example}")
    return Column(CATEGORY, texts)


def looks_like_ids(name: Any, values: np.ndarray) -> bool:
    """Whether some numbers count the rows, or are distinct and whole under a name such as "id"."""
    if _ID_NAME.search(str(name)):
        known = values[~np.isnan(values)]
        return len(np.unique(known)) > _DISTINCT_SHARE * len(known) and not (known % 1).any()
    if len(values) < _FEW_VALUES or values[-1] - values[0] != len(values) - 1:
        return False
    return bool(values[0] % 1 == 0 and (np.diff(values) == 1).all())
