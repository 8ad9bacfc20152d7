"""The rows of a table under a metric, read in place."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.lazy import Lazy
from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph._core.validation import Table
from labelgraph._kernels.distances import Rows, edge_lengths

METRICS = ("euclidean", "cosine")
# Sparse rows beyond these bounds are compared as sparse rows, never a block of dense ones.
_NARROW_COLUMNS = 512
_DENSE_SHARE = 0.03
# Beyond this many columns, the rows' lengths tend to swamp the distances between them.
_WIDE_COLUMNS = 2000
# Two samples or projections of one table will differ somewhere in this many rows.
_SIGNATURE_ROWS = 16


@dataclass(eq=False)
class Space(Lazy):
    """Row i is `table[take[i]] * row_scale[take[i]] * scale`, and distances are Euclidean.

    Cosine is the case of unit rows. An empty row has a `row_scale` of 0, and is orthogonal to all.
    """

    table: Table
    scale: np.ndarray
    row_scale: np.ndarray | None = None
    take: np.ndarray | None = None

    @classmethod
    def of(cls, table: Table, metric: str = "euclidean") -> "Space":
        space = cls(table, np.ones(table.shape[1]))
        return replace(space, row_scale=space._inverse_lengths()) if metric == "cosine" else space

    @property
    def n(self) -> int:
        return self.table.shape[0] if self.take is None else len(self.take)

    @property
    def n_columns(self) -> int:
        return self.table.shape[1]

    @property
    def metric(self) -> str:
        return "euclidean" if self.row_scale is None else "cosine"

    @property
    def is_wide(self) -> bool:
        return self.is_wide_sparse or self.n_columns > _WIDE_COLUMNS

    @property
    def is_wide_sparse(self) -> bool:
        if isinstance(self.table, np.ndarray) or self.n_columns <= _NARROW_COLUMNS:
            return False
        return self.table.nnz < _DENSE_SHARE * self.table.shape[0] * self.n_columns

    @cached_property
    def rows(self) -> Rows:
        table = self.table
        if isinstance(table, np.ndarray):
            return Rows(table, self.scale, self.row_scale, self.take)
        indptr = np.ascontiguousarray(table.indptr, np.int64)
        indices = np.ascontiguousarray(table.indices, np.int32)
        values = np.ascontiguousarray(table.data)
        return Rows(values, self.scale, self.row_scale, self.take, indptr, indices)

    def ids(self) -> np.ndarray:
        return np.arange(self.n, dtype=np.int32)

    def subset(self, ids: np.ndarray) -> "Space":
        return replace(self, take=self._stored(ids).astype(np.int64))

    def rescaled(self, scale: np.ndarray) -> "Space":
        return replace(self, scale=scale)

    def alike(self, table: Table) -> "Space":
        """Other rows under the same metric. They take this table's form, so as to compare alike."""
        if not isinstance(self.table, np.ndarray):
            table = sp.csr_array(table)
            if np.can_cast(table.dtype, self.table.dtype):
                table = table.astype(self.table.dtype, copy=False)
        return Space.of(table, self.metric).rescaled(self.scale)

    def empty_rows(self) -> np.ndarray:
        if self.row_scale is None:
            return np.zeros(self.n, bool)
        return self.row_scale[self._stored(self.ids())] == 0

    def read(self, ids: np.ndarray, *, scaled: bool = True) -> Table:
        """A float64 copy of some rows, sparse if the table is."""
        stored = self._stored(ids)
        if not isinstance(self.table, np.ndarray):
            block = self.table[stored]
            block.data = block.data.astype(float, copy=False)
            if self.row_scale is not None:
                block.data *= np.repeat(self.row_scale[stored], np.diff(block.indptr))
            if scaled:
                block.data *= self.scale[block.indices]
            return block
        block = np.asarray(self.table[stored], float, order="C")
        if self.row_scale is not None:
            block *= self.row_scale[stored, None]
        if scaled:
            block *= self.scale
        return block

    def read_dense(self, ids: np.ndarray, *, scaled: bool = True) -> np.ndarray:
        block = self.read(ids, scaled=scaled)
        return block if isinstance(block, np.ndarray) else block.toarray()

    def squared_between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The squared distance between the rows `first[e]` and `second[e]`, for each e."""
        ends = np.ascontiguousarray(first, np.int32), np.ascontiguousarray(second, np.int32)
        return edge_lengths(self.rows, *ends, n_threads())

    def blocks(self) -> list[np.ndarray]:
        """All rows, in runs small enough to read at once."""
        per_row = 1 + self.table.size // self.table.shape[0]  # of a sparse table, size is nnz
        ids = self.ids()
        return [ids[part] for part in chunks(self.n, max(1, 2**18 // per_row))]

    def signature(self) -> list:
        """What tells this space from the others of one fit, to name a stage of a checkpoint."""
        rows = self.read(np.linspace(0, self.n - 1, _SIGNATURE_ROWS).astype(int))
        values = rows if isinstance(rows, np.ndarray) else rows.data
        # Logarithms in float32, so that neither the units nor a last bit can matter.
        rounded = [np.log(np.abs(part) + 1e-300).astype("f4") for part in (values, self.scale)]
        return [self.n, self.metric, self.take, *rounded]

    def keys(self) -> np.ndarray:
        """A number for each row, equal for equal rows only. Scale and shift keep their order."""
        direction = np.random.default_rng(0).standard_normal(self.n_columns)
        origin = self.read(self.ids()[:1])

        def keys_of(ids: np.ndarray) -> np.ndarray:
            block = self.read(ids) - origin if self._dense else self.read(ids)
            # Sums along rows, not a matrix product: equal rows must agree to the last bit.
            return (block * direction).sum(axis=1)

        return np.concatenate(list(parallel_map(keys_of, self.blocks())))

    def variances(self) -> np.ndarray:
        """The variance of each column, before `scale`; exactly 0 for a constant one."""
        origin = self.read(self.ids()[:1], scaled=False)

        def sums_of(ids: np.ndarray) -> np.ndarray:
            block = self.read(ids, scaled=False)
            block = block - origin if self._dense else block
            return np.array([block.sum(axis=0), (block * block).sum(axis=0)])

        mean, mean_square = np.divide(sum(parallel_map(sums_of, self.blocks())), self.n)
        variance = mean_square - mean**2
        return np.where(variance > 1e-12 * mean_square, variance, 0)

    def standardized(self) -> "Space":
        """Columns of variance 1. A constant one is scaled as a typical one, for new rows' sake."""
        variance = self.variances()
        typical = np.median(variance[variance > 0]) if variance.any() else 1
        return self.rescaled(1 / np.sqrt(np.where(variance > 0, variance, typical)))

    def is_standardized(self) -> bool:
        """Whether standardising would change the metric by little more than one factor."""
        change = self.standardized().scale / self.scale
        return bool(change.max() < 1.25 * change.min())

    @property
    def _dense(self) -> bool:
        return isinstance(self.table, np.ndarray)

    def _stored(self, ids: np.ndarray) -> np.ndarray:
        return ids if self.take is None else self.take[ids]

    def _inverse_lengths(self) -> np.ndarray:
        def squares_of(ids: np.ndarray) -> np.ndarray:
            block = self.read(ids)
            return (block * block).sum(axis=1)

        lengths = np.sqrt(np.concatenate(list(parallel_map(squares_of, self.blocks()))))
        return np.divide(1, lengths, out=np.zeros(self.n), where=lengths > 0)
