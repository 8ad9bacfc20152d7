"""Properties that every automatic fit should have, on data that is hard for its arithmetic."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_iris, load_wine, make_circles, make_moons

import labelgraph as lg
from labelgraph.model_selection import draw_labels

pytestmark = pytest.mark.filterwarnings("ignore:.*reached by no label")


def right(model, truth, rows):
    return np.mean((model.transduction_ == truth)[rows])


def paths(count, length):
    """A graph of separate paths, and each row's path."""
    path = np.repeat(np.arange(count), length)
    starts = np.flatnonzero(path[1:] == path[:-1])
    links = sp.csr_array((np.ones(len(starts)), (starts, starts + 1)), (len(path), len(path)))
    return links + links.T, path


def on_each_path(path, count, values, blank=-1):
    return np.where(draw_labels(path, per_class=count, random_state=0) >= 0, values, blank)


def spirals(n_rows, turns, seed):
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 2
    radius = turns * np.sqrt(rng.uniform(0.02, 1, n_rows))
    points = radius * np.exp(2j * np.pi * (radius + truth / 2))
    return np.column_stack([points.real, points.imag]) + rng.normal(0, 0.03, (n_rows, 2)), truth


@pytest.mark.parametrize("seed", range(3))
def test_six_labels_follow_two_rings(seed):
    X, truth = make_circles(800, noise=0.05, factor=0.5, random_state=seed)
    model = lg.GraphClassifier(effort="low").fit(X, np.where(np.arange(800) < 6, truth, -1))
    assert np.mean(model.transduction_ == truth) > 0.99


def test_a_wave_in_a_few_columns_is_followed():
    X = np.random.default_rng(0).random((600, 4))
    wave = np.sin(5 * X.sum(axis=1))
    model = lg.GraphRegressor(effort="low").fit(X, np.where(np.arange(600) < 300, wave, np.nan))
    assert np.std((model.transduction_ - wave)[300:]) < 0.52 * wave.std()


@pytest.mark.parametrize(
    ("n_labels", "effort"), [pytest.param(40, "medium", marks=pytest.mark.slow), (1300, "low")]
)
def test_the_threads_change_no_bit_of_a_fit_or_an_update(n_labels, effort):
    """There are several blocks of rows, and either folds of a metric or blocks of labels."""
    rng, truth = np.random.default_rng(0), np.arange(2200) % 3
    X = rng.poisson(rng.uniform(3, 4, (3, 32))[truth])
    first, more = (np.where(np.arange(2200) < n_labels + extra, truth, -1) for extra in (0, 5))
    one, five = (lg.GraphClassifier(effort=effort, n_jobs=count) for count in (1, 5))
    one.fit(X, more), five.fit(X, first).update(more)
    assert np.array_equal(one.label_distributions_, five.label_distributions_)
    assert one.estimated_accuracy_ == five.estimated_accuracy_


def table(kind):
    if kind == "narrow":
        return load_wine(return_X_y=True)
    rng, truth = np.random.default_rng(0), np.arange(240) % 3
    if kind == "wide":
        return 0.25 * rng.normal(size=(3, 600))[truth] + rng.normal(size=(240, 600)), truth
    if kind == "sparse":
        rates = 0.01 + 0.2 * (rng.random((3, 1500)) < 0.03)
        return (rng.random((240, 1500)) < rates[truth]) * rng.random((240, 1500)), truth
    rates = np.exp(rng.normal(0, 1.5, 80) + rng.normal(0, 0.35, (3, 80)))
    return rng.poisson(rates[truth] * rng.lognormal(0, 0.7, (240, 1))).astype(float), truth


