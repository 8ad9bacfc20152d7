"""Tiled products, principal axes and k-means, against numpy's and scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from labelgraph._core.kmeans import k_means
from labelgraph._core.products import dense_product, leading_axes, product
from labelgraph._core.threads import using_threads

FORMS = [np.asarray, sp.csr_array]


def at_any_thread_count(work):
    with using_threads(1):
        one = work()
    with using_threads(5):
        assert_array_equal(work(), one)
    return one


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1001, 300, 150), (100, 3001, 90), (0, 300, 2), (3, 300, 0)])
def test_a_product_is_numpys(form, shape):
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal(shape[:2]), rng.standard_normal(shape[1:])
    found = at_any_thread_count(lambda: product(form(left), right))
    assert_allclose(found, left @ right, atol=1e-10)


@pytest.mark.parametrize("form", [*FORMS, sp.csc_array])
@pytest.mark.parametrize("types", [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
@pytest.mark.parametrize("density", [0, 0.1])
def test_a_dense_product_of_sparse_rows_is_numpys(form, types, density):
    rng = np.random.default_rng(0)
    left, right = (
        (rng.standard_normal(shape) * (rng.random(shape) < density)).astype(dtype)
        for shape, dtype in zip([(40, 70), (70, 30)], types, strict=True)
    )
    found = dense_product(sp.csr_array(left), form(right))
    assert_allclose(found, left @ right, atol=1e-5, strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-15), ("f4", 1e15), ("f8", 1e100)])
def test_the_leading_axes_are_those_of_the_svd(form, dtype, unit):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((300, 300)))[0]
    rows = (rng.standard_normal((1500, 300)) * 0.8 ** np.arange(300)) @ turn + 0.2
    table = form((unit * rows).astype(dtype))
    axes = at_any_thread_count(lambda: leading_axes(table, 20)[1])
    expected = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:20]
    assert_allclose(np.abs(expected @ axes), np.eye(20), atol=0.02)
    assert_allclose(leading_axes(table, 1)[0] / unit, rows.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rank", [0, 3])
def test_axes_beyond_the_rank_are_zeros(form, rank):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((50, rank)) @ rng.standard_normal((rank, 30)) + 0.1 * rank
    axes = leading_axes(form(rows), 8)[1]
    assert_allclose(axes.T @ axes, np.diag(np.arange(8) < rank), atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("offset", [0, 1e8])
def test_k_means_ends_where_scikit_learns_stays(form, offset):
    rows = np.random.default_rng(0).standard_normal((3000, 40))
    table = form(rows + offset)
    centers = at_any_thread_count(lambda: k_means(table, 150, 100, np.random.default_rng(1)))
    theirs = KMeans(150, init=centers - offset).fit(rows)
    assert_allclose(centers - offset, theirs.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_copies_take_no_centre_from_a_rare_row(form):
    distinct = np.random.default_rng(0).standard_normal((5, 19))
    rows = form(np.repeat(distinct, [997, 1, 2, 1, 1], axis=0))
    centers = k_means(rows, 8, 3, np.random.default_rng(0))
    assert_allclose(np.sort(centers, axis=0), np.sort(distinct, axis=0))
