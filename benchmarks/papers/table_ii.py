"""Oh and Yang's Table II: python -m benchmarks.papers.table_ii --data FOLDER

The folder holds Deng Cai's YaleB_32x32.mat, Isolet1.mat to Isolet5.mat, COIL20.mat and COIL100.mat.
Columns whose files are missing are marked as not run.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.preprocessing import normalize

import labelgraph as lg
from benchmarks.papers.importance_methods import beside, error, one_way_weights
from benchmarks.papers.printed import TABLE_II
from benchmarks.runner import Cells, experiment_parser, markdown, publish
from labelgraph.model_selection import draw_labels

FILES = {
    "YaleB": ["YaleB_32x32.mat"],
    "Isolet": [f"Isolet{number}.mat" for number in range(1, 6)],
    "COIL20": ["COIL20.mat"],
    "COIL100": ["COIL100.mat"],
}


def problem(path: Path) -> tuple:
    file = loadmat(path)
    X = normalize(file["fea"].astype(float))
    graph = lg.KNNGraph(20 if "Isolet" in path.name else 4, search="exact").fit(X)
    y = np.unique(file["gnd"].ravel(), return_inverse=True)[1]
    return X, one_way_weights(graph, np.exp(-(graph.distances_**2) / 2)), y


def cell(folder: Path, column: str, method: str, n_draws: int) -> float:
    name, size = column.split()
    amount = {"fraction": int(size[:-1]) / 100} if "%" in size else {"per_class": int(size)}
    # Isolet is five graphs, which take turns.
    problems, errors = [problem(folder / file) for file in FILES[name][:n_draws]], []
    for draw in range(n_draws):
        X, W, y = problems[draw % len(problems)]
        errors.append(error(method, X, W, y, draw_labels(y, **amount, random_state=draw)))
    return float(np.mean(errors))


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    options = parser.parse_args()
    at_hand = [
        column
        for column in TABLE_II
        if all((options.data / file).exists() for file in FILES[column.split()[0]])
    ]
    if not at_hand:
        parser.error(f"{options.data} holds none of the data sets")
    columns, n_draws = (at_hand[-1:], 1) if options.quick else (at_hand, 10)
    wanted = [(column, method, n_draws) for column in columns for method in TABLE_II.index]
    found = Cells(options.results, "table_ii").fill(
        partial(cell, options.data), wanted, options.jobs
    )
    ours = pd.Series(found).droplevel(2).unstack(0)
    publish(markdown(beside(ours, TABLE_II)), "papers.md", "table-ii", options.write)


if __name__ == "__main__":
    main()
