"""Each stage, over a growing number of rows of 48 features."""

from pathlib import Path

import numpy as np
import scipy.sparse as sp

import labelgraph as lg
from benchmarks import data
from benchmarks.peers import fits, jobs, solvers
from labelgraph.model_selection import draw_labels

from . import QUICK

SIZES = [3000] if QUICK else [10_000, 100_000, 1_000_000]


class Stages:
    params, param_names = [SIZES], ["rows"]
    number, repeat, warmup_time = 1, (1, 5, 20.0), 0

    def setup_cache(self) -> str:
        # Made here and mapped later, since peakmem counts whatever setup does.
        for n in SIZES:
            X, y = data.clusters(n)
            np.save(f"X{n}.npy", X)
            np.save(f"y{n}.npy", draw_labels(y, per_class=10))
            sp.save_npz(f"W{n}.npz", lg.KNNGraph().fit(X).weights_, compressed=False)
        return str(Path.cwd())

    def setup(self, folder: str, n: int) -> None:
        self.X = np.load(f"{folder}/X{n}.npy", mmap_mode="r")
        self.y, self.W = np.load(f"{folder}/y{n}.npy"), sp.load_npz(f"{folder}/W{n}.npz")
        self.builder, self.model = lg.KNNGraph(), lg.Harmonic("precomputed")
        self.learner, self.objective = lg.RobustHL(), lg.robust_objective

    def time_graph(self, *_: object) -> None:
        self.builder.fit(self.X)

    def peakmem_graph(self, *_: object) -> None:
        self.time_graph()

    def track_recall(self, *_: object) -> float:
        return self.builder.fit(self.X).recall_

    def time_solve(self, *_: object) -> None:
        self.model.fit(self.W, self.y)

    def peakmem_solve(self, *_: object) -> None:
        self.time_solve()

    def track_solver_steps(self, *_: object) -> int:
        return self.model.fit(self.W, self.y).n_iter_

    def time_fit_and_leave_one_out(self, *_: object) -> None:
        self.model.fit(self.W, self.y).leave_one_out()

    def peakmem_fit_and_leave_one_out(self, *_: object) -> None:
        self.time_fit_and_leave_one_out()

    def time_objective(self, *_: object) -> None:
        self.objective(self.X, self.y, 0.5, self.W)

    def peakmem_objective(self, *_: object) -> None:
        self.time_objective()

    def time_learned_graph(self, *_: object) -> None:
        self.learner.fit(self.X, self.y)

    def peakmem_learned_graph(self, *_: object) -> None:
        self.time_learned_graph()


class FashionGraph:
    """The solver's works of the speed table, on the graph of Fashion-MNIST with 100 labels."""

    n_rows = 1000 if QUICK else 70_000
    number, repeat, warmup_time = 1, (1, 5, 20.0), 0

    def setup_cache(self) -> str:
        jobs.prepare(Path.cwd(), "fashion", self.n_rows)
        return str(Path.cwd())

    def setup(self, folder: str) -> None:
        self.X = data.fashion_mnist()[0][: self.n_rows]
        self.W, self.y = sp.load_npz(f"{folder}/fashion.npz"), np.load(f"{folder}/fashion.npy")
        self.model, self.learning = (
            solvers.harmonic(),
            jobs.learning_problem(self.X, self.y, self.W),
        )

    def time_solve(self, _: str) -> None:
        self.model.fit(self.W, self.y)

    def time_fit_and_leave_one_out(self, _: str) -> None:
        self.model.fit(self.W, self.y).leave_one_out()

    def time_objective(self, _: str) -> None:
        jobs.exact_gradient(self.X, self.y, self.W)

    def time_learning_pass(self, _: str) -> None:
        jobs.gradients_in_a_pass(*self.learning)


class MappedRows:
    """`Harmonic` on the first rows of Fashion-10M, from a memory map.

    Past two million rows the graph and the solver trade time for memory, as they do at ten million.
    """

    transforms = 1 if QUICK else 30
    params, param_names = [[3000] if QUICK else [1_000_000, 2_100_000]], ["rows"]
    number, repeat, warmup_time = 1, 1, 0

    def setup_cache(self) -> None:
        fits.write_fashion_10m(self.transforms)

    def setup(self, n: int) -> None:
        self.X, _, self.y = fits.mapped(self.transforms, n)

    def time_fit(self, n: int) -> None:
        lg.Harmonic().fit(self.X, self.y)

    def track_bytes_a_row(self, n: int) -> float:
        return fits.mapped_rows(self.transforms, n, "Harmonic")["bytes a row"]


class MappedClusters:
    """The same on rows of 48 features, whose graph has fewer edges."""

    params, param_names = MappedRows.params, ["rows"]
    number, repeat, warmup_time = 1, 1, 0
    n_written = max(params[0])

    def setup_cache(self) -> None:
        fits.write_clusters(self.n_written)

    def time_fit(self, n: int) -> None:
        fits.mapped_clusters(self.n_written, n)

    def track_bytes_a_row(self, n: int) -> float:
        return fits.mapped_clusters(self.n_written, n)["bytes a row"]
