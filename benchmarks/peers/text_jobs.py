"""The timed jobs on text: neighbours of TF-IDF rows, and reading a CSV file."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.sparse as sp

import labelgraph as lg
from benchmarks import texts, written
from benchmarks.runner import timed
from labelgraph.io.datasets import read_for_fit
from labelgraph.io.files import Dialect
from labelgraph.io.roles import Roles
from labelgraph.tables.fitting import learn_features

K = 10
# Recall is measured on this many rows.
_CHECKED = 2000
# The peer is timed on this many queries, and the time is scaled to all rows.
_QUERIES = 8000


def _rows(corpus: str, n: int) -> sp.csr_array:
    X = texts.tfidf(corpus)[0][:n] if corpus == "WordNet" else written.documents(n, 300)
    X.sort_indices()
    return X


def _spread(n: int, count: int) -> np.ndarray:
    return np.linspace(0, n - 1, min(n, count)).astype(int)


def _recall(X: sp.csr_array, found: np.ndarray) -> float:
    """Against scipy's product of the unit rows. A tie with the last true neighbour counts."""
    hits, columns = [], sp.csr_array(X.T, dtype=float)
    for rows in np.array_split(_spread(X.shape[0], _CHECKED), 20):
        cosines = (X[rows] @ columns).toarray()
        cosines[np.arange(len(rows)), rows] = -1
        kth = np.partition(cosines, -K, axis=1)[:, [-K]]
        hits.append(np.take_along_axis(cosines, found[rows], axis=1) >= kth - 1e-6)
    return float(np.vstack(hits).mean())


def neighbors(corpus: str, n: int, who: str) -> dict:
    X = _rows(corpus, n)
    if who == "sparse_dot_topn":
        from sparse_dot_topn import sp_matmul_topn

        queries, columns = sp.csr_matrix(X[_spread(X.shape[0], _QUERIES)]), sp.csr_matrix(X.T)
        seconds, _ = timed(lambda: sp_matmul_topn(queries, columns, K + 1), 2)
        note = f"exact; {queries.shape[0]:,} queries timed, and scaled"
        return {"seconds": seconds * X.shape[0] / queries.shape[0], "note": note}
    graph = lg.KNNGraph(K, metric="cosine", search="exact" if "exact" in who else "auto")
    seconds, found = timed(lambda: graph.fit(X).neighbors_, 2)
    return {"seconds": seconds, "note": f"recall {_recall(X, found):.3f}"}


def read_csv(megabytes: float, who: str) -> dict:
    with TemporaryDirectory() as folder:
        written.write_table(path := Path(folder, "table.csv"), megabytes)
        if who == "pandas.read_csv":
            return {"seconds": timed(lambda: pd.read_csv(path), 3)[0], "note": "to a frame"}
        dialect, roles = Dialect("," if "--sep" in who else None), Roles("label", ["id"])
        given = path, dialect, roles, None, print
        seconds, _ = timed(lambda: learn_features(read_for_fit(*given).X), 3)
        return {"seconds": seconds, "note": "to checked features"}


def works(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    """These jobs' part of `speed.works`."""
    n_short, n_long, megabytes = (9000, 1000, 2) if quick else (117_659, 20_000, 200)
    searches = ("labelgraph", "labelgraph, exact", "sparse_dot_topn")
    readers = ("labelgraph", "labelgraph, with --sep", "pandas.read_csv")
    return {
        "tfidf": (
            "Neighbours of WordNet's TF-IDF",
            {who: (1, neighbors, "WordNet", n_short, who) for who in searches},
        ),
        "documents": (
            f"Neighbours of {n_long:,} made-up documents of 300 words",
            {who: (1, neighbors, "made up", n_long, who) for who in searches},
        ),
        "csv": (
            f"A CSV of {megabytes} MB",
            {who: (1, read_csv, megabytes, who) for who in readers},
        ),
    }
