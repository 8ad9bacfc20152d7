"""Reads a column: as its kind, or as a doubt that the user must settle. No value is skipped."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, warn
from labelgraph.tables import cell_values as parse
from labelgraph.tables import times
from labelgraph.tables.cell_values import PLAIN, UNCALCULATED, FaultyCell, Marks
from labelgraph.tables.images import holds_images, image_cells
from labelgraph.tables.terms import count_words, words_of

Note = Callable[[str], None]

NUMBER, DURATION, DATE, VECTOR = "number", "duration", "date", "vector"
CATEGORY, TEXT, IMAGE, UNUSED = "category", "text", "image", "unused"
# What Python has for each option that a message may name.
OPTIONS = {
    **{name: f"TableEncoder({name}=...)" for name in ("numeric", "categorical", "text", "ignore")},
    **{name: f"pandas.read_csv({name}=...)" for name in ("decimal", "thousands")},
    "id": "set_index(...)",
    "image_model": "image_model=",
    "impute": "pandas.to_numeric(errors='coerce')",
    "day_first": "pandas.to_datetime(dayfirst=True)",
    "month_first": "pandas.to_datetime(dayfirst=False)",
    "year_first": "pandas.to_datetime(yearfirst=True)",
}
# Values are ids if this share are distinct; a few may repeat.
DISTINCT_SHARE = 0.9
# Fewer values than this could all differ, or count up by one, by chance.
FEW_VALUES = 20
# A message lists this many columns, which is about a screenful.
MOST_LISTED = 30
# Names of categories are seldom longer than this many words, and seldom more than this many.
_SENTENCE_WORDS, _MANY_SENTENCES = 4, 100
# A column with at most this many values, such as the 25 chromosomes, may be categories of any form.
_FEW_CATEGORIES = 30
# Numbers with more different endings than this are codes, such as the seats of a theatre.
_FEW_UNITS = 5
# The look of a column is judged on this many of its distinct cells.
_JUDGED_CELLS = 1000
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d(,\d+|[' \u00a0\u202f]\d{3})+(\.\d+)?([eE][-+]?\d+)?")
_CUT_LIST = re.compile(r"\[[-+\d.,e\s]+(\.\.\.[-+\d.,e\s]*\]?)?")


class LeftOut(Enum):
    """Why a column gives no feature. A model keeps the reason, so it must not quote a cell."""

    NOT_WANTED = "was not wanted"
    NO_VALUES = "has no values"
    ONE_VALUE = "has only one value"
    NO_WORDS = "has no words"
    NO_IMAGES = "has no image that can be read"
    IDS = "looks like row ids"
    COPY = "is a copy of the labels"
    LABELLED_ONLY = "only tells the labelled rows from the others"


# A model that left a column out for these reasons takes a matrix with that column or without it.
LEAKS = (LeftOut.COPY, LeftOut.LABELLED_ONLY)


class Cause(Enum):
    """Why a column cannot be read, with the advice that settles it."""

    STRAY = (
        "Correct it, or treat such values as empty with {impute}, or name the column in "
        "{categorical} or {ignore}."
    )
    MARKS = (
        "Name its decimal mark with {decimal}, or its thousands separator with {thousands}. If it "
        "is a code, name the column in {categorical}."
    )
    UNITS = "Write them all in one unit, or name the column in {categorical} or {ignore}."
    DATE_ORDER = (
        "Say which is meant: {day_first}, {month_first} or {year_first}. If it is not a date, name "
        "the column in {categorical} or {ignore}."
    )
    LISTS = "Correct it, or name the column in {text} or {ignore}."
    OBJECTS = (
        "Such values cannot be compared. If they are images, name a model with {image_model}. If "
        "not, turn each into a list of numbers, such as an embedding, or name the column in "
        "{ignore}."
    )
    FORMULAS = "Open the workbook in a spreadsheet, calculate it, and save it again."


class Doubt(NamedTuple):
    cause: Cause
    finding: str


@dataclass(eq=False)
class Column:
    """A column's values, read as its kind, with NaN or "" for a gap."""

    kind: str
    values: Any = None
    # The unit that its numbers were written with, their sentinels, or the order of its dates.
    spelling: str | None = None
    left_out: LeftOut = LeftOut.NOT_WANTED