@pytest.mark.filterwarnings("ignore:The labelled rows lie much nearer")
@pytest.mark.parametrize("estimator", [lg.GraphClassifier, lg.GraphRegressor])
@pytest.mark.parametrize("others", ["none", "a few sentinels", "most rows, far away"])
def test_fitted_rows_get_the_scores_of_new_rows_a_hair_away(estimator, others):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 6))
    values = X @ np.arange(6) + np.sin(X[:, 0])
    extra = {
        "none": X[:0],
        "a few sentinels": np.full((12, 6), 99999.0),
        "most rows, far away": 1e6 + rng.normal(size=(200, 6)),
    }[others]
    X, is_known = np.vstack([X, extra]), np.arange(120 + len(extra)) < 60
    values, near = np.resize(values, len(X)), X[60:120] + 1e-9
    if estimator is lg.GraphRegressor:
        model = estimator().fit(X, np.where(is_known, values, np.nan))
        gaps = (model.predict(near) - model.transduction_[60:120]) / values.std()
    else:
        model = estimator().fit(X, np.where(is_known, values > 0, -1))
        gaps = model.predict_proba(near) - model.label_distributions_[60:120]
    assert np.abs(gaps).max() < 0.01


@pytest.mark.parametrize("kind", ["narrow", "wide", "sparse", "counts"])
def test_wild_unlabelled_rows_leave_the_others_alone(kind):
    X, truth = table(kind)
    y, form = (
        draw_labels(truth, per_class=5, random_state=0),
        sp.csr_array if kind == "sparse" else np.array,
    )
    clean = right(lg.GraphClassifier().fit(form(X), y), truth, y < 0)
    assert clean > 0.85
    for wild in ([1e9], [-9999] * 15):
        rows = np.vstack([X, np.outer(wild, np.ones(X.shape[1]))])
        model = lg.GraphClassifier().fit(form(rows), np.append(y, [-1] * len(wild)))
        assert np.mean((model.transduction_[: len(y)] == truth)[y < 0]) > clean - 0.04


def test_wild_cells_in_a_column_of_small_units_leave_the_other_rows_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) * [0.01, 1000]
    values = np.where(np.arange(300) < 30, -X[:, 0], np.nan)
    truth, X[-3:, 0] = -X[:-3, 0], 999
    predicted = lg.GraphRegressor().fit(X, values).transduction_[:-3]
    assert np.abs(predicted - truth).max() < 0.001


def test_wild_rows_do_not_spread_along_a_network():
    X, truth = load_wine(return_X_y=True)
    chances = np.where(truth[:, None] == truth, 0.04, 0.012)
    links = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
    y = draw_labels(truth, per_class=5, random_state=0)
    X[np.flatnonzero(y < 0)[0]] = 1e9
    model = lg.GraphClassifier(lg.Graph(sp.csr_array(1.0 * (links + links.T)))).fit(X, y)
    assert right(model, truth, y < 0) > 0.88


def test_a_wild_row_does_not_spoil_the_start_of_a_learner():
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    X = np.column_stack([truth + rng.normal(0, 0.1, 300), rng.normal(0, 1e4, (300, 2))])
    y = np.where(np.arange(300) < 30, truth, -1)
    X[-1] = 1e9
    assert right(lg.Harmonic(lg.RobustHL()).fit(X, y), truth, y < 0) > 0.97


def test_a_wild_row_does_not_widen_the_gaussian_kernel():
    X = load_iris().data + np.random.default_rng(0).normal(0, 0.01, (150, 4))
    plain, beside = (
        lg.KNNGraph(kernel="gaussian").fit(rows).to_graph().weights[:150, :150].toarray()
        for rows in (X, np.vstack([X, [[300] * 4]]))
    )
    assert np.abs(beside / beside.max() - plain / plain.max()).max() < 0.01


@pytest.mark.parametrize("count", [40, 1200])
def test_one_more_right_label_never_costs_much(count):
    links, path = paths(count, 6)
    truth = (np.random.default_rng(0).random(count) < 0.2)[path].astype(int)
    y = on_each_path(path, 1, truth)
    model = lg.GraphClassifier(lg.Graph(links)).fit(None, y)
    for row in np.flatnonzero(y < 0)[[0, 50]]:
        assert right(model, truth, y < 0) == 1
        y[row] = truth[row]
        model.update(y)
    assert right(model, truth, y < 0) == 1


