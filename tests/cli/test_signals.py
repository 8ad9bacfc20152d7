import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.samples import blobs, wait_until

FIT = [sys.executable, "-m", "labelgraph", "fit", "X.npy", "--labels", "y.npy", "--threads", "1"]


def stages(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("[!.]*.lgz")}


@pytest.mark.parametrize(
    ("numbers", "statuses"),
    [
        ((signal.SIGTERM, signal.SIGUSR1, signal.SIGINT), (75, 75, 130)),
        ((signal.SIGKILL,) * 4, (-9,) * 4),
    ],
    ids=["stopped", "killed"],
)
@pytest.mark.slow
def test_a_stopped_fit_resumes_to_the_same_predictions(numbers, statuses, tmp_path):
    X, y, _ = blobs(900, 3, 15, n_features=12)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    subprocess.run([*FIT, "--output", "whole.csv"], cwd=tmp_path, check=True)
    line, work = [*FIT, "--output", "parts.csv", "--checkpoint", "work"], tmp_path / "work"
    rng, finished = np.random.default_rng(0), {}

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it

    for number, status in zip(numbers, statuses, strict=True):
        program = subprocess.Popen(line, cwd=tmp_path, preexec_fn=interruptible)
        goal = len(finished) + rng.integers(2, 6)  # four stops fall within the fit's 25 stages
        wait_until(lambda goal=goal: len(stages(work)) >= goal, pause=0.002)
        time.sleep(rng.uniform(0, 0.01))
        program.send_signal(number)
        assert program.wait(60) == status
        finished = stages(work) | finished
    subprocess.run(line, cwd=tmp_path, check=True)
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert finished.items() < stages(work).items()
