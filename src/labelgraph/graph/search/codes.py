"""Rows as codes of one byte a column, and the lists in which the kernels keep the nearest codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelgraph._core.lazy import Lazy
from labelgraph._core.products import leading_axes
from labelgraph._core.threads import chunks
from labelgraph._kernels import pairs
from labelgraph.graph.search.scanner import Frame, run_parts
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# This many float32 values, which are 512 kB, stay in the second-level cache until they are coded.
_BLOCK_VALUES = 2**17
# Fewer rows than this would not pay for laying out the axes of a projection.
_FEWEST_ROWS = 32
# The share of the rows of which a projection leaves out no more than is usual.
_USUAL_SHARE = 0.95
# Even sharp codes need a few places beyond k, through which descent finds its way.
LEAST_SPARE = 4
# Axes are found on so many rows, in so many steps. Twice the rows, or a third step,
# gained under 0.003 of recall on images and on embeddings.
_AXIS_ROWS, _AXIS_STEPS = 2048, 2
# A row counts as at most this many times as long as the median, so that outliers claim no axis.
_LONGEST = 3


def rows_in(keys: np.ndarray) -> np.ndarray:
    """The rows that some keys name, and -1 for an empty key."""
    return keys.astype(np.int32) >> 1


def distances_in(keys: np.ndarray) -> np.ndarray:
    """The squared distances in some keys, and inf for an empty key."""
    return (keys >> np.uint64(32)).astype(np.uint32).view(np.float32).astype(float)


@stored("projection")
@dataclass(eq=False)
class Projection(Lazy):
    """Shortens a code to its coordinates on some axes, and the length that they leave out.

    What two near rows leave out is taken to be half alike, up to a length of `usual_left`. Beyond
    that it is taken to be equal, so that a rare kind of row, which has no axis, stays together.
    """

    axes: np.ndarray
    usual_left: float

    @classmethod
    def on(cls, axes: np.ndarray, some_codes: np.ndarray) -> "Projection":
        left = pairs.project(coded(axes.T), some_codes)[:, -1]
        return cls(axes, float(np.quantile(left, _USUAL_SHARE, method="lower")))

    @cached_property
    def _coded_axes(self) -> np.ndarray:
        return coded(self.axes.T)

    def shorten(self, codes: np.ndarray) -> np.ndarray:
        rows = pairs.project(self._coded_axes, codes)
        usual = np.minimum(rows[:, -1], np.float32(self.usual_left))
        rows[:, -1] -= usual
        # A coordinate of a wild outlier can exceed the largest value that a code takes.
        short = pairs.encode(np.clip(rows, -1e15, 1e15, out=rows))
        # A code ends with its squared length, which is a term of its distance to every other.
        short[:, -1].view(np.float32)[:] += np.square(usual) / 2
        return short


def rows_per_block(n_columns: int) -> int:
    return max(_FEWEST_ROWS, _BLOCK_VALUES // n_columns)


def encode(
    space: Space, frame: Frame, ids: np.ndarray, projection: Projection | None = None
) -> np.ndarray:
    """The codes of some rows."""

    def codes_of(part: slice) -> np.ndarray:
        full = pairs.encode(frame.narrow(space, ids[part]))
        return projection.shorten(full) if projection else full

    codes = np.empty((len(ids), codes_of(slice(1)).shape[1]), np.int32)

    def fill(part: slice) -> None:
        codes[part] = codes_of(part)

    run_parts(fill, chunks(len(ids), rows_per_block(space.n_columns)), "compressing rows")
    return codes


def coded(rows: np.ndarray) -> np.ndarray:
    return pairs.encode(np.ascontiguousarray(rows, np.float32))


def principal_axes(space: Space, frame: Frame, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` orthonormal columns, found on a sample. The first leads."""
    ids = rng.choice(space.n, min(space.n, _AXIS_ROWS), replace=False).astype(np.int32)
    sample = frame.narrow(space, ids)
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    if not lengths.any():
        return np.empty((space.n_columns, 0), np.float32)
    sample /= np.maximum(lengths, _LONGEST * np.median(lengths[lengths > 0]))[:, None]
    axes = leading_axes(sample, most, _AXIS_STEPS)[1]
    return axes[:, axes.any(axis=0)].astype(np.float32)
