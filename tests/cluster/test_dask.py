import os
import re
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

import labelgraph as lg
from benchmarks.data import clusters
from labelgraph.cli.main import run
from labelgraph.cluster import kneighbors_graph, label, sweep
from labelgraph.cluster.blocks import Blocks
from labelgraph.cluster.search import distances_and_recall
from tests.cluster import folders
from tests.cluster.folders import MIXED, NUMBERS, versions, write_folder
from tests.samples import blobs, wait_until

X, Y, TRUTH = blobs(1500, n_features=10)
MANY = clusters(6000, 24)[0]
GRID = {"method": ["Harmonic", "Poisson"], "graph": ["KNNGraph", "LOOHL"], "n_labels": [9, 30]}


def surviving_a_kill(client, work):
    """The result of `work`, during which a worker that holds results is killed."""
    client.wait_for_workers(2, timeout=300)
    address, pid = next(iter(client.run(os.getpid).items()))
    worker = client.cluster.scheduler.workers[address]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        wait_until(lambda: worker.has_what and worker.processing, pause=0.001)
        os.kill(pid, signal.SIGKILL)
        assert not running.done()
        return running.result()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("source", ["file", "array"])
def test_the_search_gives_the_local_neighbours(client, source, metric, tmp_path):
    np.save(tmp_path / "X.npy", X)
    rows = tmp_path / "X.npy" if source == "file" else dask.array.from_array(X, (170, 4))
    found = kneighbors_graph(rows, client=client, metric=metric, search="exact", block_rows=499)
    local = lg.KNNGraph(metric=metric).fit(X)
    assert_array_equal(found.indices, local.neighbors_.ravel())
    graph = lg.Harmonic("precomputed_distances").fit(found, Y).graph_
    assert_allclose(graph.weights_.toarray(), local.weights_.toarray())


@pytest.mark.parametrize(("source", "metric"), [("file", "euclidean"), ("array", "cosine")])
def test_the_approximate_search_reaches_and_reports_its_recall(client, source, metric, tmp_path):
    np.save(tmp_path / "X.npy", MANY)
    rows = tmp_path / "X.npy" if source == "file" else dask.array.from_array(MANY, (1700, 24))
    found, reported = distances_and_recall(rows, 10, client, metric, "auto", 500)
    unit = normalize(MANY.astype(float)) if metric == "cosine" else MANY
    distances, ids = cdist(unit[:1000], unit), found.indices.reshape(-1, 10)[:1000]
    assert_allclose(found.data.reshape(-1, 10)[:1000], np.take_along_axis(distances, ids, 1), 1e-5)
    true = np.argsort(distances, axis=1)[:, 1:11]
    recall = np.mean([len(np.intersect1d(*lists)) for lists in zip(ids, true, strict=True)]) / 10
    assert 0.95 < recall < 1
    assert reported == pytest.approx(recall, abs=0.015)


def test_cells_hold_few_blocks_each_and_few_rows_in_all(client, monkeypatch, tmp_path):
    np.save(tmp_path / "X.npy", MANY)
    sizes, piece = [], Blocks.piece

    def counting(table, ids):
        sizes.append(len(np.r_[ids]))
        return piece(table, ids)

    monkeypatch.setattr(Blocks, "piece", counting)
    kneighbors_graph(tmp_path / "X.npy", client=client, block_rows=250)
    assert max(sizes) <= 4 * 250
    # The pairs of 24 blocks would read each row 24 times.
    assert sum(sizes) < 12 * len(MANY)


@pytest.mark.parametrize("search", ["exact", "auto"])
def test_copies_of_a_row_get_the_local_graph(client, search, tmp_path):
    rows, y = np.vstack([X, np.tile(X[7] + 0.1, (50, 1))]), np.r_[Y, np.full(50, -1)]
    np.save(tmp_path / "X.npy", rows)
    found = kneighbors_graph(tmp_path / "X.npy", client=client, search=search, block_rows=400)
    model = lg.Harmonic("precomputed_distances").fit(found, y)
    assert model.reached_.all()
    assert all(np.all(np.diff(row) >= 0) for row in np.split(found.data, found.indptr[1:-1]))
    assert_array_equal(model.transduction_[-50:], TRUTH[7])
    if search == "exact":
        local = lg.KNNGraph().fit(rows).weights_
        assert_allclose(model.graph_.weights_.toarray(), local.toarray())


@pytest.mark.parametrize("search", ["exact", "auto"])
def test_a_value_that_is_no_number_is_found(client, search, tmp_path):
    np.save(tmp_path / "X.npy", np.where(np.arange(1500)[:, None] == 1000, np.nan, X))
    with pytest.raises(ValueError, match=r"starts at row 1000.*NaN"):
        kneighbors_graph(tmp_path / "X.npy", client=client, search=search, block_rows=500)


@pytest.mark.parametrize("search", ["exact", "auto"])
@pytest.mark.slow
def test_the_search_survives_a_killed_worker(client, search, tmp_path):
    np.save(tmp_path / "X.npy", X)
    work = partial(kneighbors_graph, tmp_path / "X.npy", client=client, block_rows=150)
    found = surviving_a_kill(client, partial(work, search=search))
    expected = lg.KNNGraph().fit(X).neighbors_ if search == "exact" else work(search=search).indices
    assert_array_equal(found.indices, expected.ravel())


