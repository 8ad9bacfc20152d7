"""Every command takes a folder of Parquet files as it takes a table."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import labelgraph as lg
from labelgraph._estimator import result_of
from labelgraph.cli.main import run
from labelgraph.io.model_files import load_any
from tests.cluster.folders import NUMBERS, TRUTH, versions, write_folder

NAMES = np.array([f"{at:05}" for at in range(1200)], object)
ROWS = NUMBERS.drop(columns="kind").assign(name=NAMES)
IS_LABELED = NUMBERS["kind"].notna().to_numpy()
QUICK = "--method Harmonic --max-rows 300"


def fill_in(sheet):
    """Answer a sheet in a spreadsheet that drops leading zeros. Gives the rows that it asks for."""
    frame = pd.read_csv(sheet)
    by_place = "file" in frame and frame["file"].str[:2].astype(int) * 300 + frame["input_row"]
    rows = (frame["name"] if by_place is False else by_place).to_numpy()
    frame.assign(label=TRUTH[rows]).iloc[::-1].to_csv(sheet, index=False)
    return set(rows)


def labelled(folder="out"):
    return set(np.flatnonzero(pd.read_parquet(folder)["labeled"]))


@pytest.mark.parametrize("ids", ["--id name", "--ignore name"])
def test_a_read_only_folder_is_labelled_in_rounds_and_then_another(ids, client, succeed):
    write_folder(ROWS)
    write_folder(ROWS[::-1].assign(a=ROWS["a"] + 0.01, extra="?"), "tomorrow", 3)
    for path in [*Path("in").iterdir(), Path("in")]:
        path.chmod(0o555)
    before = {path: path.read_bytes() for path in Path("in").iterdir()}
    dask = f"--scheduler {client.scheduler.address}"

    succeed(f"suggest in {ids} --max-rows 300 --count 12 --seed 1 --output 1.csv {dask}")
    first = fill_in("1.csv")
    line = f"fit in {ids} --labels 1.csv --max-rows 300 --set effort=low --model m.lgz {dask}"
    succeed(f"{line} --output out --suggest 2.csv")
    assert labelled() == first
    second = fill_in("2.csv")
    succeed(f"update m.lgz in --labels 2.csv --output out --summary s.json {dask}")
    assert labelled() == first | second
    assert len(first | second) == 32
    assert (pd.read_parquet("out")["prediction"] == TRUTH).mean() > 0.97
    assert len(lg.load("m.lgz").transduction_) <= 304
    asked = pd.DataFrame(json.loads(Path("s.json").read_text())["label_next"])
    assert_array_equal(asked["prediction"], pd.read_parquet("out")["prediction"][asked["row"] - 1])
    assert asked["row"].max() > 304

    succeed(f"predict m.lgz tomorrow --output new {dask}")
    assert (pd.read_parquet("new")["prediction"] == TRUTH[::-1]).mean() > 0.97
    assert not Path("new/_model.lgz").exists()
    assert {path: path.read_bytes() for path in Path("in").iterdir()} == before


# A pool must outlive whatever was allocated in it.
POOLS = []


def peak_bytes(succeed, n_files):
    """The most that Python, numpy and Arrow hold during two rounds and a prediction."""
    rng, line = np.random.default_rng(0), f"in{n_files} --id key --output out{n_files}"
    Path(f"in{n_files}").mkdir()
    for at in range(n_files):
        cells = rng.normal(size=(1000, 100)) + (np.arange(1000) % 2)[:, None]
        table = pd.DataFrame({"key": 1000 * at + np.arange(1000), "vector": list(cells)})
        table.to_parquet(f"in{n_files}/{at}.parquet")
    POOLS.append(pa.proxy_memory_pool(usual := pa.default_memory_pool()))
    pa.set_memory_pool(POOLS[-1])
    tracemalloc.start()
    try:
        succeed(f"fit {line} --labels 0.csv --method Harmonic --max-rows 900 --model m.lgz")
        succeed(f"update m.lgz {line} --labels 1.csv")
        succeed(f"predict m.lgz {line}")
        return tracemalloc.get_traced_memory()[1] + POOLS[-1].max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(succeed):
    for at in range(2):
        keys = 10 * at + np.arange(10)
        pd.DataFrame({"key": keys, "label": keys % 2}).to_csv(f"{at}.csv", index=False)
    # Untraced, to import what the commands need.
    write_folder(NUMBERS)
    succeed(f"fit in --label kind --output out {QUICK}")
    # The larger folder has 8 MB more of numbers.
    assert peak_bytes(succeed, 14) < peak_bytes(succeed, 4) + 2e6


def test_a_file_of_labels_adds_to_the_column_and_may_list_every_row(succeed):
    write_folder(ROWS.assign(kind=NUMBERS["kind"]))
    answers = pd.DataFrame({"name": NAMES, "kind": np.where(np.arange(1200) % 100, None, TRUTH)})
    answers.sample(frac=1, random_state=0).to_csv("l.csv", index=False)
    succeed(f"fit in --id name --label kind --labels l.csv --output out {QUICK}")
    assert labelled() == {*np.flatnonzero(IS_LABELED), *range(0, 1200, 100)}


def test_labels_that_cannot_be_placed_are_refused(succeed, refusal):
    write_folder(ROWS)
    Path("l.csv").write_text("name,label\n00001,ant\n01100,fly\n9,bee\n")
    assert "'9' (line 4)" in refusal(f"fit in --id name --labels l.csv --output out {QUICK}")
    Path("l.csv").write_text("row,label\n1,ant\n1100,fly\n")
    assert "by their ids" in refusal(f"fit in --ignore name --labels l.csv --output out {QUICK}")
    succeed("fit in --ignore name --labels l.csv --output out --method Harmonic")
    assert labelled() == {0, 1099}
    succeed("suggest in --ignore name --max-rows 300 --output s.csv")
    fill_in("s.csv")
    write_folder(ROWS[::-1])
    line = f"fit in --ignore name --labels s.csv --output out {QUICK}"
    assert "sorted or changed" in refusal(line)
    write_folder(ROWS.assign(name=NAMES[np.arange(1200) // 4]))
    assert "Several rows" in refusal("suggest in --id name --max-rows 300 --output t.csv")


def test_an_update_finds_its_rows_among_new_files_and_adds_those_with_a_label(succeed):
    table = ROWS.assign(kind=NUMBERS["kind"])
    write_folder(table[::2], n_files=2)
    succeed(f"fit in --id name --label kind --output out --model m.lgz {QUICK}")
    n_rows = len(lg.load("m.lgz").transduction_)
    table[1::2].to_parquet("in/00-new.parquet")
    succeed("update m.lgz in --output out")
    assert len(lg.load("m.lgz").transduction_) == n_rows + IS_LABELED[1::2].sum()
    out = pd.read_parquet("out").sort_values("name")
    assert_array_equal(out["labeled"], IS_LABELED)
    assert (out["prediction"] == TRUTH).mean() > 0.98


@pytest.mark.parametrize(
    "table", ["in --max-rows 300 --output out", "in/03.parquet --output o.csv"]
)
def test_a_regressor_takes_groups(table, succeed):
    write_folder(ROWS.assign(y=ROWS["a"][::10], site=np.arange(1200) // 50))
    options = "--method GraphRegressor --set effort=low --model m.lgz"
    succeed(f"fit {table} --id name --label y --groups site {options}")
    model = lg.load("m.lgz")
    assert "site" not in model.feature_names_in_
    assert len(set(result_of(model).groups)) == (24 if table.endswith("out") else 6)


def test_a_part_that_is_unlike_is_named_and_the_finished_ones_are_kept(succeed, refusal, capsys):
    write_folder(ROWS.assign(kind=NUMBERS["kind"]))
    succeed("fit in --id name --label kind --set effort=low --output fitted --model m.lgz")
    write_folder(ROWS.assign(a=ROWS["a"] + np.where(np.arange(1200) < 900, 0.01, 30)), "new")
    message = refusal(line := "predict m.lgz new --output out --quiet")
    assert "03.parquet" in message
    assert "--flag-unlike" in message
    before = {path: path.stat().st_mtime_ns for path in Path("out").glob("part-*")}
    assert len(before) == 3
    assert run([*line.split()[:-1], "--flag-unlike"]) == 0
    assert {path: path.stat().st_mtime_ns for path in before} == before
    out = pd.read_parquet("out")
    assert out["far_from_labels"][900:].all()
    assert f"{out['far_from_labels'].sum()} rows are unlike" in capsys.readouterr().out


def test_a_bad_cell_outside_the_sample_has_a_remedy_that_keeps_the_finished_parts(succeed, refusal):
    write_folder(table := ROWS.assign(kind=NUMBERS["kind"]))
    succeed(line := f"fit in --id name --label kind --output out --model m.lgz --quiet {QUICK}")
    held = load_any("m.lgz")[1].rows["name"]
    row = np.setdiff1d(np.arange(900, 1200), held.astype(int))[0]
    table.loc[row, "a"] = np.inf
    write_folder(table)
    message = refusal(line)
    assert [
        word for word in ("03.parquet", f"Row {row - 900}", "--impute") if word not in message
    ] == [], message
    before = versions()
    succeed(f"{line} --impute")
    assert before.items() < versions().items()


def test_force_replaces_an_edited_part_but_no_other_file(succeed, refusal):
    write_folder(NUMBERS)
    succeed(line := f"fit in --label kind --output out {QUICK}")
    whole = pd.read_parquet("out")
    whole[:5].to_parquet("out/part-000001.parquet")
    assert "--force" in refusal(line)
    succeed(f"{line} --force")
    assert_frame_equal(pd.read_parquet("out"), whole)
    Path("out/notes.txt").write_text("mine")
    assert "notes.txt" in refusal(f"{line} --force")


def test_a_folder_is_read_alike_for_one_file_of_predictions(succeed, refusal):
    write_folder(NUMBERS.rename(columns={"a": "wet  mass "}), "in.parquet")
    line = "fit in.parquet --label kind --method Harmonic --model m.lgz --output"
    succeed(f"{line} out")
    succeed(f"{line} one.parquet")
    columns = ["file", "row", "prediction"]
    assert_frame_equal(
        pd.read_parquet("one.parquet")[columns], pd.read_parquet("out")[columns], check_dtype=False
    )
    succeed("predict m.lgz in.parquet --output new.csv")
    assert_array_equal(pd.read_csv("new.csv")["prediction"], pd.read_parquet("out")["prediction"])
    NUMBERS[:300].drop(columns="a").to_parquet("in.parquet/00.parquet")
    assert "lacks 'wet mass'" in refusal(f"{line} out.csv")


def test_an_id_is_matched_on_its_exact_spelling(succeed):
    ROWS.drop(columns="name").assign(ID=np.arange(1200)).to_csv("t.csv", index=False)
    rows = np.arange(1199, 0, -100)
    answers = pd.DataFrame({"ID": rows, "id": np.arange(12), "label": TRUTH[rows]})
    for columns in (["ID", "id", "label"], ["id", "ID", "label"]):
        answers[columns].to_csv("l.csv", index=False)
        succeed("fit t.csv --id ID --labels l.csv --method Harmonic --output o.parquet")
        assert labelled("o.parquet") == set(rows)


def test_a_grid_can_say_none(succeed):
    NUMBERS[::10].assign(kind=TRUTH[::10]).to_csv("t.csv", index=False)
    grid = 'method = "Harmonic"\ngraph__n_neighbors = ["None", 5]\nlabels_per_class = 3'
    Path("g.toml").write_text(f"[[grid]]\n{grid}\n")
    succeed("sweep g.toml t.csv --label kind --output r.csv")
    assert pd.read_csv("r.csv")["graph__n_neighbors"].isna().tolist() == [True, False]
