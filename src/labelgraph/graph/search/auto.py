"""Chooses a search, runs it, and reports its recall."""

import warnings
from dataclasses import dataclass

import numpy as np

from labelgraph._core.exceptions import LowRecallWarning
from labelgraph.graph.search import cells, descent, sparse
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Found, Index, rank
from labelgraph.graph.search.tree import TreeIndex
from labelgraph.graph.space import Space
from labelgraph.storage.checkpoint import remember
from labelgraph.storage.records import stored

SEARCHES = ("auto", "exact", "nndescent", "cells")
_TREE_COLUMNS = 6
_TREE_ROWS = 5_000
# Exact search is the faster up to about here.
_EXACT_ROWS = 8_000
_EXACT_WORK = 1e10
# The axes of a projection are dense.
_PROJECTED_COLUMNS = 2**17
_LOW_RECALL = 0.9


@stored("neighbors")
@dataclass(eq=False)
class Neighbors:
    ids: np.ndarray
    squared: np.ndarray
    recall: float
    index: Index


def query_neighbors(index: Index, space: Space, queries: Space, k: int) -> Found:
    """The k rows of `space`, on which the index was built, nearest to each of some other rows."""
    filled = np.flatnonzero(~space.empty_rows()).astype(np.int32)
    if len(filled) == space.n:
        return index.query(space, queries, queries.ids(), k)
    found = np.empty((queries.n, 0), np.int32)
    if len(filled):
        count = min(k, len(filled))
        found = filled[index.query(space.subset(filled), queries, queries.ids(), count)[0]]
    return _with_empty_rows(space, queries, found, k)


def find_neighbors(space: Space, k: int, search: str, seed: int) -> Neighbors:
    """Each row's k nearest other rows, for k < n."""
    neighbors = remember(
        "neighbors",
        lambda: _find(space, k, search, seed),
        lambda: [space.signature(), k, search, seed],
        nested=False,
        recognize=lambda kept: _are_of(space, k, kept),
    )
    if neighbors.recall < _LOW_RECALL:
        warnings.warn(
            f"The neighbour search found only {neighbors.recall:.0%} of the true neighbours of a "
            "sample. search='exact' finds them all, in time that grows as n².",
            LowRecallWarning,
            stacklevel=2,
        )
    return neighbors


def _are_of(space: Space, k: int, kept: Neighbors) -> bool:
    """Whether some kept neighbours were found in this space, judged by a few of their distances."""
    if kept.ids.shape != (space.n, k):
        return False
    rows = np.linspace(0, space.n - 1, 64).astype(np.int32)
    squared = rank(space, space, rows, kept.ids[rows], k)[1]
    return bool(np.allclose(squared, kept.squared[rows], rtol=1e-9, atol=0))


def _find(space: Space, k: int, search: str, seed: int) -> Neighbors:
    filled = np.flatnonzero(~space.empty_rows()).astype(np.int32)
    if len(filled) < space.n:
        found = np.full((space.n, k), -1, np.int32)
        found[:, : len(filled)] = filled[:k]
        recall, index = 1.0, ExactIndex()
        if len(filled) <= k:
            return Neighbors(*_with_empty_rows(space, space, found, k), recall, index)
        rest = _find(space.subset(filled), k, search, seed)
        found[filled] = filled[rest.ids]
        return Neighbors(*_with_empty_rows(space, space, found, k), rest.recall, rest.index)

    too_wide = space.n_columns > _PROJECTED_COLUMNS
    if search == "auto":
        search = _fastest(space)
    if search == "exact" or (search == "cells" and space.is_wide_sparse and too_wide):
        few_columns = space.n_columns <= _TREE_COLUMNS and space.n > _TREE_ROWS
        exact = TreeIndex() if few_columns else ExactIndex()
        return Neighbors(*exact.query_all(space, k), 1.0, exact)
    rng = np.random.default_rng(seed)
    sample = RecallSample(space, k, rng)
    method = {"cells": cells, "nndescent": descent, "sparse": sparse}[search]
    tuned = method.tuned_index(space, k, sample, rng)
    ids, squared = tuned.query_all(space, k)
    recall = 1.0 if tuned.is_exact else sample.recall(squared[sample.ids])
    return Neighbors(ids, squared, recall, tuned)


def _fastest(space: Space) -> str:
    if space.is_wide_sparse:
        return "exact" if space.n <= _EXACT_ROWS else "sparse"
    small = space.n <= _EXACT_ROWS or space.n**2 * (space.n_columns + 16) <= _EXACT_WORK
    return "exact" if small or space.n_columns <= _TREE_COLUMNS else "cells"


def _with_empty_rows(space: Space, queries: Space, found: np.ndarray, k: int) -> Found:
    """Under cosine, empty rows stay out of the index, where they would sit amid all others."""
    empty = np.flatnonzero(space.empty_rows())[: k + 1].astype(np.int32)
    candidates = np.hstack([found, np.broadcast_to(empty, (queries.n, len(empty)))])
    return rank(space, queries, queries.ids(), candidates, k)
