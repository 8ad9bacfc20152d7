#!/bin/bash
# Labels a folder of Parquet files on Dask workers, each a Slurm job that dask-jobqueue starts.
#   WORKERS=20 sbatch benchmarks/hpc/dask.sbatch fit events/ --label kind --id id --output labelled/
# Submitted again, it skips the parts that are finished. It also runs `graph` and `sweep`.
# WORKER_CORES, WORKER_MEMORY and WORKER_TIME size each worker. SCHEDULER_HOST is the address at
# which workers reach this node, if that is not its name. Dask runs code for whoever connects, so
# use it only on a network that you trust.
#SBATCH --job-name=labelgraph-dask
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00

exec python - "$@" <<'PYTHON'
import os
import socket
import subprocess
import sys
import time

from dask_jobqueue import SLURMCluster

setting = os.environ.get
host = setting("SCHEDULER_HOST")
with SLURMCluster(
    # One task at a time: the kernels spread it over the job's cores.
    cores=1,
    processes=1,
    job_cpu=int(setting("WORKER_CORES", 8)),
    memory=setting("WORKER_MEMORY", "8GB"),
    walltime=setting("WORKER_TIME", "04:00:00"),
    # Dask's supervisor would hold OpenMP to one thread.
    nanny=False,
    worker_extra_args=["--no-dashboard", *(["--host", host] if host == "127.0.0.1" else [])],
    scheduler_options={"host": host or socket.gethostname(), "dashboard_address": "127.0.0.1:0"},
) as cluster:
    command = ["labelgraph", *sys.argv[1:], "--scheduler", cluster.scheduler_address]
    program = subprocess.Popen(command)
    while program.poll() is None:
        # Asking again submits a new job for each worker that has died or run out of time.
        cluster.scale(jobs=int(setting("WORKERS", 8)))
        time.sleep(1)
sys.exit(program.returncode)
PYTHON
