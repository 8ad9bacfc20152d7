"""Notices that a table has been changed in place, without keeping a copy of it."""

import zlib

import numpy as np

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table

# A shuffle or a new scale changes at least one of so many rows, even if most rows are alike.
_SAMPLED_ROWS = 32
# So many values take about a millisecond to read.
_CHEAP_VALUES = 2**21


def _digest_of_a_sample(table: Table) -> int:
    rows = table[np.linspace(0, table.shape[0] - 1, _SAMPLED_ROWS).astype(int)]
    parts = [rows] if isinstance(rows, np.ndarray) else [rows.data, rows.indices.astype(int)]
    return zlib.crc32(b"".join(part.tobytes() for part in parts))


def _checksums(table: Table, rows: np.ndarray | None = None) -> np.ndarray:
    """The sum of the bits of each row, as whole numbers, so that any edit of a value shows."""
    count = table.shape[0] if rows is None else len(rows)

    def of_part(part: slice) -> np.ndarray:
        block = table[part] if rows is None else table[rows[part]]
        if isinstance(block, np.ndarray):
            bits = block.view(f"u{block.itemsize}")
            return bits.sum(axis=1, dtype=f"u{max(4, block.itemsize)}")
        bits = block.data.view(f"u{block.data.itemsize}").astype("u8") + block.indices.astype("u8")
        return np.diff(np.append(np.uint64(0), bits.cumsum())[block.indptr])

    per_part = 1 + _CHEAP_VALUES * table.shape[0] // max(1, table.size)
    return np.concatenate(list(parallel_map(of_part, chunks(count, per_part))))


def _is_mapped_to_read(table: Table) -> bool:
    values = table if isinstance(table, np.ndarray) else table.data
    while isinstance(values.base, np.ndarray):
        values = values.base
    return values.base is not None and not values.flags.writeable


class Watch:
    def __init__(self, table: Table) -> None:
        self._table, self._sample = table, _digest_of_a_sample(table)
        # Reading every row would defeat a memory map, and nothing can be written through this one.
        self._sums = None if _is_mapped_to_read(table) else _checksums(table)

    def sees_a_change(self, rows: np.ndarray | None = None) -> bool:
        """Whether any row has changed. Of a large table, only `rows` and a sample are read."""
        table, sums = self._table, self._sums
        if _digest_of_a_sample(table) != self._sample:
            return True
        if sums is None or (rows is not None and rows.size == 0):
            return False
        if rows is None or table.size <= _CHEAP_VALUES or 2 * rows.size > len(sums):
            return not np.array_equal(_checksums(table), sums)
        return not np.array_equal(_checksums(table, rows), sums[rows])
