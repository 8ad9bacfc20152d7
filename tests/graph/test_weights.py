import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import labelgraph as lg
from tests.reference import harmonic as dense
from tests.samples import blobs


@pytest.mark.parametrize("k", [4, None])
def test_the_local_kernel(k):
    X = blobs()[0]
    W = lg.KNNGraph(k).fit(X).weights_
    assert isinstance(W, sp.csr_array)
    assert W.has_canonical_format
    assert (W != W.T).nnz == 0
    assert_allclose(W.toarray(), dense.local_weights(X, dense.knn_pattern(X, k)))


@pytest.mark.parametrize("k", [4, None])
@pytest.mark.parametrize("bandwidth", [None, 0.7, np.array([0.5, 1, 2, 4])], ids=str)
def test_the_gaussian_kernel(k, bandwidth):
    X = blobs()[0]
    graph = lg.KNNGraph(k, kernel="gaussian", bandwidth=bandwidth).fit(X)
    sigma = np.sqrt(np.mean(graph.distances_**2)) if bandwidth is None else bandwidth
    expected = dense.gaussian_weights(X, sigma, dense.knn_pattern(X / sigma, k))
    assert_allclose(graph.weights_.toarray(), expected)


def test_a_far_row_keeps_its_own_walk_where_its_weights_underflow():
    X = np.vstack([blobs()[0], np.full(4, 40.0)])
    graph = lg.KNNGraph(kernel="gaussian", bandwidth=1).fit(X)
    row = graph.weights_[[120]].toarray()[0, graph.neighbors_[120]]
    squared = graph.distances_[120] ** 2
    assert_allclose(row / row[0], np.exp(squared[0] - squared), atol=1e-30)


def test_weights_beyond_float64_warn_and_stay_finite():
    X, y, _ = blobs()
    with pytest.warns(UserWarning, match="underflow"):
        model = lg.Harmonic(lg.KNNGraph(kernel="gaussian", bandwidth=0.01)).fit(X, y)
    assert model.reached_.all()
    assert_allclose(model.scores_.sum(axis=1), 1, atol=1e-6)


def test_precomputed_distances_equal_the_built_graph():
    X, y, _ = blobs()
    built, new = lg.Harmonic().fit(X, y), X[:20] + 0.1
    piped = make_pipeline(
        KNeighborsTransformer(n_neighbors=10), lg.Harmonic("precomputed_distances")
    ).fit(X, y)
    assert_allclose(piped[-1].graph_.weights_.toarray(), built.graph_.weights_.toarray())
    assert np.mean(piped.predict(new) == built.predict(new)) >= 0.9
    from_dense = lg.Harmonic("precomputed_distances").fit(np.sqrt(dense.squared_distances(X)), y)
    assert_array_equal(from_dense.transduction_, built.transduction_)


def test_new_rows_take_the_weighted_mean_of_their_neighbours():
    X, y, _ = blobs()
    model = lg.Harmonic(lg.KNNGraph(5, kernel="gaussian", bandwidth=0.8)).fit(X, y)
    new = X[:7] + 0.3
    squared = ((new[:, None] - X) ** 2).sum(axis=2)
    W = np.exp(-squared / 0.64) * (squared <= np.sort(squared, axis=1)[:, 4:5])
    expected = W @ model.label_distributions_ / W.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(new), expected)
    given = lg.Harmonic("precomputed").fit(model.graph_.weights_, y)
    assert_allclose(given.predict_proba(W), expected)
