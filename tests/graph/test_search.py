import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import NearestNeighbors

import labelgraph as lg
from benchmarks.data import clusters
from labelgraph._core.threads import using_threads
from labelgraph._estimator import result_of
from labelgraph._kernels import pairs
from labelgraph.graph.search import cells, forecast, joint
from labelgraph.graph.search.code_index import CodeIndex
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import Space


def nearest_of(distances, k):
    np.fill_diagonal(distances, np.inf)
    return np.sort(distances, axis=1)[:, :k]


def true_recall(graph, X, rows=slice(0, 1000)):
    k = graph.neighbors_.shape[1]
    kth = NearestNeighbors(n_neighbors=k + 1).fit(X.astype(float)).kneighbors(X[rows])[0][:, -1:]
    return np.mean(graph.distances_[rows] <= kth * (1 + 1e-6))


@pytest.mark.parametrize("shape", [(2, 1), (17, 3), (500, 33), (130, 4000), (5100, 2)], ids=str)
@pytest.mark.parametrize("k", [1, 10, 45])
def test_exact_search_finds_the_nearest(shape, k):
    X = np.random.default_rng(0).standard_normal(shape)
    graph, distances = lg.KNNGraph(k, search="exact").fit(X), cdist(X, X)
    assert_allclose(np.take_along_axis(distances, graph.neighbors_, 1), graph.distances_)
    assert_allclose(graph.distances_, nearest_of(distances, min(k, len(X) - 1)))
    assert graph.recall_ == 1


@pytest.mark.parametrize("offset", [1e4, 1e9])
def test_tight_clusters_far_apart_do_not_defeat_float32(offset):
    X = np.random.default_rng(0).standard_normal((300, 12))
    X[:140, 0] += offset
    X[0] = 1e60
    assert_allclose(lg.KNNGraph().fit(X).distances_, nearest_of(cdist(X, X), 10))


@pytest.mark.parametrize("offset", [0, 30, 1e3, 1e6])
def test_exact_search_trusts_int16_only_where_it_is_right(offset):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1100, 3)) @ rng.standard_normal((3, 1000))
    X[:500] += offset * rng.standard_normal(1000)
    assert_allclose(lg.KNNGraph().fit(X).distances_, nearest_of(cdist(X, X), 10))


def test_exact_search_breaks_ties_alike_on_any_threads():
    X = np.random.default_rng(0).random((4000, 256)) < 0.02
    one, *others = (lg.KNNGraph(n_jobs=n_jobs).fit(X).neighbors_ for n_jobs in (1, 2, 5))
    assert_array_equal(others, [one, one])


@pytest.mark.parametrize("n_columns", [40, 3000])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_with_empty_ones(n_columns, metric):
    X = sp.random_array((300, n_columns), density=12 / n_columns, rng=0, format="lil")
    X[:25] = 0
    X = X.tocsr()
    expected = cosine_distances(X) if metric == "cosine" else cdist(X.toarray(), X.toarray())
    expected[:25, :25] = 0
    for table in (X, X.toarray()):
        graph = lg.KNNGraph(metric=metric).fit(table)
        assert_allclose(graph.distances_, nearest_of(expected, 10), atol=1e-12)
        assert graph.neighbors_.min() >= 0


@pytest.fixture
def row_by_row(monkeypatch):
    """Search as for rows that codes do not suit."""
    monkeypatch.setattr(joint, "search_all", lambda *_: None)


