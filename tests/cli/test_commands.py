import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import labelgraph as lg
from labelgraph._core.atomic import replacing

GRID = """n_draws = 2
[[grid]]
method = ["Harmonic", "PGP"]
graph__n_neighbors = 6
labels_per_class = [1, 3]
"""
OLDER = "prediction,confidence,reached\nant,1.0,True\n"


def write_an_older_output():
    with replacing("out.csv", [], "predictions") as file:
        file.write_text(OLDER)


@pytest.fixture(autouse=True)
def files(table, command):
    table.to_csv("in.csv", index=False)
    Path("grid.toml").write_text(GRID)


@pytest.mark.parametrize(
    "method", ["GraphClassifier", "AnchorGraph", "Spreading --set graph=LOOHL"]
)
def test_a_fit_with_every_output(method, command, table):
    outputs = "--output out.csv --model m.lgz --summary s.json --report r.html"
    assert (
        command(f"fit in.csv --label kind --seed 3 --threads 1 {outputs} --method {method}")[0] == 0
    )
    summary, out = json.loads(Path("s.json").read_text()), pd.read_csv("out.csv")
    assert (summary["n_rows"], summary["n_labels"]) == (90, 15)
    assert summary["estimated_accuracy"] > 0.7
    assert all(table["kind"][entry["row"] - 1] == "" for entry in summary["label_next"])
    assert out["prediction"].tolist() == lg.load("m.lgz").transduction_.tolist()
    assert Path("r.html").read_text().count("<img") >= 2


def test_predict_matches_columns_by_name(table, command, predictions, refusal):
    table = table.assign(soil=["clay", "sand"] * 45, tag=[f"00{i}" for i in range(90)])
    table.to_csv("in.csv", index=False)
    expected = predictions("in.csv --label kind --categorical soil --id tag --model m.lgz")
    table.iloc[:, ::-1].assign(extra="x").to_csv("new.csv", index=False)
    assert command("predict m.lgz new.csv --output new-out.csv")[0] == 0
    found = pd.read_csv("new-out.csv", dtype=str)
    assert found[["tag", "prediction"]].equals(expected[["tag", "prediction"]])
    table.drop(columns="height").to_csv("new.csv", index=False)
    assert "'height'" in refusal("predict m.lgz new.csv --output new-out.csv")


def test_a_tables_model_of_format_1_predicts_as_it_did(command):
    folder = Path(__file__).parents[1] / "io" / "format_1" / "table"
    files = [str(folder / name) for name in ("model.lgz", "new.csv")]
    assert command("predict --impute --output out.csv", *files)[0] == 0
    expected = pd.read_csv(folder / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[expected.columns], expected, atol=1e-5)


def test_predict_with_a_model_saved_from_python(table, command):
    lg.save(model := lg.PGP().fit(table.iloc[:, 2::-1], table["kind"]), "m.lgz")
    assert command("predict m.lgz in.csv --output out.csv")[0] == 0
    assert pd.read_csv("out.csv")["prediction"].tolist() == model.transduction_.tolist()


@pytest.mark.parametrize("builder", ["KNNGraph", "RobustHL"])
def test_a_graph_is_built_once_and_reused(builder, command, predictions):
    assert command(f"graph in.csv --label kind --output g.npz --method {builder}")[0] == 0
    assert sp.load_npz("g.npz").shape == (90, 90)
    direct = predictions(f"in.csv --label kind --set graph={builder}")
    assert predictions("in.csv --label kind --graph g.npz").equals(direct)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--label colour", "no column 'colour'"),
        ("--method Magic", "choose from GraphClassifier"),
        ("--set depth=3", "'depth'"),
        ("--method PGP --set alpha=2", "alpha must"),
        ("--set effort", "NAME=VALUE"),
        ("--threads 0", "at least 1"),
        ("--encoding klingon", "no encoding"),
        ("--output nowhere/out.csv", "Cannot write"),
        ("--output out.doc", "must end in"),
        ("--output in.csv", "named twice"),
        ("--report .", "not a regular file"),
        ("--checkpoint in.csv", "in.csv"),
        ("--graph in.csv", "in.csv"),
        ("--ignore kind --label width", "GraphRegressor"),
        ("--label kind --label width", "--label is given twice"),
        ("--seed 1 --seed 2", "--seed is given twice"),
        ("--model a.lgz --model b.lgz", "--model is given twice"),
        ("--set effort=low --set effort=high", "effort is set twice"),
        ("--seed 1 --set random_state=2", "random_state is set twice"),
        ("--set unlabeled=ant", "--unlabeled"),
        *(
            pytest.param(f"--set class_prior={'[' * deep}{']' * deep}", "too deeply", id=str(deep))
            for deep in (400, 9000)
        ),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(arguments, cause, refusal):
    write_an_older_output()
    usual = [one for one in ("--label kind", "--output out.csv") if one.split()[0] not in arguments]
    assert cause in refusal(" ".join(["fit in.csv", *usual, arguments]))
    assert Path("out.csv").read_text() == OLDER


