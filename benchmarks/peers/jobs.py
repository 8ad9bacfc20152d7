"""Each timed job of the speed comparison. It runs in a process of its own, and loads its input."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.semi_supervised import LabelSpreading

import labelgraph as lg
from benchmarks import data
from benchmarks.peers import searches, solvers
from benchmarks.runner import peak_gigabytes, timed
from labelgraph.graph.edges import Edges
from labelgraph.graph.space import Space
from labelgraph.labels.classes import read_labels
from labelgraph.learning.optimizer import MetricOptimizer
from labelgraph.learning.robust import default_optimizer
from labelgraph.linalg import hierarchy
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import Walk
from labelgraph.model_selection import draw_labels

K = 10
SPREADING, SOLVE = "pynndescent + LabelSpreading", "pynndescent + scipy cg"


def _load(name: str, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if name == "fashion":
        X, y = (part[:n] for part in data.fashion_mnist())
    else:
        X, y = getattr(data, name)(n)
    return X, y, draw_labels(y, per_class=10, random_state=0)


def prepare(folder: Path, name: str, n: int) -> None:
    """Keep the graph that every solver is given."""
    X, _, partial = _load(name, n)
    sp.save_npz(folder / f"{name}.npz", lg.KNNGraph(K).fit(X).weights_, compressed=False)
    np.save(folder / f"{name}.npy", partial)


def _graph(folder: Path, name: str) -> tuple[sp.csr_array, np.ndarray]:
    return sp.load_npz(folder / f"{name}.npz"), np.load(folder / f"{name}.npy")


def solve(folder: Path, name: str, who: str) -> dict:
    return solvers.solve(*_graph(folder, name), who)


def _on_lists(ids: np.ndarray, distances: np.ndarray, y: np.ndarray, who: str) -> np.ndarray:
    """The classes, from each row's nearest rows, of which it is the first."""
    n, width = ids.shape
    weights = np.exp(-4 * (distances / distances[:, -1:].clip(1e-30)) ** 2, dtype=float)
    W = sp.csr_array((weights.ravel(), ids.ravel(), np.arange(0, ids.size + 1, width)), (n, n))
    W = (W + W.T - 2 * sp.diags_array(W.diagonal())) / 2
    if who == SPREADING:
        peer = LabelSpreading(lambda *_: sp.csr_matrix(W), alpha=0.9, max_iter=1000)
        return peer.fit(np.zeros((n, 1)), y).transduction_
    return solvers.SOLVERS["scipy cg, reordered"](W, y, solvers.TOLERANCE, y.max() + 1).argmax(1)


def rows_to_labels(name: str, n: int, who: str) -> dict:
    X, y, partial = _load(name, n)
    if who == "GraphLearning":
        import graphlearning as gl

        rows, model = np.flatnonzero(partial >= 0), gl.ssl.laplace
        seconds, _ = timed(lambda: model(gl.weightmatrix.knn(X, K)).fit_predict(rows, y[rows]))
        return {"seconds": seconds, "note": "Laplace learning"}
    if who in (SPREADING, SOLVE):
        line, found = searches.descent(X, name, searches.OUR_RECALL)
        seconds, _ = timed(lambda: _on_lists(*found, partial, who))
        return line | {"seconds": line["seconds"] + seconds}
    seconds, ours = timed(lambda: getattr(lg, who)().fit(X, partial))
    note = f"recall {ours.graph_.recall_:.3f}, {peak_gigabytes():.1f} GB"
    return {"seconds": seconds, "note": note}


def graphlearning_fits(folder: Path, count: int) -> dict:
    import graphlearning as gl

    W, y = _graph(folder, "fashion")
    model, rows = gl.ssl.laplace(sp.csr_matrix(W)), np.flatnonzero(y >= 0)
    seconds, _ = timed(lambda: model.fit(rows[1:], y[rows[1:]]))
    return {"seconds": count * seconds, "note": f"{count} × the time of one fit, default tolerance"}


def fit_and_folds(folder: Path) -> dict:
    W, y = _graph(folder, "fashion")
    model = solvers.harmonic()
    seconds, result = timed(lambda: model.fit(W, y).leave_one_out())
    return {"seconds": seconds, "note": "exact" if result.exact else "in batches"}


def exact_gradient(X: np.ndarray, y: np.ndarray, W: sp.csr_array) -> np.ndarray:
    return lg.robust_objective(X, y, 1000.0, W, epsilon=0, tol=solvers.TOLERANCE)[1]


def objective(folder: Path, n: int) -> dict:
    (X, _, y), W = _load("fashion", n), _graph(folder, "fashion")[0]
    seconds, _ = timed(lambda: exact_gradient(X, y, W))
    return {"seconds": seconds, "note": "exact"}


