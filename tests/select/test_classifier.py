import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from benchmarks.data import error
from tests.samples import blobs, weights

EFFORTS = ("low", "medium", "high")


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
    assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.05)
    # Wilson's interval is another formula for nearly the same thing. The labels count as 84.
    wilson = binomtest(round(84 * model.estimated_accuracy_), 84).proportion_ci(method="wilson")
    assert_allclose([low, high], wilson, atol=0.015)
    assert model.label_distributions_[y < 0].max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_the_table_of_candidates_and_the_summary(fit):
    table, summary = fit[0].candidates_, fit[0].summary()
    assert {"raw", "learned", "labels only"} <= set(table["features"])
    assert {"Poisson", "random forest", "discriminant"} <= set(table["method"])
    assert table["weight"].sum() == pytest.approx(1)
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


def test_a_given_builder_is_the_only_graph():
    X, y, _ = blobs(150, 2, 12)
    model = lg.GraphClassifier(lg.KNNGraph(6)).fit(X, y)
    assert set(model.candidates_["features"]) == {"given", "labels only"}
    assert_array_equal(model.graph_.weights_.toarray(), weights(X).toarray())
    assert np.mean(model.predict(X + 1e-3)[y < 0] == model.transduction_[y < 0]) > 0.95
    with pytest.raises(ValueError, match="estimated accuracy too high"):
        lg.GraphClassifier(lg.RobustHL()).fit(X, y)


def test_effort_trades_candidates_for_time():
    X, y, _ = blobs(150, 2, 12)
    counts = [len(lg.GraphClassifier(effort=effort).fit(X, y).candidates_) for effort in EFFORTS]
    assert counts == sorted(set(counts))


@pytest.fixture(scope="module")
def unlike_scales():
    X, y, _ = blobs(150, 2, 9, spread=4)
    X = X * [1, 1, 500, 500]
    return lg.GraphClassifier(effort="low").fit(X, y), X


def test_its_graph_shows_how_the_features_were_scaled(unlike_scales):
    model, X = unlike_scales
    assert_allclose(model.graph_.bandwidth, X.std(axis=0))
    again = clone(model.graph_).fit(X)
    assert_allclose(again.weights_.toarray(), model.graph_.weights_.toarray())


def test_it_says_that_its_folds_are_not_exact(unlike_scales):
    assert not unlike_scales[0].leave_one_out().exact


@pytest.mark.parametrize("per_class", [1, 25, 500])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.slow
def test_large_input_learns_a_metric_only_where_it_wins(per_class, container):
    X, y, truth = blobs(9000, 3, per_class, spread=5)
    X = with_noise(X, 12 * (per_class > 1))
    model = lg.GraphClassifier().fit(container(X), y)
    accuracy = 1 - error(model.transduction_, truth, y)
    assert accuracy > 0.97
    assert model.score(X[:900] + 0.01, truth[:900]) > 0.97
    table = model.candidates_
    if per_class == 1:
        assert model.accuracy_interval_ == (0, 1)
    else:
        assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.05)
        best = table.loc[table["brier"].idxmin(), "features"]
        assert (best == "learned") == ("learned" in set(table["features"]))


@pytest.mark.slow
@pytest.mark.parametrize(("n_labels", "n_tried"), [(100, 2), (400, 1)])
def test_large_input_learns_on_every_fold_only_if_the_first_show_a_gain(
    n_labels, n_tried, tmp_path
):
    def fitted(X, truth, folder):
        y = np.where(np.arange(9000) < n_labels, truth, -1)
        model = lg.GraphClassifier().fit(X, y, checkpoint=folder)
        return model, len(list(folder.glob("round-1-*")))

    X, truth = make_moons(9000, noise=0.07, random_state=0)
    model, n_learned = fitted(with_noise(X, 12), truth, tmp_path / "noisy")
    assert (model.candidates_["features"][0], n_learned) == ("learned", 4)
    # No weights of columns help where each of many columns tells a little.
    X = np.random.default_rng(0).normal(size=(9000, 100)) + 0.3 * truth[:, None]
    model, n_learned = fitted(X, truth, tmp_path / "even")
    assert "learned" not in set(model.candidates_["features"])
    assert n_learned == n_tried


