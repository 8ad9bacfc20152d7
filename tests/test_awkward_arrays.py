"""Input on which other tools give NaN, or the first class, without a word."""

import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from labelgraph.inference.fit import fit_of
from tests.samples import (
    BUILDERS,
    CLASSIFIERS,
    LEARNERS,
    ON_GRAPHS,
    blobs,
    each,
    line,
    quick,
    weights,
)

X, Y, TRUTH = blobs(120, spread=4)


def assert_distributions(values):
    assert np.isfinite(values).all()
    assert values.min() >= 0
    assert_allclose(values.sum(axis=1), 1)


@each(CLASSIFIERS)
def test_a_blob_with_no_label_is_not_reached(kind):
    y = np.where(TRUTH == 2, -1, Y)
    y[np.flatnonzero(y == 0)[0]] = -1
    far = X + 1000 * (TRUTH == 2)[:, None]
    with pytest.warns(lg.UnreachedWarning, match="40 of 120") as caught:
        model = kind().fit(far, y)
    assert len(caught) == 1
    assert_array_equal(model.reached_, TRUTH != 2)
    with pytest.warns(lg.UnreachedWarning, match="40 of 40 new rows"):
        new = model.predict_proba(far[TRUTH == 2] + 0.1)
    if kind is lg.GraphClassifier:
        assert model.far_from_labels_[TRUTH == 2].all()
    else:
        assert_allclose(model.label_distributions_[TRUTH == 2], np.tile([3 / 7, 4 / 7], (40, 1)))
        assert_allclose(new[:, 0], 3 / 7)


@each(CLASSIFIERS)
@pytest.mark.parametrize("distance", [4e3, 1e30])
def test_a_new_row_far_from_all_data(kind, distance):
    model, new = kind().fit(X, Y), distance * np.eye(4)[:3]
    assert_distributions(model.predict_proba(new))
    assert distance > 1e4 or model.predict(new).tolist() == [0, 1, 2]


@pytest.mark.parametrize("n", [200, 1000])
@pytest.mark.parametrize(
    "model",
    [
        *(kind(lg.KNNGraph(2)) for kind in (lg.Harmonic, lg.Spreading, lg.PGP, lg.Poisson)),
        lg.MeasurePropagation(lg.KNNGraph(2)),
        lg.Spreading(lg.KNNGraph(2), importance="minmax", importance_threshold=None),
        lg.PGP(lg.KNNGraph(2), importance="kld", importance_threshold=None),
        lg.Matern(lg.KNNGraph(2)),
    ],
    ids=repr,
)
def test_labels_arrive_along_a_line(model, n):
    model.fit(np.arange(n, dtype=float)[:, None], line(n)[1])
    assert_array_equal(model.transduction_, np.arange(n) >= n // 2)
    assert model.reached_.all()


@pytest.mark.parametrize("n", [100, 1000, pytest.param(150_000, marks=pytest.mark.slow)])
def test_the_automatic_choice_parts_a_line_in_the_middle(n):
    for graph, rows in ((None, np.arange(n, dtype=float)[:, None]), ("precomputed", line(n)[0])):
        found = lg.GraphClassifier(graph).fit(rows, line(n)[1]).transduction_
        assert np.mean(found == (np.arange(n) >= n // 2)) > 0.98


@each([lg.Spreading, lg.PGP, lg.MeasurePropagation])
def test_labels_arrive_after_their_scores_have_underflowed(kind):
    assert_array_equal(kind("precomputed").fit(*line(5000)).transduction_, np.arange(5000) >= 2500)


@each(CLASSIFIERS)
def test_the_units_and_the_origin_of_the_features_do_not_matter(kind):
    pixels = np.clip(30 * X + 100, 0, 255).round()
    expected = kind().fit(pixels, Y).transduction_
    for changed in (pixels * 1e6, pixels + 1e6, pixels * 1e-30, pixels.astype("f4") + 1e6):
        assert_array_equal(kind().fit(changed, Y).transduction_, expected)


@each(CLASSIFIERS)
def test_a_cluster_whose_one_label_is_an_outlier(kind):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 1, (80, 2)), rng.normal(60, 1, (80, 2)), [[70, 70]]])
    y = np.full(161, -1)
    y[0], y[-1] = 0, 1
    assert_array_equal(kind().fit(rows, y).transduction_, np.arange(161) >= 80)


