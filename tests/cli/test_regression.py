import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

FIT = "fit in.csv --id id --method GraphRegressor --output out.csv"


@pytest.fixture
def houses(command):
    """All the values, and a table in which only the first 60 prices and the last 60 rents are."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"id": [f"h{i}" for i in range(150)], "area": rng.uniform(1, 9, 150)})
    truth["town"] = rng.choice(["Ayr", "Bath"], 150)
    truth["price"] = 10 * truth["area"] + 30 * (truth["town"] == "Bath")
    truth["rent"] = -truth["area"]
    known = truth.assign(price=truth["price"][:60], rent=truth["rent"][90:])
    return truth, known


def test_one_target_with_decimal_commas_and_a_mark_for_unknown(houses, command):
    truth, known = houses
    known.loc[100:110, "price"] = -999
    known.to_csv("in.csv", sep=";", decimal=",", na_rep="NA", index=False)
    status, log = command(f"{FIT} --label price --ignore rent --decimal , --unlabeled=-999")
    assert status == 0, log
    out = pd.read_csv("out.csv")
    assert list(out) == ["id", "prediction", "low", "high", "reached", "labeled"]
    assert out["labeled"].tolist() == [True] * 60 + [False] * 90
    assert_allclose(out["prediction"], truth["price"], atol=0.1)


@pytest.mark.parametrize("apart", [False, True])
def test_several_targets_are_no_features_and_predict_new_rows(houses, command, apart):
    truth, known = houses
    known.drop(columns=["price"] if apart else []).to_csv("in.csv", index=False)
    known[["rent", "id", "price"]][::-1].to_csv("y.csv", index=False)
    flags = "--label price --label rent --model m.lgz --summary s.json" + " --labels y.csv" * apart
    status, log = command(f"{FIT} {flags}")
    assert status == 0, log
    columns, expected = ["prediction_price", "prediction_rent"], truth[["price", "rent"]]
    assert_allclose(pd.read_csv("out.csv")[columns], expected, atol=0.1)
    summary = json.loads(Path("s.json").read_text())
    assert summary["known"] == {"price": 60, "rent": 60}
    assert 0 < summary["estimated_error"]["price"] < 0.1

    truth[["town", "id"]].assign(area=truth["area"] + 0.5).to_csv("new.csv", index=False)
    status, log = command("predict m.lgz new.csv --output new-out.csv")
    assert status == 0, log
    assert_allclose(pd.read_csv("new-out.csv")[columns], expected + np.array([5, -0.5]), atol=0.1)


def test_a_round_of_measuring(houses, succeed):
    truth, known = houses
    known.to_csv("in.csv", index=False)
    succeed(f"{FIT} --label price --ignore rent --model m.lgz --suggest s.csv --count 6")
    sheet = pd.read_csv("s.csv")
    asked = truth.set_index("id")["price"][sheet["id"]]
    sheet.assign(label=[*asked[:4], None, None]).to_csv("s.csv", index=False)
    succeed("update m.lgz in.csv --labels s.csv --output out.csv --suggest next.csv")
    out = pd.read_csv("out.csv")
    assert set(out["id"][out["labeled"]]) == {*truth["id"][:60], *asked.index[:4]}
    assert_allclose(out["prediction"], truth["price"], atol=0.1)
    assert not set(pd.read_csv("next.csv")["id"]) & set(asked.index)


def test_an_update_counts_new_values_of_every_target(houses, succeed):
    truth, known = houses
    known.to_csv("in.csv", index=False)
    succeed(f"{FIT} --label price --label rent --model m.lgz")
    known.assign(price=truth["price"][:100], rent=truth["rent"][80:]).to_csv("in.csv", index=False)
    succeed("update m.lgz in.csv --label rent --output out.csv")
    out = pd.read_csv("out.csv")
    assert np.flatnonzero(out["labeled"]).tolist() == [*range(80, 100)]
    assert_allclose(
        out[["prediction_price", "prediction_rent"]], truth[["price", "rent"]], atol=0.1
    )


def test_a_network_with_no_features(command):
    names = [f"n{i}" for i in range(40)]
    heights = np.where(np.arange(40) % 3, np.nan, np.arange(40))
    pd.DataFrame({"id": names, "height": heights})[::-1].to_csv("in.csv", index=False)
    pd.DataFrame({"source": names[:-1], "target": names[1:]}).to_csv("edges.csv", index=False)
    status, log = command(f"{FIT} --label height --edges edges.csv")
    assert status == 0, log
    assert_allclose(pd.read_csv("out.csv")["prediction"], np.arange(40)[::-1], atol=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label town", "Line 2 has '"),
        ("--label price --label rnt", "'rnt'"),
        ("", "--label"),
        ("--label price --label rent --suggest next.csv", "several targets"),
    ],
)
def test_refusals_name_their_cause(houses, refusal, flags, message):
    houses[1].to_csv("in.csv", index=False)
    assert message in refusal(f"{FIT} {flags}")
    assert not Path("out.csv").exists()
