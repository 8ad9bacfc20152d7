"""A whole table's parts, put together: the stored value behind `TableEncoder`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import column_names, counted
from labelgraph._core.lazy import Lazy
from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table, check_features
from labelgraph.storage.records import stored
from labelgraph.tables.columns import (
    CATEGORY,
    DATE,
    DURATION,
    LEAKS,
    NUMBER,
    TEXT,
    UNUSED,
    VECTOR,
    Column,
    LeftOut,
    Note,
    Reading,
    read_column,
    sentinels_in,
    settled,
)
from labelgraph.tables.inputs import GivenTable, as_frame, find_columns, is_numeric, with_fields
from labelgraph.tables.missing import without_gaps
from labelgraph.tables.parts import Category, Date, Number, Part, Vector
from labelgraph.tables.sentence_model import embedded, model_name
from labelgraph.tables.terms import Terms
from labelgraph.tables.text import Sentences, Text

# Gaps get a feature of their own if this share of a column is missing, in at most this many
# columns. Gaps that are strewn over more columns than that seldom mean anything.
_MARKED_SHARE, _MOST_MARKED = 0.02, 10
# A text or an embedding weighs as much as all the plain columns together, and at least this many.
_LEAST_BLOCK_VARIANCE = 8
# Columns are copied into the rows this many at a time, which fills whole lines of the cache.
_COLUMNS_AT_ONCE = 16
# Fewer new rows than this may well be mostly of new categories.
_MANY_ROWS = 20


class NewRows(NamedTuple):
    """The features of new rows, and how far each of their cells is a gap, from 0 to 1.

    The model that made them takes them as X, so that rows which are used twice are read once.
    """

    table: Table
    gaps: sp.csr_array | None = None
    # For each column of text, the share of each row's words that are unknown.
    unknown_words: Mapping[int, np.ndarray] = MappingProxyType({})
    # The names of the user's columns, if they have any.
    names: Sequence | None = None
    # Whether the rows are to be refused if most of them are unlike the fitted ones.
    must_be_alike: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    def however_unlike(self) -> "NewRows":
        return self._replace(must_be_alike=False)

    def take(self, rows: np.ndarray) -> "NewRows":
        gaps = None if self.gaps is None else self.gaps[rows]
        words = {at: shares[rows] for at, shares in self.unknown_words.items()}
        return self._replace(table=self.table[rows], gaps=gaps, unknown_words=words)


@stored("unused_part")
@dataclass(eq=False)
class Unused:
    reason: str

    kind = UNUSED

    def suffixes(self) -> list[str]:
        return []

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.empty((len(values), 0))

    def describe(self) -> str:
        return f"left out: it {self.reason}"


@stored("encoding")
@dataclass(eq=False)
class Encoding(Lazy):
    """Each column's name, part and count of gaps. `order` is that of their features."""

    names: list
    parts: list[Part]
    n_gaps: list[int]
    order: list[int]
    # Whether the features have been brought to a like spread, and so need no standardising.
    is_weighed: bool
    # How each column was written, so that new rows are read alike: see `Column.spelling`.
    spellings: list[str | None]

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each feature came from."""
        return np.repeat(self.order, [len(self.parts[at].suffixes()) for at in self.order])

    @cached_property
    def needed(self) -> list[int]:
        """All columns but those that gave the labels away, which new rows may well lack."""
        reasons = [one.value for one in LEAKS]
        return [
            at
            for at, part in enumerate(self.parts)
            if not (isinstance(part, Unused) and part.reason in reasons)
        ]

    @property
    def is_of_a_matrix(self) -> bool:
        """Whether each needed column is one feature, in its own units."""
        are_numbers = all(self.parts[at].kind == NUMBER for at in self.needed)
        return are_numbers and not self.is_weighed and len(self.sources) == len(self.needed)

    def sentinels(self, at: int) -> list[float]:
        return sentinels_in(self.spellings[at])

    @property
    def changes_nothing(self) -> bool:
        """Whether the fit's table was all plain numbers."""
        plain = all(part.kind == NUMBER for part in self.parts)
        return plain and not self.is_weighed and not any([*self.n_gaps, *self.spellings])

    def feature_names(self, names: Sequence | None = None) -> list[str]:
        names = self.names if names is None else names
        return [f"{names[at]}{end}" for at in self.order for end in self.parts[at].suffixes()]

    def by_column(self, shares: np.ndarray) -> np.ndarray:
        """Values of the features, summed for each of the table's own columns."""
        return np.bincount(self.sources, shares, minlength=len(self.names))

    def describe(self, at: int) -> str:
        sentinels = " or ".join(f"{one:g}" for one in self.sentinels(at))
        treatment = self.parts[at].describe()
        return f"{treatment}; {sentinels} counts as a gap" if sentinels else treatment

    def report(self) -> pd.DataFrame:
        rows = [
            (self.names[at], part.kind, self.n_gaps[at], len(part.suffixes()), self.describe(at))
            for at, part in enumerate(self.parts)
        ]
        return pd.DataFrame(rows, columns=["column", "kind", "gaps", "features", "treatment"])

    def transform(self, given: GivenTable) -> NewRows:
        """The features of new rows. Columns are found by name if both tables have names."""
        if sp.issparse(given.cells) and self.is_of_a_matrix:
            return NewRows(self._of_sparse(check_features(given.cells, gaps=True)))
        frame = with_fields(as_frame(given.cells), set(self.names))
        is_counted = column_names(frame) == [*range(frame.shape[1])]
        if is_counted and (frame.shape[1] == len(self.needed) or not given.is_frame):
            found = None
        else:
            found = find_columns(frame, self.names, self.order)
        if found is None:
            found = self._by_position(frame.shape[1])
        cells = {at: frame.iloc[:, found[at]].rename(self.names[at]) for at in self.order}
        return self._of_cells(cells, given.reading)

    def _by_position(self, width: int) -> np.ndarray:
        """Each column's place in a table that has all the columns, or just the needed ones."""
        if width not in (len(self.names), len(self.needed)):
            raise InputError(
                f"X has {width} features, but TableEncoder is expecting {len(self.names)} features "
                "as input.",
                flags="The columns have no names, so they are matched by position. Give the same "
                "columns as the fit had, and leave out any others with --ignore.",
            )
        places = np.arange(len(self.names))
        return places if width == len(self.names) else np.searchsorted(self.needed, places)

    def _of_sparse(self, table: Any) -> Table:
        """The needed columns. In sparse rows, a gap is a zero."""
        table = without_gaps(table[:, self._by_position(table.shape[1])[self.needed]], None)
        spellings = np.array(self.spellings, object)[self.needed]
        for spelling in set(spellings) - {None}:
            is_sentinel = np.isin(table.data, np.array(sentinels_in(spelling), table.dtype))
            table.data[is_sentinel & (spellings == spelling)[table.indices]] = 0
        return table

    def are_features(self, cells: Any) -> bool:
        """Whether a matrix holds features already: it cannot hold categories, dates or text."""
        width = cells.shape[-1] if isinstance(cells, np.ndarray) or sp.issparse(cells) else None
        if width != len(self.sources) or width in (len(self.names), len(self.needed)):
            return False
        return is_numeric(cells) and any(self.parts[at].kind != NUMBER for at in self.order)

    def _of_cells(self, cells: dict[int, pd.Series], reading: Reading) -> NewRows:
        """The features of new rows, from the cells of each column that is in `order`."""
        found = [
            read_column(cells[at], reading, self.parts[at].kind, self.spellings[at]) for at in cells
        ]
        values = {at: one.values for at, one in zip(cells, settled(found, reading), strict=True)}
        n_rows = len(next(iter(cells.values())))
        gaps = [sp.csc_array((n_rows, 1), dtype="f4")] * len(self.names)
        unknown_words = {}
        for at, column in values.items():
            part, name, is_gap = self.parts[at], self.names[at], gaps_in(column)
            if isinstance(part, Category) and not part.n_left_out:
                is_new = part.codes(column) < 0
                _tell_of_new_categories(name, is_new & ~is_gap, reading.note)
                is_gap |= is_new
            elif isinstance(part, Number) and ~np.isnan(part.median) and is_gap.any():
                rows = counted(is_gap.sum(), "row")
                reading.note(f"Column {name!r} is empty in {rows}, where {part.median:g} is used.")
            elif isinstance(part, Sentences):
                values[at] = part.vectors(column)
            elif isinstance(part, Text):
                # A text is a gap as far as its unknown terms outnumber the known ones.
                values[at] = terms = part.terms(column)
                is_gap = np.maximum(1 - 2 * terms.known_terms(part.words), 0)
                unknown_words[at] = terms.unknown_words(part.words)
            if is_gap.any():
                gaps[at] = sp.csc_array(is_gap[:, None], dtype="f4")
        every_gap = sp.csr_array(sp.hstack(gaps, format="csc"))
        return NewRows(self.features(values), every_gap, unknown_words)

    def features(self, values: dict[int, np.ndarray]) -> Table:
        parts = [(self.parts[at], values[at]) for at in self.order]
        if all(isinstance(part, Text) and part.axes is None for part, _ in parts):
            texts = [part.encode(one) for part, one in parts]
            return sp.csr_array(sp.hstack(texts, format="csr")) if texts[1:] else texts[0]
        is_single = self.is_weighed or all(one.dtype == np.float32 for _, one in parts)
        table = np.empty((len(parts[0][1]), len(self.sources)), "f4" if is_single else float)
        start = 0
        for some in chunks(len(parts), _COLUMNS_AT_ONCE):
            blocks = (part.encode(one).T for part, one in parts[some])
            is_narrow = all(isinstance(part, Number) for part, _ in parts[some])
            for block in [np.vstack(list(blocks))] if is_narrow else blocks:
                table[:, start : start + len(block)] = block.T
                start += len(block)
        return table


