"""Chooses a search, runs it, and reports its recall."""

from dataclasses import dataclass

import numpy as np

from labelgraph._core.exceptions import LowRecallWarning, warn
from labelgraph.graph.search import cells, descent, joint, sparse
from labelgraph.graph.search.exact import ExactIndex, TreeIndex
from labelgraph.graph.search.recall import LOW_RECALL, MOST_ROWS, RecallSample, is_near, sample_rows
from labelgraph.graph.search.scanner import Found, Index, rank
from labelgraph.graph.space import Space
from labelgraph.storage.checkpoint import remember
from labelgraph.storage.records import stored

SEARCHES = ("auto", "exact", "nndescent", "cells")
# With up to so many columns and over so many rows, a k-d tree is quicker than comparing all pairs.
_TREE_COLUMNS, _TREE_ROWS = 6, 5_000
# Up to so many rows, or so many multiply-adds, exact search takes a fraction of a second.
_EXACT_ROWS, _EXACT_WORK = 8_000, 1e10
# Keeping the lists costs the exact search, for each pair, about as much as so many more columns.
_EXACT_OVERHEAD_COLUMNS = 16
# Two different tables will differ in the distances of at least one of so many rows.
_RECOGNIZED_ROWS = 64
# So many rows tell a recall of 0.9 to about 0.02. A smaller batch would say too little to act on,
# and is spared the check, which reads all the fitted rows.
_FEWEST_CHECKED, _MOST_CHECKED = 32, 64
# An exact search of this many multiply-adds takes about a minute on one core.
_AFFORDABLE_WORK = 5e12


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
        return checked_query(index, space, queries, k)
    found = np.empty((queries.n, 0), np.int32)
    if len(filled):
        found = filled[checked_query(index, space.subset(filled), queries, min(k, len(filled)))[0]]
    return _with_empty_rows(space, queries, found, k)


def find_neighbors(space: Space, k: int, search: str, seed: int) -> Neighbors:
    """Each row's k nearest other rows, for k < n."""
    neighbors = remember(
        "neighbors",
        lambda: search_rows(space, k, search, seed),
        lambda: [space.signature(), k, search, seed],
        recognize=lambda kept: _are_of(space, k, kept),
    )
    warn_if_low(neighbors.recall)
    return neighbors


def warn_if_low(recall: float) -> None:
    if recall < LOW_RECALL:
        warn(
            f"The neighbour search found only {recall:.0%} of the true neighbours of a "
            "sample of the rows, so predictions may be less accurate. The graph's setting "
            "search='exact' finds them all, but its time grows as the square of the rows.",
            LowRecallWarning,
        )


def _are_of(space: Space, k: int, kept: Neighbors) -> bool:
    """Whether some kept neighbours were found in this space, judged by a few of their distances."""
    if kept.ids.shape != (space.n, k):
        return False
    rows = np.linspace(0, space.n - 1, _RECOGNIZED_ROWS).astype(np.int32)
    squared = rank(space, space, rows, kept.ids[rows], k)[1]
    return bool(np.allclose(squared, kept.squared[rows], rtol=1e-9, atol=0))


def search_rows(
    space: Space, k: int, search: str, seed: int, n_sampled: int = MOST_ROWS
) -> Neighbors:
    """`find_neighbors` without its warning, for a caller that judges the recall itself.

    An approximate search is tuned on up to `n_sampled` rows.
    """
    if not (is_empty := space.empty_rows()).any():
        return _search_filled(
            space, k, _fastest(space) if search == "auto" else search, seed, n_sampled
        )
    filled = np.flatnonzero(~is_empty).astype(np.int32)
    found = np.full((space.n, k), -1, np.int32)
    found[:, : len(filled)] = filled[:k]
    if len(filled) <= k:
        return Neighbors(*_with_empty_rows(space, space, found, k), 1.0, ExactIndex())
    rest = search_rows(space.subset(filled), k, search, seed, n_sampled)
    found[filled] = filled[rest.ids]
    return Neighbors(*_with_empty_rows(space, space, found, k), rest.recall, rest.index)


