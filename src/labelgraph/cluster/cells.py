"""Approximate neighbour search on Dask: overlapping k-means cells, each searched by one task.

A row joins its nearest cell, and any other whose centre is nearly as near. How nearly is set by a
sample with known neighbours. A task runs the search of `KNNGraph` on one cell's rows, and the
client merges the lists. The number of cells that a row joins is bounded, so the work grows as n.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelgraph._core.kmeans import k_means
from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, using_threads
from labelgraph._kernels.coarsening import sort_by_group
from labelgraph.cluster.block_pairs import exact_neighbors, merge, nothing_found
from labelgraph.cluster.blocks import Blocks, read_piece
from labelgraph.cluster.clients import task_threads
from labelgraph.graph.search.auto import search_rows
from labelgraph.graph.search.recall import FEWEST_ROWS, is_near, sample_rows
from labelgraph.graph.search.scanner import Found, Frame
from labelgraph.graph.space import Space

# The share of the sample's neighbours that must share a cell with their row. The search within
# the cells loses about 0.01 more.
_SHARED = 0.975
# Past this many cells for a row, the search gives up on its recall to keep its work in bounds.
_MOST_CELLS_PER_ROW = 12
# There are as many cells as blocks. With the overlap, most are two or three blocks in size.
_MOST_BLOCKS_PER_TASK = 4
# A larger cell is cut into runs that are searched in pairs, each with up to this many of the next.
# That is every pair of up to seven runs. Beyond those, a cell is mostly copies of one row.
_RUN_PARTNERS = 3
# k-means sees up to this many rows a cell. Rough centres do, since the overlap is tuned after.
_TRAINING_ROWS_PER_CELL, _TRAINING_STEPS = 512, 15
# Rows are compared with the centres this many values at a time, which are 16 MB.
_COMPARED_VALUES = 2**21
# The result depends on the table alone, so that a rerun gives the same graph.
_SEED = 0


@dataclass(eq=False)
class _Centers:
    frame: Frame
    points: np.ndarray

    def ratios(self, space: Space, ids: np.ndarray) -> np.ndarray:
        """Each row's squared distance to each centre over the least, or inf beyond the nearest."""
        rows = self.frame.narrow(space, ids).astype(float)
        squared = np.square(rows).sum(axis=1)[:, None] - 2 * rows @ self.points.T
        squared = np.maximum(squared + np.square(self.points).sum(axis=1), np.finfo("f4").tiny)
        ratios = squared / squared.min(axis=1, keepdims=True)
        far = np.argsort(ratios, axis=1, kind="stable")[:, _MOST_CELLS_PER_ROW:]
        np.put_along_axis(ratios, far, np.inf, axis=1)
        return ratios


def _train(piece: tuple, n_cells: int) -> _Centers:
    with using_threads(task_threads()):
        space = read_piece(*piece)
        frame, rng = Frame.of(space), np.random.default_rng(_SEED)
        rows = frame.narrow(space, space.ids()).astype(float)
        return _Centers(frame, k_means(rows, n_cells, _TRAINING_STEPS, rng))


def _ratios(centers: _Centers, piece: tuple) -> np.ndarray:
    with using_threads(1):
        space = read_piece(*piece)
        return centers.ratios(space, space.ids())


def _margin(own: np.ndarray, theirs: np.ndarray, *ratios: np.ndarray) -> float:
    """The least ratio up to which rows must join cells, for enough of some pairs to share one."""
    table = np.vstack(ratios)
    needed = np.maximum(table[own], table[theirs]).min(axis=1)
    # It stays finite, so that no row joins a cell beyond its nearest few.
    return min(np.quantile(needed, _SHARED, method="higher"), np.finfo(float).max)


