"""The commands leave out leaks, and find blanks and sentinels, in files and in folders."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg
from tests.samples import blobs

X, Y, TRUTH = blobs(200, 3, 10, n_features=3, spread=2)
TABLE = pd.DataFrame(X.round(3)).add_prefix("x").assign(town=np.resize(["Oslo", "Rome"], 200))
KINDS = np.array(["ant", "bee", "cow", None])[Y]
EXPORT = TABLE.assign(twin=KINDS, annotator=np.where(Y < 0, None, "kim"), day="")
EXPORT.loc[Y >= 0, "day"] = "01/02/2024"


def write(frame, name):
    if name.endswith(".csv"):
        frame.to_csv(name, index=False)
    else:
        Path(name).mkdir(exist_ok=True)
        frame.to_parquet(f"{name}/0.parquet")


@pytest.mark.parametrize(
    "line", ["t.csv --label kind", "t.csv --labels y.txt --ignore kind", "folder --label kind"]
)
def test_a_fit_is_as_without_the_columns_of_an_export(line, succeed):
    write(EXPORT.assign(kind=KINDS), name := line.split()[0])
    Path("y.txt").write_text("".join(f"{kind or ''}\n" for kind in KINDS))
    output = "out" if name == "folder" else "out.parquet"
    log = succeed(f"fit {line} --method Harmonic --output {output} --model m.lgz")
    assert "'annotator', 'day'" in log
    assert "'twin' is a copy" in log
    expected = lg.Harmonic().fit(TABLE, KINDS).results()
    assert_allclose(
        pd.read_parquet(output)["confidence"][Y < 0], expected["confidence"][Y < 0], 1e-5
    )
    write(TABLE, "new.csv")
    succeed("predict m.lgz new.csv --output new.parquet")
    assert (pd.read_parquet("new.parquet")["prediction"] == expected["prediction"]).all()


def test_a_column_whose_kind_is_named_is_kept(succeed):
    write(TABLE.assign(twin=KINDS, kind=KINDS), "t.csv")
    log = succeed("fit t.csv --label kind --categorical twin --method Harmonic --output out.csv")
    assert "left out" not in log


@pytest.mark.parametrize(("name", "output"), [("t.csv", "out.parquet"), ("folder", "out")])
@pytest.mark.parametrize(
    ("method", "y", "marker"),
    [("Harmonic", Y + 1, 0), ("GraphRegressor", np.where(Y < 0, -999, X.sum(axis=1)), -999)],
    ids=["classes", "numbers"],
)
def test_a_hidden_blank_is_refused_until_it_is_named(name, output, method, y, marker, command):
    write(TABLE.assign(y=y), name)
    line = f"fit {name} --label y --method {method} --output {output}"
    status, log = command(line)
    assert status != 0
    assert f"--unlabeled {marker}" in log
    for option, is_kept in ((f"--unlabeled={marker}", False), ("--unlabeled=", True)):
        assert command(line, option)[0] == 0
        assert (pd.read_parquet(output)["prediction"].astype(float) == marker).any() == is_kept


def test_a_regressor_s_marker_is_a_blank_in_a_folder(tmp_path):
    write(TABLE.assign(y=np.where(Y < 0, -999, X.sum(axis=1))), folder := str(tmp_path / "in"))
    lg.cluster.label(lg.GraphRegressor(effort="low", unlabeled=-999), folder, "y", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["prediction"].min() > -100
