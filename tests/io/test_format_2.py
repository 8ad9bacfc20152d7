"""Files of format 2, beside what the code that wrote them found. They are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from tests.public_api import is_removed

FIXTURES = Path(__file__).parent / "format_2"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.lgz"))
PREDICTORS = [name for name in NAMES if name not in ("graph", "builder", "encoder", "command")]


def recorded(name):
    """What was found for a model. Its new rows are an array, a sparse matrix or the mixed table."""
    found = dict(np.load(FIXTURES / f"{name}.npz"))
    if "new" not in found:
        found["new"] = pd.read_parquet(FIXTURES / "table.parquet")
    elif found.get("is_sparse"):
        found["new"] = sp.csr_array(found["new"])
    return found


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize("mmap", [False, True])
def test_a_model_opens_whole_and_predicts_as_it_did(name, mmap):
    model, found = lg.load(FIXTURES / f"{name}.lgz", mmap=mmap), recorded(name)
    predict = model.predict if isinstance(model, lg.GraphRegressor) else model.predict_proba
    assert_allclose(predict(found["new"]), found["predicted"], atol=1e-5)
    for attribute in (key for key in found if key.endswith("_")):
        if is_removed(type(model).__name__, attribute):
            continue
        assert_allclose(getattr(model, attribute), found[attribute], atol=1e-6, err_msg=attribute)
    assert type(clone(model)) is type(model)


@pytest.mark.parametrize("name", ["Harmonic", "GraphClassifier", "network"])
def test_a_model_takes_a_new_label(name):
    model, y = lg.load(FIXTURES / f"{name}.lgz"), recorded(name)["y"]
    row = np.flatnonzero(y < 0)[0]
    y[row] = (model.transduction_[row] + 1) % 3
    assert model.update(y).transduction_[row] == y[row]


@pytest.mark.parametrize("name", ["GraphRegressor", "linear-values", "table-values"])
def test_a_regressor_takes_a_new_value(name):
    model = lg.load(FIXTURES / f"{name}.lgz")
    before, error = model.transduction_.copy(), model.estimated_error_
    y, (row,) = np.where(np.isnan(model.held_out_), np.nan, before), model.suggest_labels(1)
    y[row] = before[row]
    assert_array_equal(model.update(y).transduction_[row], before[row])
    assert_allclose(model.estimated_error_, error, rtol=0.5, atol=0.02 * before.std())


@pytest.mark.parametrize("name", ["counts", "words", "table", "learned", "migrated-cells"])
def test_a_model_of_any_view_takes_an_update(name):
    model = lg.load(FIXTURES / f"{name}.lgz")
    before, is_known = model.transduction_, np.zeros(len(model.reached_), bool)
    is_known[[*model.leave_one_out().indices, 0, 1]] = True
    assert np.mean(model.update(np.where(is_known, before, None)).transduction_ == before) > 0.8


def test_a_graph_a_builder_and_an_encoder_open_whole():
    graph = lg.load(FIXTURES / "graph.lgz")
    assert graph.nodes.tolist() == ["ann", "bo", "cy"]
    assert_array_equal(graph.weights.toarray(), [[0, 3, 0], [3, 0, 1], [0, 1, 0]])
    for name in ("builder", "encoder"):
        found = recorded(name)
        transformed = lg.load(FIXTURES / f"{name}.lgz").transform(found["new"])
        assert_allclose(transformed, found["transformed"], atol=1e-5)


def test_a_model_of_the_command_line_predicts_a_file(tmp_path):
    from labelgraph.cli.main import main

    output = tmp_path / "out.csv"
    given = FIXTURES / "command.lgz", FIXTURES / "command.csv"
    assert main(["predict", *map(str, given), "--output", str(output)]) == 0
    found, expected = pd.read_csv(output), pd.read_csv(FIXTURES / "command.out.csv")
    assert found[["id", "prediction"]].equals(expected[["id", "prediction"]])
    assert_allclose(found["confidence"], expected["confidence"], atol=1e-4)


def test_a_checkpoint_resumes(tmp_path, capsys):
    folder = shutil.copytree(FIXTURES / "checkpoint", tmp_path / "checkpoint")
    found = np.load(FIXTURES / "checkpoint.npz")
    model = lg.Harmonic(lg.RobustHL(n_rounds=2), verbose=1)
    model.fit(found["X"], found["y"], checkpoint=folder)
    assert "resumed" in capsys.readouterr().err
    assert_allclose(model.graph_.bandwidths_, found["bandwidths"], rtol=1e-12)
