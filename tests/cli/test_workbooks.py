"""A workbook gives what its CSV would, or a message that names the cell."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

FIT = "fit in.xlsx --label kind --output out.csv"
NO_VALUE = r"(?<=</f>)(<v ?/>|<v></v>)"


@pytest.fixture
def clean(table, predictions):
    table.to_csv("clean.csv", index=False)
    return predictions("clean.csv --label kind")


def save_edited(book, pattern, replacement):
    """Save as in.xlsx, with a change to the XML that openpyxl cannot make."""
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("in.xlsx", "w") as edited:
        for name in plain.namelist():
            edited.writestr(name, re.sub(pattern, replacement, plain.read(name).decode()))


def workbook(table, *before):
    book = openpyxl.Workbook()
    book.active.title = "data"
    for row in [list(table), *table.replace("", None).to_numpy().tolist()]:
        book.active.append(row)
    for title in before:
        book.create_sheet(title, 0)
    return book


def test_the_first_visible_sheet_is_read_and_the_others_named(table, clean, predictions, refusal):
    book = workbook(table, "lookup")
    book.save("in.xlsx")
    line = "fit in.xlsx --label kind --output o.csv"
    assert all(part in refusal(line) for part in ("is empty", "--sheet"))
    assert "are 'lookup', 'data'" in refusal(line, "--sheet", "Data1")
    assert predictions("in.xlsx --label kind --sheet data").equals(clean)
    book["lookup"].append(["code", "kind"])
    book["lookup"].sheet_state, book.active = "hidden", 1
    book.save("in.xlsx")
    assert predictions("in.xlsx --label kind").equals(clean)
    assert "also has 'lookup'; --sheet" in predictions.log


def test_an_error_or_a_bare_formula_is_no_label(table, clean, predictions, refusal):
    book, row = workbook(table), table.index[table["kind"] == ""][0] + 2
    for content, shown in (("=A1", "a formula with no"), ("#REF!", "#REF!"), ("#N/A", "#N/A")):
        book.active[f"D{row}"] = content
        book.save("in.xlsx")
        assert f"D{row} holds {shown}" in refusal(FIT)
    assert predictions("in.xlsx --label kind --unlabeled #N/A").equals(clean)
    book.active["B7"] = "#DIV/0!"
    book.save("in.xlsx")
    assert ": B7 holds #DIV/0!" in refusal(f"{FIT} --unlabeled #N/A")


def test_a_formula_gives_its_stored_value(table, clean, predictions):
    book, row = workbook(table), table.index[table["kind"] == ""][0] + 2
    book.active["A2"], book.active[f"D{row}"] = "=1", "=2"
    book.save("bare.xlsx")
    with zipfile.ZipFile("bare.xlsx") as bare, zipfile.ZipFile("in.xlsx", "w") as calculated:
        for name in bare.namelist():
            xml = bare.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            xml = xml.replace("<f>1</f><v>", f"<f>1</f><v>{table.iloc[0, 0]}")
            calculated.writestr(name, xml.replace("><f>2</f>", ' t="str"><f>2</f>'))
    assert predictions("in.xlsx --label kind").equals(clean)


@pytest.mark.parametrize("stored", ["", "0"])
def test_a_column_of_uncalculated_formulas_is_named(table, clean, predictions, refusal, stored):
    book = workbook(table.assign(area=[f"=A{at}*B{at}" for at in range(2, 92)]))
    save_edited(book, NO_VALUE, f"<v>{stored}</v>")
    for flags in ("", "--impute", "--id area", "--categorical area"):
        assert ": E2 holds a formula with no stored value" in refusal(f"{FIT} {flags}")
    assert predictions("in.xlsx --label kind --ignore area").equals(clean)


def test_zeros_that_were_calculated_are_values(table, predictions):
    table.assign(none=0).to_csv("clean.csv", index=False)
    clean = predictions("clean.csv --label kind")
    book = workbook(table.assign(none="=0"))
    book.calculation.fullCalcOnLoad = False
    save_edited(book, NO_VALUE, "<v>0</v>")
    assert predictions("in.xlsx --label kind").equals(clean)


def test_a_merged_cell_is_the_value_of_each_of_its_rows(table, predictions):
    table = table.sort_values("kind", ascending=False)
    table.to_csv("clean.csv", index=False)
    book = workbook(table)
    for top in (2, 7, 12):
        book.active.merge_cells(f"D{top}:D{top + 4}")
    book.save("in.xlsx")
    assert predictions("in.xlsx --label kind").equals(predictions("clean.csv --label kind"))


def test_an_escaped_character_is_that_character(table, clean, predictions):
    table.loc[table.index[table["kind"] == "bee"][:2], "kind"] = "bee~"
    save_edited(workbook(table), "bee~", "bee_x000D_")
    assert predictions("in.xlsx --label kind").equals(clean)


def test_the_last_cell_of_a_sheet_costs_nothing(table, clean, predictions, refusal):
    book = workbook(table)
    book.active["XFD1048576"].font = openpyxl.styles.Font(italic=True)
    book.save("in.xlsx")
    assert predictions("in.xlsx --label kind").equals(clean)
    book.active["XFD1048576"] = "oops"
    book.save("in.xlsx")
    assert "out to XFD1048576" in refusal(FIT)


@pytest.mark.parametrize("damage", ["</sheetData>", "<sheets>", ' Id="rId1"', ' r:id="rId1"'])
def test_a_damaged_workbook_is_named(table, refusal, damage):
    save_edited(workbook(table), damage, "")
    assert "in.xlsx" in refusal(FIT)
    Path("in.xlsx").write_bytes(Path("plain.xlsx").read_bytes()[:-50])
    assert "in.xlsx is damaged" in refusal(FIT)
