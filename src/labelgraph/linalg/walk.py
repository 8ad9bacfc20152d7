"""A graph as its random walk P = D⁻¹W, whose entries never underflow as weights do."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import each_block
from labelgraph._core.threads import n_threads
from labelgraph._kernels import adjacency, spreading, sweep

Setup = TypeVar("Setup")
# The least degree, relative to the largest, whose inverse still leaves room in float64.
LIGHTEST = 1e-280


class Setups:
    """A set-up is larger than its graph, so only the latest and those still in use are kept."""

    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._latest: Any = None

    def get(self, key: Hashable, build: Callable[[], Setup]) -> Setup:
        setup = self._in_use.get(key)
        self._latest = setup
        if setup is None:
            self._latest = self._in_use[key] = setup = build()
        return setup


def csr_parts(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """indptr, indices and values in the kernels' types: entries count in int64, rows in int32."""
    return (
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.data, float),
    )


def square_csr(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray) -> sp.csr_array:
    n = len(indptr) - 1
    narrow = np.int32 if len(indices) < 2**31 else np.int64
    return sp.csr_array((values, indices, indptr.astype(narrow)), shape=(n, n))


def lazy_step(
    parts: tuple[np.ndarray, np.ndarray, np.ndarray], values: np.ndarray, rest: float
) -> np.ndarray:
    """rest × values + (1 - rest) × P @ values, in float32, for the `csr_parts` of P."""
    values = np.ascontiguousarray(values, "f4")
    out = np.empty_like(values)

    def fill(part: slice) -> None:
        spreading.lazy_step(*parts, values, rest, out, part.start, part.stop)

    each_block(fill, len(values))
    return out


def row_maxima(indptr: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest value of each CSR row; -inf for an empty one."""
    filled = indptr[1:] > indptr[:-1]
    maxima = np.full(len(filled), -np.inf)
    maxima[filled] = np.maximum.reduceat(values, indptr[:-1][filled])
    return maxima


@dataclass(eq=False)
class Walk:
    """P in CSR form, with the degrees θ that make θP symmetric, and 1 - P·1 as `leak`."""

    indptr: np.ndarray
    indices: np.ndarray
    probabilities: np.ndarray
    degree: np.ndarray
    leak: np.ndarray

    @classmethod
    def from_weights(cls, weights: sp.csr_array) -> "Walk":
        indptr, indices, values = csr_parts(weights)
        largest = values.max(initial=0)
        if largest > 0 and not 1e-20 < largest < 1e20:
            values = values / largest
        probabilities, degree = adjacency.normalize_rows(indptr, values, n_threads())
        return cls(indptr, indices, probabilities, _floored(degree), _leak(degree))

    @classmethod
    def from_log_weights(cls, indptr: np.ndarray, indices: np.ndarray, logs: np.ndarray) -> "Walk":
        """Each row is shifted before exp, so P is exact however small the weights are."""
        shift = row_maxima(indptr, logs)
        shifted = np.exp(logs - np.repeat(shift, np.diff(indptr)))
        probabilities, sums = adjacency.normalize_rows(indptr, shifted, n_threads())
        degree = sums * np.exp(shift - logs.max(initial=-1e308))
        return cls(indptr, indices, probabilities, _floored(degree), _leak(sums))

    @property
    def n(self) -> int:
        return len(self.degree)

    @property
    def is_dense(self) -> bool:
        return len(self.indices) > self.n**2 / 4

    @property
    def matrix(self) -> sp.csr_array:
        return square_csr(self.indptr, self.indices, self.probabilities)

    @cached_property
    def components(self) -> np.ndarray:
        """Each row's component, in the narrowest signed type that holds their count."""
        found = adjacency.components(self.indptr, self.indices, n_threads())
        return found.astype(np.min_scalar_type(-2 - int(found.max())))

    @cached_property
    def setups(self) -> Setups:
        return Setups()

    def kernel(self) -> sweep.Matrix:
        return sweep.Matrix(self.indptr, self.indices, self.probabilities, n_threads())

    def step(self, values: np.ndarray) -> np.ndarray:
        """P @ values."""
        return self.kernel().multiply(np.ascontiguousarray(values, float))

    def lazy_step(self, values: np.ndarray, rest: float) -> np.ndarray:
        return lazy_step((self.indptr, self.indices, self.probabilities), values, rest)

    def columns(self, rows: np.ndarray) -> sp.csc_array:
        """P[:, rows], found from those rows alone, since θ_i P_ij = θ_j P_ji."""
        if self.degree.min() <= 2 * LIGHTEST * self.degree.max():
            return self.matrix[:, rows].tocsc()
        outgoing = self.matrix[rows]
        sources = np.repeat(self.degree[rows], np.diff(outgoing.indptr))
        outgoing.data = outgoing.data * (sources / self.degree[outgoing.indices])
        return outgoing.T


def _leak(sums: np.ndarray) -> np.ndarray:
    """1 for a row with no edge. Pages of zeros that are never written take no memory."""
    leak = np.zeros(len(sums))
    leak[sums == 0] = 1
    return leak


def _floored(degree: np.ndarray) -> np.ndarray:
    largest = degree.max()
    return np.where(degree > 0, np.maximum(degree, LIGHTEST * largest), largest or 1.0)


def reached_from(components: np.ndarray, rows: np.ndarray | list[int]) -> np.ndarray:
    """Which rows share a component with one of `rows`."""
    holds_one = np.zeros(components.max() + 1, bool)
    holds_one[components[rows]] = True
    return holds_one[components]
