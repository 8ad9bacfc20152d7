"""Labelling on files alone: sheets go out, come back as people leave them, and lose no label."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import labelgraph as lg
from labelgraph.inference.fit import fit_of
from tests.samples import blobs

CLASSES = np.array(["ant", "beetle", "crème"])
# Ids that a spreadsheet would take for numbers, dates or formulas.
IDS = [f"{at:04}" for at in range(60)] + [str(2**62 + at) for at in range(30)]
IDS += [f"=A{at}" for at in range(15)] + [f"2024-1-{at + 1}" for at in range(15)]
FIT = "fit in.csv --id tag --output out.csv --model m.lgz --method Harmonic"
UPDATE = "update m.lgz in.csv --output out.csv"


@pytest.fixture
def rows(command):
    """Writes a table with no labels, and returns it with its true classes."""
    X, _, truth = blobs(120, 3, 1, n_features=3, spread=4)
    frame = pd.DataFrame(X.round(3), columns=[*"abc"]).assign(tag=IDS, soil=["+x", "loam"] * 60)
    frame.to_csv("in.csv", index=False)
    return frame.assign(truth=CLASSES[truth])


def read(path):
    reader = pd.read_excel if path.endswith("xlsx") else pd.read_csv
    return reader(path, dtype=str, keep_default_na=False)


def fill_in(path, rows, skip=2):
    """Label all but a few of a sheet's rows, and sort it. Returns the labels by position."""
    sheet = read(path)
    assert (sheet["label"] == "").all()
    if "tag" in sheet:
        places = pd.Index(rows["tag"]).get_indexer(sheet["tag"].str.lstrip("'"))
    else:
        places = sheet["row"].astype(int).to_numpy() - 1
    assert sheet["a"].astype(float).tolist() == rows["a"][places].tolist()
    sheet.loc[skip:, "label"] = rows["truth"].to_numpy()[places[skip:]]
    if path.endswith("xlsx"):
        book = openpyxl.load_workbook(path)
        for line, label in enumerate(sheet["label"], 2):
            book.active.cell(line, sheet.columns.get_loc("label") + 1, label or None)
        book.save(path)
    else:
        sheet.sort_values("b").to_csv(path, index=False)
    return rows["truth"][places[skip:]].to_dict()


def labels_of_the_model():
    labels = fit_of(lg.load("m.lgz")).labels
    return dict(zip(labels.indices.tolist(), labels.classes[labels.given].tolist(), strict=True))


def through_libreoffice(path):
    """Open a CSV file in Calc, save it as a workbook, and save that as CSV again."""
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    office = ["soffice", profile, "--headless", "--convert-to"]
    options = "Text - txt - csv (StarCalc):44,34,76"
    subprocess.run([*office, "xlsx", f"--infilter={options}", path], check=True)
    os.remove(path)
    subprocess.run([*office, f"csv:{options}", path.replace("csv", "xlsx")], check=True)


def three_rounds(succeed, rows, ids, method, resave=lambda path: None):
    succeed(f"suggest in.csv {ids} --count 12 --output 1.xlsx")
    given = fill_in("1.xlsx", rows, skip=1)
    outputs = "--output out.csv --count 30 --suggest"
    succeed(f"fit in.csv {ids} --labels 1.xlsx --model m.lgz {method} {outputs} 2.csv")
    assert labels_of_the_model() == given
    for sheet, following in (("2.csv", "3.xlsx"), ("3.xlsx", "4.csv")):
        new = fill_in(sheet, rows)
        assert len(new) == 28 and not set(new) & set(given)
        given |= new
        if sheet == "2.csv":
            resave(sheet)
        succeed(f"update m.lgz in.csv --labels {sheet} {outputs} {following}")
        assert labels_of_the_model() == given
    out = pd.read_csv("out.csv")
    assert np.flatnonzero(out["labeled"]).tolist() == sorted(given)
    assert np.mean(out["prediction"] == rows["truth"]) > 0.95
    return out


@pytest.mark.parametrize("ids", ["--id tag", "--ignore tag"])
def test_three_rounds(succeed, rows, ids):
    three_rounds(succeed, rows, ids, "--method Harmonic")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs Debian's libreoffice-calc")