def test_a_fault_of_our_own_is_not_called_bad_input(command, monkeypatch):
    def fail(*_):
        raise ValueError("operands could not be broadcast together")

    monkeypatch.setattr(lg.PGP, "_fit", fail)
    with pytest.raises(ValueError, match="broadcast"):
        command("fit in.csv --label kind --output out.csv --method PGP")


def test_a_write_that_fails_keeps_the_older_output():
    write_an_older_output()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
    full += "import labelgraph.__main__"
    line = ["fit", "in.csv", "--label", "kind", "--output", "out.csv", "--method", "PGP"]
    done = subprocess.run([sys.executable, "-B", "-c", full, *line], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert Path("out.csv").read_text() == OLDER
    assert not list(Path().glob(".partial*"))


def test_unreached_rows_are_marked_and_counted(table, predictions):
    table.loc[table.index[table["kind"] == ""][:20], "width"] += 1000
    table.to_csv("in.csv", index=False)
    assert (predictions("in.csv --label kind")["reached"] == "False").sum() == 20
    assert "warning: 20 of 90 rows" in predictions.log


def test_help_loads_no_numerical_library_and_info_reports():
    line = [sys.executable, "-X", "importtime", "-m", "labelgraph"]
    done = subprocess.run([*line, "fit", "--help"], capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert "numpy" not in done.stderr
    environment = {"SLURM_CPUS_PER_TASK": "1"}
    info = subprocess.run([*line, "info"], capture_output=True, text=True, env=environment).stdout
    assert f"labelgraph: {lg.__version__}\nthreads: 1\n" in info
    assert "vector instructions" in info


def test_a_small_fit_never_imports_numba():
    check = "import sys, labelgraph as lg, numpy as np\n"
    check += "lg.GraphClassifier().fit(np.arange(40.)[:, None], [0, 1] * 20)\n"
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{check}sys.exit('numba' in sys.modules)"]
        ).returncode
        == 0
    )


def test_a_sweep_in_shards_equals_a_whole_one_and_skips_finished_cells(command):
    sweep = "sweep grid.toml in.csv --label kind"
    assert command(f"{sweep} --checkpoint whole --output whole.csv")[0] == 0
    assert command(f"{sweep} --shard 0/2")[0] == 0
    assert command(f"{sweep} --gather --output parts.csv")[0] == 1
    assert pd.read_csv("parts.csv")["status"].tolist() == ["done", "missing"] * 4
    assert "4 of 8 runs to do" in command(f"{sweep} --output parts.csv")[1]
    whole, parts = (
        pd.read_csv(name).drop(columns="seconds") for name in ("whole.csv", "parts.csv")
    )
    assert whole.equals(parts)
    assert np.all(whole["accuracy"] > 0.7)


def test_a_failed_cell_is_reported_and_loses_no_other(command, refusal):
    Path("grid.toml").write_text(GRID + '[[grid]]\nmethod = "PGP"\nalpha = 7\n')
    status, log = command("sweep grid.toml in.csv --label kind --output out.csv")
    assert (status, "Run 8 has no result: alpha must" in log) == (1, True)
    assert pd.read_csv("out.csv")["status"].tolist() == ["done"] * 8 + ["failed"] * 2
    assert "other data" in refusal(
        "sweep grid.toml in.csv --label kind --output out.csv --ignore width"
    )
    nested = (f"[[grid]]\nalpha = {'[' * deep}{']' * deep}" for deep in (200, 9000))
    for faulty in ("method = [", *nested):
        Path("grid.toml").write_text(faulty)
        assert "grid.toml" in refusal("sweep grid.toml in.csv --label kind --output out.csv")


def test_columns_with_no_names_must_be_as_many_as_in_the_fit(table, succeed, refusal):
    X = table.iloc[:, :3]
    model = lg.Harmonic().fit(X.to_numpy(), table["kind"].to_numpy(object))
    lg.save(model, "m.lgz")
    X.assign(weight=1.5).iloc[:, [3, 0, 1, 2]].to_csv("new.csv", index=False)
    np.save("new.npy", X.iloc[:, :2])
    for name, count in {"new.csv": 4, "new.npy": 2}.items():
        message = refusal(f"predict m.lgz {name} --output out.csv")
        assert f"{name}: It has {count} columns of features, but the model takes 3" in message
    succeed("predict m.lgz new.csv --ignore weight --output out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == model.predict(X.to_numpy()).tolist()


@pytest.mark.parametrize("array", [np.zeros(9), np.zeros((9, 2, 2)), np.full((9, 2), "a")])
def test_an_array_that_is_no_matrix_of_numbers_is_named(array, refusal):
    np.save("X.npy", array)
    assert f"X.npy: Its array has the shape {array.shape}" in refusal("graph X.npy --output g.npz")
