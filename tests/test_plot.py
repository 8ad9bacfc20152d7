import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

import labelgraph as lg
from labelgraph import plot
from labelgraph._estimator import result_of
from labelgraph.model_selection import stability_curve
from tests.samples import blobs, weights

X, Y, _ = blobs(200, 3, 8, n_features=30, spread=3)
NAMES = np.array(["$5 or $\\bad{", "_hidden", "<b>", None], dtype=object)


def drawn(function, model, **options):
    ax = Figure().subplots()
    assert function(model, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


@pytest.fixture(scope="module", params=[lg.Harmonic(lg.RobustHL()), lg.GraphClassifier()], ids=repr)
def model(request):
    return request.param.fit(pd.DataFrame(X).add_prefix("$x_"), NAMES[Y])


def test_importances_show_the_largest_by_name(model):
    ax, shares = (
        drawn(plot.feature_importances, model, top=5),
        result_of(model).learned.importances,
    )
    assert_allclose([bar.get_width() for bar in ax.patches], np.sort(shares)[:-6:-1])
    assert ax.get_yticklabels()[0].get_text() == f"$x_{shares.argmax()}"


def test_history_shows_every_step(model):
    values = np.concatenate([line.get_ydata() for line in drawn(plot.history, model).lines])
    assert_allclose(values, result_of(model).learned.history["objective"])


def test_the_map_names_every_class_as_text(model):
    ax = drawn(plot.prediction_map, model)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(model.classes_)
    assert [len(points.get_offsets()) for points in ax.collections[:2]] == [176, 24]


@pytest.mark.parametrize("kind", [lg.AnchorGraph, lg.PGP])
def test_the_map_needs_no_features_and_shows_a_sample(kind, monkeypatch):
    monkeypatch.setattr(plot, "_LAID_OUT_ROWS", 50)
    model = kind("precomputed").fit(weights(X), Y) if kind is lg.PGP else kind().fit(X, Y)
    assert 26 <= len(drawn(plot.prediction_map, model).collections[0].get_offsets()) <= 50
    with pytest.raises(ValueError, match="learned no metric"):
        plot.history(model)


def test_a_regressor_has_no_metric_to_draw():
    model = lg.GraphRegressor(effort="low").fit(X, np.where(Y < 0, np.nan, X.sum(axis=1)))
    with pytest.raises(ValueError, match="learned no metric"):
        plot.feature_importances(model)


def test_confusion_and_calibration_are_those_of_leave_one_out():
    model = lg.Harmonic().fit(X, Y)
    folds = model.leave_one_out()
    expected = confusion_matrix(Y[Y >= 0], folds.predictions, normalize="true")
    assert_allclose(drawn(plot.confusion_matrix, model).images[0].get_array(), expected)
    points = drawn(plot.calibration, model, n_bins=1).collections[0].get_offsets()
    assert points[0, 1] == pytest.approx(folds.accuracy)


def test_the_stability_curve():
    curve = stability_curve(lg.Harmonic(), X, Y, n_draws=2)
    assert_allclose(
        drawn(plot.stability_curve, curve).lines[0].get_ydata(), curve.table["stability"]
    )


def test_the_map_keeps_apart_clusters_that_no_two_axes_can():
    X, y, truth = blobs(300, 10, 2, n_features=10, spread=9)
    ax = drawn(plot.prediction_map, lg.Harmonic().fit(X, y))
    points = np.asarray(ax.collections[0].get_offsets())
    assert np.mean(truth[y < 0][lg.KNNGraph(1).fit(points).neighbors_[:, 0]] == truth[y < 0]) > 0.98


def test_the_acceptance_plot_marks_the_share_that_results_accepts():
    X, y, _ = blobs(400, 2, 30, spread=2.5)
    model = lg.GraphClassifier(effort="low").fit(X, y)
    _, expected, marked = drawn(plot.acceptance, model).lines
    assert marked.get_xdata()[0] == model.results()["accepted"][y < 0].mean() > 0
    assert (np.diff(expected.get_ydata()) <= 1e-12).all()
    with pytest.raises(ValueError, match="Only GraphClassifier"):
        plot.acceptance(lg.Harmonic().fit(X, y))


def test_a_higher_target_takes_more_questions_but_never_all_rows():
    model = lg.GraphClassifier(effort="low").fit(X, Y)
    expected, everything = (line.get_ydata() for line in drawn(plot.questions, model).lines)
    assert 0 < expected[0] < expected[7] < expected[-1] <= everything[0] == 176
