import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from labelgraph.inference.fit import fit_of
from labelgraph.linalg import probes
from tests.reference import harmonic as dense
from tests.samples import blobs, each, line, weights

pytestmark = pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
CLOSED_FORMS = [lg.Harmonic, lg.Spreading, lg.PGP, lg.Poisson]


def assert_equals_refits(model, X, y, scores=True):
    result = clone(model).fit(X, y).leave_one_out()
    refits = [clone(model).fit(X, dense.hidden(y, t)) for t in result.indices]
    assert_array_equal(result.indices, np.flatnonzero(y >= 0))
    pairs = list(zip(refits, result.indices, strict=True))
    assert_array_equal(result.predictions, [refit.transduction_[t] for refit, t in pairs])
    if scores:
        expected = np.array([refit.scores_[t] for refit, t in pairs])
        assert_allclose(result.scores, expected, atol=1e-5 * np.abs(expected).max())
    assert result.exact
    assert result.accuracy == np.mean(result.predictions == y[y >= 0])
    return result, refits


@pytest.mark.parametrize("decision", ["argmax", "cmn", "auto"])
@pytest.mark.parametrize("n", [100, 360])
@each([*CLOSED_FORMS, lg.MeasurePropagation, lg.AnchorGraph])
def test_folds_equal_refits(kind, n, decision):
    X, y, _ = blobs(n, 3, 5, seed=n)
    result, refits = assert_equals_refits(kind(decision=decision), X, y)
    if kind is not lg.Poisson and decision == "argmax":
        mean = np.maximum(np.mean([refit.scores_[y < 0] for refit in refits], axis=0), 0)
        entropy = dense.entropy(mean / mean.sum(axis=1, keepdims=True)).mean()
        assert result.stability == pytest.approx(1 - entropy / np.log2(3), abs=1e-4)


@each([lg.Harmonic, lg.Spreading, lg.PGP])
def test_folds_with_importance_equal_refits_on_both_sides_of_the_gate(kind):
    X, y, _ = blobs(60, 2, 8)
    value = kind().fit(X, y).nonsmoothness_
    for threshold in (value + 1e-6, None):
        assert_equals_refits(kind(importance="ambiguity", importance_threshold=threshold), X, y)


@each([*CLOSED_FORMS, lg.Matern])
def test_a_label_alone_in_its_component_is_predicted_as_a_refit_would(kind):
    X, y, _ = blobs(120, 2, 5, spread=6)
    alone = np.flatnonzero(y == 1)[0]
    X[[alone, *np.flatnonzero(y < 0)[:20]], 3] += 1000
    result, _ = assert_equals_refits(kind(), X, y, scores=False)
    assert np.isfinite(result.scores).all()


@each([lg.Spreading, lg.PGP])
def test_folds_whose_nearest_label_is_far_away(kind):
    W, y = line(900)
    y[[200, 520]] = 0, 1
    assert_equals_refits(kind("precomputed", decision="argmax"), W, y)


@pytest.mark.parametrize("epsilon", [0, 1e-3])
@pytest.mark.parametrize("tol", [1e-6, 1e-8])
def test_quadratic_forms_are_as_exact_as_whole_solves(epsilon, tol):
    X, y, _ = blobs(20_000, 3, 7, n_features=3)
    W, model = weights(X, 10), lg.Harmonic("precomputed", epsilon=epsilon)
    whole = clone(model).set_params(solver="cg", tol=1e-11).fit(W, y).leave_one_out()
    quick = model.set_params(tol=tol).fit(W, y).leave_one_out()
    fit = fit_of(model)
    assert fit.task.solution(fit.method).system.return_probabilities() is not None
    assert_allclose(quick.scores, whole.scores, atol=max(20 * tol, 1e-6))


@each(CLOSED_FORMS)
def test_groups_agree_with_exact_folds_and_say_so(kind):
    X, y, _ = blobs(4000, 3, 200)
    model = kind("precomputed").fit(weights(X, 10), y)
    exact, rough = model.leave_one_out(exact=True), model.leave_one_out(exact=False)
    assert exact.exact
    assert not rough.exact
    assert np.mean(exact.predictions == rough.predictions) >= 0.98


@each(CLOSED_FORMS)
def test_panels_and_pickling_change_nothing(kind, monkeypatch):
    model = kind().fit(*blobs(400, 3, 14)[:2])
    expected = model.leave_one_out().scores
    monkeypatch.setattr(probes, "_PANEL_SCORES", 1)
    with warnings.catch_warnings(action="error"):
        found = pickle.loads(pickle.dumps(model)).leave_one_out().scores
    assert_allclose(found, expected, atol=1e-7)
