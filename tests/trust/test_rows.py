"""Which rows are accepted, and which are novel."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from tests.samples import blobs


@pytest.fixture(scope="module")
def overlapping():
    X, y, truth = blobs(2400, 3, 50, spread=2.2)
    return lg.GraphClassifier(effort="low").fit(X[:1600], y[:1600]), X, y, truth


@pytest.mark.parametrize("accept", [0.92, 0.97])
def test_accepted_rows_reach_the_accuracy_whether_fitted_or_new(overlapping, accept):
    model, X, y, truth = overlapping
    fitted = model.results(accept=accept)
    assert fitted["accepted"][y[:1600] >= 0].all()
    new = model.results(X[1600:], accept=accept)
    for rows, classes in ((fitted[y[:1600] < 0], truth[:1600][y[:1600] < 0]), (new, truth[1600:])):
        right = rows["prediction"] == classes
        assert right.mean() < 0.91
        assert right[rows["accepted"]].mean() > accept - 0.02
        assert rows["accepted"].mean() > 0.25


def test_a_new_row_that_comes_alone_is_accepted_about_as_often(overlapping):
    model, X = overlapping[:2]
    together = model.results(X[1600:])["accepted"].to_numpy()
    assert 0.2 < together.mean() < 0.95
    alone = [model.results(row[None])["accepted"].item() for row in X[1600:1660]]
    assert np.mean(alone == together[:60]) > 0.9


def test_fewer_are_accepted_of_a_batch_of_hard_rows():
    batches = []
    for seed in range(4):
        X, y, truth = blobs(4000, 2, 150, spread=2.9, seed=seed)
        model = lg.GraphClassifier(effort="low").fit(X[:1500], y[:1500])
        assert model.results()["accepted"].mean() > 0.85
        hard = 1500 + np.flatnonzero(np.abs(X[1500:, 0] - X[1500:, 1]) < 1.5)
        rows = model.results(X[hard])
        batches.append(rows.assign(right=rows["prediction"] == truth[hard]))
    rows = pd.concat(batches)
    accepted = rows[rows["accepted"]]
    assert len(accepted) < 0.7 * len(rows) and accepted["confidence"].mean() > 0.92
    assert accepted["right"].mean() > rows["right"].mean() + 0.025


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_rare_class_is_not_accepted_as_another_and_its_ranking_is_told(n_classes):
    swallowed = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = np.where(rng.random(3000) < 0.06, 0, rng.integers(1, n_classes, 3000))
        X = rng.standard_normal((3000, 6)) + 8 * np.eye(6)[np.maximum(truth, 1)]
        X[:, 0] += 1.2 * (truth == 0)
        y = np.where(np.arange(2000) < 400, truth[:2000], -1)
        model = lg.GraphClassifier(effort="low").fit(X[:2000], y)
        for rows, own in (
            (model.results()[400:], truth[400:2000]),
            (model.results(X[2000:]), truth[2000:]),
        ):
            assert rows["accepted"].mean() > 0.15
            swallowed.append((rows["accepted"] & (rows["prediction"] != 0))[own == 0].mean())
    assert np.mean(swallowed) < 0.25
    auc = float(re.search(r"rare class 0 .* AUC of (0\.\d+)", model.summary())[1])
    chances = model.label_distributions_[400:, 0]
    assert auc == pytest.approx(roc_auc_score(truth[400:2000] == 0, chances), abs=0.1)


def test_nothing_is_accepted_where_the_labels_cannot_vouch_for_it():
    for per_class, spread in ((1, 6), (15, 0.3)):
        X, y, _ = blobs(300, 3, per_class, spread=spread)
        assert_array_equal(lg.GraphClassifier(effort="low").fit(X, y).results()["accepted"], y >= 0)


def test_the_target_must_be_a_share(overlapping):
    with pytest.raises(ValueError, match="accept"):
        overlapping[0].results(accept=95)


@pytest.mark.parametrize("n_classes", [3, 8])
def test_a_class_with_no_label_is_novel_among_fitted_and_new_rows(n_classes, tmp_path):
    X, y, truth = blobs(1200, n_classes, 15, n_features=8, spread=5)
    y[truth == 0] = -1
    model = lg.GraphClassifier(effort="low").fit(X[:900], y[:900])
    for rows, is_new in (
        (model.results(), truth[:900] == 0),
        (model.results(X[900:]), truth[900:] == 0),
    ):
        assert roc_auc_score(is_new, rows["novelty"]) > 0.97
        assert rows["far_from_labels"][is_new].mean() > 0.8
        assert rows["far_from_labels"][~is_new].mean() < 0.08
        assert not (rows["accepted"] & rows["far_from_labels"]).any()
        assert_array_equal(rows["far_from_labels"], rows["novelty"] > 0.5)
    assert (truth[model.suggest_labels(3)] == 0).any()
    lg.save(model, tmp_path / "model")
    loaded = lg.load(tmp_path / "model").results()
    assert_allclose(loaded["novelty"], model.results()["novelty"], atol=1e-6)
    assert_array_equal(loaded["accepted"], model.results()["accepted"])


def test_few_rows_are_far_when_every_class_has_labels_but_an_outlier_is(overlapping):
    model, X, _, _ = overlapping
    assert model.far_from_labels_.mean() < 0.05
    outlier = model.results(50 * np.eye(4)[:1])
    assert outlier["far_from_labels"].item() and not outlier["accepted"].item()
    assert_allclose(model.results(X[:50])["novelty"], model.results()["novelty"][:50])
