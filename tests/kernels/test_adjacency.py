"""Edges, their matrix and its components, against numpy and scipy at any number of threads."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from labelgraph._core.threads import using_threads
from labelgraph.graph.edges import Edges
from labelgraph.linalg.walk import Walk


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(
    ("n", "count"), [(1, 3), (5, 0), (300, 60_000), (513, 900), (70_001, 60_000)]
)
def test_pairs_become_the_graph_that_scipy_makes(n, count, threads):
    rng = np.random.default_rng(0)
    ends, values = rng.integers(n, size=(2, count)), rng.random(count) + 1
    ends[0, ::9] = n // 2  # a hub
    distinct, firsts = np.unique(np.sort(ends, axis=0), axis=1, return_index=True)
    is_edge = distinct[0] < distinct[1]
    upper = sp.csr_array((values[firsts[is_edge]], distinct[:, is_edge]), (n, n))
    expected = upper + upper.T
    with using_threads(threads):
        edges, kept = Edges.of_pairs(n, *ends, values)
        matrix, (sums, counts) = edges.matrix(kept), edges.row_sums(kept)
        ratios, walk = edges.over_ends(kept, sums, 3), Walk.from_weights(matrix)
        assert_array_equal(walk.components, connected_components(expected)[1])
    assert_array_equal([edges.first, edges.second], distinct[:, is_edge])
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(matrix, part), getattr(expected, part))
    # scipy's product also sums each row from left to right, so the bits agree.
    assert_array_equal(sums, expected @ np.ones(n))
    assert_array_equal(counts, np.diff(expected.indptr))
    assert_allclose(ratios, 3 * kept / (sums[edges.first] + sums[edges.second]))
    assert_allclose(walk.probabilities, expected.data / np.repeat(sums, np.diff(expected.indptr)))
