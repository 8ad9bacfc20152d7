"""The timed neighbour searches of dense rows. Each runs in a process of its own.

An approximate peer gets the cheapest setting that reaches the recall, from a short list of them.
"""

import functools
import multiprocessing
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.neighbors import NearestNeighbors

import labelgraph as lg
from benchmarks import data, texts
from benchmarks.runner import timed

K = 10
RECALL = 0.97
# The search of labelgraph aims at this, so pynndescent is also timed there.
OUR_RECALL = 0.98
# Recall is measured on this many rows. Peers that answer one query at a time are timed on them too,
# and that time is scaled to all rows.
_QUERIES = 2000
# faiss's fast scan shares each cell among a batch of queries, so it is timed on a larger one.
_BATCH = 10_000
# pynndescent's lists grow from here. On all rows of each table, shorter ones miss the recall.
_SHORTEST_LISTS = {
    ("fashion", RECALL): 12,
    ("WordNet", RECALL): 16,
    ("fashion", OUR_RECALL): 13,
    ("WordNet", OUR_RECALL): 18,
}
_DESCENTS = {"pynndescent": RECALL, f"pynndescent, to {OUR_RECALL}": OUR_RECALL}


def _load(name: str, n: int) -> np.ndarray:
    if name == "WordNet":
        return texts.embeddings(name)[0][:n]
    if name == "fashion":
        return data.fashion_mnist()[0][:n]
    return data.clusters(n, 128, {"overlapping": 32, "noisy": 128}[name])[0]


class _Judge:
    """The exact neighbours of evenly spaced rows."""

    def __init__(self, X: np.ndarray) -> None:
        self.X, self.rows = X, np.linspace(0, len(X) - 1, min(len(X), _QUERIES)).astype(int)
        self.kth = NearestNeighbors(n_neighbors=K + 1).fit(X).kneighbors(X[self.rows])[0][:, -1:]

    def recall(self, found: np.ndarray) -> float:
        """`found` has K other rows for each of `rows`, or -1."""
        distances = np.linalg.norm(self.X[found] - self.X[self.rows, None], axis=2)
        return float(np.mean((distances <= self.kth * (1 + 1e-5)) & (found >= 0)))

    def recall_with_self(self, found: np.ndarray) -> float:
        """The same for K + 1 rows, of which the row itself, or else the last, is dropped."""
        others_first = np.argsort(found == self.rows[:, None], axis=1, kind="stable")
        return self.recall(np.take_along_axis(found, others_first[:, :K], 1))


def _ours(X: np.ndarray, search: str) -> dict:
    seconds, found = timed(lambda: lg.KNNGraph(K, search=search).fit(X).neighbors_)
    judge = _Judge(X)
    return {"seconds": seconds, "note": f"recall {judge.recall(found[judge.rows]):.3f}"}


