"""An update gives what a refit on the same graph gives, and `explain` adds up."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from labelgraph.linalg.system import LinearSystem
from tests.samples import CLASSIFIERS, GRAPH_METHODS, METHODS, blobs, each, weights


def relabelled(y, truth, rng):
    """Add, change or remove a few labels. Class 3 comes and goes."""
    y, action = y.copy(), rng.choice(["add", "add", "add", "change", "remove", "class"])
    rows = rng.choice(np.flatnonzero((y < 0) == (action == "add")), rng.integers(1, 4))
    if action == "class":
        y[y == 3 if (y == 3).any() else rows] = -1 if (y == 3).any() else 3
    else:
        y[rows] = {"add": truth[rows], "change": rng.integers(3), "remove": -1}[action]
    return y


@pytest.mark.parametrize("seed", range(2))
@each(METHODS)
def test_any_sequence_of_updates_equals_a_refit(kind, seed):
    X, y, truth = blobs(400, seed=seed)
    rng, model = np.random.default_rng(seed), kind(random_state=0).fit(X, y)
    for _ in range(8):
        y = relabelled(y, truth, rng)
        assert model.update(y) is model
        fresh = clone(model).fit(X, y)
        assert_array_equal(model.classes_, fresh.classes_)
        assert_allclose(model.scores_, fresh.scores_, atol=1e-6 * np.abs(fresh.scores_).max())
        assert_allclose(model.label_distributions_, fresh.label_distributions_, atol=1e-5)
    if kind is not lg.MeasurePropagation:
        assert_allclose(model.leave_one_out().scores, fresh.leave_one_out().scores, atol=1e-5)
    assert_allclose(model.predict_proba(X[:9] + 0.1), fresh.predict_proba(X[:9] + 0.1), atol=1e-5)


@pytest.mark.parametrize("epsilon", [0, 1e-6, 0.05])
def test_harmonic_solves_one_column_for_each_new_label(monkeypatch, epsilon):
    X, y, truth = blobs(500)
    W = sp.block_diag([weights(X), np.ones((4, 4))], format="csr")
    y, truth, graph = np.append(y, [-1] * 4), np.append(truth, [0] * 4), lg.Graph(W)
    widths, solve = [], LinearSystem.solve

    def counted(self, rhs, *rest, **more):
        widths.append(rhs.shape[1])
        return solve(self, rhs, *rest, **more)

    with warnings.catch_warnings(action="ignore", category=lg.UnreachedWarning):
        model = lg.Harmonic(graph, epsilon=epsilon).fit(None, y)
        monkeypatch.setattr(LinearSystem, "solve", counted)
        for count in (1, 2, 1):
            rows = np.flatnonzero(y < 0)[:count]
            y[rows] = truth[rows]
            model.update(y)
        assert widths == [1, 2, 1]
        assert model.residual_ <= model.tol
        assert_allclose(model.scores_, clone(model).fit(None, y).scores_, atol=1e-7)
    y[-1] = 2
    assert_array_equal(model.update(y).transduction_[-4:], 2)


@each(CLASSIFIERS)
def test_a_loaded_model_updates_and_a_failed_update_changes_nothing(kind, tmp_path):
    X, y, truth = blobs(spread=5)
    lg.save(kind().fit(X, y), tmp_path / "model")
    model = lg.load(tmp_path / "model")
    before = model.label_distributions_
    for bad, cause in ((y[1:], "length"), (np.minimum(y, 0), "one class")):
        with pytest.raises(ValueError, match=cause):
            model.update(bad)
    assert_array_equal(model.label_distributions_, before)
    names = np.array(["a", "b", "c", ""])
    y[:5] = truth[:5]
    assert np.mean(model.update(names[y]).transduction_ == names[truth]) > 0.9


@each([kind for kind in METHODS if kind is not lg.MeasurePropagation])
def test_influences_sum_by_class_to_the_scores(kind):
    X, y, _ = blobs(350)
    model = kind().fit(X, y)
    for row in (*np.flatnonzero(y < 0)[:2], np.flatnonzero(y >= 0)[0]):
        table = model.explain(row, n=100)
        assert table["influence"].is_monotonic_decreasing
        assert_array_equal(table["label"], y[table["row"]])
        sums = table.groupby("label")["influence"].sum()
        assert_allclose(sums, model.scores_[row], atol=1e-6 * np.abs(model.scores_).max())


@pytest.mark.parametrize("epsilon", [0, 0.01])
def test_harmonic_influences_are_the_dense_basis(epsilon):
    X, y, _ = blobs(350)
    W, known = weights(X).toarray(), y >= 0
    P = epsilon / len(W) + (1 - epsilon) * W / W.sum(axis=1, keepdims=True)
    basis = np.linalg.solve(np.eye(np.sum(~known)) - P[~known][:, ~known], P[~known][:, known])
    model = lg.Harmonic(lg.Graph(W), epsilon=epsilon).fit(None, y)
    table = model.explain(np.flatnonzero(~known)[5], n=100).sort_values("row")
    assert_allclose(table["influence"], basis[5], atol=1e-7)


@each([*GRAPH_METHODS, lg.GraphClassifier])
def test_the_heaviest_label_is_of_the_rows_own_cluster(kind):
    X, y, truth = blobs(spread=5)
    model, rows = kind().fit(X, y), np.flatnonzero(y < 0)[:3]
    assert [model.explain(row, n=1)["label"].item() for row in rows] == truth[rows].tolist()
    with pytest.raises(ValueError, match="position below 120"):
        model.explain(120)


@each([lg.Harmonic, lg.GraphClassifier])
def test_results_keep_the_index_and_updates_follow_it(kind, tmp_path):
    X, y, _ = blobs(spread=5)
    frame = pd.DataFrame(X, index=pd.Index([f"r{i}" for i in range(len(X))], name="id"))
    lg.save(kind().fit(frame, y), tmp_path / "model")
    model = lg.load(tmp_path / "model")
    results = model.results()
    pd.testing.assert_index_equal(results.index, frame.index, exact=False)
    assert_array_equal(results["prediction"], model.transduction_)
    new = model.results(frame[7:9] + 0.01)
    assert list(new.index) == ["r7", "r8"] and list(new) == list(results)
    assert_array_equal(
        model.update(pd.Series(y, frame.index)[::-1]).transduction_[y >= 0], y[y >= 0]
    )
