"""Runs a command as another processor would."""

import os
import subprocess
import sys


def run_with_blas(kernel, *arguments):
    """Its log. OpenBLAS picks its kernel when it is loaded, so this takes a new process."""
    done = subprocess.run(
        [sys.executable, "-m", "labelgraph", *arguments],
        env=os.environ | {"OPENBLAS_CORETYPE": kernel},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr
