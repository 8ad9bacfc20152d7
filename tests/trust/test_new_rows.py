"""New rows that are unlike the fitted ones, or that say less."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import labelgraph as lg
from labelgraph.model_selection import draw_labels
from tests.samples import blobs

ORDER = np.random.default_rng(0).permutation(1797)
PIXELS, DIGITS = (part[ORDER] for part in load_digits(return_X_y=True))
NEW, TRUTH = PIXELS[1200:], DIGITS[1200:]


def quick(**parameters):
    return lg.GraphClassifier(effort="low", **parameters)


def accuracy_of_accepted(rows, truth):
    right = (rows["prediction"] == truth)[rows["accepted"]]
    return right.mean() if len(right) else 1


def without_sevens():
    is_known = DIGITS[:1200] != 7
    return quick().fit(PIXELS[:1200][is_known], draw_labels(DIGITS[:1200][is_known], total=150))


@pytest.fixture(scope="module")
def model():
    return without_sevens()


@pytest.fixture(scope="module")
def regressor():
    X = blobs(900, n_features=6)[0]
    truth = 3 * X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(0, 0.3, 900)
    known = np.where(np.arange(600) < 150, truth[:600], np.nan)
    return lg.GraphRegressor(effort="low").fit(X[:600], known), X[600:], truth[600:]


def test_a_class_that_only_new_rows_have_is_flagged(model):
    rows = model.results(NEW)
    assert rows["far_from_labels"][TRUTH == 7].mean() > 0.8
    assert rows["far_from_labels"][TRUTH != 7].mean() < 0.04
    assert accuracy_of_accepted(rows, TRUTH) > 0.95
    assert rows["accepted"].mean() > 0.6
    assert_allclose(rows["confidence"], model.predict_proba(NEW).max(axis=1))


def test_a_batch_of_one_known_class_is_not_flagged(model):
    flagged = [model.results(NEW[one == TRUTH])["far_from_labels"].mean() for one in model.classes_]
    assert np.mean(flagged) < 0.05


def test_a_batch_far_larger_than_the_fit_is_not_flagged():
    X, _, truth = blobs(20_400, 2, 20, n_features=2, spread=4)
    rows = quick().fit(X[:400], draw_labels(truth[:400], total=60)).results(X[400:])
    assert rows["far_from_labels"].mean() < 0.06


@pytest.mark.parametrize("change", [lambda X: X[:, ::-1][:, np.r_[1:64, 0]], lambda X: 16 * X])
def test_rows_in_another_form_are_refused_with_a_way_to_go_on(change):
    model, changed = without_sevens(), change(NEW)
    for call in (model.predict, model.predict_proba, model.results, model.add_rows):
        with pytest.raises(ValueError, match=r"unlike the fitted rows.*scale.*unlike_rows='flag'"):
            call(changed)
    assert 0 <= model.score(changed, TRUTH) < 1
    rows = model.set_params(unlike_rows="flag").results(changed)
    assert rows["far_from_labels"].mean() > 0.9 and not rows["accepted"].any()


def test_a_refusal_names_the_column_that_is_in_other_units():
    X, y, _ = blobs(400, per_class=20)
    table = pd.DataFrame(X + 10, columns=["a", "b", "metres", "d"])
    with pytest.raises(ValueError, match=r"differ most in the column 'metres'\."):
        quick().fit(table[:300], y[:300]).predict(table[300:].eval("metres = metres * 100"))


def test_rows_on_principal_axes_of_their_own_are_refused():
    axes = PCA(10).fit(PIXELS[:1200])
    model = quick().fit(axes.transform(PIXELS[:1200]), draw_labels(DIGITS[:1200], total=100))
    assert np.mean(model.predict(axes.transform(NEW)) == TRUTH) > 0.85
    assert_array_equal(model.predict(axes.transform(PIXELS[:1200])), model.transduction_)
    with pytest.raises(ValueError, match="axes of their own"):
        model.predict(PCA(10).fit_transform(NEW))


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("filler", [np.nan, 0, 5])
def test_rows_that_lack_most_columns_are_not_accepted(model, filler, form):
    rows = form(np.where(np.arange(64) % 10 < 7, filler, NEW))
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            assert not model.results(rows)["accepted"].any()
        except ValueError as refusal:
            assert "unlike the fitted rows" in str(refusal)
        else:
            assert any("lack much" in str(one.message) for one in caught)


def customers(n, seed):
    """The plan decides. The colour says nothing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=[*"abcd"]).assign(
        plan=rng.choice(["free", "paid"], n, p=[0.7, 0.3]), colour=rng.choice([*"rgb"], n)
    )
    return table, np.where(table["plan"] == "paid", "stays", "leaves")


@pytest.mark.parametrize("blank", [None, "a plan that is new"])
def test_a_gap_costs_as_much_as_its_column_tells(blank):
    (table, truth), (new, _) = customers(500, 0), customers(200, 1)
    model, some = quick().fit(table, draw_labels(truth, total=150)), np.arange(200) < 40
    whole = model.results(new)
    idle = model.results(new.assign(colour=new["colour"].mask(some, blank)))
    telling = model.results(new.assign(plan=new["plan"].mask(some, blank)))
    assert min(whole["accepted"].mean(), idle["accepted"][some].mean()) > 0.85
    assert not telling["accepted"][some].any() and telling["accepted"][~some].mean() > 0.85
    assert telling["confidence"][some].max() < 0.65


