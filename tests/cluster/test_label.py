"""`cluster.label` and its command in one process. test_dask.py runs them on workers."""

import errno
import fcntl
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import labelgraph as lg
from labelgraph._core.locks import locked
from labelgraph.cli.main import run
from tests.cluster.folders import MIXED, NUMBERS, TRUTH, versions, write_folder

IS_LABELED = NUMBERS["kind"].notna().to_numpy()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def label(estimator=None, source="in", **options):
    options = {"max_rows": 400} | options
    model = lg.cluster.label(estimator or lg.Harmonic(), source, "kind", "out", **options)
    return model, pd.read_parquet("out")


def test_a_table_that_fits_gets_the_results_of_a_plain_fit():
    write_folder(MIXED)
    _, out = label(id="key", max_rows=1200)
    plain = lg.Harmonic().fit(MIXED.drop(columns=["key", "kind"]), MIXED["kind"])
    assert_frame_equal(out[list(plain.results())], plain.results())
    assert_array_equal(out["labeled"], IS_LABELED)


def test_every_part_is_read_as_the_sample_was():
    write_folder(MIXED)
    model, out = label(id="key")
    fitted = model.results().index
    assert 380 < len(fitted) <= 400
    assert set(MIXED["key"][IS_LABELED]) < set(fitted)
    assert np.bincount((fitted.to_numpy(int) - 2**60) // 300).min() >= 94
    assert_array_equal(out["key"], MIXED["key"], strict=True)
    others = ~MIXED["key"].isin(fitted)
    assert_allclose(out["confidence"][others], model.results(MIXED[others])["confidence"])
    assert_array_equal(out["prediction"], TRUTH)


def test_rows_outside_the_sample_are_judged_as_new_rows():
    write_folder(NUMBERS.assign(kind=np.where(np.arange(1200) % 8, None, TRUTH)))
    _, out = label(lg.GraphClassifier(effort="low"))
    assert out["accepted"][out["labeled"]].all()
    assert not out["accepted"][out["far_from_labels"] & ~out["labeled"]].any()
    others = out[~out["labeled"] & ~out["far_from_labels"]]
    assert others["accepted"].mean() > 0.9
    assert (out["prediction"] == TRUTH).mean() > 0.98


def test_a_label_is_kept_though_its_neighbours_outvote_it():
    kinds = np.where(np.arange(1200) % 5, None, TRUTH)
    kinds[5] = "fly"
    write_folder(NUMBERS.assign(kind=kinds))
    model, out = label(lg.Spreading(alpha=0.999, decision="argmax"))
    assert model.results()["prediction"][5] == "ant"
    assert_array_equal(out["prediction"][::5], kinds[::5])


def test_numbers_are_predicted():
    truth = NUMBERS["a"] + NUMBERS["b"]
    write_folder(NUMBERS.assign(kind=truth[::10]))
    _, out = label(lg.GraphRegressor())
    assert_array_equal(out["prediction"][::10], truth[::10])
    assert np.corrcoef(out["prediction"], truth)[0, 1] > 0.95


@pytest.mark.parametrize("blank", [-1, np.nan, 255])
def test_blanks_are_told_from_the_whole_column(blank):
    codes = pd.factorize(TRUTH)[0]
    write_folder(NUMBERS.assign(kind=np.where(IS_LABELED, codes, blank)))
    if blank == 255:
        with pytest.raises(ValueError, match=r"1,176 of the 1,200 rows.*unlabeled=255"):
            label()
    _, out = label(lg.Harmonic(unlabeled=255 if blank == 255 else "auto"))
    assert_array_equal(out["labeled"], IS_LABELED)
    assert (out["prediction"] == codes).mean() > 0.98


def test_spellings_in_different_files_are_one_class():
    kinds = NUMBERS["kind"].copy()
    kinds[kinds.last_valid_index()] = "Fly "
    write_folder(NUMBERS.assign(kind=kinds))
    with pytest.warns(UserWarning, match="spellings of one class"):
        assert set(label()[1]["prediction"]) == {"ant", "bee", "fly"}


def test_a_column_that_counts_the_rows_is_no_feature_though_the_sample_has_gaps():
    write_folder(NUMBERS.assign(customer=np.arange(1200), year=np.arange(1200) / 1e3))
    with pytest.warns(UserWarning, match="'customer' looks like row ids"):
        model, _ = label()
    assert list(model.feature_names_in_) == [*"abcd", "year"]


def test_a_folder_as_writers_leave_it():
    write_folder(NUMBERS[:900], n_files=3)
    NUMBERS[900:].assign(kind=np.nan).iloc[:, ::-1].to_parquet("in/03_0")
    NUMBERS[:0][["a"]].to_parquet("in/04.parquet")
    write_folder(NUMBERS, "in/_temporary")
    for name in ("_SUCCESS", "05.parquet"):
        Path("in", name).touch()
    for name in (".00.parquet.crc", "README.md"):
        Path("in", name).write_text("words")
    with pytest.warns(UserWarning, match="not Parquet is skipped: 'README.md'"):
        _, out = label()
    assert out["file"].unique().tolist() == ["00.parquet", "01.parquet", "02.parquet", "03_0"]
    assert_array_equal(out["row"], np.arange(1200) % 300)
    assert (out["prediction"] == TRUTH).mean() > 0.98


def test_the_keys_of_hive_folders_are_columns_even_the_label():
    table = MIXED.assign(nest=MIXED["nest"].astype(int))
    pq.write_to_dataset(pa.Table.from_pandas(table), "in", ["nest", "kind"])
    model, out = label(id=["key", "nest"])
    out = out.sort_values("key")
    assert_array_equal(out["nest"], table["nest"], strict=True)
    assert_array_equal(out["labeled"], IS_LABELED)
    assert_array_equal(out["prediction"], TRUTH)
    assert list(model.classes_) == ["ant", "bee", "fly"]


@pytest.mark.parametrize(("group_rows", "n_parts"), [(100, 3), (1200, 1)])
def test_one_large_file_is_read_in_pieces_and_its_index_names_the_rows(group_rows, n_parts):
    MIXED.set_index("key").to_parquet("in.parquet", row_group_size=group_rows)
    _, out = label(source="in.parquet")
    parts = sorted(Path("out").glob("part-*"))
    assert [pq.read_metadata(part).num_row_groups for part in parts] == [3 // n_parts] * n_parts
    assert_array_equal(out["key"], MIXED["key"])
    assert_array_equal(out["prediction"], TRUTH)


def test_files_are_read_in_the_order_of_their_numbers():
    Path("in").mkdir()
    for at in range(12):
        MIXED[100 * at : 100 * at + 100].to_parquet(f"in/part.{at}.parquet")
    assert_array_equal(label(id="key")[1]["key"], MIXED["key"])


def test_files_may_differ_in_their_labels_ignored_columns_and_names_of_zones():
    times = pd.Series(pd.date_range("2024-01-01", periods=1200, freq="D", tz="UTC"))
    write_folder(table := NUMBERS.assign(at=times.sample(frac=1, random_state=0).array))
    usual, expected = label(max_rows=1200)
    odd = table[:300].assign(at=table["at"].dt.tz_convert("Etc/UTC"), remark="new")
    odd.to_parquet("in/00.parquet")
    assert_frame_equal(label(max_rows=1200, ignore="remark")[1], expected)
    odd.drop(columns="kind").to_parquet("in/00.parquet")
    model, out = label(ignore=["remark"])
    assert_array_equal(out["labeled"], IS_LABELED & (np.arange(1200) >= 300))
    assert_array_equal(model.feature_names_in_, usual.feature_names_in_)


def test_the_share_to_accept_and_the_probabilities_are_the_models():
    write_folder(NUMBERS.assign(kind=np.where(np.arange(1200) % 40, None, TRUTH)))
    options = {"estimator": lg.GraphClassifier(effort="low"), "max_rows": 1200}
    model, out = label(accept=0.5, probabilities=True, **options)
    assert_array_equal(out["accepted"], model.results(accept=0.5)["accepted"])
    assert_allclose(out.filter(like="probability_"), model.label_distributions_, atol=1e-6)
    assert label(accept=0.9999, **options)[1]["accepted"].sum() < out["accepted"].sum()


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("source", ["in", "in/table", "in/table/year=2024"])
def test_a_table_that_keeps_its_deleted_rows_is_refused(log, source):
    (path := Path("in/table", log)).parent.mkdir(parents=True)
    path.write_text("{}")
    write_folder(NUMBERS, "in/table/year=2024")
    with pytest.raises(ValueError, match="rows that were deleted"):
        label(source=source)


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="It cannot write string views.")
def test_types_of_other_writers_are_read():
    days = np.datetime64("2020-01-01", "us") + np.timedelta64(1, "D") * (np.arange(1200) * 7 % 500)
    days[::3] = np.datetime64("9999-12-31")
    kinds = pa.array(NUMBERS["kind"], pa.string()).cast(pa.string_view())
    table = pa.table({**NUMBERS[[*"abcd"]], "kind": kinds, "until": days})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True)
    model, out = label(lg.GraphClassifier(effort="low"), "in.parquet", max_rows=1200)
    assert model.encoder_.columns_.set_index("column")["gaps"]["until"] == 400
    assert_array_equal(out["labeled"], IS_LABELED)


