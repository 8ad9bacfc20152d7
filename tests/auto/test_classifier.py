from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from benchmarks.data import error
from labelgraph._core.labels import read_labels
from labelgraph.auto import catalog, promotion, supervised
from labelgraph.auto.arena import Arena
from labelgraph.auto.blend import Calibration, Scoreboard, brier_losses
from labelgraph.auto.effort import EFFORTS
from labelgraph.auto.graph_candidates import on_graph
from labelgraph.graph.metric import Metric
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Method, Solution
from labelgraph.io.settings import classifier_from
from tests.samples import blobs, weights


def with_noise(X, columns=20):
    return np.hstack([X, 3 * np.random.default_rng(1).standard_normal((len(X), columns))])


def limit_matern(monkeypatch, **limits):
    limited = [replace(one, **limits) for one in catalog.METHODS[lg.Matern]]
    monkeypatch.setitem(catalog.METHODS, lg.Matern, limited)


@pytest.fixture(scope="module")
def fit():
    X, y, truth = blobs(900, 3, 40, spread=2.2)
    return lg.GraphClassifier().fit(X, y), y, truth


def test_the_estimate_and_the_confidence_are_near_the_truth(fit):
    model, y, truth = fit
    accuracy, (low, high) = 1 - error(model.transduction_, truth, y), model.accuracy_interval_
    assert low < accuracy < high
    assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.05)
    # Wilson's interval is another formula for nearly the same thing.
    wilson = binomtest(round(120 * model.estimated_accuracy_), 120).proportion_ci(method="wilson")
    assert_allclose([low, high], wilson, atol=0.012)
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
    candidates = [Calibration.of(one, labels.given) for one in scores]
    blend, judged = Scoreboard(candidates, labels, ["one"] * 150).judged_blend(0)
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
@pytest.mark.slow
def test_large_input_is_compared_on_a_sample(monkeypatch, per_class, container):
    monkeypatch.setitem(EFFORTS, "medium", replace(EFFORTS["medium"], n_unlabeled=200, n_labels=90))
    limit_matern(monkeypatch, most_labels=300)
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
    assert np.mean(model.predict(X + 1e-3)[y < 0] == model.transduction_[y < 0]) > 0.95
    with pytest.raises(ValueError, match="honest"):
        lg.GraphClassifier(lg.RobustHL()).fit(X, y)


def test_effort_trades_candidates_for_time():
    X, y, _ = blobs(150, 2, 12)
    counts = [len(lg.GraphClassifier(effort=effort).fit(X, y).candidates_) for effort in EFFORTS]
    assert counts == sorted(set(counts))


def test_candidates_are_the_public_methods():
    X, y, _ = blobs(200, 3, 12)
    arena = Arena(X, read_labels(y, 200, -1), 0)
    candidates = on_graph(arena, *arena.add_view("raw", Metric("euclidean", np.ones(4)), [6]))
    for name, model in (
        ("Poisson()", lg.Poisson()),
        ("Matern(power=4, tau=0.1, noise=0.3)", lg.Matern(power=4, tau=0.1, noise=0.3)),
    ):
        model.set_params(graph="precomputed").fit(weights(X), y)
        assert_allclose(candidates[name].scores()[0], model.scores_, atol=1e-6)
        assert_allclose(candidates[name].held_out(), model.leave_one_out().scores, atol=1e-6)


def test_the_stored_forest_votes_as_scikit_learns():
    X, _, truth = blobs(200)
    forest, held_out = supervised.MODELS["random forest"].train(X, read_labels(truth, 200, -1), 0)
    peer = RandomForestClassifier(150, random_state=0, oob_score=True).fit(X, truth)
    assert_allclose(forest.scores(X + 0.2) ** 2, peer.predict_proba(X + 0.2), atol=1e-6)
    assert_allclose(held_out**2, peer.oob_decision_function_, atol=1e-6)


def test_the_discriminant_predicts_as_scikit_learns():
    X, _, truth = blobs(300)
    X = X @ np.random.default_rng(0).normal(size=(4, 4))
    model, _ = supervised.MODELS["discriminant"].train(X, read_labels(truth, 300, -1), 0)
    peer = LinearDiscriminantAnalysis().fit(X, truth)
    assert np.mean(model.scores(X).argmax(axis=1) == peer.predict(X)) > 0.97


@pytest.mark.parametrize(("n_classes", "error"), [(3, 1e-12), (32, 1e-12), (400, 0.01)])
def test_losses_are_those_of_the_literal_softmax(n_classes, error):
    rng = np.random.default_rng(0)
    given, factors = rng.integers(n_classes, size=50), np.array([0.1, 1, 8])
    scores = rng.standard_normal((50, n_classes)) + 2 * np.eye(n_classes)[given]
    targets = (50 * np.eye(n_classes)[given] + 1 / n_classes) / 51
    expected = ((softmax(factors[:, None, None] * scores, axis=2) - targets) ** 2).sum(axis=2)
    assert_allclose(brier_losses(scores, given, factors), expected, atol=error)


@dataclass(frozen=True)
class ThreeSteps(Method):
    def solve(self, task):
        scores = task.targets.scatter(task.targets.values)
        for _ in range(3):
            scores = scores + task.walk.step(scores)
        return Solution(scores, 3, 0.0)


class Nearby(MethodEstimator):
    def __init__(
        self,
        graph=None,
        *,
        decision="argmax",
        class_prior=None,
        unlabeled=-1,
        n_jobs=None,
        random_state=None,
        verbose=None,
    ):
        vars(self).update({key: value for key, value in locals().items() if key != "self"})

    def _method(self):
        return ThreeSteps()


def test_a_new_method_needs_one_entry_to_be_a_candidate_and_a_command(monkeypatch):
    monkeypatch.setitem(catalog.METHODS, Nearby, [catalog.Variant()])
    X, y, truth = blobs(90, 2, 12, spread=4)
    model = classifier_from({"method": "Nearby"}).fit(X, y)
    assert model.score(X + 0.01, truth) > 0.9
    assert model.leave_one_out().accuracy > 0.9
    table = lg.GraphClassifier(effort="low").fit(X, y).candidates_.set_index("method")
    assert table.loc["Nearby()", "accuracy"] > 0.9


def test_candidates_on_the_learned_metric_keep_to_the_size_limit(monkeypatch, brief_fits):
    monkeypatch.setitem(EFFORTS, "medium", replace(EFFORTS["medium"], n_unlabeled=200, n_graphs=9))
    monkeypatch.setattr(promotion, "_FAINT_WEIGHT", -1)
    X, y, truth = blobs(800, 3, 25, spread=4)
    X, methods = with_noise(X, 25), {}
    for most_rows in (800, 400):
        limit_matern(monkeypatch, most_rows=most_rows)
        model = lg.GraphClassifier().fit(X, y)
        methods[most_rows] = model.candidates_.query("features == 'learned'")["method"]
        assert error(model.transduction_, truth, y) < 0.1
    assert methods[800].str.startswith("Matern").any()
    assert not methods[400].str.startswith("Matern").any()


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


def test_it_says_that_its_folds_cannot_be_exact(unlike_scales):
    model = unlike_scales[0]
    with pytest.warns(UserWarning, match="not exact"):
        folds = model.leave_one_out(exact=True)
    assert not folds.exact
    assert_array_equal(folds.scores, model.leave_one_out().scores)
