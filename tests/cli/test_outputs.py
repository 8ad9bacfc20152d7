"""An output replaces only an unchanged one, keeps every cell, and shows its rows to no one new."""

import itertools
import os
import shutil
import stat
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import labelgraph as lg

TABLE = "in.csv --id tag --label kind --quiet"
FIT = f"fit {TABLE} --method Harmonic"
# Each kind of output: its suffix, and a command that ends in its option.
WRITERS = {
    "predictions": ("csv", f"{FIT} --output"),
    "sheet": ("csv", f"{FIT} --output spare.csv --suggest"),
    "sweep": ("csv", f"sweep grid.toml {TABLE} --output"),
    "model": ("lgz", f"{FIT} --output spare.csv --model"),
    "summary": ("json", f"{FIT} --output spare.csv --summary"),
    "graph": ("npz", f"graph {TABLE} --output"),
}


@pytest.fixture(autouse=True)
def tagged(table, command):
    frame = table.assign(tag=[f"t{at}" for at in range(90)])
    frame.to_csv("in.csv", index=False)
    Path("grid.toml").write_text('[[grid]]\nmethod = "Harmonic"\n')
    before = os.umask(0o022)
    yield frame
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def is_kept(refusal, line, path):
    before = Path(path).read_bytes()
    return "--force" in refusal(line, path) and Path(path).read_bytes() == before


def test_each_output_replaces_its_own_kind_and_no_other(succeed, refusal, tagged):
    for kind, (_, line) in [*WRITERS.items()] * 2:
        succeed(f"{line} {kind}.csv")
    tagged[["tag", "kind"]].to_csv("labels.csv", index=False)
    for kind, (_, line) in WRITERS.items():
        for other in {*WRITERS, "labels"} - {kind}:
            assert is_kept(refusal, line, f"{other}.csv"), (kind, other)
    assert is_kept(refusal, f"{FIT} --output spare.csv --report", "labels.csv")
    succeed(f"{FIT} --output labels.csv --force")
    assert Path("labels.csv").read_text() == Path("predictions.csv").read_text()
    assert "named twice" in refusal(f"{FIT} --output in.csv --force")


@pytest.mark.parametrize("suffix", ["tsv", "csv.gz", "parquet", "xlsx"])
@pytest.mark.parametrize("kind", ["predictions", "sheet", "sweep"])
def test_an_earlier_table_is_known_in_every_format(succeed, kind, suffix):
    succeed(f"{WRITERS[kind][1]} out.{suffix}")
    first = Path(f"out.{suffix}").stat().st_ino
    succeed(f"{WRITERS[kind][1]} out.{suffix}")
    assert Path(f"out.{suffix}").stat().st_ino != first


def test_an_output_that_someone_has_added_to_is_kept(succeed, refusal, tagged):
    succeed(f"{FIT} --output out.xlsx")
    out = pd.read_excel("out.xlsx")
    for place in (0, 1, 3, out.shape[1]):
        checked = out.copy()
        checked.insert(place, "verdict", "fine")
        checked.to_csv("checked.csv", index=False)
        assert is_kept(refusal, f"{FIT} --output", "checked.csv")
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("Totals")["A1"] = 3
    book.save("out.xlsx")
    assert is_kept(refusal, f"{FIT} --output", "out.xlsx")
    sp.save_npz("own.npz", sp.eye_array(90, format="csr"))
    assert is_kept(refusal, WRITERS["graph"][1], "own.npz")


@pytest.mark.parametrize("kind", [*WRITERS, "report"])
def test_any_edit_keeps_an_output_even_if_its_size_and_time_are_the_same(succeed, refusal, kind):
    suffix, line = WRITERS.get(kind, ("html", f"{FIT} --output spare.csv --report"))
    succeed(f"{line} {(path := Path(f'out.{suffix}'))}")
    content, times = bytearray(path.read_bytes()), path.stat()
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert is_kept(refusal, line, str(path))
    succeed(f"{line} {path} --force")
    succeed(f"{line} {path}")


def test_outputs_are_known_in_a_copy_of_their_folder_but_not_under_another_name(succeed, refusal):
    Path("a").mkdir()
    succeed(f"{FIT} --output a/out.csv")
    shutil.copytree("a", "b", copy_function=shutil.copyfile)
    succeed(f"{FIT} --output b/out.csv --probabilities")
    assert [path.name for path in Path("b").glob("*.csv")] == ["out.csv"]
    Path("a/out.csv").rename("a/final.csv")
    assert is_kept(refusal, f"{FIT} --output", "a/final.csv")
    succeed(f"{FIT} --output a/out.csv")


def test_a_job_that_is_stopped_before_any_rename_runs_again(command, succeed, monkeypatch):
    line, rename = (
        f"{FIT} --output out.csv --model m.lgz --summary s.json --suggest s.csv",
        os.replace,
    )
    for n_done in itertools.count():
        calls = iter(range(n_done))

        def rename_or_stop(old, new, calls=calls):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            rename(old, new)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", rename_or_stop)
            status, log = command(f"{line} --set graph__n_neighbors={5 + n_done}")
        if status != 130:
            break
    assert (status, n_done) == (0, 8), log
    succeed(line)


@pytest.mark.anndata
def test_cells_that_were_saved_again_are_kept(succeed, refusal):
    for _ in range(2):
        succeed(f"{FIT} --output out.h5ad")
    anndata.read_h5ad("out.h5ad").write_h5ad("mine.h5ad")
    assert is_kept(refusal, f"{FIT} --output", "mine.h5ad")


