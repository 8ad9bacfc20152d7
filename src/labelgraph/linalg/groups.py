"""Merges a graph's rows into a few groups along its heavy edges."""

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import taken
from labelgraph._core.threads import n_threads
from labelgraph._kernels import adjacency, coarsening, grouping
from labelgraph.linalg.walk import Walk

# The share of a level's rows that join their partner. The others are the best separated ones, and
# wait, so that a small cluster is not merged into a large one while loose rows remain.
_JOINING = 0.85
# Chains of partners are cut into runs of this length. On a path or a grid they would span it all.
_CHAIN = 4


def _depths(partners: np.ndarray) -> np.ndarray:
    """The links between each row and a pair of rows that chose each other, modulo `_CHAIN`."""
    own = np.arange(len(partners), dtype=np.int32)
    ahead = np.where((partners < 0) | (taken(partners, partners) == own), own, partners)
    depths = (ahead != own).astype(np.uint8)
    # Each turn doubles the links followed. Equal weights can close a ring, which has no end.
    for _ in range(len(partners).bit_length()):
        if np.array_equal(further := taken(ahead, ahead), ahead):
            break
        depths, ahead = (depths + taken(depths, ahead)) % _CHAIN, further
    return depths


def _components(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # The kernel reads only the lower triangle.
    ends = np.maximum(first, second), np.minimum(first, second)
    links = sp.csr_array((np.ones(len(first), bool), ends), shape=(n, n))
    return adjacency.components(links.indptr.astype(np.int64), links.indices, n_threads())


def grouped(walk: Walk, most: int) -> tuple[np.ndarray, Walk, np.ndarray]:
    """Each row's group, the walk between the groups, and which of them have a neighbour.

    At most `most` have one. The order of the rows only matters where edges are equally heavy.
    """
    groups = np.arange(walk.n, dtype=np.int32)
    while True:
        level = grouping.Level(walk.indptr, walk.indices, walk.probabilities, n_threads())
        # Light neighbours are preferred, which keeps the groups of a like size.
        partners, chances = level.partners(walk.degree**-0.5)
        is_joined = partners >= 0
        if (excess := np.count_nonzero(is_joined) - most) <= 0:
            return groups, walk, is_joined
        rows = np.flatnonzero(is_joined & (_depths(partners) < _CHAIN - 1))
        count = min(int(excess), int(np.ceil(_JOINING * len(rows))))
        bar = np.partition(chances[rows], -count)[-count]
        above, tied = rows[chances[rows] > bar], rows[chances[rows] == bar]
        tied = tied[np.linspace(0, len(tied) - 1, count - len(above)).astype(int)]
        joining = np.concatenate([above, tied], dtype=np.int32)
        merged = _components(walk.n, joining, partners[joining])
        n_groups = merged.max() + 1
        degree = np.bincount(merged, walk.degree)
        members = coarsening.sort_by_group(merged, n_groups)
        matrix = level.merged(merged, walk.degree / degree[merged], *members)
        groups, walk = taken(merged, groups), Walk(*matrix, degree, np.zeros(n_groups))
