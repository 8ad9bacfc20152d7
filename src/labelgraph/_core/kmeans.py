"""k-means on all threads, with the same centres at any number of them."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from labelgraph._core.products import product, row_tiles
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table

Nearest = Callable[[Table, np.ndarray], np.ndarray]


def nearest_centers(rows: Table, centers: np.ndarray) -> np.ndarray:
    """The number of each row's nearest centre."""
    # Measured from amid the centres, the products lose nothing to a far origin.
    origin = centers.mean(axis=0)
    columns = np.ascontiguousarray((centers - origin).T)
    bars = np.square(columns).sum(axis=0) / 2 + origin @ columns

    def nearest(tile: slice) -> np.ndarray:
        scores = rows[tile] @ columns
        return np.subtract(scores, bars, out=scores).argmax(axis=1)

    return np.concatenate(list(parallel_map(nearest, row_tiles(rows, len(centers)))))


def k_means(
    rows: Table,
    count: int,
    n_steps: int,
    rng: np.random.Generator,
    nearest: Nearest = nearest_centers,
) -> np.ndarray:
    """Up to `count` dense centres of some floating-point rows, after up to so many Lloyd's steps.

    They start at distinct random rows, since k-means++ would spend them on outliers.
    """
    n, direction = rows.shape[0], rng.standard_normal(rows.shape[1])
    shuffled = rng.permutation(n)
    # Sums along rows, not a matrix product: equal rows must agree to the last bit.
    keys = rows @ direction if sp.issparse(rows) else np.einsum("ij,j->i", rows, direction)
    centers = rows[shuffled[np.sort(np.unique(keys[shuffled], return_index=True)[1])[:count]]]
    start = centers if isinstance(centers, np.ndarray) else centers.toarray()
    return lloyd_steps(rows, start, n_steps, nearest)


def lloyd_steps(
    rows: Table, centers: np.ndarray, n_steps: int, nearest: Nearest = nearest_centers
) -> np.ndarray:
    """The centres after up to so many steps. One that is left with no row is dropped."""
    n, homes = rows.shape[0], None
    for _ in range(n_steps):
        before = homes
        _, homes, sizes = np.unique(nearest(rows, centers), return_inverse=True, return_counts=True)
        if before is not None and np.array_equal(homes, before):
            break
        pooling = sp.csr_array(((1 / sizes).astype(rows.dtype)[homes], (homes, np.arange(n))))
        is_dense = isinstance(rows, np.ndarray)
        centers = product(pooling, rows) if is_dense else (pooling @ rows).toarray()
    return centers
