"""Exact search in a few dimensions, by scipy's k-d tree."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from labelgraph.graph.search.scanner import Found, Index, in_chunks, rank
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Queries in one task: some hundredths of a second, so that Ctrl-C need not wait.
_CHUNK = 8192


@stored("tree_index")
class TreeIndex(Index):
    is_exact = True

    @cached_property
    def _built(self) -> list[KDTree]:
        return []

    def _tree(self, space: Space) -> KDTree:
        if not self._built:
            self._built.append(KDTree(space.read_dense(space.ids()), balanced_tree=False))
        return self._built[0]

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        tree = self._tree(space)

        def search(part: np.ndarray) -> Found:
            candidates = tree.query(queries.read_dense(part), range(1, min(space.n, k + 1) + 1))[1]
            return rank(space, queries, part, candidates.astype(np.int32), k)

        return in_chunks(search, ids, k, _CHUNK, "finding neighbours")

    def local_order(self, space: Space) -> np.ndarray:
        return self._tree(space).indices.astype(np.int32)