@pytest.mark.parametrize(("given", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o666, 0o644)])
def test_outputs_are_no_more_readable_than_the_table(succeed, given, expected):
    os.chmod("in.csv", given)
    for kind, (suffix, line) in WRITERS.items():
        succeed(f"{line} {kind}.{suffix}")
        assert mode(f"{kind}.{suffix}") == mode(f".{kind}.{suffix}.labelgraph") == expected, kind
    assert {mode(path) for path in Path("grid.cells").iterdir()} == {0o600}


def test_every_input_and_its_folder_count_and_no_mode_is_widened(succeed, tagged):
    succeed(f"{FIT} --output out.csv --model m.lgz")
    Path("vault").mkdir(0o700)
    Path("vault/more.csv").write_text("tag,label\nt1,ant\n")
    succeed("update m.lgz in.csv --labels vault/more.csv --output out.csv")
    succeed("predict m.lgz in.csv --output new.csv")
    assert [mode(name) for name in ("m.lgz", "out.csv", "new.csv")] == [0o600] * 3
    succeed(f"{FIT} --output out.csv")
    assert mode("out.csv") == mode(".out.csv.labelgraph") == 0o600


def test_python_keeps_models_and_checkpoints_to_their_owner(table):
    Path("work").mkdir()
    model = lg.Harmonic().fit(table.iloc[:, :3], table["kind"], checkpoint="work")
    lg.save(model, "m.lgz")
    assert {mode(path) for path in ("m.lgz", *Path("work").iterdir())} == {0o600}
    os.chmod("m.lgz", 0o664)
    lg.save(model, "m.lgz")
    assert mode("m.lgz") == 0o664


def test_a_job_removes_only_its_own_abandoned_output(succeed):
    names = "0123abcd-out.csv", "0123abcd-run2-out.csv", "4567abcd-out.csv"
    old, another_jobs, recent = (Path(f".partial-{name}") for name in names)
    for path in (old, another_jobs, recent):
        path.touch()
    os.utime(old, (0, 0))
    os.utime(another_jobs, (0, 0))
    succeed(f"{FIT} --output out.csv")
    assert [path.exists() for path in (old, another_jobs, recent)] == [False, True, True]


@pytest.mark.parametrize("tag", ["a\rb", "a\uffffb", "a_x000D_b", "a\x02b", "😀" * 17_000], ids=len)
def test_an_id_is_kept_exactly_or_the_workbook_is_refused(succeed, refusal, tagged, tag):
    tagged.loc[4, "tag"] = tag
    tagged.to_parquet("in.parquet")
    line = FIT.replace("in.csv", "in.parquet")
    assert "Write .csv or .parquet" in refusal(f"{line} --output out.xlsx")
    for name, sep in (("out.csv", ","), ("out.tsv", "\t")):
        succeed(f"{line} --output {name}")
        assert pd.read_csv(name, sep=sep)["tag"].tolist() == tagged["tag"].tolist()


def test_a_sheet_shows_any_text(succeed, tagged):
    tagged.assign(said=["so\ufffeit\x0bgoes", "and on " * 9000] * 45).to_parquet("in.parquet")
    succeed("suggest in.parquet --id tag --label kind --ignore said --count 90 --output s.xlsx")
    assert {text[:10] for text in pd.read_excel("s.xlsx")["said"]} == {"so it goes", "and on and"}


def test_long_whole_numbers_keep_their_digits_in_a_workbook(succeed, tagged):
    codes = {"ant": -(2**62) - 1, "bee": 2**62 + 1, "crème": 7, "": None}
    kinds = pd.array([codes[one] for one in tagged["kind"]], "Int64")
    tagged.assign(kind=kinds).to_parquet("in.parquet")
    succeed(f"{FIT.replace('in.csv', 'in.parquet')} --output out.xlsx")
    found = pd.read_excel("out.xlsx", dtype=str)["prediction"]
    assert set(found) == {str(code) for code in codes.values() if code}


@pytest.mark.parametrize("kind", ["int16", "uint64", "float64", "datetime64[us]"])
def test_ids_keep_their_type_in_parquet(succeed, tagged, kind):
    tagged.assign(tag=np.arange(90)[::-1].astype(kind)).to_parquet("in.parquet")
    succeed(f"{FIT.replace('in.csv', 'in.parquet')} --output fit.parquet --model m.lgz")
    succeed("predict m.lgz in.parquet --output predict.parquet")
    succeed("update m.lgz in.parquet --output update.parquet")
    for name in ("fit", "predict", "update"):
        assert pq.read_table(f"{name}.parquet")["tag"] == pq.read_table("in.parquet")["tag"]


def test_a_graph_finds_its_rows_in_a_sorted_table(succeed, predictions, refusal, tagged):
    succeed(f"graph {TABLE} --output g.npz")
    expected = predictions(f"{TABLE} --graph g.npz").set_index("tag")
    tagged.sort_values("width").to_csv("in.csv", index=False)
    found = predictions(f"{TABLE} --graph g.npz").set_index("tag").loc[expected.index]
    assert np.allclose(found["confidence"].astype(float), expected["confidence"].astype(float))
    tagged.replace({"tag": {"t7": "u7"}}).to_csv("in.csv", index=False)
    assert "'u7' is new" in refusal(f"{FIT} --graph g.npz --output out.csv")
