"""The estimate, in the cases where holding out single labels would mislead."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import labelgraph as lg
from benchmarks.data import error, random_labels
from labelgraph.labels.classes import Labels
from labelgraph.trust.reliability import Reliability
from tests.samples import blobs, weights


def quick(**parameters):
    return lg.GraphClassifier(effort="low", **parameters)


def in_runs(seed=0, n_runs=120, length=8, n_labelled=40):
    """Each run has an offset of its own, which says nothing of its class."""
    X, _, truth = blobs(n_runs, 2, 1, n_features=10, spread=1.2, seed=seed)
    runs = np.repeat(np.arange(n_runs), length)
    X = X[runs] + 0.1 * np.random.default_rng(seed).standard_normal((len(runs), 10))
    return X, np.where(runs < n_labelled, truth[runs], -1), truth[runs], runs


def test_three_labels_of_many_classes_are_not_underrated():
    gaps, doubted = [], []
    for seed in range(3):
        X, y, truth = blobs(600, 30, 3, n_features=30, spread=3.2, seed=seed)
        model = quick().fit(X, y)
        gaps.append(model.estimated_accuracy_ - 1 + error(model.transduction_, truth, y))
        doubted.append(np.mean(model.suspect_labels()["suspicion"] > 0.5))
    assert np.mean(doubted) <= 0.05
    assert abs(np.mean(gaps)) < 0.06


def test_copies_are_held_out_together_without_a_warning():
    X, _, truth = blobs(400, 2, spread=1.2)
    y, twice = random_labels(truth, 100, 0), np.tile(np.arange(400), 2)
    with warnings.catch_warnings(action="error"):
        model = quick().fit(X[twice], y[twice])
    accuracy = 1 - error(model.transduction_, truth[twice], y[twice])
    assert model.accuracy_interval_[0] < accuracy < 0.85
    assert model.estimated_accuracy_ == pytest.approx(accuracy, abs=0.08)


def test_copies_count_where_the_unlabelled_rows_are_copies_too():
    rng = np.random.default_rng(0)
    kinds, classes = rng.standard_normal((15, 3)), rng.integers(2, size=15)
    kind = rng.integers(15, size=600)
    model = quick().fit(kinds[kind], random_labels(classes[kind], 150, 0))
    assert model.estimated_accuracy_ > 0.95


def test_runs_are_noticed_and_given_groups_need_no_warning():
    X, y, truth, runs = in_runs()
    with pytest.warns(UserWarning, match="not a random sample.*groups="):
        unaware = quick().fit(X, y)
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.simplefilter("ignore", lg.UnreachedWarning)
        aware = quick().fit(X, y, groups=[f"run {run}" for run in runs])
    for model in (unaware, aware):
        accuracy = 1 - error(model.transduction_, truth, y)
        assert model.accuracy_interval_[0] < accuracy < model.accuracy_interval_[1]
        assert model.estimated_accuracy_ < 0.88
        assert model.far_from_labels_[model.reached_].mean() < 0.15
    assert np.ptp(unaware.accuracy_interval_) > 1.2 * np.ptp(aware.accuracy_interval_)
    assert "not a random sample" in unaware.summary()


def test_labels_from_another_batch_give_a_warning_and_a_wide_interval():
    X, _, truth = blobs(500, 2, spread=4)
    X[:150, 2:] += 5
    with pytest.warns(UserWarning, match="one batch"):
        model = quick().fit(X, np.where(np.arange(500) < 100, truth, -1))
    assert np.ptp(model.accuracy_interval_) > 0.2


def test_labels_in_one_corner_of_a_network_give_a_warning():
    X, _, truth = blobs(900, 2, spread=2)
    with pytest.warns(UserWarning, match="not a random sample"):
        quick(graph=lg.Graph(weights(X))).fit(None, np.where(X[:, 3] > 1.3, truth, -1))


def test_groups_follow_their_index_and_must_fit_the_rows():
    X, y, _, runs = in_runs(n_runs=40, length=3, n_labelled=20)
    frame = pd.DataFrame(X, index=np.arange(len(X)) + 100)
    by_name = quick().fit(frame, y, pd.Series(runs, frame.index).sample(frac=1, random_state=0))
    assert by_name.estimated_accuracy_ == quick().fit(X, y, runs).estimated_accuracy_
    with pytest.raises(ValueError, match="groups must have one value for each of 120 rows"):
        quick().fit(X, y, runs[1:])
    assert quick().fit(X, y, np.zeros(len(X))).accuracy_interval_ == (0, 1)


def test_a_rare_class_that_is_never_found_is_named_and_its_labels_are_not_blamed():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1000, 5)), np.full(1000, "", object)
    y[:195], y[195:200] = "common", "rare"
    model = quick().fit(X, y)
    assert "commonest class, 'common', would be 97.5% right" in model.summary()
    assert re.search("(is predicted as|never gets) 'rare'", model.summary())
    assert not re.search("looks? wrong", model.summary())
    report = model.class_report()
    assert report["predictions"].sum() == 800
    assert_allclose(report.drop(columns="predictions"), [[195, 0.975, 1], [5, 0, 0]], atol=0.011)


def test_a_known_prior_sets_the_shares_and_raises_the_accuracy():
    X, y, truth = blobs(1500, 2, 12, spread=1.6)
    rows = np.flatnonzero((truth == 0) | (y >= 0) | (np.arange(1500) % 10 == 0))
    X, y, truth = X[rows], y[rows], truth[rows]
    plain, told = (quick(class_prior=prior).fit(X, y) for prior in (None, {0: 0.9, 1: 0.1}))
    assert_allclose(told.scores_[y < 0].mean(axis=0), [0.9, 0.1], atol=1e-3)
    assert error(told.transduction_, truth, y) < 0.6 * error(plain.transduction_, truth, y)
    assert np.mean(told.predict(X + 1e-3)[y < 0] == told.transduction_[y < 0]) > 0.98


def test_rows_that_no_label_reaches_go_by_their_features():
    X, y, truth = blobs(300, 2, 15, spread=5)
    W = weights(X).tolil()
    cut_off = np.flatnonzero(y < 0)[:60]
    W[cut_off], W[:, cut_off] = 0, 0
    with pytest.warns(lg.UnreachedWarning, match="from their features alone"):
        model = quick(graph=lg.Graph(W.tocsr())).fit(X, y)
    assert not model.reached_[cut_off].any()
    assert np.mean(model.transduction_[cut_off] == truth[cut_off]) > 0.9


def test_many_labels_recover_the_true_curve_at_other_confidences():
    rng = np.random.default_rng(0)

    def chance(confidence):
        return expit(-0.5 + 0.7 * logit(confidence))

    stated = rng.uniform(0.5, 0.999, 4000)
    given = (rng.random(4000) > chance(stated)).astype(int)
    labels = Labels(np.arange(2), given)
    curve = Reliability.of(
        labels, np.column_stack([stated, 1 - stated]), labels.frequencies, stated.mean(), True
    )
    easier = rng.uniform(0.9, 0.999, 5000)
    assert curve.estimate(easier)[0] == pytest.approx(chance(easier).mean(), abs=0.02)
    accepted = easier >= curve.bar(easier, 0.92)
    assert chance(easier[accepted]).mean() == pytest.approx(0.93, abs=0.02)
