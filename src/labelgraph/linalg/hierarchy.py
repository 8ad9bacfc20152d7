"""Set-up of the iterative solvers: levels of aggregates, and the order of rows they imply."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelgraph._core.blocks import taken
from labelgraph._core.threads import n_threads
from labelgraph._kernels import coarsening
from labelgraph._kernels.coarsening import eliminate
from labelgraph.linalg.walk import Walk, square_csr

# A level this small is inverted outright, which costs less than smoothing it.
_DENSE_ROWS = 96
# Coarsening stops at a level that keeps more than this share of the rows, which would cost nearly
# as much as the level above it and solve little.
_LEAST_SHRINKAGE = 0.8
# float32 has seven digits, so a level may magnify errors by this much and still leave two.
_FLOAT32_GAIN = 1e5
# Masses multiply squares of small residuals, and lighter ones than this would underflow float32.
_FLOAT32_MASS = 1e-15
# Gauss-Seidel runs on blocks of rows, one thread to a block. A block of this many entries is some
# microseconds of work. On Fashion-MNIST and on points in 2 and 3 dimensions, blocks so small take
# no more steps than large ones.
_BLOCK_ENTRIES = 8192
# Small blocks have more edges between them, which cost more. So a level has no more blocks than a
# node has cores, until each has this many rows.
_NODE_BLOCKS, _LARGE_BLOCK_ROWS, _MOST_BLOCKS = 64, 8192, 256
# The kernels number the rows of a block in 16 bits, so a larger level has more blocks after all.
_MOST_BLOCK_ROWS = 2**16
# Up to this size, plain elimination is quicker than splitting into matrix products.
_SCALAR_ROWS = 48


@dataclass(eq=False)
class Level:
    """The system (I - damping·P) x = b on the rows `order` of a matrix P, in that order.

    `leak` is 1 - P·1, for all the rows of P. The finest level shares both with its walk, since a
    copy would be a quarter of a fit's memory. See cython_ext/krylov.h.
    """

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    leak: np.ndarray
    damping: float
    order: np.ndarray
    # These follow `order`. Masses make the system symmetric, and `group` is each row's aggregate.
    mass: np.ndarray
    group: np.ndarray | None = None
    coarse_mass: np.ndarray | None = None
    inverse: np.ndarray | None = None

    @classmethod
    def of(cls, walk: Walk, damping: float) -> "Level":
        order, mass = np.arange(walk.n, dtype=np.int32), walk.degree / walk.degree.max()
        return cls(walk.indptr, walk.indices, walk.probabilities, walk.leak, damping, order, mass)

    @property
    def block_rows(self) -> int:
        # A power of two of equal blocks divides evenly among threads.
        n = len(self.order)
        wanted = max(
            1, min(len(self.values) // _BLOCK_ENTRIES, _NODE_BLOCKS), n // _LARGE_BLOCK_ROWS
        )
        n_blocks = min(_MOST_BLOCKS, 1 << wanted.bit_length() - 1)
        return min(-(-n // n_blocks), _MOST_BLOCK_ROWS)

    @cached_property
    def restriction(self) -> np.ndarray:
        """Each row's weight in the residual of its aggregate."""
        assert self.coarse_mass is not None and self.group is not None
        return self.mass / taken(np.append(self.coarse_mass, 1), self.group)

    def kernel(self) -> coarsening.Level:
        parts = self.indptr, self.indices, self.values, self.leak
        return coarsening.Level(*parts, self.damping, n_threads())

    def on(self, rows: np.ndarray) -> "Level":
        """The system on some of these rows."""
        return replace(self, order=taken(self.order, rows), mass=taken(self.mass, rows))

    def copied(self) -> "Level":
        """The same system with a matrix of its own, which holds just its rows, in their order."""
        indptr, indices, values, leak = self.kernel().arrange(self.order)
        matrix = {"indptr": indptr, "indices": indices, "values": values, "leak": leak}
        return replace(self, **matrix, damping=1.0, order=np.arange(len(leak), dtype=np.int32))

    def dense_inverse(self) -> np.ndarray:
        own = self.copied()
        return invert(square_csr(own.indptr, own.indices, own.values).toarray(), own.leak)


def restricted(walk: Walk, damping: float, rows: np.ndarray) -> Level:
    """The system on `rows` alone, in their order, with a matrix of its own."""
    return Level.of(walk, damping).on(rows).copied()


def build(walk: Walk, damping: float, free: np.ndarray) -> list[Level]:
    """The levels of (I - damping·P) on the free rows, finest first.

    Sorting rows by their aggregates, from the coarsest down, puts neighbours close in memory.
    """
    level, finer = Level.of(walk, damping), []
    while np.count_nonzero(free) > _DENSE_ROWS:
        source = level.kernel()
        group, count = source.aggregate(level.mass, free.view(np.uint8))
        if not 0 < count < _LEAST_SHRINKAGE * source.n:
            break
        finer.append((level, free, group))
        indptr, indices, values, leak, mass = source.coarsen(level.mass, group, count)
        level = Level(indptr, indices, values, leak, 1.0, np.arange(count, dtype=np.int32), mass)
        free = np.ones(count, bool)

    levels = [level.on(np.flatnonzero(free))]
    if len(levels[0].order) <= _DENSE_ROWS:
        levels[0].inverse = levels[0].dense_inverse()
    for level, free, group in reversed(finer):
        coarse, count = levels[0], len(levels[0].order)
        position = np.empty(count + 1, np.int32)
        position[coarse.order] = np.arange(count)
        position[-1] = count  # rows in no aggregate come last
        rank = np.where(free, taken(position, group), -1)
        order, _ = coarsening.sort_by_group(rank, count + 1)
        levels.insert(
            0, replace(level.on(order), group=taken(rank, order), coarse_mass=coarse.mass)
        )
    return levels


def local_order(walk: Walk, rows: np.ndarray) -> np.ndarray:
    """The rows of a mask, with neighbours together."""
    return build(walk, 1.0, rows)[0].order


def suits_float32(levels: list[Level]) -> bool:
    """Whether float32 will do: no level may magnify its rounding errors too much."""
    gains = [level.restriction.max() for level in levels[:-1]]
    if levels[-1].inverse is not None:
        gains.append(levels[-1].inverse.max())
    return max(gains, default=1) < _FLOAT32_GAIN and levels[0].mass.min() > _FLOAT32_MASS


def invert(transitions: np.ndarray, leak: np.ndarray) -> np.ndarray:
    """(I - P)⁻¹, where the rows of P sum to 1 - leak. The diagonal of P is implied by that.

    Nothing is subtracted, so every entry comes out with a small relative error, however widely the
    weights range (Grassmann, Taksar and Heyman's device).
    """
    if len(leak) <= _SCALAR_ROWS:
        return eliminate(transitions, leak)
    half = len(leak) // 2
    onward, back = transitions[:half, half:], transitions[half:, :half]
    first = invert(transitions[:half, :half], leak[:half] + onward.sum(axis=1))
    exits, returns = first @ onward, back @ first
    inverse = np.empty_like(transitions)
    inverse[half:, half:] = second = invert(
        transitions[half:, half:] + back @ exits, leak[half:] + returns @ leak[:half]
    )
    inverse[:half, half:] = exits @ second
    inverse[half:, :half] = second @ returns
    inverse[:half, :half] = first + inverse[:half, half:] @ returns
    return inverse
