"""Whatever reaches C is checked first. `make test-sanitize` runs these under ASan and UBSan."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import labelgraph as lg
from labelgraph._kernels import adjacency, coarsening, distances, importance, krylov, sweep
from labelgraph.linalg import hierarchy
from labelgraph.linalg.walk import Walk, csr_parts
from tests.reference import methods
from tests.samples import blobs, weights

X, Y, _ = blobs(150)
W = weights(X)
N = len(Y)
IDS = np.arange(N, dtype=np.int32)
ROWS = distances.Rows(X, np.ones(4))


def test_the_build_under_test_is_the_one_that_was_asked_for():
    assert os.environ.get("LABELGRAPH_EXPECT", "") in sweep.__file__


def damaged(fault):
    indptr, indices, values = (part.copy() for part in csr_parts(W))
    if fault == "short values":
        values = values[:-5]
    else:
        array, at, value = {
            "column too large": (indices, 7, N),
            "negative column": (indices, 7, -1),
            "falling offsets": (indptr, 5, 10**6),
            "negative offset": (indptr, 5, -3),
            "late start": (indptr, 0, 2),
            "past the end": (indptr, -1, len(values) + 9),
        }[fault]
        array[at] = value
    return indptr, indices, values


FAULTS = pytest.mark.parametrize(
    "fault",
    [
        "short values",
        "column too large",
        "negative column",
        "falling offsets",
        "negative offset",
        "late start",
        "past the end",
    ],
)


@FAULTS
@pytest.mark.parametrize(
    "kernel",
    [
        lambda *csr: sweep.Matrix(*csr, 1),
        adjacency.is_clean,
        lambda *csr: coarsening.Level(*csr, np.zeros(N), 1, 2),
        lambda p, i, v: distances.Rows(v, np.ones(N), None, None, p, i),
        lambda *csr: importance.iterate(
            *csr, "kld", np.ones(N, "u1"), None, 1, N, X.copy(), 1, 0, 1
        ),
    ],
)
def test_a_kernel_refuses_a_malformed_matrix(kernel, fault):
    with pytest.raises(ValueError, match="Malformed"):
        kernel(*damaged(fault))


@FAULTS
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    "use",
    [
        lambda M: lg.Harmonic("precomputed").fit(M, Y),
        lambda M: lg.Harmonic("precomputed_distances").fit(M, Y),
        lambda M: lg.Harmonic("precomputed").fit(W, Y).predict(M),
        lambda M: lg.KNNGraph().fit(M),
        lambda M: lg.robust_objective(X, Y, 1, M),
    ],
)
def test_the_api_refuses_a_malformed_matrix(use, container, fault):
    matrix = container(W)
    matrix.indptr, matrix.indices, matrix.data = damaged(fault)
    with pytest.raises(ValueError, match="malformed"):
        use(matrix)


def scan(members=IDS, starts=(0, N), probe=0, width=16, columns=4):
    lists = np.zeros((2, width), "f4"), np.zeros((2, width), "i4")
    queries = np.zeros((2, columns), "f4"), np.full((2, 1), probe, "i4")
    cells = members, np.array(starts)
    distances.scan(ROWS, np.zeros(4), np.ones(4), *cells, *queries, *lists, False)


def panel(**changes):
    levels = hierarchy.build(Walk.from_weights(W), 0.9, np.ones(N, bool))
    vars(levels[0]).update(changes)
    return krylov.Panel(krylov.Grids(levels, "f4", True, 1), 8, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: distances.Rows(X, np.ones(5)),
        lambda: distances.Rows(X.astype("f2"), np.ones(4)),
        lambda: distances.Rows(X, np.ones(4), np.ones(3)),
        lambda: distances.Rows(X, np.ones(4), None, np.array([N])),
        lambda: distances.narrow(ROWS, IDS + 1, np.zeros(4), np.ones(4)),
        lambda: distances.narrow(ROWS, IDS, np.zeros(3), np.ones(4)),
        lambda: distances.rank(ROWS, IDS, ROWS, np.full((N, 3), N, "i4"), 2, True),
        lambda: distances.rank(ROWS, IDS, ROWS, np.zeros((5, 3), "i4"), 2, True),
        lambda: distances.edge_lengths(ROWS, IDS, IDS - 1, 1),
        lambda: distances.feature_sums(ROWS, IDS, IDS, np.ones(3), 1),
        lambda: scan(members=IDS + 1),
        lambda: scan(starts=(0, N + 1)),
        lambda: scan(probe=1),
        lambda: scan(width=12),
        lambda: scan(columns=3),
        lambda: adjacency.undirected(N, IDS, IDS + 1, np.ones(N), 1),
        lambda: adjacency.symmetric_rows(N - 1, IDS, IDS, np.ones(N), 1),
        lambda: adjacency.symmetric_rows(N, IDS[::-1].copy(), IDS, np.ones(N), 1),
        lambda: adjacency.end_sums(N, IDS, IDS, np.ones(3), 1),
        lambda: adjacency.over_ends(IDS, IDS, np.ones(N), np.ones(N - 1), 1, 1),
        lambda: adjacency.components(np.arange(N + 1), IDS + 1, 1),
        lambda: coarsening.sort_by_group(IDS, 4),
        lambda: coarsening.eliminate(np.zeros((3, 3)), np.ones(4)),
        lambda: sweep.Matrix(*csr_parts(W), 1).multiply(X[1:]),
        lambda: sweep.Matrix(*csr_parts(W), 1).add_sensitivity(X, X, np.zeros(3)),
        lambda: panel(group=-IDS),
        lambda: panel(group=IDS + N),
        lambda: panel(mass=np.ones(3)),
        lambda: panel().load(np.ones((N, 9)), IDS),
        lambda: panel(order=IDS + 1),
        lambda: panel(order=IDS // 2),
        lambda: panel().load_repeated(np.ones((3, 2)), IDS),
        lambda: panel().restart(1.0),
        lambda: coarsening.Level(*csr_parts(W), np.zeros(N), 1, 1).arrange(IDS + 1),
        lambda: sweep.Matrix(*csr_parts(W), 1).add_sensitivity(X, X, np.zeros(W.nnz), np.ones(3)),
        lambda: krylov.store(*panel().scaled_solution(), np.ones((N - 1, 2)), IDS, 1),
        lambda: krylov.store(*panel().scaled_solution(), np.ones((N, 9)), IDS, 1),
        lambda: panel().start_from_zero(),
        lambda: panel().restart_on(IDS, IDS, np.ones(N, "f4")),
    ],
)
def test_a_kernel_refuses_operands_that_do_not_fit(call):
    with pytest.raises(ValueError, match="Malformed"):
        call()


@pytest.mark.parametrize("dtype", distances.DTYPES, ids=str)
@pytest.mark.parametrize("layout", ["C", "F", "reversed", "sparse"])
def test_edge_kernels_read_every_dtype_and_layout(dtype, layout):
    rng = np.random.default_rng(0)
    values = (rng.integers(100, size=(40, 37)) * (rng.random((40, 37)) < 0.5)).astype(dtype)
    scale, first, second = rng.random(37), *rng.integers(40, size=(2, 3000), dtype=np.int32)
    if layout == "sparse":
        indptr, indices, data = csr_parts(sp.csr_array(values))
        rows = distances.Rows(data.astype(dtype), scale, None, None, indptr, indices)
    else:
        flipped = values[::-1, ::-1].copy()[::-1, ::-1]
        rows = distances.Rows(flipped if layout == "reversed" else values.copy(layout), scale)
    gaps, factors = (values[first] - values[second].astype(float)) ** 2, rng.random(3000)
    assert_allclose(distances.edge_lengths(rows, first, second, 2), gaps @ scale**2)
    assert_allclose(distances.feature_sums(rows, first, second, factors, 2), factors @ gaps)


@pytest.mark.parametrize("width", [1, 7, 16, 35])
def test_the_product_equals_scipys(width):
    matrix = sp.random_array((9000, 9000), density=3e-4, rng=0, format="csr")
    x = np.random.default_rng(0).random((9000, width))
    assert_allclose(sweep.Matrix(*csr_parts(matrix), 2).multiply(x), matrix @ x)


@pytest.mark.parametrize("criterion", importance.CRITERIA)
def test_importance_equals_its_formula_over_many_scales(criterion):
    rng = np.random.default_rng(0)
    scores = 10 ** rng.uniform(-9, 0, (201, 5)) * (rng.random((201, 5)) < 0.6)
    scores *= 10 ** rng.uniform(-200, 0, (201, 1))
    found = importance.importance(criterion, scores, np.ones(201, "u1"))
    assert_allclose(found, methods.importance(scores, criterion), atol=1e-12)
