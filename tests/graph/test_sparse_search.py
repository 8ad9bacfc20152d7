"""The search of wide sparse rows, against distances between their dense forms."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

import labelgraph as lg
from benchmarks.written import documents
from labelgraph._core.threads import using_threads
from labelgraph.graph.search import auto, sparse
from labelgraph.graph.search.inverted import Effort, InvertedLists
from labelgraph.graph.search.sparse import SparseIndex
from labelgraph.graph.space import Space

K = 7


def awkward(n, seed, density):
    """Signed values of many sizes, with empty rows, equal rows and stored zeros."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 700)) * np.exp(rng.standard_normal((n, 700)))
    X *= rng.random((n, 700)) < density / np.arange(1, 701)
    X[:5], X[10:20] = 0, X[9]
    X = sp.csr_array(X)
    X.data[::13] = 0
    return X


@pytest.mark.parametrize("density", [0.1, 3], ids=["few share a column", "all do"])
@pytest.mark.parametrize(
    ("tiered", "effort"),
    [(False, Effort(10**9, 0)), (True, Effort(10**9, 0)), (True, Effort(9, 400))],
)
def test_reading_every_entry_or_scoring_every_row_is_exact(density, tiered, effort):
    rng, X, new = np.random.default_rng(0), awkward(400, 0, density), awkward(50, 1, density)
    scale, take = rng.random(700) * (rng.random(700) < 0.9), rng.permutation(400)[:350]
    space, points = Space.of(X).rescaled(scale).subset(take), X.toarray()[take] * scale
    lists, own = InvertedLists(space, tiered=tiered), cdist(points, points, "sqeuclidean")
    np.fill_diagonal(own, np.inf)
    narrow = new.astype(np.float32)
    for queries, expected in (
        (space, own),
        (space.alike(new), cdist(new.toarray() * scale, points, "sqeuclidean")),
        (Space(narrow, scale), cdist(narrow.toarray() * scale, points, "sqeuclidean")),
        (Space(new.toarray(), scale), cdist(new.toarray() * scale, points, "sqeuclidean")),
    ):
        found, squared = lists.query(space, queries, queries.ids(), K, effort)
        assert_allclose(squared, np.sort(expected)[:, :K], atol=1e-12)
        assert_allclose(squared, np.take_along_axis(expected, found, 1), atol=1e-12)


@pytest.mark.parametrize("tiered", [False, True])
def test_a_table_of_zeros(tiered):
    space = Space.of(sp.csr_array((20, 900)))
    found, squared = InvertedLists(space, tiered=tiered).query(space, space, space.ids(), 3)
    assert (found[5].tolist(), squared.max()) == ([0, 1, 2], 0)


def test_a_small_budget_goes_to_the_rare_word():
    X = np.zeros((300, 2))
    X[:, 0], X[200:205, 1] = 1, 0.5
    X[:, 0] -= np.arange(300) * 1e-6
    X[200:205, 0] = 0.86
    space = Space.of(sp.csr_array(X), "cosine")
    lists = InvertedLists(space, tiered=True)
    found = lists.query(space, space, np.array([202], np.int32), 4, Effort(5, 0))[0]
    assert found.tolist() == [[200, 201, 203, 204]]
    # With no budget nothing points to those rows, so the budget is what found them.
    blind = lists.query(space, space, np.array([202], np.int32), 4, Effort(0, 0))[1]
    assert blind.max() > 0.1


def recall_of(found, queries, X, metric, skip_self):
    distances = pairwise_distances(queries.astype(float), X.astype(float), metric=metric)
    if skip_self:
        np.fill_diagonal(distances, np.inf)
    kth = np.partition(distances, K - 1)[:, [K - 1]]
    return np.mean(np.take_along_axis(distances, found, 1) <= kth + 1e-7)


@pytest.fixture
def persistent(monkeypatch):
    """On as few rows as a test can afford, the search would give way to the exact one."""
    monkeypatch.setattr(sparse, "_TARGETS", ((1, 0.985),))


@pytest.mark.parametrize(("metric", "n_columns"), [("euclidean", 50_000), ("cosine", 2**22)])
def test_texts_reach_their_recall_and_report_it(persistent, metric, n_columns):
    X = documents(9500, 12)
    X.data *= np.where(X.indices % 3, 1, -1)  # as feature hashing does
    X = sp.csr_array((X.data, X.indices * (n_columns // 50_000), X.indptr), (9500, n_columns))
    X, new = X[:9000], X[9000:]
    if metric == "cosine":
        X.data[X.indptr[-20] :] = 0
    space = Space.of(X, metric)
    with using_threads(1):
        graph = auto.find_neighbors(space, K, "auto", 0)
    assert isinstance(graph.index, SparseIndex)
    recall = recall_of(graph.ids[:500], X[:500], X, metric, skip_self=True)
    assert 0.97 < recall < 1
    assert graph.recall == pytest.approx(recall, abs=0.02)
    found = auto.query_neighbors(graph.index, space, space.alike(new), K)[0]
    assert recall_of(found, new, X, metric, skip_self=False) > 0.96
    with using_threads(3):
        again = auto.find_neighbors(space, K, "auto", 0)
    assert_array_equal(again.ids, graph.ids)
    assert_array_equal(again.squared, graph.squared)


def test_long_texts_need_a_small_part_of_their_lists(monkeypatch):
    monkeypatch.setattr(auto, "_EXACT_ROWS", 100)
    X = documents(3000, 200)
    graph = auto.find_neighbors(Space.of(X, "cosine"), K, "auto", 0)
    assert isinstance(graph.index, SparseIndex)
    assert recall_of(graph.ids[:300], X[:300], X, "cosine", skip_self=True) > 0.95


def test_rows_that_common_words_decide_are_searched_exactly(monkeypatch):
    monkeypatch.setattr(auto, "_EXACT_ROWS", 100)
    rng = np.random.default_rng(0)
    X = sp.csr_array(rng.choice([-1.0, 1.0], (1500, 40)))
    X.resize(1500, 5000)
    graph = auto.find_neighbors(Space.of(X), K, "auto", 0)
    assert graph.index.is_exact
    assert recall_of(graph.ids, X, X, "euclidean", skip_self=True) == 1


def test_a_saved_model_makes_its_lists_again(persistent, tmp_path):
    X = documents(9200, 12)
    y = np.where(np.arange(9000) < 8000, np.arange(9000) % 3, -1)
    model = lg.Harmonic(lg.KNNGraph(metric="cosine")).fit(X[:9000], y)
    assert model.graph_.recall_ < 1
    expected = model.predict_proba(X[9000:])
    lg.save(model, tmp_path / "model.lgz")
    for copy in (lg.load(tmp_path / "model.lgz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X[9000:]), expected)


def test_cells_give_wide_sparse_rows_a_search_that_keeps_them_sparse():
    X = sp.random_array((3000, 2**22), density=5e-6, rng=0, format="csr")
    found, exact = (lg.KNNGraph(metric="cosine", search=one).fit(X) for one in ("cells", "exact"))
    assert np.isclose(found.distances_, exact.distances_).mean() > 0.96
