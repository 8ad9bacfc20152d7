"""Each candidate's scores, held out and on all rows, against literal dense versions and peers."""

import tracemalloc
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeRegressor

import labelgraph as lg
from labelgraph._core.threads import using_threads
from labelgraph._kernels import adjacency
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.linalg.groups import grouped
from labelgraph.select import blend
from labelgraph.select.axes import on_axes
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.linear import logistic_regression
from labelgraph.select.candidates.spreading import harmonic, nearby_labels
from labelgraph.select.catalog import FAMILIES, Case
from labelgraph.select.kernels import LONG, POISSON, SMOOTH, GraphKernel, Reach
from labelgraph.select.metrics import counts_metric, model_metric, plain_metric
from labelgraph.select.models import Forest, exponentiated
from labelgraph.select.points import OwnPoints
from labelgraph.select.problem import Problem
from labelgraph.select.ridge import ridges
from labelgraph.select.view import View
from labelgraph.select.views import Views
from labelgraph.select.votes import ScoreSum
from tests.reference.basis import graph_kernel, refit
from tests.samples import blobs, weights

GROUPINGS = pytest.mark.parametrize("n_groups", [None, 2, 9])


def problem_of(truth, count, n_groups=None):
    """Random labels. With no groups they are held out one at a time."""
    rng = np.random.default_rng(0)
    rows = rng.choice(len(truth), count, replace=False, p=(1 + 2 * truth) / np.sum(1 + 2 * truth))
    groups = n_groups and rng.integers(n_groups, size=count)
    return Problem(rows, np.eye(truth.max() + 1)[truth[rows]], truth[rows], groups, 0)


def some_blocks(problem):
    return (problem.blocks or np.arange(len(problem))[:, None])[:4]


def scores_of(candidate, problem, n_rows):
    total = ScoreSum(n_rows, problem)
    # The oracles are compared more finely than a fit of classes needs.
    total.rounding = 1e-4
    candidate.vote(total, np.ones(problem.width))
    return total.finished()


def graph_view(W):
    graph = MatrixGraph.of(sp.csr_array(W))
    return View("given", bases=[Basis(graph, graph.placement)])


def by_method(view, problem, *families, kind=None):
    """The candidates of these families."""
    rows = [one for one in FAMILIES if one.name in families and one.when(Case(kind, view, problem))]
    return {one.name.method: one for row in rows for one in row.make(view, problem)}


def check_against_refits(candidate, kernel, problem, noise):
    assert_allclose(
        scores_of(candidate, problem, len(kernel))[0],
        refit(kernel, problem.rows, problem.values, noise),
        atol=2e-4,
    )
    for block in some_blocks(problem):
        expected = refit(kernel, problem.rows, problem.values, noise, block)[problem.rows[block]]
        assert_allclose(candidate.held_out[block], expected, atol=2e-4)


@GROUPINGS
@pytest.mark.parametrize(("n_rows", "n_labels"), [(150, 30), (900, 40), (1400, 1250)])
def test_graph_kernels_hold_out_as_refits_do(n_rows, n_labels, n_groups):
    X, _, truth = blobs(n_rows)
    view, problem = graph_view(W := weights(X)), problem_of(truth, n_labels, n_groups)
    groups, found = (
        view.bases[0].spectrum.groups,
        by_method(view, problem, "long Matern", "smooth Matern"),
    )
    assert groups.max() < 650
    for (power, tau), noise in ((LONG, 0.5), (SMOOTH, 0.03)):
        kernel = graph_kernel(W.toarray(), groups, problem.rows, power, tau, detail=n_labels < 1200)
        candidate = found[f"Matern(power={power}, tau={tau}), noise {noise}"]
        check_against_refits(candidate, kernel, problem, noise)


