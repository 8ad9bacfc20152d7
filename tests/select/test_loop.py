"""From no labels to enough."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from benchmarks.data import error
from tests.samples import blobs, weights


def unequal_groups():
    groups = np.repeat(np.arange(5), [600, 300, 200, 25, 12])
    noise = np.random.default_rng(0).standard_normal((len(groups), 5))
    return 9 * np.eye(5)[groups] + noise, groups


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        sp.csr_array,
        lambda X: pd.DataFrame(X).assign(kind="a"),
        lambda X: lg.Graph(weights(X)),
    ],
    ids=["array", "sparse", "frame", "graph"],
)
def test_first_labels_find_the_small_groups(form):
    X, groups = unequal_groups()
    rows = lg.suggest_first_labels(form(X), 15)
    assert len(set(rows)) == 15
    assert set(groups[rows]) >= ({0, 1, 2, 3} if isinstance(form(X), lg.Graph) else {*range(5)})
    assert_array_equal(rows, lg.suggest_first_labels(form(X), 15, n_jobs=2))


def test_first_labels_are_typical_rows():
    X, groups = unequal_groups()
    distances = np.linalg.norm(X - 9 * np.eye(5)[groups], axis=1)
    assert distances[lg.suggest_first_labels(X, 6)].mean() < 0.8 * distances.mean()


@pytest.mark.parametrize(("n", "expected"), [(0, 0), (7, 7), (50, 20)])
def test_first_labels_are_distinct_even_among_equal_rows(n, expected):
    assert len(set(lg.suggest_first_labels(np.ones((20, 3)), n))) == expected


def test_an_update_is_a_fresh_fit_on_the_same_graphs(tmp_path):
    X, y, truth = blobs(300, 3, 10, spread=2.5)
    X = np.hstack([X, 2 * np.random.default_rng(0).standard_normal((300, 6))])
    model = lg.GraphClassifier().fit(X, y)
    lg.save(model, tmp_path / "model")
    rows, neighbors = model.suggest_labels(10), model.graph_.neighbors_
    y[rows] = truth[rows]
    fresh = lg.GraphClassifier().fit(X, y)
    for one in (model, lg.load(tmp_path / "model")):
        assert_allclose(one.update(y).scores_, fresh.scores_, atol=1e-9)
        assert one.estimated_accuracy_ == pytest.approx(fresh.estimated_accuracy_)
        assert len(one.suspect_labels()) == np.sum(y >= 0)
    assert np.shares_memory(model.graph_.neighbors_, neighbors)


def test_an_update_takes_new_classes_and_ends_near_a_fresh_fit():
    X, y, truth = blobs(600, 4, 12, spread=3.5)
    model = lg.GraphClassifier().fit(X, np.where(truth == 1, -1, y))
    fresh = error(lg.GraphClassifier().fit(X, y).transduction_, truth, y)
    assert error(model.update(y).transduction_, truth, y) < fresh + 0.02
    assert model.score(X + 0.01, truth) > 0.93
    assert model.update(np.where(truth == 3, -1, y)).classes_.tolist() == [0, 1, 2]


def test_a_failed_update_leaves_the_model_as_it_was():
    X, y, truth = blobs(spread=4)
    quick = partial(lg.GraphClassifier, effort="low", class_prior=[1, 1, 1])
    model = quick().fit(X, y)
    before, more = model.results(), np.where(np.arange(120) < 5, truth, y)

    with pytest.raises(ValueError, match="class_prior"):
        model.update(np.where(np.arange(120) < 2, 7, y))
    pd.testing.assert_frame_equal(model.results(), before)
    expected = quick().fit(X, y).update(more)
    assert_allclose(model.update(more).scores_, expected.scores_)


def test_an_update_with_only_the_new_labels_is_refused():
    X, y, truth = blobs()
    model = lg.Harmonic().fit(pd.DataFrame(X), y)
    with pytest.raises(ValueError, match="leaves out the labelled rows"):
        model.update(pd.Series(truth)[y < 0][-5:])


def test_the_summary_says_when_labels_have_stopped_helping():
    X, y, truth = blobs(400, 2, 20, spread=7)
    model = lg.GraphClassifier(effort="low").fit(X, y)
    for _ in range(3):
        assert "stopped helping" not in model.summary()
        rows = model.suggest_labels(10)
        y[rows] = truth[rows]
        model.update(y)
    assert "More labels have stopped helping: the last 30" in model.summary()


def test_many_suggestions_are_distinct_open_and_doubtful():
    X, y, _ = blobs(2000, 3, 10)
    model = lg.GraphClassifier(effort="low").fit(X, y)
    rows, confidence = model.suggest_labels(300), model.results()["confidence"]
    assert len(set(rows)) == 300
    assert (y[rows] == -1).all()
    assert confidence[rows].mean() < confidence.quantile(0.4)
    assert sorted(model.suggest_labels(5000)) == np.flatnonzero(y == -1).tolist()
