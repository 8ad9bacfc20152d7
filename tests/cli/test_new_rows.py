"""What the commands say and do when new rows are unlike the fitted ones."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labelgraph.cli.main import run
from tests.samples import blobs


@pytest.fixture
def tables(succeed):
    X, _, truth = blobs(700, 2, spread=5)
    table = pd.DataFrame(X + 10, columns=[*"abcd"]).assign(shop=np.resize([*"xyz"], 700))
    table = table.rename_axis("id").reset_index()
    old = table[:500].assign(
        kind=np.where(np.arange(500) < 150, np.array([*"pq"])[truth[:500]], "")
    )
    old.to_csv("old.csv", index=False)
    succeed("fit old.csv --id id --label kind --output o.csv --model m.lgz --set effort=low")
    return old, table[500:].copy()


def test_predict_says_what_it_found_and_counts_empty_cells(tables, capsys):
    new = tables[1]
    new.loc[500:509, ["a", "b"]], new.loc[510:529, "d"] = np.nan, new["d"] + 9
    new.to_csv("new.csv", index=False)
    capsys.readouterr()
    assert run(["predict", "m.lgz", "new.csv", "--output", "p.csv"]) == 0
    rows, said = pd.read_csv("p.csv"), capsys.readouterr().out
    assert rows["far_from_labels"][10:30].all() and not rows["accepted"][:30].any()
    assert rows["confidence"][:10].max() < 0.6 and rows["accepted"][30:].mean() > 0.8
    counts = [int(count) for count in re.findall(r"\d+", said)[:3]]
    assert counts == [200, rows["far_from_labels"].sum(), rows["accepted"].sum()]


@pytest.mark.parametrize("line", ["predict m.lgz new.csv", "update m.lgz both.csv"])
def test_rows_in_other_units_are_refused_until_the_flag_is_given(line, tables, succeed, refusal):
    old, new = tables[0], tables[1].eval("c = c * 1000")
    new.to_csv("new.csv", index=False)
    pd.concat([old, new]).to_csv("both.csv", index=False)
    assert re.search(
        "unlike the fitted.*column 'c'.*--flag-unlike", refusal(f"{line} --output p.csv")
    )
    assert not Path("p.csv").exists()
    succeed(f"{line} --output p.csv --flag-unlike")
    rows = pd.read_csv("p.csv")[-200:]
    assert rows["far_from_labels"].all() and not rows["accepted"].any()