def test_three_rounds_with_a_sheet_saved_by_libreoffice(succeed, rows):
    def resave(path):
        before = set(read(path)["tag"])
        through_libreoffice(path)
        assert set(read(path)["tag"]) != before, "Calc should have retyped some ids"

    out = three_rounds(succeed, rows, "--id tag", "", resave)
    assert {"novelty", "far_from_labels", "accepted"} <= set(out)


@pytest.fixture
def fitted(succeed, rows):
    """A model with 15 labels, and its sheet `next.csv` of 20 more rows."""
    rows[["tag", "truth"]][:15].set_axis(["tag", "label"], axis=1).to_csv("first.csv", index=False)
    succeed(f"{FIT} --labels first.csv --suggest next.csv")
    return rows["truth"][:15].to_dict()


def test_an_update_equals_a_fit_on_all_sheets_even_if_the_table_was_sorted(succeed, rows, fitted):
    fill_in("next.csv", rows)
    succeed(f"{FIT} --labels first.csv --labels next.csv".replace("m.lgz", "both.lgz"))
    expected = read("out.csv").set_index("tag")
    rows.drop(columns="truth").sort_values("c").iloc[:, ::-1].to_csv("in.csv", index=False)
    succeed(f"{UPDATE} --labels next.csv --suggest last.csv --summary s.json")
    found = read("out.csv").set_index("tag")
    assert found.index.str.lstrip("'").tolist() == rows.sort_values("c")["tag"].tolist()
    expected = expected.loc[found.index]
    assert found[["prediction", "labeled"]].equals(expected[["prediction", "labeled"]])
    assert np.allclose(found["confidence"].astype(float), expected["confidence"].astype(float))
    assert set(found["labeled"][read("last.csv")["tag"]]) == {"False"}
    for entry in json.loads(Path("s.json").read_text())["label_next"]:
        assert found.index[entry["row"] - 1].lstrip("'") == entry["tag"]


def test_ids_that_a_spreadsheet_retyped_are_found_by_their_keys(succeed, rows, fitted, refusal):
    given = fitted | fill_in("next.csv", rows, skip=0)
    sheet = read("next.csv")
    retyped = [f"{float(tag):.2E}" if tag.isdigit() else tag.lstrip("'") for tag in sheet["tag"]]
    sheet.assign(tag=retyped).to_csv("next.csv", index=False, sep=";")
    succeed(f"{UPDATE} --labels next.csv")
    assert labels_of_the_model() == given
    sheet.assign(tag=sorted(sheet["tag"])).to_csv("next.csv", index=False)
    assert "sorted without the others" in refusal(f"{UPDATE} --labels next.csv")


def test_a_mistyped_class_is_pointed_out_and_can_be_mended(succeed, rows, fitted):
    def update(*labels):
        pd.DataFrame({"tag": IDS[20:23], "label": labels}).to_csv("more.csv", index=False)
        return succeed(f"{UPDATE} --labels more.csv")

    log = update("beetel", " ANT", "wasp")
    assert "warning: The class 'beetel', with 1 of the labels, looks like 'beetle'" in log
    assert "The class 'wasp' is new" in log
    assert "'beetel' becomes 'beetle'" in update("beetle", "", "")
    assert labels_of_the_model() == fitted | {20: "beetle", 21: "ant", 22: "wasp"}


