"""GraphClassifier on embeddings, networks and single cells: python -m benchmarks.peers.kinds

DATA names the folder of `benchmarks.panel`, and TEXTS that of `benchmarks.texts`.
"""

from argparse import Namespace
from functools import lru_cache
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

import labelgraph as lg
from benchmarks import data, images, panel, scores, texts
from benchmarks.peers import prepared
from benchmarks.runner import experiment_parser, measured, write_sections

OURS, LOGISTIC, SPREADING = "GraphClassifier", "Logistic regression", "LabelSpreading"
EMBEDDED = ("Fashion-MNIST", "banking77", "clinc150", "trec", "sms_spam", "WordNet")
NETWORKS = ("cora", "amazon_photo", "dblp", "actor")
EQUAL, RANDOM, STANDARD = "equal", "random", "standard split"
# SGC's inverse penalties, for rows that sum to 1. The best lies inside this range on each network.
_INVERSE_PENALTIES = (1, 10, 100, 1000, 10_000)
_WORDNET_ROWS = 6000


def _drawn(y: np.ndarray, per_class: int, how: str, draw: int) -> np.ndarray:
    """So many labels of each class, or as many in all at random."""
    equal = panel.per_class(y, per_class, draw)
    return equal if how == EQUAL else data.random_labels(y, np.count_nonzero(equal >= 0), draw)


def _error(
    X: object, y: np.ndarray, partial: np.ndarray, graph: object = None, seed: int = 0
) -> float:
    model = lg.GraphClassifier(graph, random_state=seed).fit(X, partial)
    return data.error(model.transduction_, y, partial)


def _logistic_error(X: np.ndarray, y: np.ndarray, partial: np.ndarray) -> float:
    known = partial >= 0
    # The default penalty is far too strong for rows of length 1.
    peer = LogisticRegression(C=100 / (X[known] ** 2).sum(axis=1).mean())
    return data.error(peer.fit(X[known], y[known]).predict(X), y, partial)


@lru_cache(1)
def _embedded(name: str) -> data.Data:
    return images.fashion_embeddings() if name == "Fashion-MNIST" else texts.embeddings(name)


def on_embeddings(name: str, per_class: int, how: str, draw: int) -> dict[str, float]:
    X, y = _embedded(name)
    if name == "WordNet":
        kept = np.random.default_rng(draw).permutation(len(y)) < _WORDNET_ROWS
        # A class needs rows to label and rows to score.
        kept &= np.bincount(y[kept], minlength=y.max() + 1)[y] >= 10
        X, y = X[kept], np.unique(y[kept], return_inverse=True)[1]
    partial = _drawn(y, per_class, how, draw)
    return {OURS: _error(X, y, partial), LOGISTIC: _logistic_error(X, y, partial)}


def on_network(name: str, how: str, draw: int) -> dict[str, float]:
    graph, X, y, smoothed = prepared.network(name)
    partial = _drawn(y, 20, how, draw)
    if how == STANDARD:
        split = np.load(panel.data_file(f"networks/{name}.npz"))
        partial, y = (data.keep_labels(y, split[part]) for part in ("train", "test"))
    given = {OURS: (graph, X)}
    if how == EQUAL:
        given |= {"Edges alone": (graph, None), "Features alone": (None, X)}
    errors = {who: _error(rows, y, partial, edges, draw) for who, (edges, rows) in given.items()}
    for strength in _INVERSE_PENALTIES:
        peer = LogisticRegression(C=strength, max_iter=300, tol=1e-5)
        peer.fit(smoothed[partial >= 0], partial[partial >= 0])
        errors[f"SGC {strength}"] = data.error(peer.predict(smoothed), y, partial)
    return errors


def on_cells(name: str, how: str, draw: int) -> dict[str, float]:
    counts, axes, y = prepared.single_cells(name)
    partial = _drawn(y, 5, how, draw)
    peer = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=1000).fit(axes, partial)
    return {
        OURS: _error(counts, y, partial),
        "The same, after scanpy": _error(axes, y, partial),
        LOGISTIC: _logistic_error(axes, y, partial),
        SPREADING: data.error(peer.transduction_, y, partial),
    }


def embeddings(options: Namespace) -> str:
    labels = (1, EQUAL), (5, EQUAL), (5, RANDOM)
    errors = measured(options, on_embeddings, [(name, *one) for name in EMBEDDED for one in labels])
    return scores.compared(scores.with_mean(errors), [LOGISTIC])


def networks(options: Namespace) -> str:
    errors = measured(
        options, on_network, [("cora", STANDARD), *product(NETWORKS, (EQUAL, RANDOM))]
    )
    tried = errors.filter(like="SGC")
    best = scores.means(tried).idxmin(axis=1)
    peer = [tried.loc[(name, draw), best[name]] for name, draw in tried.index]
    return scores.compared(errors.drop(columns=tried.columns).assign(SGC=peer), ["SGC"])


def counts(options: Namespace) -> str:
    errors = measured(
        options, on_cells, product(("mouse_bladder", "starmap_mpfc"), (EQUAL, RANDOM))
    )
    return scores.compared(errors, [LOGISTIC, SPREADING])


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), embeddings, networks, counts)
