"""Oh and Yang's Table II: python -m benchmarks.papers.table_ii

The folder table2/ in DATA holds Deng Cai's YaleB_32x32.mat, Isolet1.mat to Isolet5.mat and
COIL20.mat. If it holds COIL100.mat, that is run too.
"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
from scipy.io import loadmat
from sklearn.preprocessing import normalize

import labelgraph as lg
from benchmarks import panel, scores
from benchmarks.papers.importance_methods import error, one_way_weights, reported
from benchmarks.papers.printed import TABLE_II
from benchmarks.runner import experiment_parser, measured, write_sections
from labelgraph.model_selection import draw_labels

FILES = {
    "YaleB": ["YaleB_32x32.mat"],
    "Isolet": [f"Isolet{number}.mat" for number in range(1, 6)],
    "COIL20": ["COIL20.mat"],
    "COIL100": ["COIL100.mat"],
}


@lru_cache(5)
def problem(name: str) -> tuple:
    file = loadmat(panel.data_file(f"table2/{name}"))
    X = normalize(file["fea"].astype(float))
    graph = lg.KNNGraph(20 if "Isolet" in name else 4, search="exact").fit(X)
    y = np.unique(file["gnd"].ravel(), return_inverse=True)[1]
    return X, one_way_weights(graph, np.exp(-(graph.distances_**2) / 2)), y


def on_draw(column: str, draw: int) -> dict[str, float]:
    name, size = column.split()
    amount = {"fraction": int(size[:-1]) / 100} if "%" in size else {"per_class": int(size)}
    # Isolet is five graphs, which take turns.
    X, W, y = problem(FILES[name][draw % len(FILES[name])])
    partial = draw_labels(y, **amount, random_state=draw)
    return {method: error(method, X, W, y, partial) for method in TABLE_II.index}


def table_ii(options: Namespace) -> str:
    with_coil100 = panel.data_file("table2/COIL100.mat").exists()
    columns = [column for column in TABLE_II if with_coil100 or "COIL100" not in column]
    errors = scores.transposed(measured(options, on_draw, columns, 10))
    return reported(errors, TABLE_II)


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), table_ii, page="papers.md")