@dataclass(frozen=True)
class Reading:
    """How cells are read, and how the user is told of them. The defaults are Python's."""

    marks: Marks = PLAIN
    # Whether a cell that holds no number, among numbers, is a gap.
    impute: bool = False
    date_order: str | None = None
    # What the values of a column's index are called in a message.
    row_word: str = "Row"
    options: Mapping[str, str] = field(default_factory=OPTIONS.copy)
    note: Note = lambda _: None
    warn: Note = warn
    # The names or the folders of the models that embed the texts and the images, if any.
    text_model: Any = None
    image_model: Any = None
    # Where the relative paths of images start, if not in the working folder.
    folder: Path | None = None
    # Whether each group of columns is encoded by itself, for an estimator that weighs the groups.
    splits_groups: bool = False
    # Whether even typed numbers are read column by column, so that a bad one is named by its line.
    is_of_a_file: bool = False

    def place(self, cells: pd.Series, position: int = 0) -> str:
        return f"{self.row_word} {cells.index[position]}, column {cells.name!r}"


def settled(found: list[Column | Doubt], reading: Reading) -> list[Column]:
    """The columns, if none is in doubt. Otherwise one error names all that are."""
    findings = defaultdict(list)
    for doubt in (one for one in found if isinstance(one, Doubt)):
        findings[doubt.cause].append(doubt.finding)
    sentences = []
    for cause, listed in findings.items():
        more = [f"{len(listed)} columns are like this."] if len(listed) > MOST_LISTED else []
        sentences += [*listed[:MOST_LISTED], *more, cause.value.format_map(reading.options)]
    if sentences:
        raise InputError(" ".join(sentences))
    return [one for one in found if isinstance(one, Column)]


def read_column(
    cells: pd.Series, reading: Reading, kind: str | None = None, spelling: str | None = None
) -> Column | Doubt:
    """Read a column as a known `kind` and `spelling`, or as the kind that it seems to hold."""
    if kind == UNUSED:
        return Column(UNUSED)
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported in column {cells.name!r}. Give real numbers.")
    if doubt := faulty_cell(cells, reading):
        return doubt
    if kind == IMAGE or (kind is None and reading.image_model and holds_images(cells)):
        return Column(IMAGE, image_cells(cells, reading.folder, reading.row_word))
    if kind in (None, TEXT) and (doubt := _unreadable_object(cells, reading)):
        return doubt
    if kind is not None:
        return _read_as(kind, cells, reading, spelling)
    found = _guess(cells, reading)
    is_mixed = isinstance(found, Doubt) and found.cause in (Cause.STRAY, Cause.UNITS)
    if is_mixed and cells.dtype.kind in "OU":
        # A few values that repeat, such as 0, 1, 2 and "3+", lose nothing as categories.
        words = parse.words_in(cells)
        if words.nunique() <= min(_FEW_CATEGORIES, len(words) / 2):
            return _read_as(CATEGORY, cells, reading, None)
    return found


def _unreadable_object(cells: pd.Series, reading: Reading) -> Doubt | None:
    """The first cell that would be read by how Python prints it, such as an image or its bytes."""
    objects = cells.to_numpy() if cells.dtype.kind in "OS" else ()
    is_plain = all(one is not bytes and parse.has_own_text(one) for one in {*map(type, objects)})
    for at, cell in enumerate(() if is_plain else objects):
        if parse.is_binary(cell) or not parse.has_own_text(type(cell)):
            what = "binary data" if isinstance(cell, bytes) else f"a {type(cell).__name__} object"
            return Doubt(Cause.OBJECTS, f"{reading.place(cells, at)}: it holds {what}.")
    return None


def faulty_cell(cells: pd.Series, reading: Reading) -> Doubt | None:
    """The first cell of a sheet that has no value, and is no gap either."""
    for at, cell in enumerate(cells.to_numpy() if cells.dtype == object else ()):
        if isinstance(cell, FaultyCell) and cell.text != "#N/A":
            finding = f"{reading.place(cells, at)}: {cell.place} holds {cell.text}."
            if cell.text == UNCALCULATED or not reading.impute:
                return Doubt(Cause.FORMULAS if cell.text == UNCALCULATED else Cause.STRAY, finding)
    return None


def _read_as(kind: str, cells: pd.Series, reading: Reading, spelling: str | None) -> Column | Doubt:
    if kind in (CATEGORY, TEXT):
        return Column(kind, parse.as_text(cells))
    if kind == VECTOR:
        return _vectors(cells, reading)
    if kind == DATE:
        return _dates(cells, reading, reading.date_order or spelling)
    if kind == DURATION:
        return _without_strays(Column(kind, times.as_seconds(cells)), cells, reading)
    if sentinels := sentinels_in(spelling):
        column = _read_as(kind, cells, reading, None)
        return column if isinstance(column, Doubt) else with_gaps(column, sentinels)
    if spelling:
        codes, distinct = pd.factorize(parse.as_text(cells))
        amounts = zip(distinct, map(parse.split_amount, distinct), strict=True)
        bare = [number if unit == spelling else text for text, (number, unit) in amounts]
        cells = pd.Series(np.array(bare, object)[codes], cells.index, object, cells.name)
    numbers = Column(NUMBER, parse.as_numbers(cells, reading.marks), spelling)
    return _without_strays(numbers, cells, reading)


