"""The search of dense rows: on real tables, as rows grow tenfold, for new rows, and on Dask."""

from pathlib import Path

import numpy as np

import labelgraph as lg
from benchmarks import data, texts
from labelgraph.cluster.search import distances_and_recall

from . import QUICK

FEW = 1000 if QUICK else 20_000
TABLES = {
    "clusters": lambda: data.clusters(FEW, 128, 32),
    "ten times the clusters": lambda: data.clusters(10 * FEW, 128, 32),
}
if not QUICK:
    TABLES |= {"Fashion-MNIST": data.fashion_mnist, "WordNet": lambda: texts.embeddings("WordNet")}


class _OnTables:
    number, repeat, warmup_time, timeout = 1, (1, 5, 20.0), 0, 900

    def setup_cache(self) -> str:
        # Made here and mapped later, since peakmem counts whatever setup does.
        for name, load in TABLES.items():
            np.save(f"{name}.npy", load()[0])
        return str(Path.cwd())


class DenseSearch(_OnTables):
    params, param_names = [list(TABLES)], ["table"]

    def setup(self, folder: str, name: str) -> None:
        self.X, self.builder = np.load(f"{folder}/{name}.npy", mmap_mode="r"), lg.KNNGraph()

    def time_graph(self, *_: object) -> None:
        self.builder.fit(self.X)

    def peakmem_graph(self, *_: object) -> None:
        self.time_graph()

    def track_recall(self, *_: object) -> float:
        return self.builder.fit(self.X).recall_


class ExactSearch:
    number, repeat, warmup_time, timeout = 1, (1, 5, 20.0), 0, 900

    def setup(self) -> None:
        self.X = data.clusters(FEW, 784, 32)[0] if QUICK else data.fashion_mnist()[0][:FEW]

    def time_graph(self) -> None:
        lg.KNNGraph(search="exact").fit(self.X)


class NewRows(_OnTables):
    params, param_names = [list(TABLES)], ["table"]

    def setup(self, folder: str, name: str) -> None:
        X = np.load(f"{folder}/{name}.npy")
        self.new, fitted = X[::10], np.delete(X, slice(None, None, 10), axis=0)
        self.model = lg.Harmonic().fit(fitted, np.arange(len(fitted)) % 2)

    def time_predict(self, *_: object) -> None:
        self.model.predict(self.new)


class DaskSearch(_OnTables):
    params, param_names = [list(TABLES)[-1:]], ["table"]

    def setup(self, folder: str, name: str) -> None:
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        self.client, self.path = Client(n_workers=2, **local), f"{folder}/{name}.npy"

    def teardown(self, *_: object) -> None:
        self.client.close()

    def time_graph(self, *_: object) -> None:
        self.track_recall()

    def track_recall(self, *_: object) -> float:
        return distances_and_recall(self.path, 10, self.client, "euclidean", "auto")[1]
