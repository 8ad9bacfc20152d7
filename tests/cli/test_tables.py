"""Tables that are irregular, or that hold more than numbers: the right values, or the cause."""

import csv
import errno
import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.io import mmwrite
from sklearn.datasets import dump_svmlight_file

from labelgraph.io import delimited, table_files
from labelgraph.io.datasets import read_for_fit
from labelgraph.io.files import Dialect
from labelgraph.io.roles import Roles
from labelgraph.tables.fitting import learn_features
from labelgraph.tables.parts import Category

FIT = "fit in.csv --label kind --output out.csv"


@pytest.fixture
def clean(table, predictions):
    table.to_csv("clean.csv", index=False)
    return predictions("clean.csv --label kind")


@pytest.fixture
def read(tmp_path):
    """Reads a text as `fit` would, and keeps the notes."""

    def call(text, roles=None, **dialect):
        call.notes, path = [], tmp_path / "in.csv"
        path.write_text(text, encoding="utf-8")
        found = read_for_fit(path, Dialect(**dialect), roles or Roles(), None, call.notes.append)
        features, encoding = learn_features(found.X)
        X = pd.DataFrame(features, columns=encoding.feature_names())
        return SimpleNamespace(**vars(found) | {"X": X, "features": features})

    return call


def test_numbers_are_read_to_the_last_bit_across_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((700, 20)) * 10.0 ** rng.integers(-30, 30, (700, 20))
    lines = [",".join(f"c{at}" for at in range(20)), *(",".join(map(repr, r)) for r in X.tolist())]
    assert_array_equal(read("\n".join(lines)).X, X)
    lines[650] = lines[650].replace(",", ",,", 1)
    with pytest.raises(ValueError, match="Line 651 has 21 values, not 20"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("cells", "dialect", "expected"),
    [
        (["+1", ".5", "2.", "1E3"], {}, [1, 0.5, 2, 1000]),
        ([" 1", "2\t", "\u22123", "TRUE", "false", "４．５"], {}, [1, 2, -3, 1, 0, 4.5]),
        (["1.234,5", "-0,25"], {"decimal": ",", "thousands": "."}, [1234.5, -0.25]),
        (["1 234.5", "7"], {"thousands": " "}, [1234.5, 7]),
    ],
)
def test_spellings_of_numbers(read, cells, dialect, expected):
    text = "a;b\n" + "".join(f"{cell};0\n" for cell in cells)
    assert read(text, **dialect).X["a"].tolist() == expected


@pytest.mark.parametrize("sep", [",", "\t", " ", "§", "::"])
@pytest.mark.parametrize("named", [True, False])
def test_quotes_mean_the_same_with_any_separator(read, sep, named):
    labels = ["red ant", "", f"a{sep} b", 'say "hi", "ho"', "two\nlines"]
    quoted = ['"{}"'.format(label.replace('"', '""')) for label in labels]
    text = f'"x"{sep}"kind"\n' + "".join(f"{at}{sep}  {cell}\n" for at, cell in enumerate(quoted))
    given = {" ": r"\s+"}.get(sep, sep) if named or sep == "::" else None
    found = read(text, Roles("kind"), sep=given)
    assert (found.labels.tolist(), found.X["x"].tolist()) == (labels, [0, 1, 2, 3, 4])


@pytest.mark.parametrize(("sep", "flag"), [("\t", "--sep tab"), (",", ""), (" ", "--sep space")])
@pytest.mark.parametrize("second", ['"small', 'small"', "small"])
@pytest.mark.parametrize(("position", "gap"), [(0, 30), (4, 30), (4, 1)])
def test_a_stray_quote_never_swallows_rows(table, refusal, sep, flag, second, position, gap):
    table = table.rename(columns={"wet mass": "mass"}).replace("", "-1")
    table.insert(position, "remark", "none")
    table.loc[[10, 10 + gap], "remark"] = '"big', second
    Path("in.csv").write_text("\n".join(sep.join(map(str, r)) for r in [table, *table.values]))
    assert "Line 12 has a stray quote" in refusal(f"{FIT} --ignore remark {flag}")


def test_a_quote_left_open_on_the_last_line(read):
    with pytest.raises(ValueError, match=r"Line 3 has a quote .* never closed"):
        read('a,b,c\n1,2,3\n4,"5,6\n')