def learning_problem(
    X: np.ndarray, y: np.ndarray, W: sp.csr_array
) -> tuple[MetricOptimizer, Edges]:
    """What `RobustHL` minimises, and the edges of W."""
    pairs = W.tocoo()
    edges = Edges.of_pairs(len(y), pairs.row, pairs.col, pairs.data)[0]
    return default_optimizer(Space.of(X), read_labels(y, len(y), -1), 0), edges


def gradients_in_a_pass(problem: MetricOptimizer, edges: Edges) -> int:
    """Make the learner's first pass, and count the gradients that it takes."""
    count = 0

    def counted(*arguments: Any) -> tuple:
        nonlocal count
        count += 1
        return problem.objective(*arguments)

    counting = replace(problem, objective=counted, history=[])
    counting.minimize(1, lg.RobustHL().max_iter, first_edges=lambda: edges)
    return count


def learner_gradient(folder: Path, n: int) -> dict:
    """The gradient as the learner takes it: in batches, with rough solves that start warm."""
    X, _, y = _load("fashion", n)
    problem, edges = learning_problem(X, y, _graph(folder, "fashion")[0])
    seconds, count = timed(lambda: gradients_in_a_pass(problem, edges))
    start = problem.start()
    rough = problem.on(edges)(start)[1]
    exact = replace(problem, solver=Solver(tol=solvers.TOLERANCE))(start, edges)[1]
    note = (
        f"approximate; the mean of a pass of {count}; the first is {_angle(rough, exact):.1f}° "
        f"from the exact gradient, and {_angle(rough[:-1], exact[:-1]):.0f}° in its bandwidths"
    )
    return {"seconds": seconds / count, "note": note}


def _angle(one: np.ndarray, other: np.ndarray) -> float:
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    return float(np.degrees(np.arccos(min(1, cosine))))


def many_folds(folder: Path, n: int, n_labels: int, n_refits: int) -> dict:
    W, y = _graph(folder, "fashion")[0], _load("fashion", n)[1]
    partial = draw_labels(y, per_class=n_labels // 10, random_state=0)
    seconds, result = timed(solvers.harmonic().fit(W, partial).leave_one_out)
    note = "exact" if result.exact else "in batches"
    if n_refits:
        same = 0
        for t in np.random.default_rng(0).choice(n_labels, n_refits, replace=False):
            row = result.indices[t]
            refit = solvers.harmonic().fit(W, np.where(np.arange(n) == row, -1, partial))
            same += refit.transduction_[row] == result.predictions[t]
        note += f"; {same} of {n_refits} folds predict as a refit does"
    return {"seconds": seconds, "note": note}


def sweeps(folder: Path, criterion: str | None) -> dict:
    """Seconds per sweep of LS, as the difference between a long run and a short one."""
    import warnings

    W, y = _graph(folder, "fashion")
    model = lg.Spreading(
        "precomputed", importance=criterion, importance_threshold=None, solver="neumann", tol=1e-99
    )
    with warnings.catch_warnings(action="ignore"):
        short, long = (
            timed(lambda count=count: model.set_params(max_iter=count).fit(W, y))[0]
            for count in (20, 170)
        )
    return {"seconds": (long - short) / 150, "note": ""}


def bandwidth(folder: Path) -> dict:
    """The float64 product's least traffic over its time, against copying a large array."""
    W, _ = _graph(folder, "cube")
    order = hierarchy.local_order(Walk.from_weights(W), np.ones(W.shape[0], bool))
    matrix, x = Walk.from_weights(W[order][:, order]).kernel(), np.ones((len(order), 10))
    seconds, _ = timed(lambda: matrix.multiply(x), 5)
    moved = (12 * W.nnz + 8 * len(order) + 2 * x.nbytes) / seconds / 1e9
    source, target = np.ones(2**25), np.ones(2**25)
    copied = 2 * source.nbytes / timed(lambda: np.copyto(target, source), 5)[0] / 1e9
    note = f"{moved:.1f} GB/s: {moved / copied:.0%} of the {copied:.1f} GB/s of a copy"
    return {"seconds": seconds, "note": note}


def secstr(n: int) -> dict:
    X, y = (part[:n] for part in data.secstr_with_extra_rows())
    rows = data.book_splits("SecStr", 1000)[0]
    partial = data.keep_labels(y, rows[rows < n])
    seconds, model = timed(lambda: lg.Harmonic(lg.RobustHL()).fit(X, partial), 1)
    more, folds = timed(model.leave_one_out, 1)
    note = (
        f"accuracy {1 - data.error(model.transduction_, y, partial):.1%}, "
        f"leave-one-out {folds.accuracy:.1%} in {more:.0f} s, "
        f"recall {model.graph_.recall_:.3f}, {peak_gigabytes():.1f} GB"
    )
    return {"seconds": seconds + more, "note": note}
