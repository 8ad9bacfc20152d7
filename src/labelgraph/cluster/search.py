"""The neighbour search on Dask, in which neither a worker nor the client holds all of X."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from labelgraph._core.parameters import check_choice, check_count
from labelgraph.cluster.block_pairs import exact_neighbors
from labelgraph.cluster.blocks import Blocks
from labelgraph.cluster.cells import approximate_neighbors
from labelgraph.cluster.clients import connected
from labelgraph.graph.edges import distance_matrix
from labelgraph.graph.search.auto import warn_if_low
from labelgraph.graph.search.copies import Copies, crowded_rows
from labelgraph.graph.search.scanner import Found
from labelgraph.graph.space import METRICS

_SEARCHES = ("exact", "auto")


def _links_out_of_copies(
    client: Any, table: Blocks, found: Found, search: str
) -> tuple[np.ndarray, ...] | None:
    """The edges that `KNNGraph` adds where copies of a row fill each other's lists, if any."""
    ids, squared = found
    if not len(crowded := crowded_rows(squared)):
        return None
    # The client has no row to compare, but copies are joined by distances of zero.
    row, place = np.nonzero(squared[crowded] == 0)
    ends = crowded[row], ids[crowded[row], place]
    zeros = sp.coo_array((np.ones(len(row), bool), ends), shape=(table.n, table.n))
    copies = Copies(table.n, crowded, connected_components(zeros, directed=False)[1][crowded])
    if (k := min(ids.shape[1], len(copies.distinct) - 1)) == 0:
        return None
    others = table.subset(copies.distinct)
    if search == "exact" or copies.are_few:
        ids, squared = exact_neighbors(client, others, k, copies.asking)
    else:
        ids, squared = (part[copies.asking] for part in approximate_neighbors(client, others, k)[0])
    source, entry = copies.links(k)
    return source, copies.distinct[ids[entry]], squared[entry]


def _with_links(matrix: sp.csr_array, links: tuple[np.ndarray, ...]) -> sp.csr_array:
    """More entries in a matrix of distances. Rows stay nearest first, and stored zeros stay."""
    n, (source, target, squared) = matrix.shape[0], links
    k = matrix.nnz // n
    is_new = (matrix.indices.reshape(n, k)[source] != target[:, None]).all(axis=1)
    new = np.flatnonzero(is_new)[np.lexsort((squared[is_new], source[is_new]))]
    source, target, lengths = source[new].astype(np.int64), target[new], np.sqrt(squared[new])
    places = k * source + (matrix.data.reshape(n, k)[source] <= lengths[:, None]).sum(axis=1)
    entries = np.insert(matrix.data, places, lengths), np.insert(matrix.indices, places, target)
    indptr = np.r_[0, np.cumsum(k + np.bincount(source, minlength=n))]
    return sp.csr_array((*entries, indptr), shape=(n, n))


def distances_and_recall(
    X: Any, n_neighbors: int, client: Any, metric: str, search: str, block_rows: int | None = None
) -> tuple[sp.csr_array, float]:
    """The matrix of `kneighbors_graph`, and the recall of its search on a sample of the rows."""
    check_count("n_neighbors", n_neighbors)
    check_count("block_rows", block_rows, optional=True)
    check_choice("metric", metric, METRICS)
    check_choice("search", search, _SEARCHES)
    table = Blocks.of(X, metric, block_rows)
    k = min(n_neighbors, table.n - 1)
    with connected(client, "in Python, set a smaller block_rows") as running:
        if search == "exact":
            found, recall = exact_neighbors(running, table, k), 1.0
        else:
            found, recall = approximate_neighbors(running, table, k)
        links = _links_out_of_copies(running, table, found, search)
    warn_if_low(recall)
    matrix = distance_matrix(found[0], np.sqrt(found[1]), table.n)
    return matrix if links is None else _with_links(matrix, links), recall


def kneighbors_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    client: Any,
    metric: str = "euclidean",
    search: str = "auto",
    block_rows: int | None = None,
) -> sp.csr_array:
    """Find each row's nearest neighbours on the workers of a Dask cluster.

    No worker or client holds all of a large X, and the work of a worker that dies is done again.

    Parameters
    ----------
    X : path or Dask array of shape (n_rows, n_features)
        A path names a .npy file that every worker can read.
    n_neighbors : int, default=10
        How many neighbours to find for each row, not counting the row itself.
    client : distributed.Client or str
        A client, or a scheduler's address.
    metric : {"euclidean", "cosine"}, default="euclidean"
        Under "cosine", distances are those between rows of length 1.
    search : {"auto", "exact"}, default="auto"
        "auto" searches within overlapping buckets of near rows, so its work grows as n. It aims to
        find 96% of the true neighbours, as measured on a sample of rows. "exact" compares every
        pair of blocks, so its work grows as n².
    block_rows : int, optional
        The rows in a block, which by default are about 32 MB. A task of the exact search holds two
        blocks, and one of the approximate search up to four.

    Returns
    -------
    csr_array of shape (n_rows, n_rows)
        The distances, nearest first in each row, for `graph="precomputed_distances"`. A row has
        `n_neighbors` of them. Where copies of a row fill each other's lists, they also get entries
        for the nearest distinct rows, as in `KNNGraph`.

    Raises
    ------
    MemoryError
        If one task kills every worker that tries it.

    Warns
    -----
    RuntimeWarning
        If the cluster has no workers. The search waits for one.
    LowRecallWarning
        If the approximate search finds under 90% of the sample's true neighbours.

    See Also
    --------
    labelgraph.KNNGraph : The search on one machine.

    Examples
    --------
    >>> import dask.array
    >>> from distributed import Client
    >>> from labelgraph.cluster import kneighbors_graph
    >>> X = dask.array.random.default_rng(0).random((300, 8))
    >>> with Client(processes=False, n_workers=1, dashboard_address=None) as client:
    ...     distances = kneighbors_graph(X, 5, client=client)
    >>> distances.shape, distances.nnz
    ((300, 300), 1500)
    """
    return distances_and_recall(X, n_neighbors, client, metric, search, block_rows)[0]
