"""What learning the graph does to the error, from 100 labels: python -m benchmarks.learning

DATA names the folder that holds cells/starmap_mpfc.npz.
"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, measured, write_sections

TUNED = ("cancer+100", "segment+300", "digits+150", "spambase", "starmap_mpfc", "XOR+8")
OTHERS = ("texture+100", "USPS", "Fashion-MNIST")


def _plain(name: str) -> data.Data:
    if name == "XOR":
        X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
        return X, (X.prod(axis=1) > 0).astype(int)
    if name == "starmap_mpfc":
        counts, types = panel.arrays(f"cells/{name}.npz")
        known = types.astype(str) != "NA"
        return np.log1p(counts[known], dtype=float), np.unique(types[known], return_inverse=True)[1]
    loaders = {"cancer": load_breast_cancer, "digits": load_digits}
    return loaders[name](return_X_y=True) if name in loaders else data.named(name)


@lru_cache(1)
def load(name: str) -> data.Data:
    """A name such as "digits+150" adds 150 shuffled copies of the columns."""
    name, _, count = name.partition("+")
    (X, y), rng = _plain(name), np.random.default_rng(0)
    idle = [rng.permutation(X[:, at % X.shape[1]]) for at in range(int(count or 0))]
    return np.column_stack([X, *idle]), y


def by_graph(name: str, draw: int) -> dict[str, float]:
    X, y = load(name)
    partial, standardized = data.random_labels(y, 100, draw), scale(X)
    ratios = f_classif(X[partial >= 0], y[partial >= 0])[0]
    weights = np.sqrt(np.nan_to_num(ratios, posinf=0).clip(0)).astype(standardized.dtype)
    graphs = {
        "RobustHL": (lg.RobustHL(), X),
        "Raw": (lg.KNNGraph(), X),
        "Standardised": (lg.KNNGraph(), standardized),
        "F weights": (lg.KNNGraph(), standardized * weights),
    }
    return {
        who: data.error(lg.Harmonic(graph).fit(rows, partial).transduction_, y, partial)
        for who, (graph, rows) in graphs.items()
    }


def learning(options: Namespace) -> str:
    return scores.compared(measured(options, by_graph, TUNED + OTHERS))


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), learning)
