"""What every estimator promises."""

import copy
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelgraph as lg
from tests.public_api import fitted_attributes
from tests.samples import BUILDERS, CLASSIFIERS, GRAPH_METHODS, blobs, each, quick

EXPECTED_FAILURES = {"check_classifiers_classes": "-1 marks a row with no label"}


@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
@parametrize_with_checks(
    [*map(quick, CLASSIFIERS + BUILDERS)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
@parametrize_with_checks(
    [kind() for kind in CLASSIFIERS + BUILDERS if quick(kind).get_params() != kind().get_params()],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks_with_the_default_search(estimator, check):
    check(estimator)


@each(CLASSIFIERS)
def test_the_fitted_result(kind):
    X, y, truth = blobs(200, spread=4)
    before = copy.deepcopy((X, y))
    model = kind().fit(X, y)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_allclose(model.label_distributions_.sum(axis=1), 1)
    assert model.label_distributions_.min() >= 0
    assert_array_equal(model.label_distributions_.argmax(axis=1), model.transduction_)
    assert_array_equal(model.transduction_[y >= 0], y[y >= 0])
    assert model.reached_.all()
    assert np.mean(model.transduction_ == truth) > 0.9
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])

    new, some, new_truth = blobs(150, per_class=10, spread=4, seed=1)
    right = model.predict(new) == new_truth
    assert right.mean() > 0.9
    assert np.mean(model.predict(X + 0.01)[y < 0] == model.transduction_[y < 0]) > 0.97
    assert model.score(new, some) == right[some >= 0].mean()
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(new), model.predict_proba(new)
    )


@each(GRAPH_METHODS)
def test_a_new_row_gets_the_weighted_mean_of_its_nearest_rows(kind):
    X, y, _ = blobs(100)
    model, new = kind(lg.KNNGraph(5, kernel="gaussian", bandwidth=1.5)).fit(X, y), X[:20] + 0.3
    squared = cdist(new, X, "sqeuclidean")
    shares = np.exp(-squared / 1.5**2) * (squared <= np.sort(squared, axis=1)[:, 4:5])
    expected = shares @ model.label_distributions_ / shares.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(new), expected)
    assert_allclose(model.predict_proba(X), model.label_distributions_)


@each(CLASSIFIERS + BUILDERS)
def test_dir_lists_the_attributes_that_the_docstring_does(kind, tmp_path):
    X, y, _ = blobs(60, 2, 10)
    documented = set(re.findall(r"(?m)^(\w+_) : ", kind.__doc__))
    lg.save(model := kind().fit(pd.DataFrame(X).add_prefix("x"), y), tmp_path / "model")
    for one in (model, lg.load(tmp_path / "model")):
        assert {name for name in fitted_attributes(one) if hasattr(one, name)} == documented
    assert "fit" in dir(kind())
    assert not any(hasattr(kind(), name) for name in documented)


@each(GRAPH_METHODS)
def test_parameters_that_are_set_after_a_fit_change_nothing_of_it(kind):
    X, y, _ = blobs(60, 3, 3)
    y[np.flatnonzero(y == 0)[0]] = -1
    model, untouched = kind().fit(X, y), kind().fit(X, y)
    changes = {"alpha": 0.5, "epsilon": 0.3, "power": 5, "mu": 9, "importance": "kld"}
    own = {name: value for name, value in changes.items() if name in model.get_params()}
    model.set_params(decision="cmn", graph="precomputed", **own)
    expected = untouched.leave_one_out()
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(one.leave_one_out().scores, expected.scores, atol=1e-12)
        assert_array_equal(one.leave_one_out().predictions, expected.predictions)
        assert_array_equal(one.predict_proba(X + 0.1), untouched.predict_proba(X + 0.1))


@each(CLASSIFIERS)
def test_the_diagnostics(kind):
    X, y, _ = blobs(200, spread=4)
    with pytest.raises(NotFittedError):
        kind().leave_one_out()
    model = kind().fit(X, y)
    result = model.leave_one_out()
    assert model.scores_.shape == (200, 3)
    if kind is not lg.GraphClassifier:
        assert model.n_iter_ >= 1
        assert model.residual_ <= getattr(model, "tol", 1e-5)
        assert_array_equal(model.importance_, 1)
    assert result.scores.shape == (12, 3)
    assert result.accuracy > 0.8
    assert 0 < result.stability <= 1


@pytest.mark.parametrize("builder", [kind() for kind in BUILDERS], ids=repr)
@each(GRAPH_METHODS)
def test_any_builder_works_with_any_method(kind, builder):
    X, y, truth = blobs(90, spread=4)
    builder = clone(builder)
    model = kind(builder).set_params(graph__n_neighbors=7).fit(X, y)
    assert model.graph_.neighbors_.shape == (90, 7)
    assert not hasattr(builder, "weights_")
    assert model.score(X + 0.01, truth) > 0.8


@each(CLASSIFIERS)
def test_a_refit_forgets_and_a_failed_one_keeps_the_old_model(kind):
    X, y, _ = blobs(90)
    model = kind().fit(*blobs(60, 2, seed=3)[:2]).fit(X, y)
    expected = kind().fit(X, y).predict_proba(X + 0.1)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.zeros(90))
    assert_array_equal(model.predict_proba(X + 0.1), expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (lg.Harmonic(epsilon=1), "epsilon"),
        (lg.Harmonic(epsilon=float("nan")), "epsilon"),
        (lg.Harmonic(solver="lu"), "solver"),
        (lg.Harmonic(tol=0), "tol"),
        (lg.Harmonic(max_iter=2.5), "max_iter"),
        (lg.Harmonic(decision="max"), "decision"),
        (lg.Harmonic(class_prior=[1, 2]), "class_prior"),
        (lg.Harmonic(class_prior=[1, 2, -1]), "class_prior"),
        (lg.Harmonic(graph="knn"), "graph"),
        (lg.Harmonic(lg.KNNGraph(0)), "n_neighbors"),
        (lg.Harmonic(n_jobs=0), "n_jobs"),
        (lg.Harmonic(random_state="seed"), "random_state"),
        (lg.Harmonic(unlabeled=[[0, 1]]), "unlabeled"),
        (lg.Spreading(alpha=1), "alpha"),
        (lg.PGP(importance="entropy"), "importance"),
        (lg.MeasurePropagation(mu=-1), "mu"),
        (lg.Matern(power=0), "power"),
        (lg.AnchorGraph(n_anchors=0), "n_anchors"),
        (lg.KNNGraph(kernel="rbf"), "kernel"),
        (lg.KNNGraph(metric="manhattan"), "metric"),
        (lg.KNNGraph(search="fast"), "search"),
        (lg.KNNGraph(bandwidth=[1, 2]), "bandwidth"),
        (lg.RobustHL(gamma=2), "gamma"),
        (lg.RobustHL(bandwidth=0), "bandwidth"),
        (lg.LOOHL(loss="hinge"), "loss"),
        (lg.BandwidthCV(cv=1), "cv"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(model, name):
    with pytest.raises(ValueError, match=f"{name} must"):
        model.fit(*blobs()[:2])


@each(CLASSIFIERS)
def test_a_warning_points_at_the_callers_line(kind):
    X, y, _ = blobs()
    table = pd.DataFrame(X).add_prefix("x").assign(id=np.arange(len(X)))
    with pytest.warns(UserWarning, match="'id'") as caught:
        make_pipeline(kind()).fit(table, y)
    assert {one.filename for one in caught} == {__file__}
