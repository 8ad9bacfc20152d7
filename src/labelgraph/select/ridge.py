"""Kernel ridge regression, with the exact scores of any set of labels that is held out.

With C = (K + νI)⁻¹ and α = CY, the scores of a set g without its labels are Y_g − (C_gg)⁻¹α_g.
NumPy does the linear algebra, since SciPy's LAPACK holds Python's lock.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import by_blocks, each_block
from labelgraph._core.products import product
from labelgraph._core.threads import chunks, parallel_map
from labelgraph.select.kernels import Design, RidgeKernel
from labelgraph.select.problem import Problem

# A triangle is taken in panels of so many columns, which skip most of its zeros.
_PANEL = 128
# The rounding error of a matrix of products, as a share of its trace, with room to spare.
_ROUNDING = 1e-14


def _inverted(lower: np.ndarray) -> np.ndarray:
    """The inverse of a lower triangle, by halves and in place."""
    if len(lower) <= _PANEL:
        lower[:] = np.linalg.inv(lower.T).T
        return lower
    half = len(lower) // 2
    first, second = _inverted(lower[:half, :half]), _inverted(lower[half:, half:])
    lower[half:, :half] = -product(product(second, lower[half:, :half]), first)
    return lower


def _inverse_root(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """The lower triangular W with WᵀW = (matrix + ridge·I)⁻¹. It overwrites the matrix."""
    matrix.flat[:: len(matrix) + 1] += ridge
    return _inverted(np.linalg.cholesky(matrix))


def _whitened(rows: np.ndarray, root: np.ndarray) -> np.ndarray:
    """rows @ Wᵀ."""
    panels = chunks(len(root), _PANEL)
    return np.hstack([rows[:, : one.stop] @ root[one, : one.stop].T for one in panels])


class Ridge:
    """`coefficients` is α. `weights` is what the kernel needs to score other rows."""

    problem: Problem
    coefficients: np.ndarray
    weights: np.ndarray
    _diagonal: np.ndarray

    def times_inverse(self, vectors: np.ndarray) -> np.ndarray:
        """C @ vectors."""
        raise NotImplementedError

    def _errors(self, block: np.ndarray) -> np.ndarray:
        """(C_gg)⁻¹α_g."""
        raise NotImplementedError

    def held_out(self) -> np.ndarray:
        values = self.problem.values
        scores = by_blocks(
            lambda part: values[part] - self.coefficients[part] / self._diagonal[part, None],
            len(values),
        )
        blocks = self.problem.blocks
        for block, errors in zip(blocks, parallel_map(self._errors, blocks), strict=True):
            scores[block] = values[block] - errors
        return scores


class OnLabels(Ridge):
    """From the kernel between the labels. C = WᵀW."""

    def __init__(self, gram: np.ndarray, noise: float, problem: Problem) -> None:
        self.problem, self._root = problem, _inverse_root(gram + 1, noise)
        self.coefficients = self.weights = self._root.T @ problem.times_values(self._root)
        self._diagonal = np.einsum("ij,ij->j", self._root, self._root)

    def times_inverse(self, vectors: np.ndarray) -> np.ndarray:
        return self._root.T @ (self._root @ vectors)

    def _errors(self, block: np.ndarray) -> np.ndarray:
        columns = self._root[:, block]
        return np.linalg.solve(columns.T @ columns, self.coefficients[block])


class OnFeatures(Ridge):
    """From features that are fewer than the labels. νC = I − UUᵀ − BBᵀ.

    U is the parts, whitened. B is what those leave of the other features, whitened.
    """

    def __init__(
        self, design: Design, products: np.ndarray, noise: float, problem: Problem
    ) -> None:
        self.problem, self._noise, count = problem, noise, len(problem)
        own = sp.csr_array((count, 0)) if design.parts is None else design.parts
        self._parts = own.copy()
        self._parts.data /= np.sqrt(own.power(2).sum(axis=0) + noise)[own.indices]
        normal = products + noise * design.penalty
        if own.nnz:
            shared = self._parts.T @ design.columns
            normal -= shared.T @ shared
        root = _inverse_root(normal, _ROUNDING * products.trace())
        columns, values = self._beyond_parts(design.columns), self._beyond_parts(problem.values)
        self._white = white = by_blocks(lambda part: _whitened(columns[part], root), count, float)
        moments = problem.times_values(white.T)
        self.coefficients = by_blocks(
            lambda part: (values[part] - white[part] @ moments) / noise, count, float
        )
        self.weights = np.vstack([product(root.T, moments), own.T @ self.coefficients])
        leverage = by_blocks(
            lambda part: np.einsum("ij,ij->i", white[part], white[part]), count, float
        )
        self._diagonal = (1 - leverage - self._parts.power(2).sum(axis=1)) / noise

    def _beyond_parts(self, vectors: np.ndarray) -> np.ndarray:
        """(I − UUᵀ) @ vectors."""
        return vectors - self._parts @ (self._parts.T @ vectors) if self._parts.nnz else vectors

    def times_inverse(self, vectors: np.ndarray) -> np.ndarray:
        return (self._beyond_parts(vectors) - self._white @ (self._white.T @ vectors)) / self._noise

    def _errors(self, block: np.ndarray) -> np.ndarray:
        white, misfit = self._white[block], self._noise * self.coefficients[block]
        if self._parts.nnz:
            parts = self._parts[block]
            white = np.hstack([white, parts[:, np.unique(parts.indices)].toarray()])
        if len(white) < white.shape[1]:
            return np.linalg.solve(np.eye(len(white)) - white @ white.T, misfit)
        rest = np.eye(white.shape[1]) - white.T @ white
        return misfit + white @ np.linalg.solve(rest, white.T @ misfit)


def ridges(kernel: RidgeKernel, noises: Iterable[float], problem: Problem) -> Iterator[Ridge]:
    """The regression under each noise."""
    if not kernel.has_features:
        gram = kernel.gram()
        return (OnLabels(gram, noise, problem) for noise in noises)
    design = kernel.design()
    columns = design.columns
    products = np.asarray(
        sum(each_block(lambda part: columns[part].T @ columns[part], len(columns)))
    )
    return (OnFeatures(design, products, noise, problem) for noise in noises)
