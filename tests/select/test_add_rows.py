"""Rows that join a fitted model."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, make_blobs

import labelgraph as lg


def blobs(n=400, seed=0):
    X, truth = make_blobs(n, 5, centers=3, random_state=seed)
    return X, truth, np.where(np.arange(n) < 30, truth, -1)


def low():
    return lg.GraphClassifier(effort="low")


@pytest.mark.parametrize("search", ["exact", "cells"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_grown_graph_is_nearly_that_of_all_the_rows(search, metric, form):
    X, _, y = blobs(900)
    X[[50, 700, 851]] = 0
    builder = lg.KNNGraph(metric=metric, search=search)
    model = lg.Spreading(builder).fit(form(X[:600]), y[:600])
    for part in (slice(600, 750), slice(750, 800), slice(800, 851), slice(851, 852)):
        model.add_rows(form(X[part]))
    model.add_rows(X[852:])
    whole = lg.Spreading(lg.KNNGraph(metric=metric)).fit(form(X), y)
    # An approximate search aims at 98% of what the exact one finds.
    least = 0.96 * (1 if search == "exact" else 0.98)
    assert np.mean(model.graph_.distances_ <= whole.graph_.distances_[:, -1:] + 1e-9) > least
    assert (model.graph_.neighbors_[:600] >= 600).any(axis=1).mean() > 0.8
    assert (model.graph_.neighbors_ != np.arange(900)[:, None]).all()
    assert np.mean(model.transduction_ == whole.transduction_) > 0.98
    assert model.graph_.recall_ > 0.9
    # The index has the added rows too, so each finds itself.
    np.testing.assert_allclose(model.predict_proba(X[860:]), model.label_distributions_[860:])


def test_a_complete_graph_stays_complete():
    X, _, y = blobs(60)
    model = lg.Harmonic(lg.KNNGraph(None)).fit(X[:50], y[:50]).add_rows(X[50:])
    whole = lg.Harmonic(lg.KNNGraph(None)).fit(X, y)
    np.testing.assert_allclose(model.scores_, whole.scores_, atol=1e-6)


def test_a_model_of_few_rows_gains_neighbours():
    X, _, y = blobs(60)
    assert low().fit(X[:8], y[:8]).add_rows(X[8:]).graph_.neighbors_.shape == (60, 10)


@pytest.mark.parametrize("graph", [None, lg.KNNGraph(7)])
def test_added_rows_are_labelled_saved_and_added_to(graph, tmp_path):
    X, truth = load_digits(return_X_y=True)
    X, truth = X[:450, 20:44], truth[:450]
    y = np.where(np.arange(450) < 60, truth, -1)
    model = lg.GraphClassifier(graph).fit(X[:350], y[:350])
    expected = model.predict(X[350:400])
    lg.save(model.add_rows(X[350:400]), tmp_path / "model.lgz")
    np.testing.assert_array_equal(model.transduction_[350:], expected)
    model = lg.load(tmp_path / "model.lgz").add_rows(X[400:])
    assert model.results().shape[0] == model.graph_.weights_.shape[0] == 450
    assert np.mean(model.transduction_ == truth) > 0.65
    np.testing.assert_array_equal(model.predict(X[400:]), model.transduction_[400:])
    assert len(model.explain(420)) == 5


def test_a_new_class_among_the_new_rows_is_suggested_and_learned():
    X, _, y = blobs()
    model = low().fit(X, y).set_params(unlike_rows="flag")
    with pytest.warns(lg.UnreachedWarning):
        model.add_rows(np.random.default_rng(0).normal(40, 1, (60, 5)))
    assert model.far_from_labels_[400:].all()
    picks = model.suggest_labels(5)
    y = np.pad(y, (0, 60), constant_values=-1)
    y[picks[picks >= 400]] = 9
    assert (model.update(y).transduction_[400:] == 9).all()
    assert model.far_from_labels_[400:].mean() < 0.2


@pytest.mark.parametrize("make", [low, lg.Harmonic])
def test_labels_come_with_the_rows(make):
    X, truth, y = blobs()
    names = np.array(["b", "c", "d", None])
    model = make().fit(X, names[y])
    model.add_rows(np.random.default_rng(0).normal(40, 1, (30, 5)), ["a", "a"] + [None] * 28)
    assert model.classes_.tolist() == ["a", "b", "c", "d"]
    assert np.mean(model.transduction_ == [*names[truth], *"a" * 30]) > 0.97


def test_many_additions_end_where_a_fit_does():
    X, truth = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, truth = X[order], truth[order]
    y = np.where(np.arange(len(X)) < 60, truth, -1)
    model = low().fit(X[:600], y[:600])
    for part in np.array_split(X[600:], 10):
        model.add_rows(part)
    fitted = np.mean(low().fit(X, y).transduction_ == truth)
    assert np.mean(model.transduction_ == truth) > fitted - 0.015


def test_names_are_kept_and_must_be_new():
    X, truth, y = blobs()
    frame = pd.DataFrame(X, [f"r{at}" for at in range(400)], list("abcde"))
    frame["kind"] = np.array(["p", "q", "r"])[truth]
    model = low().fit(frame[:350], y[:350])
    for rows, cause in ((frame[349:], "'r349' already"), (frame[350:].reset_index(), "names")):
        with pytest.raises(ValueError, match=cause):
            model.add_rows(rows)
    model.add_rows(frame.iloc[350:, ::-1], pd.Series({"r399": 7, "r351": truth[351]}))
    assert model.results().index.equals(frame.index)
    assert model.results()["prediction"]["r399"] == 7


def test_rows_that_were_only_counted_go_on_counting():
    X, _, y = blobs()
    frame = pd.DataFrame(X)
    model = low().fit(frame[:350], y[:350])
    with pytest.raises(ValueError, match="already"):
        model.add_rows(frame[340:])
    model.add_rows(frame[350:380]).add_rows(frame[380:].reset_index(drop=True))
    assert model.results().index.equals(frame.index)


@pytest.mark.parametrize(
    ("rows", "y"), [(np.ones((3, 4)), None), (np.ones((3, 5)), [0]), (np.ones((2, 5)), [0.37, 1])]
)
def test_a_failure_leaves_the_model(rows, y):
    X, _, known = blobs()
    model = low().fit(X, known)
    before = model.results()
    with pytest.raises(ValueError, match=r"features|length|continuous"):
        model.add_rows(rows, y)
    pd.testing.assert_frame_equal(model.results(), before)


def test_a_given_network_is_refused():
    X, _, y = blobs()
    network = lg.Graph(lg.KNNGraph().fit(X).weights_)
    for model in (lg.GraphClassifier(network, effort="low"), lg.AnchorGraph()):
        with pytest.raises(ValueError, match="Fit again on all the rows"):
            model.fit(X, y).add_rows(X[:3] + 1)


def test_groups_grow_with_the_rows():
    X, _, y = blobs()
    groups = np.arange(400) % 25
    model = low().fit(X[:300], y[:300], groups[:300]).add_rows(X[300:320], groups=groups[:320])
    model.add_rows(X[320:340], groups=groups[320:340])
    with pytest.warns(UserWarning, match="a group of its own"):
        model.add_rows(X[340:])
    assert len(model.update(y).transduction_) == 400


def test_the_regressor_takes_rows(tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3))
    truth = pd.DataFrame({"u": 2 * X[:, 0], "v": X[:, 1] - X[:, 2]})
    y = truth.where(truth.index.to_series() % 5 == 0, axis=0)
    model = lg.GraphRegressor(effort="low").fit(X[:300], y[:300])
    expected = model.predict(X[300:340])
    np.testing.assert_allclose(model.add_rows(X[300:340]).transduction_[300:], expected)
    lg.save(model, tmp_path / "model.lgz")
    model = lg.load(tmp_path / "model.lgz")
    model.add_rows(X[340:], y[340:][["v", "u"]].reset_index(drop=True))
    np.testing.assert_array_equal(model.transduction_[345], truth.loc[345])
    assert np.abs(model.transduction_ - truth.to_numpy()).mean() < 0.1
    assert "prediction_u" in model.results()


@pytest.mark.parametrize("model", [lg.Harmonic(), lg.GraphRegressor(effort="low")], ids=repr)
def test_threads_that_add_rows_and_labels_lose_none(model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(640, 3))).rename(index="r{}".format)
    y = (X[0] > 0).astype(float)
    model.fit(X[:600], y[:40])
    start = threading.Barrier(4)

    def add(first):
        start.wait()
        model.add_rows(X[first : first + 10]).update(y[:60])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(600, 640, 10)))
    assert sorted(pickle.loads(pickle.dumps(model)).results().index) == sorted(X.index)
    np.testing.assert_allclose(model.transduction_[:60], y[:60], atol=1e-6)
