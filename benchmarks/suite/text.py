"""The sparse search on short and long documents, and reading a CSV file."""

from pathlib import Path

import labelgraph as lg
from benchmarks import written
from labelgraph.io.datasets import read_for_fit
from labelgraph.io.files import Dialect
from labelgraph.io.roles import Roles
from labelgraph.tables.fitting import learn_features

from . import QUICK

# The number of documents, for each number of words.
DOCUMENTS = {12: 9000, 300: 500} if QUICK else {12: 100_000, 300: 20_000}


class SparseSearch:
    params, param_names = [list(DOCUMENTS), ["auto", "exact"]], ["words", "search"]
    number, repeat, warmup_time, timeout = 1, (1, 5, 20.0), 0, 300

    def setup(self, n_words: int, search: str) -> None:
        self.X = written.documents(DOCUMENTS[n_words], n_words)
        self.builder = lg.KNNGraph(metric="cosine", search=search)

    def time_graph(self, *_: object) -> None:
        self.builder.fit(self.X)

    def track_recall(self, *_: object) -> float:
        return self.builder.fit(self.X).recall_


class ReadCsv:
    params, param_names = [[100, 5000]], ["columns"]
    number, repeat, warmup_time, timeout = 1, (1, 5, 20.0), 0, 300

    def setup_cache(self) -> str:
        for n_columns in self.params[0]:
            written.write_table(Path(f"{n_columns}.csv"), 2 if QUICK else 200, n_columns)
        return str(Path.cwd())

    def time_read(self, folder: str, n_columns: int) -> None:
        path = Path(folder, f"{n_columns}.csv")
        learn_features(read_for_fit(path, Dialect(), Roles("label", ["id"]), None, print).X)

    def peakmem_read(self, folder: str, n_columns: int) -> None:
        self.time_read(folder, n_columns)
