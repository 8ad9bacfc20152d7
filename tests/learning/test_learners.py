import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import false_discovery_control
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import normalize, scale

import labelgraph as lg
from labelgraph.graph.space import Space
from labelgraph.labels.classes import read_labels
from labelgraph.learning.start import f_weights
from tests.reference import harmonic as dense
from tests.samples import LEARNERS, blobs, each


def noisy(n=500):
    X, y, truth = blobs(n, 3, n // 10, n_features=3, spread=4)
    return np.hstack([X, 2.5 * np.random.default_rng(1).standard_normal((n, 15))]), y, truth


@each([lg.RobustHL, lg.LOOHL])
def test_learning_finds_the_features_that_matter(kind):
    X, y, truth = noisy()
    model = lg.Harmonic(kind()).fit(X, y)
    errors = [np.mean(m.transduction_ != truth) for m in (model, lg.Harmonic().fit(X, y))]
    assert errors[0] < errors[1] / 2
    assert model.graph_.feature_importances_[:3].sum() > 0.5
    assert model.graph_.feature_importances_.sum() == pytest.approx(1)


def test_the_objective_falls_within_each_round():
    history = lg.RobustHL(n_rounds=3).fit(*noisy(200)[:2]).history_
    assert set(history["round"]) >= {1, 2}
    assert (history.groupby(["fold", "round"])["objective"].diff().dropna() < 0).all()


def error(graph, X, y, truth):
    return np.mean(lg.Harmonic(graph).fit(X, y).transduction_ != truth)


def xor(n_idle=6):
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2 + n_idle))
    truth = (X[:, 0] * X[:, 1] > 0).astype(int)
    return X, np.where(np.arange(400) < 80, truth, -1), truth


def test_the_steps_find_features_whose_class_means_are_equal():
    X, y, truth = xor()
    model = lg.Harmonic(lg.RobustHL()).fit(X, y)
    assert np.mean(model.transduction_ != truth) < 0.1 < error(lg.KNNGraph(), X, y, truth) / 2
    assert model.graph_.feature_importances_[:2].sum() > 0.9
    assert model.graph_.history_["kept"].any()


def test_steps_that_only_fit_their_own_labels_are_not_kept():
    """Every feature tells equally much, so equal bandwidths are the best there are."""
    rng = np.random.default_rng(0)
    truth = np.arange(400) % 2
    X, y = rng.normal(0.7 * truth[:, None], 1, (400, 30)), np.where(np.arange(400) < 60, truth, -1)
    model = lg.Harmonic(lg.RobustHL()).fit(X, y)
    assert not model.graph_.history_["kept"].any()
    assert model.graph_.history_["round"].max() < 4
    assert np.mean(model.transduction_ != truth) < error(lg.RobustHL(bandwidth=1), X, y, truth)


def test_units_that_help_are_kept():
    """The classes alternate along the first column, and the others are noise in tiny units."""
    rng = np.random.default_rng(0)
    truth, stripes = np.arange(400) % 2, np.arange(400) % 12
    X = rng.normal(0, 0.01, (400, 150))
    X[:, 0] += np.array([0, 1, 2, 3, 4, 5, 11, 10, 9, 8, 7, 6])[stripes]
    learner = lg.RobustHL(n_rounds=1, max_iter=1).fit(X, np.where(np.arange(400) < 60, truth, -1))
    assert_allclose(learner.bandwidths_, learner.bandwidths_[0])


@pytest.mark.parametrize("problem", [noisy(200), xor(3)], ids=["blobs", "xor"])
def test_importances_do_not_depend_on_units_or_threads(problem):
    X, y, _ = problem
    units = 10 ** np.random.default_rng(0).uniform(-3, 3, X.shape[1])
    expected = lg.RobustHL(n_rounds=2, n_jobs=1).fit(X, y).feature_importances_
    found = lg.RobustHL(n_rounds=2, n_jobs=2).fit((X + 5) * units, y).feature_importances_
    assert_allclose(found, expected, atol=1e-3)


def test_idle_constant_and_wild_columns_get_next_to_no_importance():
    X, y, _ = noisy(300)
    X[:, 3] = 7
    X[np.flatnonzero(y >= 0)[0], 4] = X[np.flatnonzero(y >= 0)[1], 0] = -1e9
    importances = lg.RobustHL(n_rounds=2).fit(X, y).feature_importances_
    assert importances[3] == 0
    assert importances[3:].max() < 0.03 < importances[0]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_start_follows_the_f_statistic(form):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = scale(rng.normal(y[:, None] * np.linspace(0, 1, 12), 1))
    ratio, chance = f_classif(X, y)
    expected = 0.3 + ratio * (1 - false_discovery_control(chance))
    assert_allclose(f_weights(Space.of(form(X)), read_labels(y, 300, -1)), expected, rtol=0.1)


