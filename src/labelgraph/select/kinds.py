"""What kind of input a fit has. It is named once, and the tables of `catalog` go by that name."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from labelgraph._core.blocks import each_block
from labelgraph._core.validation import Table
from labelgraph.graph.metric import looks_centered
from labelgraph.graph.space import Space
from labelgraph.tables.groups import EMBEDDING_COLUMNS

# The names of the views, as `candidates_` shows them. Those of a network are in `network`.
RAW, STANDARDIZED, COSINE = "raw", "standardized", "cosine"
PRINCIPAL, COUNTS, LEARNED = "principal", "counts", "learned"
GIVEN, LABELS_ONLY = "given", "labels only"

# Columns whose spreads differ by more than this factor are taken to be in different units.
_UNLIKE_SPREADS = 10
# The spreads of an embedding's columns are within this factor of each other.
_LIKE_SPREADS = 4
# This share of an embedding's columns may be nearly constant all the same.
_IDLE_SHARE = 0.02
# Fewer whole-numbered columns than this are more likely ages or ratings than counts of one kind.
_LEAST_COUNTED = 32
# In a long tail, the largest count is this many times the median nonzero one. Pixels reach about 3.
_LONG_TAIL = 10


class Effort(NamedTuple):
    # A table of at most so many rows is small. It gets graphs on every view.
    small_rows: int
    # The counts of neighbours in those graphs.
    neighbor_counts: tuple[int, ...]
    # A metric is learned on so many folds, for at most so many columns.
    learning_folds: int
    learning_columns: int


# The usual count of neighbours.
NARROW = 10
EFFORTS = {
    "low": Effort(0, (NARROW,), 0, 0),
    "medium": Effort(8000, (NARROW, 30), 4, 256),
    "high": Effort(200_000, (NARROW, 5, 30), 8, 2000),
}


class Source(Enum):
    """Where the edges come from."""

    SEARCH = auto()  # The user gave only features.
    BUILDER = auto()  # The user's graph was built from the features.
    NETWORK = auto()  # The user's graph has features that it was not built from.
    EDGES = auto()  # The user gave a graph and no features.


class Columns(Enum):
    """What the features are."""

    NONE = auto()
    MIXED = auto()  # Columns of several types, which the encoder has weighed already.
    SPARSE = auto()  # Long sparse rows, such as words.
    WIDE = auto()  # Thousands of dense columns.
    EMBEDDING = auto()
    STANDARDIZED = auto()
    LIKE_UNITS = auto()
    UNLIKE_UNITS = auto()

    @classmethod
    def of(cls, sample: Table, is_weighed: bool) -> "Columns":
        if is_weighed:
            return cls.MIXED
        if (space := Space.of(sample)).is_wide:
            return cls.WIDE if isinstance(sample, np.ndarray) else cls.SPARSE
        spreads = np.sqrt(space.variances())
        idle, most = np.quantile(spreads, [_IDLE_SHARE, 1])
        if len(spreads) >= EMBEDDING_COLUMNS and most < _LIKE_SPREADS * idle:
            return cls.EMBEDDING
        if space.is_standardized():
            return cls.STANDARDIZED
        is_unlike = most > _UNLIKE_SPREADS * np.quantile(spreads[spreads > 0], 0.25)
        return cls.UNLIKE_UNITS if is_unlike else cls.LIKE_UNITS

    @property
    def plain_view(self) -> str:
        """The likeliest of the views that only rescale the rows or the columns."""
        return {Columns.SPARSE: COSINE, Columns.UNLIKE_UNITS: STANDARDIZED}.get(self, RAW)


class Counts(Enum):
    """Whether the features are many columns of whole numbers, none negative but in wild rows."""

    NONE = auto()
    BOUNDED = auto()  # Pixels, ratings or flags.
    LONG_TAILED = auto()  # Genes or words.

    @classmethod
    def of(cls, table: Table, sample: Table) -> "Counts":
        values = _values(sample)
        is_whole = (
            min(table.shape) >= _LEAST_COUNTED and values.any() and (values == values.round()).all()
        )
        if not is_whole or values.min() < 0:
            return cls.NONE
        if any(each_block(lambda part: looks_centered(_values(table[part])), table.shape[0])):
            return cls.NONE
        n_large = np.count_nonzero(values > values.max() / _LONG_TAIL)
        return cls.LONG_TAILED if 2 * n_large <= np.count_nonzero(values) else cls.BOUNDED


def _values(table: Table) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.data


@dataclass(frozen=True)
class Kind:
    source: Source
    effort: Effort
    n_rows: int
    n_columns: int = 0
    columns: Columns = Columns.NONE
    counts: Counts = Counts.NONE

    @property
    def is_small(self) -> bool:
        """Whether a search is cheap enough to make one for every view."""
        return self.n_rows <= self.effort.small_rows

    @property
    def likeliest_view(self) -> str:
        """The view of the features that gets a graph, however large the table is."""
        return COUNTS if self.counts is Counts.LONG_TAILED else self.columns.plain_view
