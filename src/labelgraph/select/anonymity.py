"""What a model that is to be shared may keep of a table: only what many rows have in common.

That is k-anonymity (Sweeney, 2002), for each word, category and column by itself. Names and ids
are known by how few rows have them, and never by their look.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from labelgraph._core.validation import Table
from labelgraph.select.axes import dense, sample_of
from labelgraph.tables.columns import TEXT, LeftOut
from labelgraph.tables.encoding import Encoding, NewRows, Unused, side_by_side, split
from labelgraph.tables.parts import Category, Date, Number, Part
from labelgraph.tables.text import Joined, Text

# However small the table, a value must be in so many rows. This is a choice, and was not tuned.
_LEAST_ROWS = 10
# So many rows are enough for a word or a feature. On clinc150/text:15-45 and banking77/text:50-62,
# 20 cost under 0.1 points beside 6, and 30 cost 0.5.
_ENOUGH_ROWS = 20


@dataclass(frozen=True)
class Crowd:
    """The rows of a fit. Each array of `people` numbers the rows by whose they are."""

    n_rows: int
    people: list[np.ndarray]
    most_of_a_person: int = 1

    @classmethod
    def of(cls, table: Table, encoding: Encoding | None, groups: np.ndarray | None) -> "Crowd":
        """People are the user's `groups`, and the values of any column that looks like them."""
        crowd = cls(table.shape[0], [])
        people = [] if groups is None else [pd.factorize(groups)[0]]
        most = 1 if groups is None else int(np.bincount(people[0]).max())
        for _, part, block in _blocks(encoding, table) if encoding else ():
            if isinstance(part, Category) and (named := crowd.named_by(part, block)) is not None:
                people.append(named)
                most = max(most, min(int(np.bincount(named).max()), crowd.least_of_a_category))
        return replace(crowd, people=people, most_of_a_person=most)

    @property
    def least_of_a_category(self) -> int:
        """A few large sets of rows are categories, and many small ones may be people."""
        return max(_LEAST_ROWS, int(np.sqrt(self.n_rows)))

    @property
    def least(self) -> int:
        return min(self.least_of_a_category, _ENOUGH_ROWS)

    def named_by(self, part: Category, block: Any) -> np.ndarray | None:
        """Each row's value as a number, if most of a column's values are too rare to keep."""
        patterns = np.ascontiguousarray(np.packbits(block > 0, axis=1))
        codes = np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)[1]
        is_gap = np.zeros(len(codes), bool)
        if "" in part.levels:
            is_gap = block[:, part.levels.index("")] > 0
        is_rare = np.bincount(codes)[codes[~is_gap]] < self.least_of_a_category
        if 2 * is_rare.sum() <= len(is_rare):
            return None
        return np.where(is_gap, len(codes) + np.arange(len(codes)), codes)

    def shares(self, features: Table) -> np.ndarray:
        """Whether each feature leaves its usual value in enough rows, of more than one person."""
        is_dense = isinstance(features, np.ndarray)
        has_it: Any = features != (np.median(sample_of(features), axis=0) if is_dense else 0)
        is_shared = has_it.sum(axis=0) >= self.least
        for person in self.people:
            rows_of = sp.csr_array((np.ones(self.n_rows, bool), (person, np.arange(self.n_rows))))
            is_shared &= (rows_of @ has_it).sum(axis=0) > 1
        return np.asarray(is_shared).ravel()


