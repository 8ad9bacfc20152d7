"""Passes over the rows of an array, a block at a time, on all threads."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from labelgraph._core.threads import chunks, parallel_map

Result = TypeVar("Result")

# A pass has a block for each core of a large node.
_BLOCKS = 64
# Fewer rows would not outweigh the cost of handing them out, and more would leave the cache.
_FEWEST_ROWS, _MOST_ROWS = 1024, 4096


def each_block(work: Callable[[slice], Result], n_rows: int) -> list[Result]:
    size = min(max(n_rows // _BLOCKS + 1, _FEWEST_ROWS), _MOST_ROWS)
    return list(parallel_map(work, chunks(n_rows, size)))


def by_blocks(
    work: Callable[[slice], np.ndarray], n_rows: int, dtype: type = np.float32
) -> np.ndarray:
    """The results of `work` on each block of rows, stacked."""
    if n_rows <= _FEWEST_ROWS:
        return np.array(work(slice(0, n_rows)), dtype, order="C")
    result: np.ndarray = np.empty((n_rows, *work(slice(0, 1)).shape[1:]), dtype)
    each_block(lambda part: np.copyto(result[part], work(part)), n_rows)
    return result
