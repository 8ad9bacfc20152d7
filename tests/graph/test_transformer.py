import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelgraph as lg
from benchmarks.data import clusters

X, NEW = np.split(np.random.default_rng(0).standard_normal((340, 9)), [300])


@parametrize_with_checks([lg.NeighborsTransformer(), lg.NeighborsTransformer(mode="connectivity")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def assert_same_rows(found, expected):
    assert type(found) is sp.csr_matrix and found.shape == expected.shape
    assert_array_equal(found.indptr, expected.indptr)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, atol=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("k", [1, 7, 299])
def test_it_gives_the_matrices_of_scikit_learn(k, mode, metric, container):
    ours = lg.NeighborsTransformer(k, mode=mode, metric=metric)
    theirs = KNeighborsTransformer(n_neighbors=k, mode=mode, metric=metric)
    assert_same_rows(ours.fit_transform(container(X)), theirs.fit_transform(X))
    assert_same_rows(ours.transform(container(NEW)), theirs.transform(NEW))
    assert ours.n_samples_fit_ == len(ours.get_feature_names_out()) == len(X)


def test_an_approximate_search_finds_each_row_and_its_neighbours():
    rows = clusters(9000, 32, 8)[0]
    ours = lg.NeighborsTransformer(10, search="cells")
    expected = KNeighborsTransformer(n_neighbors=10, mode="distance").fit_transform(rows)
    for found in (ours.fit_transform(rows), ours.transform(rows)):
        assert_array_equal(found.indices[::11], np.arange(len(rows)))
        assert 0.96 < found.multiply(expected).count_nonzero() / (10 * len(rows)) < 1
    assert 0.96 < ours.recall_ < 1


def test_too_few_rows_are_named():
    with pytest.raises(ValueError, match="needs at least 6 fitted rows, but there are 5"):
        lg.NeighborsTransformer().fit_transform(X[:5])


def test_rows_that_were_changed_since_the_fit_are_refused():
    transformer = lg.NeighborsTransformer().fit(rows := X.copy())
    rows += 1
    with pytest.raises(ValueError, match="changed in place"):
        transformer.transform(NEW)


def test_pipelines_give_what_they_do_with_their_own_search():
    y = X[:, 0] > 0
    vote = make_pipeline(lg.NeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    assert_array_equal(vote.fit(X, y).predict(NEW), KNeighborsClassifier().fit(X, y).predict(NEW))
    dense = make_pipeline(lg.NeighborsTransformer(60), DBSCAN(1.9, metric="precomputed"))
    assert_array_equal(dense.fit_predict(X), DBSCAN(1.9).fit_predict(X))
    unfold = make_pipeline(lg.NeighborsTransformer(), Isomap(metric="precomputed"))
    assert_allclose(unfold.fit_transform(X), Isomap().fit_transform(X), atol=1e-6)


def test_tsne_keeps_clusters_apart():
    rows, y = make_blobs(200, 16, centers=4, random_state=0)
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0)
    places = make_pipeline(lg.NeighborsTransformer(16), tsne).fit_transform(rows)
    assert KNeighborsClassifier(1).fit(places[::2], y[::2]).score(places[1::2], y[1::2]) == 1


@pytest.mark.numba
@pytest.mark.slow
def test_scanpy_builds_the_graph_that_it_would_itself():
    scanpy = pytest.importorskip("scanpy")
    ours, theirs = (scanpy.AnnData(X.astype(np.float32)) for _ in range(2))
    scanpy.pp.neighbors(ours, transformer=lg.NeighborsTransformer(15))
    scanpy.pp.neighbors(theirs, n_neighbors=15, transformer="sklearn")
    graphs = (cells.obsp["connectivities"].toarray() for cells in (ours, theirs))
    assert_allclose(*graphs, atol=1e-4)


def test_it_is_saved_and_loaded(tmp_path):
    lg.save(fitted := lg.NeighborsTransformer(metric="cosine").fit(X), tmp_path / "model")
    assert_same_rows(lg.load(tmp_path / "model").transform(NEW), fitted.transform(NEW))


def test_rows_of_zeros_are_at_cosine_distance_1():
    rows = np.random.default_rng(0).random((8, 3))
    rows[:3] = 0
    transformer = lg.NeighborsTransformer(7, metric="cosine")
    assert_allclose(transformer.fit_transform(rows).toarray(), cosine_distances(rows), atol=1e-12)
    found = transformer.transform(rows[:4]).toarray()
    assert_allclose(found, cosine_distances(rows[:4], rows), atol=1e-12)