@GROUPINGS
def test_the_kernel_of_many_labels_keeps_the_components_that_are_one_group(n_groups):
    X, _, truth = blobs(1400)
    W = sp.block_diag([weights(X[:1000]), *[np.ones((4, 4)) - np.eye(4)] * 100], "csr")
    view, problem = graph_view(W), problem_of(truth, 1250, n_groups)
    spectrum = view.bases[0].spectrum
    assert not spectrum.is_joined.all()
    kernel = graph_kernel(W.toarray(), spectrum.groups, problem.rows, *SMOOTH, detail=False)
    ridge = next(ridges(GraphKernel(Reach(view.bases[0], problem.rows), *SMOOTH), [0.5], problem))
    for block in some_blocks(problem):
        expected = refit(kernel, problem.rows, problem.values, 0.5, block)[problem.rows[block]]
        assert_allclose(ridge.held_out()[block], expected, atol=2e-4)


@GROUPINGS
def test_poisson_holds_out_as_refits_do(n_groups):
    X, _, truth = blobs(150)
    problem, W = problem_of(truth, 30, n_groups), weights(X)
    candidate = by_method(graph_view(W), problem, "Poisson")["Poisson"]
    kernel = graph_kernel(W.toarray(), np.arange(150), problem.rows, *POISSON)

    def literal(without):
        kept = np.delete(problem.values, without, axis=0)
        return np.delete(kernel, without, axis=1) @ (kept - kept.mean(axis=0))

    assert_allclose(scores_of(candidate, problem, 150)[0], literal([]), atol=1e-5)
    for block in some_blocks(problem):
        assert_allclose(candidate.held_out[block], literal(block)[problem.rows[block]], atol=1e-5)


@GROUPINGS
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_kernels_on_points_hold_out_as_refits_do(n_groups, container):
    X, _, truth = blobs(120, n_features=6)
    X = X if container is np.asarray else np.pad(X, ((0, 0), (0, 900)))
    view = Views(container(X), None, None, None, "low", 0).fixed[0]
    problem = problem_of(truth, 40, n_groups)
    found = by_method(view, problem, "ridge", "wide Gaussian")
    rows = X - X.mean(axis=0) if container is np.asarray else X / np.linalg.norm(X, axis=1)[:, None]
    known = rows[problem.rows]
    linear = rows @ known.T / np.mean(np.sum(known**2, axis=1))
    check_against_refits(found["ridge, noise 0.01"], linear, problem, 0.01)
    gaussian = rbf_kernel(rows, known, 0.25 / known.var(axis=0).sum())
    check_against_refits(found["wide kernel ridge, noise 0.03"], gaussian, problem, 0.03)
    scores, ensemble = scores_of(found["wide kernel ridge, noise 0.03"], problem, 120)
    assert_allclose(ensemble.on_new_rows(container(X), {}), scores, atol=1e-4)


@GROUPINGS
def test_a_gaussian_kernel_of_many_labels_is_that_of_its_centres(n_groups):
    X, _, truth = blobs(1400, n_features=12)
    problem = problem_of(truth, 1300, n_groups)
    view = Views(X, None, None, None, "low", 0).fixed[0]
    candidate = by_method(view, problem, "ridge", "wide Gaussian")["wide kernel ridge, noise 0.03"]
    centers = problem.rows[problem.sample(1200)]
    between = rbf_kernel(X, X[centers], 0.25 / X[problem.rows].var(axis=0).sum())
    kernel = between @ np.linalg.solve(
        between[centers] + 1e-9 * np.eye(1200), between[problem.rows].T
    )
    check_against_refits(candidate, kernel, problem, 0.03)


@GROUPINGS
def test_nearby_labels_leave_out_their_own_block(n_groups):
    X, _, truth = blobs(1400)
    problem, W = problem_of(truth, 1300, n_groups), weights(X).toarray()
    (candidate,) = nearby_labels(graph_view(W), problem)
    lazy = (0.2 * np.eye(1400) + 0.8 * W / W.sum(axis=1)[:, None])[problem.rows]
    for block in some_blocks(problem):
        others = np.delete(lazy[block] @ lazy.T, block, axis=1)
        sums = others @ np.delete(problem.values, block, axis=0)
        assert_allclose(
            candidate.held_out[block], sums / (others.sum(axis=1)[:, None] + 0.005), atol=1e-5
        )


