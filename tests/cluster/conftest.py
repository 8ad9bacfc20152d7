import dask
import pytest
from distributed import Client, LocalCluster

from tests.cli.conftest import command, refusal, succeed  # noqa: F401


@pytest.fixture(scope="package")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    settings = {
        # On a busy machine a killed worker restarts too late for the default, and is given up.
        "distributed.deploy.lost-worker-timeout": "10 minutes",
        # Dask watches itself a hundred times a second, even while it is idle.
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "500ms",
    }
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