@pytest.mark.slow
def test_a_task_that_kills_every_worker_is_put_down_to_memory():
    rows = dask.array.from_array(X, (500, 10)).map_blocks(lambda _: os._exit(1), meta=X[:0])
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(MemoryError, match="Give each worker more memory"),
    ):
        kneighbors_graph(rows, client=client)


def test_a_cluster_with_no_workers_says_so_and_goes_on_when_one_joins(monkeypatch, tmp_path):
    monkeypatch.setattr("labelgraph.cluster.clients._PATIENCE", 0.05)
    np.save(tmp_path / "X.npy", X)
    local = {"processes": False, "protocol": "inproc", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.warns(RuntimeWarning, match="has no workers") as caught,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(kneighbors_graph, tmp_path / "X.npy", client=client)
        try:
            wait_until(lambda: any("no workers" in str(one.message) for one in caught), 10)
        finally:
            cluster.scale(1)
        assert running.result().nnz == 10 * len(X)


@pytest.mark.slow
def test_a_sweep_survives_a_killed_worker(client, tmp_path):
    found = surviving_a_kill(
        client, lambda: sweep(X, TRUTH, GRID, tmp_path / "dask", client=client)
    )
    local = sweep(X, TRUTH, GRID, tmp_path / "local")
    assert set(found["status"]) == {"done"}
    assert found.drop(columns="seconds").equals(local.drop(columns="seconds"))


def test_a_sweep_gives_no_estimate_where_no_label_can_be_held_out(tmp_path):
    found = sweep(X, TRUTH, {"method": "Harmonic", "labels_per_class": [1, 3]}, tmp_path)
    assert found["accuracy"].notna().all()
    assert found["estimated_accuracy"].isna().tolist() == [True, False]


def test_the_command_line_takes_a_schedulers_address(client, tmp_path):
    np.save(tmp_path / "X.npy", X)
    paths = [str(tmp_path / "X.npy"), "--output", str(tmp_path / "g.npz")]
    assert run(["graph", *paths, "--scheduler", client.scheduler.address]) == 0
    assert_allclose(sp.load_npz(tmp_path / "g.npz").data, lg.KNNGraph().fit(X).weights_.data)


def test_the_command_line_searches_approximately_by_default(client, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("labelgraph.cluster.blocks._BLOCK_ROWS", 500)
    np.save(tmp_path / "X.npy", MANY)
    line = ["graph", str(tmp_path / "X.npy"), "--output", str(tmp_path / "g.npz")]
    line += ["--scheduler", client.scheduler.address]
    assert run([*line, "--set", "search=exact"]) == 0
    assert "found 100.0% of" in capsys.readouterr().out
    assert run(line) == 0
    assert 95 < float(capsys.readouterr().out.partition("found ")[2].partition("%")[0]) < 100
    assert run([*line, "--set", "search=nndescent"]) == 2
    assert "'exact', 'auto'" in capsys.readouterr().err


@pytest.mark.slow
def test_labelling_survives_a_killed_worker(client, tmp_path):
    write_folder(MIXED, tmp_path / "in", 40)
    work = partial(label, lg.Harmonic(), tmp_path / "in", "kind", id="key", max_rows=400)
    client.wait_for_workers(2, timeout=300)
    pid = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, tmp_path / "dask", client=client)
        wait_until(lambda: running.done() or any(tmp_path.glob("dask/part-*")), pause=0.001)
        os.kill(pid, signal.SIGKILL)
        assert not (tmp_path / "dask/_SUCCESS").exists()
        running.result()
    work(tmp_path / "local")
    assert_frame_equal(pd.read_parquet(tmp_path / "dask"), pd.read_parquet(tmp_path / "local"))
    assert {*os.listdir(tmp_path / "dask")} == {*os.listdir(tmp_path / "local")}


def test_a_dask_frame_is_labelled_and_known_again_by_its_content(client, tmp_path):
    def labelled(table):
        frame = dask.dataframe.from_pandas(table, npartitions=5)
        label(lg.Harmonic(), frame, "kind", tmp_path, max_rows=400, client=client)
        return versions(tmp_path)

    table = MIXED.drop(columns="key").set_axis(3 * MIXED.index)
    first = labelled(table)
    out = pd.read_parquet(tmp_path)
    assert_array_equal(out["index"], table.index)
    assert_array_equal(out["prediction"], folders.TRUTH)
    assert {*os.listdir(tmp_path)} == {
        *first,
        *(f".{name}.labelgraph" for name in first),
        "_SUCCESS",
        ".lock",
    }
    assert labelled(table.copy()) == first
    assert not labelled(table.assign(a=-table["a"])).items() & first.items()


def test_the_command_line_labels_a_folder_and_passes_on_a_workers_warning(client, tmp_path, capsys):
    far = NUMBERS[:300].assign(kind=None, a=NUMBERS["a"] + 1000)
    write_folder(pd.concat([NUMBERS, far]), tmp_path / "in", 5)
    line = ["fit", str(tmp_path / "in"), "--output", str(tmp_path / "out"), "--label", "kind"]
    line += ["--method", "Harmonic", "--max-rows", "500", "--scheduler", client.scheduler.address]
    with warnings.catch_warnings(action="always", category=lg.UnreachedWarning):
        assert run(line) == 0
    assert re.search("In 04.parquet: .* new rows are reached by no label", capsys.readouterr().err)
    out = pd.read_parquet(tmp_path / "out")
    assert (out["prediction"][:1200] == folders.TRUTH).mean() > 0.98
    assert not out["reached"][1200:].any()
