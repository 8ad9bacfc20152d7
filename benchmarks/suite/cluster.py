"""Labelling a folder of Parquet files, sorted by class, on two workers."""

from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

import labelgraph as lg
from benchmarks import data
from benchmarks.peers.cluster import accuracy, two_workers, write_files
from benchmarks.runner import peak_gigabytes

from . import QUICK

ROWS = 5000 if QUICK else 1_000_000


class LabelFolder:
    number, repeat, warmup_time, timeout = 1, (1, 3, 60.0), 0, 600

    def setup_cache(self) -> str:
        X, y = data.clusters(ROWS)
        (folder := Path("folder").resolve()).mkdir()
        write_files(folder, X, y, data.random_labels(y, 100, 0))
        return str(folder)

    def setup(self, _: str) -> None:
        self.client, self.output = Client(two_workers()), TemporaryDirectory()

    def teardown(self, _: str) -> None:
        self.client.shutdown()
        self.output.cleanup()

    def time_label(self, folder: str) -> None:
        settings = {"id": "id", "max_rows": ROWS // 10, "client": self.client}
        lg.cluster.label(lg.Harmonic(), folder, "label", self.output.name, **settings)

    def track_accuracy(self, folder: str) -> float:
        self.time_label(folder)
        return accuracy(Path(self.output.name), data.clusters(ROWS)[1])

    def track_worker_gigabytes(self, folder: str) -> float:
        self.time_label(folder)
        return max(self.client.run(peak_gigabytes).values())
