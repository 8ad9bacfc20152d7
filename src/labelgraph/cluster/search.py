"""Exact neighbour search on Dask, over pairs of row blocks, so that no worker holds all of X."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.parameters import check_choice, check_count
from labelgraph._core.threads import chunks, using_threads
from labelgraph._core.validation import check_features
from labelgraph.cluster.clients import connected, task_threads
from labelgraph.graph.edges import distance_matrix
from labelgraph.graph.search.auto import query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.scanner import Found
from labelgraph.graph.space import METRICS, Space

_BLOCK_BYTES = 2**25
# The tasks number the square of this, and each costs the scheduler a millisecond.
_MOST_BLOCKS = 500


def _space(source: Any, rows: slice, metric: str) -> Space:
    # The map is closed again at once, or its pages would count as the worker's memory.
    block = np.load(source, mmap_mode="r")[rows].copy() if isinstance(source, Path) else source
    try:
        return Space.of(check_features(block), metric)
    except ValueError as error:
        raise ValueError(f"In the block that starts at row {rows.start}: {error}") from None


def _offer(
    best: Found | None, asking: Any, rows: slice, offered: Any, columns: slice, k: int, metric: str
) -> Found:
    """The k nearest to the rows of one block, among those so far and those of another block."""
    with using_threads(task_threads()):
        queries, points = _space(asking, rows, metric), _space(offered, columns, metric)
        ids, squared = query_neighbors(ExactIndex(), points, queries, min(k + 1, points.n))
    ids = ids + columns.start
    squared[ids == np.arange(rows.start, rows.stop)[:, None]] = np.inf
    if best is not None:
        ids, squared = np.hstack([best[0], ids]), np.hstack([best[1], squared])
    nearest = np.lexsort((ids, squared))[:, :k]
    return np.take_along_axis(ids, nearest, 1), np.take_along_axis(squared, nearest, 1)


def kneighbors_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    client: Any,
    metric: str = "euclidean",
    block_rows: int | None = None,
) -> sp.csr_array:
    """Each row's exact nearest neighbours, found on the workers of a Dask cluster.

    Parameters
    ----------
    X : path or Dask array of shape (n_rows, n_features)
        A path names a .npy file that every worker can read.
    n_neighbors : int, default=10
        The neighbours of each row.
    client : distributed.Client or str
        A client, or a scheduler's address.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine", distances are those between rows of length 1.
    block_rows : int, optional
        A task holds two blocks. By default each is about 32 MB.

    Returns
    -------
    csr_array of shape (n_rows, n_rows)
        The distances, nearest first in each row, for `graph="precomputed_distances"`.

    Examples
    --------
    >>> import numpy as np, labelgraph as lg
    >>> from distributed import Client
    >>> np.save("X.npy", np.arange(40.0).reshape(20, 2))
    >>> with Client(processes=False, dashboard_address=None) as client:
    ...     lg.cluster.kneighbors_graph("X.npy", 3, client=client).nnz
    60
    """
    import dask
    import dask.array

    check_count("n_neighbors", n_neighbors)
    check_count("block_rows", block_rows, optional=True)
    check_choice("metric", metric, METRICS)
    path = Path(X).resolve() if isinstance(X, str | os.PathLike) else None
    table: Any = np.lib.format.open_memmap(path, mode="r") if path else dask.array.asarray(X)
    if table.ndim != 2 or not table.shape[0] > 1:
        raise ValueError(f"X must be a table of at least 2 rows; got shape {table.shape}.")
    n, row_bytes = table.shape[0], table.shape[1] * table.dtype.itemsize
    size = block_rows or max(min(_BLOCK_BYTES // row_bytes, 65_536), n // _MOST_BLOCKS + 1)
    parts, k = chunks(n, size), min(n_neighbors, n - 1)
    sources = [path] * len(parts) if path else table.rechunk((size, -1)).to_delayed().ravel()
    blocks = list(zip(sources, parts, strict=True))

    chains = []
    for asking in blocks:
        best = None
        for offered in blocks:
            best = dask.delayed(_offer)(best, *asking, *offered, k, metric)
        chains.append(best)
    with connected(client) as running:
        ids, squared = zip(*running.gather(running.compute(chains)), strict=True)
    return distance_matrix(np.vstack(ids), np.sqrt(np.vstack(squared)), n)
