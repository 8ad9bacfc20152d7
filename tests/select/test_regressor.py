import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_swiss_roll
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelgraph as lg


def hidden(truth, count, seed=0):
    y = np.array(truth, float)
    y[np.random.default_rng(seed).permutation(len(y))[count:]] = np.nan
    return y


def rmse(found, truth):
    return np.sqrt(np.nanmean((found - truth) ** 2, axis=0))


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 4))
    return X, X @ [3, -2, 0, 1] + 0.5 * rng.standard_normal(400)


@parametrize_with_checks([lg.GraphRegressor(effort="low")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([lg.GraphRegressor()])
def test_scikit_learns_checks_with_the_default_search(estimator, check):
    check(estimator)


def test_a_line_is_found_and_its_error_is_the_noise(table):
    X, truth = table
    y = hidden(truth[:300], 100)
    model, known = lg.GraphRegressor().fit(X[:300], y), ~np.isnan(y)
    assert_array_equal(model.transduction_[known], y[known])
    assert_array_equal(np.isnan(model.held_out_), ~known)
    assert model.estimated_error_ == pytest.approx(rmse(model.held_out_, y))
    assert 0.4 < model.estimated_error_ < 0.6
    assert rmse(model.transduction_[~known], truth[:300][~known]) < 0.6
    assert rmse(model.predict(X[300:]), truth[300:]) < 0.6
    assert_allclose(model.predict(X[:300]), model.transduction_)
    assert model.candidates_["weight"].sum() == pytest.approx(1)
    assert model.candidates_["method"][0].startswith("ridge")


def test_the_graph_takes_over_on_a_curved_surface():
    X, truth = make_swiss_roll(1500, noise=0.2, random_state=0)
    model = lg.GraphRegressor().fit(X[:1300], hidden(truth[:1300], 40))
    assert model.candidates_.query("n_neighbors > 0")["weight"].sum() > 0.5
    assert model.score(X[1300:], truth[1300:]) > 0.99


@pytest.mark.parametrize("n_known", [40, 300])
def test_pure_noise_is_not_claimed_to_be_learned(n_known):
    rng = np.random.default_rng(n_known)
    X, truth = rng.standard_normal((300, 30)), rng.standard_normal((300, 8))
    y = hidden(truth, n_known)
    assert (lg.GraphRegressor().fit(X, y).estimated_error_ / np.nanstd(y, axis=0)).mean() > 0.97


def test_unlike_columns_that_are_known_on_different_rows(table):
    X = table[0][:, :2]
    truth = np.column_stack([1e6 * X[:, 0] + 5, 1e-6 * np.sign(X[:, 1]), np.full(400, 7.0)])
    y = np.column_stack([hidden(column, 80, seed) for seed, column in enumerate(truth.T)])
    model = lg.GraphRegressor().fit(X, y)
    assert_array_equal(model.transduction_[~np.isnan(y)], y[~np.isnan(y)])
    assert_array_equal(np.isnan(model.held_out_), np.isnan(y))
    assert (rmse(model.transduction_, truth) <= [1e3, 4e-7, 0]).all()
    assert model.estimated_error_.shape == (3,)


def test_tags_stay_between_0_and_1_and_soft_labels_sum_to_1(table):
    X = table[0]
    tags = lg.GraphRegressor(unlike_rows="flag").fit(X, hidden(X[:, :2] > 0, 60)).predict(5 * X)
    assert 0 <= tags.min() < 0.001 < 0.999 < tags.max() <= 1
    assert np.mean((tags > 0.5) == (X[:, :2] > 0)) > 0.85
    soft = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
    shares = lg.GraphRegressor(unlike_rows="flag").fit(X, hidden(soft, 60)).predict(5 * X)
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=1), 1)


def test_tags_compete_only_if_the_known_rows_say_so(table):
    X = table[0]
    one_each = X[:, :3].argmax(axis=1)[:, None] == np.arange(3)
    with_a_few_more = one_each | (X[:, :3] > 2)
    sums = lg.GraphRegressor().fit(X, hidden(with_a_few_more, 200)).predict(X + 0.01).sum(axis=1)
    assert sums.std() < 0.03
    independent = X[:, :3] > 0
    sums = lg.GraphRegressor().fit(X, hidden(independent, 200)).predict(X + 0.01).sum(axis=1)
    assert np.corrcoef(sums, independent.sum(axis=1))[0, 1] > 0.9


