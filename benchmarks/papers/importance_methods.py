"""The rows of the second paper's tables, with its settings."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.neighbors import KNeighborsClassifier

import labelgraph as lg
from benchmarks import data, scores

CRITERIA = {"MM": "minmax", "AR": "ambiguity", "KLD": "kld", "Var": "variance"}


def one_way_weights(graph: lg.KNNGraph, values: np.ndarray) -> sp.csr_array:
    """Weights on the neighbour lists. A precomputed graph is symmetrised by max, as they did."""
    n, k = values.shape
    return sp.csr_array(
        (values.ravel(), graph.neighbors_.ravel(), np.arange(0, n * k + 1, k)), (n, n)
    )


def _on_graph(method: str) -> lg.Harmonic | lg.Spreading | lg.PGP | lg.MeasurePropagation:
    name, _, criterion = method.removesuffix(")").partition(" (")
    stopping = {"tol": 1e-6, "max_iter": 1000}
    if name == "MP":
        return lg.MeasurePropagation("precomputed", **stopping)
    kind, own = {
        "GRF": (lg.Harmonic, {"epsilon": 0, "decision": "cmn"}),
        "LS": (lg.Spreading, {"decision": "cmn"}),
        "PGP": (lg.PGP, {}),
    }[name]
    return kind("precomputed", importance=CRITERIA.get(criterion), **own, **stopping)


def error(method: str, X: np.ndarray, W: sp.csr_array, y: np.ndarray, partial: np.ndarray) -> float:
    if method == "1-NN":
        predicted = KNeighborsClassifier(1).fit(X[partial >= 0], y[partial >= 0]).predict(X)
    elif method == "AGR":
        seed = int(np.flatnonzero(partial >= 0).sum())  # new anchors for each split
        model = lg.AnchorGraph(len(y) // 10, decision="argmax", random_state=seed)
        predicted = model.fit(X, partial).transduction_
    else:
        predicted = _on_graph(method).fit(W, partial).transduction_
    return data.error(predicted, y, partial)


def reported(errors: pd.DataFrame, printed: pd.DataFrame) -> str:
    """Prints the whole table. The page gets one kind of importance, and a summary of all four."""
    print(scores.beside(errors, printed), end="\n\n")
    shown = errors[~errors.index.get_level_values(0).str.contains("MM|KLD|Var")]
    gaps = (scores.means(errors) - printed[errors.columns]).abs().filter(regex="GRF|LS|PGP", axis=0)
    return (
        f"{scores.beside(shown, printed)}\n\n"
        f"Of all {gaps.size} entries for GRF, LS and PGP, {(gaps <= 0.7).sum().sum()} are within "
        f"0.7 points of the paper, and the largest difference is {gaps.max().max():.1f}."
    )