def test_a_quote_left_open_for_longer_than_a_block(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 256)
    with pytest.raises(ValueError, match=r"Line 3 .* stray quote"):
        read('a,b\n1,2\n3,"4\n' + "5,6\n" * 1000)


def test_the_first_row_may_hold_a_long_text(read):
    found = read(f"x,prose\n1,{'a' * 200_000}\n", Roles(ids=["prose"]))
    assert len(found.ids["prose"][0]) == 200_000


def test_prose_may_hold_quotes_commas_and_lines(read):
    prose = ['5" tall', "Dear Ann, hi\nthanks, Bob", "a, b, c, d\n" * 5, "end"]
    text = 'x,prose,y\n1,5" tall,2\n' + "".join(f'3,"{cell}",5\n' for cell in prose[1:])
    assert read(text, Roles(ids=["prose"])).ids["prose"].tolist() == [p.strip() for p in prose]
    with pytest.raises(ValueError, match="Line 13, column 'y': 'oops'"):
        read(text + "\n4,z,oops\n", Roles(ids=["prose"]))


@pytest.mark.parametrize("line", [2, 3, 4097, 5001])
def test_a_row_of_another_width_is_named(read, line):
    lines = ["a,b,kind", *["1.5,2.5,7"] * 5000]
    lines[line - 1] = "1.5,2.5,7,8"
    with pytest.raises(ValueError, match=f"Line {line} has 4 values, not 3"):
        read("\n".join(lines), Roles("kind"))
    lines[line - 1] = "1.5,7"
    labels = read("\n".join(lines), Roles("kind")).labels
    assert labels.index[labels == ""].tolist() == [line]
    assert read.notes[0].startswith(f"Line {line} has 2 values, not 3")
    with pytest.raises(ValueError, match=f"Line {line} has 2 values.*before the column 'kind'"):
        read("\n".join(lines))


@pytest.mark.parametrize("sep", [" ", "\t"])
def test_r_writes_row_names_with_no_heading(table, clean, predictions, sep):
    table.index = [f"plot {at}" for at in range(90)]
    table.to_csv("in.txt", sep=sep, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    found = predictions("in.txt --label kind")
    assert found[clean.columns].equals(clean)
    assert found.iloc[:, 0].tolist() == table.index.tolist()


def test_a_separator_after_each_row_is_not_taken_for_row_names(read):
    with pytest.raises(ValueError, match="Line 2 has 3 values, not 2"):
        read("a,b\n1,2,\n3,4,\n")


def test_one_message_names_every_column_in_doubt(table, clean, refusal, predictions):
    day, cost = (["01/02/2024", "03/02/2024"] * 45), [f"{'$$€'[at % 3]}{at}" for at in range(90)]
    table.assign(day=day, cost=cost, size=["?!", *range(89)]).to_csv("in.csv", index=False)
    message = refusal(FIT)
    for part in ("'day': '01/02/2024' may", "--date-order MDY", "Line 4, column 'cost'", "'?!'"):
        assert part in message
    assert predictions("in.csv --label kind --ignore day --ignore cost --ignore size").equals(clean)


def test_new_dates_are_read_in_the_order_of_the_fit(table, predictions, command):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(90) % 12 * 7 % 12, "D")
    table.assign(day=days).to_csv("iso.csv", index=False)
    table.assign(day=days.strftime("%d.%m.%Y")).to_csv("in.csv", index=False)
    expected = predictions("iso.csv --label kind")
    assert predictions("in.csv --label kind --date-order DMY --model m.lgz").equals(expected)
    for name in ("iso", "in"):
        assert command(f"predict m.lgz {name}.csv --output {name}.out.csv")[0] == 0
    assert Path("in.out.csv").read_text() == Path("iso.out.csv").read_text()


def test_numeric_keeps_a_count_of_the_rows(read):
    text = "n,x\n" + "".join(f"{at},0.5\n" for at in range(30))
    assert read(text).features.shape == (30, 1)
    assert "--numeric" in read.notes[0]
    assert read(text, Roles(numeric=["n"])).features[:, 0].tolist() == list(range(30))