@pytest.mark.parametrize("factor", [1e-30, -1e30])
def test_the_units_of_y_and_the_threads_change_nothing(table, factor):
    X, y = table[0], hidden(table[1], 50)
    expected = lg.GraphRegressor(n_jobs=1).fit(X, y)
    assert_array_equal(lg.GraphRegressor(n_jobs=2).fit(X, y).transduction_, expected.transduction_)
    found = lg.GraphRegressor().fit(X, factor * (y + 100))
    assert_allclose(found.transduction_ / factor - 100, expected.transduction_, atol=0.05)


def test_a_network_with_no_features():
    names = [f"n{i}" for i in range(102)]
    edges = pd.DataFrame({"source": names[:-1], "target": names[1:]}).drop(99)
    graph = lg.Graph.from_edges(edges, nodes=names)
    known = pd.DataFrame({"height": np.arange(0.0, 100, 3)}, index=names[:100:3])[::-1]
    with pytest.warns(lg.UnreachedWarning, match="2 of 102 rows"):
        model = lg.GraphRegressor(graph).fit(None, known)
    assert_allclose(model.transduction_[:100, 0], np.arange(100), atol=1)
    assert_array_equal(model.reached_, np.arange(102) < 100)
    joined = sp.csr_array(([1.0, 1.0], ([0, 0], [10, 20])), shape=(1, 102))
    assert model.predict(joined)[0, 0] == pytest.approx(15, abs=1)


def test_features_help_beside_edges_that_say_nothing(table):
    X, truth = table
    graph = lg.Graph.from_edges(np.random.default_rng(0).integers(400, size=(2000, 2)), nodes=400)
    model = lg.GraphRegressor(graph).fit(X, hidden(truth, 80))
    assert rmse(model.transduction_, truth) < 0.6
    assert model.score(X + 0.01, truth) > 0.95


def test_a_built_graph_brings_its_rows(table):
    X, y = table[0], hidden(table[1], 50)
    expected = lg.GraphRegressor(lg.KNNGraph(5)).fit(X, y)
    found = lg.GraphRegressor(lg.KNNGraph(5).fit(X).to_graph()).fit(None, y)
    assert_allclose(found.predict(X + 0.1), expected.predict(X + 0.1))


def test_a_frame_is_encoded_matched_by_name_and_saved(table, tmp_path):
    X = pd.DataFrame(table[0], columns=list("abcd"), index=np.arange(400) + 1000)
    X["kind"] = np.where(X.pop("c") > 0, "up", "down")
    X.loc[X.index[::40], "d"] = np.nan
    truth = pd.DataFrame({"size": table[1] + 10 * (X["kind"] == "up"), "bend": X["a"].abs()})
    model = lg.GraphRegressor().fit(X, truth.sample(100, random_state=0))
    new = X.assign(a=X["a"] + 0.01)[["kind", "d", "b", "a"]]
    assert model.score(new, truth[["bend", "size"]]) > 0.9
    assert "size: " in model.summary()
    lg.save(model, tmp_path / "model.lgz")
    for copy in (lg.load(tmp_path / "model.lgz", mmap=True), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(new), model.predict(new))
        assert_array_equal(copy.held_out_, model.held_out_)
        assert copy.summary() == model.summary()


def test_a_line_in_a_skewed_column_stays_straight_beside_categories(table):
    X = pd.DataFrame({"area": np.exp(table[0][:, 0]), "town": np.where(table[1] > 0, "a", "b")})
    truth = 3 * X["area"] + 5 * (X["town"] == "a")
    model = lg.GraphRegressor().fit(X, hidden(truth, 50))
    assert_allclose(model.transduction_, truth, atol=1e-2)
    assert model.predict(X[:1].assign(area=100.0, town="b"))[0] == pytest.approx(300, abs=0.1)


def test_a_checkpoint_resumes_and_refuses_other_values(table, tmp_path):
    X, y = table[0], hidden(table[1], 50)
    first, again = (lg.GraphRegressor().fit(X, y, checkpoint=tmp_path) for _ in range(2))
    assert_array_equal(first.transduction_, again.transduction_)
    with pytest.raises(ValueError, match="other labels"):
        lg.GraphRegressor().fit(X, y + 1, checkpoint=tmp_path)


