"""The passes of the search of all rows at once. Each offers some pairs to both their ends' lists.

A list keeps the nearest rows that it was ever offered, with ties going to the lower row. So the
order of the offers changes nothing, and neither does the number of threads.
"""

from dataclasses import dataclass

import numpy as np

from labelgraph._core.threads import chunks, n_threads, parts_may_overlap
from labelgraph._kernels import pairs
from labelgraph.graph.search.routing import CellTree, Layout
from labelgraph.graph.search.scanner import run_parts

# Products of bytes in one task, which Ctrl-C has to wait for: a few tenths of a second.
_WORK_PER_TASK = 2e10
# Keeping the lists costs, for each pair, about as much as this many more columns would.
_OVERHEAD_COLUMNS = 128
# Finding a row's cells and ranking its candidates take as long as about so many pairs.
_LEAST_PAIRS = 2000
# Even a short pass is cut in so many tasks, so that the threads finish together. Each task holds
# Python's lock for a while, so many threads get few each.
_FEWEST_TASKS, _TASKS_PER_THREAD = 16, 2
# Only copies of a row make a cell this many times its planned size. Guests meet no more of it.
_MOST_HOSTS_FACTOR = 16
# In a pass over all pairs, so many bytes of codes are laid out at once and stay in the cache.
_BLOCK_BYTES = 2**17
# In many dimensions a few rows are on most lists, and descent finds its way through them. Up to
# this many times a list's length of those that list a row meet: 1 and 3 did worse on noise.
_MOST_LISTING = 8


def _locks(lists: np.ndarray) -> np.ndarray | None:
    return np.zeros(len(lists), np.uint8) if parts_may_overlap() else None


def work_of(codes: np.ndarray, n_pairs: float) -> float:
    """The cost of comparing so many pairs of these codes, in products of bytes."""
    return n_pairs * (codes[0].nbytes + _OVERHEAD_COLUMNS)


def rows_per_task(codes: np.ndarray, count: int, pairs_each: float) -> int:
    """How many of `count` rows one task takes, if each is compared with so many codes."""
    brief = _WORK_PER_TASK / work_of(codes, max(_LEAST_PAIRS, pairs_each))
    n_tasks = 1 if n_threads() == 1 else max(_FEWEST_TASKS, _TASKS_PER_THREAD * n_threads())
    return max(1, min(int(brief), -(-count // n_tasks)))


def _tasks(codes: np.ndarray, count: int, pairs_each: float) -> list[slice]:
    return chunks(count, rows_per_task(codes, count, pairs_each))


@dataclass(eq=False)
class Cells:
    """Coded rows, numbered by cell: cell c has the rows from `starts[c]` to `starts[c + 1]`.

    Row i here is row `order[i]` of the table.
    """

    codes: np.ndarray
    order: np.ndarray
    tree: CellTree
    starts: np.ndarray
    most_hosts: int

    @classmethod
    def of(
        cls, codes: np.ndarray, ids: np.ndarray, layout: Layout, rng: np.random.Generator
    ) -> "Cells":
        """Sort the rows `ids` into cells. `codes` are theirs, and are reordered in place."""
        tree, order, starts = CellTree.grow(codes, layout, rng)
        pairs.reorder(codes, order, n_threads())
        return cls(codes, ids[order], tree, starts, _MOST_HOSTS_FACTOR * layout.cell_size)

    def positions(self, ids: np.ndarray) -> np.ndarray:
        """The numbers here of some rows of the table."""
        position = np.empty_like(self.order)
        position[self.order] = np.arange(len(position), dtype=np.int32)
        return position[ids]

    def homes(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def n_hosts(self, cells: np.ndarray) -> np.ndarray:
        """How many rows a guest meets in each of some cells. The cell -1 has none."""
        sizes = np.minimum(self.starts[cells + 1] - self.starts[cells], self.most_hosts)
        return np.where(cells < 0, 0, sizes)

    def probes(self, rows: np.ndarray | slice, count: int) -> np.ndarray:
        """The `count` cells nearest to each of some rows, with -1 in place of its own."""
        cells = self.tree.nearest(self.codes[rows], count)
        cells[cells == self.homes(np.r_[rows])[:, None]] = -1
        return cells

    def pair_within(self, lists: np.ndarray) -> None:
        """Compare the rows of each cell with each other. A crowded cell is cut into runs."""
        cuts = [
            np.arange(self.starts[cell], self.starts[cell + 1], self.most_hosts)
            for cell in np.flatnonzero(np.diff(self.starts) > self.most_hosts)
        ]
        ends = np.unique(np.concatenate([self.starts, *cuts]))
        runs, locks = np.column_stack([ends[:-1], ends[1:], ends[1:]]), _locks(lists)
        parts = _tasks(self.codes, len(runs), float(np.mean(np.diff(ends) ** 2.0)))
        run_parts(
            lambda part: pairs.join(self.codes, lists, locks, runs[part]),
            parts,
            "finding neighbours",
        )

    def pair_across(self, lists: np.ndarray, rows: slice, ranks: slice, pairs_each: float) -> None:
        """Compare each of some rows with the rows of its nearest cells, those of some `ranks`."""
        locks = _locks(lists)

        def visit(part: slice) -> None:
            guests = slice(rows.start + part.start, rows.start + part.stop)
            probes = np.ascontiguousarray(self.probes(guests, ranks.stop)[:, ranks])
            pairs.visit(
                self.codes, lists, locks, self.starts, self.most_hosts, guests.start, probes
            )

        run_parts(
            visit, _tasks(self.codes, rows.stop - rows.start, pairs_each), "finding neighbours"
        )

    def pair_all(self, lists: np.ndarray, rows: slice) -> None:
        """Compare each of some rows with every later row."""
        n, locks = len(self.codes), _locks(lists)
        size = min(_BLOCK_BYTES / self.codes[0].nbytes, _WORK_PER_TASK / work_of(self.codes, n))
        # A whole number of the widest registers, which hold 16 rows.
        firsts = np.arange(rows.start, rows.stop, 16 * max(1, int(size / 16)))
        runs = np.column_stack([firsts, np.r_[firsts[1:], rows.stop], np.full(len(firsts), n)])
        parts = chunks(len(runs), 1)
        run_parts(
            lambda p: pairs.join(self.codes, lists, locks, runs[p]), parts, "finding neighbours"
        )

    def descend(self, lists: np.ndarray, width: int) -> None:
        """Compare each row's `width` nearest, and the rows that list it, with each other.

        Two rows that were both on those lists in the last round have met, and are not compared.
        """
        forward, locks = pairs.listed(lists, width, n_threads()), _locks(lists)
        (reverse, starts), most = pairs.listing(forward, n_threads()), _MOST_LISTING * width

        def join(part: slice) -> None:
            bounds = starts[part.start : part.stop + 1]
            pairs.descend(self.codes, lists, locks, forward[part], reverse, bounds, most)

        # About twice `width` rows meet, and such small groups take twice as long for each pair.
        run_parts(join, _tasks(self.codes, len(lists), 4 * width**2), "improving neighbours")
