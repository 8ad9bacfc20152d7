"""The share of a job that runs on one of two cores."""

from benchmarks.scaling.jobs import JOBS, serial_share

from . import QUICK

TRACKED = ["100"] if QUICK else [name for name, job in JOBS.items() if job[1] != "million"]


class Scaling:
    params, param_names, timeout = [TRACKED], ["job"], 600

    def track_serial_share(self, job: str) -> float:
        return serial_share(job, QUICK)[0]

    track_serial_share.unit = "share"
