"""Networks with features, counts, and very few labels."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import labelgraph as lg
from benchmarks.data import error, keep_labels
from labelgraph._core.labels import Labels, read_labels
from labelgraph.auto import network_views, views
from labelgraph.auto.arena import EDGES, Arena, Site
from labelgraph.auto.axes import leading_axes
from labelgraph.auto.candidates import candidate
from labelgraph.auto.protocol import Key
from labelgraph.auto.ridge import Basis, Ridge
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.model_selection import draw_labels

pytestmark = pytest.mark.usefixtures("brief_fits")


def network(shift, signal, n=600, n_features=20, faithful=0.75, seed=0):
    """Four classes. A `faithful` share of the edges join class c to c + shift, and the rest any."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 4
    sources = np.repeat(np.arange(n), 3)
    classes = np.where(rng.random(3 * n) < faithful, sources + shift, rng.integers(4, size=3 * n))
    targets = 4 * rng.integers(n // 4, size=3 * n) + classes % 4
    X = rng.standard_normal((n, n_features))
    X[:, :4] += signal * np.eye(4)[truth]
    return lg.Graph.from_edges(np.column_stack([sources, targets]), n), X, truth


def arena_of(graph, X, y):
    arena = Arena(X, read_labels(y, len(y), -1), 0)
    arena.add_graph(EDGES, MatrixGraph.of(graph.weights), ByFeatures.beside_a_graph(X))
    return arena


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
    model = lg.GraphClassifier(graph, effort="low").fit(X, y)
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
    with pytest.warns(UserWarning, match="what their features say"):
        model.fit(X, y)
    assert np.mean(model.transduction_[260:] == truth[260:]) > 0.85
    lg.save(model, tmp_path / "model.lgz")
    new = network(0, 6, 300, n_features, seed=1)[1]
    loaded = lg.load(tmp_path / "model.lgz")
    with warnings.catch_warnings(action="ignore"):
        assert model.score(new, truth) > 0.9
        assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
        y[100] = truth[100] if per_class > 1 else -1
        # The loaded one works out its kernels anew. Those are right to 1e-4, and a noise of 0.01
        # magnifies that a hundred times.
        assert_allclose(loaded.update(y).scores_, model.update(y).scores_, atol=1e-2)


def test_a_graph_built_from_the_features_gets_no_other_view():
    _, X, truth = network(0, 4, 200)
    graph, y = lg.KNNGraph().fit(X).to_graph(), keep_labels(truth, np.arange(48))
    assert set(lg.GraphClassifier(graph).fit(X, y).candidates_["features"]) == {"given"}


def test_spread_features_are_the_literal_filter():
    graph, X, truth = network(0, 1, 80, 5)
    weights = graph.weights.toarray()
    step = weights / np.sqrt(np.outer(weights.sum(axis=0), weights.sum(axis=0)))
    pagerank = sum(np.linalg.matrix_power(0.9 * step, power) for power in range(17))
    expected = PCA().fit_transform(pagerank @ X / pagerank.sum(axis=1, keepdims=True))
    expected /= np.sqrt(expected.var(axis=0).sum())
    found = network_views.network_rows(arena_of(graph, X, truth), network_views.FAR)
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


@pytest.mark.parametrize("method", ["kernel ridge", "class means"])
def test_new_labels_reuse_the_spread_features(monkeypatch, method):
    graph, X, truth = network(0, 2, 200)
    key = Key(Site(network_views.FAR, 0), method)
    few, more = (arena_of(graph, X, keep_labels(truth, np.arange(n))) for n in (20, 44))
    _, expected = (candidate(arena, key).held_out() for arena in (few, more))
    few.keep_only([EDGES, key.site])
    monkeypatch.delattr(network_views, "on_leading_axes")
    assert_array_equal(candidate(few.relabelled(more.labels), key).held_out(), expected)


def test_ridge_on_every_label_is_scikit_learns():
    rng = np.random.default_rng(0)
    rows, labelled, targets = rng.normal(size=(60, 5)), np.arange(5, 45), rng.normal(size=(40, 3))
    kernel = 1 + rbf_kernel(rows, rows[labelled], 0.75 / rows[labelled].var(axis=0).sum())
    peer = KernelRidge(0.3, kernel="precomputed").fit(kernel[labelled], targets)
    found = Ridge(Basis(rows, labelled, 40), targets, 0.3).scores()
    assert_allclose(found, peer.predict(kernel), atol=1e-3)


@pytest.mark.parametrize("n_blocks", [None, 2, 9])
def test_ridge_holds_out_as_refits_do(n_blocks):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(60, 5)), rng.normal(size=(60, 3))
    basis = Basis(rows, np.arange(60), 12)
    ridge, design = Ridge(basis, targets, 0.3), basis.at(slice(None))
    blocks = np.array_split(rng.permutation(60), n_blocks or 60)
    held_out = ridge.held_out(n_blocks and blocks)
    for block in blocks:
        rest = np.delete(design, block, axis=0)
        moments = rest.T @ np.delete(targets, block, axis=0)
        expected = design @ np.linalg.solve(rest.T @ rest + 0.3 * basis.penalty, moments)
        assert_allclose(held_out[block], expected[block], atol=1e-4)
        assert_allclose(ridge.scores(without=block), expected, atol=1e-4)


