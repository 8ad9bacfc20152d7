"""Networks with features, counts, and very few labels."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA

import labelgraph as lg
from benchmarks.data import error, keep_labels
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.model_selection import draw_labels
from labelgraph.select import metrics
from labelgraph.select.network import FAR
from labelgraph.select.views import Views


def network(shift, signal, n=600, n_features=20, faithful=0.75, seed=0):
    """Four classes. A `faithful` share of the edges join class c to c + shift, and the rest any."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 4
    sources = np.repeat(np.arange(n), 3)
    classes = np.where(rng.random(3 * n) < faithful, sources + shift, rng.integers(4, size=3 * n))
    targets = 4 * rng.integers(n // 4, size=3 * n) + classes % 4
    X = rng.standard_normal((n, n_features))
    X[:, :4] += signal * np.eye(4)[truth]
    return lg.Graph.from_edges(np.column_stack([sources, targets]), n), X, truth


def low_effort_error(graph, X, y, truth):
    return error(lg.GraphClassifier(graph, effort="low").fit(X, y).transduction_, truth, y)


@pytest.mark.parametrize("shift", [0, 2], ids=["like joins like", "unlike classes are joined"])
def test_edges_and_features_together_beat_either_alone(shift):
    graph, X, truth = network(shift, 1.5, faithful=0.65 if shift == 0 else 0.8)
    y = draw_labels(truth, per_class=15, random_state=0)
    model = lg.GraphClassifier(graph, effort="low").fit(X, y)
    alone = min(low_effort_error(graph, None, y, truth), low_effort_error(None, X, y, truth))
    assert error(model.transduction_, truth, y) < 0.75 * alone
    assert {"edges only", "features only"} < set(model.candidates_["features"])
    assert model.candidates_["features"][0] not in ("edges only", "features only")
    assert "edges alone" in model.summary()


def test_useless_edges_leave_the_features_their_own_graph():
    graph, _, _ = network(0, 0, faithful=0)
    X, truth = make_moons(600, noise=0.05, random_state=0)
    y = draw_labels(truth, per_class=12, random_state=0)
    model = lg.GraphClassifier(graph).fit(X, y)
    assert error(model.transduction_, truth, y) < 0.01
    assert model.candidates_["n_neighbors"][0] > 0


def test_useless_features_leave_it_to_the_edges():
    graph, X, truth = network(0, 0, faithful=0.8)
    y = draw_labels(truth, per_class=15, random_state=0)
    assert low_effort_error(graph, X, y, truth) < low_effort_error(graph, None, y, truth) + 0.02


@pytest.mark.parametrize("per_class", [1, 12])
@pytest.mark.parametrize("n_features", [4, 40])
def test_nodes_without_edges_and_new_rows_go_by_their_features(tmp_path, per_class, n_features):
    graph, X, truth = network(0, 6, 300, n_features)
    y = keep_labels(truth, np.arange(4 * per_class))
    apart = sp.diags_array((np.arange(300) < 260).astype(float))
    model = lg.GraphClassifier(lg.Graph(apart @ graph.weights @ apart), effort="low")
    with pytest.warns(UserWarning, match="from their features alone"):
        model.fit(X, y)
    assert np.mean(model.transduction_[260:] == truth[260:]) > 0.85
    lg.save(model, tmp_path / "model.lgz")
    new = network(0, 6, 300, n_features, seed=1)[1]
    loaded = lg.load(tmp_path / "model.lgz")
    with warnings.catch_warnings(action="ignore"):
        assert model.score(new, truth) > 0.9
        assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
        y[100] = truth[100] if per_class > 1 else -1
        assert_allclose(loaded.update(y).scores_, model.update(y).scores_, atol=1e-9)


def test_a_graph_built_from_the_features_gets_no_other_view():
    _, X, truth = network(0, 4, 200)
    graph, y = lg.KNNGraph().fit(X).to_graph(), keep_labels(truth, np.arange(48))
    assert set(lg.GraphClassifier(graph).fit(X, y).candidates_["features"]) == {
        "given",
        "labels only",
    }


def test_spread_features_are_the_literal_filter():
    graph, X, _ = network(0, 1, 80, 5)
    weights = graph.weights.toarray()
    step = weights / np.sqrt(np.outer(weights.sum(axis=0), weights.sum(axis=0)))
    pagerank = sum(np.linalg.matrix_power(0.9 * step, power) for power in range(17))
    expected = PCA().fit_transform(pagerank @ X / pagerank.sum(axis=1, keepdims=True))
    expected /= np.sqrt(expected.var(axis=0).sum())
    views = Views(X, MatrixGraph.of(graph.weights), ByFeatures.beside_a_graph(X), None, "low", 0)
    found = next(one for one in views.of_width(4) if one.name == FAR).points.at(np.arange(80))
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def cells(n=400, n_genes=600, seed=0):
    """Counts of four types, in cells whose totals differ far more than their types do."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 4
    rates = np.exp(1.5 * rng.standard_normal(n_genes) + 0.3 * rng.standard_normal((4, n_genes)))
    rng = np.random.default_rng(seed)
    return rng.poisson(0.1 * rates[truth] * np.exp(0.7 * rng.standard_normal((n, 1)))), truth


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_view_of_counts_is_the_literal_recipe(container):
    X, _ = cells(100, 34)
    X += 1
    metric, totals = metrics.counts_metric(container(X)), X.sum(axis=1, keepdims=True)
    logs = np.log1p(X / totals * np.median(totals))
    expected = PCA(25).fit_transform(logs / np.sqrt(logs.var(axis=0) + 0.01))
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = metric.space(container(X)).read(np.arange(100))
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("per_class", [1, 6])
def test_counts_are_normalised(tmp_path, per_class):
    X, truth = cells(n_genes=2500)
    X[-1] = 0
    y = keep_labels(truth, np.arange(4 * per_class))
    raw = lg.Poisson().fit(X, y)
    model = lg.GraphClassifier(effort="low").fit(sp.csr_array(X), y)
    assert model.candidates_["features"][0] == "counts"
    assert error(model.transduction_, truth, y) < error(raw.transduction_, truth, y) / 2
    lg.save(model, tmp_path / "model.lgz")
    new, loaded = cells(n_genes=2500, seed=1)[0], lg.load(tmp_path / "model.lgz")
    assert loaded.score(new, truth) > 0.95
    assert_allclose(loaded.predict_proba(new), model.predict_proba(sp.csr_array(new)), atol=1e-9)
    with pytest.raises(ValueError, match="fitted on counts"):
        model.predict(-new)


def test_only_many_whole_numbers_are_counts():
    X, truth = cells(100)
    y, negative = keep_labels(truth, np.arange(12)), X.copy()
    negative[1, 0] = -1

    def has_counts(table):
        return "counts" in set(
            lg.GraphClassifier(effort="low").fit(table, y).candidates_["features"]
        )

    assert has_counts(X.astype(float))
    assert not any(map(has_counts, (X / 2, negative, X[:, :10])))


def test_a_nodes_place_shows_its_class_where_edges_join_unlike_nodes():
    rng, truth = np.random.default_rng(0), (np.arange(900) % 3 == 0).astype(int)
    busy = (1 + 4 * truth) / np.sum(1 + 4 * truth)
    graph = lg.Graph.from_edges(rng.choice(900, (6000, 2), p=busy), 900)
    y = keep_labels(truth, np.arange(60))
    with warnings.catch_warnings(action="ignore", category=lg.UnreachedWarning):
        model = lg.GraphClassifier(graph).fit(None, y)
    assert model.candidates_["features"][0] == "place in the network"
    assert error(model.transduction_, truth, y) < 0.05


def test_a_hub_does_not_make_the_labels_reach_every_row():
    truth = np.arange(60_000) % 2
    ring = np.column_stack([np.arange(60_000), (np.arange(60_000) + 2) % 60_000])
    spokes = np.column_stack([np.zeros(59_999, int), np.arange(1, 60_000)])
    graph, y = (
        lg.Graph.from_edges(np.vstack([ring, spokes])),
        np.where(np.arange(60_000) % 61, -1, truth),
    )
    tracemalloc.start()
    lg.GraphClassifier(graph).fit(None, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def overlapping(sizes, seed=0):
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return 3.6 * np.eye(40)[truth] + rng.standard_normal((len(truth), 40)), truth


@pytest.mark.parametrize("sizes", [[150] * 4, [300, 150, 75, 50]], ids=["equal", "unequal"])
def test_one_label_a_class_gains_from_the_other_rows(sizes):
    X, truth = overlapping(sizes)
    graph, ours, plain = lg.KNNGraph().fit(X).to_graph(), 0, 0
    for draw in range(4):
        y = draw_labels(truth, per_class=1, random_state=draw)
        ours += error(lg.GraphClassifier().fit(X, y).transduction_, truth, y)
        plain += error(lg.Poisson(graph).fit(X, y).transduction_, truth, y)
    assert ours < 0.85 * plain


@pytest.mark.parametrize("n_features", [2, 50])
def test_one_label_a_class_still_follows_curved_clusters(n_features):
    X, truth = make_moons(500, noise=0.09, random_state=0)
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(n_features, 2)))[0].T
    y = draw_labels(truth, per_class=1, random_state=0)
    plain = error(lg.Poisson().fit(X, y).transduction_, truth, y)
    assert error(lg.GraphClassifier().fit(X, y).transduction_, truth, y) < plain + 0.02 < 0.1
