"""Set-up of the iterative solvers: levels of aggregates, and the order of rows they imply."""

from dataclasses import dataclass

import numpy as np

from labelgraph._kernels import coarsening
from labelgraph.linalg.direct import invert
from labelgraph.linalg.walk import Walk, square_csr

# A level this small is inverted outright, which costs less than smoothing it.
_DENSE_ROWS = 96
# Gauss-Seidel runs on blocks of rows, one thread to a block. Smaller blocks would smooth worse,
# and more of them than this would serve no machine's cores.
_BLOCK_ROWS = 8192
_MOST_BLOCKS = 256


@dataclass(eq=False)
class Level:
    """One level, with the members of each aggregate adjacent. See cython_ext/krylov.h."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    leak: np.ndarray
    mass: np.ndarray
    block_rows: int
    group: np.ndarray | None = None
    restriction: np.ndarray | None = None
    inverse: np.ndarray | None = None

    def dense_inverse(self) -> np.ndarray:
        return invert(square_csr(self.indptr, self.indices, self.values).toarray(), self.leak)


def _source(walk: Walk, damping: float) -> tuple[coarsening.Level, np.ndarray]:
    mass = walk.degree / walk.degree.max()
    leak = (1 - damping) + damping * walk.leak
    parts = walk.indptr, walk.indices, walk.probabilities
    return coarsening.Level(*parts, leak, mass, damping), mass


def _arrange(source: coarsening.Level, mass: np.ndarray, order: np.ndarray) -> Level:
    # A power of two of equal blocks divides evenly among threads.
    n_blocks = min(_MOST_BLOCKS, 1 << max(0, (len(order) // _BLOCK_ROWS).bit_length() - 1))
    block_rows = -(-len(order) // n_blocks)
    return Level(*source.arrange(order), mass[order], block_rows)


def restricted(walk: Walk, damping: float, rows: np.ndarray) -> Level:
    """The system on `rows` alone, in their order."""
    return _arrange(*_source(walk, damping), rows.astype(np.int32))


def build(walk: Walk, damping: float, free: np.ndarray) -> tuple[list[Level], np.ndarray]:
    """The levels of (I - damping·P) on the free rows, finest first, and those rows in order.

    Sorting rows by their aggregates, from the coarsest down, puts neighbours close in memory.
    """
    source, mass = _source(walk, damping)
    finer = []
    while np.count_nonzero(free) > _DENSE_ROWS:
        group, count = source.aggregate(free.view(np.uint8))
        if not 0 < count < 0.8 * source.n:
            break
        finer.append((source, mass, free, group))
        source, mass = source.coarsen(group, count)
        free = np.ones(count, bool)

    order = np.flatnonzero(free).astype(np.int32)
    levels = [_arrange(source, mass, order)]
    if len(order) <= _DENSE_ROWS:
        levels[0].inverse = levels[0].dense_inverse()
    for source, mass, free, group in reversed(finer):
        count = len(order)
        position = np.empty(count + 1, np.int32)
        position[order] = np.arange(count)
        position[-1] = count  # rows in no aggregate come last
        rank = np.where(free, position[group], -1)
        order, _ = coarsening.sort_by_group(rank, count + 1)
        level = _arrange(source, mass, order)
        level.group = rank[order]
        level.restriction = level.mass / np.append(levels[0].mass, 1)[level.group]
        levels.insert(0, level)
    return levels, order


def local_order(walk: Walk, rows: np.ndarray) -> np.ndarray:
    """The rows of a mask, with neighbours together."""
    return build(walk, 1.0, rows)[1]


def suits_float32(levels: list[Level]) -> bool:
    """Whether float32 will do: no level may magnify its rounding errors too much."""
    finest, last = levels[0], levels[-1]
    gain = 1.0
    for level in levels[:-1]:
        assert level.restriction is not None
        gain = max(gain, level.restriction.max())
    if last.inverse is not None:
        gain = max(gain, last.inverse.max())
    return gain < 1e5 and finest.mass.min() > 1e-15
