from itertools import pairwise

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import spsolve
from sklearn.exceptions import ConvergenceWarning

import labelgraph as lg
from labelgraph._core.threads import using_threads
from labelgraph.labels.classes import read_labels
from labelgraph.labels.targets import Targets
from labelgraph.linalg import hierarchy, system
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.hierarchy import invert
from labelgraph.linalg.system import LinearSystem, Solver, Starts
from labelgraph.linalg.walk import Walk, square_csr
from tests.reference import harmonic as dense
from tests.samples import blobs, line, weights, wide_range

SOLVERS = ["auto", "neumann", "cg", "multilevel"]


@pytest.fixture
def no_rescue(monkeypatch):
    monkeypatch.setattr(system, "_RESCUE_ROWS", 0)


def fit(W, y, solver, epsilon=0, **options):
    return lg.Harmonic("precomputed", epsilon=epsilon, solver=solver, **options).fit(W, y)


def eliminated(W, y):
    """The harmonic solution by removing one row at a time, which never subtracts."""
    order = reverse_cuthill_mckee(W, symmetric_mode=True)  # little fill
    order = order[np.argsort(y[order] >= 0, kind="stable")]
    W, F = W[order][:, order].toarray(), dense.one_hot(y)[order]
    steps = [(row, slice(row + 1, None)) for row in range(np.sum(y < 0))]
    for row, rest in steps:
        W[row, rest] /= W[row, rest].sum()
        near = row + 1 + np.flatnonzero(W[rest, row])
        W[near, rest] += np.outer(W[near, row], W[row, rest])
    for row, rest in reversed(steps):
        F[row] = W[row, rest] @ F[rest]
    return F[np.argsort(order)]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("epsilon", [0, 1e-6, 0.01])
@pytest.mark.parametrize("n_classes", [2, 19])
def test_every_solver_agrees_with_a_direct_solve(no_rescue, solver, epsilon, n_classes):
    X, y, _ = blobs(700, n_classes, 2)
    W = weights(X)
    model = fit(W, y, solver, epsilon)
    assert_allclose(model.scores_, dense.harmonic(W.toarray(), y, epsilon), atol=1e-6)
    assert model.residual_ <= 1e-8


@pytest.mark.parametrize("solver", ["cg", "multilevel"])
def test_the_reported_residual_is_the_true_one_across_blocks_of_rows(solver):
    X, y, _ = blobs(20_000, n_features=3)
    W, U = weights(X, 8), y < 0
    model = fit(W, y, solver, tol=1e-5)
    P = sp.diags_array(1 / W.sum(axis=1)) @ W
    left, rhs = (P @ model.scores_ - model.scores_)[U], (P @ dense.one_hot(y))[U]
    true = (np.linalg.norm(left, axis=0) / np.linalg.norm(rhs, axis=0)).max()
    assert model.residual_ == pytest.approx(true, rel=1e-3)
    assert true <= 1e-5
    assert solver == "cg" or model.n_iter_ < 30


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_line_is_interpolated(no_rescue, solver):
    assert_allclose(fit(*line(200), solver).scores_[:, 1], np.linspace(0, 1, 200), atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("epsilon", [0, 1e-3])
def test_disconnected_graphs(no_rescue, solver, epsilon):
    parts = [blobs(n, seed=n) for n in (400, 30, 200)]
    pairs = sp.kron(sp.eye_array(150), np.array([[0.0, 1], [1, 0]]))
    W = sp.block_diag([*(weights(X) for X, _, _ in parts), pairs], format="csr")
    y = np.concatenate([parts[0][1], parts[1][1], np.full(200, -1), np.tile([1, -1], 150)])
    with pytest.warns(lg.UnreachedWarning, match="200 of 930"):
        model = fit(W, y, solver, epsilon)
    rows = model.reached_ | (epsilon > 0)
    expected = dense.harmonic(W.toarray()[rows][:, rows], y[rows], epsilon)
    assert_allclose(model.scores_[rows], expected, atol=1e-6)


@pytest.mark.parametrize("decades", [6, 12, 30])
def test_weights_that_span_many_orders_of_magnitude(no_rescue, decades):
    X, y, _ = blobs(900)
    W = wide_range(weights(X), decades)
    assert_allclose(fit(W, y, "multilevel").scores_, eliminated(W, y), atol=1e-5)


@pytest.mark.parametrize("solver", ["cg", "multilevel"])
@pytest.mark.parametrize("decades", [8, 40, 120])
def test_rows_of_tiny_degree(no_rescue, solver, decades):
    X, y, _ = blobs(900)
    rng = np.random.default_rng(0)
    scale = sp.diags_array(
        10 ** (rng.uniform(-decades, 0, 900) * (rng.random(900) < 0.1) * (y < 0))
    )
    W = sp.csr_array(scale @ weights(X, 10) @ scale)
    assert_allclose(fit(W, y, solver).scores_, eliminated(W, y), atol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "cg", "multilevel"])
