"""Each width of register has code of its own, and a machine runs only its widest unless capped."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from labelgraph._kernels import build_info
from labelgraph.graph.search.scanner import Frame, Shortlists
from labelgraph.graph.space import Space

BITS = {"SSE2": 128, "AVX2 and FMA": 256, "AVX-512": 512}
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


def test_the_cap_is_obeyed():
    cap = int(os.environ.get("LABELGRAPH_VECTOR_BITS", 512))
    assert BITS.get(build_info.vector_instructions(), 128) <= cap


@pytest.mark.parametrize("bits", [128, 256])
@pytest.mark.slow
def test_narrower_registers_pass_the_kernel_tests(bits):
    if BITS.get(build_info.vector_instructions(), 128) <= bits:
        pytest.skip("the other tests run at this width, or the processor lacks it")
    tests = [
        __file__,
        "tests/linalg",
        "tests/graph/test_search.py",
        "tests/kernels/test_pairs.py",
        "-k",
        COVERING,
    ]
    command = [sys.executable, "-m", "pytest", "-qx", "-m", "not numba", *tests]
    environment = os.environ | {"LABELGRAPH_VECTOR_BITS": str(bits)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