def test_nearby_labels_need_no_matrix_of_the_pairs_of_labelled_copies():
    # As copies do, all rows have one neighbour, and are held out together.
    spokes = sp.csr_array((np.ones(4999), ([0] * 4999, range(1, 5000))), (5000, 5000))
    view, problem = graph_view(spokes + spokes.T), problem_of(np.arange(5000) % 2, 4000, 1)
    tracemalloc.start()
    assert len(list(nearby_labels(view, problem))) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2


def test_harmonic_holds_out_as_dense_solves_do():
    W = sp.diags_array([np.ones(199), np.ones(199)], offsets=[-1, 1])
    problem = replace(problem_of(np.arange(200) // 70, 30, 9), codes=None)
    (candidate,) = harmonic(graph_view(W), problem)
    for fold in problem.folds:
        system, known = np.diag(W.sum(axis=1)) - W.toarray(), np.zeros((200, 3))
        rows = np.delete(problem.rows, fold)
        system[rows], known[rows] = np.eye(200)[rows], np.delete(problem.values, fold, axis=0)
        expected = np.linalg.solve(system, known)[problem.rows[fold]]
        assert_allclose(candidate.held_out[fold], expected, atol=1e-3)


def test_the_discriminant_predicts_as_scikit_learns():
    X, _, truth = blobs(300)
    X = X @ np.random.default_rng(0).normal(size=(4, 4))
    problem = problem_of(truth, 300)
    views = Views(X, None, None, None, "low", 0)
    found = by_method(views.of_width(3)[-1], problem, "discriminant", kind=views.kind)[
        "discriminant"
    ]
    peer = LinearDiscriminantAnalysis().fit(X, truth)
    assert np.mean(scores_of(found, problem, 300)[0].argmax(axis=1) == peer.predict(X)) > 0.97


def test_logistic_regression_on_a_table_nearly_minimises_its_penalised_loss():
    X, _, truth = blobs(90, spread=2)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(90, 8)) / 4])
    problem, points = problem_of(truth, 90), OwnPoints(X, model_metric(X, is_weighed=True))
    (candidate,) = logistic_regression(View("labels only", columns=points), problem)
    model = scores_of(candidate, problem, 90)[1].model_votes[0].model
    errors = (
        softmax((X - X.mean(axis=0)) @ model.weights + model.intercept, axis=1) - np.eye(3)[truth]
    )
    slope, used = X.T @ errors, model.weights != 0
    assert 0 < used.mean() < 0.5
    assert_allclose(slope[used], -2 * np.sign(model.weights[used]), atol=0.05)
    assert np.abs(slope[~used]).max() <= 2.05


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_regression_on_sparse_rows_is_scikit_learns(n_classes):
    X = sp.random_array((200, 500), density=0.02, format="csr", random_state=0)
    truth = np.random.default_rng(0).integers(n_classes, size=200)
    problem, points = problem_of(truth, 100), OwnPoints(X, plain_metric("cosine", X))
    (candidate,) = logistic_regression(View("labels only", columns=points), problem)
    rows = points.at(slice(None)).toarray()
    peer = LogisticRegression(C=100).fit(rows[problem.rows], problem.codes)
    model = scores_of(candidate, problem, 200)[1].model_votes[0].model
    chances = softmax(rows @ model.weights + model.intercept, axis=1)
    assert_allclose(chances, peer.predict_proba(rows), atol=1e-3)


