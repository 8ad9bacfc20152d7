"""A value of y becomes a class or a blank where that is clear, and is refused where it is not."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_predict

import labelgraph as lg
from labelgraph.model_selection import draw_labels
from tests.samples import LEARNERS, METHODS, blobs, each

X, Y, TRUTH = blobs(150, 3, 5, spread=4)
NAMES = np.array(["ant", "bee", "cow", None], dtype=object)
EXPECTED = lg.Harmonic().fit(X, Y).label_distributions_

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def marked(marker):
    return np.where(Y < 0, marker, NAMES[Y])


@pytest.mark.parametrize(
    ("y", "marker"),
    [
        (Y.astype("uint8"), 255),
        (Y.astype("uint16"), 65535),
        (Y.astype("U1"), "-"),
        (Y + 1, 0),
        (marked("Unknown"), "Unknown"),
        (marked("to do"), "to do"),
        (np.where(np.arange(150) == np.argmin(Y), None, marked("Unassigned")), "Unassigned"),
        (marked("N/A"), "N/A"),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else str(value),
)
def test_a_marker_on_most_rows_is_refused_until_it_is_named(y, marker):
    with pytest.raises(ValueError, match=f"set unlabeled={marker!r}.*unlabeled=None") as caught:
        lg.Harmonic().fit(X, y)
    assert pickle.loads(pickle.dumps(caught.value)).with_flags == caught.value.with_flags
    assert_allclose(lg.Harmonic(unlabeled=marker).fit(X, y).label_distributions_, EXPECTED)
    assert marker in lg.Harmonic(unlabeled=None).fit(X, y).classes_


@each(METHODS + LEARNERS)
def test_every_estimator_reads_labels_alike(kind):
    assert kind().unlabeled == "auto"
    with pytest.raises(ValueError, match="unlabeled=255"):
        kind().fit(X, Y.astype("uint8"))


def test_a_blank_on_few_rows_is_doubted_only_if_none_is_empty():
    y = np.where(np.arange(150) % 5 == 0, "unknown", NAMES[TRUTH])
    with pytest.raises(ValueError, match="30 of the 150 rows have the value 'unknown'"):
        lg.Harmonic().fit(X, y)
    y[100:] = None
    assert "unknown" in lg.Harmonic().fit(X, y).classes_


def test_several_markers_and_the_advice_keeps_the_first():
    y = np.where((Y < 0) & (np.arange(150) % 2 == 0), "?", marked("skip"))
    with pytest.raises(ValueError, match=r"unlabeled=\['skip', '\?'\]"):
        lg.Harmonic(unlabeled="skip").fit(X, y)
    assert_allclose(lg.Harmonic(unlabeled=["skip", "?"]).fit(X, y).label_distributions_, EXPECTED)


@pytest.mark.parametrize("counts", [(147, 3), (135, 9, 6)])
def test_full_labels_with_one_large_class_are_taken(counts):
    y = np.repeat(range(len(counts)), counts)
    rows = np.random.default_rng(0).normal(size=(150, 3)) + 3 * np.eye(3)[y]
    assert_array_equal(lg.Harmonic().fit(rows, y).transduction_, y)


@pytest.mark.parametrize(
    "names", [["None", "Mild", "Severe"], ["Unknown", "missing", "-"], [0, 255, 999], [-2, -1, 0]]
)
@pytest.mark.parametrize("codes", [Y, TRUTH], ids=["some", "all"])
def test_a_class_is_a_class_whatever_its_name(names, codes):
    y = np.array([*names, None], object)[codes]
    expected = np.array(names, object)[lg.Harmonic().fit(X, codes).transduction_]
    assert_array_equal(lg.Harmonic().fit(X, y).transduction_, expected)


def test_half_stars_are_classes_and_other_fractions_are_measurements():
    assert lg.Harmonic().fit(X, np.where(Y < 0, np.nan, Y / 2)).classes_.tolist() == [0, 0.5, 1]
    for y in (X[:, 0], X[:, 0].round(1), np.where(np.arange(150) < 5, X[:, 0], np.nan)):
        with pytest.raises(ValueError, match="GraphRegressor"):
            lg.Harmonic().fit(X, y)


def test_lists_of_one_label_or_none_are_labels_and_blanks():
    y = pd.Series([[] if code < 0 else [NAMES[code]] for code in Y])
    assert_allclose(lg.Harmonic().fit(X, y).label_distributions_, EXPECTED)
    y[0] = ["ant", "bee"]
    with pytest.raises(ValueError, match="a row takes one label"):
        lg.Harmonic().fit(X, y)


def test_typed_answers_are_one_class_in_either_case_unless_declared():
    y = np.array(["Y", "N", "y", None])[Y]
    with pytest.warns(UserWarning, match="spellings of one class"):
        assert len(lg.Harmonic().fit(X, y).classes_) == 2
    letters = pd.Categorical(np.array(["a", "A", "space", None])[Y])
    assert len(lg.Harmonic().fit(X, letters).classes_) == 3


def test_minus_one_beside_empty_blanks_is_a_class():
    moods = np.where(Y < 0, np.nan, Y - 1)
    model = lg.Harmonic().fit(X, moods)
    assert model.classes_.tolist() == [-1, 0, 1]
    assert_allclose(model.label_distributions_, EXPECTED)
    assert model.score(X, TRUTH - 1) == np.mean(model.transduction_ == TRUTH - 1)
    assert model.score(X, np.where(TRUTH == 0, -1, 5)) == pytest.approx(1 / 3, abs=0.02)
    assert_array_equal(model.update(TRUTH - 1).transduction_, TRUTH - 1)
    assert lg.Harmonic(unlabeled=-1).fit(X, moods).classes_.tolist() == [0, 1]
    assert lg.Harmonic().fit(X, draw_labels(moods, per_class=2)).classes_.tolist() == [-1, 0, 1]
    signs = np.where(Y < 0, np.nan, np.where(Y == 0, 1, -1))
    assert lg.Harmonic().fit(X, signs).classes_.tolist() == [-1, 1]


def test_minus_one_on_most_rows_beside_empty_blanks_is_refused():
    y = np.where((Y < 0) & (np.arange(150) < 30), np.nan, Y)
    with pytest.raises(ValueError, match=r"unlabeled=-1.*unlabeled=None"):
        lg.Harmonic().fit(X, y)
    assert_allclose(lg.Harmonic(unlabeled=-1).fit(X, y).label_distributions_, EXPECTED)
    words = np.where(np.isnan(y), None, marked(-1))
    assert_allclose(lg.Harmonic().fit(X, words).label_distributions_, EXPECTED)


@pytest.mark.parametrize(
    ("classes", "variants"),
    [(["ant", "bee", "cow"], ["Ant", " ant\u00a0"]), (["1", "2", "3"], ["1.0", "1.00"])],
)
def test_spellings_of_a_class_are_one_class(classes, variants):
    y = np.array([*classes, None])[Y]
    y[np.flatnonzero(Y == 0)[:2]] = variants
    with pytest.warns(UserWarning, match=f"spellings of one class, {classes[0]!r}"):
        model = lg.Harmonic().fit(X, y)
    assert model.classes_.tolist() == classes
    assert_allclose(model.label_distributions_, EXPECTED)
    shouted = np.char.upper(np.array(classes))[TRUTH]
    assert model.score(X, shouted) == model.score(X, np.array(classes)[TRUTH]) > 0.9
    assert model.update(shouted).classes_.tolist() == classes


@pytest.mark.parametrize("classes", [["1.1", "1.10", "2"], ["01", "1", "1,000"]])
def test_codes_that_are_equal_only_as_numbers_stay_apart(classes):
    assert len(lg.Harmonic().fit(X, np.array([*classes, None])[Y]).classes_) == 3


def test_short_codes_that_differ_in_case_are_refused_unless_declared():
    y = np.array(["AA", "Aa", "aa", None])[Y]
    with pytest.raises(ValueError, match=r"differ only in case.*Categorical"):
        lg.Harmonic().fit(X, y)
    model = lg.Harmonic().fit(X, pd.Categorical(y))
    assert_allclose(model.label_distributions_, EXPECTED)
    assert_allclose(model.update(y).label_distributions_, EXPECTED, atol=1e-7)


@pytest.mark.parametrize("written", [int, str, "${:,.2f}".format, "{},50".format])
def test_prices_name_the_regressor_unless_declared_as_classes(written):
    y = [written(1000 + 37 * (at % 40)) if at < 43 else None for at in range(150)]
    with pytest.raises(ValueError, match=r"40 different numbers.*GraphRegressor"):
        lg.Harmonic().fit(X, y)
    with pytest.raises(ValueError, match="GraphRegressor"):
        lg.Harmonic().fit(X, Y).update(y)
    assert len(lg.Harmonic().fit(X, pd.Categorical(y)).update(y).classes_) == 40


def test_many_numbered_classes_with_a_label_each_are_taken():
    y = np.where(np.arange(150) < 40, np.arange(150), -1)
    assert len(lg.Harmonic().fit(X, y).classes_) == 40
    with pytest.warns(UserWarning, match="GraphRegressor"):
        assert len(lg.Harmonic().fit(X, np.where(y < 0, -1, 100 + 10 * y)).classes_) == 40


def test_cross_val_predict_does_not_make_the_blank_a_class():
    with pytest.raises(ValueError, match=r"cross_val_predict.*leave_one_out"):
        cross_val_predict(lg.Harmonic(), X, Y, method="predict_proba")
    assert np.mean(cross_val_predict(lg.Harmonic(), X, Y) == TRUTH) > 0.9


@pytest.mark.parametrize("share", [0.3, 0.6, 0.8, 0.95])
@pytest.mark.parametrize("classes", [(1, 2), (-1, 1)])
def test_zero_is_found_as_the_blank_at_any_share(share, classes):
    rows, _, truth = blobs(600, 2, 5, spread=4)
    is_blank = np.random.default_rng(0).random(600) < share
    y = np.where(is_blank, 0, np.array(classes)[truth])
    with pytest.raises(ValueError, match="unlabeled=0"):
        lg.Harmonic().fit(rows, y)
    assert lg.Harmonic(unlabeled=0).fit(rows, y).classes_.tolist() == list(classes)


def forms_of(truth):
    """The same classes as a network, as distances, as texts and as a mixed table."""
    rng = np.random.default_rng(0)
    n = len(truth)
    edges = (
        rng.random((n, n)) < np.where(truth[:, None] == truth, 8, 0.3) / np.bincount(truth)[truth]
    )
    points = rng.normal(size=(n, 3)) + 4 * np.eye(3)[truth]
    texts = [" ".join(f"w{code}x{word}" for word in rng.integers(30, size=8)) for code in truth]
    table = pd.DataFrame({"size": 1000 * points[:, 0], "town": NAMES[truth]})
    table["town"] = table["town"].where(rng.random(n) < 0.8)
    return [
        (lg.Graph(sp.csr_array(edges.astype(float))), None),
        ("precomputed_distances", pairwise_distances(points)),
        (None, texts),
        (None, table),
    ]


@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
@pytest.mark.parametrize("form", range(4), ids=["network", "distances", "texts", "table"])
def test_a_blank_is_told_from_a_large_class_in_every_kind_of_input(form):
    truth = np.random.default_rng(1).choice(3, 400, p=[0.8, 0.1, 0.1])
    graph, rows = forms_of(truth)[form]
    assert len(lg.Harmonic(graph).fit(rows, truth).classes_) == 3
    with pytest.raises(ValueError, match="unlabeled=0"):
        lg.Harmonic(graph).fit(rows, np.where(np.arange(400) % 4, 0, truth + 1))


def test_a_blank_that_comes_after_the_fit_is_found_and_a_new_class_is_not():
    model, y = lg.Harmonic().fit(X, Y), np.where(Y < 0, 9, Y)
    for call in (lambda: model.update(y), lambda: model.score(X, y), lambda: model.add_rows(X, y)):
        with pytest.raises(ValueError, match="unlabeled=9"):
            call()
    model.fit(X, np.where(Y == 2, -1, Y))
    assert model.update(TRUTH).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("values", "marker", "hidden"),
    [
        (X[:, 0] + X[:, 1], -999, Y < 0),
        (X[:, 0] + X[:, 1], -9999.9, TRUTH == 0),
        (100 + X[:, 0], -1, TRUTH == 0),
        (np.exp(X[:, 0] / 2), 0, np.arange(150) % 2 == 0),
    ],
)
def test_a_number_that_marks_unknown_values_is_refused_until_it_is_named(values, marker, hidden):
    warnings.filterwarnings("ignore", "The labelled rows lie much nearer")
    model, y = lg.GraphRegressor(effort="low"), np.where(hidden, marker, values)
    with pytest.raises(ValueError, match=f"unlabeled={marker}.*unlabeled=None"):
        model.fit(X, y)
    expected = model.fit(X, np.where(hidden, np.nan, values)).transduction_
    assert_allclose(model.set_params(unlabeled=marker).fit(X, y).transduction_, expected)
    assert_allclose(model.set_params(unlabeled=None).fit(X, y).transduction_, y)


def test_signs_floors_and_caps_are_true_values():
    sums = X[:, 0] + X[:, 1]
    signs, middle = np.where(Y < 0, -1, 1), np.median(sums)
    for y in (signs, TRUTH - 1, sums.round(), np.maximum(sums - middle, 0), sums.clip(max=middle)):
        assert_allclose(lg.GraphRegressor(effort="low").fit(X, y).transduction_, y)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sp.csr_array, pd.DataFrame])
def test_one_hot_labels_are_classes(form):
    X, y, _ = blobs(60)
    found = lg.Harmonic().fit(X, form((y[:, None] == np.arange(3)).astype(int)))
    assert_array_equal(found.transduction_, lg.Harmonic().fit(X, y).transduction_)


def test_one_hot_columns_name_their_classes_and_find_their_rows():
    X, y, _ = blobs(60)
    frame = pd.DataFrame(X, np.arange(60) + 100)
    names = pd.Series(np.array(["c", "a", "b"])[y], frame.index)[y >= 0][::-1]
    found = lg.Harmonic().fit(frame, marks := pd.get_dummies(names))
    assert_array_equal(found.transduction_, lg.Harmonic().fit(frame, names).transduction_)
    with pytest.raises(ValueError, match="several tags a row"):
        lg.Harmonic().fit(frame, marks.assign(a=True))


def test_a_series_of_the_first_rows_finds_them():
    X, _, truth = blobs(60)
    frame, y = pd.DataFrame(X), pd.Series(truth)
    expected = lg.Harmonic().fit(X, np.where(np.arange(60) < 20, truth, -1)).label_distributions_
    assert_array_equal(lg.Harmonic().fit(frame, y.head(20)).label_distributions_, expected)
    # The first has lost a row, and the second could go by index or by position.
    for rows, labels in (frame, y[1:].reset_index(drop=True)), (frame[::-1], y.head(20)):
        with pytest.raises(ValueError, match="differ in length"):
            lg.Harmonic().fit(rows, labels)