def test_a_named_range_names_the_rows():
    table = NUMBERS.set_axis(pd.RangeIndex(5000, 2600, -2, name="ticket"))
    Path("in").mkdir()
    for at in range(2):
        table[600 * at : 600 * at + 600].to_parquet(f"in/{at}.parquet", row_group_size=100)
    assert_array_equal(label()[1]["ticket"], table.index)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (NUMBERS.drop(columns="b"), "lacks 'b'"),
        (NUMBERS.assign(e=1), "also has 'e'"),
        (NUMBERS.assign(b="x"), "'b' is (large_)?string there, and double elsewhere"),
        (None, "magic bytes"),
    ],
)
def test_a_file_that_differs_is_named_before_any_work(odd, message):
    write_folder(NUMBERS)
    Path("in/00.parquet").write_bytes(b"PAR1 cut short" if odd is None else odd.to_parquet())
    with pytest.raises(ValueError, match=f"00.parquet.*{message}"):
        label()
    assert not Path("out").exists()


def test_a_bad_value_outside_the_sample_is_put_down_to_its_file():
    table = NUMBERS.copy()
    write_folder(table)
    row = np.setdiff1d(np.arange(900, 1200), label()[0].results().index)[0]
    table.loc[row, "a"] = np.inf
    write_folder(table)
    with pytest.raises(ValueError, match=r"03.parquet.*inf"):
        label()
    assert not Path("out/_SUCCESS").exists()


