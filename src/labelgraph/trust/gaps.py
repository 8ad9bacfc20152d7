"""How much of what a model goes by is missing from new rows.

Each feature counts by how much it explains of the fitted rows' predictions. Empty cells, unknown
categories and unknown words are counted when the rows are read. Zeros and constants that stand in
for missing values are found here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.samples import moments
from labelgraph._core.validation import Table
from labelgraph.tables.encoding import Encoding, NewRows
from labelgraph.tables.missing import MOST_LOST_SHARE

# A feature counts as explaining at least this share of its variance, since its effect on the
# predictions may not be linear.
_LEAST_EXPLAINED = 0.02
# A column is not constant by chance if it was expected to differ in so many rows.
_EXPECTED_TO_DIFFER = 12


def _nonzeros(table: Table) -> np.ndarray:
    return np.asarray((table != 0).sum(axis=1))


def _differ_from(values: np.ndarray, table: Table, weights: np.ndarray) -> np.ndarray:
    """For each column, the weight of the rows that do not have its value."""
    if isinstance(table, np.ndarray):
        return weights @ (table != values)
    is_set, is_equal = table.astype(float), table.astype(float)
    is_set.data, is_equal.data = (
        1.0 * (table.data != 0),
        1.0 * (table.data == values[table.indices]),
    )
    return np.where(values == 0, weights @ is_set, weights.sum() - weights @ is_equal)


@dataclass(eq=False)
class Evidence:
    """A `sample` of the `n_rows` fitted rows, with a line of predicted `outcomes` for each."""

    sample: Table
    outcomes: np.ndarray
    encoding: Encoding | None
    n_rows: int

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return moments(self.sample)

    @cached_property
    def explained(self) -> np.ndarray:
        """Each feature's squared correlations with the predictions, less what chance gives."""
        outcomes, (means, variances) = self.outcomes - self.outcomes.mean(axis=0), self._moments
        outcomes = outcomes / np.maximum(outcomes.std(axis=0), 1e-12)
        rows = self.sample if sp.issparse(self.sample) else self.sample - means
        covariances = rows.T @ outcomes / len(outcomes)
        squared = (covariances**2).sum(axis=1) / np.where(variances > 0, variances, 1)
        return np.maximum(squared - outcomes.shape[1] / len(outcomes), 0)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each feature's share of all that the features explain."""
        variances = self._moments[1]
        shares = (self.explained + _LEAST_EXPLAINED) * (variances > 0)
        if self.encoding is not None and self.encoding.is_weighed:
            # A text of a hundred features must not outweigh the other columns by their number.
            shares *= variances
        return shares / (shares.sum() or 1)

    @cached_property
    def _fewest_nonzeros(self) -> float:
        return float(np.quantile(_nonzeros(self.sample), 0.01, method="lower"))

    def lacks(self, rows: NewRows) -> np.ndarray:
        """The share of the evidence that each row lacks, beyond what fitted rows lack."""
        lacks = np.zeros(rows.table.shape[0])
        if self._fewest_nonzeros:
            # Zeros stand for gaps in a row that has far more of them than the fitted rows.
            lacks = np.maximum(1 - _nonzeros(rows.table) / self._fewest_nonzeros, 0)
            lacks[lacks <= MOST_LOST_SHARE] = 0
        if rows.gaps is None or rows.gaps.nnz == 0:
            return lacks
        weights, usual = self.shares, 0.0
        if self.encoding is not None and rows.gaps.shape[1] == len(self.encoding.names):
            weights = self.encoding.by_column(weights)
            rates = np.array(self.encoding.n_gaps) / self.n_rows
            usual = weights @ rates + 2 * np.sqrt(weights**2 @ (rates * (1 - rates)))
        # A row with nothing in it lacks everything, whatever the fitted rows lack.
        usual = min(usual, 1 - MOST_LOST_SHARE)
        return np.clip((rows.gaps @ weights - usual) / (1 - usual), lacks, 1)

    def in_constant_columns(self, table: Table, shares: sp.csr_array, fitted: Table) -> float:
        """The evidence in the columns that are constant in a batch, but not in the rows near it.

        `shares` are the batch's weights on the `fitted` rows. Comparing with those near rows
        spares a batch of one class, or of one value of a column.
        """
        if table.shape[0] <= _EXPECTED_TO_DIFFER:
            return 0.0
        first = table[:1] if isinstance(table, np.ndarray) else table[:1].toarray()
        values = first[0]
        is_constant = _differ_from(values, table, np.ones(table.shape[0])) == 0
        columns = np.flatnonzero(is_constant & (self._moments[1] > 0))
        if is_constant.all() or len(columns) == 0:
            return 0.0
        values, n_sampled = values[columns], len(self.outcomes)
        weights = np.bincount(shares.indices, shares.data)
        near = np.flatnonzero(weights)
        expected = _differ_from(values, fitted[near][:, columns], weights[near])
        usual = _differ_from(values, self.sample[:, columns], np.ones(n_sampled)) / n_sampled
        lost = np.minimum(expected / table.shape[0] / np.maximum(usual, 1e-12), 1)
        return float(self.shares[columns] @ (lost * (expected > _EXPECTED_TO_DIFFER)))