@pytest.mark.parametrize(
    "y",
    [
        [1, None, 3, "", "5.5", 6],
        pd.Series([1, pd.NA, 3, pd.NA, 5.5, 6], dtype="Float64"),
        np.ma.masked_equal([1, 0, 3, 0, 5.5, 6], 0),
    ],
)
def test_every_kind_of_blank_is_unknown(y):
    X = np.arange(6.0)[:, None]
    expected = lg.GraphRegressor().fit(X, np.array([1, np.nan, 3, np.nan, 5.5, 6])).transduction_
    assert_array_equal(lg.GraphRegressor().fit(X, y).transduction_, expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, "n/a", 4], "'n/a' at row 2, which is not a number"),
        ([1, 2, np.inf, 4], "infinity at row 2"),
        ([1, 2, 3], "differ in length"),
        (pd.DataFrame({"a": [1, 2, 3, 4], "b": [1, None, None, None]}), "'b' is known for only 1 "),
        (pd.Series(pd.date_range("2020", periods=4)), "holds times"),
        (np.ones((4, 2, 2)), "shape"),
    ],
)
def test_bad_targets_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        lg.GraphRegressor().fit(np.eye(4), y)


def test_the_classifiers_mark_for_no_label_is_refused(table):
    with pytest.raises(ValueError, match="350 of the 400 rows have the value -1"):
        lg.GraphRegressor().fit(table[0], np.nan_to_num(hidden(table[1], 50), nan=-1))


def test_counts_are_never_negative_and_other_values_may_be(table):
    X, line = table
    counts = np.random.default_rng(0).poisson(np.maximum(line, 0))
    model = lg.GraphRegressor(effort="low").fit(X, hidden(np.column_stack([counts, line + 99]), 80))
    assert model.transduction_[:, 0].min() == model.results()["low_0"].min() == 0
    assert model.predict([[-90, 0, 0, 0]])[0, 0] == 0
    assert model.predict([[-90, 0, 0, 0]])[0, 1] < 0


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_many_known_values(form):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2500, 4))
    truth = np.sin(2 * X[:, 0]) + X[:, 1]
    model = lg.GraphRegressor().fit(form(X), hidden(truth + 0.5 * rng.standard_normal(2500), 1500))
    assert model.estimated_error_ == pytest.approx(0.5, abs=0.05)
    assert rmse(model.predict(form(X + 1e-4)), truth) < 0.2


def test_an_update_is_a_fresh_fit_and_finds_its_rows_by_name(table, tmp_path):
    X = pd.DataFrame(table[0], index=[f"r{i}" for i in range(400)])
    truth = pd.Series(table[1], X.index)
    lg.save(lg.GraphRegressor(effort="low").fit(X, truth[:30]), tmp_path / "model")
    model = lg.load(tmp_path / "model")
    rows = model.suggest_labels(10)
    assert len(set(rows) - set(range(30))) == 10
    more = truth.iloc[[*rows, *range(30)]]
    fresh = lg.GraphRegressor(effort="low").fit(X, more)
    pd.testing.assert_frame_equal(model.update(more).results(), fresh.results())
    with pytest.raises(ValueError, match="leaves out the labelled rows"):
        model.update(truth[100:140])


def test_suggestions_go_where_no_value_is_known():
    X = np.random.default_rng(0).random((600, 2))
    with pytest.warns(UserWarning, match="not a random sample"):
        model = lg.GraphRegressor(effort="low").fit(X, np.where(X[:, 0] < 0.3, 2 * X[:, 1], np.nan))
    assert (X[model.suggest_labels(5), 0] > 0.4).all()


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_as_often_as_asked(table, coverage):
    X, truth = table
    y = hidden(truth[:300], 150)
    model = lg.GraphRegressor(effort="low").fit(X[:300], y)
    rows = pd.concat([model.results(coverage=coverage), model.results(X[300:], coverage=coverage)])
    is_known = np.append(~np.isnan(y), np.zeros(100, bool))
    held = ((rows["low"] <= truth) & (truth <= rows["high"]))[~is_known]
    assert held.mean() == pytest.approx(coverage, abs=0.1)
    assert_array_equal(rows["low"][is_known], truth[is_known])
    assert np.isinf(model.results(coverage=0.999)["high"][np.isnan(y)]).all()


def test_groups_are_held_out_together():
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    X = rng.standard_normal((60, 6))[runs] + 0.01 * rng.standard_normal((300, 6))
    y = np.where(runs < 30, rng.standard_normal(60)[runs], np.nan)
    assert lg.GraphRegressor(effort="low").fit(X, y, runs).estimated_error_ > 0.8 * np.nanstd(y)
