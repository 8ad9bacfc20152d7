"""The peers on tables of numbers. Their predictions are kept in the user's cache folder.

An entry is named by the peer's code and settings, the packages' versions, the rows and the labels.
"""

from importlib.metadata import version
from typing import Any

import numpy as np
import scipy.sparse as sp
from joblib import Memory
from scipy.sparse.csgraph import connected_components
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

import labelgraph as lg
from benchmarks import data

GRAPH_PEERS = ("LabelSpreading", "Laplace", "Poisson")
PLAIN_PEERS = ("forest", "extra trees", "SVM", "LDA", "logistic")
# LDA holds a matrix of columns × columns.
_MOST_LDA_COLUMNS = 2000

_kept = Memory(data.CACHE / "peers", verbose=0).cache


@_kept
def _graphs(X: np.ndarray, versions: list[str]) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """GraphLearning's graph of 10 neighbours, and LabelSpreading's."""
    import graphlearning as gl

    W = gl.weightmatrix.knn(X, 10)
    # With kernel="knn" a row is its own first neighbour. That search takes minutes on large sets.
    nearest = np.column_stack([range(len(X)), lg.KNNGraph(9).fit(X).neighbors_])
    indptr = np.arange(0, nearest.size + 1, 10)
    return W, sp.csr_matrix((np.ones(nearest.size), nearest.ravel(), indptr), W.shape)


@_kept
def _on_graphs(
    W: sp.csr_matrix, lists: sp.csr_matrix, y: np.ndarray, versions: list[str]
) -> dict[str, np.ndarray]:
    import graphlearning as gl

    # The peers may sort the entries in place, which would change the next draw's name.
    W, rows = W.copy(), np.flatnonzero(y >= 0)
    classes, codes = np.unique(y[rows], return_inverse=True)
    # Poisson's default solver fails on a disconnected graph, so there it gets the other one.
    connected = connected_components(W, directed=False)[0] == 1
    poisson = gl.ssl.poisson(W, solver="conjugate_gradient" if connected else "gradient_descent")
    spreading = LabelSpreading(lambda *_: lists.copy(), alpha=0.9, max_iter=1000)
    return {
        "LabelSpreading": spreading.fit(np.zeros((len(y), 1)), y).transduction_,
        "Laplace": classes[gl.ssl.laplace(W).fit_predict(rows, codes)],
        "Poisson": classes[poisson.fit_predict(rows, codes)],
    }


@_kept
def _by_models(
    models: dict[str, Any], X: np.ndarray, y: np.ndarray, versions: list[str]
) -> dict[str, np.ndarray]:
    return {who: model.fit(X[y >= 0], y[y >= 0]).predict(X) for who, model in models.items()}


class Peers:
    """Predictions by each peer on one table. A name that ends in * has standardised columns."""

    def __init__(self, X: np.ndarray, *, standardized_graphs: bool = True) -> None:
        self.versions = [version("scikit-learn"), version("graphlearning")]
        raw = X.toarray() if sp.issparse(X) else X
        self.tables = {"": raw, "*": scale(raw)}
        marks = ("", "*") if standardized_graphs else ("",)
        self.graphs = {mark: _graphs(self.tables[mark], self.versions) for mark in marks}

    def predict(self, y: np.ndarray) -> dict[str, np.ndarray]:
        models = {
            "": {
                "forest": RandomForestClassifier(random_state=0),
                "extra trees": ExtraTreesClassifier(random_state=0),
                "SVM": SVC(C=10),
            },
            "*": {"SVM": SVC(C=10), "logistic": LogisticRegression(max_iter=1000)},
        }
        has_spread = np.bincount(y[y >= 0]).max() > 1
        if has_spread and self.tables[""].shape[1] <= _MOST_LDA_COLUMNS:
            models["*"]["LDA"] = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        found = {}
        for mark, table in self.tables.items():
            predicted = _by_models(models[mark], table, y, self.versions)
            if mark in self.graphs:
                predicted |= _on_graphs(*self.graphs[mark], y, self.versions)
            found |= {who + mark: classes for who, classes in predicted.items()}
        return found
