"""Queries for new rows. An index was tuned on the fitted rows, so its recall is measured again."""

import numpy as np

from labelgraph._core.exceptions import LowRecallWarning, warn
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.recall import LOW_RECALL, is_near
from labelgraph.graph.search.scanner import Found, Index
from labelgraph.graph.space import Space

# So many rows tell a recall of 0.9 to about 0.02. A smaller batch would say too little to act on,
# and is spared the check, which reads all the fitted rows.
_FEWEST_ROWS, _MOST_ROWS = 32, 64
# An exact search of this many multiply-adds takes about a minute on one core.
_AFFORDABLE_WORK = 5e12


def checked_query(index: Index, space: Space, queries: Space, k: int) -> Found:
    """The neighbours of all `queries`, sought again with more effort while their recall is low."""
    found = index.query(space, queries, queries.ids(), k)
    # Under cosine an empty row is equally far from all others, so it has no neighbour to miss.
    filled = queries.ids()[~queries.empty_rows()]
    if index.is_exact or len(filled) < _FEWEST_ROWS:
        return found
    # Random rows, since evenly spaced ones could fall in step with a pattern in the batch.
    sample = np.random.default_rng(0).choice(filled, min(len(filled), _MOST_ROWS), replace=False)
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