def cells(n=400, n_genes=600, seed=0):
    """Counts of four types, in cells whose totals differ far more than their types do."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 4
    rates = np.exp(1.5 * rng.standard_normal(n_genes) + 0.3 * rng.standard_normal((4, n_genes)))
    rng = np.random.default_rng(seed)
    return rng.poisson(0.1 * rates[truth] * np.exp(0.7 * rng.standard_normal((n, 1)))), truth


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_leading_axes_are_the_principal_ones(container):
    rng = np.random.default_rng(0)
    X = 3 + rng.normal(size=(200, 5)) @ rng.normal(size=(5, 80)) + rng.normal(size=(200, 80)) / 3
    center, axes = leading_axes(container(X), 5)
    assert_allclose(center, X.mean(axis=0))
    assert subspace_angles(axes, PCA(5).fit(X).components_.T).max() < 1e-4


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_view_of_counts_is_the_literal_recipe(container):
    X, _ = cells(100, 34)
    X += 1
    metric, totals = views.counts_view(container(X)), X.sum(axis=1, keepdims=True)
    logs = np.log1p(X / totals * np.median(totals))
    expected = PCA(25).fit_transform(logs / np.sqrt(logs.var(axis=0) + 0.01))
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    found = metric.space(container(X)).read(np.arange(100))
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("per_class", [1, 6])
def test_counts_are_normalised_without_being_made_dense(monkeypatch, tmp_path, per_class):
    X, truth = cells(n_genes=2500)
    X[-1] = 0
    y = keep_labels(truth, np.arange(4 * per_class))
    raw = lg.GraphClassifier(lg.KNNGraph()).fit(X, y)
    densify = sp.csr_array.toarray

    def only_if_small(matrix, *arguments, **options):
        assert matrix.shape != X.shape
        return densify(matrix, *arguments, **options)

    monkeypatch.setattr(sp.csr_array, "toarray", only_if_small)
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
    X, _ = cells()
    negative = X.copy()
    negative[1, 0] = -1
    assert views.are_plainly_counts(X.astype(float))
    assert views.looks_like_counts(np.minimum(X, 1))
    assert not views.are_plainly_counts(np.minimum(X, 1))
    assert not any(map(views.looks_like_counts, (X / 2, negative, X[:, :10], 0 * X)))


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


@pytest.mark.parametrize("method", ["class means", "PoissonMBO"])
def test_refinements_follow_a_prior(method):
    X, truth = overlapping([300, 300])
    X, y, shares = X[:, 1:], keep_labels(truth, [0, 1, 2, 300, 301, 302]), []
    for prior in ([1.0, 1.0], [3.0, 1.0]):
        arena = Arena(X, Labels(np.arange(2), y, prior=np.array(prior)), 0)
        (site,) = arena.add_view(*views.presumed_view(X), [10])
        shares.append(np.mean(candidate(arena, Key(site, method)).scores()[0].argmax(axis=1) == 0))
    assert_allclose(shares, [0.5, 0.75], atol=0.07)


def test_a_label_has_no_part_in_its_own_held_out_class_means():
    X, truth = overlapping([60] * 3)
    y, held_out = keep_labels(truth, np.arange(0, 180, 20)), []
    for wrong in (False, True):
        labels = read_labels(y, 180, -1)
        folds = labels.holdout.for_refits(10)
        if wrong:
            # The same folds, in which the labels of the first are swapped about.
            codes, rows = y.copy(), labels.indices[folds[0]]
            codes[rows] = np.roll(codes[rows], 1)
            labels = read_labels(codes, 180, -1).knowing(holdout=labels.holdout)
        arena = Arena(X, labels, 0)
        (site,) = arena.add_view(*views.presumed_view(X), [10])
        held_out.append(candidate(arena, Key(site, "class means")).held_out())
    assert_array_equal(held_out[0][folds[0]], held_out[1][folds[0]])
    assert not np.allclose(held_out[0][folds[1]], held_out[1][folds[1]])