def test_the_learned_metric_finds_a_curve_among_noise():
    X, truth = make_moons(700, noise=0.07, random_state=0)
    X, y = with_noise(X, 12), np.where(np.arange(700) < 70, truth, -1)
    model, plain = (lg.GraphClassifier(effort=one).fit(X, y) for one in ("medium", "low"))
    assert error(model.transduction_, truth, y) < 0.5 * error(plain.transduction_, truth, y)
    assert model.candidates_["features"][0] == "learned"
    assert model.feature_importances_[:2].sum() > 0.6
    assert (model.explain(100)["label"] == truth[100]).all()


def test_a_graph_that_was_learned_from_labels_gives_no_estimate():
    X, y, truth = blobs(200, 2, 15, spread=4)
    model = lg.GraphClassifier(lg.RobustHL(n_rounds=1).fit(X, y).to_graph()).fit(X, y)
    assert error(model.transduction_, truth, y) < 0.05
    assert model.accuracy_interval_ == (0, 1)
    assert_array_equal(model.results()["accepted"], y >= 0)
    assert "learned from labels" in model.summary()


@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
def test_more_components_than_groups_keep_their_own_labels():
    chain = sp.diags_array([np.ones(7)] * 2, offsets=[-1, 1])
    truth = np.repeat(np.random.default_rng(0).integers(3, size=2500), 8)
    y = np.where((np.arange(20_000) < 4000) & (np.arange(20_000) % 8 < 2), truth, -1)
    model = lg.GraphClassifier("precomputed").fit(sp.block_diag([chain] * 2500, "csr"), y)
    assert_array_equal(model.reached_, np.arange(20_000) < 4000)
    assert_array_equal(model.transduction_[:4000], truth[:4000])


def test_a_class_of_a_few_rows_is_not_lost_in_a_large_table():
    X, y, truth = blobs(12_000, 2, 20, spread=5)
    X[:6], truth[:6], y[:6] = X[:6] / 9 - 7, 2, [2, 2, -1, -1, -1, -1]
    predicted = lg.GraphClassifier(effort="low").fit(X, y).transduction_
    assert_array_equal(predicted[:6], 2)
    assert np.mean(predicted == truth) > 0.995


@pytest.mark.slow
@pytest.mark.parametrize("n_groups", [None, 3])
def test_tens_of_thousands_of_labels_give_detail_and_an_honest_estimate(n_groups):
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 2))
    truth = (np.floor(25 * X).sum(axis=1) % 2).astype(int)
    y = np.where(np.arange(40_000) < 30_000, truth, -1)
    model = lg.GraphClassifier(effort="low").fit(X, y, n_groups and np.arange(40_000) % n_groups)
    accuracy = 1 - error(model.transduction_, truth, y)
    assert accuracy > 0.9
    assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.03)
    assert model.leave_one_out().accuracy == pytest.approx(accuracy, abs=0.03)


def test_many_labels_in_two_groups():
    X, y, truth = blobs(900, 3, 200, spread=4)
    model = lg.GraphClassifier(effort="low").fit(X, y, np.arange(900) % 2)
    assert error(model.transduction_, truth, y) < 0.02


@pytest.mark.slow
def test_many_labelled_texts_get_a_linear_model():
    rng, truth = np.random.default_rng(0), np.arange(2000) % 4
    words = np.column_stack(
        [4 * rng.integers(60, size=(2000, 2)) + truth[:, None], rng.integers(240, 900, (2000, 8))]
    )
    X = sp.csr_array((rng.random(20_000) + 1, words.ravel(), np.arange(0, 20_001, 10)))
    model = lg.GraphClassifier().fit(X[:1700], np.where(np.arange(1700) < 1400, truth[:1700], -1))
    assert model.candidates_.set_index("method").loc["logistic regression", "accuracy"] > 0.95
    assert model.score(X[1700:], truth[1700:]) > 0.95
