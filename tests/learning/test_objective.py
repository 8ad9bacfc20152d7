from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import softmax

import labelgraph as lg
from labelgraph.graph.space import Space
from labelgraph.labels.classes import read_labels
from labelgraph.learning import objectives
from labelgraph.linalg import probes
from labelgraph.linalg.krylov import Krylov
from labelgraph.linalg.system import Solver
from tests.reference import harmonic as dense
from tests.samples import blobs

WIDTHS = np.array([1.3, 2.0, 0.9, 3.1])


def assert_matches(
    X, y, pattern, gamma, epsilon, widths=WIDTHS, weights=dense.gaussian_weights, tol=1e-6
):
    def literal(sigma):
        return dense.objective(weights(X, sigma, pattern), y, gamma, epsilon)

    edges = sp.csr_array(pattern)
    value, gradient = lg.robust_objective(X, y, widths, edges, gamma=gamma, epsilon=epsilon)
    expected = dense.central_differences(literal, widths, 1e-5 * widths.min())
    assert_allclose(value, literal(widths), rtol=1e-6)
    assert_allclose(gradient, expected, atol=tol * np.abs(expected).max())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("k", [5, None])
@pytest.mark.parametrize("gamma", [0, 0.6, 1])
@pytest.mark.parametrize("epsilon", [0, 1e-3, 0.2])
def test_value_and_gradient_equal_the_literal_version(n_classes, k, gamma, epsilon):
    X, y, _ = blobs(60, n_classes, 3)
    assert_matches(X, y, dense.knn_pattern(X, k), gamma, epsilon)


@pytest.mark.parametrize("basis_scores", [0, 10**9])
def test_on_the_iterative_solver_with_and_without_the_kept_basis(monkeypatch, basis_scores):
    monkeypatch.setattr(objectives, "_BASIS_SCORES", basis_scores)
    monkeypatch.setattr(probes, "_PANEL_SCORES", 1)
    X, y, _ = blobs(400, 3, 6)
    assert_matches(X, y, dense.knn_pattern(X, 6), 0.8, 1e-3)


@pytest.mark.parametrize("learner", [lg.RobustHL(), lg.MinEnt(), lg.RobustHL(epsilon=0)], ids=repr)
def test_a_warm_start_saves_steps_and_changes_nothing(monkeypatch, learner):
    X, y, _ = blobs(900, 3, 6)
    problem = learner._optimizer(Space.of(X), read_labels(y, 900, -1), 0)
    problem, steps, solve = replace(problem, solver=Solver()), [], Krylov.solve
    monkeypatch.setattr(Krylov, "solve", lambda *job: steps.append(solve(*job)) or steps[-1])
    edges, near = problem.edges(problem.start()), problem.start() + np.linspace(0, 1e-3, 5)
    warm = problem.on(edges)
    warm(problem.start())
    results, totals = [], []
    for objective in (warm, lambda point: problem(point, edges)):
        steps.clear()
        results.append(np.hstack(objective(near)))
        totals.append(sum(count for count, _ in steps))
    assert_allclose(*results, atol=1e-7)
    assert totals[0] < 0.8 * totals[1]


def test_with_a_component_that_has_no_label_and_one_that_has_one():
    X, y, _ = blobs(80, 2, 4)
    X[np.flatnonzero(y < 0)[:15], 0] += 100
    X[[*np.flatnonzero(y < 0)[15:30], np.flatnonzero(y >= 0)[0]], 1] += 100
    assert_matches(X, y, dense.knn_pattern(X, 4), 0.7, 0.01)


@pytest.mark.parametrize(("n", "shrink"), [(60, 0.03), (360, 0.03), (360, 0.25)])
def test_where_the_weights_underflow(n, shrink):
    def walk_weights(X, sigma, pattern):
        return softmax(np.where(pattern, -dense.squared_distances(X / sigma), -np.inf), axis=1)

    X, y, _ = blobs(n, 2, 4)
    # On so sharp a function, the differences themselves are good to only this.
    assert_matches(X, y, dense.knn_pattern(X, 6), 0.7, 1e-3, WIDTHS * shrink, walk_weights, 5e-5)


def test_sparse_rows_and_any_form_of_the_pattern_give_the_same():
    X, y, _ = blobs(60)
    X[np.abs(X) < 0.5] = 0
    pattern = sp.csr_array(dense.knn_pattern(X, 5))
    expected = lg.robust_objective(X, y, WIDTHS, pattern)
    one_way = sp.coo_array(-7 * sp.triu(pattern) + sp.eye_array(60))
    found = lg.robust_objective(sp.csr_array(X), y, WIDTHS, one_way)
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-10)