def test_many_labels_still_speak_for_small_components_beside_a_large_one():
    rng = np.random.default_rng(0)
    X, (links, path) = rng.normal(size=(4000, 4)), paths(700, 3)
    graph = lg.Graph(sp.block_diag([lg.KNNGraph().fit(X).to_graph().weights, links], "csr"))
    truth = np.append(X[:, 0] > 0, rng.integers(2, size=700)[path])
    scores = []
    for count in (500, 501):
        is_known = np.append(np.arange(4000) < count, np.arange(2100) % 3 == 0)
        model = lg.GraphClassifier(graph).fit(None, np.where(is_known, truth, -1))
        scores.append(right(model, truth, ~is_known))
    assert scores[1] > scores[0] - 0.02 > 0.9


def test_a_vote_that_no_label_tested_claims_no_accuracy():
    links, path = paths(300, 2)
    rng = np.random.default_rng(0)
    truth, graph = rng.integers(2, size=600), lg.Graph(links)
    y = on_each_path(path, 1, truth)
    model = lg.GraphClassifier(graph).fit(None, y)
    assert model.accuracy_interval_ == (0, 1)
    assert not model.results()["accepted"][y < 0].any()
    assert "no part of the graph has a second label" in str(model.summary())

    low, high = model.update(np.where(path < 60, truth, y)).accuracy_interval_
    assert 0.3 < low < 0.5 < high < 0.7

    # Features that the labels do test keep their estimate.
    X = rng.normal(size=(600, 3)) + 3 * truth[:, None]
    assert lg.GraphClassifier(graph).fit(X, y).accuracy_interval_[0] > 0.9


def test_intervals_hold_where_no_known_value_tested_the_graph():
    links, path = paths(400, 2)
    truth = np.random.default_rng(0).normal(size=800)
    y = on_each_path(path, 1, truth, np.nan)
    results = lg.GraphRegressor(lg.Graph(links)).fit(None, y).results(coverage=0.9)
    assert ((results["low"] <= truth) & (truth <= results["high"]))[np.isnan(y)].mean() > 0.85


def thin_shape(name):
    """The graph, the rows, the classes and the labels."""
    rng = np.random.default_rng(1)
    if name == "spirals":
        X, truth = spirals(6000, 5, 1)
        return None, X, truth, draw_labels(truth, per_class=3, random_state=1)
    if name == "rings":
        ring, angle = np.repeat(np.arange(6), 100 * np.arange(2, 8)), rng.uniform(0, 7, 2700)
        X = (ring + 1)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        return None, X + rng.normal(0, 0.05, X.shape), ring % 2, on_each_path(ring, 1, ring % 2)
    if name == "paths":
        links, path = paths(500, 30)
        truth = rng.integers(3, size=500)[path]
        return lg.Graph(links), None, truth, on_each_path(path, 2, truth)
    truth = np.arange(15_000) // 30 % 3
    return lg.Graph(paths(1, 15_000)[0]), None, truth, np.where(rng.random(15_000) < 0.1, truth, -1)


@pytest.mark.parametrize("name", ["spirals", "rings", "paths", "chain"])
def test_on_thin_shapes_it_is_level_with_harmonic(name):
    graph, X, truth, y = thin_shape(name)
    own, plain = (
        right(kind(graph).fit(X, y), truth, y < 0) for kind in (lg.GraphClassifier, lg.Harmonic)
    )
    assert own > plain - 0.02


def test_numbers_follow_a_spiral():
    X, truth = spirals(1500, 3, 0)
    predicted = lg.GraphRegressor().fit(X, np.where(np.arange(1500) < 40, truth, np.nan))
    assert np.sqrt(np.mean((predicted.transduction_ - truth) ** 2)) < 0.1