@pytest.mark.parametrize("weak", [1e-9, 1e-18, 1e-100])
def test_a_cluster_that_hangs_on_weak_edges(solver, weak):
    X, y, _ = blobs(400, 2)
    W = sp.block_diag([weights(X), weights(X)], format="lil")
    for label, row, weight in ((0, 500, weak), (1, 600, 3 * weak)):
        W[np.flatnonzero(y == label)[0], row] = weight
    model = fit(W, np.concatenate([y, np.full(400, -1)]), solver)
    # The solver holds each row's sum to 1e-5, and the errors of its two scores may partly cancel.
    assert_allclose(model.scores_[400:], np.tile([0.25, 0.75], (400, 1)), atol=3e-5)


def test_an_error_that_the_residual_hides_is_refused():
    W, y = line(40)
    W = W.tolil()
    W[9, 10] = W[10, 9] = W[29, 30] = W[30, 29] = 1e-30
    with pytest.raises(ValueError, match="weak edges"):
        fit(W, y, "neumann")


@pytest.mark.parametrize("solver", SOLVERS)
def test_running_out_of_steps_warns_with_the_residual(solver):
    with pytest.warns(ConvergenceWarning, match="residual is") as caught:
        model = fit(*line(2000), solver, max_iter=2)
    assert f"{model.residual_:.2g}" in str(caught[0].message)
    assert np.isfinite(model.label_distributions_).all()


@pytest.mark.parametrize("decades", [0, 12])
def test_the_transposed_solve(no_rescue, decades):
    X, y, _ = blobs(800)
    walk, U = Walk.from_weights(wide_range(weights(X), decades)), y < 0
    rhs = np.random.default_rng(0).standard_normal((800, 3))
    found = LinearSystem(walk, 0.99, U, Solver()).solve_transposed(rhs)
    matrix = (sp.eye_array(800) - 0.99 * walk.matrix)[U][:, U]
    assert_allclose(found[U], spsolve(matrix.T.tocsc(), rhs[U]), atol=1e-4)


def test_the_dense_inverse_is_accurate_in_every_entry():
    rng, n = np.random.default_rng(0), 52
    W = 10 ** rng.uniform(-60, 0, (n, n + 1)) * ~np.eye(n, n + 1, dtype=bool)
    W[:, -1] *= 1e-40
    with mpmath.workdps(200):
        exact = mpmath.matrix(W.tolist())
        laplacian = mpmath.diag([sum(exact[i, :]) for i in range(n)]) - exact[:, :n]
        expected = np.array((laplacian**-1).tolist(), float) * W.sum(axis=1)
    P = W / W.sum(axis=1, keepdims=True)
    assert_allclose(invert(P[:, :n], P[:, n]), expected, rtol=1e-11)


