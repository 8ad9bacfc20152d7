"""Approximate search by pynndescent, which is imported only here, and only when it runs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.progress import say
from labelgraph._core.threads import n_threads
from labelgraph.graph.search.exact import ExactIndex, rank_in_full
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Frame, Index, rank
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Lower than the other searches' target, since each further try is a whole descent.
_TARGET_RECALL = 0.95
# The first lists have so many places beyond k; with fewer, descent stalls well short of the target.
_SPARE = 10
# How far a query strays beyond its k-th distance. pynndescent's manual suggests 0 to 0.3.
_EPSILON = 0.2
# Below this many pairs, exact search is done before numba has compiled a query.
_EXACT_PAIRS = 2e9


@stored("descent_index")
@dataclass(eq=False)
class DescentIndex(Index):
    """`graph` lists each row's candidates, itself among them."""

    graph: np.ndarray
    seed: int

    @cached_property
    def _built(self) -> list[Any]:
        return []

    def query_all(self, space: Space, k: int) -> Found:
        return rank_in_full(space, space, space.ids(), self.graph, k)

    def query(self, space: Space, queries: Space, ids: np.ndarray, k: int) -> Found:
        if len(ids) * space.n <= _EXACT_PAIRS:
            return ExactIndex().query(space, queries, ids, k)
        if not self._built:
            # Starting from `graph` would be quicker, but pynndescent then grows no tree, and its
            # queries begin at random rows, which may have no path to the right cluster.
            self._built.append(_descend(space, self.graph.shape[1], self.seed))
        rows = _float32_rows(space, queries, ids)
        candidates = self._built[0].query(rows, self.graph.shape[1], epsilon=_EPSILON)[0]
        return rank_in_full(space, queries, ids, candidates.astype(np.int32), k)


def _float32_rows(space: Space, queries: Space, ids: np.ndarray) -> Any:
    if isinstance(space.table, np.ndarray):
        return Frame.of(space).narrow(queries, ids)
    rows = sp.csr_matrix(queries.read(ids) / (abs(space.read(space.ids())).max() or 1), dtype="f4")
    rows.indptr, rows.indices = rows.indptr.astype(np.int32), rows.indices.astype(np.int32)
    return rows


def _descend(space: Space, width: int, seed: int) -> Any:
    say("pynndescent compiles on its first use, which can take minutes", important=True)
    import numba
    from pynndescent import NNDescent

    return NNDescent(
        _float32_rows(space, space, space.ids()),
        # Its Euclidean trees split sparse unit rows poorly.
        metric="cosine" if space.is_wide_sparse and space.metric == "cosine" else "euclidean",
        n_neighbors=width,
        random_state=seed,
        n_jobs=min(n_threads(), numba.get_num_threads()),
    )


def tuned_index(space: Space, k: int, sample: RecallSample, rng: np.random.Generator) -> Index:
    """Descend with longer lists while the recall is low."""
    seed = int(rng.integers(2**31))
    for factor in (1, 2, 4):
        width = factor * (k + _SPARE)
        if width >= space.n:
            return ExactIndex()
        graph = _descend(space, width, seed).neighbor_graph[0].astype(np.int32)
        squared = rank(space, space, sample.ids, graph[sample.ids], k)[1]
        if sample.recall(squared) >= _TARGET_RECALL:
            break
    return DescentIndex(graph, seed)
