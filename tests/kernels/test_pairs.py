"""The kernels on codes, against literal numpy versions that they must match to the bit."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph._kernels import pairs
from labelgraph._kernels.pairs import empty_lists
from labelgraph.graph.search.codes import rows_in

N = 150
STARTS = np.array([0, 1, 1, 18, 50, 133, N])
WIDTHS = pytest.mark.parametrize("n_columns", [1, 18, 64, 301])


def coded(n_columns, n=N):
    """Codes of rows that include copies, an empty one, the largest sums and wild lengths."""
    X = np.random.default_rng(n).standard_normal((n, n_columns)).astype(np.float32)
    X[20:45], X[3], X[4], X[5], X[6] = X[0], 0, 1, -1, np.arange(n_columns) < 2
    X[7] *= 1e14
    X[8] *= 1e-30
    return X, pairs.encode(X)


def parts_of(codes):
    """The bytes, steps and squared lengths."""
    return codes[:, :-3].copy().view("i1").astype(int), *codes[:, -2:].copy().view("f4").T


def literal_lists(offers, codes, others, keep):
    """Each row's best keys among those (row, other) that `offers` marks."""
    (a, a_step, a_length), (b, b_step, b_length) = parts_of(codes), parts_of(others)
    products = (a @ b.T).astype("f4") * (2 * a_step[:, None] * b_step)
    distances = np.maximum(a_length[:, None] + b_length - products, np.finfo("f4").tiny)
    keys = distances.view("u4").astype("u8") << 32 | 2 * np.arange(len(others), dtype="u8") + 1
    return np.sort(np.where(offers, keys, np.uint64(pairs.EMPTY_KEY)), axis=1)[:, :keep]


def probed(probes, most_hosts=N):
    offers = np.zeros((len(probes), N), bool)
    for row, cells in enumerate(probes):
        for cell in cells[cells >= 0]:
            offers[row, STARTS[cell] : STARTS[cell + 1]][:most_hosts] = True
    return offers


@WIDTHS
def test_codes_round_as_finely_as_their_limits_allow(n_columns):
    X, codes = coded(n_columns)
    values, step, length = parts_of(codes)
    assert np.all(np.abs(values[:, :n_columns] * step[:, None] - X) <= 0.50001 * step[:, None])
    assert_allclose(length, np.square(values * step[:, None]).sum(axis=1), rtol=1e-6)
    longer = np.square(values).reshape(N, -1, 2, 2).sum(axis=(1, 3)).max(axis=1)
    used = np.maximum(np.abs(values).max(axis=1) / 90, np.sqrt(longer / 32767))
    assert used.max() <= 1 and np.delete(used, [3, 8]).min() > 0.75
    groups = np.arange(N, dtype=np.int32) % 7
    expected = [(values * step[:, None])[groups == group].sum(axis=0) for group in range(7)]
    assert_allclose(pairs.decoded_sums(codes, groups, 7), expected, rtol=1e-5, atol=1e-5)


@WIDTHS
@pytest.mark.parametrize("keep", [8, 16, 40])
def test_codes_meet_in_runs_and_cells_as_in_numpy(n_columns, keep):
    codes, lists = coded(n_columns)[1], empty_lists(N, keep)
    runs, offers = np.array([[0, 0, 9], [1, 18, 18], [18, 53, 120], [60, 61, 62]]), np.eye(N) > 1
    for first, last, stop in runs:
        offers[first:last, :stop] |= np.triu(np.ones((N, N), bool), 1)[first:last, :stop]
    pairs.join(codes, lists, None, runs)
    assert_array_equal(lists, literal_lists(offers | offers.T, codes, codes, keep))

    probes = np.random.default_rng(0).integers(-1, 6, (101, 3), np.int32)
    probes[probes == np.searchsorted(STARTS, np.arange(40, 141), "right")[:, None] - 1] = -1
    offers[40:141] |= probed(probes, 70)
    pairs.visit(codes, lists, np.zeros(N, np.uint8), STARTS, 70, 40, probes)
    assert_array_equal(lists, literal_lists(offers | offers.T, codes, codes, keep))


@WIDTHS
@pytest.mark.parametrize("wanted", [1, 5, 16, 21])
def test_codes_are_routed_as_in_numpy(n_columns, wanted):
    centers, codes, lists = coded(n_columns)[1], coded(n_columns, 53)[1], empty_lists(53, wanted)
    choices = np.tile(np.arange(-1, 6, dtype=np.int32), (53, 1))
    probes = np.random.default_rng(0).permuted(choices, axis=1)[:, :2].copy()
    pairs.route(centers, STARTS, codes, probes, lists, wanted)
    assert_array_equal(lists[:, :wanted], literal_lists(probed(probes), codes, centers, wanted))


@WIDTHS
@pytest.mark.parametrize("n_axes", [1, 16, 17, 53])
def test_codes_are_projected_as_in_numpy(n_columns, n_axes):
    codes = coded(n_columns)[1]
    axes = pairs.encode(np.random.default_rng(0).standard_normal((n_axes, n_columns), "f4") / 99)
    (a, a_step, length), (b, b_step, _) = parts_of(codes), parts_of(axes)
    found = pairs.project(axes, codes)
    assert_array_equal(found[:, :-1], (a @ b.T).astype("f4") * (a_step[:, None] * b_step))
    left = length - np.square(found[:, :-1], dtype=float).sum(axis=1)
    assert_allclose(found[:, -1], np.sqrt(np.maximum(left, 0)), rtol=1e-6)


@WIDTHS
def test_codes_are_reordered_in_place(n_columns):
    codes, order = coded(n_columns, 13_000)[1], np.random.default_rng(0).permutation(13_000)
    expected = codes[order]
    pairs.reorder(codes, order.astype(np.int32), 3)
    assert_array_equal(codes, expected)


