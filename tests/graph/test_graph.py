import copy
import pickle
from unittest.mock import Mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from labelgraph.graph.search import auto
from labelgraph.linalg import hierarchy
from tests.samples import BUILDERS, ON_GRAPHS, blobs, each, weights

X, Y, TRUTH = blobs(120, spread=4)
W = weights(X)
IDS = np.array([f"row {number * 7919 % 1000}" for number in range(120)], dtype=object)
SHUFFLE = np.random.default_rng(0).permutation(120)


def edge_frame():
    upper = sp.triu(W).tocoo()
    frame = pd.DataFrame({"weight": upper.data, "target": IDS[upper.col], "source": IDS[upper.row]})
    return frame.sample(frac=1, random_state=0)


@each(ON_GRAPHS)
def test_a_fit_on_a_given_graph_searches_nothing_and_predicts_new_rows(kind, monkeypatch):
    expected, graph = kind(lg.KNNGraph()).fit(X, Y), lg.KNNGraph().fit(X).to_graph()
    monkeypatch.setattr(auto, "search_rows", Mock(side_effect=AssertionError))
    for rows in (X, X.copy(), None):
        model = kind(graph).fit(rows, Y)
        assert model.graph_ is graph
        assert_array_equal(model.scores_, expected.scores_)
        assert_array_equal(model.predict_proba(X + 0.1), expected.predict_proba(X + 0.1))


@each(BUILDERS)
def test_a_builders_graph_keeps_its_metric_and_its_columns_names(kind, tmp_path):
    frame = pd.DataFrame(X * [1, 1, 1, 9]).add_prefix("x")
    expected = lg.Harmonic(kind()).fit(frame, Y)
    lg.save(expected.graph_.to_graph(), tmp_path / "graph")
    model = lg.Harmonic(lg.load(tmp_path / "graph")).fit(None, Y)
    assert_allclose(model.predict_proba(frame + 0.1), expected.predict_proba(frame + 0.1))
    assert_allclose(model.predict_proba(frame.iloc[:, ::-1]), expected.predict_proba(frame))
    with pytest.raises(ValueError, match="x3"):
        model.predict(frame.rename(columns={"x3": "other"}))


@each(ON_GRAPHS)
def test_every_form_of_a_network_gives_the_same_scores(kind):
    expected, upper = kind("precomputed").fit(W, Y).scores_, sp.triu(W).tocoo()
    numbered = nx.Graph()
    numbered.add_weighted_edges_from(zip(upper.col, upper.row, upper.data, strict=True))
    named = nx.relabel_nodes(nx.from_scipy_sparse_array(W), dict(enumerate(IDS)))
    for graph in (
        lg.Graph(W),
        lg.Graph(W.toarray()),
        lg.Graph(pd.DataFrame(W.toarray(), IDS, IDS).iloc[:, SHUFFLE]),
        lg.Graph(numbered),
        lg.Graph(named),
        lg.Graph.from_edges(edge_frame(), nodes=IDS),
        lg.Graph.from_edges(np.column_stack([upper.row, upper.col, upper.data])),
    ):
        assert_allclose(kind(graph).fit(None, Y).scores_, expected, atol=1e-9)


def test_rows_are_matched_to_the_nodes_by_id():
    expected = lg.Harmonic("precomputed").fit(W, Y).scores_
    graph, y = lg.Graph.from_edges(edge_frame()), pd.Series(Y, IDS)
    assert_allclose(lg.Harmonic(graph).fit(None, y).scores_, expected)
    frame = pd.DataFrame(X, IDS).iloc[SHUFFLE]
    for labels in (y, y[y >= 0], Y[SHUFFLE]):
        assert_allclose(lg.Harmonic(graph).fit(frame, labels).scores_, expected[SHUFFLE])
    some = lg.Harmonic(graph).fit(None, y[y >= 0])
    assert_allclose(pd.DataFrame(some.scores_, graph.nodes).loc[IDS], expected)
    with pytest.raises(ValueError, match="'stranger', but the graph's nodes do not"):
        lg.Harmonic(graph).fit(None, y.rename({IDS[3]: "stranger"}))
    with pytest.raises(ValueError, match="X has no row"):
        lg.Harmonic(graph).fit(frame[:-1], Y[:-1])


@each([lg.Harmonic, lg.GraphClassifier])
def test_on_a_network_new_rows_come_as_the_fits_did(kind, tmp_path):
    lg.save(kind(lg.Graph(W)).fit(X, Y), tmp_path / "model")
    assert lg.load(tmp_path / "model").score(X + 0.1, TRUTH) > 0.95
    by_edges = kind(lg.Graph(W)).fit(None, Y).predict_proba(W[:9])
    assert_allclose(by_edges, kind("precomputed").fit(W, Y).predict_proba(W[:9]))


