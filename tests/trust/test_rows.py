"""Which rows are accepted, and which are novel."""

import numpy as np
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
        assert rows["accepted"].mean() > 0.3


def test_a_new_row_is_accepted_or_not_whatever_comes_with_it(overlapping):
    model, X = overlapping[:2]
    together = model.results(X[1600:])["accepted"].to_numpy()
    assert 0.2 < together.mean() < 0.95
    assert not model.results(X[1600:][~together])["accepted"].any()
    assert_array_equal(
        [model.results(row[None])["accepted"].item() for row in X[1600:1630]], together[:30]
    )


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