def test_lists_are_reversed_as_in_numpy():
    n, lists = 13_000, empty_lists(13_000, 16, 3)
    lists[:, :9] = np.random.default_rng(0).integers(2 * n, size=(n, 9))
    before = lists.copy()
    forward = pairs.listed(lists, 11, 3)
    assert_array_equal(forward, before[:, :11].astype(np.int32))
    assert_array_equal(lists, before & ~(np.arange(16) < 11).astype("u8"))
    reverse, starts = pairs.listing(forward, 3)
    entries = forward[:, :9].ravel()
    expected = 2 * np.repeat(np.arange(n), 9) + (entries & 1)
    assert_array_equal(reverse, expected[np.argsort(entries >> 1, kind="stable")])
    assert_array_equal(starts, np.searchsorted(np.sort(entries >> 1), np.arange(n + 1)))


def test_codes_descend_as_in_numpy():
    rng, codes, lists = np.random.default_rng(0), coded(18)[1], empty_lists(N, 136)
    rows = np.argsort(rng.random((N, N)) + np.eye(N))[:, :11]
    forward = (2 * rows + (rng.random((N, 11)) < 0.4)).astype(np.int32)
    forward[::3, 8:] = -2
    (reverse, starts), offers = pairs.listing(forward, 1), np.zeros((N, N), bool)
    for row in range(N):
        listing = reverse[starts[row] : starts[row + 1]][:9]
        is_new = {entry >> 1: entry & 1 for entry in [*listing, *forward[row]] if entry >= 0}
        for a, b in combinations(is_new, 2):
            offers[a, b] |= is_new[a] or is_new[b]
    pairs.descend(codes, lists, None, forward, reverse, starts, 9)
    expected = literal_lists(offers | offers.T, codes, codes, 136)
    assert_array_equal(lists, expected)
    # A pair that is offered again stays old, and is listed once.
    lists &= ~np.uint64(1)
    pairs.descend(codes, lists, None, forward, reverse, starts, 9)
    assert_array_equal(lists, expected & ~np.uint64(1))
    assert rows_in(lists).min() == -1


CODES, LISTS = coded(18)[1], empty_lists(N, 8)
PROBES, RUNS, ENTRIES = np.zeros((N, 1), "i4"), np.array([[0, 5, 9]]), np.zeros((N, 2), "i4")
REVERSE, EACH = np.zeros(N, "i4"), np.arange(N + 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pairs.encode(np.full((2, 3), np.nan, "f4")),
        lambda: pairs.encode(np.full((2, 3), -1e20, "f4")),
        lambda: pairs.encode(np.zeros((2, 0), "f4")),
        lambda: pairs.encode(np.zeros((1, pairs.MOST_COLUMNS + 1), "f4")),
        lambda: pairs.project(CODES[:0], CODES),
        lambda: pairs.project(coded(64)[1], CODES),
        lambda: pairs.reorder(CODES.copy(), np.zeros(N - 1, "i4"), 1),
        lambda: pairs.reorder(CODES.copy(), np.arange(1, N + 1, dtype="i4"), 1),
        lambda: pairs.take(CODES[:, ::2], np.zeros(N, "i4"), 1),
        lambda: pairs.decoded_sums(CODES, np.full(N, 3, "i4"), 3),
        lambda: pairs.decoded_sums(CODES, np.zeros(N - 1, "i4"), 3),
        lambda: pairs.join(CODES[:, :6].copy(), LISTS, None, RUNS),
        lambda: pairs.join(CODES, LISTS[1:], None, RUNS),
        lambda: pairs.join(CODES, LISTS[:, :7].copy(), None, RUNS),
        lambda: pairs.join(CODES, LISTS, np.zeros(N - 1, "u1"), RUNS),
        lambda: pairs.join(CODES, LISTS, None, np.array([[0, 5, N + 1]])),
        lambda: pairs.join(CODES, LISTS, None, np.array([[5, 4, 9]])),
        lambda: pairs.join(CODES, LISTS, None, np.array([[0, 5]])),
        lambda: pairs.visit(CODES, LISTS, None, STARTS + 1, 9, 0, PROBES),
        lambda: pairs.visit(CODES, LISTS, None, STARTS, 0, 0, PROBES),
        lambda: pairs.visit(CODES, LISTS, None, STARTS, 9, 1, PROBES),
        lambda: pairs.visit(CODES, LISTS, None, STARTS, 9, 0, PROBES + 6),
        lambda: pairs.visit(CODES, LISTS, None, STARTS, 9, 0, PROBES - 2),
        lambda: pairs.route(coded(64)[1], STARTS, CODES, PROBES, LISTS, 1),
        lambda: pairs.route(CODES, STARTS, CODES, PROBES, LISTS, 9),
        lambda: pairs.listed(LISTS, 9, 1),
        lambda: pairs.descend(CODES, LISTS, None, ENTRIES + 2 * N, REVERSE, EACH, 1),
        lambda: pairs.descend(CODES, LISTS, None, ENTRIES, REVERSE + 2 * N, EACH, 1),
        lambda: pairs.descend(CODES, LISTS, None, ENTRIES, REVERSE[1:], EACH, 1),
        lambda: pairs.descend(CODES, LISTS, None, ENTRIES, REVERSE, EACH[1:], 1),
        lambda: pairs.descend(CODES, LISTS, None, ENTRIES, REVERSE, EACH[::-1].copy(), 1),
    ],
)
def test_malformed_operands_are_refused(call):
    with pytest.raises(ValueError, match="Malformed input"):
        call()
