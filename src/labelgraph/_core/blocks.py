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
# So many values stay in the cache between passes, and one pass outweighs starting a thread.
_LARGE_BLOCK_VALUES = 2**17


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


def each_large_block(work: Callable[[slice], Result], array: np.ndarray) -> list[Result]:
    """`each_block`, for work that does only a few operations on each value of the array."""
    size = 1 + _LARGE_BLOCK_VALUES // max(1, array[:1].size)
    return list(parallel_map(work, chunks(len(array), size)))


def taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, for row numbers."""
    out = np.empty((len(rows), *array.shape[1:]), array.dtype)
    each_large_block(lambda part: np.copyto(out[part], array[rows[part]]), out)
    return out


def weighted_sum(weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`weights @ matrix`, for a weight on each row."""
    return np.sum(each_large_block(lambda part: weights[part] @ matrix[part], matrix), axis=0)