def test_gaps_that_the_fitted_rows_have_too_cost_nothing():
    X, y, _ = blobs(1500, per_class=60, n_features=8, spread=4)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = quick().fit(X[:1000], y[:1000])
    fitted = model.results()["accepted"][y[:1000] < 0].mean()
    assert model.results(X[1000:])["accepted"].mean() > fitted - 0.1 > 0.6


def test_a_batch_with_one_value_of_a_telling_column_is_accepted():
    (table, truth), (new, _) = customers(500, 0), customers(400, 1)
    model = quick().fit(table, draw_labels(truth, total=150))
    assert model.results(new.query("plan == 'free'"))["accepted"].mean() > 0.85


@pytest.mark.parametrize(
    "as_time", [float, lambda day: pd.Timestamp(2024, 1, 1) + pd.Timedelta(days=day)]
)
def test_later_dates_make_no_row_unlike(as_time):
    X, _, truth = blobs(2000, 2, n_features=2, spread=3)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(when=[as_time(at / 3) for at in range(2000)])
    model = quick().fit(table[:1200], draw_labels(truth[:1200], total=200))
    for later in (slice(1200, 1400), slice(1700, 2000)):
        rows = model.results(table[later])
        assert rows["far_from_labels"].mean() < 0.05 and rows["accepted"].mean() > 0.3
        assert accuracy_of_accepted(rows, truth[later]) > 0.95


def tickets(n, n_topics, seed):
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice([*"abcdefghiklmnoprstu"], 6)) for _ in range(400)])
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_topics, size=n)
    own = 200 + 50 * truth[:, None] + rng.integers(50, size=(n, 4))
    return [" ".join(row) for row in words[np.c_[rng.integers(200, size=(n, 8)), own]]], truth


def test_texts_of_unknown_words_are_flagged_or_trusted_less():
    (old, classes), (new, truth) = tickets(600, 3, 1), tickets(400, 4, 2)
    model = quick().fit(old, draw_labels(classes, total=150))
    rows = model.results([*new, "", "совсем другие слова"])
    assert rows["far_from_labels"][:400][truth == 3].mean() > 0.5
    assert rows["far_from_labels"][:400][truth < 3].mean() < 0.05
    assert not rows["accepted"][400:].any() and rows["confidence"][400:].max() < 0.4


def test_new_rows_are_as_well_calibrated_as_fitted_ones():
    X, _, truth = blobs(3000, 4, n_features=60, spread=2.4)
    model = lg.GraphClassifier().fit(X[:1500], y := draw_labels(truth[:1500], total=80))
    fitted, new = model.results()[y < 0], model.results(X[1500:])
    gaps = [
        rows["confidence"].mean() - np.mean(rows["prediction"] == classes)
        for rows, classes in ((fitted, truth[:1500][y < 0]), (new, truth[1500:]))
    ]
    assert gaps[1] == pytest.approx(gaps[0], abs=0.035)


def test_a_row_that_equals_a_labelled_one_by_coincidence_is_judged_like_any_other():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2600, 8))
    truth = (rng.random(2600) < np.where(X[:, 0], 0.7, 0.3)).astype(int)
    model = quick().fit(X[:600], np.where(np.arange(600) < 300, truth[:600], -1))
    rows = model.results(X[600:])
    assert rows["confidence"].mean() < 0.78
    assert accuracy_of_accepted(rows, truth[600:]) > 0.9


def test_added_rows_keep_their_verdict_through_a_save_and_an_update(tmp_path):
    model, new = without_sevens(), NEW[:250].copy()
    new[:20, 10:] = np.nan
    predicted = model.results(new)
    lg.save(model.add_rows(new), tmp_path / "model.lgz")
    loaded = lg.load(tmp_path / "model.lgz")
    assert_array_equal(loaded.transduction_[-250:], predicted["prediction"])
    y = np.full(len(loaded.reached_), -1)
    y[rows] = loaded.transduction_[rows := loaded.leave_one_out().indices]
    is_seven = (TRUTH[:250] == 7) & (np.arange(250) >= 20)
    for added in (loaded.results()[-250:], loaded.update(y).results()[-250:]):
        assert not added["accepted"][:20].any() and added["confidence"][:20].max() < 0.4
        assert added["far_from_labels"][is_seven].mean() > 0.8


def test_rows_of_a_new_class_may_be_added_with_their_labels():
    model, sevens = without_sevens(), NEW[TRUTH == 7]
    model.add_rows(sevens, np.where(np.arange(len(sevens)) < 5, 7, -1))
    added = model.results()[-len(sevens) :]
    assert np.mean(added["prediction"] == 7) > 0.9 and added["far_from_labels"].mean() < 0.2


def test_intervals_of_numbers_widen_for_rows_that_say_less(regressor):
    model, new, truth = regressor
    damaged = new.copy()
    damaged[:100, 0], damaged[-1] = np.nan, 9
    rows = model.results(damaged)
    holds, width = (rows["low"] <= truth) & (truth <= rows["high"]), rows["high"] - rows["low"]
    assert min(holds[:100].mean(), holds[100:].mean()) > 0.8
    assert width[:100].min() > 4 * np.median(width[100:])
    assert rows["far_from_labels"].iloc[-1] and rows["far_from_labels"].mean() < 0.05


def test_the_regressor_refuses_rows_in_another_form(regressor):
    model, new, _ = regressor
    for call in (model.predict, model.results, model.add_rows):
        with pytest.raises(ValueError, match="unlike the fitted rows"):
            call(10 * new)
