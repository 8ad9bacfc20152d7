from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelSpreading

import labelgraph as lg
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.inference import matern
from labelgraph.inference.method import Task
from labelgraph.inference.method_fit import method_of
from labelgraph.labels.classes import read_labels
from labelgraph.labels.targets import Targets
from labelgraph.linalg.krylov import Krylov
from labelgraph.linalg.polynomial import resolvent_series
from labelgraph.linalg.walk import Walk
from tests.reference import harmonic as dense
from tests.reference import methods
from tests.samples import blobs, each, weights

CRITERIA = ["minmax", "ambiguity", "kld", "variance"]
WITH_IMPORTANCE = [lg.Harmonic, lg.Spreading, lg.PGP]


# The small graph is solved densely, the large one by the multilevel solver.
@pytest.fixture(params=[(90, 2), (400, 4)], ids=str, scope="module")
def problem(request):
    X, y, _ = blobs(*request.param, per_class=5)
    return weights(X).toarray(), y


def assert_close(found, expected, tolerance=1e-6):
    assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    ("model", "literal"),
    [
        (lg.Harmonic(epsilon=0), lambda W, y: dense.harmonic(W, y, 0)),
        (lg.Harmonic(epsilon=0.05), lambda W, y: dense.harmonic(W, y, 0.05)),
        (lg.Spreading(alpha=0.8), lambda W, y: methods.spreading(W, y, 0.8)),
        (lg.PGP(), lambda W, y: methods.pgp(W, y, 0.2)),
        (lg.MeasurePropagation(), lambda W, y: methods.measure_propagation(W, y, 0.05, 0.01, 1)),
        (lg.Poisson(), methods.poisson),
        (lg.Matern(), lambda W, y: methods.matern(W, y, 2, 0.01, 0.01)),
        (lg.Matern(power=8, tau=0.3, noise=0.1), lambda W, y: methods.matern(W, y, 8, 0.3, 0.1)),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_scores_equal_the_literal_version(problem, model, literal):
    model = clone(model).set_params(graph="precomputed").fit(*problem)
    assert_close(model.scores_, literal(*problem), 3e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
@each(WITH_IMPORTANCE)
def test_importance_equals_the_literal_version(kind, criterion):
    X, y, _ = blobs(90, 3, 5)
    W = weights(X).toarray()
    model = kind("precomputed", importance=criterion, importance_threshold=None, tol=1e-11)
    if kind is lg.Harmonic:
        expected = methods.grf_with_importance(W, y, criterion, 0.01)
        model.set_params(epsilon=0.01)
        omega = methods.importance(expected, criterion, y < 0)
    elif kind is lg.Spreading:
        expected = methods.spreading(W, y, 0.9, criterion)
        omega = methods.importance(expected, criterion)
    else:
        expected = methods.pgp(W, y, 0.2, criterion)
        omega = methods.importance(methods.pgp(W, y, 0.2), criterion)
    assert_close(model.fit(W, y).scores_, expected)
    assert_close(model.importance_, omega)


@each(WITH_IMPORTANCE)
def test_the_gate_opens_above_its_threshold_and_counts_its_edges(kind):
    X, y, _ = blobs(90, 2, 20)
    W = weights(X).toarray()
    value = methods.nonsmoothness(W, y)
    plain = kind("precomputed").fit(W, y)
    assert plain.nonsmoothness_ == pytest.approx(value)
    assert plain.nonsmoothness_edges_ == np.count_nonzero(W[y >= 0][:, y >= 0]) / 2
    for threshold, used in ((value + 0.01, False), (value - 0.01, True)):
        model = kind("precomputed", importance="kld", importance_threshold=threshold).fit(W, y)
        assert model.importance_used_ == used
        assert np.array_equal(model.scores_, plain.scores_) != used


def test_spreading_equals_scikit_learn(problem):
    W, y = problem
    peer = LabelSpreading(lambda *_: W.copy(), alpha=0.9, tol=1e-12, max_iter=10_000).fit(W, y)
    model = lg.Spreading("precomputed", decision="argmax").fit(W, y)
    assert_allclose(model.label_distributions_, peer.label_distributions_, atol=1e-5)
    assert_array_equal(model.transduction_, peer.transduction_)


def test_anchor_graph_equals_the_literal_version():
    X, y, _ = blobs(200)
    model = lg.AnchorGraph().fit(X, y)
    assert len(model.graph_.anchors_) == 20
    assert_close(model.scores_, methods.anchor_graph(X, y, model.graph_.anchors_, 0.01))


def test_class_mass_normalisation_and_its_prior(problem):
    W, y = problem
    y = np.where((y == 0) & (np.arange(len(y)) % 2 == 0), -1, y)
    F, U = dense.harmonic(W, y, 1e-6), y < 0
    model = lg.Harmonic("precomputed", decision="cmn").fit(W, y)
    assert_array_equal(model.transduction_[U], dense.cmn(F, y)[U])
    model = lg.Harmonic("precomputed").fit(W, y)
    assert_array_equal(model.transduction_[U], (F / F[U].sum(axis=0)).argmax(axis=1)[U])
    prior = np.linspace(1, 1.3, F.shape[1])
    model = lg.Harmonic("precomputed", class_prior=dict(enumerate(prior))).fit(W, y)
    assert_array_equal(model.transduction_[U], (F * prior / F[U].sum(axis=0)).argmax(axis=1)[U])


@pytest.mark.parametrize("epsilon", [0, 1e-6, 0.1])
def test_harmonic_folds_equal_the_literal_version(problem, epsilon):
    W, y = problem
    result = lg.Harmonic("precomputed", epsilon=epsilon).fit(W, y).leave_one_out()
    held_out, mean = dense.folds(W, y, epsilon)
    assert_close(result.scores, held_out)
    entropy = dense.entropy(mean[y < 0]).mean()
    assert result.stability == pytest.approx(1 - entropy / np.log2(y.max() + 1), abs=1e-6)


def test_matern_folds_keep_the_kernels_scale(problem):
    W, y = problem
    expected = [
        methods.matern(W, dense.hidden(y, t), 2, 0.01, 0.01, y >= 0)[t]
        for t in np.flatnonzero(y >= 0)
    ]
    assert_close(lg.Matern("precomputed").fit(W, y).leave_one_out().scores, expected, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        lg.Harmonic(importance="kld", importance_threshold=None),
        lg.Spreading(importance="minmax", importance_threshold=None),
        lg.MeasurePropagation(),
    ],
    ids=repr,
)
def test_an_iteration_that_runs_out_of_steps_warns(model):
    with pytest.warns(ConvergenceWarning, match="residual"):
        clone(model).set_params(max_iter=3).fit(*blobs()[:2])


@pytest.mark.parametrize(("power", "tau"), [(2, 0.02), (4, 0.1), (8, 0.3)])
@pytest.mark.parametrize("held_whole", [True, False])
def test_materns_polynomial_gives_the_literal_scores(power, tau, held_whole, monkeypatch):
    X, y, _ = blobs(400, 3, 7)
    W = weights(X)
    monkeypatch.setattr(Krylov, "solve", Mock(side_effect=AssertionError))
    monkeypatch.setattr(matern, "_HALF_POWER_BYTES", 1e9 * held_whole)
    method = method_of(lg.Matern(power=power, tau=tau, noise=0.1, tol=1e-5))
    found = method.solve(Task(MatrixGraph.of(W), Targets.of(read_labels(y, 400, -1))))
    assert_allclose(
        found.scores, methods.matern(W.toarray(), y, power, tau, 0.1, y >= 0), atol=1e-3
    )
    assert found.residual <= 1e-5


@pytest.mark.parametrize("tau", [1e-12, 1e-6, 1e-3])
def test_a_kernel_of_long_reach_is_not_taken_for_a_polynomial(tau):
    assert resolvent_series(Walk.from_weights(weights(blobs()[0])), 1 / (1 + tau), 1, 1e-4) is None
