"""The kernels of the polynomials and the forest, on odd sizes and on malformed operands."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph._kernels import chebyshev, forest
from labelgraph.linalg.walk import csr_parts


def recurrence(matrix):
    indptr, indices, values = csr_parts(matrix)
    return chebyshev.Recurrence(indptr, indices, values.astype("f4"))


@pytest.mark.parametrize(("n", "density"), [(1, 0), (7, 0.3), (40, 0.6)])
def test_a_step_of_the_recurrence(n, density):
    S = sp.random_array((n, n), density=density, rng=0, format="csr")
    latest, earlier, total = np.random.default_rng(0).standard_normal((3, n, 16), "f4")
    following = 2 * (S @ latest) - earlier
    expected = total + 0.25 * following
    recurrence(S).step(latest, earlier, 2, total, 0.25)
    assert_allclose([earlier, total], [following, expected], atol=1e-4)


@pytest.mark.parametrize("shape", [(4, 16), (5, 8)])
def test_panels_of_another_shape_are_refused(shape):
    good = np.zeros((5, 16), "f4")
    with pytest.raises(ValueError, match="Malformed"):
        recurrence(sp.eye_array(5, format="csr")).step(good, np.zeros(shape, "f4"), 2, good, 1)


STUMP = {
    "values": np.array([[9, 0], [9, 0.5], [9, 1]], "f4"),
    "roots": np.array([0, 2]),
    "children": np.array([[1, 2], [1, 1], [2, 2]]),
    "features": np.array([1, 0, 0]),
    "thresholds": np.array([0.5, 0, 0]),
    "depth": 1,
}


def test_rows_reach_their_leaves():
    assert_array_equal(forest.leaves(**STUMP), [[1, 2], [1, 2], [2, 2]])


@pytest.mark.parametrize("name", ["roots", "children", "features", "depth"])
@pytest.mark.parametrize("change", [3, 2**20])
def test_a_forest_that_points_outside_itself_is_refused(name, change):
    with pytest.raises(ValueError, match="Malformed"):
        forest.leaves(**STUMP | {name: STUMP[name] + change})