@pytest.mark.parametrize("solver", ["neumann", "cg", "multilevel"])
def test_a_good_start_saves_steps_and_a_bad_one_does_no_harm(solver):
    X, y, _ = blobs(900)
    walk, U = Walk.from_weights(weights(X)), y < 0
    rhs = np.random.default_rng(0).standard_normal((900, 19))
    expected, steps = np.zeros(rhs.shape), []
    expected[U] = spsolve((sp.eye_array(900) - 0.99 * walk.matrix)[U][:, U].tocsc(), rhs[U])
    for start in (None, expected * (1 + 1e-6), -30 * expected):
        linear = LinearSystem(walk, 0.99, U, Solver(solver))
        assert_allclose(linear.solve(rhs, start=start), expected, atol=1e-5)
        steps.append(linear.n_iter)
    assert steps[1] < steps[0] / 2


@pytest.mark.parametrize("keep_basis", [False, True])
def test_a_damped_system_starts_from_a_like_one(keep_basis):
    X, y, _ = blobs(900)
    problem = Walk.from_weights(weights(X)), Targets.of(read_labels(y, 900, -1)), 0.01, Solver()
    starts = Starts()
    first, second = (
        DampedSystem(*problem, keep_basis=keep_basis, starts=starts.rewind()) for _ in range(2)
    )
    assert second.linear.n_iter <= 2 < first.linear.n_iter
    assert_allclose(second.solution, first.solution, atol=1e-7)


@pytest.mark.parametrize("damping", [0.3, 1.0])
def test_quadratic_forms_equal_those_of_a_direct_solve(damping):
    X, y, _ = blobs(20_000, 3, 7, n_features=2)
    walk, U = Walk.from_weights(weights(X)), y < 0
    columns = walk.columns(np.flatnonzero(~U))
    rhs = columns.toarray()[U]
    solved = spsolve((sp.eye_array(20_000) - damping * walk.matrix)[U][:, U].tocsc(), rhs)
    found = LinearSystem(walk, damping, U, Solver()).quadratic_forms(columns)
    assert_allclose(found, walk.degree[U] @ (rhs * solved), rtol=1e-5)


def test_edges_may_span_the_largest_block_of_rows(monkeypatch):
    """A graph needs 17 million rows to have such blocks by itself."""
    monkeypatch.setattr(hierarchy, "_MOST_BLOCKS", 1)
    n, rng = 70_000, np.random.default_rng(0)
    ends = np.tile(np.arange(n), 3), rng.integers(n, size=3 * n)
    edges = sp.csr_array((np.ones(3 * n), ends), shape=(n, n))
    walk, rhs = Walk.from_weights(edges + edges.T), rng.standard_normal((n, 1))
    linear = LinearSystem(walk, 0.9, np.ones(n, bool), Solver())
    solution = linear.solve(rhs)
    assert_allclose(solution - 0.9 * (walk.matrix @ solution), rhs, atol=1e-5)
    assert linear.n_iter < 20


@pytest.mark.parametrize("solver", ["cg", "multilevel"])
def test_threads_change_no_bit_of_a_solution(solver):
    X, y, _ = blobs(6000, n_features=3)
    W = weights(X, 8)
    alone, *shared = (fit(W, y, solver, 1e-3, n_jobs=count).scores_ for count in (1, 2, 5))
    for scores in shared:
        assert_array_equal(scores, alone)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_each_level_sums_the_one_before_over_its_aggregates(n_jobs):
    X, y, _ = blobs(9000, n_features=3)
    with using_threads(n_jobs):
        levels = hierarchy.build(Walk.from_weights(weights(X, 8)), 0.99, y < 0)

    def symmetric(level):
        steps = square_csr(level.indptr, level.indices, level.values)[level.order][:, level.order]
        return sp.diags_array(level.mass) @ (sp.eye_array(steps.shape[0]) - level.damping * steps)

    assert len(levels) > 2
    for fine, coarse in pairwise(levels):
        members = sp.eye_array(len(coarse.order) + 1, format="csr")[fine.group][:, :-1]
        assert abs(members.T @ symmetric(fine) @ members - symmetric(coarse)).max() < 1e-10