def of_plain_numbers(names: list) -> Encoding:
    """The encoding that picks some columns by name, and leaves their gaps as they are."""
    parts: list[Part] = [Number(NUMBER, np.nan) for _ in names]
    return Encoding(
        names, parts, [0] * len(names), [*range(len(names))], False, [None] * len(names)
    )


def _tell_of_new_categories(name: Any, is_new: np.ndarray, note: Note) -> None:
    rows = counted(is_new.sum(), "row")
    message = f"In {rows}, column {name!r} has a category that the fit did not see."
    if len(is_new) >= _MANY_ROWS and is_new.mean() > 0.5:
        warn(f"{message} Check that it is spelled as in the fit.")
    elif is_new.any():
        note(message)


def gaps_in(values: np.ndarray) -> np.ndarray:
    gaps = values == "" if values.dtype == object else np.isnan(values)
    return gaps if gaps.ndim == 1 else gaps.any(axis=1) | (gaps.shape[1] == 0)


def count_gaps(values: np.ndarray | None) -> int:
    return 0 if values is None else int(np.count_nonzero(gaps_in(values)))


class NoFeaturesError(InputError):
    """Every column was left out."""


def encode(names: list, columns: list[Column], reading: Reading) -> tuple[Table, Encoding]:
    """Learn each column's part, and make the features."""
    n_gaps = [count_gaps(column.values) for column in columns]
    used = [at for at, column in enumerate(columns) if column.kind != UNUSED]
    kinds = [columns[at].kind for at in used]
    is_one_block = kinds == [VECTOR] or set(kinds) <= {TEXT}
    weighed = not is_one_block and set(kinds) != {NUMBER}
    gappy = [
        at
        for at in used
        if columns[at].kind in (NUMBER, DURATION, DATE)
        and _MARKED_SHARE <= n_gaps[at] / len(columns[at].values) < 1
    ]
    marked = set() if reading.impute or len(gappy) > _MOST_MARKED else set(gappy)
    n_plain = sum(kind not in (TEXT, VECTOR) for kind in kinds)
    variance = max(n_plain, _LEAST_BLOCK_VARIANCE) if weighed else None

    model = None if reading.text_model is None else model_name(reading.text_model)
    found = {at: columns[at].values for at in used}
    if model:
        texts = (at for at in used if columns[at].kind == TEXT and n_gaps[at] < len(found[at]))
        found |= {at: embedded(model, found[at]) for at in texts}

    def part_of(at: int) -> Part:
        kind, values = columns[at].kind, found.get(at, columns[at].values)
        if kind == UNUSED:
            return Unused(columns[at].left_out.value)
        if kind == CATEGORY:
            return Category.of(names[at], values, reading.note)
        if kind == DATE:
            return Date.of(values, at in marked)
        if kind == VECTOR:
            return Vector.of(values, variance)
        if kind == TEXT and model and values.ndim == 2:
            return Sentences.of(model, values, variance)
        if kind == TEXT:
            found[at] = Terms.of(values)
            return Text.of(found[at], variance) or Unused(LeftOut.NO_WORDS.value)
        return Number.of(kind, values, weighed, at in marked)

    parts = [part_of(at) for at in range(len(columns))]
    order = [at for at in used if parts[at].kind != UNUSED]
    if not order:
        raise NoFeaturesError(
            "The table has no feature column.",
            "; ".join(f"{n!r} is {p.describe()}" for n, p in zip(names, parts[:5], strict=False)),
        )
    if weighed:
        # By name, so that the order of the table's columns changes nothing.
        order.sort(key=lambda at: (str(names[at]).casefold(), str(names[at])))
    encoding = Encoding(names, parts, n_gaps, order, weighed, [one.spelling for one in columns])
    return encoding.features(found), encoding
