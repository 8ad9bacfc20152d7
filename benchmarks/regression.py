"""GraphRegressor beside ridge and a forest: python -m benchmarks.regression FOLDER [--write]

FOLDER holds california_housing.csv and mpg.csv, with the column `target`, and scene.npz and
yeast.npz, with the features `X` and the tags `Y`.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks.runner import Cells, experiment_parser, markdown, publish

N_KNOWN, N_DRAWS = 100, 5
TAGS = ("scene", "yeast")
TABLES = ("diabetes", "mpg", "california_housing", "friedman1", "noisy line")


def load(folder: str, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name in TAGS:
        with np.load(Path(folder, f"{name}.npz")) as arrays:
            X, y = arrays["X"], arrays["Y"]
    elif name == "diabetes":
        X, y = datasets.load_diabetes(return_X_y=True)
    elif name == "friedman1":
        X, y = datasets.make_friedman1(2000, noise=1, random_state=0)
    elif name == "noisy line":
        # Ridge is the true model here, so whatever else is in the blend can only do harm.
        X, y = datasets.make_regression(2000, 30, n_informative=30, noise=300, random_state=0)
    else:
        X = pd.read_csv(Path(folder, f"{name}.csv"))
        y = X.pop("target")
    return pd.DataFrame(X), np.asarray(y, float)


def cell(folder: str, name: str, draw: int) -> dict[str, float]:
    X, y = load(folder, name)
    known = np.zeros(len(y), bool)
    known[np.random.default_rng(draw).choice(len(y), N_KNOWN, replace=False)] = True
    partial = y.copy()
    partial[~known] = np.nan
    model = lg.GraphRegressor().fit(X, partial)

    def measure(truth: np.ndarray, predicted: np.ndarray) -> float:
        if name in TAGS:
            present = truth.any(axis=0)
            return 100 * average_precision_score(truth[:, present], predicted[:, present])
        return root_mean_squared_error(truth, predicted)

    numbers = pd.get_dummies(X, dtype=float)
    rows = scale(numbers.fillna(numbers.median()).to_numpy(float))
    peers = {
        "Ridge": RidgeCV(np.logspace(-3, 5, 17)),
        "Forest": RandomForestRegressor(300, random_state=0),
    }
    predictions = {
        who: peer.fit(rows[known], y[known]).predict(rows[~known]) for who, peer in peers.items()
    }
    predictions["GraphRegressor"] = model.transduction_[~known]
    on_graph = model.candidates_.query("n_neighbors > 0")["weight"].sum()
    return {who: measure(y[~known], predicted) for who, predicted in predictions.items()} | {
        "Its held-out estimate": measure(y[known], model.held_out_[known]),
        "Weight of the graph": on_graph,
    }


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("folder", help="holds the data")
    options = parser.parse_args()
    wanted = list(product([options.folder], TABLES + TAGS, range(1 if options.quick else N_DRAWS)))
    found = pd.DataFrame(Cells(options.results, "regression").fill(cell, wanted, options.jobs)).T
    means = found.groupby(level=1, sort=False).mean()
    table = means.map(lambda value: f"{value:,.0f}" if value > 1000 else f"{value:.3g}")
    table["Weight of the graph"] = means["Weight of the graph"].map("{:.0%}".format)
    ratio = means["GraphRegressor"] / means[["Ridge", "Forest"]].min(axis=1)
    gain = means["GraphRegressor"] - means[["Ridge", "Forest"]].max(axis=1)
    against = [
        f"{gain[one]:+.1f} points" if one in TAGS else f"{ratio[one]:.3f}×" for one in ratio.index
    ]
    table.insert(3, "Against the better peer", against)
    publish(markdown(table), "regression.md", "regression", options.write)


if __name__ == "__main__":
    main()
