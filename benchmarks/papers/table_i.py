"""Oh and Yang's Table I, on the book's official splits: python -m benchmarks.papers.table_i"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import MinMaxScaler

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.papers.importance_methods import error, one_way_weights, reported
from benchmarks.papers.printed import TABLE_I
from benchmarks.runner import experiment_parser, measured, write_sections

NEIGHBORS = {"TEXT": 10, "g241c": 20, "g241d": 20}


@lru_cache(1)
def problem(name: str) -> tuple:
    X, y = data.book(name)
    graph = lg.KNNGraph(NEIGHBORS.get(name, 5), search="exact").fit(X)
    # The distance is not squared: this is the kernel that the printed table fits.
    values = np.exp(-graph.distances_ / (2 * np.mean(graph.distances_**2)))
    return X, one_way_weights(graph, values), y


def on_split(name: str, split: int) -> dict[str, float]:
    (X, W, y), rows = problem(name), data.book_splits(name, 100)[split]
    dense = X.toarray() if sp.issparse(X) else X
    scaled, partial = MinMaxScaler().fit(dense[rows]).transform(dense), data.keep_labels(y, rows)
    return {
        method: error(method, scaled if method == "1-NN" else X, W, y, partial)
        for method in TABLE_I.index
    }


def table_i(options: Namespace) -> str:
    errors = scores.transposed(
        measured(options, on_split, ["BCI"] if options.quick else TABLE_I, 12)
    )
    return reported(errors, TABLE_I)


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), table_i, page="papers.md")