def descent(X: np.ndarray, name: str, wanted: float) -> tuple[dict, tuple[np.ndarray, ...]]:
    """pynndescent's line of the table, and its neighbours and distances. A row is its own first."""
    from pynndescent import NNDescent

    NNDescent(X[:2000], n_neighbors=K + 1)  # compiles
    judge, shortest = _Judge(X), _SHORTEST_LISTS.get((name, wanted), K + 1)
    for width in range(shortest, 8 * K, 1 + shortest // 20):
        search = functools.partial(NNDescent, X, n_neighbors=width, random_state=0)
        seconds, index = timed(search, 1)
        found = tuple(part[:, : K + 1] for part in index.neighbor_graph)
        recall = judge.recall_with_self(found[0][judge.rows])
        if recall >= wanted:
            break
    if seconds < 20:
        seconds = min(seconds, timed(search, 2)[0])
    return {"seconds": seconds, "note": f"recall {recall:.3f}, lists of {width}"}, found


def _faiss(X: np.ndarray, recipe: str, knob: str, values: range, extra: str = "") -> dict:
    """Build an index, turn one knob up until the recall is reached, and time queries there."""
    import faiss

    judge, index = _Judge(X), faiss.index_factory(X.shape[1], recipe)
    start = time.perf_counter()
    # 40 rows a centre is the least that faiss asks for, and training on all rows takes far longer.
    index.train(X[:: max(1, len(X) // 20_480)])
    index.add(X)
    building = time.perf_counter() - start
    for value in values:
        faiss.ParameterSpace().set_index_parameters(index, f"{knob}={value}{extra}")
        recall = judge.recall_with_self(index.search(X[judge.rows], K + 1)[1])
        if recall >= RECALL:
            break
    queries = X[:: max(1, len(X) // _BATCH)].copy()
    seconds = timed(lambda: index.search(queries, K + 1), 3)[0] * len(X) / len(queries)
    note = (
        f"recall {recall:.3f}, `{recipe}`, {knob} {value}; built in {building:.1f} s; "
        f"{len(queries):,} queries timed, and scaled"
    )
    return {"seconds": building + seconds, "note": note}


def _exact_peer(X: np.ndarray, who: str) -> dict:
    queries = X[:_QUERIES]
    if who == "faiss, flat":
        import faiss

        seconds, _ = timed(lambda: faiss.knn(queries, X, K + 1))
    else:
        seconds, _ = timed(lambda: NearestNeighbors(n_neighbors=K + 1).fit(X).kneighbors(queries))
    note = f"exact; {len(queries):,} queries timed, and scaled"
    return {"seconds": seconds * len(X) / len(queries), "note": note}


def neighbors(name: str, n: int, who: str) -> dict:
    X = _load(name, n)
    if who.startswith("labelgraph"):
        return _ours(X, "exact" if "exact" in who else "auto")
    if wanted := _DESCENTS.get(who):
        return descent(X, name, wanted)[0]
    if who == "faiss, fast scan":
        recipe = f"IVF{min(512, len(X) // 40)},PQ{X.shape[1] // 2}x4fs,RFlat"
        return _faiss(X, recipe, "nprobe", range(8, 513, 4), ",k_factor_rf=3")
    if who == "faiss, HNSW":
        return _faiss(X, "HNSW12,SQ8", "efSearch", range(12, 513, 4))
    return _exact_peer(X, who)


def on_dask(name: str, n: int) -> dict:
    """The approximate search of a file by two workers of one thread each, once they are running."""
    from distributed import Client, LocalCluster

    from labelgraph.cluster import kneighbors_graph

    # This runs in a pool's worker, which may start no process of its own while it is a daemon.
    multiprocessing.current_process().daemon = False
    X = _load(name, n)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, **local) as cluster,
        Client(cluster) as client,
    ):
        np.save(path := Path(folder, "X.npy"), X)
        seconds, found = timed(lambda: kneighbors_graph(path, K, client=client, search="auto"))
    judge = _Judge(X)
    # Copies of a row have further entries, after their K nearest.
    recall = judge.recall(found.indices[found.indptr[judge.rows, None] + np.arange(K)])
    return {"seconds": seconds, "note": f"recall {recall:.3f}"}


def works(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    """The rows of the speed table. A quick run has no embeddings, which take minutes to make."""
    n_images, n_texts, few = (3000, 3000, 1000) if quick else (70_000, 117_659, 20_000)
    embedded = "overlapping" if quick else "WordNet"

    def each(name: str, n: int, *others: str) -> dict[str, tuple]:
        return {who: (1, neighbors, name, n, who) for who in ("labelgraph", *others)}

    def growing(name: str) -> dict[str, tuple]:
        return {f"{n:,} rows": (1, neighbors, name, n, "labelgraph") for n in (few, 10 * few)}

    exact = "labelgraph, exact", "faiss, flat", "scikit-learn"
    return {
        "neighbors": ("Neighbours of Fashion-MNIST", each("fashion", n_images, *_DESCENTS)),
        "exact": (
            "Exact neighbours of Fashion-MNIST",
            {who: (1, neighbors, "fashion", n_images, who) for who in exact},
        ),
        "embeddings": (
            "Neighbours of WordNet's embeddings",
            each(embedded, n_texts, *_DESCENTS),
        ),
        "embeddings-faiss": (
            "WordNet's embeddings, beside faiss",
            each(embedded, n_texts, "faiss, fast scan", "faiss, HNSW"),
        ),
        "dask": (
            "WordNet's embeddings on two cores",
            {
                "two threads": (2, neighbors, embedded, n_texts, "labelgraph"),
                "two Dask workers": (1, on_dask, embedded, n_texts),
            },
        ),
        "clusters-flat": ("Clusters that span 32 of 128 dimensions", growing("overlapping")),
        "clusters-full": ("Clusters that span all 128 dimensions", growing("noisy")),
    }