def spelling_of_gaps(sentinels: list[float]) -> str | None:
    return " ".join(map(repr, sentinels)) or None


def sentinels_in(spelling: str | None) -> list[float]:
    """The numbers that a column writes for its gaps. A unit has no digit."""
    return [*map(float, spelling.split())] if spelling and re.search(r"\d", spelling) else []


def with_gaps(column: Column, sentinels: list[float]) -> Column:
    """A column of numbers, with gaps for its sentinels, which become its spelling."""
    is_gap = np.isin(column.values, np.array(sentinels, column.values.dtype))
    return Column(NUMBER, np.where(is_gap, np.nan, column.values), spelling_of_gaps(sentinels))


def _without_strays(column: Column, cells: pd.Series, reading: Reading) -> Column | Doubt:
    """The column, unless a cell has no value of its kind, and yet is no gap."""
    if not (unread := np.isnan(column.values)).any():
        return column
    words = parse.words_in(cells[unread].dropna()).drop_duplicates().rename(cells.name)
    for at, text in enumerate(words if column.kind == NUMBER else ()):
        # A number with another decimal mark or unit must never become a gap.
        if _has_other_marks(text, reading.marks):
            return Doubt(
                Cause.MARKS, f"{reading.place(words, at)}: {text!r} is not a plain number."
            )
        if parse.split_amount(text)[1]:
            others = f"is {column.spelling!r}" if column.spelling else "is not written"
            finding = f"{reading.place(words, at)}: {text!r} is among numbers whose unit {others}."
            return Doubt(Cause.UNITS, finding)
    if reading.impute or not len(words):
        return column
    wanted = {NUMBER: "finite number", DATE: "date like the others"}.get(column.kind, column.kind)
    return Doubt(Cause.STRAY, f"{reading.place(words)}: {words.iloc[0][:40]!r} is not a {wanted}.")


def _has_other_marks(text: str, marks: Marks) -> bool:
    return bool(_COMMA_NUMBER.fullmatch(text if marks == PLAIN else text.replace(".", ",")))


def _dates(cells: pd.Series, reading: Reading, order: str | None) -> Column | Doubt:
    days = times.as_days(cells)
    order, *rivals = [order] if order else times.likely_orders(days)
    column = _without_strays(Column(DATE, days[order], None if rivals else order), cells, reading)
    if isinstance(column, Doubt):
        return column
    for rival in rivals:
        if (differs := np.nan_to_num(days[rival]) != np.nan_to_num(days[order])).any():
            text, names = parse.text_of(cells[differs].iloc[0]), times.DATE_ORDERS
            finding = f"{text!r} may have the {names[order]}, or the {names[rival]}."
            return Doubt(Cause.DATE_ORDER, f"{reading.place(cells[differs])}: {finding}")
    column.values = np.where(np.isinf(column.values), np.nan, column.values)
    return column


def _vectors(cells: pd.Series, reading: Reading) -> Column | Doubt:
    """A column of lists of numbers as a matrix, with a row of NaN for each missing list."""
    lists = [parse.as_list(cell) for cell in cells.to_numpy(object)]
    if len(words := parse.words_in(cells[[one is None for one in lists]]).rename(cells.name)):
        is_cut = _CUT_LIST.fullmatch(words.iloc[0])
        what = (
            "was cut short when it was written as text" if is_cut else "does not hold only numbers"
        )
        return Doubt(Cause.LISTS, f"{reading.place(words)}: the list {what}.")
    sizes = np.array([0 if one is None else len(one) for one in lists])
    width = int(np.bincount(sizes[sizes > 0], minlength=1).argmax())
    if len(odd := np.flatnonzero((sizes != width) & (sizes > 0))):
        finding = f"the list has {sizes[odd[0]]} numbers, and most have {width}."
        return Doubt(Cause.LISTS, f"{reading.place(cells, odd[0])}: {finding}")
    try:
        given = np.array([lists[at] for at in np.flatnonzero(sizes)])
        table = np.full((len(lists), width), np.nan, "f4" if given.dtype == "f4" else float)
        table[sizes > 0] = given
    except (TypeError, ValueError):
        return Doubt(Cause.LISTS, f"Column {cells.name!r} must hold flat lists of numbers.")
    return Column(VECTOR, table)