def test_numbers_that_may_be_a_spreadsheets_dates_stay_numbers_with_a_note(read):
    assert read("day,pay\n45000,45000\n45300,90000\n").X["day"].tolist() == [45000, 45300]
    assert read.notes == [
        "Column 'day' is read as numbers. If they are dates, format them as dates."
    ]


def test_a_total_is_refused_by_fit_and_by_predict(table, predictions, refusal):
    table.assign(plot=[*range(89), "Total:"]).to_csv("in.csv", index=False)
    assert "Line 91, the last, is called 'Total:'" in refusal(f"{FIT} --id plot")
    table.to_csv("clean.csv", index=False)
    predictions("clean.csv --label kind --model m.lgz")
    assert "is called 'Total:'" in refusal("predict m.lgz in.csv --output new.csv")


@pytest.mark.parametrize("drop", [True, False])
def test_the_index_of_a_parquet_file_names_its_rows(table, clean, predictions, drop):
    ids = np.arange(90) ** 2
    table.assign(plot=ids).set_index("plot", drop=drop).to_parquet("in.parquet")
    found = predictions("in.parquet --label kind", *["--id", "plot"] * (not drop))
    assert found[clean.columns].equals(clean)
    assert found["plot"].tolist() == list(map(str, ids))


def test_spellings_of_a_category_are_one(read):
    found = read("town\nSão Paulo\nsa\u0303o  paulo\nRome\n", Roles(categorical=["town"]))
    assert list(found.X) == ["town=rome", "town=são paulo"]
    assert_array_equal(found.features, [[0, 1], [0, 1], [1, 0]])
    assert "one category" in read.notes[0]
    assert_array_equal(read("town\nOslo\nOslo.\nRome\n").features, [[1, 0], [1, 0], [0, 1]])


def test_an_older_model_keeps_the_categories_that_it_split():
    towns = np.array(["New York", "New  York", "Sa\u0303o", "São", "Oslo"], object)
    X = Category(["new  york", "new york", "sa\u0303o"]).encode(towns)
    assert_array_equal(X, np.eye(4)[[1, 0, 2, 2, 3], :3])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_code_in_parquet_is_text(table, predictions, dtype):
    table.assign(month=pd.Series(["2024_01", "2024_02"] * 45, dtype=dtype)).to_parquet("in.parquet")
    predictions("in.parquet --label kind")
    assert "'month': a feature for each of 2 categories" in predictions.log


@pytest.mark.parametrize("dtype", ["Int64", "float64", "category"])
def test_parquet_keeps_ids_and_integer_labels(table, clean, command, dtype):
    codes = {"ant": 10, "bee": 2, "crème": 3}
    ids = [None, *range(2**62, 2**62 + 89)]
    table = table.assign(kind=table["kind"].map(codes).astype(dtype), n=pd.array(ids, "Int64"))
    table.rename(index="cell {}".format).to_parquet("in.parquet")
    assert (
        command("fit in.parquet --label kind --id n --method Harmonic --output o.parquet")[0] == 0
    )
    found = pd.read_parquet("o.parquet")
    assert found["n"].array.equals(table["n"].array)
    assert found.iloc[:, 0].tolist() == [f"cell {at}" for at in range(90)]
    assert found["prediction"].dtype.kind == "i"
    assert found["prediction"].tolist() == clean["prediction"].map(codes).tolist()


def test_nan_among_parquets_labels_is_a_blank(table, clean, predictions):
    codes = {"ant": 10, "bee": 2, "crème": 3}
    columns = {name: table[name].to_numpy() for name in table.columns[:3]}
    pq.write_table(pa.table(columns | {"kind": table["kind"].map(codes).to_numpy()}), "in.parquet")
    expected = clean["prediction"].map(codes).astype(str)
    assert predictions("in.parquet --label kind")["prediction"].tolist() == expected.tolist()


