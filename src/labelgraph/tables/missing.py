"""What a matrix lacks: some values, or whole features, as a query lacks genes of its reference."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.samples import moments
from labelgraph._core.sentinels import sampled_rows, sentinels_among_features
from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table, as_csr

# New rows may lack this share of the features, and of what tells any two classes apart.
MOST_LOST_SHARE = 0.25
# Every pair of the largest classes is compared, each by so many of its rows.
_MOST_CLASSES, _ROWS_OF_A_CLASS = 100, 500
# Means that differ by fewer standard errors than this tell nothing. Thousands of genes that differ
# by chance would otherwise hide the loss of a few markers.
_CHANCE = 3
# A thread looks through so many values at a time.
_VALUES_AT_ONCE = 2**19


def has_gaps(table: Table) -> bool:
    values = table if isinstance(table, np.ndarray) else table.data
    if values.dtype.kind != "f" or values.size == 0:
        return False
    parts = chunks(len(values), 1 + _VALUES_AT_ONCE * len(values) // values.size)
    return bool(np.isnan([*parallel_map(lambda part: values[part].min(), parts)]).any())


def with_new_gaps(table: Table, fitted: Table | None) -> Table:
    """New rows of plain numbers, with NaN for any sentinel that they bring and the fit lacked."""
    if not (isinstance(table, np.ndarray) and isinstance(fitted, np.ndarray)):
        return table
    if not sentinels_among_features(sample := table[sampled_rows(*table.shape)]):
        return table
    # Beside the fitted rows, the largest values of a small batch may be ordinary.
    old, is_gap = fitted[sampled_rows(*fitted.shape)], np.zeros(table.shape, bool)
    for at, values in sentinels_among_features(np.vstack([old, sample])).items():
        is_gap[:, at] = np.isin(table[:, at], np.setdiff1d(values, old[:, at]))
    return np.where(is_gap, np.nan, table) if is_gap.any() else table


def gaps_of(table: Table) -> sp.csr_array:
    if isinstance(table, np.ndarray):
        return sp.csr_array(np.isnan(table), dtype="f4")
    gaps = as_csr(table).astype("f4")
    gaps.data = np.isnan(gaps.data).astype("f4")
    gaps.eliminate_zeros()
    return gaps


def without_gaps(table: Table, fitted: Table | None) -> Table:
    """The table with the medians of the fitted rows in its gaps. In sparse rows, a gap is 0."""
    if not has_gaps(table):
        return table
    if not isinstance(table, np.ndarray):
        filled = as_csr(table).copy()
        filled.data[np.isnan(filled.data)] = 0
        return filled
    gaps, filled = np.isnan(table), table.copy()
    for at in np.flatnonzero(gaps.any(axis=0)):
        filled[gaps[:, at], at] = np.median(fitted[:, at]) if isinstance(fitted, np.ndarray) else 0
    return filled


def lost_separation(rows: Table, outcomes: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Each missing feature's share of the distance between the two classes that lose the most.

    The distance is the squared one between their means, in standard deviations. Where the outcomes
    are quantities, the classes are the rows above and below the median.
    """
    worst = np.zeros(len(missing))
    for outcome in np.reshape(outcomes, (len(outcomes), -1)).T:
        is_quantity = outcome.dtype.kind == "f" and len(np.unique(outcome)) > _MOST_CLASSES
        codes = pd.factorize(outcome > np.median(outcome) if is_quantity else outcome)[0]
        largest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        by_class = [_class_moments(rows, np.flatnonzero(codes == code)) for code in largest]
        sizes, means, variances = map(np.array, zip(*by_class, strict=True))
        spread = np.maximum(variances.mean(axis=0) + means.var(axis=0), np.finfo(float).tiny)
        errors = variances / sizes[:, None]
        for at in range(1, len(largest)):
            squared = (means[:at] - means[at]) ** 2
            apart = np.maximum(squared - _CHANCE**2 * (errors[:at] + errors[at]), 0) / spread
            lost = missing * apart / np.maximum(apart.sum(axis=1, keepdims=True), 1e-300)
            worst = max(worst, lost[lost.sum(axis=1).argmax()], key=np.sum)
    return worst


def _class_moments(rows: Table, members: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    some = rows[members[:: -(-len(members) // _ROWS_OF_A_CLASS)]]
    return some.shape[0], *moments(some)


def filled_in(table: Table, rows: Table, missing: np.ndarray) -> Table:
    """The table with the fitted rows' means in its missing columns.

    A sparse table gets 0 where most of the fitted rows have 0, so that it stays sparse.
    """
    known, means = rows[:, np.flatnonzero(missing)], np.zeros(len(missing))
    means[missing] = known.mean(axis=0)
    if isinstance(table, np.ndarray):
        return np.where(missing, means.astype(np.result_type(table.dtype, np.float32)), table)
    means[missing] *= (known != 0).mean(axis=0) > 0.5
    filling = sp.csr_array(means[None])[np.zeros(table.shape[0], int)]
    return sp.csr_array(table.multiply(~missing) + filling)
