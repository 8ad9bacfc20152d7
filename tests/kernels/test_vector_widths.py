"""Each width of register has code of its own, and a machine runs only its widest unless capped."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import labelgraph as lg
from labelgraph._kernels import build_info
from labelgraph.graph.search.scanner import Frame, Shortlists
from labelgraph.graph.space import Space
from tests.graph.test_projected_search import wide

CAPS = {"128": 0, "256": 1, "512bw": 2, "512": 3}
LEVELS = {"AVX2 and FMA": 1, "AVX-512": 2, "AVX-512 with VNNI": 3}
INSTRUCTIONS = LEVELS.get(build_info.vector_instructions(), 0)
NARROWER = pytest.mark.parametrize("cap", ["128", "256", "512bw"])
# Between them, these run all the code that depends on the width.
COVERING = (
    "a_scan or the_cap or (finds_the_nearest and not 5100) or (trusts_int16 and 30) or leave_int16"
    " or ((every_solver or across_blocks) and (cg or multilevel)) or (orders_of_magnitude and 30)"
    " or test_pairs"
)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("n_columns", [1, 7, 64, 301])
@pytest.mark.parametrize("keep", [8, 16, 24, 48])
def test_a_scan_keeps_the_nearest_in_order(quantized, n_columns, keep):
    X = np.random.default_rng(0).standard_normal((333, n_columns)).astype(np.float32)
    X[5] = 0
    space, lists = Space.of(X), Shortlists(X[:53], keep, quantized=quantized)
    lists.scan(space, Frame.identity(n_columns), space.ids())
    squared = cdist(X[:53], X, "sqeuclidean")
    rounding = (2e-4 if quantized else 1e-5) * np.square(X).sum(axis=1).max()
    found = np.take_along_axis(squared, lists.ids, 1)
    assert_allclose(found, np.sort(squared)[:, :keep], rtol=0, atol=rounding)
    assert all(len(set(row)) == keep for row in lists.ids)


def under(cap, *arguments):
    if CAPS[cap] >= INSTRUCTIONS:
        pytest.skip("the other tests run with these instructions, or the processor lacks them")
    environment = os.environ | {"LABELGRAPH_VECTOR_BITS": cap}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_cap_is_obeyed():
    assert CAPS[os.environ.get("LABELGRAPH_VECTOR_BITS", "512")] >= INSTRUCTIONS


@NARROWER
@pytest.mark.slow
def test_narrower_registers_pass_the_kernel_tests(cap):
    tests = [__file__, "tests/linalg", "tests/graph/test_search.py", "tests/kernels/test_pairs.py"]
    under(cap, "-m", "pytest", "-qx", "-m", "not numba", *tests, "-k", COVERING)


@NARROWER
@pytest.mark.slow
def test_narrower_registers_find_the_same_neighbours(cap, tmp_path):
    np.save(rows := tmp_path / "rows.npy", X := wide(100)[0])
    search = "import sys, numpy as np, labelgraph as lg; rows, found = sys.argv[1:]; "
    search += "np.save(found, lg.KNNGraph().fit(np.load(rows)).neighbors_)"
    under(cap, "-c", search, rows, tmp_path / "found.npy")
    assert_array_equal(np.load(tmp_path / "found.npy"), lg.KNNGraph().fit(X).neighbors_)
