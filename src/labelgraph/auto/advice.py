"""What to tell the user beside the predictions: where to doubt them, and what to label next."""

import numpy as np
import pandas as pd

from labelgraph._core.labels import Labels
from labelgraph._core.targets import Targets
from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.fit import Fit
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import Walk

# A walk gives up after this many times as many steps as there are rows for each label. By then a
# walk from an ordinary row has usually met a label.
_PATIENCE = 4
# A row is far if its walks meet a label less than this share as often as is usual.
_FAR_SHARE = 0.2
# Each suggested row costs this many products with the graph at most.
_MOST_STEPS = 12


def closeness(walk: Walk, labels: Labels) -> np.ndarray:
    """Each row's chance to meet a label before its walk ends, capped at 1; below 1 is far.

    In a class that has no label, walks stay inside, and the chance is a sliver of the usual one.
    """
    rows = labels.indices
    giving_up = len(rows) / (_PATIENCE * walk.n)
    system = DampedSystem(
        walk, Targets(walk.n, rows, np.ones((len(rows), 1))), giving_up, Solver(tol=1e-6)
    )
    chance = 1 - system.restart
    usual = np.quantile(chance[system.reached], 0.75)
    return np.clip(chance / (_FAR_SHARE * usual), 0, 1)


def suspect_labels(fit: Fit) -> pd.DataFrame:
    labels, held_out = fit.labels, fit.held_out
    own = (held_out * labels.one_hot).sum(axis=1)
    rival = (held_out * (1 - labels.one_hot)).max(axis=1)
    table = pd.DataFrame(
        {
            "row": labels.indices,
            "label": labels.classes[labels.given],
            "held_out_prediction": labels.classes[held_out.argmax(axis=1)],
            "suspicion": rival / (own + rival),
        }
    )
    return table.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)


def suggest_labels(fit: Fit, count: int) -> np.ndarray:
    """Greedily, the row whose surroundings hold the most doubt that no earlier pick covers."""
    labels = fit.labels
    open_rows = labels.unlabeled.copy()
    count = min(count, int(open_rows.sum()))
    top_two = np.partition(fit.distributions, -2, axis=1)[:, -2:]
    doubt = np.where(fit.reached, 1 - (top_two[:, 1] - top_two[:, 0]), 1) * open_rows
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
