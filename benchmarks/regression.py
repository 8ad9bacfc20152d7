"""GraphRegressor beside the usual regressors: python -m benchmarks.regression

The folder targets/ in DATA holds california_housing.csv and mpg.csv, with the column `target`, and
scene.npz and yeast.npz, with the features `X` and the tags `Y`.
"""

from argparse import Namespace

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVR

import labelgraph as lg
from benchmarks import panel, scores
from benchmarks.runner import experiment_parser, measured, write_sections

N_KNOWN = 100
BEST = "Best peer"
TAGS = ("scene", "yeast")
TABLES = ("diabetes", "mpg", "california_housing", "friedman1", "noisy line")


def load(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name in TAGS:
        with np.load(panel.data_file(f"targets/{name}.npz")) as arrays:
            X, y = arrays["X"], arrays["Y"]
    elif name == "diabetes":
        X, y = datasets.load_diabetes(return_X_y=True)
    elif name == "friedman1":
        X, y = datasets.make_friedman1(2000, noise=1, random_state=0)
    elif name == "noisy line":
        # Ridge is the true model here, so whatever else is in the blend can only do harm.
        X, y = datasets.make_regression(2000, 30, n_informative=30, noise=300, random_state=0)
    else:
        X = pd.read_csv(panel.data_file(f"targets/{name}.csv"))
        y = X.pop("target")
    return pd.DataFrame(X), np.asarray(y, float)


def errors(name: str, draw: int) -> dict[str, float]:
    X, y = load(name)
    known = np.zeros(len(y), bool)
    known[np.random.default_rng(draw).choice(len(y), N_KNOWN, replace=False)] = True
    partial = y.copy()
    partial[~known] = np.nan
    model = lg.GraphRegressor().fit(X, partial)

    def measure(truth: np.ndarray, predicted: np.ndarray) -> float:
        if name in TAGS:
            present = truth.any(axis=0)
            return 1 - average_precision_score(truth[:, present], predicted[:, present])
        return root_mean_squared_error(truth, predicted) / y.std()

    numbers = pd.get_dummies(X, dtype=float)
    rows = scale(numbers.fillna(numbers.median()).to_numpy(float))
    tuned = GridSearchCV(SVR(), {"C": [0.3, 1, 3, 10]}, scoring="neg_mean_squared_error")
    svm = TransformedTargetRegressor(tuned, transformer=StandardScaler())
    peers = {
        "ridge": RidgeCV(np.logspace(-3, 5, 17)),
        "forest": RandomForestRegressor(300, random_state=0),
        "extra trees": ExtraTreesRegressor(300, random_state=0),
        "SVM": MultiOutputRegressor(svm) if name in TAGS else svm,
    }
    predictions = {"GraphRegressor": model.transduction_[~known]} | {
        who: peer.fit(rows[known], y[known]).predict(rows[~known]) for who, peer in peers.items()
    }
    on_graph = model.candidates_.query("n_neighbors > 0")["weight"].sum()
    return {who: measure(y[~known], predicted) for who, predicted in predictions.items()} | {
        "Its own estimate": measure(y[known], model.held_out_[known]),
        "Weight of the graph": on_graph,
    }


def regression(options: Namespace) -> str:
    draws = measured(options, errors, TABLES + TAGS)
    notes = scores.spreads(draws.iloc[:, -2:], 0)
    best, names = scores.best_of(draws.iloc[:, 1:-2])
    shown = draws[["GraphRegressor"]].assign(**{BEST: best})
    return scores.compared(shown, [BEST], notes=notes, names={BEST: names})


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), regression)
