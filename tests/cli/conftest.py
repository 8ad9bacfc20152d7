import numpy as np
import pandas as pd
import pytest

from labelgraph.cli.main import run
from tests.samples import blobs


@pytest.fixture
def table():
    X, y, _ = blobs(90, 3, 5, n_features=3, spread=4)
    frame = pd.DataFrame(X.round(3), columns=["width", "height", "wet mass"])
    return frame.assign(kind=np.array(["ant", "bee", "crème", ""])[y])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command line in a scratch folder; returns its status and its standard error."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        capsys.readouterr()
        try:
            status = run([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().err

    return call


@pytest.fixture
def succeed(command):
    """Runs a command that must succeed, and returns its notes."""

    def call(line):
        status, log = command(line)
        assert status == 0, log
        return log

    return call


@pytest.fixture
def predictions(command):
    """Fits a file with a quick method, and returns the output as text."""

    def call(line, *more):
        status, log = command(f"fit {line} --output out.csv --method Harmonic", *more)
        assert status == 0, log
        call.log = log
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False)

    return call


@pytest.fixture
def refusal(command, tmp_path):
    """The one line with which a command is refused."""

    def call(line, *more):
        status, log = command(line, *more)
        errors = [
            row
            for row in log.splitlines()
            if not row.startswith(("labelgraph: note", "labelgraph: warn"))
        ]
        assert (status, len(errors)) == (2, 1), log
        return errors[0]

    return call
