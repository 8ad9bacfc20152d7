"""A column that gives the labels away is left out, and a sentinel is a gap. Nothing else is."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from tests.samples import LEARNERS, METHODS, blobs, each

X, Y, TRUTH = blobs(300, 3, 12, spread=2)
NAMES = np.array(["ant", "bee", "None", None], dtype=object)
TABLE = pd.DataFrame(X).add_prefix("x")
IS_LABELLED = Y >= 0
RNG = np.random.default_rng(0)
LEAKS = {
    "name": NAMES[Y],
    "code": Y,
    "code from 0": np.maximum(Y, 0),
    "second opinion": np.where(IS_LABELLED, np.where(np.arange(300) % 9, NAMES[Y], "cow"), ""),
    "seconds": np.where(IS_LABELLED, RNG.gamma(2, 4, 300), np.nan),
    "checked on": np.where(IS_LABELLED & (np.arange(300) % 2 == 0), "01/02/2024", None),
    "tags": [["a", "b"] if known else [] for known in IS_LABELLED],
    "the truth": NAMES[TRUTH],
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def quick():
    return lg.GraphClassifier(effort="low")


def fit_with_warning(model, rows, y):
    with pytest.warns(UserWarning, match="is left out"):
        return model.fit(rows, y)


@pytest.mark.parametrize("name", LEAKS)
def test_a_fit_is_as_without_the_leak_and_says_so(name, tmp_path):
    model = fit_with_warning(quick(), TABLE.assign(leak=LEAKS[name]), NAMES[Y])
    clean = quick().fit(TABLE, NAMES[Y])
    assert_allclose(model.label_distributions_, clean.label_distributions_, atol=1e-5)
    assert "label" in model.encoder_.columns_["treatment"].iloc[-1]
    assert "'leak'" in model.summary()
    lg.save(model, tmp_path / "model.lgz")
    new = TABLE + 0.01
    assert_array_equal(lg.load(tmp_path / "model.lgz").predict(new), clean.predict(new))


@each(METHODS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_matrix_loses_its_leaks_and_new_rows_may_have_them_or_not(kind, form):
    leaky = np.column_stack([10 * Y, X, Y[:, None] == np.arange(3)])
    model, clean = fit_with_warning(kind(random_state=0), form(leaky), Y), kind(random_state=0)
    expected = clean.fit(form(X), Y).predict_proba(form(X + 0.01))
    for new in (X, leaky):
        assert_allclose(model.predict_proba(form(new + 0.01)), expected, atol=1e-5)
    with pytest.raises(ValueError, match="features"):
        model.predict(form(leaky[:, 1:]))


@each(LEARNERS)
def test_a_learner_does_not_learn_from_a_leak(kind):
    model = fit_with_warning(kind(random_state=0), np.column_stack([X, Y]), Y)
    assert_allclose(
        model.weights_.toarray(), kind(random_state=0).fit(X, Y).weights_.toarray(), atol=1e-5
    )


@pytest.mark.parametrize("copy", [NAMES[TRUTH], 7 - TRUTH], ids=["name", "code"])
def test_a_copy_is_left_out_where_every_row_is_labelled(copy):
    model = fit_with_warning(quick(), TABLE.assign(leak=copy), NAMES[TRUTH])
    assert model.estimated_accuracy_ == quick().fit(TABLE, NAMES[TRUTH]).estimated_accuracy_


@pytest.mark.parametrize("known", [IS_LABELLED, np.ones(300, bool)], ids=["some", "all"])
def test_a_copy_of_a_numeric_target_is_left_out(known):
    values = np.sin(X[:, 0]) + np.random.default_rng(0).normal(size=300)
    y, model = np.where(known, values, np.nan), lg.GraphRegressor(effort="low")
    expected = model.fit(TABLE, y).estimated_error_
    fit_with_warning(model, TABLE.assign(leak=values.astype("f4")), y)
    assert model.estimated_error_ == pytest.approx(expected, rel=1e-4)


def test_ordinary_columns_stay():
    rare = np.isin(np.arange(300), np.flatnonzero(IS_LABELLED)[:2])
    site = np.where(IS_LABELLED, np.arange(300) % 2, 1)
    for column in (rare, site, 7 - TRUTH):
        assert quick().fit(np.column_stack([X, column]), Y).encoder_ is None
    words = sp.random_array((300, 5000), density=0.005, rng=np.random.default_rng(0), format="csr")
    assert quick().fit(sp.hstack([words, X]), Y).encoder_ is None
    last_three = np.arange(300) >= 297
    model = quick().fit(np.column_stack([X, last_three]), np.where(last_three, -1, TRUTH))
    assert model.encoder_ is None


def test_later_labels_and_rows_do_without_the_leak():
    model = fit_with_warning(quick(), TABLE.assign(leak=NAMES[Y]), NAMES[Y])
    clean, y = quick().fit(TABLE, NAMES[Y]), NAMES[np.where(np.arange(300) % 4, Y, TRUTH)]
    for one in (model, clean):
        one.update(y).add_rows(TABLE.set_axis(range(300, 600))[:20] + 0.01)
    assert_allclose(model.label_distributions_, clean.label_distributions_, atol=1e-5)


def test_an_update_is_refused_if_its_labels_make_a_column_a_leak():
    is_read = IS_LABELLED | (np.arange(300) % 3 == 0)
    model = quick().fit(TABLE.assign(read=is_read * 1.0), Y)
    with pytest.raises(ValueError, match=r"'read'.*Fit again"):
        model.update(np.where(is_read, TRUTH, -1))


@pytest.mark.parametrize("sentinel", [-9999, 9999.9, -3.4e38])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sp.csr_array])
def test_a_sentinel_is_a_gap_in_the_fit_and_in_a_new_row(sentinel, form, tmp_path):
    is_gap = np.random.default_rng(0).random(X.shape) < 0.05
    is_gap[:, -1] = False
    marked, gappy = (quick().fit(form(np.where(is_gap, v, X)), Y) for v in (sentinel, np.nan))
    assert_allclose(marked.label_distributions_, gappy.label_distributions_, atol=1e-6)
    assert "counts as a gap" in marked.encoder_.columns_["treatment"][0]
    lg.save(marked, tmp_path / "model.lgz")
    row, loaded = np.r_[np.nan, X[0, 1:-1], np.nan][None], lg.load(tmp_path / "model.lgz")
    found = loaded.predict_proba(form(np.nan_to_num(row, nan=sentinel)))
    assert_allclose(found, gappy.predict_proba(form(row)), atol=1e-6)


def test_new_rows_may_bring_a_sentinel_that_the_fit_lacked():
    model, is_gap = quick().fit(X, Y), np.random.default_rng(0).random(X.shape) < 0.05
    marked, gappy = (model.predict_proba(np.where(is_gap, v, X + 0.01)) for v in (-9999, np.nan))
    assert_allclose(marked, gappy)


def test_zeros_caps_long_tails_and_scales_are_no_sentinels():
    rng = np.random.default_rng(0)
    tail, is_rare = rng.lognormal(8, 1, 2000), rng.random(2000) < 0.05
    table = pd.DataFrame(
        {
            "volts": np.where(is_rare, 0, rng.normal(230, 1, 2000)),
            "gains": np.where(is_rare, np.where(tail > 15000, 99999, tail.round()), 0),
            "capped": tail.clip(max=10000),
            "long tail": rng.pareto(0.7, 2000).round(),
            "mood": rng.integers(-1, 2, 2000),
            "flag": 1000 * is_rare,
            "centre": rng.integers(0, 300, 2000).clip(max=255),
            "border": np.where(np.arange(2000) < 4, 255, 3 * is_rare),
        }
    )
    assert_array_equal(lg.TableEncoder().fit_transform(table), table)


def test_one_wild_row_leaves_the_spread_of_the_others_alone():
    table = pd.DataFrame({"town": NAMES[TRUTH % 2], "size": X[:, 0], "list": list(X[:, 1:])})
    wild = pd.DataFrame({"town": ["ant"], "size": [1e9], "list": [-1e9 * X[0, 1:]]})
    clean = lg.TableEncoder().fit_transform(table)
    assert_allclose(
        lg.TableEncoder().fit_transform(pd.concat([table, wild]))[:-1], clean, atol=0.05
    )
