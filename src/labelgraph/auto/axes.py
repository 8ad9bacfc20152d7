"""Rows on their leading principal axes. Sparse rows are never made dense."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.metric import projected
from labelgraph.graph.space import Space

# The axes are found on a sample of about this many values. More hardly move them.
_LEAST_ROWS, _SAMPLE_ROWS, _SAMPLE_VALUES = 4000, 20_000, 2_500_000
# Halko, Martinsson and Tropp (2011) advise a few spare directions, and a few passes.
_SPARE, _PASSES = 10, 3
# With fewer columns than this, a row's length says too much about it to be discarded.
MANY_COLUMNS = 16
# Rows to work on at a time: few enough for the cache.
BLOCK_ROWS = 4096


def evenly_chosen(table: Table) -> np.ndarray:
    """The positions of the rows on which axes are found."""
    n_rows = table.shape[0]
    count = min(
        n_rows, _SAMPLE_ROWS, max(_LEAST_ROWS, _SAMPLE_VALUES * n_rows // max(1, table.size))
    )
    return np.linspace(0, n_rows - 1, count).astype(int)


def leading_axes(rows: Table, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and at most `count` axes of the most variance, by subspace iteration."""
    center = np.asarray(rows.mean(axis=0, dtype=float))
    # Sparse rows are centred only in their products.
    rows, shift = (rows - center, 0 * center) if isinstance(rows, np.ndarray) else (rows, center)
    width = min(count + _SPARE, *rows.shape)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], width))
    for _ in range(_PASSES):
        basis = scipy.linalg.qr(rows.T @ (rows @ basis - shift @ basis), mode="economic")[0]
    scores = rows @ basis - shift @ basis
    return center, basis @ scipy.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :count]


def on_leading_axes(space: Space, count: int) -> np.ndarray:
    """All rows on at most `count` axes, in float32, with a mean squared length of about 1."""
    sample = space.read(evenly_chosen(space.table))
    center, axes = leading_axes(sample, count)
    axes /= np.sqrt((sample @ axes).var(axis=0).sum()) or 1
    return projected(space, center, axes, np.float32)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Give rows of many columns the length 1, in place. Then only their direction counts."""
    if rows.shape[1] >= MANY_COLUMNS:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def by_blocks(work: Callable[[slice], np.ndarray], n_rows: int) -> np.ndarray:
    """The results of `work` on each block of rows, stacked."""
    return np.vstack(list(parallel_map(work, chunks(n_rows, BLOCK_ROWS))))