@each(CLASSIFIERS)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_copies_of_a_row_are_not_cut_off(kind, container):
    row = np.flatnonzero((Y < 0) & (TRUTH == 1))[0]
    rows = np.vstack([X, np.tile(X[row] + [0, 5, 0, 0], (50, 1))])
    model = kind().fit(container(np.column_stack([rows, np.full(170, 3)])), np.append(Y, [-1] * 50))
    assert model.reached_.all()
    assert_array_equal(model.transduction_[120:], 1)


@each(CLASSIFIERS + BUILDERS)
@pytest.mark.parametrize("value", [0, 7.3])
def test_all_rows_equal(kind, value):
    model = kind().fit(np.full((120, 3), value), Y)
    if kind in BUILDERS:
        assert_array_equal(model.weights_.data, 1)
    else:
        assert_distributions(model.label_distributions_)
        # A whole batch of other rows would be refused as unlike these.
        assert_distributions(model.predict_proba(X[:19, :3]))
        assert_array_equal(model.transduction_[Y >= 0], Y[Y >= 0])


@each(CLASSIFIERS)
def test_equal_rows_with_different_labels(kind):
    row = np.flatnonzero(Y == 0)[0]
    model = kind().fit(np.vstack([X, X[row]]), np.append(Y, 1))
    assert model.transduction_[[row, 120]].tolist() == [0, 1]
    if kind is lg.GraphClassifier:
        assert model.suspect_labels()["row"][0] == 120
    else:
        assert model.leave_one_out().predictions[-1] == 0


NAMES = np.array(["ant", "bee", "cow"], dtype=object)


def named(blank, names=NAMES):
    return [blank if code < 0 else names[code] for code in Y]


@each([*CLASSIFIERS, lg.RobustHL])
@pytest.mark.parametrize(
    ("y", "classes"),
    [
        *((named(blank), NAMES) for blank in (None, np.nan, pd.NA, "", " ", -1, "-1")),
        (np.array(named("")), NAMES),
        (pd.Series(named(None), dtype="string", index=range(120, 0, -1)), NAMES),
        (pd.Categorical(named(None), ["cow", "unused", "bee", "ant"]), NAMES),
        (pd.array(named(None, [1, 4, 7]), "Int64"), np.array([1, 4, 7])),
        (np.array(named(np.nan, [1, 4, 7])), np.array([1.0, 4, 7])),
        (named(None, [2**60, 2**60 + 1, 2**60 + 2]), 2**60 + np.arange(3)),
        (np.ma.masked_less(Y, 0).astype("u1"), np.arange(3)),
    ],
    ids=lambda _: "",
)
def test_labels_of_every_kind(kind, y, classes):
    model, plain = quick(kind).fit(X[:, :3], y), plain_fit(kind)
    if kind is lg.RobustHL:
        assert_array_equal(model.bandwidths_, plain.bandwidths_)
    else:
        assert model.transduction_.tolist() == classes[plain.transduction_].tolist()
        assert model.score(X[:, :3], y) == plain.score(X[:, :3], Y)


@cache
def plain_fit(kind):
    return quick(kind).fit(X[:, :3], Y)


@each(CLASSIFIERS)
def test_booleans_and_signs(kind):
    rows, y, truth = blobs(80, 2, spread=6)
    flags = kind().fit(rows, [None if code < 0 else bool(code) for code in y]).transduction_
    assert flags.dtype == bool
    assert np.mean(flags == truth) > 0.95
    with pytest.raises(ValueError, match="unlabeled="):
        kind().fit(rows, 2 * truth - 1)
    signs = kind(unlabeled=0).fit(rows, np.where(y < 0, 0, 2 * y - 1)).transduction_
    assert_array_equal(signs, 2 * flags - 1)