def test_whole_numbers_stay_the_same_classes_through_a_sheet(succeed, rows):
    codes = rows["truth"].map({"ant": 10, "beetle": 2, "crème": 3}).astype("Int64")
    rows.drop(columns="truth").assign(kind=codes[:15]).to_parquet("in.parquet")
    pd.DataFrame({"tag": IDS[20:22], "label": ["10", "4"]}).to_csv("more.csv", index=False)
    expected = codes[:15].to_dict() | {20: 10, 21: 4}
    line = FIT.replace("in.csv", "in.parquet") + " --label kind"
    succeed(f"{line} --labels more.csv")
    assert labels_of_the_model() == expected
    succeed(line)
    succeed("update m.lgz in.parquet --labels more.csv --output out.csv")
    assert labels_of_the_model() == expected


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_that_holds_labels_is_never_overwritten(succeed, refusal, rows, fitted, name):
    for _ in range(2):
        succeed(f"suggest in.csv --id tag --count 5 --output {name}")
    fill_in(name, rows, skip=4)
    before = Path(name).read_bytes(), Path("m.lgz").read_bytes()
    for line in (
        f"suggest in.csv --id tag --output {name}",
        f"{FIT} --labels first.csv --suggest {name}",
        f"{FIT} --labels first.csv".replace("out.csv", name),
        f"{UPDATE} --labels first.csv --suggest {name}",
        f"predict m.lgz in.csv --output {name}",
    ):
        assert "is left as it is" in refusal(line)
    assert "named twice" in refusal(f"{FIT} --labels {name} --suggest {name}")
    assert (Path(name).read_bytes(), Path("m.lgz").read_bytes()) == before


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_an_update_replaces_the_sheet_whose_labels_it_has_saved(
    succeed, refusal, rows, fitted, name
):
    line, given = f"{UPDATE} --labels {name} --suggest {name} --count 5", fitted
    succeed(f"{UPDATE} --suggest {name} --count 5")
    for _ in range(2):
        given |= fill_in(name, rows, skip=0)
        succeed(line)
        assert labels_of_the_model() == given
    if name.endswith("xlsx"):
        book = openpyxl.load_workbook(name)
        book.create_sheet("Remarks")["A1"] = "ask Kim"
        book.save(name)
    else:
        read(name).assign(remark="ask Kim").to_csv(name, index=False)
    before = Path(name).read_bytes()
    assert "is left as it is" in refusal(line)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("ids", ["--id tag", "--ignore tag"])
@pytest.mark.parametrize("rename", [str.upper, str.title, {"label": "kind"}, {"label": "KIND"}])
def test_a_sheet_adds_to_the_tables_labels_whatever_its_headings(succeed, rows, ids, rename):
    rows.drop(columns="truth").assign(kind=rows["truth"][:15]).to_csv("in.csv", index=False)
    line = f"{FIT.replace('--id tag', ids)} --label kind"
    succeed(f"{line} --suggest next.csv")
    expected = rows["truth"][:15].to_dict() | fill_in("next.csv", rows)
    read("next.csv").rename(columns=rename).to_csv("next.csv", index=False)
    for again in (UPDATE, line):
        succeed(f"{again} --labels next.csv")
        assert labels_of_the_model() == expected


@pytest.mark.parametrize("start", [f"{FIT} --labels first.csv", UPDATE])
def test_a_row_on_which_two_files_disagree_is_named_and_has_no_label(succeed, rows, fitted, start):
    one, two, three, four = (IDS[at] for at in [at for at in range(60) if at not in fitted][:4])
    Path("kim.csv").write_text(f"tag,label\n{one},ant\n{two},Wasp\n{three},ant\n{four},ant\n")
    Path("lee.csv").write_text(f"tag,label\n{one},beetle\n{two},wasp\n{three},\n{four},moth\n")
    found, model = [], Path("m.lgz").read_bytes()
    for files in ("kim.csv --labels lee.csv", "lee.csv --labels kim.csv"):
        Path("m.lgz").write_bytes(model)
        log = succeed(f"{start} --labels {files} --force")
        assert f"'{one}' is 'ant' in kim.csv and 'beetle' in lee.csv. '{four}' is 'ant'" in log
        assert "disagree on 2 rows" in log
        assert labels_of_the_model() == fitted | {int(two): "Wasp", int(three): "ant"}
        found.append(Path("out.csv").read_text())
    assert found[0] == found[1]


def test_numbers_on_which_two_files_disagree_are_unknown(succeed, rows):
    known = pd.DataFrame({"tag": IDS[:20], "size": np.arange(20.0)})
    known.to_csv("kim.csv", index=False)
    Path("lee.csv").write_text("tag,size\n0003,3\n0004,4.5\n0030,7\n")
    line = FIT.replace("Harmonic", "GraphRegressor --set effort=low")
    assert "1 row, for" in succeed(f"{line} --labels kim.csv --labels lee.csv")
    assert {*np.flatnonzero(read("out.csv")["labeled"] == "True")} == {*range(20), 30} - {4}


def test_text_in_a_sheet_stays_text(succeed, rows):
    succeed("suggest in.csv --id tag --count 120 --output all.xlsx")
    cells = {cell.value: cell for row in openpyxl.load_workbook("all.xlsx").active for cell in row}
    assert {cells[text].data_type for text in (*IDS, "+x")} == {"s"}
    assert cells[None].number_format == "@"
    succeed("suggest in.csv --id tag --count 120 --output all.csv")
    assert {"'=A1", "0007"} <= set(read("all.csv")["tag"])
    assert set(read("all.csv")["soil"]) == {"'+x", "loam"}