def test_a_parquet_column_of_lists_is_features(table, clean, predictions, command, refusal):
    vectors = table.iloc[:, :3].to_numpy().tolist()
    frame = pd.DataFrame({"vector": vectors, "tags": [["a", "b"]] * 90, "kind": table["kind"]})
    frame.to_parquet("in.parquet")
    assert predictions("in.parquet --label kind --ignore tags --model m.lgz").equals(clean)
    assert command("predict m.lgz in.parquet --output new.csv")[0] == 0
    assert pd.read_csv("new.csv")["prediction"].tolist() == clean["prediction"].tolist()
    frame.assign(vector=[[*row, 1.0] for row in vectors]).to_parquet("in.parquet")
    assert "as long as those of the fit" in refusal("predict m.lgz in.parquet --output o.csv")
    frame.assign(vector=[*vectors[:89], [1.0]]).to_parquet("in.parquet")
    assert "Line 90, column 'vector'" in refusal("fit in.parquet --label kind --output o.csv")


def test_a_sheet_of_labels_keeps_its_blank_rows(table, clean, predictions):
    table.loc[89, "kind"] = clean["prediction"][89]
    table[["kind"]].to_excel("y.xlsx", index=False)
    found = predictions("clean.csv --ignore kind --labels y.xlsx")
    assert (found["labeled"] == "True").tolist() == (table["kind"] != "").tolist()


@pytest.mark.parametrize("name", ["y.csv", "y.xlsx", "y.parquet"])
def test_labels_are_joined_on_the_id(table, clean, predictions, refusal, name):
    table = table.assign(plot=np.arange(90) * 7)
    table.drop(columns="kind").to_csv("in.csv", index=False)
    write = getattr(pd.DataFrame, {"y.csv": "to_csv", "y.xlsx": "to_excel"}.get(name, "to_parquet"))
    shuffled = table[["kind", "plot"]].sample(frac=1, random_state=0)
    for labels, flag in ((shuffled, "--label kind"), (shuffled[shuffled["kind"] != ""], "")):
        write(labels, name, index=False)
        assert predictions(f"in.csv --id plot --labels {name} {flag}")[clean.columns].equals(clean)
    line = f"fit in.csv --id plot --labels {name} --output o.csv"
    write(shuffled.replace({"plot": {14: 15}}), name, index=False)
    assert "are not in the table: '15'" in refusal(line)
    write(shuffled.replace({"plot": {14: 21}}), name, index=False)
    assert "are repeated: '21'" in refusal(line)


def test_ids_that_repeat_match_only_in_the_same_order(table, clean, predictions, refusal):
    table = table.assign(site=["north", "south"] * 45)
    table.drop(columns="kind").to_csv("in.csv", index=False)
    table[["site", "kind"]].to_csv("y.csv", index=False)
    assert predictions("in.csv --id site --labels y.csv --label kind")[clean.columns].equals(clean)
    table[["site", "kind"]][:2].to_csv("y.csv", index=False)
    assert "several rows" in refusal("fit in.csv --id site --labels y.csv --output o.csv")


def test_row_names_are_joined_but_mere_counts_are_not(table, clean, predictions, refusal):
    X, y = table.drop(columns="kind"), table[["kind"]]
    X.rename(index="c{}".format).to_csv("in.csv")
    y.rename(index="c{}".format)[::-1].to_csv("y.csv")
    assert predictions("in.csv --labels y.csv --label kind")[clean.columns].equals(clean)
    X.set_axis(X.index[::-1]).to_csv("in.csv")
    y.to_csv("y.csv")
    assert "by position" in refusal("fit in.csv --labels y.csv --label kind --output o.csv")


@pytest.mark.anndata
def test_labels_are_joined_on_the_names_of_cells(table, clean, predictions):
    obs = table[["kind"]].rename(index="c{}".format)
    anndata.AnnData(table.iloc[:, :3].to_numpy(), obs[[]]).write_h5ad("in.h5ad")
    obs[::-1].to_csv("y.csv", index_label="obs_names")
    assert predictions("in.h5ad --labels y.csv")[clean.columns].equals(clean)


def test_other_formats_of_cells_are_named_with_their_conversion(refusal):
    Path("run").mkdir()
    mmwrite("run/matrix.mtx", sp.eye(3))
    for name in ("run", "run/matrix.mtx"):
        assert "read_10x_mtx" in refusal(f"fit {name} --label kind --output o.csv")
    for name in ("in.h5", "in.h5ad"):
        with h5py.File(name, "w") as file:
            file["matrix/data"] = [1, 2]
        assert "read_10x_h5" in refusal(f"fit {name} --label kind --output o.csv")


