"""k-means cells over float32 points, and the scan of a query's nearest cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.lazy import Lazy
from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, parallel_map
from labelgraph._kernels.coarsening import sort_by_group
from labelgraph.graph.search.scanner import Frame, Shortlists
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Rough centres do: on Fashion-MNIST, more training cost more than the probes that it saved.
_TRAINING_ROWS_PER_CELL, _TRAINING_STEPS = 24, 3
# Beyond this many cells, their centres get cells of their own, so that time grows as n, not n².
_FLAT_CENTERS = 768
# Those cells are small, since a row seeks far fewer centres than a search scans rows.
_CENTERS_PER_CELL = 48
# Rows in one task: enough to pay for laying out the centres that they meet.
_CHUNK = 4096
# Cells are put in order in groups of this many, whose rows about fill the second-level cache.
_CELLS_PER_GROUP = 16


@stored("centers")
@dataclass(eq=False)
class Centers(Lazy):
    points: np.ndarray
    cells: "Partition | None"

    @classmethod
    def of(cls, points: np.ndarray, rng: np.random.Generator) -> "Centers":
        centers = cls(points, None)
        if len(points) > _FLAT_CENTERS:
            centers.cells = Partition.of(centers.space, centers.frame, _CENTERS_PER_CELL, rng)
        return centers

    @cached_property
    def space(self) -> Space:
        return Space.of(self.points)

    @cached_property
    def frame(self) -> Frame:
        return Frame.identity(self.points.shape[1])

    def nearest(self, queries: np.ndarray, count: int, quantized: bool) -> np.ndarray:
        lists = Shortlists(queries, count, quantized=quantized)
        if self.cells is None:
            lists.scan(self.space, self.frame, self.space.ids())
        else:
            # The centres that are sought lie in few cells, since near centres share them.
            self.cells.scan(self.space, self.frame, lists, 3 + count // 2)
        return lists.ids[:, :count]

    def assign(self, read: Callable[[slice], np.ndarray], n: int, quantized: bool) -> np.ndarray:
        parts = chunks(n, _CHUNK)
        homes = parallel_map(
            lambda part: self.nearest(read(part), 1, quantized)[:, 0].copy(), parts
        )
        return np.concatenate(list(track(homes, "sorting rows into buckets", len(parts))))


@stored("partition")
@dataclass(eq=False)
class Partition:
    """Cell c holds the points `members[starts[c] : starts[c + 1]]`."""

    centers: Centers
    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(
        cls,
        points: Space,
        frame: Frame,
        cell_size: int,
        rng: np.random.Generator,
        quantized: bool = False,
    ) -> "Partition":
        n_cells = max(1, points.n // cell_size)
        size = min(points.n, n_cells * _TRAINING_ROWS_PER_CELL)
        sample = frame.narrow(points, rng.choice(points.n, size, replace=False).astype(np.int32))
        # Lloyd's steps on the search's own scan: rough cells do, and the routing stays nested.
        centers = Centers.of(sample[:n_cells], rng)
        for _ in range(_TRAINING_STEPS):
            homes = centers.assign(sample.__getitem__, size, quantized)
            pooling = sp.csr_array((np.ones(size, np.float32), (homes, np.arange(size))))
            counts = pooling.sum(axis=1)
            centers = Centers.of((pooling @ sample)[counts > 0] / counts[counts > 0, None], rng)
        ids = points.ids()
        homes = centers.assign(lambda part: frame.narrow(points, ids[part]), points.n, quantized)
        filled, homes = np.unique(homes, return_inverse=True)
        members, starts = sort_by_group(homes.astype(np.int32), len(filled))
        if len(filled) < len(centers.points):
            centers = Centers.of(centers.points[filled], rng)
        return cls(centers, members, starts)

    @property
    def n_cells(self) -> int:
        return len(self.starts) - 1

    def scan(self, points: Space, frame: Frame, lists: Shortlists, n_probes: int) -> None:
        probes = self.centers.nearest(lists.queries, min(n_probes, self.n_cells), lists.quantized)
        # The nearest cell goes first: it sets a bar that few later points pass.
        for columns in (probes[:, :1], probes[:, 1:]):
            lists.scan_cells(points, frame, self.members, self.starts, columns)

    def local_order(self) -> np.ndarray:
        """The points by cell, with near cells together."""
        cells = self.centers.cells
        if cells is None:
            rng = np.random.default_rng(0)
            cells = Partition.of(self.centers.space, self.centers.frame, _CELLS_PER_GROUP, rng)
        return np.concatenate(
            [self.members[self.starts[cell] : self.starts[cell + 1]] for cell in cells.members]
        )