def test_noisy_labels_on_a_line_are_not_copied():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = np.where(np.arange(1000) < 100, X[:, 0] + rng.normal(0, 0.7, 1000) > 0, -1)
    assert right(lg.GraphClassifier().fit(X, y), X[:, 0] > 0, y < 0) > 0.92


@pytest.mark.parametrize("digits", [(2, 5), (0, 1, 8)])
def test_poisson_leaves_a_class_of_few_labels_its_own_component(digits):
    X, truth = load_digits(return_X_y=True)
    X, truth = X[np.isin(truth, digits)], truth[np.isin(truth, digits)]
    y = draw_labels(truth, per_class=60, random_state=0)
    y[np.flatnonzero(y == digits[0])[3:]] = -1
    assert right(lg.Poisson().fit(X, y), truth, y < 0) > 0.95


def test_a_description_of_a_small_class_does_not_take_the_rows_that_match_none():
    rng = np.random.default_rng(0)
    filler = ["a", "an", "it", "to", "of", "we", "you", "they", "here", "there", "now", "then"]
    topics = [
        ["parcel", "late", "courier", "box", "depot", "van", "doorstep", "stamp"],
        ["refund", "charge", "invoice"],
        ["password", "login", "locked"],
    ]
    truth = np.repeat([0, 1, 2], [190, 10, 10])
    texts = [" ".join([*rng.choice(filler, 5), *rng.choice(topics[one], 2)]) for one in truth]
    said = {0: "parcel late", 1: "refund charge", 2: "password login"}
    model = lg.GraphClassifier().fit(texts, None, descriptions=said)
    assert right(model, truth, slice(None)) > 0.9


@pytest.mark.parametrize("n_misleading", [4, 15])
def test_misleading_descriptions_beside_one_label_a_class_cost_little(n_misleading):
    rng, truth = np.random.default_rng(0), np.arange(1000) % 40
    centers = rng.normal(size=(40, 24))
    X, y = (
        centers[truth] + rng.normal(0, 0.7, (1000, 24)),
        np.where(np.arange(1000) < 40, truth, -1),
    )
    centers[:n_misleading] = np.roll(centers[:n_misleading], 1, axis=0)
    alone, described = (
        right(lg.GraphClassifier(effort="low").fit(X, y, descriptions=said), truth, y < 0)
        for said in (None, dict(enumerate(centers)))
    )
    assert described > alone - 0.01


def test_a_wild_row_does_not_drown_the_descriptions():
    X, truth = load_wine(return_X_y=True)
    said = {one: X[truth == one].mean(axis=0) for one in range(3)}
    model = lg.GraphClassifier().fit(np.vstack([X, np.full(13, 1e9)]), None, descriptions=said)
    assert np.mean(model.transduction_[:-1] == truth) > 0.88


def test_votes_of_a_graph_are_the_same_a_hair_away():
    X, truth = make_moons(600, noise=0.15, random_state=0)
    y = draw_labels(truth, per_class=8, random_state=0)
    model = lg.GraphClassifier().fit(X, y)
    assert model.candidates_.query("n_neighbors > 0")["weight"].sum() > 0.5
    gaps = model.predict_proba(X[y < 0] + 1e-9) - model.label_distributions_[y < 0]
    assert np.abs(gaps).max() < 1e-4


def test_a_fit_on_many_threads_hides_no_later_warning_and_turns_none_into_an_error():
    rng, truth = np.random.default_rng(0), np.arange(1500) % 2
    words = 2 * rng.integers(400, size=(1500, 10)) + (
        truth[:, None] + (rng.random((1500, 10)) < 0.2)
    )
    X = sp.csr_array((rng.random(15_000) + 1, words.ravel(), np.arange(0, 15_001, 10)))
    model = lg.GraphClassifier(n_jobs=8)
    with warnings.catch_warnings():
        warnings.resetwarnings()
        model.fit(X, np.where(np.arange(1500) < 1400, truth, -1))
        assert not [one for one in warnings.filters if one[0] in ("ignore", "error")]
    assert {"logistic regression", "random forest"} <= {*model.candidates_["method"]}