def test_svmlight_signs_and_unknown_indices(table, predictions, command, refusal):
    X, y = table.iloc[:, :3].to_numpy(), table["kind"].map({"ant": 1, "bee": -1}).fillna(0)
    dump_svmlight_file(X, y, "in.svm")
    assert "--unlabeled 0" in refusal("fit in.svm --output o.csv")
    fitted = predictions("in.svm --unlabeled 0 --model m.lgz")["prediction"]
    assert (set(fitted), "warning" in predictions.log) == ({"1", "-1"}, False)
    dump_svmlight_file(np.c_[X, np.arange(90) * 100], y, "new.svm")
    status, log = command("predict m.lgz new.svm --output new.csv")
    assert (status, "89 values are ignored" in log) == (0, True)
    assert pd.read_csv("new.csv", dtype=str)["prediction"].tolist() == fitted.tolist()


def test_a_failing_disk_is_not_called_bad_input(clean, command, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "the disk")

    monkeypatch.setattr(table_files, "read_text", fail)
    status, log = command("fit clean.csv --label kind --output new.csv")
    assert (status, log) == (1, "labelgraph: error: clean.csv: Input/output error\n")


def test_gzipped_outputs(clean, command, refusal):
    line = "fit clean.csv --label kind --method Harmonic --output"
    assert "Leave out the .gz" in refusal(line, "x.parquet.gz")
    assert command(line, "x.csv.gz")[0] == 0
    packed = Path("x.csv.gz").read_bytes()
    assert gzip.decompress(packed) == Path("out.csv").read_bytes()
    assert packed[10:].startswith(b"x.csv\0")


def test_a_short_row_is_refused_where_others_write_their_empty_last_value(read):
    rows = [f"{at}.5,{at % 7}.25,{at % 2 if at % 5 == 0 else ''}" for at in range(30)]
    assert len(read("\n".join(["a,b,kind", *(r.rstrip(",") for r in rows)]), Roles("kind")).X) == 30
    rows[15] = rows[15].partition(",")[2]
    with pytest.raises(ValueError, match="Line 17 has 2 values, not 3, though other lines"):
        read("\n".join(["a,b,kind", *rows]), Roles("kind"))


def test_json_lines_are_a_table(table, clean, predictions, refusal):
    rows = table.assign(id=[2**60 + at for at in range(90)]).to_dict("records")
    lines = [json.dumps({name: one for name, one in row.items() if one != ""}) for row in rows]
    Path("in.jsonl").write_text("\n".join(lines) + "\n\n")
    found = predictions("in.jsonl --id id --label kind")
    assert found.pop("id").tolist() == [str(row["id"]) for row in rows]
    assert found.equals(clean)
    Path("in.jsonl").write_text("\n".join([*lines[:3], lines[3][:-1]]))
    assert "Line 4 is not JSON" in refusal(FIT.replace("in.csv", "in.jsonl"))


def test_an_unknown_ending_is_named_if_the_file_is_no_table(table, clean, predictions, refusal):
    table.to_csv("in.data", index=False)
    assert predictions("in.data --label kind").equals(clean)
    Path("in.arff").write_text("@relation r\n@attribute x numeric\n@data\n1,a\n")
    assert "ending .arff is not one of the formats" in refusal(FIT.replace("in.csv", "in.arff"))


def test_a_typed_infinity_is_named_or_made_a_gap(table, predictions, refusal, succeed):
    table.assign(width=table["width"].mask(table.index == 4)).to_parquet("gap.parquet")
    table.assign(width=table["width"].mask(table.index == 4, np.inf)).to_parquet("in.parquet")
    assert "Line 5, column 'width'" in refusal(FIT.replace("in.csv", "in.parquet"))
    expected = predictions("gap.parquet --label kind --impute")
    assert predictions("in.parquet --label kind --impute").equals(expected)
    table.to_parquet("whole.parquet")
    predictions("whole.parquet --label kind --model m.lgz")
    assert "Line 5, column 'width'" in refusal("predict m.lgz in.parquet --output p.csv")
    succeed("predict m.lgz in.parquet --output p.csv --impute")
    succeed("predict m.lgz gap.parquet --output q.csv")
    assert Path("p.csv").read_text() == Path("q.csv").read_text()
