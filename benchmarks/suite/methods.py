"""Every method, from rows to labels, on Fashion-MNIST with 10 labels a class."""

from pathlib import Path

import numpy as np

import labelgraph as lg
from benchmarks import data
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
