"""Wide rows are proposed on their leading principal axes, if a sample shows that those do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import euclidean_distances

import labelgraph as lg
from labelgraph._core.threads import using_threads
from labelgraph._estimator import result_of
from labelgraph.graph.search.auto import search_rows
from labelgraph.graph.space import Space

N, M = 26_000, 400


def wide(n_directions, noise=0.02):
    """Clusters in some directions, and faint noise in all. The directions are also returned."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.standard_normal((M, n_directions)))[0].astype("f4")
    inside = rng.standard_normal((200, n_directions), "f4")[rng.integers(200, size=N)]
    inside += 0.5 * rng.standard_normal((N, n_directions), "f4")
    return inside @ directions.T + noise * rng.standard_normal((N, M), "f4"), directions


def searched(X, n_jobs=1):
    with using_threads(n_jobs):
        return search_rows(Space.of(X), 10, "cells", 0)


def recall_of(found, rows, X, itself=True):
    distances = euclidean_distances(rows.astype(float), X.astype(float))
    kth = np.sort(distances, axis=1)[:, found.shape[1] - 1 + itself, None]
    return np.mean(np.take_along_axis(distances, found, 1) <= kth * (1 + 1e-6))


@pytest.mark.parametrize(("n_directions", "n_axes"), [(20, 31), (100, 127), (M, None)])
def test_the_sample_chooses_the_width(n_directions, n_axes):
    X, directions = wide(n_directions)
    found = searched(X)
    assert recall_of(found.ids[:300], X[:300], X) > 0.96
    assert_allclose(found.squared[:9], np.square(X[found.ids[:9]] - X[:9, None]).sum(2), rtol=1e-5)
    axes = found.index.principal_axes()
    assert (None if axes is None else axes.shape[1]) == n_axes
    if n_axes:
        assert_allclose(axes.T @ axes, np.eye(n_axes), atol=1e-4)
        assert np.linalg.norm(axes[:, :n_directions].T @ directions, axis=0).min() > 0.98


def test_a_rare_kind_of_row_that_has_no_axis_stays_together():
    X, rng = wide(31, noise=0)[0], np.random.default_rng(1)
    rare = slice(1000, 1014)
    X[rare] = X[0] + 0.6 * rng.standard_normal(M) + 0.01 * rng.standard_normal((14, M))
    X[5], X[6] = 1e30, -1e30
    found = searched(X)
    assert found.index.principal_axes() is not None
    assert np.isin(found.ids[rare], np.r_[rare]).all()


def test_axes_that_bring_far_rows_near_are_given_up():
    # Near rows differ along the leading axes alone, but only the others tell the groups apart.
    rng, X = np.random.default_rng(0), np.zeros((N, M), "f4")
    X[:, :4] = rng.standard_normal((N, 4))
    X[np.arange(N), 4 + np.arange(N) % (M - 4)] = 3
    found = searched(X)
    assert found.index.principal_axes() is None
    assert recall_of(found.ids[:300], X[:300], X) > 0.96


def test_wide_rows_that_are_all_alike():
    found = searched(np.ones((N, M), np.uint8))
    assert not found.squared.any() and found.ids.min() >= 0


def test_the_threads_change_no_bit():
    X = wide(20)[0]
    assert_array_equal(searched(X, 3).ids, searched(X).ids)


def test_a_saved_model_finds_the_neighbours_of_new_rows(tmp_path):
    X = wide(20)[0]
    new = X[:200] + 0.05 * np.random.default_rng(1).standard_normal((200, M), "f4")
    lg.save(graph := lg.KNNGraph().fit(X), tmp_path / "graph")
    fitted, loaded = (
        result_of(one).graph.placement for one in (graph, lg.load(tmp_path / "graph"))
    )
    assert loaded.index.principal_axes() is not None
    found = loaded.place(new).shares.indices.reshape(200, 10)
    assert_array_equal(found.ravel(), fitted.place(new).shares.indices)
    assert recall_of(found, new, X, itself=False) > 0.96