def _search_filled(space: Space, k: int, search: str, seed: int, n_sampled: int) -> Neighbors:
    if search == "cells" and space.is_wide_sparse:
        search = "sparse"  # codes of such rows would outweigh the table
    if search == "exact":
        few_columns = space.n_columns <= _TREE_COLUMNS and space.n > _TREE_ROWS
        exact = TreeIndex() if few_columns else ExactIndex()
        return Neighbors(*exact.query_all(space, k), 1.0, exact)
    rng = np.random.default_rng(seed)
    asked = sample_rows(space.n, space.n_columns, rng, n_sampled)
    if search == "cells" and (result := joint.search_all(space, k, asked, rng)):
        (ids, squared), index, sample = result
    elif search == "sparse":
        index, sample = sparse.tuned_index(space, k, asked)
        ids, squared = index.query_all(space, k)
    else:
        sample = RecallSample(asked, k, *ExactIndex().query(space, space, asked, k))
        index = (cells if search == "cells" else descent).tuned_index(space, k, sample, rng)
        ids, squared = index.query_all(space, k)
    recall = 1.0 if index.is_exact else sample.recall(squared[sample.ids])
    return Neighbors(ids, squared, recall, index)


def _fastest(space: Space) -> str:
    if space.n <= _EXACT_ROWS:
        return "exact"
    if space.is_wide_sparse:
        return "sparse"
    small = space.n**2 * (space.n_columns + _EXACT_OVERHEAD_COLUMNS) <= _EXACT_WORK
    return "exact" if small or space.n_columns <= _TREE_COLUMNS else "cells"


def _with_empty_rows(space: Space, queries: Space, found: np.ndarray, k: int) -> Found:
    """Under cosine, empty rows stay out of the index, where they would sit amid all others."""
    empty = np.flatnonzero(space.empty_rows())[: k + 1].astype(np.int32)
    candidates = np.hstack([found, np.broadcast_to(empty, (queries.n, len(empty)))])
    return rank(space, queries, queries.ids(), candidates, k)


def checked_query(index: Index, space: Space, queries: Space, k: int) -> Found:
    """The neighbours of all `queries`, sought again with more effort while their recall is low.

    An index was tuned on the fitted rows, so its recall is measured again on new ones.
    """
    found = index.query(space, queries, queries.ids(), k)
    # Under cosine an empty row is equally far from all others, so it has no neighbour to miss.
    filled = queries.ids()[~queries.empty_rows()]
    if index.is_exact or len(filled) < _FEWEST_CHECKED:
        return found
    # Random rows, since evenly spaced ones could fall in step with a pattern in the batch.
    sample = np.random.default_rng(0).choice(filled, min(len(filled), _MOST_CHECKED), replace=False)
    kth_squared = ExactIndex().query(space, queries, sample, k)[1][:, -1:]
    recall, tried = is_near(found[1][sample], kth_squared).mean(), index
    while recall < LOW_RECALL and (wider := tried.widened()):
        squared, tried = wider.query(space, queries, sample, k)[1], wider
        recall = is_near(squared, kth_squared).mean()
    if recall < LOW_RECALL:
        values_per_row = space.table.size / space.table.shape[0]  # of a sparse table, size is nnz
        if queries.n * space.n * values_per_row <= _AFFORDABLE_WORK:
            return ExactIndex().query(space, queries, queries.ids(), k)
        warn(
            f"The neighbour search found only {recall:.0%} of the true neighbours of a sample of "
            "the new rows, so their predictions may be less accurate. To find them all, fit the "
            "model with the graph's setting search='exact'.",
            LowRecallWarning,
        )
    return found if tried is index else tried.query(space, queries, queries.ids(), k)