def with_cell(value, container=np.asarray):
    rows = X.copy()
    rows[17, 2] = value
    return container(rows)


@each(CLASSIFIERS + LEARNERS)
@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (X, np.full(120, -1), "no label"),
        (X, np.minimum(Y, 0), "one class"),
        (X, Y[:-1], "120 rows, y has 119"),
        (X, X[:, 0], "continuous"),
        (X, np.arange(120), "120 classes in 120 rows is above the limit"),
        (X, named(None, [1, "b", 3]), "mixes text and numbers"),
        (X, np.array(named(np.nan)), "unlabeled='nan'"),
        (with_cell(np.nan), Y, "NaN at row 17, column 2"),
        (with_cell(-np.inf, sp.csc_array), Y, "infinity at row 17, column 2"),
        (with_cell(np.nan, np.ma.masked_invalid), Y, "NaN at row 17, column 2"),
        (with_cell(1e200), Y, "row 17, column 2, above the limit"),
        (X * 1e-200, Y, "below the limit"),
        (pd.DataFrame(with_cell(np.inf), columns=[*"abcd"]), Y, r"column 2 \('c'\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(kind, rows, y, cause):
    if kind is lg.GraphClassifier and "NaN" in cause:
        # It takes gaps.
        assert np.mean(kind(effort="low").fit(rows, y).transduction_ == TRUTH) > 0.9
        return
    with pytest.raises(ValueError, match=cause):
        kind().fit(rows, y)


@each(CLASSIFIERS + LEARNERS)
@pytest.mark.parametrize("case", ["one label", "all labelled", "five rows", "two rows"])
def test_the_smallest_problems(kind, case):
    rows, y = {
        "one label": (X, np.where((Y == 2) & (np.cumsum(Y == 2) > 1), -1, Y)),
        "all labelled": (X, TRUTH),
        "five rows": (X[:5], np.array([0, -1, 1, -1, -1])),
        "two rows": (X[:2], np.array([0, 1])),
    }[case]
    with warnings.catch_warnings(action="ignore", category=lg.UnreachedWarning):
        model = (lg.Harmonic(kind()) if kind in LEARNERS else kind()).fit(rows, y)
        assert_distributions(model.predict_proba(rows + 0.01))
    assert_distributions(model.label_distributions_)
    assert_distributions(fit_of(model).held_out)
    assert_array_equal(model.transduction_[y >= 0], y[y >= 0])


@each(ON_GRAPHS)
@pytest.mark.parametrize("graph", ["precomputed", "precomputed_distances"])
def test_a_bad_precomputed_graph(kind, graph):
    W = weights(X)
    for matrix, cause in ((W[:, :-1], "square"), (-W, "Negative"), (W * np.nan, "NaN at row 0")):
        with pytest.raises(ValueError, match=cause):
            kind(graph).fit(matrix, Y)


@each(ON_GRAPHS)
def test_an_untidy_precomputed_graph(kind):
    W = weights(X)
    half = sp.coo_array(sp.triu(W) + sp.tril(W) / 3 + 5 * sp.eye_array(120))
    # Every entry twice at half its weight, in falling order, and one more row with no edge.
    order = np.repeat(np.lexsort((-half.col, half.row)), 2)
    indptr = np.searchsorted(half.row[order], np.arange(122))
    untidy = sp.csr_array((half.data[order] / 2, half.col[order].astype("i8"), indptr), (121, 121))
    before = [part.copy() for part in (untidy.data, untidy.indices, untidy.indptr)]
    with pytest.warns(lg.UnreachedWarning, match="1 of 121"):
        model = kind("precomputed").fit(untidy, np.append(Y, -1))
    assert (model.graph_.weights_[:120, :120] != W).nnz == 0
    assert np.mean(model.transduction_[:120] == kind("precomputed").fit(W, Y).transduction_) > 0.98
    for part, old in zip((untidy.data, untidy.indices, untidy.indptr), before, strict=True):
        assert_array_equal(part, old)


@each(ON_GRAPHS)
def test_a_graph_with_no_edge(kind):
    with pytest.warns(lg.UnreachedWarning, match="108 of 120"):
        model = kind("precomputed").fit(sp.csr_array((120, 120)), Y)
    assert_distributions(model.label_distributions_)


@pytest.mark.parametrize(
    "model",
    [
        lg.Harmonic(lg.KNNGraph(metric="cosine")),
        lg.PGP(lg.RobustHL(metric="cosine", n_rounds=2)),
        lg.AnchorGraph(metric="cosine"),
        lg.GraphClassifier(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
def test_word_counts_with_empty_rows(model):
    rng = np.random.default_rng(0)
    rates = 0.002 + 0.25 * (np.arange(3000) // 40 == TRUTH[:, None])
    filled = (np.arange(120) % 8 > 0) | (Y >= 0)
    counts = sp.csr_array(rng.poisson(rates) * filled[:, None])
    model.fit(counts, Y)
    assert np.mean((model.transduction_ == TRUTH)[filled]) > 0.9
    assert_distributions(model.predict_proba(counts))


@each([*CLASSIFIERS, lg.RobustHL])
def test_every_container_gives_the_same(kind, tmp_path):
    whole = np.round(20 * X + 100)
    np.save(tmp_path / "X.npy", whole.astype("f4"))
    forms = [
        *(whole.astype(dtype) for dtype in ("f4", "f2", "u1", "i8", ">f8", object)),
        np.asfortranarray(whole),
        np.repeat(np.repeat(whole, 2, 0), 2, 1)[::2, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(whole).astype({0: "Int64", 1: "f4"}),
        whole.tolist(),
        sp.coo_matrix(whole),
    ]
    name = "neighbors_" if kind is lg.RobustHL else "transduction_"
    expected = getattr(kind().fit(whole, Y), name)
    for rows in forms:
        assert_array_equal(getattr(kind().fit(rows, Y), name), expected)


def test_a_class_with_no_label_is_flagged_as_far():
    rows, y, truth = blobs(900, 3, 12, spread=4.5)
    model = lg.GraphClassifier().fit(rows, np.where(truth == 2, -1, y))
    assert model.reached_.all()
    assert model.far_from_labels_[truth == 2].mean() > 0.85
    assert model.far_from_labels_[truth != 2].mean() < 0.03
    assert np.median(model.label_distributions_[truth == 2].max(axis=1)) < 0.8


REFUSALS = """
import resource, numpy as np, pytest, labelgraph as lg
X = np.random.default_rng(0).random((200_000, 4))
y = np.where(np.arange(200_000) < 20_000, np.arange(200_000) % 2, -1)
cases = [
    (lg.Harmonic(lg.KNNGraph(None)), X, y),
    (lg.RobustHL(n_neighbors=None), X, y),
    (lg.KNNGraph(150_000), X, y),
    (lg.GraphClassifier(), X, np.arange(200_000)),
    (lg.Harmonic(), X, np.arange(200_000).astype(str)),
    (lg.Matern(), X, y),
    (lg.AnchorGraph(100_000), X, y),
    (lg.KNNGraph(), np.broadcast_to(1.0, (2_000_000_000, 2)), None),
]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))
for model, rows, labels in cases:
    with pytest.raises(ValueError, match="above the limit of"):
        model.fit(rows, labels)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space through /proc")
@pytest.mark.slow
def test_input_past_a_limit_is_refused_before_any_large_allocation():
    done = subprocess.run([sys.executable, "-c", REFUSALS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
