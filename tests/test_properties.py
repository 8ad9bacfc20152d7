"""What must change nothing, on seeded random problems."""

import multiprocessing
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import labelgraph as lg
from benchmarks.data import clusters, random_labels
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.inference.fit import fit_of
from labelgraph.inference.method import Task
from labelgraph.inference.method_fit import method_of
from labelgraph.labels.targets import Targets
from labelgraph.learning import optimizer
from tests.samples import GRAPH_METHODS, blobs, each, weights

SEEDS = pytest.mark.parametrize("seed", range(3))
INVARIANT = pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in GRAPH_METHODS),
        lg.Spreading(importance="variance", importance_threshold=None),
        lg.Harmonic(lg.KNNGraph(kernel="gaussian")),
        lg.Harmonic(lg.RobustHL(n_rounds=2)),
        lg.Harmonic(lg.BandwidthCV()),
        lg.AnchorGraph(),
        lg.GraphClassifier(),
    ],
    ids=repr,
)


def problem(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = blobs(rng.integers(60, 280), rng.integers(2, 5), 5, rng.integers(4, 9), 2, seed)
    return X, y, rng


def distributions(model, X, y):
    values = clone(model).fit(X, y).label_distributions_
    assert np.isfinite(values).all()
    assert_allclose(values.sum(axis=1), 1)
    return values


@SEEDS
@INVARIANT
def test_the_order_of_rows_the_names_of_classes_and_the_scale_of_features(model, seed):
    X, y, rng = problem(seed)
    expected = distributions(model, X, y)
    order, names = rng.permutation(len(y)), rng.permutation(y.max() + 1)
    renamed = np.where(y < 0, -1, names[y])
    found = distributions(model, X[order] * 10 ** rng.uniform(-20, 20), renamed[order])
    assert_allclose(found[:, names], expected[order], atol=1e-4)


@SEEDS
@each([kind for kind in GRAPH_METHODS if kind is not lg.MeasurePropagation] + [lg.GraphClassifier])
def test_the_scale_of_the_weights(kind, seed):
    X, y, _ = problem(seed)
    W, factor = weights(X), [1e-250, 3e7, 1e290][seed]
    model = kind("precomputed")
    assert_allclose(distributions(model, W * factor, y), distributions(model, W, y), atol=1e-4)


@SEEDS
@pytest.mark.parametrize("solver", ["auto", "neumann", "cg", "multilevel"])
def test_harmonic_scores_stay_between_the_least_and_the_largest_target(solver, seed):
    """On real values, since the scores of classes are clipped to [0, 1]."""
    X, y, rng = problem(seed)
    rows = np.flatnonzero(y >= 0)
    values = rng.uniform(3, 5, (len(rows), 2))
    method = method_of(lg.Harmonic(solver=solver, epsilon=rng.choice([0, 1e-6, 0.1])))
    scores = method.solve(Task(MatrixGraph.of(weights(X)), Targets(len(y), rows, values))).scores
    assert (scores[y < 0].min(axis=0) > values.min(axis=0) - 1e-5).all()
    assert (scores[y < 0].max(axis=0) < values.max(axis=0) + 1e-5).all()


@pytest.fixture(scope="module")
def large():
    X, y = clusters(17_000, 80)
    return X, random_labels(y, 40, 0)


@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
@pytest.mark.parametrize(
    "model",
    [
        lg.Harmonic(lg.RobustHL(n_rounds=1, max_iter=2, max_unlabeled=5000)),
        lg.Harmonic(solver="cg"),
        lg.Spreading(importance="kld", importance_threshold=None, tol=1e-3),
        lg.AnchorGraph(50),
        lg.GraphClassifier(effort="low"),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_the_thread_count_changes_no_bit(model, large):
    one = clone(model).set_params(n_jobs=1).fit(*large)
    with threadpool_limits(3, "blas"):
        three = clone(model).set_params(n_jobs=3).fit(*large)
    assert_array_equal(one.label_distributions_, three.label_distributions_)
    assert_array_equal(
        one.predict_proba(large[0][:99] + 0.01), three.predict_proba(large[0][:99] + 0.01)
    )
    if getattr(model, "importance", None) is None:
        assert_array_equal(fit_of(one).held_out, fit_of(three).held_out)


def fitted(seed):
    X, y, _ = blobs(9000, seed=seed)
    return lg.Harmonic(n_jobs=2).fit(X, y).leave_one_out().scores


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_threads_and_after_a_fork():
    expected = [fitted(seed) for seed in range(4)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        blas = threadpool_info()
        assert_array_equal(list(pool.map(fitted, range(4))), expected)
        assert threadpool_info() == blas
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fitted, [0]).get(300), expected[0])


@pytest.mark.slow
def test_fits_in_the_processes_of_joblib():
    found = Parallel(2)(delayed(fitted)(seed) for seed in range(2))
    assert_array_equal(found, [fitted(seed) for seed in range(2)])


def test_an_interrupted_fit_leaves_the_model_unfitted(monkeypatch):
    monkeypatch.setattr(optimizer, "evaluate", lambda *_: signal.default_int_handler(2, None))
    model = lg.Harmonic(lg.RobustHL())
    with pytest.raises(KeyboardInterrupt):
        model.fit(*blobs()[:2])
    assert not [name for name in vars(model) if name.endswith("_")]
    assert not hasattr(model, "classes_")
