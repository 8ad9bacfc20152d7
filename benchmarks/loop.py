"""The labelling loop beside its peers: python -m benchmarks.loop

It needs the data of `benchmarks.panel`.
"""

from argparse import Namespace
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks import data, panel
from benchmarks.runner import Cells, experiment_parser, markdown, publish

SETS = (
    *("Digit1", "USPS", "COIL", "segment", "spambase", "penbased", "texture", "Fashion-MNIST"),
    *("mouse_bladder", "clinc150/words:0-15", "banking77/embedded:0-20", "trec/embedded"),
)
FIRST, BATCH, MOST = 20, 10, 200


def _error(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    partial = data.keep_labels(y, rows)
    if len(set(y[rows])) == 1:
        return float(np.mean(y != y[rows[0]]))
    return data.error(lg.GraphClassifier().fit(X, partial).transduction_, y, partial)


def first_labels(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    count = 3 * (y.max() + 1)
    return {
        "Random": _error(X, y, np.random.default_rng(draw).choice(len(y), count, replace=False)),
        "Suggested": _error(X, y, lg.suggest_first_labels(X, count)),
    }


def _ours(X: np.ndarray, y: np.ndarray, goal: float) -> dict[str, float]:
    partial = data.keep_labels(y, lg.suggest_first_labels(X, FIRST))
    model, needed, off = lg.GraphClassifier().fit(X, partial), np.inf, np.nan
    for count in range(FIRST, MOST + 1, BATCH):
        error = data.error(model.transduction_, y, partial)
        needed = min(needed, count if error <= goal else np.inf)
        if count == FIRST + 5 * BATCH:
            off = model.estimated_accuracy_ - (1 - error)
        if needed < np.inf and not np.isnan(off):
            break
        rows = model.suggest_labels(BATCH)
        partial[rows] = y[rows]
        model.update(partial)
    return {"labelgraph": needed, "off": off}


def _needed(y: np.ndarray, goal: float, draw: int, round_of: Callable) -> float:
    """A peer's labels to reach the goal. `round_of(rows)` gives predictions and the next rows."""
    rng = np.random.default_rng(draw)
    # The peers need a label of every class to start from, which favours them.
    rows = np.flatnonzero(panel.per_class(y, 1, draw) >= 0)
    others = rng.permutation(np.setdiff1d(np.arange(len(y)), rows))
    rows = np.append(rows, others[: max(0, FIRST - len(rows))])
    while len(rows) <= MOST:
        predicted, more = round_of(rows)
        if data.error(predicted, y, data.keep_labels(y, rows)) <= goal:
            return len(rows)
        rows = np.append(rows, more)
    return np.inf


def _margin_sampling(X: np.ndarray, y: np.ndarray) -> Callable:
    features = X * 10 if sp.issparse(X) else scale(X)

    def round_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = LogisticRegression().fit(features[rows], y[rows]).predict_proba(features)
        margins = np.diff(np.sort(chances, axis=1)[:, -2:])[:, 0]
        margins[rows] = np.inf
        return chances.argmax(axis=1), np.argsort(margins)[:BATCH]

    return round_of


def _graphlearning(X: np.ndarray, y: np.ndarray, graph: lg.KNNGraph) -> Callable:
    """Laplace learning with uncertainty sampling, one row at a time, on our graph."""
    import graphlearning as gl

    learner = None

    def round_of(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal learner
        learner = learner or gl.active_learning.active_learner(
            gl.ssl.laplace(sp.csr_matrix(graph.weights_)),
            gl.active_learning.unc_sampling,
            rows,
            y[rows],
        )
        predicted, more = learner.u.argmax(axis=1), []
        for _ in range(BATCH):
            more += list(learner.select_queries())
            learner.update(more[-1:], y[more[-1:]])
        return predicted, np.array(more)

    return round_of


def whole_loop(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    random = data.random_labels(y, MOST, draw)
    model = lg.GraphClassifier().fit(X, random)
    goal = data.error(model.transduction_, y, random)
    return _ours(X, y, goal) | {
        "GraphLearning": _needed(y, goal, draw, _graphlearning(X, y, model.graph_)),
        "Margin sampling": _needed(y, goal, draw, _margin_sampling(X, y)),
    }


class Report:
    def __init__(self, options: Namespace) -> None:
        self.options, self.draws = options, range(1 if options.quick else options.draws)
        self.sets = ["segment"] if options.quick else panel.TUNING if options.tuning else SETS

    def run(self, work: Callable) -> pd.DataFrame:
        cells = Cells(self.options.results, f"loop_{work.__name__}")
        wanted = list(product(self.sets, self.draws))
        return pd.DataFrame(cells.fill(work, wanted, self.options.jobs)).T

    def loop(self) -> str:
        first = self.run(first_labels).groupby(level=0, sort=False).mean()
        draws = self.run(whole_loop)
        needed = draws.drop(columns="off").groupby(level=0, sort=False).median()
        ratio = first["Suggested"].mean() / first["Random"].mean()
        first.loc["Mean; median"], needed.loc["Mean; median"] = first.mean(), needed.median()
        table = (100 * first).map("{:.1f}".format).add_suffix(" first labels")
        table = table.join(needed.map(lambda count: f"{count:.0f}" if count <= MOST else "more"))
        return (
            f"{markdown(table)}\n\nSuggested first labels give {ratio:.2f}× the error of random "
            f"ones. After five rounds the estimate is {100 * draws['off'].mean():+.1f} points from "
            f"the truth on average, and {100 * draws['off'].abs().mean():.1f} on a single draw."
        )


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="the sets on which rules are set")
    options = parser.parse_args()
    publish(Report(options).loop(), "loop.md", "loop", options.write)


if __name__ == "__main__":
    main()