def test_a_second_run_does_only_what_is_lacking():
    write_folder(NUMBERS)
    model, whole = label()
    before = versions()
    Path("out/part-000002.parquet").unlink()
    again, out = label(lg.Harmonic(n_jobs=1))
    assert {name for name, _ in versions().items() - before.items()} == {"part-000002.parquet"}
    assert_frame_equal(out, whole)
    assert_frame_equal(again.results(), model.results())


@pytest.mark.parametrize("change", ["labels", "fewer files", "method", "max_rows"])
def test_nothing_is_kept_from_another_job(change):
    write_folder(NUMBERS)
    label()
    before = versions()
    if change == "labels":
        NUMBERS[:300].assign(kind=NUMBERS["kind"].replace("ant", "bat")).to_parquet("in/00.parquet")
    if change == "fewer files":
        Path("in/03.parquet").unlink()
    _, out = label(lg.PGP() if change == "method" else None, max_rows=400 + (change == "max_rows"))
    assert not versions().items() & before.items()
    assert len(out) == (900 if change == "fewer files" else 1200)


def test_a_fit_that_fails_leaves_the_earlier_output():
    write_folder(NUMBERS)
    label()
    before = versions()
    with pytest.raises(ValueError, match="Raise max_rows"):
        label(max_rows=24)
    assert versions() == before


def test_only_an_earlier_output_is_replaced_and_by_one_job():
    write_folder(NUMBERS)
    label()
    with locked(Path("out/.lock"), ""), pytest.raises(ValueError, match="Another job"):
        label()
    part = pq.read_table("out/part-000001.parquet")
    pq.write_table(part.append_column("checked", part["reached"]), "out/part-000001.parquet")
    before = versions()
    with pytest.raises(ValueError, match=r"part-000001.parquet, which is not from an earlier"):
        label(lg.PGP())
    assert versions() == before
    with pytest.raises(ValueError, match="lies within"):
        lg.cluster.label(lg.Harmonic(), "in", "kind", "in/out")


