"""Finds the columns that give the labels away, and so would flatter every test of a model.

One kind was filled in along with the labels, and cannot tell the unlabelled rows apart. The other
is a copy of y. All columns are judged on a sample of the rows, and the few suspects on all rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import gammaln

from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table
from labelgraph.labels.classes import Labels
from labelgraph.labels.numbers import KnownValues
from labelgraph.tables.cell_values import MISSING_WORDS, as_numbers, as_text
from labelgraph.tables.columns import LeftOut

# The sample has so many labelled rows and so many others, and is read so many columns at a time.
_SAMPLED_ROWS, _COLUMNS_AT_ONCE = 500, 1024
# The chance that any column of a table looks like a leak, if its labelled rows are random ones.
_CHANCE = 1e-3
# Fewer rows than this may have anything in common, since they are seldom picked at random.
_FEW_ROWS = 5
# A column may fail to follow the labels on this share of the rows, as a second opinion does.
_EXCEPTIONS = 0.1
# A good feature may agree with a few labels. One that is 95% right seldom agrees with a hundred.
_SOME_LABELS, _MANY_LABELS = 20, 100
# A copy of a numeric target may have been rounded to single precision.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class _Truth:
    """What is known of some rows, of which the labelled ones come first."""

    # The labelled rows' classes. For numeric targets, all have the same.
    codes: np.ndarray
    # What a copy of y would hold on those rows: a column for each target.
    values: np.ndarray
    are_words: bool
    # The texts that stand for a gap. A class may be called None.
    gaps: list[str]
    # These count the whole table.
    n_labels: int
    n_rows: int
    n_columns: int


def find_leaks(X: Any, targets: Labels | KnownValues | None) -> dict[int, LeftOut]:
    """The columns to leave out of a frame or a matrix, by their positions, and why."""
    if targets is None:
        return {}
    labels = targets if isinstance(targets, Labels) else targets.as_labels()
    if len(labels.indices) == 0:
        return {}
    classes = pd.Series(labels.classes)
    are_words = bool(np.isnan(as_numbers(classes)).any())
    gaps = [*{"", "[]", *MISSING_WORDS} - {text.casefold() for text in as_text(classes)}]
    if isinstance(targets, Labels):
        values = _as_floats(classes, [])[labels.given, None]
    else:
        values = targets.values
    truth = _Truth(labels.given, values, are_words, gaps, len(values), *X.shape)
    others, rng = np.flatnonzero(labels.unlabeled), np.random.default_rng(0)
    some, more = (rng.choice(n, min(n, _SAMPLED_ROWS), False) for n in (len(values), len(others)))
    sample = _rows_of(X, np.r_[labels.indices[some], others[more]])
    sampled = replace(truth, codes=truth.codes[some], values=values[some])
    suspects = [at for at, _ in _leaks_in(sample, sampled)]
    if not suspects:
        return {}
    whole = X.iloc[:, suspects] if isinstance(X, pd.DataFrame) else X[:, suspects]
    found = _leaks_in(_rows_of(whole, np.r_[labels.indices, others]), truth, at_once=1)
    leaks = {suspects[at]: reason for at, reason in found}
    # A matrix whose unlabelled rows are all one point has nothing better to go by.
    return leaks if len(leaks) < X.shape[1] or isinstance(X, pd.DataFrame) else {}


def find_new_leaks(table: Table, new: Any, old: Any) -> list[int]:
    """The features that were filled in for just the rows that an update has labelled."""
    if not (found := find_leaks(table, _as_one_class(new)).keys()):
        return []
    return sorted(found - find_leaks(table, _as_one_class(old)).keys())


def _as_one_class(targets: Labels | KnownValues) -> Labels:
    if isinstance(targets, KnownValues):
        return targets.as_labels()
    return Labels(np.zeros(1), np.minimum(targets.codes, 0))


def _rows_of(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _is_empty(cell: Any) -> bool:
    return hasattr(cell, "__len__") and np.size(cell) == 0


def _as_floats(cells: pd.Series, gaps: list[str]) -> np.ndarray:
    """Equal numbers for equal cells, and NaN for gaps. A number is itself, and a word its hash."""
    values = as_numbers(cells).astype(float)
    unread = np.flatnonzero(np.isnan(values) & cells.notna().to_numpy())
    if len(unread) == 0:
        return values
    try:
        codes, distinct = pd.factorize(cells.iloc[unread])
    except (TypeError, NotImplementedError):
        # Lists, such as embeddings, are too long to compare. Each counts as a value of its own.
        values[unread] = [np.nan if _is_empty(cells.iloc[at]) else at for at in unread]
        return values
    words = pd.Series([text.casefold() for text in as_text(distinct)], dtype=object)
    hashes = pd.util.hash_array(words.map(ascii).to_numpy(object)).astype(float)
    values[unread] = np.where(words.isin(gaps), np.nan, hashes)[codes]
    return values


def _leaks_in(
    X: Any, truth: _Truth, at_once: int = _COLUMNS_AT_ONCE
) -> Iterator[tuple[int, LeftOut]]:
    columns, read = _reader(X, len(truth.codes), truth.gaps)
    for some in chunks(len(columns), at_once):
        given, others = np.split(read(columns[some]), [len(truth.codes)])
        are_copies = _are_copies(given, others, truth)
        for at in np.flatnonzero(are_copies | _came_with_the_labels(given, others, truth)):
            yield int(columns[some][at]), LeftOut.COPY if are_copies[at] else LeftOut.LABELLED_ONLY


def _reader(X: Any, n_labels: int, gaps: list[str]) -> tuple[np.ndarray, Callable]:
    """The columns worth a look, and a way to read some of them as floats."""
    columns = np.arange(X.shape[1])
    if isinstance(X, pd.DataFrame):
        return columns, lambda some: np.column_stack(
            [_as_floats(X.iloc[:, at], gaps) for at in some]
        )
    if not sp.issparse(X):
        return columns, lambda some: X[:, some].astype(float)
    # Most words and genes are 0 on nearly all the labelled rows, and on many others.
    given = np.bincount(X[:n_labels].indices, minlength=len(columns))
    is_dense = np.bincount(X[n_labels:].indices, minlength=len(columns)) * 2 > X.shape[0] - n_labels
    X = X.tocsc()
    return columns[(given > 1) | is_dense], lambda some: X[:, some].toarray().astype(float)


def _equal(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (values == others) | (np.isnan(values) & np.isnan(others))


def _came_with_the_labels(given: np.ndarray, others: np.ndarray, truth: _Truth) -> np.ndarray:
    """The columns that have one value, or a gap, on the unlabelled rows, beyond chance."""
    found = np.zeros(given.shape[1], bool)
    if len(others) < _FEW_ROWS:
        return found
    constant = np.flatnonzero(_equal(others, others[0]).all(axis=0))
    differs = ~_equal(given[:, constant], others[0, constant])
    counts = differs.sum(axis=0)
    # Where all the unlabelled rows are of one site, so are some labelled ones, and the site counts.
    # In a leak, the labelled rows that share the value are none, or are whole classes.
    members = sp.csr_array((np.ones(len(given)), (truth.codes, np.arange(len(given)))))
    by_class, sizes = members @ differs, members.sum(axis=1)[:, None]
    follows = np.minimum(by_class, sizes - by_class).sum(axis=0) <= _EXCEPTIONS * counts
    follows &= counts >= min(_FEW_ROWS, len(given))
    # The chance that the rows which differ are all labelled. One unlabelled row gave the value.
    n, labelled, k = truth.n_rows - 1, truth.n_labels, counts * truth.n_labels / len(given)
    chance = gammaln(labelled + 1) - gammaln(labelled - k + 1) - gammaln(n + 1) + gammaln(n - k + 1)
    is_gap = np.isnan(others[0, constant])
    found[constant] = (follows | is_gap) & (chance < np.log(_CHANCE / truth.n_columns))
    return found


def _are_copies(given: np.ndarray, others: np.ndarray, truth: _Truth) -> np.ndarray:
    """The columns that hold y itself on the labelled rows, or a code for each of its classes."""
    found = np.zeros(given.shape[1], bool)
    for target in truth.values.T:
        rows = np.flatnonzero(~np.isnan(target))
        _, first, codes, counts = np.unique(
            target[rows], return_index=True, return_inverse=True, return_counts=True
        )
        if len(counts) < 2:
            continue
        same = np.arange(given.shape[1])
        for some in rows[first[:2]], rows:
            is_close = np.isclose(given[np.ix_(some, same)], target[some, None], _ROUNDING, 0)
            same = same[is_close.all(axis=0)]
        # Words, and many different numbers, are never equal by chance. A flag of 0 and 1 may be.
        is_plain = truth.are_words or len(counts) >= _SOME_LABELS
        # The chance that a column agrees on every row after the first of each class.
        chance = np.sum((counts / len(rows)) ** 2) ** (len(rows) - len(counts))
        is_beyond_chance = len(rows) >= _SOME_LABELS and chance < _CHANCE / truth.n_columns
        found[same] |= is_plain or (is_beyond_chance and len(rows) >= _MANY_LABELS)
        if is_beyond_chance and truth.codes.any():
            levels = given[first]
            for at in np.flatnonzero((given == levels[codes]).all(axis=0)):
                # If it has an answer for most unlabelled rows too, it is a good feature.
                answers = np.count_nonzero(np.isin(others[:, at], levels[:, at]))
                is_one_to_one = len(np.unique(levels[:, at])) == len(counts)
                found[at] |= is_one_to_one and 2 * answers <= len(others)
    return found
