"""A value of y becomes a class or a blank where that is clear, and is refused where it is not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_predict

import labelgraph as lg
from labelgraph._core.label_values import refuse_markers_among_values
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


def test_a_word_for_a_blank_is_doubted_on_few_rows_only_if_none_is_blank():
    y = np.where(np.arange(150) < 20, "unknown", NAMES[TRUTH])
    with pytest.raises(ValueError, match="20 of the 150 rows have the label 'unknown'"):
        lg.Harmonic().fit(X, y)
    y[100:] = None
    assert "unknown" in lg.Harmonic().fit(X, y).classes_


def test_several_markers_and_the_advice_keeps_the_first():
    y = np.where((Y < 0) & (np.arange(150) % 2 == 0), "?", marked("skip"))
    with pytest.raises(ValueError, match=r"unlabeled=\['skip', '\?'\]"):
        lg.Harmonic(unlabeled="skip").fit(X, y)
    assert_allclose(lg.Harmonic(unlabeled=["skip", "?"]).fit(X, y).label_distributions_, EXPECTED)


@pytest.mark.parametrize("counts", [(147, 3), (120, 20, 10)])
def test_full_labels_with_one_large_class_are_taken(counts):
    y = np.repeat(range(len(counts)), counts)
    assert_array_equal(lg.Harmonic().fit(X, y).transduction_, y)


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
    y = [written(1000 + 37 * at) if at < 40 else None for at in range(150)]
    with pytest.raises(ValueError, match=r"40 different numbers.*GraphRegressor"):
        lg.Harmonic().fit(X, y)
    with pytest.raises(ValueError, match="GraphRegressor"):
        lg.Harmonic().fit(X, Y).update(y)
    assert len(lg.Harmonic().fit(X, pd.Categorical(y)).update(y).classes_) == 40


def test_many_numbered_classes_with_a_label_each_are_taken():
    y = np.where(np.arange(150) < 40, np.arange(150), -1)
    assert len(lg.Harmonic().fit(X, y).classes_) == 40


def test_cross_val_predict_does_not_make_the_blank_a_class():
    with pytest.raises(ValueError, match=r"cross_val_predict.*leave_one_out"):
        cross_val_predict(lg.Harmonic(), X, Y, method="predict_proba")
    assert np.mean(cross_val_predict(lg.Harmonic(), X, Y) == TRUTH) > 0.9


def test_a_number_that_marks_unknown_values_is_told_from_a_value():
    prices = 100 + X[:, :1]
    for marker, hidden in ((-1, Y < 0), (-1, TRUTH == 0), (-999, Y < 0)):
        with pytest.raises(ValueError, match=f"have the value {marker}"):
            refuse_markers_among_values(np.where(hidden[:, None], marker, prices))
    for values in (np.where(Y < 0, -1, 1), TRUTH - 1, X[:, 0].round()):
        refuse_markers_among_values(values[:, None].astype(float))
