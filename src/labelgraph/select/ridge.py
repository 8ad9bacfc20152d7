"""RidgeKernel ridge regression, with the exact scores of any set of labels that is held out.

With C = (K + νI)⁻¹ and α = CY, the scores of a set g without its labels are Y_g − (C_gg)⁻¹α_g.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, blas, lapack

from labelgraph.select.kernels import RidgeKernel
from labelgraph.select.problem import Problem


def _inverse_root(matrix: np.ndarray, noise: float) -> np.ndarray:
    """The lower triangular W with WᵀW = (matrix + noise·I)⁻¹. It overwrites the matrix."""
    matrix.flat[:: len(matrix) + 1] += noise
    root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise LinAlgError("A kernel is not positive definite.")
    return lapack.dtrtri(root, lower=True, overwrite_c=True)[0]


def _times_inverse(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    """WᵀW @ right."""
    half = blas.dtrmm(1, root, right.T, side=True, lower=True, trans_a=True)
    return blas.dtrmm(1, root, half, side=True, lower=True, overwrite_b=True).T


def _solved(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _times_inverse(_inverse_root(matrix, 0), right)


class Ridge:
    """`coefficients` is α. A subclass says how to multiply by C, in whichever form is smaller."""

    problem: Problem
    coefficients: np.ndarray
    _diagonal: np.ndarray

    def times_inverse(self, vectors: np.ndarray) -> np.ndarray:
        """C @ vectors."""
        raise NotImplementedError

    def _errors(self, block: np.ndarray) -> np.ndarray:
        """(C_gg)⁻¹α_g."""
        raise NotImplementedError

    def held_out(self) -> np.ndarray:
        errors = self.coefficients / self._diagonal[:, None]
        for block in self.problem.blocks:
            errors[block] = self._errors(block)
        return np.subtract(self.problem.values, errors, out=errors)


class OnLabels(Ridge):
    """From the kernel between the labels. C = WᵀW."""

    def __init__(self, gram: np.ndarray, noise: float, problem: Problem) -> None:
        self.problem, self._root = problem, _inverse_root(gram + 1, noise)
        self.coefficients = self.times_inverse(problem.values)
        self._diagonal = np.einsum("ij,ij->j", self._root, self._root)

    def times_inverse(self, vectors: np.ndarray) -> np.ndarray:
        return _times_inverse(self._root, vectors)

    def _errors(self, block: np.ndarray) -> np.ndarray:
        columns = self._root[:, block]
        return _solved(columns.T @ columns, self.coefficients[block])


class Design:
    """Features and the constant 1, with the products that every noise needs.

    `parts` are more features, which are sparse and have at most one value in each row.
    """

    def __init__(self, features: np.ndarray, parts: sp.csr_array | None) -> None:
        self.columns = np.column_stack([features, np.ones(len(features))])
        self.parts = sp.csr_array((len(features), 0)) if parts is None else parts

    @cached_property
    def products(self) -> np.ndarray:
        return self.columns.T @ self.columns


class OnFeatures(Ridge):
    """From features that are fewer than the labels. νC = I − UUᵀ − BBᵀ.

    U is the parts, whitened. B is what those leave of the other features, whitened.
    """

    def __init__(self, design: Design, noise: float, problem: Problem) -> None:
        self.problem, self._noise = problem, noise
        self._parts = design.parts.copy()
        self._parts.data /= np.sqrt(design.parts.power(2).sum(axis=0) + noise)[self._parts.indices]
        shared = self._parts.T @ design.columns
        root = _inverse_root(design.products - shared.T @ shared, noise)
        self._white = blas.dtrmm(1, root, self._beyond_parts(design.columns).T, lower=True).T
        fitted = self._white @ problem.times_values(self._white.T)
        self.coefficients = (self._beyond_parts(problem.values) - fitted) / noise
        leverage = np.einsum("ij,ij->i", self._white, self._white)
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
            return _solved(np.eye(len(white)) - white @ white.T, misfit)
        rest = np.eye(white.shape[1]) - white.T @ white
        return misfit + white @ _solved(rest, white.T @ misfit)


def ridges(kernel: RidgeKernel, noises: Iterable[float], problem: Problem) -> Iterator[Ridge]:
    """The regression under each noise."""
    features = kernel.features
    if features is None or features.shape[1] >= len(features):
        return (OnLabels(kernel.gram, noise, problem) for noise in noises)
    design = Design(features, kernel.parts)
    return (OnFeatures(design, noise, problem) for noise in noises)
