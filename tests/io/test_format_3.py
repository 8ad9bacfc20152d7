"""Files of format 3, beside what the code that wrote them found. They are never rewritten."""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg
from labelgraph.storage.schema import RECORDS
from tests.processes import run_with_blas

FIXTURES = Path(__file__).parent / "format_3"
PREDICTORS = sorted({path.stem for path in FIXTURES.glob("*.lgz")} - {"transformer", "sentences"})
needs_the_writers_libraries = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.4.0",
    reason="The folder's digest has the last bits of axes that newer libraries found.",
)


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_model_opens_whole_and_predicts_as_it_did(name):
    model, found = lg.load(FIXTURES / f"{name}.lgz"), np.load(FIXTURES / f"{name}.npz")
    new = found["new"] if "new" in found else pd.read_parquet(FIXTURES / "table.parquet")
    predict = model.predict if isinstance(model, lg.GraphRegressor) else model.predict_proba
    assert_allclose(predict(new), found["predicted"], rtol=1e-5, atol=1e-4)
    for attribute in (key for key in found if key.endswith("_")):
        assert_allclose(getattr(model, attribute), found[attribute], atol=1e-6, err_msg=attribute)


@pytest.mark.parametrize("name", ["GraphClassifier", "grown", "network", "table", "axes"])
def test_a_model_takes_an_update(name):
    model = lg.load(FIXTURES / f"{name}.lgz")
    before, is_known = model.transduction_, np.zeros(len(model.reached_), bool)
    is_known[[*model.leave_one_out().indices, 0, 1]] = True
    assert np.mean(model.update(np.where(is_known, before, None)).transduction_ == before) > 0.8


def test_transformers_open_whole():
    found = np.load(FIXTURES / "transformer.npz")
    transformed = lg.load(FIXTURES / "transformer.lgz").transform(found["new"])
    assert_allclose(transformed.toarray(), found["transformed"])
    encoder = lg.load(FIXTURES / "sentences.lgz")
    assert encoder.text_model == "sentence-transformers/all-MiniLM-L6-v2"
    assert len(encoder.get_feature_names_out()) == 384


def test_a_checkpoint_resumes(tmp_path, capsys):
    folder = shutil.copytree(FIXTURES / "checkpoint", tmp_path / "checkpoint")
    X, y = np.load(FIXTURES / "checkpoint.npz").values()
    model = lg.GraphClassifier(verbose=1).fit(X, y, checkpoint=folder)
    assert "resumed" in capsys.readouterr().err
    assert_allclose(model.scores_, lg.GraphClassifier().fit(X, y).scores_, atol=0.02)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command among the files that the commands of format 3 wrote, and reads its output."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "commands", tmp_path / "commands"))

    def call(line):
        # These folders hold a digest of the text's axes, to the last bit of the kernel that ran.
        log = run_with_blas("Haswell", *line.split(), "--output", "now.csv")
        return pd.read_csv("now.csv"), log

    return call


@pytest.mark.parametrize("name", ["model", "small"])
def test_a_commands_model_predicts_as_it_did(name, command):
    now, before = command(f"predict {name}.lgz new.csv")[0], pd.read_csv(f"{name}.csv")
    assert now[["id", "prediction"]].equals(before[["id", "prediction"]])
    assert_allclose(now["confidence"], before["confidence"], atol=1e-4)


@pytest.mark.parametrize(
    "line",
    [
        "update model.lgz table.csv",
        pytest.param(
            "fit table.csv --id id --label team --set effort=low --checkpoint checkpoint",
            marks=needs_the_writers_libraries,
        ),
    ],
)
def test_a_commands_model_updates_and_its_checkpoint_resumes(line, command):
    now, log = command(line)
    assert np.mean(now["prediction"] == pd.read_csv("fitted.csv")["prediction"]) > 0.95
    assert "resumed" in log or line.startswith("update")


@needs_the_writers_libraries
def test_a_sweep_keeps_its_runs(command):
    now, log = command("sweep grid.toml table.csv --id id --label team --checkpoint sweep")
    assert "0 of 2 runs to do" in log
    assert_allclose(now["accuracy"], pd.read_csv("runs.csv")["accuracy"])


def test_every_kind_of_record_is_in_a_frozen_file():
    """A new tag needs a new file here, so that later releases are held to it."""
    frozen = set()
    for path in FIXTURES.parent.glob("format_[234]/**/*.lgz"):
        manifest = zipfile.ZipFile(path).read("manifest.json").decode()
        frozen.update(re.findall(r'"record":\s*\[\s*"(\w+)"', manifest))
    assert set(RECORDS) - frozen == set()
