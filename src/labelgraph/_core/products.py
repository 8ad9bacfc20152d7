"""Matrix products on all threads, and the principal axes that follow from a few of them.

BLAS's own threads would change the last bits, so a product is cut into fixed tiles.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtrtri

from labelgraph._core.threads import chunks, parallel_map
from labelgraph._core.validation import Table
from labelgraph._kernels import spreading

# Multiply-adds in a tile: a few tenths of a millisecond, which outweighs handing it out.
_TILE_WORK = 2**23
# A multiply-add of a sparse row takes about as long as so many of a dense one.
_SPARSE_COST = 16
# BLAS lays out the right-hand matrix anew for each tile, which fewer rows do not pay for.
_FEWEST_ROWS = 128
# Spare directions in the search for axes, as Halko, Martinsson and Tropp (2011) advise.
_SPARE = 10
# An axis whose variance is under this share of the first one's has only rounding to describe.
_LEAST_VARIANCE = 1e-6


def row_tiles(left: Table, n_columns: int) -> list[slice]:
    """Runs of rows, each worth a thread's while to multiply by a matrix of so many columns."""
    # Of a sparse table, size is nnz.
    work = left.size * n_columns * (_SPARSE_COST if sp.issparse(left) else 1)
    return chunks(left.shape[0], max(_FEWEST_ROWS, _TILE_WORK * left.shape[0] // max(1, work)))


def product(left: Table, right: np.ndarray) -> np.ndarray:
    """`left @ right`, for a dense or CSR `left`."""
    is_dense = isinstance(left, np.ndarray)
    if is_dense and 0 < len(left) <= 2 * _FEWEST_ROWS < len(right):
        # Too few rows to share, as in a Gram matrix, so each tile has a run of the sum.
        runs = row_tiles(right, len(left))
        return np.asarray(sum(parallel_map(lambda run: left[:, run] @ right[run], runs)))
    right = right if is_dense else np.ascontiguousarray(right)
    result = np.empty((left.shape[0], right.shape[1]), np.result_type(left.dtype, right.dtype))

    def fill(tile: slice) -> None:
        result[tile] = left[tile] @ right

    for _ in parallel_map(fill, row_tiles(left, right.shape[1])):
        pass
    return result


def dense_product(left: Table, right: Table) -> np.ndarray:
    """`left @ right` on one thread. For two sparse matrices, scikit-learn's holds Python's lock."""
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return left @ right
    result = np.zeros((left.shape[0], right.shape[1]), np.result_type(left.dtype, right.dtype))
    first, second = (
        (np.asarray(one.indptr, "i8"), np.asarray(one.indices, "i4"), one.data.astype(result.dtype))
        for one in (left.tocsr(), right.tocsr())
    )
    spreading.add_product(*first, *second, result)
    return result


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    gram = product(columns.T, columns)
    # The ridge lets through columns that depend on earlier ones, and leaves them short.
    gram[np.diag_indices_from(gram)] += 1e-12 * (gram.diagonal().max() or 1)
    return product(columns, dtrtri(np.linalg.cholesky(gram), lower=True)[0].T)


def leading_axes(rows: Table, count: int, n_passes: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """The rows' mean, and min(count, *rows.shape) orthonormal axes of the most variance.

    It is subspace iteration, in float32 if the rows are. An axis whose variance is next to none
    beside that of the first is all zeros.
    """
    center = np.asarray(rows.mean(axis=0, dtype=float))
    dtype = np.result_type(rows.dtype, np.float32)
    # Sparse rows are centred only in their products.
    if isinstance(rows, np.ndarray):
        rows, shift = rows - center.astype(dtype), np.zeros(len(center), dtype)
    else:
        rows, shift = rows.astype(dtype), center.astype(dtype)
    # At size 1, no power of the values overflows.
    size = max(rows.max(), -rows.min()) or 1
    rows /= size
    shift /= size
    columns = rows.T if isinstance(rows, np.ndarray) else sp.csr_array(rows.T)
    width = min(count + _SPARE, *rows.shape)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], width))
    for done in range(n_passes):
        basis = (_orthonormal(basis) if done else basis).astype(dtype)
        scores = product(rows, basis)
        scores -= shift @ basis
        basis = product(columns, scores).astype(float)
    squares, turn = np.linalg.eigh(product(basis.T, basis))
    squares, turn = squares[::-1][:count], turn[:, ::-1][:, :count]
    lengths = np.sqrt(np.where(squares > _LEAST_VARIANCE**2 * squares[0], squares, np.inf))
    return center, product(basis, turn / lengths)
