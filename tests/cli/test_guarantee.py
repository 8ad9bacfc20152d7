"""Sheets on the way to a guarantee."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.samples import blobs

X, Y, CODES = blobs(700, 3, 8, spread=3.5)
NAMES = np.array(["=ant", "bee, wild", "crème", ""])
TRUTH = pd.Series(NAMES[CODES], [f"r{at}" for at in range(700)])
TABLE = pd.DataFrame(X.round(3), columns=[*"abcd"]).assign(id=TRUTH.index, kind=NAMES[Y])
OUTPUTS = "--output out.parquet --summary facts.json --suggest sheet.xlsx"
FIT = f"fit in.csv --id id --label kind --set effort=low --model m.lgz {OUTPUTS}"
UPDATE = f"update m.lgz in.csv {OUTPUTS}"


def facts():
    return json.loads(Path("facts.json").read_text())["guarantee"]


def labels():
    return pd.read_parquet("out.parquet").set_index("id")["prediction"]


def fill_in(skip=0):
    """Fill in the workbook as a person would, and return the ids that it asks for."""
    book = openpyxl.load_workbook("sheet.xlsx")
    rows = list(book.active.iter_rows(min_row=2))
    for name, label, *_ in rows[skip:]:
        label.value, label.data_type = TRUTH[name.value], "s"
    book.save("sheet.xlsx")
    return [row[0].value for row in rows]


def finish(succeed, options=""):
    asked = []
    while not facts()["is_guaranteed"]:
        asked += fill_in()
        succeed(f"{UPDATE} --labels sheet.xlsx {options}")
        assert len(set(asked)) == len(asked) > 0
    return asked


@pytest.mark.slow
def test_sheets_lead_to_a_guarantee_that_added_rows_suspend(succeed):
    TABLE[:500].to_csv("in.csv", index=False)
    succeed(f"{FIT} --guarantee 0.95")
    assert "model_prediction" not in pd.read_excel("sheet.xlsx")
    assert len(finish(succeed)) < 200
    assert (labels() == TRUTH[:500]).mean() >= facts()["targets"][0]["guaranteed"] >= 0.95
    assert "No more labels" in succeed(UPDATE + " --force")

    TABLE.assign(kind=TABLE["kind"][:500]).to_csv("in.csv", index=False)
    succeed(UPDATE + " --force")
    assert not facts()["is_guaranteed"]
    assert len(finish(succeed)) < 200
    assert (labels() == TRUTH).mean() >= 0.95


def test_the_output_keeps_the_audited_predictions_and_corrections_count(succeed):
    TABLE.to_csv("in.csv", index=False)
    succeed(f"{FIT} --guarantee 0.9")
    asked, before = finish(succeed), labels()
    wrong = [name for name in asked if TRUTH[name] == "crème"]
    pd.DataFrame({"id": wrong, "label": "dog"}).to_csv("fix.csv", index=False)
    succeed("update m.lgz in.csv --labels fix.csv --output out.parquet --summary facts.json")
    assert not facts()["is_guaranteed"]
    assert labels().drop(wrong).equals(before.drop(wrong))


@pytest.mark.slow
def test_skipped_rows_count_as_wrong_and_come_back_if_they_are_too_many(succeed):
    TABLE.to_csv("in.csv", index=False)
    succeed(f"{FIT} --guarantee 0.99 --recall crème=0.9 --count 15")
    asked = fill_in(skip=12)
    succeed(f"{UPDATE} --labels sheet.xlsx")
    assert (len(asked), facts()["n_unanswered"], facts()["n_more_questions"]) == (15, 12, None)
    assert sorted(fill_in()) == sorted(asked[:12])
    succeed(f"{UPDATE} --labels sheet.xlsx --recall crème=0.8")
    finish(succeed)
    assert [one["class"] for one in facts()["targets"]] == ["crème"]
    assert (labels()[TRUTH == "crème"] == "crème").mean() >= 0.8


@pytest.mark.slow
def test_a_folder_in_parts_gets_the_audited_predictions_until_a_file_is_added(succeed, refusal):
    Path("in").mkdir()
    TABLE[:300].to_parquet("in/0.parquet")
    TABLE[300:600].to_parquet("in/1.parquet")
    fit, update = (
        one.replace("in.csv", "in").replace("out.parquet", "out") for one in (FIT, UPDATE)
    )
    succeed(f"{fit} --recall crème=0.7")
    while not facts()["is_guaranteed"]:
        fill_in()
        succeed(f"{update} --labels sheet.xlsx")
    parts = pd.read_parquet("out").set_index("id")
    assert parts["labeled"][parts["prediction"] == "crème"].all()
    succeed("update m.lgz in --label kind --output out.parquet")
    assert parts["prediction"].equals(labels())

    TABLE[600:].assign(kind="").to_parquet("in/2.parquet")
    assert "sample" in refusal(f"{update} --force")


def test_a_workbook_offers_the_classes_as_text(succeed):
    TABLE.to_csv("in.csv", index=False)
    succeed(FIT)
    book = openpyxl.load_workbook("sheet.xlsx")
    (rule,) = book.active.data_validations.dataValidation
    tab, cells = rule.formula1.split("!")
    assert [(cell.value, cell.data_type) for (cell,) in book[tab][cells]] == [
        (name, "s") for name in NAMES[:3]
    ]
    assert (str(rule.sqref), rule.showErrorMessage) == ("B2:B21", False)
    fill_in()
    assert "tab" not in succeed(f"{UPDATE} --labels sheet.xlsx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("in.csv --output o.csv --guarantee 0.9 --model m.lgz", "--suggest"),
        ("in.csv --output o.csv --guarantee 0.9 --suggest s.csv", "--model"),
        ("in.csv --output o.csv --guarantee 0.9 --method Harmonic", "GraphClassifier"),
        ("in.csv --output o.csv --recall 0.9", "CLASS=SHARE"),
        ("in.parquet --output o --max-rows 99 --guarantee 0.9 --suggest s.csv --model m", "sample"),
    ],
)
def test_a_guarantee_that_cannot_be_given_is_refused(refusal, options, cause):
    TABLE.to_csv("in.csv", index=False)
    TABLE.to_parquet("in.parquet")
    assert cause in refusal(f"fit {options} --label kind")
