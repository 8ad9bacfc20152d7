"""Which rows to label next."""

import numpy as np
import scipy.sparse as sp

from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.fit import Fit
from labelgraph.linalg.walk import Walk
from labelgraph.select.classes import ClassFit
from labelgraph.select.numbers import ValueFit
from labelgraph.trust.novelty import log_lengths

# Each wave of suggested rows costs this many products with the graph at most.
_MOST_STEPS = 12
# Up to so many rows are picked one by one. More come in so many waves, which cost no more.
_WAVES = 24
# A wave's rows are sought among this many times as many, of which most have a better neighbour.
_SHORTLIST = 8


def suggest_labels(fit: Fit, count: int) -> np.ndarray:
    """A row is doubtful if its two likeliest classes are close, or if it is like no label."""
    open_rows = fit.labels.unlabeled
    count = min(count, int(open_rows.sum()))
    top_two = np.partition(fit.distributions, -2, axis=1)[:, -2:]
    doubt = np.where(fit.reached, 1 - (top_two[:, 1] - top_two[:, 0]), 1) * open_rows
    if isinstance(fit, ClassFit):
        # Novel rows may be a new class, however sure the blend is of them.
        doubt = np.maximum(doubt, fit.far_from_labels * open_rows)
    if not isinstance(fit.graph, RowGraph):
        return np.argsort(-doubt - open_rows, kind="stable")[:count]
    return _spread_out(fit.graph.walk, doubt, open_rows, count)


def suggest_values(fit: ValueFit, graph: RowGraph, count: int) -> np.ndarray:
    """A row is doubtful if a walk from it is long before it meets a row whose values are known."""
    known = fit.values.as_labels().without(fit.values.rows[~fit.values.known.all(axis=1)])
    open_rows = known.unlabeled
    doubt = log_lengths(graph.walk, known) * open_rows if len(known.indices) else 1.0 * open_rows
    return _spread_out(graph.walk, doubt, open_rows, min(count, int(open_rows.sum())))


def diffused(walk: Walk, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Each row's mean of the values, over where a lazy walk from it ends."""
    column, step = values[:, None], walk.kernel().multiply
    for _ in range(n_steps):
        column = (column + 3 * step(column)) / 4
    return column[:, 0]


def _spread_out(walk: Walk, doubt: np.ndarray, open_rows: np.ndarray, count: int) -> np.ndarray:
    """Greedily, the row whose surroundings hold the most doubt that no earlier pick covers."""
    open_rows = open_rows.copy()
    # Far enough to span the rows that one more label would serve.
    n_steps = int(np.clip(np.log2(walk.n / (np.count_nonzero(~open_rows) + count)), 2, _MOST_STEPS))
    # A row of high degree is typical of its surroundings, and its label travels further.
    typical = np.sqrt(walk.degree / walk.degree.max())
    gain = np.sqrt(doubt * diffused(walk, doubt, n_steps)) * typical + 1e-12
    picks, size = np.empty(0, int), -(-count // _WAVES)
    while len(picks) < count:
        wave = _peaks(walk, np.where(open_rows, gain, -1), min(size, count - len(picks)))
        picks, open_rows[wave] = np.append(picks, wave), False
        near = diffused(walk, np.bincount(wave, minlength=walk.n).astype(float), n_steps)
        usual_peak = np.partition(near, -len(wave))[-len(wave)]
        gain *= 1 - np.sqrt(np.minimum(near / (usual_peak or 1), 1))
    return picks


def _peaks(walk: Walk, gain: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows of the highest gain that have no better neighbour. None is negative."""
    if count == 1:
        return np.array([gain.argmax()])
    length = min(_SHORTLIST * count, int(np.sum(gain >= 0)))
    best = np.argpartition(-gain, length - 1)[:length]
    best = best[np.lexsort((best, -gain[best]))]
    to_better = sp.tril(walk.matrix[best][:, best], -1, "csr")
    return best[np.diff(to_better.indptr) == 0][:count]
