"""The Dask search on a file larger than a worker's limit: python -m benchmarks.hpc.worker_memory"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from distributed import Client, LocalCluster

import labelgraph as lg
from benchmarks.runner import peak_gigabytes, publish
from labelgraph.cluster import kneighbors_graph

ROWS, FEATURES, LIMIT = 6000, 40_000, 600e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    options = parser.parse_args()
    X = np.random.default_rng(0).random((ROWS, FEATURES), np.float32)
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        TemporaryDirectory() as folder,
        LocalCluster(memory_limit=LIMIT, **local) as cluster,
        Client(cluster) as client,
    ):
        np.save(Path(folder, "X.npy"), X)
        found = kneighbors_graph(Path(folder, "X.npy"), client=client, search="exact")
        peaks = " and ".join(f"{1000 * peak:.0f}" for peak in client.run(peak_gigabytes).values())
    same = np.mean(found.indices.reshape(ROWS, -1) == lg.KNNGraph(search="exact").fit(X).neighbors_)
    text = (
        f"On a file of {X.nbytes / 1e6:.0f} MB, two workers limited to {LIMIT / 1e6:.0f} MB "
        f"each peak at {peaks} MB, and {same:.0%} of the neighbours are the local ones."
    )
    publish(text, "clusters.md", "worker-memory", options.write)


if __name__ == "__main__":
    main()