def _join(centers: _Centers, margin: float, piece: tuple, start: int) -> tuple[np.ndarray, ...]:
    """Each membership of the block at row `start`, as a row and a cell."""
    rows, cells = [], []
    with using_threads(1):
        space = read_piece(*piece)
        size = max(1, _COMPARED_VALUES // max(centers.points.shape))
        for part in chunks(space.n, size):
            row, cell = np.nonzero(centers.ratios(space, space.ids()[part]) <= margin)
            rows.append((start + part.start + row).astype(np.int32))
            cells.append(cell.astype(np.int32))
    return np.concatenate(rows), np.concatenate(cells)


def _cells(
    client: Any, table: Blocks, sample: np.ndarray, nearest: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """The ascending rows of each cell. `nearest` has the neighbours of the rows `sample`."""
    import dask

    most = _MOST_BLOCKS_PER_TASK * table.block_rows
    n_cells = min(len(table.parts()), most)
    size = min(most, n_cells * min(_TRAINING_ROWS_PER_CELL, table.block_rows), table.n)
    training = np.sort(rng.choice(table.n, size, replace=False))
    centers = dask.delayed(_train)(table.piece(training), n_cells)
    known = np.union1d(sample, nearest)
    ends = np.repeat(sample, nearest.shape[1]), nearest.ravel()
    ratios = [
        dask.delayed(_ratios)(centers, table.piece(known[part]))
        for part in chunks(len(known), most)
    ]
    margin = dask.delayed(_margin)(*(np.searchsorted(known, end) for end in ends), *ratios)
    joins = [dask.delayed(_join)(centers, margin, table.piece(p), p.start) for p in table.parts()]
    rows, cells = map(np.concatenate, zip(*client.gather(client.compute(joins)), strict=True))
    members, starts = sort_by_group(cells, n_cells)
    return np.split(rows[members], starts[1:-1])


def _tasks(cell: np.ndarray, most: int) -> list[np.ndarray]:
    """A cell as sets of at most `most` rows."""
    if len(cell) <= most:
        return [cell] if len(cell) > 1 else []
    runs = np.array_split(cell, -(-len(cell) // (most // 2)))
    partners = {
        tuple(sorted((run, (run + step) % len(runs))))
        for run in range(len(runs))
        for step in range(1, min(_RUN_PARTNERS, len(runs) - 1) + 1)
    }
    return [np.concatenate([runs[a], runs[b]]) for a, b in sorted(partners)]


def _plan(table: Blocks, cells: list[np.ndarray]) -> list[np.ndarray]:
    """The rows of each task, the largest first so that the workers finish together."""
    most = _MOST_BLOCKS_PER_TASK * table.block_rows
    tasks = [rows for cell in cells for rows in _tasks(cell, most)]
    if table.n <= (2 * _RUN_PARTNERS + 1) * (most // 2):
        # Rows with no structure join nearly every cell, and then one cell of them all is cheaper.
        whole = _tasks(np.arange(table.n, dtype=np.int32), most)
        tasks = min(tasks, whole, key=lambda sets: sum(map(len, sets)))
    return sorted(tasks, key=len, reverse=True)


def _search(piece: tuple, k: int) -> Found:
    with using_threads(task_threads()):
        space = read_piece(*piece)
        # A small sample does, since its errors average out over the cells.
        neighbors = search_rows(space, min(k, space.n - 1), "auto", _SEED, FEWEST_ROWS)
    return neighbors.ids, neighbors.squared


def _add_cell(ids: np.ndarray, squared: np.ndarray, rows: np.ndarray, in_cell: Found) -> None:
    """Merge the lists that some rows got in one cell into the lists of all rows."""
    found, lengths = rows[in_cell[0]], in_cell[1]
    # Merging is slow beside copying, and a row's first cell needs none.
    is_first, width = ids[rows, 0] < 0, found.shape[1]
    first, again = rows[is_first], rows[~is_first]
    ids[first, :width], squared[first, :width] = found[is_first], lengths[is_first]
    offered = found[~is_first], lengths[~is_first]
    ids[again], squared[again] = merge((ids[again], squared[again]), offered, ids.shape[1])


def approximate_neighbors(client: Any, table: Blocks, k: int) -> tuple[Found, float]:
    """Each row's k nearest other rows, for k < n, and the recall on a sample of them."""
    import dask

    rng = np.random.default_rng(_SEED)
    sample = sample_rows(table.n, table.n_columns, rng)
    nearest, true_squared = exact_neighbors(client, table, k, sample)
    cells = [np.arange(table.n, dtype=np.int32)]
    if len(table.parts()) > 1:
        cells = _cells(client, table, sample, nearest, rng)
    tasks = _plan(table, cells)
    searches = []
    for rows in tasks:
        piece = table.piece(rows)
        with dask.annotate(priority=len(rows)):
            searches.append(dask.delayed(_search)(piece, k))
    futures = client.compute(searches)
    ids, squared = nothing_found(table.n, k)
    for rows in track(tasks, "buckets"):
        # A future that is dropped frees its worker's copy of the lists.
        _add_cell(ids, squared, rows, futures.pop(0).result())
    if len(short := np.flatnonzero(ids[:, -1] < 0)):
        ids[short], squared[short] = exact_neighbors(client, table, k, short)
    return (ids, squared), float(is_near(squared[sample], true_squared[:, -1:]).mean())