def test_another_table_is_refused(succeed, refusal, rows, fitted):
    table, line = rows.drop(columns="truth"), f"{UPDATE} --labels first.csv"
    for other, cause in (
        (table[1:], "119 rows, but the model has 120"),
        (table.replace({"tag": {"0003": "x"}}), "lacks the id '0003'"),
        (table.assign(a=table["a"].to_numpy()[::-1]), "Line 2 of the table is not as it was"),
    ):
        other.to_csv("in.csv", index=False)
        assert cause in refusal(line)


def test_a_sheet_of_row_numbers_notices_a_sorted_table(succeed, refusal, rows):
    succeed("suggest in.csv --ignore tag --output sheet.csv")
    fill_in("sheet.csv", rows)
    rows.drop(columns="truth").sort_values("a").to_csv("in.csv", index=False)
    assert "been sorted" in refusal("fit in.csv --ignore tag --labels sheet.csv --output out.csv")


def test_a_kill_while_the_model_is_written_leaves_the_old_one(rows, fitted):
    fill_in("next.csv", rows)
    program = (
        "import os, numpy\n"
        "numpy.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)\n"
        "import labelgraph.__main__"
    )
    done = subprocess.run([sys.executable, "-c", program, *UPDATE.split(), "--labels", "next.csv"])
    assert done.returncode == -signal.SIGKILL
    assert labels_of_the_model() == fitted


def test_a_second_update_is_told_to_wait(succeed, refusal, rows, fitted, monkeypatch):
    given, update = fitted | fill_in("next.csv", rows), lg.Harmonic.update
    Path("more.csv").write_text("tag,label\n0000,wasp\n")
    second = "update m.lgz in.csv --labels more.csv --output other.csv"

    def beside_another(model, y):
        assert "Wait for it to end" in refusal(second)
        return update(model, y)

    with monkeypatch.context() as patch:
        patch.setattr(lg.Harmonic, "update", beside_another)
        succeed(f"{UPDATE} --labels next.csv")
    succeed(second)
    assert labels_of_the_model() == given | {0: "wasp"}


@pytest.mark.parametrize("flag", ["", "--label kind"])
def test_edits_of_the_tables_column_count_and_its_old_cells_undo_nothing(succeed, rows, flag):
    table = rows.rename(columns={"truth": "kind"})
    table.loc[15:, "kind"] = "?"
    table.to_csv("in.csv", index=False)
    succeed(f"{FIT} --label kind --unlabeled ?")
    Path("more.csv").write_text("tag,label\n0000,wasp\n")
    succeed(f"{UPDATE} {flag} --labels more.csv")
    table.loc[[1, 2, 40], "kind"] = ["moth", "", "Ant "]
    table[::-1].to_csv("in.csv", index=False)
    succeed(f"{UPDATE} {flag}")
    kept = rows["truth"][3:15].to_dict()
    assert labels_of_the_model() == kept | {0: "wasp", 1: "moth", 40: "ant"}


@pytest.mark.parametrize("ids", ["--id tag", "--ignore tag"])
def test_a_skipped_row_is_never_asked_for_again(succeed, rows, ids):
    succeed(f"suggest in.csv {ids} --count 30 --output 0.csv")
    asked, outputs = set(), "--output out.csv --count 30 --summary s.json --suggest"
    for number in range(4):
        sheet = set(read(f"{number}.csv")["a"])
        assert len(sheet) == 30 and not sheet & asked
        asked |= sheet
        fill_in(f"{number}.csv", rows, skip=15)
        start = f"fit in.csv {ids} --method Harmonic --model m.lgz"
        start = "update m.lgz in.csv" if number else start
        succeed(f"{start} --labels {number}.csv {outputs} {number + 1}.csv")
    assert read("4.csv").empty
    assert json.loads(Path("s.json").read_text())["label_next"] == []


def test_an_update_never_replaces_one_that_ended_meanwhile(refusal, rows, fitted, monkeypatch):
    fill_in("next.csv", rows)
    update = lg.Harmonic.update

    def beside_another(model, y):
        lg.save(model, "m.lgz")
        return update(model, y)

    monkeypatch.setattr(lg.Harmonic, "update", beside_another)
    assert "Another command has replaced" in refusal(f"{UPDATE} --labels next.csv")
