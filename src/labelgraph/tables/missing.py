"""New rows that lack some of the fit's features, as a query lacks genes of its reference."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.validation import Table

# New rows may lack this share of the features, and of what tells any two classes apart.
MOST_LOST_SHARE = 0.25
# Every pair of the largest classes is compared, each by so many of its rows.
_MOST_CLASSES, _ROWS_OF_A_CLASS = 100, 500
# Means that differ by fewer standard errors than this tell nothing. Thousands of genes that differ
# by chance would otherwise hide the loss of a few markers.
_CHANCE = 3


def lost_separation(rows: Table, outcomes: np.ndarray | None, missing: np.ndarray) -> np.ndarray:
    """Each missing feature's share of the distance between the two classes that lose the most.

    The distance is the squared one between their means, in standard deviations. Where the outcomes
    are quantities, the classes are the rows above and below the median.
    """
    worst = np.zeros(len(missing))
    for outcome in () if outcomes is None else np.reshape(outcomes, (len(outcomes), -1)).T:
        is_quantity = outcome.dtype.kind == "f" and len(np.unique(outcome)) > _MOST_CLASSES
        codes = pd.factorize(outcome > np.median(outcome) if is_quantity else outcome)[0]
        largest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        moments = [_moments(rows, np.flatnonzero(codes == code)) for code in largest]
        sizes, means, variances = map(np.array, zip(*moments, strict=True))
        spread = np.maximum(variances.mean(axis=0) + means.var(axis=0), np.finfo(float).tiny)
        errors = variances / sizes[:, None]
        for at in range(1, len(largest)):
            squared = (means[:at] - means[at]) ** 2
            apart = np.maximum(squared - _CHANCE**2 * (errors[:at] + errors[at]), 0) / spread
            lost = missing * apart / np.maximum(apart.sum(axis=1, keepdims=True), 1e-300)
            worst = max(worst, lost[lost.sum(axis=1).argmax()], key=np.sum)
    return worst


def _moments(rows: Table, members: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    some = rows[members[:: -(-len(members) // _ROWS_OF_A_CLASS)]].astype(float)
    means = some.mean(axis=0)
    return some.shape[0], means, np.maximum((some * some).mean(axis=0) - means**2, 0)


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
