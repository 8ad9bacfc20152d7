"""The float32 scan that proposes candidates, and the float64 ranking that has the last word."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labelgraph._core.lazy import Lazy
from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, parallel_map
from labelgraph._kernels import distances
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

Found = tuple[np.ndarray, np.ndarray]  # ids and squared distances, nearest first
# A rough median does for a frame. It takes so many rows, or three at least within 8 MB of values.
_FRAME_ROWS, _FRAME_VALUES = 255, 2**20


class Index(Lazy):
    """What a back end keeps, beside the rows themselves, to answer queries."""

    is_exact = False

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        """The k rows of `space` nearest to the rows `ids` of `queries`.

        If `queries` is `space` itself, a row is not its own neighbour.
        """
        raise NotImplementedError

    def query_all(self, space: Space, k: int) -> Found:
        """Every row's neighbours."""
        order = self.local_order(space)
        found, squared = self.query(space, space, order, k)
        position = np.empty_like(order)
        position[order] = space.ids()
        return found[position], squared[position]

    def principal_axes(self) -> np.ndarray | None:
        """The leading axes of the scaled rows as orthonormal columns, if the search found any."""
        return None

    def widened(self) -> "Index | None":
        """An index of the same rows that works harder on each query, if there is one."""
        return None

    def local_order(self, space: Space) -> np.ndarray:
        """The rows, with near ones together, so that their queries share the cache."""
        return space.ids()


@stored("frame")
@dataclass(eq=False)
class Frame:
    """Centres rows and brings them to size 1, so that float32 products lose the least."""

    center: np.ndarray
    gain: np.ndarray
    unit: float  # a distance in the frame is `unit` times the true one

    @classmethod
    def of(cls, space: Space) -> "Frame":
        count = min(space.n, _FRAME_ROWS, max(3, _FRAME_VALUES // space.n_columns))
        sample = space.read_dense(np.linspace(0, space.n - 1, count).astype(int), scaled=False)
        center = np.partition(sample, count // 2, axis=0)[count // 2].copy()
        extents = np.abs((sample - center) * space.scale).max(axis=1)
        unit = 1 / (np.median(extents) or extents.max() or space.scale.max())
        return cls(center, space.scale * unit, unit)

    @classmethod
    def identity(cls, n_columns: int) -> "Frame":
        return cls(np.zeros(n_columns), np.ones(n_columns), 1.0)

    def narrow(self, space: Space, ids: np.ndarray) -> np.ndarray:
        return distances.narrow(space.rows, ids, self.center, self.gain)


class Shortlists:
    """Each query's best points so far, by the score ½‖x‖² - q·x, in float32 or in int16."""

    def __init__(self, queries: np.ndarray, keep: int, *, quantized: bool = False) -> None:
        self.queries, self.quantized = queries, quantized
        # The kernel moves 8 entries of a list at a time.
        shape = len(queries), -(-keep // 8) * 8
        self.scores = np.full(shape, np.inf, np.float32)
        self.ids = np.full(shape, -1, np.int32)

    def scan_cells(
        self,
        points: Space,
        frame: Frame,
        members: np.ndarray,
        starts: np.ndarray,
        probes: np.ndarray,
    ) -> None:
        lists = self.queries, probes, self.scores, self.ids, self.quantized
        distances.scan(points.rows, frame.center, frame.gain, members, starts, *lists)

    def scan(self, points: Space, frame: Frame, members: np.ndarray) -> None:
        everyone = np.zeros((len(self.queries), 1), np.int32)
        self.scan_cells(points, frame, members, np.array([0, len(members)]), everyone)

    def scan_in_parts(self, points: Space, frame: Frame, parts: list[np.ndarray]) -> None:
        """What `scan` of all the parts' members gives on empty lists, with a task for each."""
        keep = self.ids.shape[1]

        def scanned(members: np.ndarray) -> Shortlists:
            lists = Shortlists(self.queries, keep, quantized=self.quantized)
            lists.scan(points, frame, members)
            return lists

        found = list(parallel_map(scanned, parts))
        scores = np.hstack([lists.scores for lists in found])
        # As in one scan, the earlier point wins a tie.
        best = np.argsort(scores, kind="stable")[:, :keep]
        self.scores = np.take_along_axis(scores, best, 1)
        self.ids = np.take_along_axis(np.hstack([lists.ids for lists in found]), best, 1)


def rank(space: Space, queries: Space, ids: np.ndarray, candidates: np.ndarray, k: int) -> Found:
    return distances.rank(queries.rows, ids, space.rows, candidates, k, queries is space)


def in_chunks(
    search: Callable[[np.ndarray], Found], ids: np.ndarray, k: int, size: int, stage: str
) -> Found:
    """Run `search` on runs of query rows, on all threads."""
    found, squared = np.empty((len(ids), k), np.int32), np.empty((len(ids), k))

    def fill(part: slice) -> None:
        found[part], squared[part] = search(ids[part])

    run_parts(fill, chunks(len(ids), size), stage)
    return found, squared


def run_parts(work: Callable[[slice], None], parts: list[slice], stage: str) -> None:
    """Do the work of each part, on all threads, and show the stage's progress."""
    for _ in track(parallel_map(work, parts), stage, len(parts)):
        pass