@pytest.mark.parametrize("name", ["part-000001.parquet", "_model.lgz"])
def test_a_corrected_part_or_model_is_kept(name):
    write_folder(NUMBERS)
    model, _ = label()
    if name == "_model.lgz":
        lg.save(model, f"out/{name}")
    else:
        part = pq.read_table(f"out/{name}")
        pq.write_table(part.take(np.arange(len(part))[::-1]), f"out/{name}")
    before = versions()
    with pytest.raises(ValueError, match=f"{name}, which is not"):
        label(lg.PGP())
    assert versions() == before


def test_a_copied_output_with_a_report_in_it_is_resumed():
    write_folder(NUMBERS)
    line = "fit in --label kind --method Harmonic --model m.lgz --output"
    assert run([*line.split(), "first"]) == run(["report", "first/_model.lgz"]) == 0
    shutil.copytree("first", "out")
    before = versions()
    assert run([*line.split(), "out"]) == 0
    assert versions() == before
    assert Path("out/_model.html").exists()


@pytest.mark.parametrize("after", [f"part-00000{at}.parquet" for at in (0, 3)])
def test_without_locks_a_second_job_is_noticed(monkeypatch, after):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def rename_beside_another_job(old, new):
        rename(old, new)
        if Path(new).name == after and not theirs:
            theirs.append(None)
            theirs.append(label(lg.PGP())[1])

    write_folder(NUMBERS)
    rename, theirs = os.replace, []
    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setattr(os, "replace", rename_beside_another_job)
    with pytest.raises(ValueError, match="Another job has"):
        label()
    assert not Path("out/_SUCCESS").exists() or pd.read_parquet("out").equals(theirs[1])
    assert_frame_equal(label(lg.PGP())[1], theirs[1])


def test_the_output_is_no_more_readable_than_any_input():
    write_folder(NUMBERS)
    Path("in/01.parquet").chmod(0o600)
    assert (
        run(
            [
                "fit",
                "in",
                "--label",
                "kind",
                "--output",
                "out",
                "--method",
                "Harmonic",
                "--model",
                "m.lgz",
            ]
        )
        == 0
    )
    files = [Path("m.lgz"), *(Path("out", name) for name in versions())]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_the_command_takes_the_options_for_columns_and_its_model_predicts(capsys):
    write_folder(MIXED.assign(kind=MIXED["kind"].fillna("?"), secret="hush"))
    line = "fit in --label kind --id key --output out --method Harmonic --max-rows 400"
    line += " --unlabeled ? --categorical legs --ignore secret --model m.lgz"
    assert run(line.split()) == 0
    assert "Column 'legs'" in capsys.readouterr().err
    assert run([*line.split(), "--probabilities"]) == 0
    assert "resumed the fit" in capsys.readouterr().err
    out = pd.read_parquet("out")
    assert_array_equal(out["prediction"], TRUTH)
    assert_allclose(out.filter(like="probability_").max(axis=1), out["confidence"])
    assert "secret" not in lg.load("out/_model.lgz").feature_names_in_
    assert run(["predict", "m.lgz", "in/03.parquet", "--output", "new.parquet"]) == 0
    columns = ["key", "prediction"]
    assert_array_equal(pd.read_parquet("new.parquet")[columns], out[columns][900:])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label kind --output out --edges e.csv", "cannot be sampled"),
        ("--label kind --output out --suggest in/s.csv", "lies within in"),
        ("--label kind --output out --model out/m.lgz", "lies within out"),
        ("--label kind --output out.csv --max-rows 400", "names a file"),
        ("--label knd --output out", "no column 'knd'"),
        ("--label kind --output out --max-rows 10", "Raise --max-rows"),
        ("--output out", "--label"),
    ],
)
def test_the_command_names_what_it_cannot_do(flags, message, capsys):
    write_folder(NUMBERS)
    assert run(["fit", "in", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_mistyped_folder_is_named(capsys):
    assert run(["fit", "nowhere", "--label", "kind", "--output", "out"]) == 2
    assert "nowhere: No such file" in capsys.readouterr().err