def trimmed(rows: np.ndarray) -> np.ndarray:
    """Each column drawn in, so that its mean and spread tell nothing of an extreme row."""
    ordered, n_cut = np.sort(rows, axis=0), min(_LEAST_ROWS // 2, (len(rows) - 1) // 4)
    return np.clip(rows, ordered[n_cut], ordered[-1 - n_cut])


def rounded(values: Any, spread: Any) -> Any:
    """To a power of ten, at most a tenth of the `spread`. An exact median is some row's value."""
    decimals = 1 - np.floor(np.log10(np.where(spread > 0, spread, 1), dtype=float))
    return np.where(spread > 0, np.round(values * 10**decimals) / 10**decimals, values)


def _blocks(encoding: Encoding, table: Table) -> list[tuple[int, Part, Any]]:
    """The position, the part and the features of each column that is used."""
    ends, found = np.cumsum([0, *(len(part.suffixes()) for _, part in encoding.blocks)]), []
    for (at, part), start, end in zip(encoding.blocks, ends, ends[1:], strict=False):
        block = table[:, start:end]
        found.append(
            (at, part, dense(block) if encoding.groups and not isinstance(part, Text) else block)
        )
    return found


def anonymous(
    encoding: Encoding, table: Table, crowd: Crowd, weights: list[float]
) -> tuple[Encoding, Table]:
    """The encoding with only what the crowd shares, and the rows under it.

    `weights` has that of each group of columns. One that has none is left out.
    """
    encodings = encoding.groups or [encoding]
    each = zip(encodings, split(NewRows(table), encodings), weights, strict=True)
    found = [_anonymous_group(group, rows.table, crowd) for group, rows, weight in each if weight]
    found = [one for one in found if one[0].order] or found[:1]
    used = {at for group, _ in found for at in group.order}
    # The keys of records become columns, so the name of an unused one may be a person's.
    names = [
        name if at in used or not isinstance(name, str) else f"(unused column {at + 1})"
        for at, name in enumerate(encoding.names)
    ]
    spellings = [one if at in used else None for at, one in enumerate(encoding.spellings)]
    groups = [replace(group, names=names, spellings=spellings) for group, _ in found]
    return Encoding.of_groups(groups), side_by_side([rows for _, rows in found])


def _anonymous_group(encoding: Encoding, table: Table, crowd: Crowd) -> tuple[Encoding, Table]:
    parts: list[Part] = [Unused(LeftOut.NOT_WANTED.value) for _ in encoding.parts]
    blocks: dict[int, Any] = {}
    for at, part, block in _blocks(encoding, table):
        part, block = _anonymous_part(part, block, crowd)
        is_joined = isinstance(part, Joined) and any(one.kind == TEXT for one in parts)
        if is_joined or (block.shape[1] and crowd.shares(block).any()):
            parts[at], blocks[at] = part, block
        elif isinstance(part, Number) and not _may_be_a_key(encoding, at):
            # A matrix of new rows has the column all the same.
            parts[at], blocks[at] = Number(part.kind, 0.0, scale=0.0), 0 * block[:, :1]
    encoding = replace(encoding, parts=parts, order=[*blocks])
    if not blocks:
        return encoding, table[:, :0]
    kept = [*blocks.values()]
    return encoding, np.hstack(kept) if isinstance(table, np.ndarray) else sp.hstack(kept, "csr")


def _may_be_a_key(encoding: Encoding, at: int) -> bool:
    return isinstance(encoding.names[at], str) and encoding.n_gaps[at] > 0


def _anonymous_part(part: Part, block: Any, crowd: Crowd) -> tuple[Part, Any]:
    if isinstance(part, Category):
        return _common_categories(part, block, crowd)
    if isinstance(part, Text):
        return _common_words(part, block, crowd)
    if isinstance(part, Number):
        return _rounded_number(part, block, crowd)
    if isinstance(part, Date):
        width = len(part.trend.suffixes())
        trend, features = _rounded_number(part.trend, block[:, :width], crowd)
        return replace(part, trend=trend), np.hstack([features, block[:, width:]])
    return part, block


def _common_categories(part: Category, block: Any, crowd: Crowd) -> tuple[Category, Any]:
    """The features of rare values go too: whoever guessed an id could look it up by its hash."""
    own = block[:, : len(part.levels)]
    is_kept = np.count_nonzero(own, axis=0) >= crowd.least_of_a_category
    is_kept &= crowd.shares(sp.csr_array(own)) & (crowd.named_by(part, block) is None)
    levels = [level for level, kept in zip(part.levels, is_kept, strict=True) if kept]
    n_left_out = part.n_left_out + len(part.levels) - len(levels)
    return replace(part, levels=levels, n_left_out=n_left_out, n_shared=0), own[:, is_kept]


def _common_words(part: Text, block: Any, crowd: Crowd) -> tuple[Text, Any]:
    if part.axes is None:
        part, block = part.without_rare(crowd.least, block)
        kept = np.flatnonzero(crowd.shares(block))
        part = replace(part, words=[part.words[at] for at in kept], rarity=part.rarity[kept])
        return part, normalize(block[:, kept]) if len(kept) else block[:, kept]
    # Projected texts do not show whose a word is, so it must be in more than any one person has.
    part, block = part.without_rare(max(crowd.least, crowd.most_of_a_person + 1), block)
    assert part.axes is not None
    if not part.words:
        return part, block[:, :0]
    # About what the kept words alone give, as they will for new rows.
    return part, part.scale * normalize(block @ (part.axes.T @ part.axes))


def _rounded_number(part: Number, block: Any, crowd: Crowd) -> tuple[Number, Any]:
    values = block[:, 0].astype(float)
    if part.knee is not None:
        values = part.median + part.knee * np.sinh(values / part.scale + part.center)
    is_gap = np.zeros(len(values), bool) if part.mark is None else block[:, 1] != 0
    # A column of one value and gaps says only where the gaps are.
    if not crowd.shares(block[:, :1])[0]:
        coarse = Number(part.kind, 0.0, scale=0.0)
    elif part.knee is None:
        spread = trimmed(values[~is_gap]).std()
        coarse = replace(part, median=float(rounded(part.median, spread)))
    else:
        median, knee = rounded(np.array([part.median, part.knee]), part.knee).tolist()
        coarse = replace(part, median=median, knee=knee)
    coarse.mark = None if part.mark is None else 1.0
    return coarse, coarse.encode(np.where(is_gap, np.nan, values)).astype(block.dtype)
