"""A table that stays where it is, in a file or in a Dask array, and pieces of it for tasks."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from labelgraph._core.exceptions import InputError
from labelgraph._core.threads import chunks
from labelgraph._core.validation import check_features
from labelgraph.graph.space import Space

# A block is 32 MB, or fewer rows if their neighbour lists would outweigh them.
_BLOCK_BYTES, _BLOCK_ROWS = 2**25, 65_536
# The exact search has the square of this many tasks, and each costs the scheduler a millisecond.
_MOST_BLOCKS = 500


@dataclass(frozen=True)
class _File:
    """Stands for some rows of a .npy file until a task reads them."""

    path: Path
    rows: slice | np.ndarray
    block_rows: int

    def read(self) -> np.ndarray:
        # Each map is closed again at once, or its pages would count as the worker's memory.
        rows = np.r_[self.rows]
        runs = np.split(rows, 1 + np.flatnonzero(np.diff(rows // self.block_rows)))
        return np.concatenate([np.load(self.path, mmap_mode="r")[run] for run in runs])


def read_piece(values: Any, rows: slice | np.ndarray, metric: str) -> Space:
    """In a task, the space of what `Blocks.piece` gave."""
    block = values.read() if isinstance(values, _File) else values
    try:
        return Space.of(check_features(block), metric)
    except ValueError as error:
        if isinstance(rows, slice):
            raise InputError(f"In the block that starts at row {rows.start}: {error}") from None
        # These rows come from all over the table, so the message must name one of them.
        for at, row in enumerate(rows):
            read_piece(block[at : at + 1], slice(row, row + 1), metric)
        raise


@dataclass(frozen=True)
class Blocks:
    """The client's handle on a table of `n` rows. If `take` is given, they are those rows of it."""

    source: Any  # a path, or a delayed array for each block
    n: int
    n_columns: int
    block_rows: int
    metric: str
    take: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, metric: str, block_rows: int | None) -> "Blocks":
        import dask.array

        path = Path(X).resolve() if isinstance(X, str | os.PathLike) else None
        table: Any = np.lib.format.open_memmap(path, mode="r") if path else dask.array.asarray(X)
        if table.ndim != 2 or not table.shape[0] > 1 or not table.shape[1] > 0:
            raise InputError(
                f"The table must have at least 2 rows and 1 column; got shape {table.shape}."
            )
        n, row_bytes = table.shape[0], table.shape[1] * table.dtype.itemsize
        size = block_rows or max(min(_BLOCK_BYTES // row_bytes, _BLOCK_ROWS), n // _MOST_BLOCKS + 1)
        source = path or table.rechunk((size, -1)).to_delayed().ravel()
        return cls(source, n, table.shape[1], size, metric)

    def subset(self, ids: np.ndarray) -> "Blocks":
        return replace(self, n=len(ids), take=ids if self.take is None else self.take[ids])

    def parts(self) -> list[slice]:
        return chunks(self.n, self.block_rows)

    def piece(self, ids: slice | np.ndarray) -> tuple[Any, slice | np.ndarray, str]:
        """One of `parts`, or some rows in ascending order, as arguments for `read_piece`.

        They must be passed through `dask.delayed`.
        """
        import dask

        rows = ids if self.take is None else self.take[ids]
        if isinstance(self.source, Path):
            values = dask.delayed(_File(self.source, rows, self.block_rows), traverse=False)
        elif isinstance(rows, slice):
            values = self.source[rows.start // self.block_rows]
        else:
            block, within = np.divmod(rows, self.block_rows)
            numbers, firsts = np.unique(block, return_index=True)
            runs = zip(self.source[numbers], np.split(within, firsts[1:]), strict=True)
            values = dask.delayed(np.concatenate)([source[run] for source, run in runs])
        return values, rows, self.metric
