"""The search of all rows at once, and the check of recall that every index's new rows get."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import labelgraph as lg
from benchmarks.data import clusters
from labelgraph._core.threads import using_threads
from labelgraph._estimator import result_of
from labelgraph.graph.search import auto, joint
from labelgraph.graph.search.auto import query_neighbors, search_rows
from labelgraph.graph.search.cells import CellIndex
from labelgraph.graph.search.code_index import CodeIndex
from labelgraph.graph.search.pairing import Cells
from labelgraph.graph.search.scanner import Index, rank
from labelgraph.graph.space import Space
from labelgraph.storage import checkpoint

# These rows have so many dimensions that the search both visits cells and descends.
HARD = clusters(20_000, 64, 24)[0]


def recall_of(found, rows, X, itself):
    """The share of true neighbours among those found for some rows. With `itself`, rows of X."""
    distances = cdist(rows, X)
    kth = np.sort(distances, axis=1)[:, found.shape[1] - 1 + itself, None]
    return np.mean(np.take_along_axis(distances, found, 1) <= kth * (1 + 1e-9))


def index_of(graph):
    return result_of(graph).graph.placement.index


def awkward(kind):
    rng, X = np.random.default_rng(0), clusters(9000, 20, 8)[0].astype(float)
    if kind == "long tails":
        X *= np.exp(2 * rng.standard_normal((len(X), 1)))
    elif kind == "outliers":
        X[::1000] *= 1e30
    elif kind == "far from zero":
        X = 1e-3 * X + 1e6
    elif kind == "half are copies":
        X[::2] = X[0]
    elif kind == "every row thrice":
        X = np.tile(X[:3000], (3, 1))
    elif kind == "ties":
        X = (X > 0).astype(np.uint8)
    return X


@pytest.mark.parametrize(
    "kind",
    ["long tails", "outliers", "far from zero", "half are copies", "every row thrice", "ties"],
)
def test_awkward_rows_get_their_neighbours(kind):
    X = awkward(kind)
    graph = lg.KNNGraph(search="cells").fit(X)
    found, rows = graph.neighbors_, np.arange(0, len(X), 23)
    assert (recall := recall_of(found[rows], X[rows], X, True)) > 0.96
    assert graph.recall_ == pytest.approx(recall, abs=0.015)
    assert_allclose(graph.distances_[rows], np.take_along_axis(cdist(X[rows], X), found[rows], 1))
    with_self = np.sort(np.column_stack([np.arange(len(X)), found]), axis=1)
    assert np.diff(with_self, axis=1).min() > 0


@pytest.mark.parametrize("k", [1, 30, 100])
def test_any_number_of_neighbours(k):
    X = HARD[:5000]
    graph = lg.KNNGraph(k, search="cells").fit(X)
    assert isinstance(index_of(graph), CodeIndex)
    assert recall_of(graph.neighbors_[:400], X[:400], X, True) > 0.96


def test_sparse_rows_get_the_neighbours_of_dense_ones():
    X = np.maximum(HARD[:5000], 0)
    dense, sparse = (lg.KNNGraph(search="cells").fit(rows) for rows in (X, sp.csr_array(X)))
    assert_array_equal(sparse.neighbors_, dense.neighbors_)


def test_tight_clusters_far_apart_are_searched_without_codes():
    X, y = clusters(9000, 24)
    X[y % 2 == 0] += 30
    graph = lg.KNNGraph(search="cells").fit(X)
    assert isinstance(index_of(graph), CellIndex)
    assert recall_of(graph.neighbors_[:400], X[:400], X, True) > 0.96


def test_the_threads_change_no_bit():
    one, *others = (lg.KNNGraph(n_jobs=n_jobs).fit(HARD).neighbors_ for n_jobs in (1, 2, 5))
    assert_array_equal(others, [one, one])


@pytest.mark.slow
def test_rows_of_full_rank_get_their_neighbours_at_any_thread_count():
    X = clusters(60_000, 96, 96)[0]
    one, other = (lg.KNNGraph(n_jobs=n_jobs).fit(X) for n_jobs in (1, 3))
    assert_array_equal(other.neighbors_, one.neighbors_)
    assert 0.935 < recall_of(one.neighbors_[:400], X[:400], X, True) < 0.999


def test_a_row_costs_under_500_bytes():
    space = Space.of(clusters(40_000, 96, 24)[0])
    peaks = []
    for n in (20_000, 40_000):
        tracemalloc.start()
        with using_threads(1):
            search_rows(space.subset(space.ids()[:n]), 10, "cells", 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 0 < (peaks[1] - peaks[0]) / 20_000 < 500


@pytest.mark.parametrize("stopping", ["pair_across", "descend", "ranking"])
def test_a_search_that_is_stopped_resumes_from_its_last_step(stopping, monkeypatch, tmp_path):
    monkeypatch.setattr(joint, "_WORK_PER_STEP", 3e9)
    monkeypatch.setattr(checkpoint, "_DRAFT_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_DRAFT_SHARE", np.inf)
    steps, stop_at = [], []

    def watch(owner, attribute, name):
        original = getattr(owner, attribute)

        def watched(*arguments, **options):
            if len(steps) in stop_at:
                raise KeyboardInterrupt(stop_at.pop())
            steps.append(name)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, attribute, watched)

    for name in ("pair_within", "pair_across", "descend"):
        watch(Cells, name, name)
    watch(joint, "run_parts", "ranking")
    expected, all_steps = lg.KNNGraph().fit(HARD).neighbors_, steps.copy()
    assert all_steps.count("pair_across") > 1
    stop_at.append(len(steps) - 1 - steps[::-1].index(stopping))
    steps.clear()
    with pytest.raises(KeyboardInterrupt):
        lg.KNNGraph().fit(HARD, checkpoint=tmp_path)
    assert len(list(tmp_path.glob("draft-*"))) == 1
    assert_array_equal(lg.KNNGraph().fit(HARD, checkpoint=tmp_path).neighbors_, expected)
    assert steps == all_steps
    assert not list(tmp_path.glob("draft-*"))


def test_a_saved_model_places_new_rows_alike_in_any_batches(tmp_path):
    X, y = clusters(12_400, 48, 12)
    model = lg.Harmonic(lg.KNNGraph(search="cells")).fit(X[400:], y[400:])
    lg.save(model, tmp_path / "model")
    loaded = lg.load(tmp_path / "model")
    batches = [loaded.predict_proba(rows) for rows in np.split(X[:400], [1, 20, 200])]
    assert_array_equal(np.vstack(batches), model.predict_proba(X[:400]))


def test_new_rows_widen_an_index_that_is_too_narrow_for_them(monkeypatch):
    monkeypatch.setattr(auto, "_AFFORDABLE_WORK", 0)
    X, new = HARD[300:9000], Space.of(HARD[:300])
    space = Space.of(X)
    narrow = replace(search_rows(space, 10, "cells", 0).index, n_probes=1)
    assert recall_of(narrow.query(space, new, new.ids(), 10)[0], HARD[:300], X, False) < 0.7
    assert recall_of(query_neighbors(narrow, space, new, 10)[0], HARD[:300], X, False) > 0.87


class _Blind(Index):
    def query(self, space, queries, ids, k):
        return rank(space, queries, ids, np.tile(space.ids()[:k], (len(ids), 1)), k)


def test_new_rows_that_an_index_fails_get_exact_search_or_a_warning(monkeypatch):
    X, new = HARD[100:1000], HARD[:100]
    found = query_neighbors(_Blind(), Space.of(X), Space.of(new), 10)[0]
    assert recall_of(found, new, X, False) == 1
    monkeypatch.setattr(auto, "_AFFORDABLE_WORK", 0)
    with pytest.warns(lg.LowRecallWarning, match=r"only \d% .* new rows"):
        query_neighbors(_Blind(), Space.of(X), Space.of(new), 10)
