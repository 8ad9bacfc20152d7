"""Rows as the models of the labels see them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# At length 1, the default penalty of logistic regression would flatten every sparse model.
_SPARSE_LENGTH = 10.0
# Rows, and dense values, to read at a time: few enough for the cache.
_BLOCK_ROWS, _BLOCK_VALUES = 2048, 2**21
# The factor on weighed columns. It makes logistic regression's penalty three times the default,
# which was best on the tuning tables of benchmarks/peers/tables.py.
_WEIGHED_SCALE = 0.6

_are_weighed = ContextVar("labelgraph_weighed", default=False)


@contextmanager
def weighed_columns(are_weighed: bool) -> Iterator[None]:
    """Say whether the columns are weighed already: standardising blows up rare categories."""
    token = _are_weighed.set(are_weighed)
    try:
        yield
    finally:
        _are_weighed.reset(token)


def columns_are_weighed() -> bool:
    return _are_weighed.get()


@stored("standardizer")
@dataclass(eq=False)
class Standardizer:
    """Dense rows to mean 0 and variance 1; long sparse rows to one length.

    Of sparse rows it keeps only the `columns` that some labelled row uses, since no model can learn
    from the others. One more column holds the length of the rest, so distances stay as they were.
    """

    metric: str
    scale: np.ndarray
    center: np.ndarray | None
    columns: np.ndarray | None = None

    @classmethod
    def of(cls, table: Table, labelled: np.ndarray) -> "Standardizer":
        space = Space.of(table)
        if space.is_wide_sparse:
            columns = np.unique(sp.csr_array(table[labelled]).indices)
            return cls("cosine", np.full(space.n_columns, _SPARSE_LENGTH), None, columns)
        weighed = space.rescaled(_WEIGHED_SCALE * space.scale)
        space = weighed if columns_are_weighed() else space.standardized()
        total = np.sum([space.read(ids).sum(axis=0) for ids in space.blocks()], axis=0)
        return cls("euclidean", space.scale, total / space.n)

    def _read(self, space: Space, ids: np.ndarray) -> Table:
        if self.center is not None:
            rows = space.read_dense(ids)
            rows -= self.center
            return np.clip(rows, -1e6, 1e6, out=rows)
        sparse = sp.csr_array(space.read(ids))
        if self.columns is not None:
            kept = sparse[:, self.columns]
            rest = np.maximum((sparse * sparse).sum(axis=1) - (kept * kept).sum(axis=1), 0)
            # What rounding leaves of a row that has no other column is no length.
            rest[rest < 1e-9] = 0
            sparse = sp.hstack([kept, sp.csr_array(np.sqrt(rest)[:, None])], format="csr")
        sparse.indptr, sparse.indices = sparse.indptr.astype("i4"), sparse.indices.astype("i4")
        return sparse

    def rows(self, table: Table, ids: np.ndarray) -> Table:
        return self._read(Space.of(table, self.metric).rescaled(self.scale), ids)

    def apply(self, score: Callable[[Table], np.ndarray], table: Table) -> np.ndarray:
        """`score` of all the standardised rows, a block at a time."""
        space = Space.of(table, self.metric).rescaled(self.scale)
        size = _BLOCK_ROWS
        if self.center is not None:
            size = int(np.clip(_BLOCK_VALUES // space.n_columns, 1, size))
        everyone = space.ids()
        parts = [everyone[part] for part in chunks(space.n, size)]
        return np.vstack(list(parallel_map(lambda ids: score(self._read(space, ids)), parts)))
