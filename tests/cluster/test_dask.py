import os
import signal
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from labelgraph.cli.main import run
from labelgraph.cluster import kneighbors_graph, sweep
from tests.samples import blobs, wait_until

X, Y, TRUTH = blobs(1500, n_features=10)
GRID = {"method": ["Harmonic", "Poisson"], "graph": ["KNNGraph", "LOOHL"], "n_labels": [9, 30]}


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def surviving_a_kill(client, work):
    """The result of `work`, during which a worker that holds results is killed."""
    client.wait_for_workers(2)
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
    found = kneighbors_graph(rows, client=client, metric=metric, block_rows=499)
    local = lg.KNNGraph(metric=metric).fit(X)
    assert_array_equal(found.indices, local.neighbors_.ravel())
    graph = lg.Harmonic("precomputed_distances").fit(found, Y).graph_
    assert_allclose(graph.weights_.toarray(), local.weights_.toarray())


def test_the_search_survives_a_killed_worker(client, tmp_path):
    np.save(tmp_path / "X.npy", X)
    found = surviving_a_kill(
        client, lambda: kneighbors_graph(tmp_path / "X.npy", client=client, block_rows=90)
    )
    assert_array_equal(found.indices, lg.KNNGraph().fit(X).neighbors_.ravel())


@pytest.mark.slow
def test_a_sweep_survives_a_killed_worker(client, tmp_path):
    found = surviving_a_kill(
        client, lambda: sweep(X, TRUTH, GRID, tmp_path / "dask", client=client)
    )
    local = sweep(X, TRUTH, GRID, tmp_path / "local")
    assert set(found["status"]) == {"done"}
    assert found.drop(columns="seconds").equals(local.drop(columns="seconds"))


def test_the_command_line_takes_a_schedulers_address(client, tmp_path):
    np.save(tmp_path / "X.npy", X)
    paths = [str(tmp_path / "X.npy"), "--output", str(tmp_path / "g.npz")]
    assert run(["graph", *paths, "--scheduler", client.scheduler.address]) == 0
    assert_allclose(sp.load_npz(tmp_path / "g.npz").data, lg.KNNGraph().fit(X).weights_.data)
