"""Which rows to label next."""

import numpy as np

from labelgraph.auto.blend_fit import BlendFit
from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.fit import Fit

# Each suggested row costs this many products with the graph at most.
_MOST_STEPS = 12


def suggest_labels(fit: Fit, count: int) -> np.ndarray:
    """Greedily, the row whose surroundings hold the most doubt that no earlier pick covers."""
    labels = fit.labels
    open_rows = labels.unlabeled.copy()
    count = min(count, int(open_rows.sum()))
    top_two = np.partition(fit.distributions, -2, axis=1)[:, -2:]
    doubt = np.where(fit.reached, 1 - (top_two[:, 1] - top_two[:, 0]), 1) * open_rows
    if isinstance(fit, BlendFit):
        # Novel rows may be a new class, however sure the blend is of them.
        doubt = np.maximum(doubt, fit.far_from_labels * open_rows)
    if not isinstance(fit.graph, RowGraph):
        return np.argsort(-doubt - open_rows, kind="stable")[:count]

    walk = fit.graph.walk
    step = walk.kernel().multiply
    # Far enough to span the rows that one more label would serve.
    n_steps = int(np.clip(np.log2(walk.n / (len(labels.indices) + count)), 2, _MOST_STEPS))

    def diffused(values: np.ndarray) -> np.ndarray:
        column = values[:, None]
        for _ in range(n_steps):
            column = (column + 3 * step(column)) / 4
        return column[:, 0]

    # A row of high degree is typical of its surroundings, and its label travels further.
    typical = np.sqrt(walk.degree / walk.degree.max())
    gain = np.sqrt(doubt * diffused(doubt)) * typical + 1e-12
    picks = np.empty(count, int)
    for number in range(count):
        picks[number] = row = np.argmax(np.where(open_rows, gain, -1))
        open_rows[row] = False
        near = diffused((np.arange(walk.n) == row).astype(float))
        gain *= 1 - np.sqrt(near / (near.max() or 1))
    return picks