def test_groups_come_close_to_the_exact_gradient(monkeypatch):
    X, y, _ = blobs(3000, 3, 120)
    edges = lg.KNNGraph().fit(X).weights_
    value, gradient = lg.robust_objective(X, y, WIDTHS, edges)
    monkeypatch.setattr(probes, "_EXACT_SCORES", 0)
    rough_value, rough = lg.robust_objective(X, y, WIDTHS, edges)
    assert 0 < abs(rough_value / value - 1) < 0.005
    assert np.linalg.norm(rough - gradient) < 0.03 * np.linalg.norm(gradient)


@pytest.mark.parametrize("epsilon", [0, 1e-3])
def test_a_learner_s_groups_stay_fixed_and_come_close_to_exact_folds(epsilon):
    X, y, _ = blobs(2000, 3, 50)
    problem = lg.RobustHL(epsilon=epsilon)._optimizer(Space.of(X), read_labels(y, 2000, -1), 0)
    problem = replace(problem, solver=Solver())
    start = problem.start()
    edges, step = problem.edges(start), np.linspace(-1e-4, 1e-4, 5)
    grouped = problem.on(edges)
    (value, gradient), (exact_value, exact) = grouped(start), problem(start, edges)
    assert 1e-7 < abs(value / exact_value - 1) < 0.02
    assert np.linalg.norm(gradient - exact) < 0.2 * np.linalg.norm(exact)
    change = grouped(start + step)[0] - grouped(start - step)[0]
    assert change == pytest.approx(2 * gradient @ step, rel=0.02)


@pytest.mark.parametrize("kernel", ["local", "gaussian"])
@pytest.mark.parametrize("penalty_on", ["log", "inverse"])
@pytest.mark.parametrize(
    "learner",
    [lg.RobustHL(), lg.RobustHL(loss="log"), lg.LOOHL(loss="absolute"), lg.MinEnt()],
    ids=repr,
)
def test_each_learner_follows_the_gradient_of_its_literal_objective(learner, kernel, penalty_on):
    X, y, _ = blobs(50, 3, 3)
    learner.set_params(kernel=kernel, penalty_on=penalty_on, penalty=0.3, reduction="sum")
    problem = learner._optimizer(Space.of(X).rescaled(1 / WIDTHS), read_labels(y, 50, -1), 0)
    problem = replace(problem, solver=Solver())
    point = np.random.default_rng(0).uniform(-0.5, 0.5, 5)
    edges = problem.edges(point)
    pattern = edges.matrix(np.ones(len(edges.first))).toarray()

    def literal(v):
        sigma = WIDTHS * np.exp(-(v[:-1] + v[-1] * (kernel == "gaussian")) / 2)
        if kernel == "local":
            W = dense.local_weights(X / sigma, pattern, np.exp(v[-1]))
        else:
            W = dense.gaussian_weights(X, sigma, pattern)
        if isinstance(learner, lg.MinEnt):
            value = dense.entropy(dense.harmonic(W, y, 1e-3)[y < 0]).sum()
        else:
            value = dense.objective(W, y, getattr(learner, "gamma", 1), 1e-3, learner.loss)
        inverse = np.mean((1 / sigma - 1 / WIDTHS) ** 2)
        return value + 0.3 * (v[:-1] @ v[:-1] / 2 if penalty_on == "log" else inverse)

    value, gradient = problem(point, edges)
    assert_allclose(value, literal(point), rtol=1e-8)
    assert_allclose(gradient, dense.central_differences(literal, point), atol=1e-6)


def test_a_learner_s_rough_solves_hardly_turn_its_gradient():
    X, y, _ = blobs(2000, 3, 50)
    problem = lg.RobustHL()._optimizer(Space.of(X), read_labels(y, 2000, -1), 0)
    edges = problem.edges(problem.start())
    rough, tight = problem.on(edges), replace(problem, solver=Solver()).on(edges)
    for step in (0, 0.5, 0.55):
        point = problem.start() + np.linspace(-step, step, 5)
        (value, gradient), (tight_value, expected) = rough(point), tight(point)
        assert value == pytest.approx(tight_value, rel=1e-3)
        assert np.linalg.norm(gradient - expected) < 0.05 * np.linalg.norm(expected)
