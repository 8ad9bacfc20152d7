import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labelgraph as lg
from labelgraph.model_selection import LabelKFold, draw_labels, hidden_label_scorer, stability_curve
from tests.samples import CLASSIFIERS, blobs, each, quick, weights

SCORING = {"cv": LabelKFold(), "scoring": hidden_label_scorer, "error_score": "raise"}


def test_folds_hide_each_label_once_and_keep_every_other_row():
    X, y, _ = blobs(200, 3, 10)
    splits = list(LabelKFold().split(X, y))
    assert_array_equal(
        np.sort(np.concatenate([test for _, test in splits])), np.flatnonzero(y >= 0)
    )
    for train, test in splits:
        assert_array_equal(np.setdiff1d(range(200), test), train)
        assert_array_equal(np.bincount(y[test]), [2, 2, 2])


@each(CLASSIFIERS)
def test_the_score_is_that_of_a_fit_on_all_rows_with_the_fold_hidden(kind):
    X, y, _ = blobs(150, 3, 6)
    expected = []
    for _, test in LabelKFold().split(X, y):
        model = quick(kind).fit(X, np.where(np.isin(range(150), test), -1, y))
        expected.append(np.mean(model.transduction_[test] == y[test]))
    assert_allclose(cross_val_score(quick(kind), X, y, **SCORING), expected)


def test_a_grid_search_with_35_labels_in_2000_rows_is_honest():
    X, _, truth = blobs(2000, spread=3)
    y = draw_labels(np.array(["a", "b", "c"])[truth], total=35)
    pipeline = make_pipeline(StandardScaler(), lg.Harmonic(lg.KNNGraph()))
    search = GridSearchCV(pipeline, {"harmonic__graph__n_neighbors": [5, 15]}, **SCORING).fit(X, y)
    assert search.best_score_ > 0.85
    shuffled = draw_labels(np.random.default_rng(0).permutation(truth), total=35)
    assert cross_val_score(lg.Harmonic(), X, shuffled, **SCORING).mean() < 0.55


def test_a_precomputed_graph_is_scored_too():
    X, y, _ = blobs(300, 3, 10, spread=4)
    assert cross_val_score(lg.PGP("precomputed"), weights(X), y, **SCORING).mean() > 0.9


@pytest.mark.parametrize(
    ("size", "counts"),
    [({"per_class": 3}, [3, 3, 3]), ({"total": 21}, [15, 5, 1]), ({"fraction": 0.1}, [15, 5, 1])],
)
def test_draws_by_class(size, counts):
    y = np.repeat([0, 1, 2, -1], [150, 50, 4, 30])
    drawn = draw_labels(y, **size, random_state=1)
    assert_array_equal(np.bincount(drawn[drawn >= 0]), counts)
    assert_array_equal(drawn[drawn >= 0], y[drawn >= 0])
    assert not np.array_equal(drawn, draw_labels(y, **size, random_state=2))


@pytest.mark.parametrize(
    ("size", "cause"),
    [({}, "exactly one"), ({"per_class": 3}, "class 1 has 2"), ({"total": 9}, "total")],
)
def test_an_impossible_draw(size, cause):
    with pytest.raises(ValueError, match=cause):
        draw_labels([0, 0, 0, 1, 1], **size)


def test_the_stability_curve_tells_when_labels_stop_helping():
    X, y, _ = blobs(600, 2, 64, spread=7)
    curve = stability_curve(lg.Harmonic(), X, y, n_labels=[4, 16, 64, 128], n_draws=2)
    assert curve.enough_labels <= 64
    final = lg.Harmonic().fit(X, y).leave_one_out()
    assert curve.table["stability"].iloc[-1] == pytest.approx(final.stability)
    X, y, _ = blobs(600, 2, 16, spread=2)
    assert stability_curve(lg.Harmonic(), X, y).enough_labels is None