def test_an_edge_that_is_listed_twice_counts_once_at_its_largest_weight():
    edges = [(0, 1, 2), (1, 0, 5), (0, 1, 3), (2, 2, 9), (2, 1, 1)]
    expected = [[0, 5, 0, 0], [5, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert_array_equal(lg.Graph.from_edges(edges, 4).weights.toarray(), expected)
    assert lg.Graph.from_edges([], 3).weights.shape == (3, 3)


def test_edges_as_other_libraries_keep_them():
    pairs, plain = np.argwhere(W.toarray()), (W > 0).toarray()
    network, keyed = nx.MultiGraph(nx.from_scipy_sparse_array(W)), nx.MultiDiGraph()
    network.add_edge(*pairs[0].tolist(), weight=0)
    keyed.add_edges_from((one, other, 7, {}) for one, other in pairs.tolist())
    for edges, expected in (
        (pairs.T, plain),
        (W.nonzero(), plain),
        (network.edges, plain),
        (list(network.edges), plain),
        (keyed.edges, plain),
        (keyed.edges(keys=True), plain),
        (keyed.edges(data=True), plain),
        (network.edges(data=True), W.toarray()),
        (network.edges(data="weight", keys=True), W.toarray()),
        (list(network.edges(data=True, keys=True)), W.toarray()),
        (sp.find(W), W.toarray()),
    ):
        assert_array_equal(lg.Graph.from_edges(edges).weights.toarray(), expected)


@pytest.mark.parametrize("name", [str, lambda row: row + 1, lambda row: f"{row + 1:03}"])
@each([lg.Harmonic, lg.GraphClassifier])
def test_nodes_that_are_numbers_out_of_order_need_ids_or_their_order(kind, name):
    ids = np.array([name(row) for row in range(120)], object)
    edges = [(ids[one], ids[other]) for one, other in np.argwhere(W.toarray())]
    expected, y = kind(lg.Graph(W > 0)).fit(None, Y).transduction_, pd.Series(Y, ids)
    graphs = [lg.Graph(nx.Graph(edges))]
    graphs += [lg.Graph.from_edges(edges)] if isinstance(ids[0], str) else []
    for graph in graphs:
        for rows, labels in ((None, Y), (X, Y), (pd.DataFrame(X), pd.Series(Y)), (X, y[y >= 0])):
            with pytest.raises(ValueError, match="in that order, or by number"):
                kind(graph).fit(rows, labels)
        assert_array_equal(kind(graph).fit(None, y).transduction_, expected)
        model = kind(graph).fit(None, y[y >= 0])
        assert_array_equal(model.results()["prediction"][ids], expected)
        assert model.update(dict(y[y >= 0]) | {ids[7]: 1}).results()["prediction"][ids[7]] == 1
    listed = lg.Graph.from_edges(edges, nodes=ids[SHUFFLE])
    assert_array_equal(kind(listed).fit(None, Y[SHUFFLE]).transduction_, expected[SHUFFLE])


def test_a_graph_cannot_be_changed_and_is_shared_by_clones():
    source = W.copy()
    graph = lg.Graph(source)
    source.data[:] = 7
    builder = lg.KNNGraph().fit(X)
    for array in (
        graph.weights.data,
        graph.weights_.data,
        builder.weights_.data,
        builder.neighbors_,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 0
    graph.weights_.data = source.data
    assert (graph.weights_ != W).nnz == 0
    with pytest.raises(AttributeError, match="cannot be changed"):
        graph.weights = source
    assert clone(lg.PGP(graph)).graph is copy.deepcopy(graph) is graph
    assert (pickle.loads(pickle.dumps(graph)).weights != W).nnz == 0


def test_fits_on_one_graph_share_the_solvers_set_up(monkeypatch):
    rows, y, _ = blobs(700)
    graph, build = lg.Graph(weights(rows)), Mock(wraps=hierarchy.build)
    monkeypatch.setattr(hierarchy, "build", build)
    for labels in (y, np.roll(y, 1)):
        lg.Spreading(graph, tol=1e-10).fit(None, labels).leave_one_out()
    assert build.call_count == 1


def test_a_checkpoint_knows_its_graph(tmp_path):
    for _ in range(2):
        lg.GraphClassifier(lg.Graph(W)).fit(None, Y, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other settings"):
        lg.GraphClassifier(lg.Graph(weights(X, 7))).fit(None, Y, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: lg.Graph(W[:, :-1]), "square"),
        (lambda: lg.Graph(-W), "Negative"),
        (lambda: lg.Graph(edge_frame()), "Graph.from_edges"),
        (lambda: lg.Graph(pd.DataFrame(np.eye(2), [*"ab"], [*"ac"])), "no column for 'b'"),
        (lambda: lg.Graph.from_edges(np.ones((5, 9), int)), r"shape \(5, 9\)"),
        (lambda: lg.Graph.from_edges(np.ones((2, 3), int)), "three edges, or two with weights"),
        (lambda: lg.Graph.from_edges(nx.grid_2d_graph(3, 3)), r"Graph\(network\)"),
        (lambda: lg.Graph.from_edges([(0, 5)], 3), "row 5"),
        (lambda: lg.Graph.from_edges([(0, -1)]), "not row numbers"),
        (lambda: lg.Graph.from_edges([(0, 10**12)]), "nodes="),
        (lambda: lg.Graph.from_edges([("a", "b")], 2), "not row numbers"),
        (lambda: lg.Graph.from_edges([("a", "z")], ["a", "b"]), "name 'z'"),
        (lambda: lg.Graph.from_edges([("a", "b")], ["a", "b", "a"]), "'a' more than once"),
        (lambda: lg.Graph.from_edges([("a", "b"), ("a", None)]), "Edge 1 has a missing end"),
        (lambda: lg.Graph.from_edges([(0, 1, -2)]), "Edge 0, column '2': '-2' is not a"),
        (lambda: lg.Graph.from_edges(edge_frame().rename(columns={"weight": "km"})), "'km'"),
        (lambda: lg.Harmonic(lg.Graph(W)).fit(X[:-1], Y[:-1]), "120 rows, but X has 119"),
        (lambda: lg.Harmonic(lg.Graph(W)).fit(None, Y[:-1]), "120 rows, but y has 119"),
        (lambda: lg.Harmonic(lg.Graph(W)).fit(None), "y is None"),
        (lambda: lg.Harmonic(lg.KNNGraph().fit(X).to_graph()).fit(X[::-1], Y), "not the row"),
        (lambda: lg.Harmonic(W).fit(X, Y), r"Graph\(matrix\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