def test_one_label_a_class_gives_standardised_features_and_says_so():
    X, y, _ = blobs(90, 3, 1)
    with pytest.warns(UserWarning, match="no step could be judged"):
        learner = lg.RobustHL().fit(X, y)
    assert np.ptp(learner.transform(X).std(axis=0)) < 1e-9


@each(LEARNERS)
def test_transform_gives_the_learned_metric_on_all_rows(kind):
    X, y, _ = noisy(200)
    learner = kind(max_unlabeled=60).fit(X, y)
    assert_allclose(learner.transform(X), X / learner.bandwidths_)
    assert_allclose(lg.KNNGraph().fit(learner.transform(X)).distances_, learner.distances_)
    assert_allclose(learner.transform(sp.csr_array(X)).toarray(), X / learner.bandwidths_)


def test_the_papers_own_settings_minimise_its_own_objective():
    X, y, _ = blobs(60, 2, 5)
    learner = lg.RobustHL(
        0.6,
        n_neighbors=None,
        kernel="gaussian",
        metric="cosine",
        bandwidth=0.3,
        penalty=0.1,
        penalty_on="inverse",
        reduction="sum",
    ).fit(X, y)
    W = dense.gaussian_weights(normalize(X), learner.bandwidths_, dense.knn_pattern(X, None))
    penalty = 0.1 * np.mean((1 / learner.bandwidths_ - 1 / 0.3) ** 2)
    assert_allclose(learner.weights_.toarray(), W, rtol=1e-9, atol=1e-300)
    final = learner.history_["objective"].iloc[-1]
    assert final == pytest.approx(dense.objective(W, y, 0.6, 1e-3) + penalty, rel=1e-6)
    assert final < learner.history_["objective"].iloc[0]


def test_cross_validation_equals_the_literal_folds():
    X, y, _ = blobs(90, 3, 8)
    widths = [0.5, 1, 8]
    order = np.argsort(Space.of(X).keys())
    X, y = X[order], y[order]
    learner = lg.BandwidthCV(widths, n_neighbors=None).fit(X, y)
    labels = read_labels(y, 90, -1)
    folds = [labels.indices[fold] for fold in labels.folds(5, np.random.default_rng(0))]
    errors = []
    for width in widths:
        W, wrong = dense.gaussian_weights(X, width, dense.knn_pattern(X, None)), 0
        for rows in folds:
            F = dense.harmonic(W, labels.without(rows).codes, 1e-3)
            wrong += np.sum(F[rows].argmax(axis=1) != y[rows])
        errors.append(wrong / 24)
    assert_allclose(learner.history_["error"], errors)
    assert errors[widths.index(learner.bandwidths_[0])] == min(errors)
    assert_array_equal(learner.bandwidths_, learner.bandwidths_[0])


def test_the_estimators_reading_of_the_labels_reaches_the_learner():
    X, y, _ = blobs(80, 2, 6)
    signed = np.select([y == 0, y == 1], [-1, 1], 0)
    found = lg.Harmonic(lg.RobustHL(), unlabeled=0).fit(X, signed).graph_.bandwidths_
    assert_allclose(found, lg.RobustHL().fit(X, y).bandwidths_)


def test_learning_ends_once_the_metric_has_settled():
    X, y, _ = blobs(200)
    history = lg.RobustHL(bandwidth=1, penalty=3, n_rounds=8).fit(X, y).history_
    by_pass = history.groupby("round")["objective"]
    gains = 1 - by_pass.last() / by_pass.first()
    assert len(gains) < 8
    assert gains.iloc[-1] <= 1e-3 < gains.iloc[0]


def test_learning_crosses_the_plateau_of_a_bandwidth_far_too_wide():
    X, y, _ = blobs(200)
    learner = lg.RobustHL(kernel="gaussian", bandwidth=300, penalty=0).fit(X, y)
    first = learner.history_.query("round == 1")["objective"]
    assert first.iloc[-1] > 0.999 * first.iloc[0]
    assert learner.history_["round"].max() == 4


@pytest.mark.slow
def test_a_large_table_s_start_undoes_a_column_in_huge_units():
    X, y, _ = blobs(11_000, 3, 10)
    X = np.column_stack([X, np.random.default_rng(0).normal(0, 1e6, len(X))])
    learner = lg.RobustHL(n_rounds=1, max_iter=1, max_unlabeled=None).fit(X, y)
    assert learner.bandwidths_[-1] > 1e4 * learner.bandwidths_[:-1].max()
