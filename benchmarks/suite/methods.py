"""Whole fits: every method on Fashion-MNIST with 10 labels a class, and the dear cases."""

from pathlib import Path

import numpy as np

import labelgraph as lg
from benchmarks import data
from benchmarks.peers import choice, fits
from labelgraph.model_selection import draw_labels

from . import QUICK

# The second paper's stopping rule; GRF with importance does not settle within it on this graph.
IMPORTANCE = {
    "importance": "ambiguity",
    "importance_threshold": None,
    "tol": 1e-6,
    "max_iter": 1000,
}
PLAIN = ("Harmonic", "Spreading", "PGP", "MeasurePropagation", "AnchorGraph", "Poisson", "Matern")
MODELS = {
    **{name: getattr(lg, name)() for name in (*PLAIN, "GraphClassifier")},
    **{f"{name} with importance": getattr(lg, name)(**IMPORTANCE) for name in PLAIN[:3]},
    **{
        name: lg.Harmonic(getattr(lg, name)())
        for name in ("RobustHL", "LOOHL", "MinEnt", "BandwidthCV")
    },
}


class Methods:
    params, param_names = [list(MODELS)], ["method"]
    number, repeat, warmup_time = 1, (1, 3, 20.0), 0

    def setup_cache(self) -> str:
        X, y = (part[: 280 if QUICK else None] for part in data.fashion_mnist())
        np.savez("fashion.npz", X=X, y=draw_labels(y, per_class=10))
        return str(Path("fashion.npz").resolve())

    def setup(self, path: str, method: str) -> None:
        self.X, self.y = np.load(path).values()

    def time_fit(self, path: str, method: str) -> None:
        MODELS[method].fit(self.X, self.y)

    def peakmem_fit(self, path: str, method: str) -> None:
        self.time_fit(path, method)


class LearningOnAllRows:
    number, repeat, warmup_time = 1, 1, 0

    def setup(self) -> None:
        self.X, _, self.y = fits.few_labels("Fashion-MNIST", 280 if QUICK else None)

    def time_fit(self) -> None:
        lg.RobustHL(max_unlabeled=None).fit(self.X, self.y)


class Embeddings:
    """`GraphClassifier` from 5 labels a class."""

    params, param_names = [["clinc150", "banking77"]], ["texts"]
    number, repeat, warmup_time = 1, (1, 3, 20.0), 0

    def setup(self, name: str) -> None:
        try:
            self.X, self.truth, self.y = fits.few_labels(name, 1000 if QUICK else None)
        except FileNotFoundError as error:
            # This is how asv is told to skip a benchmark.
            raise NotImplementedError(error) from error

    def time_fit(self, name: str) -> None:
        lg.GraphClassifier().fit(self.X, self.y)

    def track_error(self, name: str) -> float:
        predicted = lg.GraphClassifier().fit(self.X, self.y).transduction_
        return data.error(predicted, self.truth, self.y)


class Choice:
    """A fit, and the median update: with one new label for `Harmonic`, and twenty otherwise."""

    params = (["Harmonic", "GraphClassifier"], choice.CASES)
    param_names, timeout = ["method", "case"], 1200
    number, repeat, warmup_time = 1, (1, 3, 20.0), 0

    def setup(self, method: str, case: tuple) -> None:
        if QUICK and case != choice.CASES[0]:
            # Embedding WordNet takes minutes.
            raise NotImplementedError
        self.X, self.truth, self.y = choice.problem(*case, 500 if QUICK else None)

    def time_fit(self, method: str, case: tuple) -> None:
        MODELS[method].fit(self.X, self.y)

    def track_update(self, method: str, case: tuple) -> float:
        model = getattr(lg, method)().fit(self.X, self.y)
        return choice.rounds(model, self.truth, self.y, 1 if method == "Harmonic" else 20)

    track_update.unit = "seconds"


class ManyRows:
    """The first rows of Fashion-10M, mapped."""

    params = (["Harmonic", "GraphClassifier"], [1000] if QUICK else [100_000, 1_000_000])
    param_names, timeout = ["method", "rows"], 1200
    number, repeat, warmup_time = 1, 1, 0

    def setup(self, method: str, n_rows: int) -> None:
        self.X, y = (part[:n_rows] for part in data.fashion_10m(1 if QUICK else 15))
        self.y = data.random_labels(y, 100, 0)

    def time_fit(self, method: str, n_rows: int) -> None:
        MODELS[method].fit(self.X, self.y)

    def peakmem_fit(self, method: str, n_rows: int) -> None:
        self.time_fit(method, n_rows)


class ManyClasses:
    """1,000 classes, 10,000 rows and 3,000 labels."""

    params, param_names = [["Harmonic", "GraphClassifier"]], ["method"]
    number, repeat, warmup_time = 1, (1, 3, 20.0), 0

    def setup(self, method: str) -> None:
        self.X, y = data.many_classes(10 if QUICK else 1000)
        self.y = draw_labels(y, per_class=3)

    def time_fit(self, method: str) -> None:
        MODELS[method].fit(self.X, self.y)

    def peakmem_fit(self, method: str) -> None:
        self.time_fit(method)
