"""The labelling loop beside its peers: python -m benchmarks.loop

It needs the data of `benchmarks.panel`.
"""

from argparse import Namespace

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, measured, write_sections

SETS = (
    *("Digit1", "USPS", "COIL", "segment", "spambase", "penbased", "texture", "Fashion-MNIST"),
    *("mouse_bladder", "clinc150/words:0-15", "banking77/embedded:0-20", "trec/embedded"),
)
BATCH, N_LABELS = 20, 100
PEERS = ("GraphLearning", "Margin sampling")


def _error(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    partial = data.keep_labels(y, rows)
    if len(set(y[rows])) == 1:
        return float(np.mean(y != y[rows[0]]))
    return data.error(lg.GraphClassifier().fit(X, partial).transduction_, y, partial)


def _random_rows(y: np.ndarray, count: int, draw: int) -> np.ndarray:
    return np.random.default_rng(draw).choice(len(y), count, replace=False)


def first_labels(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    count = 3 * (y.max() + 1)
    return {
        "suggested": _error(X, y, lg.suggest_first_labels(X, count)),
        "random": _error(X, y, _random_rows(y, count, draw)),
    }


def _first_rows_of_peers(y: np.ndarray, draw: int) -> np.ndarray:
    """The peers need a label of every class to start from, which favours them."""
    rows = np.flatnonzero(panel.per_class(y, 1, draw) >= 0)
    others = np.random.default_rng(draw).permutation(np.setdiff1d(np.arange(len(y)), rows))
    return np.append(rows, others)[:BATCH]


def _margin_sampling(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    features = X * 10 if sp.issparse(X) else scale(X)
    while True:
        chances = LogisticRegression().fit(features[rows], y[rows]).predict_proba(features)
        if len(rows) == N_LABELS:
            return data.error(chances.argmax(axis=1), y, data.keep_labels(y, rows))
        margins = np.diff(np.sort(chances, axis=1)[:, -2:])[:, 0]
        margins[rows] = np.inf
        rows = np.append(rows, np.argsort(margins)[:BATCH])


def _graphlearning(graph: lg.KNNGraph, y: np.ndarray, rows: np.ndarray) -> float:
    """Laplace learning with uncertainty sampling, one row at a time, on our graph."""
    import graphlearning as gl

    method = gl.ssl.laplace(sp.csr_matrix(graph.weights_))
    learner = gl.active_learning.active_learner(
        method, gl.active_learning.unc_sampling, rows, y[rows]
    )
    while len(rows) < N_LABELS:
        rows = np.append(rows, learner.select_queries())
        learner.update(rows[-1:], y[rows[-1:]])
    return data.error(learner.u.argmax(axis=1), y, data.keep_labels(y, rows))


def whole_loop(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    partial = data.keep_labels(y, lg.suggest_first_labels(X, BATCH))
    model = lg.GraphClassifier().fit(X, partial)
    for _ in range(BATCH, N_LABELS, BATCH):
        rows = model.suggest_labels(BATCH)
        partial[rows] = y[rows]
        model.update(partial)
    error, first = data.error(model.transduction_, y, partial), _first_rows_of_peers(y, draw)
    return {
        "labelgraph": error,
        "Random labels": _error(X, y, _random_rows(y, N_LABELS, draw)),
        "GraphLearning": _graphlearning(model.graph_, y, first),
        "Margin sampling": _margin_sampling(X, y, first),
        "off": model.estimated_accuracy_ - (1 - error),
    }


def loop(options: Namespace) -> str:
    sets = ["segment"] if options.quick else panel.TUNING if options.tuning else SETS
    errors, first = (
        scores.with_mean(measured(options, work, sets)) for work in (whole_loop, first_labels)
    )
    off, mean = errors.pop("off")["Mean"], scores.spreads(first).loc["Mean"]
    worse = scores.means(first).query("suggested > random").index
    return (
        f"{scores.compared(errors, PEERS)} At the end, the estimated accuracy minus the true one "
        f"is {scores.spread(off)} points.\n\nWith three times as many labels as classes, the mean "
        f"error is {mean['suggested']} from `suggest_first_labels`, and {mean['random']} from "
        f"random rows. Random rows are better on {scores.listed(worse)}."
    )


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__, tuning=True), loop)
