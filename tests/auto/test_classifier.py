from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from benchmarks.data import error
from labelgraph._core.labels import read_labels
from labelgraph.auto import selection, supervised
from labelgraph.auto.blend import Panel
from labelgraph.auto.candidates import EFFORTS
from labelgraph.auto.spreaders import Spreader
from tests.samples import blobs, weights


def with_noise(X, columns=20):
    return np.hstack([X, 3 * np.random.default_rng(1).standard_normal((len(X), columns))])


@pytest.fixture(scope="module")
def fit():
    X, y, truth = blobs(900, 3, 40, spread=2.2)
    return lg.GraphClassifier().fit(X, y), y, truth


def test_the_estimate_and_the_confidence_are_near_the_truth(fit):
    model, y, truth = fit
    accuracy, (low, high) = 1 - error(model.transduction_, truth, y), model.accuracy_interval_
    assert low < accuracy < high
    assert low < model.estimated_accuracy_ < high < low + 0.15
    assert model.label_distributions_[y < 0].max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_the_table_of_candidates_and_the_summary(fit):
    table, summary = fit[0].candidates_, fit[0].summary()
    assert {"raw", "learned", "labels only"} <= set(table["features"])
    assert {"Harmonic()", "Spreading()", "PGP()", "Poisson()"} <= set(table["method"])
    assert table["weight"].sum() == pytest.approx(1)
    assert table["method"][0] in summary
    assert f"{fit[0].estimated_accuracy_:.1%}" in summary


def test_suggestions_are_unlabelled_doubtful_and_apart(fit):
    model, y, _ = fit
    rows, confidence = model.suggest_labels(12), model.label_distributions_.max(axis=1)
    assert len(set(rows)) == 12
    assert (y[rows] < 0).all()
    assert confidence[rows].mean() < confidence[y < 0].mean() - 0.1
    assert model.graph_.weights_[rows][:, rows].nnz == 0
    assert_array_equal(np.sort(model.suggest_labels(10**6)), np.flatnonzero(y < 0))


def test_random_labels_get_no_credit_from_learning_or_choosing():
    estimates = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        y = np.append(rng.permutation(80) % 2, np.full(150, -1))
        estimates.append(
            lg.GraphClassifier().fit(rng.normal(size=(230, 30)), y).estimated_accuracy_
        )
    assert np.mean(estimates) < 0.62


def test_choosing_among_useless_candidates_is_not_mistaken_for_skill():
    rng = np.random.default_rng(0)
    labels = read_labels(np.arange(100) % 2, 100, -1)
    scores = rng.standard_normal((150, 100, 2))
    blend, judged = Panel(scores, labels, ["one"] * 150).judged_blend(0)
    assert np.mean(blend.mix(scores).argmax(axis=1) == labels.given) > 0.6
    assert np.mean(judged.argmax(axis=1) == labels.given) < 0.55


def test_flipped_labels_are_ranked_first():
    X, y, _ = blobs(400, 3, 20, spread=4)
    flipped = np.flatnonzero(y >= 0)[:6]
    y[flipped] = (y[flipped] + 1) % 3
    ranked = lg.GraphClassifier(effort="low").fit(X, y).suspect_labels()
    assert roc_auc_score(ranked["row"].isin(flipped), ranked["suspicion"]) > 0.97
    assert_array_equal(ranked["label"], y[ranked["row"]])


def test_it_does_no_harm_where_a_graph_does_not_help():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 2
    X = 10 * rng.normal(size=(600, 12)) @ rng.normal(size=(12, 14)) + rng.normal(size=(600, 14)) / 9
    X[:, 0] += 3 * truth
    y = np.where(np.arange(500) < 60, truth[:500], -1)
    model = lg.GraphClassifier().fit(X[:500], y)
    assert lg.Harmonic().fit(X[:500], y).score(X[500:], truth[500:]) < 0.7
    assert model.score(X[500:], truth[500:]) > 0.95


@pytest.mark.parametrize("per_class", [1, 25, 200])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_large_input_is_compared_on_a_sample(monkeypatch, per_class, container):
    monkeypatch.setitem(EFFORTS, "medium", replace(EFFORTS["medium"], n_unlabeled=200, n_labels=90))
    monkeypatch.setattr(selection, "_MATERN_LABELS", 300)
    X, y, truth = blobs(1200, 3, per_class, spread=5)
    X = with_noise(X, 8 * (per_class > 1))
    model = lg.GraphClassifier().fit(container(X), y)
    accuracy = 1 - error(model.transduction_, truth, y)
    assert accuracy > 0.95
    assert model.score(X + 0.01, truth) > 0.95
    if per_class == 1:
        assert model.accuracy_interval_ == (0, 1)
    else:
        assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.05)


def test_a_given_builder_is_the_only_graph():
    X, y, _ = blobs(150, 2, 12)
    model = lg.GraphClassifier(lg.KNNGraph(6)).fit(X, y)
    assert_array_equal(model.scores_, lg.GraphClassifier("precomputed").fit(weights(X), y).scores_)
    assert_array_equal(model.predict(X), model.transduction_)
    with pytest.raises(ValueError, match="honest"):
        lg.GraphClassifier(lg.RobustHL()).fit(X, y)


def test_effort_trades_candidates_for_time():
    X, y, _ = blobs(150, 2, 12)
    counts = [len(lg.GraphClassifier(effort=effort).fit(X, y).candidates_) for effort in EFFORTS]
    assert counts == sorted(set(counts))


def test_candidates_are_the_public_methods():
    X, y, _ = blobs(200, 3, 8)
    spreader = Spreader(lg.KNNGraph(6).fit(X), read_labels(y, 200, -1))
    for name, model in (
        ("Poisson()", lg.Poisson()),
        ("Matern(power=4, tau=0.1, noise=0.3)", lg.Matern(power=4, tau=0.1, noise=0.3)),
    ):
        model.set_params(graph="precomputed").fit(weights(X), y)
        assert_allclose(spreader.solve(name)[0], model.scores_, atol=1e-6)
        assert_allclose(spreader.held_out(name), model.leave_one_out().scores, atol=1e-6)


def test_the_stored_forest_votes_as_scikit_learns():
    X, _, truth = blobs(200)
    forest, held_out = supervised.MODELS["random forest"](X, read_labels(truth, 200, -1), 0)
    peer = RandomForestClassifier(150, random_state=0, oob_score=True).fit(X, truth)
    assert_allclose(forest.scores(X + 0.2) ** 2, peer.predict_proba(X + 0.2), atol=1e-6)
    assert_allclose(held_out**2, peer.oob_decision_function_, atol=1e-6)


def test_the_discriminant_predicts_as_scikit_learns():
    X, _, truth = blobs(300)
    X = X @ np.random.default_rng(0).normal(size=(4, 4))
    model, _ = supervised.MODELS["discriminant"](X, read_labels(truth, 300, -1), 0)
    peer = LinearDiscriminantAnalysis().fit(X, truth)
    assert np.mean(model.scores(X).argmax(axis=1) == peer.predict(X)) > 0.97
