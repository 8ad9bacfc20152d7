"""From descriptions and sheets to a grown table, the shares and a small model."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.samples import blobs

WORDS = {
    "billing": "refund charge invoice card payment fee",
    "delivery": "parcel courier late address tracking box",
    "account": "password login profile email locked reset",
}
LOW = "--set effort=low"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill_in(sheet, truth):
    rows = read(sheet)
    rows.assign(label=truth[rows["id"]].to_numpy()).to_csv(sheet, index=False)


def test_the_whole_job(succeed, refusal):
    rng = np.random.default_rng(0)
    ids = [f"ticket-{at}" for at in range(500)]
    truth = pd.Series(rng.choice(list(WORDS), 500, p=[0.5, 0.3, 0.2]), ids)
    bodies = [f"about my {' '.join(rng.choice(WORDS[one].split(), 5))} thanks" for one in truth]
    tickets = pd.DataFrame({"id": ids, "body": bodies})
    tickets[:400].to_csv("t.csv", index=False)
    Path("d.csv").write_text("label,text\nbilling,a refund\nbilling,a fee\ndelivery,late parcel\n")
    Path("d.csv").write_text(Path("d.csv").read_text() + "account,a password\n")
    outputs = "--output out.csv --summary s.json --report r.html"
    succeed(f"fit t.csv --id id --descriptions d.csv {outputs} {LOW} --model m --suggest 1.csv")
    assert np.mean(read("out.csv")["prediction"].to_numpy() == truth[:400]) > 0.9
    assert "--random --count 100" in json.loads(Path("s.json").read_text())["why_no_shares"]
    fill_in("1.csv", truth)
    tickets.sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    sheet = "--summary s.json --suggest 2.csv --random --count 100"
    log = succeed(f"update m t.csv --labels 1.csv --output out.csv {sheet}")
    assert "100 new rows" in log
    fill_in("2.csv", truth)
    succeed(f"update m t.csv --labels 2.csv {outputs} --distill small")
    out = read("out.csv")
    assert out["id"].equals(read("t.csv")["id"])
    assert (out["labeled"] == "True").sum() == 120
    assert np.mean(out["prediction"].to_numpy() == truth[out["id"]]) > 0.98
    for one in json.loads(Path("s.json").read_text())["shares"]:
        assert one["low"] <= np.mean(truth == one["class"]) <= one["high"] < one["low"] + 0.1
        assert f"{one['share']:.1%}" in Path("r.html").read_text()
    succeed("predict small t.csv --output out.csv --probabilities")
    assert np.mean(read("out.csv")["prediction"].to_numpy() == truth[out["id"]]) > 0.98
    with zipfile.ZipFile("small") as archive:
        assert b"ticket-" not in b"".join(map(archive.read, archive.namelist()))
    assert "needs the full model" in refusal("predict small t.csv --output out.csv --accept 0.95")
    assert "holds a small model" in refusal("update small t.csv --labels 2.csv --output out.csv")
    assert "not a small model" in refusal("fit t.csv --labels 2.csv --output o.csv --distill m")


@pytest.mark.text
def test_a_sentence_model_reads_words_that_no_row_had(succeed, refusal):
    things = {"animal": "dog cat horse tiger wolf sheep", "vehicle": "bus van truck taxi tram jeep"}
    forms = "I saw a {} today", "Look at that {} there", "The {} was very large", "It is my {} now"
    texts = [form.format(one) for own in things.values() for one in own.split() for form in forms]
    pd.DataFrame({"body": texts}).to_csv("t.csv", index=False)
    Path("d.csv").write_text("label,text\nanimal,\nvehicle,\n")
    model = "--text-model sentence-transformers/all-MiniLM-L6-v2"
    succeed(f"fit t.csv --text body {model} --descriptions d.csv --output out.csv --model m {LOW}")
    pd.DataFrame({"body": [*texts, "A giraffe ran", "My car broke"]}).to_csv("t.csv", index=False)
    assert "fit again" in refusal("update m t.csv --text-model other --output out.csv")
    succeed(f"update m t.csv {model} --output out.csv --distill small")
    succeed("predict small t.csv --output new.csv")
    for name in ("out.csv", "new.csv"):
        assert read(name)["prediction"][-2:].tolist() == list(things)


@pytest.fixture
def rows():
    X, _, truth = blobs(150, 3, 5, n_features=3, spread=8)
    frame = pd.DataFrame(X.round(3), columns=list("abc")).assign(kind=truth.astype(str))
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("method", [LOW, "--method Harmonic", f"--method GraphRegressor {LOW}"])
def test_a_table_with_no_ids_grows_at_its_end(rows, succeed, refusal, method):
    table = rows.assign(kind=rows["kind"].where(rows.index < 30, ""))
    table[:120].to_csv("t.csv", index=False)
    succeed(f"fit t.csv --label kind --output out.csv --model m {method}")
    table[::-1].to_csv("t.csv", index=False)
    assert "not as it was" in refusal("update m t.csv --output out.csv")
    table.loc[140, "kind"] = "7"
    table.to_csv("t.csv", index=False)
    succeed("update m t.csv --output out.csv")
    predicted = pd.read_csv("out.csv")["prediction"]
    assert predicted[140] == 7
    assert np.mean(predicted[120:].round() == rows["kind"][120:].astype(int)) > 0.6


def test_a_grown_table_keeps_its_ids_and_its_groups(rows, succeed, refusal):
    table = rows.assign(id=[f"r{at}" for at in rows.index], site=rows.index % 12)
    table.loc[40:, "kind"] = ""
    table[:120].to_csv("t.csv", index=False)
    succeed(f"fit t.csv --id id --label kind --groups site --output out.csv --model m {LOW}")
    line = "update m t.csv --output out.csv"
    for wrong, cause in ((table[1:], "lacks the id 'r0'"), (table, "--groups")):
        wrong.to_csv("t.csv", index=False)
        assert cause in refusal(line)
    succeed(f"{line} --groups site")
    assert "new rows" not in succeed(line)
    assert read("out.csv")["id"].tolist() == table["id"].tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--descriptions d.csv", "no column is read as text"),
        ("--descriptions t.csv", "'label'"),
        ("--descriptions d.csv --method Harmonic", "needs GraphClassifier"),
        ("--distill small --method Harmonic", "is for GraphClassifier"),
        ("--random", "--suggest"),
        ("--set text_model=x", "--text-model"),
    ],
)
def test_options_that_cannot_work(rows, refusal, options, cause):
    rows.to_csv("t.csv", index=False)
    Path("d.csv").write_text("label,text\n0,small\n1,large\n")
    assert cause in refusal(f"fit t.csv --label kind --output out.csv {options}")
