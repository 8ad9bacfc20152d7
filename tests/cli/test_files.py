"""Files as people really save them give the clean file's result, or a message that mends them."""

import csv
import gzip
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import labelgraph as lg

FIT = "fit in.csv --label kind --output out.csv"


@pytest.fixture
def clean(table, predictions):
    table.to_csv("clean.csv", index=False)
    return predictions("clean.csv --label kind")


def test_the_output_is_the_librarys_result_in_the_inputs_order(table, clean):
    model = lg.Harmonic().fit(table.drop(columns="kind"), table["kind"])
    assert clean["prediction"].tolist() == model.transduction_.tolist()
    assert clean["confidence"].astype(float).tolist() == model.label_distributions_.max(1).tolist()
    assert set(clean["reached"]) == {"True"}


def text(table, **options):
    return table.to_csv(index=False, **options)


HARMLESS = {
    "semicolons": lambda t: text(t, sep=";"),
    "tabs": lambda t: text(t, sep="\t"),
    "CRLF and a byte-order mark": lambda t: "\ufeff" + text(t, lineterminator="\r\n"),
    "carriage returns": lambda t: text(t, lineterminator="\r"),
    "blank lines": lambda t: "\n \n" + text(t).replace("\n", "\n\n") + ",,,\n  \n",
    "spaces": lambda t: text(t).replace(",", " , ").replace("\n", " \n "),
    "quotes": lambda t: "\ufeff" + text(t, quoting=csv.QUOTE_ALL),
    "empty columns": lambda t: text(t).replace("\n", ",,\n"),
    "short rows": lambda t: text(t).replace(",\n", "\n"),
    "-1 for a blank": lambda t: text(t.replace("", "-1")),
    "label first, in capitals": lambda t: text(t.iloc[:, [3, 0, 1, 2]].rename(columns=str.upper)),
    "a column with one value": lambda t: text(t.assign(town="Rome")),
    "Excel's line that names the separator": lambda t: "sep=|\n" + text(t, sep="|"),
    "ids in words": lambda t: text(t.assign(plot=[f"Plot number {at}" for at in range(90)])),
    "row numbers": lambda t: text(t.assign(n=range(90))),
    "ids": lambda t: text(t.assign(plot_id=np.arange(90) * 370 % 911)),
    "a NUL in a cell": lambda t: text(t.assign(town="Rome")).replace("Rome", "Rome\0"),
    "units": lambda t: text(t.assign(width=t["width"].map("{} cm".format))),
    "row names": lambda t: t.to_csv(quoting=csv.QUOTE_NONNUMERIC),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_difference(name, table, clean, predictions):
    Path("in.csv").write_bytes(HARMLESS[name](table).encode())
    assert predictions("in.csv --label kind")[clean.columns].equals(clean)


AMBIGUOUS = {
    "decimal commas": (lambda t: text(t, sep=";", decimal=",").encode(), "--decimal ,"),
    "Windows text": (lambda t: text(t).encode("cp1252"), "--encoding cp1252"),
    "Unicode text": (lambda t: text(t, sep="\t").encode("utf-16"), "--encoding utf-16"),
    "a title": (lambda t: f"Field survey\n\n{text(t)}".encode(), "--skip-rows 1"),
    "a padded title": (lambda t: f"Survey,,,\n{text(t)}".encode(), "--skip-rows 1"),
    "R's blanks": (lambda t: text(t.replace("", "NA")).encode(), "--unlabeled NA"),
    "question marks": (lambda t: text(t.replace("", "?")).encode(), "--unlabeled ?"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_the_message_names_the_option_that_mends_it(name, table, clean, predictions, refusal):
    content, option = AMBIGUOUS[name]
    Path("in.csv").write_bytes(content(table))
    assert option.split()[0] in refusal(FIT)
    assert predictions(f"in.csv --label kind {option}")[clean.columns].equals(clean)


@pytest.mark.parametrize("cell", ["", "heavy", "NA", "inf", "1_0"])
def test_one_bad_cell_is_located_and_can_be_imputed(cell, table, predictions, refusal):
    rest = table["height"].drop(40)
    table.assign(height=[*rest[:40], rest.median(), *rest[40:]]).to_csv("filled.csv", index=False)
    Path("in.csv").write_text("\n" + text(table.assign(height=[*rest[:40], cell, *rest[40:]])))
    if cell in ("", "NA"):
        assert predictions("filled.csv --label kind").equals(predictions("in.csv --label kind"))
        assert "Column 'height' is empty in 1 row." in predictions.log
    else:
        assert all(part in refusal(FIT) for part in ("Line 43", "'height'", "--impute"))
    assert predictions("filled.csv --label kind").equals(
        predictions("in.csv --label kind --impute")
    )
    assert "Column 'height' is empty in 1 row." in predictions.log


def test_imputing_never_hides_a_wrong_decimal_mark(table, refusal):
    Path("in.csv").write_text(text(table, sep=";", decimal=","))
    assert "--decimal" in refusal(FIT, "--impute")
    Path("in.csv").write_text(text(table))
    assert "--decimal" in refusal(FIT, "--impute", "--decimal", ",")


@pytest.mark.parametrize("names", [["007", "1.5", "1"], ["+1", "-2", "1e3"], ["NA", "None", "-1"]])
def test_labels_stay_as_typed(names, table, clean, predictions):
    renamed = dict(zip(["ant", "bee", "crème"], names, strict=True))
    table.replace(renamed).to_csv("in.csv", index=False)
    found = predictions("in.csv --label kind", *["--unlabeled", ""] * ("NA" in names))
    assert found["prediction"].equals(clean["prediction"].replace(renamed))


def test_labels_that_differ_in_case_or_spaces_are_one_class(table, clean, predictions):
    table.loc[table.index[table["kind"] == "bee"][:2], "kind"] = ["Bee", "bee "]
    table.to_csv("in.csv", index=False)
    assert predictions("in.csv --label kind").equals(clean)
    assert "one class, 'bee'" in predictions.log


@pytest.mark.parametrize("names", [["bee", "bee."], ["7", "007"]])
def test_labels_that_look_alike_stay_apart_with_a_note(names, table, predictions):
    table.replace(dict(zip(["ant", "bee"], names, strict=True))).to_csv("in.csv", index=False)
    assert set(predictions("in.csv --label kind")["prediction"]) == {*names, "crème"}
    assert "look alike" in predictions.log


def test_signs_beside_empty_cells_are_classes(table, predictions):
    table.assign(kind=table["kind"].map({"ant": "1", "bee": "-1"})).to_csv("in.csv", index=False)
    assert set(predictions("in.csv --label kind")["prediction"]) == {"1", "-1"}


def test_formulas_and_html_stay_text(table, command):
    names = {"ant": "=1+1", "bee": "<img src=x>", "crème": "@home"}
    table.replace(names).assign(**{"=id": "-A1"}).to_csv("<in>.csv", index=False)
    line = "fit <in>.csv --label kind --id =id --method PGP --probabilities --output"
    status, log = command(line, "out.csv", "--report", "report.html")
    assert (status, "leading apostrophe" in log) == (0, True)
    out = pd.read_csv("out.csv")
    assert set(out["prediction"]) == {"'=1+1", "<img src=x>", "'@home"}
    assert set(out["'=id"]) == {"'-A1"}
    page = Path("report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x" not in page
    assert "<in>" not in page
    command(line, "out.xlsx")
    cells = [cell for row in openpyxl.load_workbook("out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value in ("=1+1", "=id")} == {"s"}
    command(line, "out.parquet")
    assert set(pd.read_parquet("out.parquet")["prediction"]) == set(names.values())


@pytest.mark.parametrize("with_h5ad", [False, pytest.param(True, marks=pytest.mark.anndata)])
def test_every_format_gives_the_same_and_predicts_again(
    with_h5ad, table, clean, predictions, command
):
    X, codes = table.iloc[:, :3].to_numpy(), table["kind"].map({"ant": 0, "bee": 1, "crème": 2})
    table.to_parquet("in.parquet")
    table.to_excel("in.xlsx", index=False, startrow=1)
    Path("in.csv.gz").write_bytes(gzip.compress(text(table).encode()))
    np.save("in.npy", X)
    sp.save_npz("in.npz", sp.csr_array(X))
    dump_svmlight_file(X, codes.fillna(-1), "in.svm", zero_based=False)
    if with_h5ad:
        anndata.AnnData(X, table[["kind"]].rename(index=str)).write_h5ad("in.h5ad")
    Path("y.txt").write_text("\n".join(table["kind"]) + "\n")
    table[["kind"]].to_csv("y.csv", index=False)
    np.save("y.npy", codes)
    others = (
        *(f"in.{kind} --label kind" for kind in ("parquet", "xlsx", "csv.gz")),
        *(f"in.npy --labels {labels}" for labels in ("y.txt", "y.csv", "y.npy")),
        "in.npz --labels y.csv --label kind",
        "in.npz --labels clean.csv --label kind",
        "in.svm",
    )
    for line in ["in.h5ad --label kind"] if with_h5ad else others:
        found = predictions(line, "--model", "model.lgz")["prediction"]
        assert found.replace({"0": "ant", "1": "bee", "2": "crème"}).equals(clean["prediction"]), (
            line
        )
        assert command(f"predict model.lgz {line.split()[0]} --output new.csv")[0] == 0
        assert pd.read_csv("new.csv", dtype=str)["prediction"].equals(found), line


@pytest.mark.parametrize(
    "name", ["in.csv", "in.parquet", "in.xlsx", "in.npy", "in.npz", "in.h5ad", "in.svm"]
)
@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04\xff cut off"], ids=repr)
def test_a_missing_empty_or_damaged_file_is_named(name, content, refusal):
    if content is not None:
        Path(name).write_bytes(content)
    line = refusal(f"fit {name} --label kind --output out.csv")
    assert name in line or "no label" in line


@pytest.mark.parametrize("kind", ["excel", "parquet", "pickle"])
def test_a_binary_file_is_not_blamed_on_its_encoding(kind, table, refusal):
    getattr(table, f"to_{kind}")("in.xlsx")
    Path("in.xlsx").rename("in.csv")
    line = refusal(FIT)
    assert ("in.csv is a binary file" in line, "--encoding" in line) == (True, False)


def test_utf_16_with_no_mark_is_not_called_binary(table, clean, refusal, predictions):
    Path("in.csv").write_text(text(table), encoding="utf-16-le")
    assert "--encoding" in refusal(FIT)
    assert predictions("in.csv --label kind --encoding utf-16-le").equals(clean)


def test_sparks_last_date_is_a_gap(table, succeed):
    days = np.datetime64("2020-01-01", "us") + np.timedelta64(1, "D") * (np.arange(90) * 7 % 50)
    days[::3] = np.datetime64("9999-12-31")
    with_days = pa.Table.from_pandas(table).append_column("until", pa.array(days))
    pq.write_table(with_days, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    succeed("fit t.parquet --label kind --output o.csv --model m.lgz --set effort=low")
    assert lg.load("m.lgz").encoder_.columns_.set_index("column")["gaps"]["until"] == 30