@pytest.mark.parametrize("kind", [CodeIndex, cells.CellIndex])
@pytest.mark.parametrize("n_features", [24, 200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_cells_reach_their_recall_and_report_it(n_features, metric, kind, request):
    if kind is cells.CellIndex:
        request.getfixturevalue("row_by_row")
    X, y = clusters(12_000, n_features)
    if metric == "cosine":
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = lg.Harmonic(lg.KNNGraph(search="cells", metric=metric)).fit(X, y)
    graph = model.graph_
    if metric == "cosine":
        graph.distances_ = np.sqrt(2 * graph.distances_)
    assert isinstance(result_of(graph).graph.placement.index, kind)
    assert true_recall(graph, X) > 0.96
    assert graph.recall_ == pytest.approx(true_recall(graph, X), abs=0.02)
    # Rows that are not copies of fitted ones, so that the index must find their neighbours.
    new, placement = X[:300] * 1.02 + 0.003, result_of(graph).graph.placement
    true = np.argsort(cdist(new, X, metric), axis=1)[:, :10]
    assert np.take_along_axis(placement.place(new).shares.toarray() > 0, true, 1).mean() > 0.94


@pytest.mark.parametrize(("offset", "quantized"), [(0, True), (30, False)])
def test_cells_leave_int16_where_it_would_blur_the_neighbours(offset, quantized, row_by_row):
    X, y = clusters(12_000, 24)
    X[y % 2 == 0] += offset
    graph = lg.KNNGraph(search="cells").fit(X)
    assert result_of(graph).graph.placement.index.quantized == quantized
    assert true_recall(graph, X) > 0.96


def test_nested_cells(monkeypatch, row_by_row):
    monkeypatch.setattr(cells, "_CELL_SIZE", 16)
    monkeypatch.setattr(cells, "_FLAT_CENTERS", 100)
    X, _ = clusters(12_000, 16, 4)
    graph = lg.KNNGraph(search="cells").fit(X)
    assert result_of(graph).graph.placement.index.partition.centers.cells is not None
    assert true_recall(graph, X) > 0.96


def test_rows_of_more_dimensions_make_the_search_work_harder(monkeypatch):
    visit, visits = pairs.visit, []

    def counting(*arguments):
        visits[-1] += np.count_nonzero(arguments[-1] >= 0)
        visit(*arguments)

    monkeypatch.setattr(pairs, "visit", counting)
    for intrinsic in (2, 12):
        visits.append(0)
        X = np.random.default_rng(0).standard_normal((20_000, intrinsic))
        assert true_recall(lg.KNNGraph(search="cells", n_jobs=1).fit(X), X) > 0.95
    # A search of all pairs would have the recall as well, but makes no visits.
    assert visits[1] > 3 * visits[0] > 0


def test_rows_with_no_structure_still_get_their_neighbours():
    X = np.random.default_rng(0).standard_normal((10_000, 100))
    assert true_recall(lg.KNNGraph().fit(X), X) > 0.95


def test_a_recall_that_stays_low_warns(monkeypatch):
    monkeypatch.setattr(forecast, "_TARGETS", ((500, 0.98),))
    X = np.random.default_rng(0).standard_normal((6000, 60))
    with pytest.warns(lg.LowRecallWarning, match="search='exact'"):
        graph = lg.KNNGraph(search="cells").fit(X)
    assert graph.recall_ == pytest.approx(true_recall(graph, X), abs=0.04)


@pytest.mark.parametrize("search", ["cells", "nndescent"])
def test_approximate_search_takes_tiny_input(search):
    X = np.random.default_rng(0).standard_normal((12, 3))
    assert_allclose(lg.KNNGraph(search=search).fit(X).distances_, nearest_of(cdist(X, X), 10))


@pytest.mark.numba
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.slow
def test_nndescent_builds_and_answers_queries(monkeypatch, container):
    monkeypatch.setattr("labelgraph.graph.search.descent._EXACT_PAIRS", 0)
    X, y = clusters(1500, 10, 3)
    model = lg.Harmonic(lg.KNNGraph(search="nndescent")).fit(container(X), y)
    assert true_recall(model.graph_, X) > 0.95
    assert np.mean(model.predict(X[:200] + 1e-3) == y[:200]) > 0.97


@pytest.mark.numba
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.slow
def test_nndescent_leads_new_rows_to_their_own_island(monkeypatch):
    monkeypatch.setattr("labelgraph.graph.search.descent._EXACT_PAIRS", 0)
    rng, y = np.random.default_rng(0), np.arange(5000) % 100
    X = 20 * rng.standard_normal((100, 10))[y] + rng.standard_normal((5000, 10))
    model = lg.Harmonic(lg.KNNGraph(search="nndescent")).fit(X, y)
    # So few rows are not checked against the exact search, which would hide a fault of the index.
    assert_array_equal(model.predict(X[:30] + 0.1), y[:30])


def test_sparse_rows_too_wide_to_make_dense():
    X = sp.random_array((3000, 2**22), density=5e-6, rng=0, format="csr")
    graph = lg.KNNGraph(metric="cosine").fit(X)
    assert_allclose(graph.distances_, nearest_of(cosine_distances(X), 10), atol=1e-12)


@pytest.mark.parametrize("n_columns", [8, 70])
def test_threads_that_share_the_rows_of_an_exact_search_break_ties_alike(n_columns):
    X = np.random.default_rng(0).integers(2, size=(25_000, n_columns), dtype=np.uint8)
    X[::40], space, ids = X[0], Space.of(X), np.arange(30, dtype=np.int32)
    squared = cdist(X[:30], X, "sqeuclidean")
    squared[ids, ids] = np.inf
    with using_threads(1):
        one = ExactIndex().query(space, space, ids, 10)
    with using_threads(3):
        assert_array_equal(ExactIndex().query(space, space, ids, 10), one)
    assert_array_equal(one[1], np.sort(squared)[:, :10])
