"""A tree of k-means centres over coded rows, which finds the cells that are nearest to a row.

A node has a bounded number of children, so the work for one row grows only as log n.
"""

import math
from dataclasses import dataclass

import numpy as np

from labelgraph._core.threads import chunks, n_threads
from labelgraph._kernels import pairs
from labelgraph._kernels.coarsening import sort_by_group
from labelgraph.graph.search.codes import rows_in
from labelgraph.graph.search.scanner import run_parts
from labelgraph.storage.records import stored

# A node that is larger than its peers may have this many times the planned children.
_MOST_CHILDREN_FACTOR = 4
# A row's cell is sought under three nodes of each level. One lost 0.02 of recall on embeddings.
_BEAM = 3
# The beam widens by one node for every three cells that are sought; wider gained under 0.01.
_CELLS_PER_BEAM_NODE = 3
# Rows with long tails leave k-means with a crowded cell: one of this many times the planned size.
_CROWDED_SIZE = 8
# While over this share of the rows are in such cells, a level is added.
_CROWDED_SHARE = 0.05
# Copies of a row never part, so at most so many levels are added.
_MOST_EXTRA_LEVELS = 3
# Rows in one task: enough to pay for laying out the centres that they meet.
_CHUNK = 8192


@dataclass(frozen=True)
class Layout:
    """How to grow a tree. It is as shallow as `n_children` for a typical node allow."""

    cell_size: int
    n_children: int
    training_rows: int  # for each centre
    training_steps: int


@stored("cell_level")
@dataclass(eq=False)
class Level:
    """The children of node p of the level above are `centers[starts[p] : starts[p + 1]]`."""

    centers: np.ndarray
    starts: np.ndarray

    def nearest(self, codes: np.ndarray, parents: np.ndarray, count: int) -> np.ndarray:
        """For each row, the `count` nearest among the children of its `parents`, or -1."""
        lists = pairs.empty_lists(len(codes), count)
        # The nearest parent goes first: it sets a bar that few later centres pass.
        for columns in (parents[:, :1], parents[:, 1:]):
            probes = np.ascontiguousarray(columns)
            pairs.route(self.centers, self.starts, codes, probes, lists, count)
        return rows_in(lists[:, :count])

    def assign(self, codes: np.ndarray, parents: np.ndarray, count: int) -> np.ndarray:
        """`nearest` for many rows, on all threads."""
        found = np.empty((len(codes), count), np.int32)

        def fill(part: slice) -> None:
            found[part] = self.nearest(codes[part], parents[part], count)

        run_parts(fill, chunks(len(codes), _CHUNK), "sorting rows into buckets")
        return found


def _train(
    codes: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    size: float,
    layout: Layout,
    rng: np.random.Generator,
) -> Level:
    """Split every parent into children of about `size` rows, by Lloyd's steps on a sample.

    Parent p has the rows `members[bounds[p] : bounds[p + 1]]`.
    """
    sizes = np.diff(bounds)
    most = np.minimum(sizes, _MOST_CHILDREN_FACTOR * layout.n_children)
    n_children = np.minimum(np.maximum(np.rint(sizes / size).astype(int), 1), most)

    def draw(counts: np.ndarray) -> np.ndarray:
        """So many rows of each parent: a random one from each of as many runs of its rows."""
        turn = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        first, n_rows, n_runs = (np.repeat(each, counts) for each in (bounds[:-1], sizes, counts))
        return members[first + rng.integers(turn * n_rows // n_runs, (turn + 1) * n_rows // n_runs)]

    level = Level(codes[draw(n_children)], np.r_[0, np.cumsum(n_children)])
    n_drawn = np.minimum(sizes, n_children * layout.training_rows)
    sample = pairs.take(codes, draw(n_drawn), n_threads())
    parents = np.repeat(np.arange(len(sizes), dtype=np.int32), n_drawn)[:, None]
    for _ in range(layout.training_steps):
        nearest = level.assign(sample, parents, 1)[:, 0]
        counts = np.bincount(nearest, minlength=len(level.centers)).astype(np.float32)
        sums, filled = pairs.decoded_sums(sample, nearest, len(counts)), counts > 0
        starts = np.r_[0, np.cumsum(filled)][level.starts]
        level = Level(pairs.encode(sums[filled] / counts[filled, None]), starts)
    return level


@stored("cell_tree")
@dataclass(eq=False)
class CellTree:
    """The nodes of the last level are the cells. Near cells tend to have near numbers."""

    levels: list[Level]

    @classmethod
    def grow(
        cls, codes: np.ndarray, layout: Layout, rng: np.random.Generator
    ) -> tuple["CellTree", np.ndarray, np.ndarray]:
        """A tree over some rows, those rows cell by cell, and the start of each cell."""
        n, cell_size = len(codes), layout.cell_size
        n_cells = max(2, n / cell_size)
        depth = math.ceil(math.log(n_cells, layout.n_children))
        levels, near = [], np.zeros((n, 1), np.int32)
        members, starts = np.arange(n, dtype=np.int32), np.array([0, n])
        for below in range(depth - 1, -1 - _MOST_EXTRA_LEVELS, -1):
            size = cell_size * n_cells ** (max(below, 0) / depth)
            levels.append(level := _train(codes, members, starts, size, layout, rng))
            near = level.assign(codes, near, _BEAM if below > 0 else 1)
            members, starts = sort_by_group(np.ascontiguousarray(near[:, 0]), len(level.centers))
            sizes = np.diff(starts)
            if below <= 0 and sizes[sizes > _CROWDED_SIZE * cell_size].sum() <= _CROWDED_SHARE * n:
                break
        return cls(levels), members, starts

    @property
    def n_cells(self) -> int:
        return len(self.levels[-1].centers)

    def nearest(self, codes: np.ndarray, count: int) -> np.ndarray:
        """The `count` cells nearest to each row, as far as a beam search finds them, or -1."""
        near = np.zeros((len(codes), 1), np.int32)
        for level in self.levels[:-1]:
            # Where most nodes are cells already, the beam must hold about as many as are sought.
            share = max(1 / _CELLS_PER_BEAM_NODE, len(level.centers) / self.n_cells)
            near = level.nearest(codes, near, min(_BEAM + int(count * share), len(level.centers)))
        return self.levels[-1].nearest(codes, near, count)
