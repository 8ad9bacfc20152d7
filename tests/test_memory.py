import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg
from benchmarks.data import clusters
from labelgraph.graph import row_graph
from labelgraph.linalg import krylov


@pytest.mark.parametrize("search", ["exact", "cells"])
def test_a_memory_map_is_not_copied(tmp_path, search):
    X = clusters(6000, 3000)[0]
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    lg.KNNGraph(search=search, n_jobs=1).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_a_fit_and_its_folds_hold_nothing_of_rows_by_labels():
    X, y = clusters(30_000, 3, 3)
    W, labels = lg.KNNGraph().fit(X).weights_, np.where(np.arange(30_000) < 3000, y, -1)
    tracemalloc.start()
    lg.Harmonic("precomputed", n_jobs=1).fit(W, labels).leave_one_out()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 3000 / 4


def test_a_huge_graph_keeps_less_and_gives_the_same(monkeypatch):
    X, y = clusters(20_000, 3, 3)
    labels = np.where(np.arange(20_000) < 200, y, -1)

    def fit():
        tracemalloc.start()
        model = lg.Harmonic(n_jobs=1).fit(X, labels)
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return model, kept / len(X)

    usual, usually_kept = fit()
    monkeypatch.setattr(row_graph, "_ROWS_FOR_KEPT_DISTANCES", 0)
    monkeypatch.setattr(krylov, "_HUGE_ROWS", 0)
    huge, kept = fit()
    assert kept < 600 < usually_kept
    assert huge.residual_ <= 1e-8
    assert_allclose(huge.scores_, usual.scores_, atol=1e-6)
    assert_allclose(huge.leave_one_out().scores, usual.leave_one_out().scores, atol=1e-5)
    assert huge.nonsmoothness_ == pytest.approx(usual.nonsmoothness_)
    assert_allclose(huge.graph_.distances_, usual.graph_.distances_)
    assert abs(huge.graph_.weights_ - usual.graph_.weights_).max() < 1e-12


@pytest.mark.parametrize("n_classes", [10, 20])
def test_narrow_panels_give_the_scores_of_wide_ones(monkeypatch, n_classes):
    X = clusters(3000, 3, 3)[0]
    labels = np.where(np.arange(3000) < 100, np.arange(3000) % n_classes, -1)
    wide = lg.Harmonic().fit(X, labels).scores_
    monkeypatch.setattr(krylov, "_HUGE_ROWS", 0)
    assert_allclose(lg.Harmonic().fit(X, labels).scores_, wide, atol=1e-6)
