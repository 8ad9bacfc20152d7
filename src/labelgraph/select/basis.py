"""A graph's coarse eigenbasis. It is made once, with no label, and serves every kernel."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import each_block
from labelgraph.graph.placement import Placement
from labelgraph.graph.row_graph import RowGraph
from labelgraph.linalg.groups import grouped
from labelgraph.linalg.walk import Walk, csr_parts
from labelgraph.select.memo import Memo

# A graph's rows are merged into groups of about so many.
_ROWS_PER_GROUP = 16
# The bounds on the number of groups. The dense problem takes 40 ms on the fewest, and 300 ms on the
# most. Twice as many gained nothing on images, and no more than a point on sentence embeddings.
_FEWEST_GROUPS, _MOST_GROUPS = 600, 1200
# The eigenvectors that are kept. Twice as many gained as little, on the same data.
_VECTORS = 400
# The eigenvalues of a large graph are all small. They are stretched until the largest is this, so
# that each kernel reaches as far, for the size of the graph, as on a small one.
_LEAST_TOP = 0.5
# The chance that the lazy walk stays where it is, which keeps it from swinging to and fro.
REST = 0.2
# A hub takes only so many of its edges. Otherwise two steps from a label could reach every row.
_MOST_EDGES = 256
# Two steps along a line reach under twice as many groups as one does. On a plane they reach about
# 2.7 times as many, and on the benchmarks' tables from 2.4 to 13 times.
_THIN_GROWTH = 2
# On a small graph growth stops for lack of rows. So two steps must reach at most this share of it.
_THIN_SHARE = 0.05


@dataclass(eq=False)
class Spectrum:
    """Each row's group, and the smoothest eigenvectors on the groups that have a neighbour."""

    groups: np.ndarray
    is_joined: np.ndarray
    values: np.ndarray
    vectors: np.ndarray
    # Whether most rows lie along curves, or in small parts that stand apart.
    is_thin: bool

    @classmethod
    def of(cls, groups: np.ndarray, coarse: Walk, is_joined: np.ndarray) -> "Spectrum":
        steps = coarse.matrix[is_joined][:, is_joined].toarray()
        # This is D^-½ W D^-½, without the degrees, which may span hundreds of decades.
        values, vectors = np.linalg.eigh(-np.sqrt(steps * steps.T))
        vectors, constant = vectors[:, :_VECTORS], np.sqrt(coarse.degree[is_joined])
        constant /= np.linalg.norm(constant) or 1
        vectors = vectors - np.outer(constant, constant @ vectors)
        values = np.maximum(1 + values[:_VECTORS], 0)
        stretch = max(1, _LEAST_TOP / values.max(initial=1e-6))
        return cls(groups, is_joined, stretch * values, vectors, _is_thin(coarse.matrix, groups))


def _is_thin(steps: sp.csr_array, groups: np.ndarray) -> bool:
    one_step = steps + sp.eye_array(steps.shape[0], format="csr")
    one_step.data[:] = 1
    near, far = np.diff(one_step.indptr), np.diff((one_step @ one_step).indptr)
    is_on_a_line = (far <= _THIN_GROWTH * near) & (far <= _THIN_SHARE * len(far))
    return bool(is_on_a_line[groups].mean() > 0.5)


def on_used_columns(matrix: sp.csr_array) -> tuple[np.ndarray, sp.csr_array]:
    """The columns that have a value, and the matrix on those. No step is as long as a row."""
    used, places = np.unique(matrix.indices, return_inverse=True)
    parts = matrix.data, places.astype(matrix.indices.dtype), matrix.indptr
    return used, sp.csr_array(parts, (matrix.shape[0], len(used)))


@dataclass(eq=False)
class Basis:
    """`placement` says how new rows join the graph. `n_neighbors` is 0 if the user gave it."""

    graph: RowGraph
    placement: Placement
    n_neighbors: int = 0
    # What does not depend on the labels, so that an update finds it ready.
    once: Memo = field(default_factory=Memo)

    def grouped(self) -> tuple[np.ndarray, Walk, np.ndarray]:
        """The part of the spectrum that passes over all rows. The rest is a small dense problem."""
        count = int(np.clip(self.graph.n // _ROWS_PER_GROUP, _FEWEST_GROUPS, _MOST_GROUPS))
        return self.once(grouped, lambda: grouped(self.graph.walk, count))

    @property
    def spectrum(self) -> Spectrum:
        return self.once(Spectrum, lambda: Spectrum.of(*self.grouped()))

    def features(self, power: int, tau: float) -> np.ndarray:
        """V(λ + τ)^(-p/2) on the joined groups, with rows of length 1.

        At that length no light group or small component can drown the others.
        """

        def compute() -> np.ndarray:
            scaled = self.spectrum.vectors * (1 + self.spectrum.values / tau) ** (-power / 2)
            lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
            return scaled / np.where(lengths > 0, lengths, 1)

        return self.once((power, tau), compute)

    @cached_property
    def steps(self) -> sp.csr_array:
        """P, in which a hub keeps only its heaviest edges."""
        steps = self.graph.walk.matrix
        hubs = np.flatnonzero(np.diff(steps.indptr) > _MOST_EDGES)
        if len(hubs):
            steps = steps.copy()
            for hub in hubs:
                chances = steps.data[steps.indptr[hub] : steps.indptr[hub + 1]]
                chances[np.argsort(-chances, kind="stable")[_MOST_EDGES:]] = 0
                chances /= chances.sum()
            steps.eliminate_zeros()
        return steps

    def step_from(self, rows: np.ndarray) -> sp.csr_array:
        """These rows of T, the lazy walk."""
        onward = self.steps[rows]
        ends = onward.indptr[1:]
        chances = np.insert((1 - REST) * onward.data, ends, REST)
        indptr = onward.indptr + np.arange(len(rows) + 1, dtype=ends.dtype)
        return sp.csr_array((chances, np.insert(onward.indices, ends, rows), indptr), onward.shape)

    def reach(self, rows: np.ndarray) -> tuple[np.ndarray, sp.csr_array]:
        """The rows that two steps lead to, and R, which is these rows of T² on those columns."""
        met, first = on_used_columns(self.step_from(rows))
        reached, second = on_used_columns(self.step_from(met))
        return reached, first @ second

    def reach_of_groups(self, rows: np.ndarray) -> sp.csr_array:
        """RA, which sums each row of R over each group. R itself is far larger."""
        groups, n_groups = self.spectrum.groups, len(self.spectrum.is_joined)

        def of_block(part: slice) -> sp.csr_array:
            met, first = on_used_columns(self.step_from(rows[part]))
            second = self.step_from(met)
            parts = second.data, groups[second.indices], second.indptr
            return first @ sp.csr_array(parts, (len(met), n_groups))

        return sp.vstack(each_block(of_block, len(rows)), "csr")

    def smoothed(self, values: np.ndarray, n_steps: int) -> np.ndarray:
        """Tⁿ @ values."""
        for _ in range(n_steps):
            values = self._walk.lazy_step(values, REST)
        return values

    @cached_property
    def _walk(self) -> Walk:
        return Walk(*csr_parts(self.steps), self.graph.walk.degree, self.graph.walk.leak)