def test_the_stored_forest_votes_as_its_trees_do():
    X, _, truth = blobs(200)
    trees = [
        DecisionTreeRegressor(max_features=2, max_depth=4, random_state=seed).fit(
            X[:, 1:], np.eye(3)[truth]
        )
        for seed in range(5)
    ]
    forest = Forest.of([tree.tree_ for tree in trees], np.arange(1, 4), is_rooted=False)
    expected = np.mean([tree.predict(X[:, 1:] + 0.2) for tree in trees], axis=0)
    assert_allclose(forest.scores(X + 0.2), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_walk_between_groups_is_the_galerkin_one_at_any_thread_count(seed):
    W = sp.block_diag([weights(blobs(5000, seed=seed)[0]), [[0, 1], [1, 0]], [[0]]], "csr")
    walk = MatrixGraph.of(sp.csr_array(W)).walk
    with using_threads(1):
        groups, coarse, is_joined = grouped(walk, 300)
    with using_threads(3):
        assert_array_equal(grouped(walk, 300)[1].probabilities, coarse.probabilities)
    assert 250 < is_joined.sum() <= 300
    assert groups[-3] == groups[-2] != groups[-1]
    assert not is_joined[groups[-3:]].any()
    members = sp.csr_array((np.ones(5003), (np.arange(5003), groups)))
    expected = (members.T @ W @ members).toarray()
    assert_allclose(coarse.degree[:, None] * coarse.matrix.toarray(), expected, atol=1e-9)


def test_triangles_are_networkxs_and_a_hubs_are_estimated():
    network = nx.gnp_random_graph(60, 0.2, seed=0)
    network.add_edges_from((60, other) for other in range(60))
    walk = MatrixGraph.of(lg.Graph(network).weights).walk
    found = adjacency.triangles(walk.indptr, walk.indices, 2)
    expected = list(nx.triangles(network).values())
    assert_allclose(found[:60], expected[:60])
    assert found[60] == pytest.approx(expected[60], rel=0.25)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (50, 33)])
def test_the_kernel_for_exp_is_right_to_float32(shape):
    values = np.linspace(-50, 1, np.prod(shape), dtype="f4").reshape(shape)
    expected = np.exp(np.clip(values.astype(float), -40, 0))
    assert_allclose(exponentiated(values), expected, rtol=2e-7)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
@pytest.mark.parametrize("view", ["raw", "cosine", "counts"])
@pytest.mark.parametrize("n_axes", [None, 5])
def test_points_in_float32_are_those_in_float64_even_beside_a_wild_row(unit, view, n_axes):
    X = np.random.default_rng(0).poisson(3, (2100, 40)) * (1 if view == "counts" else unit)
    metric = counts_metric(X) if view == "counts" else on_axes(plain_metric(view, X), X, n_axes)
    points = OwnPoints(np.vstack([X, 1e60 * X[0]]), metric)
    assert_allclose(points.narrow(slice(None)), points.at(slice(None)), atol=1e-5, rtol=1e-5)


def test_a_temperature_minimises_the_log_loss_with_and_without_a_fold():
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=200)
    scores = rng.standard_normal((200, 4)) + 2 * np.eye(4)[codes]
    targets = (200 * np.eye(4)[codes] + 0.25) / 201

    def best(kept):
        def loss(factor):
            fit = -np.sum(targets[kept] * log_softmax(factor * scores[kept], axis=1))
            return fit + 0.5 * factor * (np.log(factor) - 1)

        return minimize_scalar(loss, bounds=(0.01, 20)).x

    found = blend.TemperatureScaling(scores[None].astype("f4"), codes, np.ones(1))
    assert found.factors[0] == pytest.approx(best(slice(None)), rel=1e-3)
    assert found.without(np.arange(10))[0] == pytest.approx(best(slice(10, None)), rel=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_minimise_the_regularized_error(seed):
    rng = np.random.default_rng(seed)
    values, errors = rng.standard_normal((80, 1)), rng.standard_normal((4, 80, 1))
    problem, priors = Problem(np.arange(80), values, None, None, 0), rng.dirichlet(np.full(4, 9))
    found = blend.of_numbers(list(values + errors), priors, problem, are_alike=False).shares
    own = np.mean(errors**2, axis=(1, 2))

    def loss(shares):
        return np.sum(np.tensordot(shares, errors, 1) ** 2) + 0.5 * shares**2 @ (own / priors)

    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    assert_allclose(
        found, minimize(loss, priors, bounds=[(0, 1)] * 4, constraints=total).x, atol=1e-3
    )


def test_choosing_among_useless_candidates_is_not_mistaken_for_skill():
    codes = np.arange(100) % 2
    problem = Problem(np.arange(100), np.eye(2)[codes], codes, None, 0)
    scores = np.random.default_rng(0).standard_normal((150, 100, 2))
    found = blend.of_classes(list(scores), np.full(150, 1 / 150), problem)
    assert np.mean(np.tensordot(found.weights[:, 0], scores, 1).argmax(axis=1) == codes) > 0.7
    assert np.mean(found.held_out.argmax(axis=1) == codes) < 0.58
