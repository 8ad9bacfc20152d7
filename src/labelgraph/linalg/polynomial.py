"""Powers of (I - damping·S)⁻¹ as short polynomials in S = D^-½ W D^-½, in float32.

With strong damping, a few dozen products with S replace several solves. The error is known before
the work starts, since the eigenvalues of S lie in [-1, 1].
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._kernels.chebyshev import WIDTH, Recurrence
from labelgraph.linalg import hierarchy
from labelgraph.linalg.walk import Walk, csr_parts

# A polynomial of higher degree takes longer than one multilevel solve.
_MOST_DEGREE = 72
# The error that float32 itself leaves after that many steps.
_LEAST_ERROR = 1e-5
# Results are divided by √θ, which magnifies the error on rows whose degree is much smaller.
_MOST_DEGREE_SPREAD = 1e6


def resolvent_series(walk: Walk, damping: float, power: int, error: float) -> np.ndarray | None:
    """Chebyshev's series of ((1 - damping)/(1 - damping·x))^power, or None if a solve is better."""
    if error < _LEAST_ERROR or walk.degree.max() > _MOST_DEGREE_SPREAD * walk.degree.min():
        return None

    def resolvent(x: Any) -> Any:
        return ((1 - damping) / (1 - damping * x)) ** power

    series = chebinterpolate(resolvent, 2 * _MOST_DEGREE)
    left_out = np.cumsum(np.abs(series[::-1]))[::-1]
    length = np.count_nonzero(left_out > error)
    # The function is 1 at x = 1. A peak too sharp for the interpolation to see would miss that.
    return series[:length] if length <= _MOST_DEGREE and abs(series.sum() - 1) < error else None


class Polynomials:
    """S on rows that are renumbered to keep neighbours together: row i is `order[i]`."""

    def __init__(self, walk: Walk) -> None:
        self.order = hierarchy.local_order(walk, np.ones(walk.n, bool))
        self.position = np.argsort(self.order)
        indptr, indices, values = csr_parts(walk.matrix[self.order])
        root = np.sqrt(walk.degree / walk.degree.max())
        values = values * np.repeat(root[self.order], np.diff(indptr)) / root[indices]
        self._matrix = Recurrence(indptr, self.position[indices].astype("i4"), values.astype("f4"))

    def apply(
        self, series: np.ndarray, n_columns: int, fill: Callable[[np.ndarray, slice], None]
    ) -> np.ndarray:
        """The polynomial of S times some columns, which `fill(zeros, columns)` writes."""
        result = np.empty((len(self.order), n_columns), np.float32)

        def one_panel(part: slice) -> None:
            latest, earlier, total = _aligned_zeros(len(self.order))
            fill(latest[:, : part.stop - part.start], part)
            np.multiply(latest, np.float32(series[0]), out=total)
            for degree, coefficient in enumerate(series[1:], 1):
                self._matrix.step(latest, earlier, min(degree, 2), total, coefficient)
                latest, earlier = earlier, latest
            result[:, part] = total[:, : part.stop - part.start]

        for _ in parallel_map(one_panel, chunks(n_columns, WIDTH)):
            pass
        return result


def _aligned_zeros(n_rows: int) -> np.ndarray:
    """Three panels whose rows each fill one cache line, and never straddle two."""
    size = 3 * n_rows * WIDTH
    room = np.zeros(size + WIDTH, np.float32)
    skip = -room.ctypes.data % (4 * WIDTH) // 4
    return room[skip : skip + size].reshape(3, n_rows, WIDTH)
