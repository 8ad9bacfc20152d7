"""A whole table's parts, put together: the stored value behind `TableEncoder`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import column_names, counted, some_of
from labelgraph._core.lazy import Lazy
from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table, as_csr, check_features
from labelgraph.storage.records import stored
from labelgraph.tables.columns import (
    IMAGE,
    LEAKS,
    NUMBER,
    TEXT,
    UNUSED,
    Note,
    Reading,
    read_column,
    sentinels_in,
    settled,
)
from labelgraph.tables.inputs import GivenTable, as_frame, find_columns, is_numeric, with_fields
from labelgraph.tables.missing import without_gaps
from labelgraph.tables.parts import Category, Embedding, Number, Part
from labelgraph.tables.pretrained import PretrainedModel
from labelgraph.tables.text import Joined, Text, joined

# Columns are copied into the rows this many at a time, which fills whole lines of the cache.
_COLUMNS_AT_ONCE = 16
# Fewer new rows than this may well be mostly of new categories.
_MANY_ROWS = 20


class NewRows(NamedTuple):
    """The features of new rows, and how far each of their cells is a gap, from 0 to 1.

    The model that made them takes them as X, so that rows which are used twice are read once.
    """

    table: Table
    # Each group of columns has its own run of these, with a place for every column of the table.
    gaps: sp.csr_array | None = None
    # For each column of text, the share of each row's words that are unknown.
    unknown_words: Mapping[int, np.ndarray] = MappingProxyType({})
    # The names of the user's columns, if they have any.
    names: Sequence | None = None
    # Whether the rows are to be refused if most of them are unlike the fitted ones.
    must_be_alike: bool = True
    # Marks the rows that have no image. A single method sets it each time that it takes the rows.
    lack_images: np.ndarray | bool = False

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
    """Each column's name, part and count of gaps. `order` is that of their features.

    A table that was split has an encoding for each of its `groups` of columns, with the same
    `names`. Its features are theirs, side by side.
    """

    names: list
    parts: list[Part]
    n_gaps: list[int]
    order: list[int]
    # Whether the features have been brought to a like spread, and so need no standardising.
    is_weighed: bool
    # How each column was written, so that new rows are read alike: see `Column.spelling`.
    spellings: list[str | None]
    groups: list["Encoding"] = field(default_factory=list)

    @classmethod
    def of_groups(cls, groups: list["Encoding"]) -> "Encoding":
        """A column that is in several groups is shown with its part in the first."""
        if len(groups) == 1:
            return groups[0]
        used = {at: group.parts[at] for group in reversed(groups) for at in group.order}
        parts = [used.get(at, part) for at, part in enumerate(groups[0].parts)]
        return replace(groups[0], parts=parts, order=sorted(used), groups=groups)

    @property
    def blocks(self) -> list[tuple[int, Part]]:
        """Each part that is used, and its column, in the order of the features."""
        return [(at, group.parts[at]) for group in self.groups or [self] for at in group.order]

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each feature came from."""
        columns, parts = zip(*self.blocks, strict=True)
        return np.repeat(columns, [len(part.suffixes()) for part in parts])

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

    @property
    def is_sparse(self) -> bool:
        """Whether it has a feature for each word."""
        return any(isinstance(part, Text) and part.axes is None for _, part in self.blocks)

    @property
    def title(self) -> str:
        """What to call it, as one group of a table's columns."""
        if self.is_weighed:
            return "the other columns"
        part = self.blocks[0][1]
        aspects = {IMAGE: "images", TEXT: "words" if isinstance(part, Text) else "meaning"}
        aspect = aspects.get(part.kind, "numbers")
        return f"the {aspect} of {some_of([self.names[at] for at in self.order])}"

    @property
    def models(self) -> dict[str, PretrainedModel]:
        """The pretrained model of each kind of column that has one."""
        return {part.kind: part.source for _, part in self.blocks if isinstance(part, Embedding)}

    def missing_images(self, table: Table) -> np.ndarray:
        """Marks the rows of the features in which every image is a gap."""
        parts = {at: part for at, part in self.blocks if part.kind == IMAGE}
        if not parts:
            return np.zeros(table.shape[0], bool)
        gaps = [part.encode(np.empty((1, 0))) for part in parts.values()]
        own = table[:, np.isin(self.sources, [*parts])]
        own = own if isinstance(own, np.ndarray) else own.toarray()
        return (own == np.hstack(gaps)).all(axis=1)

    def sentinels(self, at: int) -> list[float]:
        return sentinels_in(self.spellings[at])

    @property
    def changes_nothing(self) -> bool:
        """Whether the fit's table was all plain numbers."""
        plain = all(part.kind == NUMBER for part in self.parts)
        return plain and not self.is_weighed and not any([*self.n_gaps, *self.spellings])

    def feature_names(self, names: Sequence | None = None) -> list[str]:
        names = self.names if names is None else names
        return [f"{names[at]}{end}" for at, part in self.blocks for end in part.suffixes()]

    def by_column(self, shares: np.ndarray) -> np.ndarray:
        """Values of the features, summed for each of the table's own columns."""
        return np.bincount(self.sources, shares, minlength=len(self.names))

    def describe(self, at: int) -> str:
        sentinels = " or ".join(f"{one:g}" for one in self.sentinels(at))
        parts = [group.parts[at] for group in self.groups if at in group.order] or [self.parts[at]]
        treatment = "; ".join(dict.fromkeys(part.describe() for part in parts))
        return f"{treatment}; {sentinels} counts as a gap" if sentinels else treatment

    def report(self) -> pd.DataFrame:
        widths = np.bincount(self.sources, minlength=len(self.names))
        rows = [
            (self.names[at], part.kind, self.n_gaps[at], widths[at], self.describe(at))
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
        if not self.groups:
            return self.of_values(values, reading)
        each = [group.of_values(values, reading) for group in self.groups]
        return NewRows(
            side_by_side([one.table for one in each]),
            sp.csr_array(sp.hstack([one.gaps for one in each], format="csr")),
            {at: shares for one in each for at, shares in one.unknown_words.items()},
        )

    def of_values(self, values: dict[int, Any], reading: Reading) -> NewRows:
        """The features of one group of columns, from the values that were read."""
        values = {at: values[at] for at in self.order}
        if later := [at for at in self.order if isinstance(self.parts[at], Joined)]:
            first = self.order[self.order.index(later[0]) - 1]
            values[first] = joined([values[at] for at in (first, *later)])
        n_rows = len(values[self.order[0]])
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
            elif isinstance(part, Embedding):
                values[at] = part.source.embed(column)
                is_gap = gaps_in(values[at])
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
        parts = [(part, values[at]) for at, part in self.blocks if not isinstance(part, Joined)]
        if self.is_sparse:
            return side_by_side([part.encode(one) for part, one in parts])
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


def side_by_side(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if not any(map(sp.issparse, tables)):
        return np.hstack(tables, dtype="f4")
    return as_csr(sp.hstack([sp.csr_array(one, dtype="f4") for one in tables], format="csr"))


def split(rows: NewRows, groups: Sequence[Any]) -> list[NewRows]:
    """The rows as each of a table's encodings of `groups` gives them. Only words stay sparse."""
    if len(groups) == 1:
        return [rows]
    found, start = [], 0
    for number, group in enumerate(groups):
        table = rows.table[:, start : start + len(group.sources)]
        start += len(group.sources)
        if group.is_sparse:
            table = as_csr(sp.csr_array(table))
        else:
            table = table.copy() if isinstance(table, np.ndarray) else table.toarray()
        own = slice(number * len(group.names), (number + 1) * len(group.names))
        gaps = None if rows.gaps is None else rows.gaps[:, own]
        words = rows.unknown_words if group.is_sparse else {}
        found.append(rows._replace(table=table, gaps=gaps, unknown_words=words))
    return found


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
