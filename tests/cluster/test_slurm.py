"""The shipped batch scripts, on a real one-node Slurm that lives in a temporary folder."""

import getpass
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import labelgraph as lg
from tests.cluster.folders import MIXED, TRUTH, write_folder
from tests.samples import blobs, wait_until

pytestmark = pytest.mark.slurm
SCRIPTS = Path(__file__).parents[2] / "benchmarks" / "hpc"
X, Y, _ = blobs(2000, 3, 30, n_features=20)
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={state}/munge.socket,cred_expire=5
StateSaveLocation={state}
SlurmdSpoolDir={state}/spool
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=all Nodes=node Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def slurm():
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        state = Path(folder)
        (state / "key").write_bytes(os.urandom(128))
        (state / "key").chmod(0o600)
        settings = {"state": state, "user": getpass.getuser(), "ports": (free_port(), free_port())}
        (state / "slurm.conf").write_text(CONFIGURATION.format(**settings))
        patch.setenv("SLURM_CONF", str(state / "slurm.conf"))
        patch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin")
        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        munge = [
            "munged",
            "--foreground",
            "--force",
            *(f"--{k}={state / v}" for k, v in files.items()),
        ]
        daemons = [subprocess.Popen(munge)]
        try:
            wait_until((state / "munge.socket").exists)
            daemons.append(subprocess.Popen(["slurmctld", "-D"]))
            daemons.append(subprocess.Popen(["slurmd", "-D", "-N", "node"]))
            wait_until(lambda: output("sinfo", "--noheader", "--format=%T") == "idle", 60)
            yield
            output("scancel", "--partition=all")
            wait_until(queue_is_empty, 60)
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


@pytest.fixture
def submit(slurm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.save("y.npy", Y)

    def call(script, line, *options):
        small = ["--parsable", "--cpus-per-task=1", *options]
        return subprocess.check_output(
            ["sbatch", *small, SCRIPTS / script, *line.split()], text=True
        ).strip()

    return call


def queue_is_empty():
    return not output("squeue", "--noheader")


def test_a_fit_takes_the_signal_requeues_itself_and_finishes(submit):
    job = submit("fit.sbatch", "X.npy --labels y.npy --output out.csv")
    wait_until(lambda: len(list(Path(f"checkpoint-{job}").glob("*.lgz"))) > 5, pause=0.02)
    output("scancel", "--batch", "--signal=USR1", job)
    wait_until(queue_is_empty)
    record, log = output("scontrol", "show", "job", job), Path(f"slurm-{job}.out").read_text()
    assert "JobState=COMPLETED" in record, log
    assert "Restarts=1" in record
    assert "stopped by a signal" in log
    assert "resumed" in log
    confidence = pd.read_csv("out.csv", float_precision="round_trip")["confidence"]
    assert (
        confidence.tolist() == lg.GraphClassifier().fit(X, Y).label_distributions_.max(1).tolist()
    )


def test_a_job_array_runs_a_sweep_and_gathers_it(submit):
    Path("grid.toml").write_text(
        'n_draws = 2\n[[grid]]\nmethod = ["PGP", "Poisson"]\nn_labels = 9\n'
    )
    submit("sweep.sbatch", "results.csv grid.toml X.npy --labels y.npy", "--array=0-2")
    wait_until(queue_is_empty)
    assert pd.read_csv("results.csv")["status"].tolist() == ["done"] * 4


def test_dask_jobqueue_labels_a_folder_and_builds_a_graph(submit, monkeypatch):
    settings = {
        "WORKERS": "2",
        "WORKER_CORES": "1",
        "WORKER_MEMORY": "2GB",
        "SCHEDULER_HOST": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    write_folder(MIXED)
    line = "fit in --label kind --id key --output out --max-rows 400 --method Harmonic"
    job = submit("dask.sbatch", line)
    wait_until(queue_is_empty)
    assert Path("out/_SUCCESS").exists(), Path(f"slurm-{job}.out").read_text()
    assert pd.read_parquet("out")["prediction"].tolist() == TRUTH.tolist()
    job = submit("dask.sbatch", "graph X.npy --output graph.npz")
    wait_until(queue_is_empty)
    assert Path("graph.npz").exists(), Path(f"slurm-{job}.out").read_text()
    assert_allclose(sp.load_npz("graph.npz").data, lg.KNNGraph().fit(X).weights_.data)
