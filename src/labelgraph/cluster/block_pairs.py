"""Exact neighbour search on Dask, over pairs of row blocks."""

from typing import Any

import numpy as np

from labelgraph._core.threads import chunks, using_threads
from labelgraph.cluster.blocks import Blocks, read_piece
from labelgraph.cluster.clients import task_threads
from labelgraph.graph.search.auto import query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.scanner import Found


def merge(first: Found, second: Found, k: int) -> Found:
    """The nearest k of two lists for each row. A row that is on both counts once."""
    repeated = np.zeros(second[0].shape, bool)
    for column in first[0].T:
        repeated |= second[0] == column[:, None]
    ids = np.hstack([first[0], np.where(repeated, -1, second[0])])
    squared = np.hstack([first[1], np.where(repeated, np.inf, second[1])])
    nearest = np.lexsort((ids, squared))[:, :k]
    return np.take_along_axis(ids, nearest, 1), np.take_along_axis(squared, nearest, 1)


def nothing_found(n: int, k: int) -> Found:
    return np.full((n, k), -1, np.int32), np.full((n, k), np.inf)


def _offer(
    best: Found | None, asking: tuple, rows: slice | np.ndarray, offered: tuple, start: int, k: int
) -> Found:
    """The k nearest to some rows, among those so far and those of the block at row `start`."""
    with using_threads(task_threads()):
        queries, points = read_piece(*asking), read_piece(*offered)
        ids, squared = query_neighbors(ExactIndex(), points, queries, min(k + 1, points.n))
    ids = ids + start
    squared[ids == np.r_[rows][:, None]] = np.inf
    return merge(best or nothing_found(len(ids), k), (ids, squared), k)


def _merge_all(k: int, best: Found, *others: Found) -> Found:
    for found in others:
        best = merge(best, found, k)
    return best


def exact_neighbors(client: Any, table: Blocks, k: int, ids: np.ndarray | None = None) -> Found:
    """The k nearest other rows of every row, or of the ascending `ids`, for k < n."""
    import dask

    blocks = [(table.piece(part), part.start) for part in table.parts()]
    groups: list[Any] = table.parts()
    if ids is not None:
        groups = [ids[part] for part in chunks(len(ids), table.block_rows)]
    # A group meets the blocks one after another, so that its lists are held once. Where the groups
    # are few, each has several such chains, so that all workers have something to do.
    n_chains, results = len(blocks) // len(groups), []
    for rows in groups:
        asking, ends = table.piece(rows), []
        for chain in range(n_chains):
            best = None
            for offered in blocks[chain::n_chains]:
                best = dask.delayed(_offer)(best, asking, rows, *offered, k)
            ends.append(best)
        results.append(dask.delayed(_merge_all)(k, *ends))
    found, squared = zip(*client.gather(client.compute(results)), strict=True)
    return np.vstack(found), np.vstack(squared)
