import tracemalloc

import numpy as np
import pytest

import labelgraph as lg
from benchmarks.data import clusters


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
