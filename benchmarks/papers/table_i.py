"""Oh and Yang's Table I, on the book's official splits: python -m benchmarks.papers.table_i"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import MinMaxScaler

import labelgraph as lg
from benchmarks import data
from benchmarks.papers.importance_methods import beside, error, one_way_weights
from benchmarks.papers.printed import TABLE_I
from benchmarks.runner import Cells, experiment_parser, markdown, publish

NEIGHBORS = {"TEXT": 10, "g241c": 20, "g241d": 20}


def problem(name: str) -> tuple:
    X, y = data.book(name)
    graph = lg.KNNGraph(NEIGHBORS.get(name, 5), search="exact").fit(X)
    # The distance is not squared: this is the kernel that the printed table fits.
    values = np.exp(-graph.distances_ / (2 * np.mean(graph.distances_**2)))
    return X, one_way_weights(graph, values), y


def cell(name: str, method: str, n_splits: int) -> float:
    X, W, y = problem(name)
    errors = []
    for rows in data.book_splits(name, 100)[:n_splits]:
        features = X
        if method == "1-NN":
            dense = X.toarray() if sp.issparse(X) else X
            features = MinMaxScaler().fit(dense[rows]).transform(dense)
        errors.append(error(method, features, W, y, data.keep_labels(y, rows)))
    return float(np.mean(errors))


def main() -> None:
    options = experiment_parser(__doc__).parse_args()
    printed = TABLE_I[["BCI"]] if options.quick else TABLE_I
    wanted = [
        (name, method, 2 if options.quick else 12) for name in printed for method in printed.index
    ]
    found = Cells(options.results, "table_i").fill(cell, wanted, options.jobs)
    ours = pd.Series(found).droplevel(2).unstack(0).reindex_like(printed)
    gaps = (ours - printed).abs()
    main_gaps = gaps.drop(["1-NN", "MP", "AGR"])
    verdict = (
        f"{(main_gaps <= 0.007).sum().sum()} of the {main_gaps.size} GRF, LS and PGP cells are "
        f"within 0.007 of the paper. The MP row is within {gaps.loc['MP'].max():.4f}"
        f", and the AGR row within {gaps.loc['AGR'].mean():.4f} on average."
    )
    publish(
        f"{markdown(beside(ours, printed))}\n\n{verdict}", "papers.md", "table-i", options.write
    )


if __name__ == "__main__":
    main()
