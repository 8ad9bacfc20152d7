"""The peers of the accuracy comparison, on 10 neighbours."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading

import labelgraph as lg

GRAPH_PEERS = ("LabelSpreading", "Laplace", "Poisson")
FOREST = "Random forest"


class Peers:
    """Predictions by each peer on one table, for any number of label draws."""

    def __init__(self, X: np.ndarray, *, standardized: bool, forest: bool = True) -> None:
        import graphlearning as gl

        X = X.toarray() if sp.issparse(X) else X
        self.X, self.forest = scale(X) if standardized else X, forest
        self.W = gl.weightmatrix.knn(self.X, 10)
        # The graph of LabelSpreading's kernel="knn", in which a row is its own first neighbour.
        # Its own search would take minutes on the large sets, and again for every draw.
        nearest = np.column_stack([range(len(X)), lg.KNNGraph(9).fit(self.X).neighbors_])
        indptr = np.arange(0, nearest.size + 1, 10)
        self.lists = sp.csr_matrix((np.ones(nearest.size), nearest.ravel(), indptr), self.W.shape)

    def _spreading(self, y: np.ndarray) -> np.ndarray:
        peer = LabelSpreading(lambda *_: self.lists.copy(), alpha=0.9, max_iter=1000)
        return peer.fit(self.X, y).transduction_

    def predict(self, y: np.ndarray) -> dict[str, np.ndarray]:
        import graphlearning as gl

        rows = np.flatnonzero(y >= 0)
        classes, codes = np.unique(y[rows], return_inverse=True)
        # Poisson's default solver fails on a disconnected graph, so there it gets the other one.
        connected = connected_components(self.W, directed=False)[0] == 1
        poisson = gl.ssl.poisson(
            self.W, solver="conjugate_gradient" if connected else "gradient_descent"
        )
        predicted = {
            "LabelSpreading": self._spreading(y),
            "Laplace": classes[gl.ssl.laplace(self.W).fit_predict(rows, codes)],
            "Poisson": classes[poisson.fit_predict(rows, codes)],
        }
        if self.forest:
            forest = RandomForestClassifier(random_state=0).fit(self.X[rows], y[rows])
            predicted[FOREST] = forest.predict(self.X)
        return predicted