def _guess(cells: pd.Series, reading: Reading) -> Column | Doubt:
    if not (is_known := cells.notna().to_numpy()).any():
        return Column(UNUSED, left_out=LeftOut.NO_VALUES)
    first = cells.iloc[is_known.argmax()]
    if isinstance(first, list | tuple | np.ndarray):
        item = next((item for cell in cells[is_known] if np.iterable(cell) for item in cell), "")
        return _read_as(TEXT if isinstance(item, str | dict) else VECTOR, cells, reading, None)
    if cells.dtype.kind in "mM" or isinstance(first, pd.Period):
        return _read_as(DURATION if cells.dtype.kind == "m" else DATE, cells, reading, None)
    if parse.is_categorical(cells):
        return _guess_among_words(cells, parse.words_in(cells), reading)
    numbers = Column(NUMBER, parse.as_numbers(cells, reading.marks))
    n_numbers = np.count_nonzero(is_number := ~np.isnan(numbers.values))
    if is_number.all() or cells.dtype.kind in "iufb":
        return _without_strays(numbers, cells, reading)
    words = parse.words_in(cells[~is_number])
    if len(words) < n_numbers:
        # Whole numbers beside many different words are names too, as of tickets.
        are_codes = words.nunique() > FEW_VALUES and not np.any(numbers.values[is_number] % 1)
        if reading.impute or not are_codes:
            return _without_strays(numbers, cells, reading)
    return _guess_among_words(cells, words, reading)


def _guess_among_words(cells: pd.Series, words: pd.Series, reading: Reading) -> Column | Doubt:
    if not len(distinct := sorted(words.unique())):
        return Column(UNUSED, left_out=LeftOut.NO_VALUES)
    if len(distinct) == 1 and len(words) == len(cells) > 1:
        return Column(UNUSED, left_out=LeftOut.ONE_VALUE)
    judged = pd.Series(distinct[:: -(-len(distinct) // _JUDGED_CELLS)], dtype=object)
    if any(np.mean(~np.isnan(days)) > 0.5 for days in times.as_days(judged).values()):
        return _read_as(DATE, cells, reading, None)
    is_varied, are_many = 2 * len(distinct) > len(words), len(distinct) >= FEW_VALUES
    if not parse.is_categorical(cells) and (kind := _kind_of_numbers(judged, reading.marks)):
        return _read_as(kind, cells, reading, usual_unit(judged))
    n_words = judged.map(count_words).mean()
    is_meant = reading.text_model is not None or len(distinct) > _MANY_SENTENCES
    is_prose = n_words >= _SENTENCE_WORDS and (is_varied or is_meant)
    if is_prose or (n_words > 1.5 and is_varied and are_many and _share_words(judged)):
        return _read_as(TEXT, cells, reading, None)
    if are_many and len(distinct) > DISTINCT_SHARE * len(words):
        return Column(UNUSED, left_out=LeftOut.IDS)
    return _read_as(CATEGORY, cells, reading, None)


def is_text_when_alone(cells: pd.Series, column: Column, reading: Reading) -> bool:
    """Whether words that seem to be ids or categories are text, if no other column is used.

    With a sentence model, nothing else can be meant. Without, words that seldom repeat can only be
    compared by their letters. Codes, which have digits, cannot be compared at all.
    """
    if column.kind != CATEGORY and column.left_out is not LeftOut.IDS:
        return False
    distinct = (words := parse.words_in(cells)).drop_duplicates()
    is_varied = len(distinct) >= FEW_VALUES and 2 * len(distinct) > len(words)
    are_words = is_varied and distinct.str.contains(r"\d").mean() < 0.5
    return are_words or reading.text_model is not None


def _kind_of_numbers(texts: pd.Series, marks: Marks) -> str | None:
    """The kind, if most of some texts are numbers in another form."""
    if np.mean([parse.as_list(t) is not None or bool(_CUT_LIST.fullmatch(t)) for t in texts]) > 0.5:
        return VECTOR
    if np.mean(~np.isnan(times.as_seconds(texts))) > 0.5:
        return DURATION
    if np.mean([_has_other_marks(text, marks) for text in texts]) > 0.5:
        return NUMBER
    units = [unit for _, unit in map(parse.split_amount, texts) if unit]
    are_amounts = 2 * len(units) > len(texts) and len(set(units)) <= _FEW_UNITS
    # A few values such as 4G and 5G are names.
    return NUMBER if are_amounts and (len(texts) >= FEW_VALUES or not units[0].isalpha()) else None


def usual_unit(cells: pd.Series) -> str | None:
    texts = parse.as_text(cells.dropna().iloc[:_JUDGED_CELLS])
    units = Counter(unit for _, unit in map(parse.split_amount, texts) if unit)
    return max(units, key=units.__getitem__, default=None)


def _share_words(texts: pd.Series) -> bool:
    """Whether some word joins some of the texts, and not all: "Plot 1" and "Plot 2" are ids."""
    counts = Counter(word for text in texts for word in set(words_of(text.casefold())))
    return any(1 < count < len(texts) for count in counts.values())
