"""The summary agrees with the model, and gives its advice in the terms of each interface."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import labelgraph as lg
from labelgraph.advice.remedies import ON_THE_COMMAND_LINE
from labelgraph.advice.summary import summary_of


def quick(**settings):
    return lg.GraphClassifier(effort="low", **settings)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    X = pd.DataFrame(rng.normal(size=(300, 3)) + 4 * np.eye(3)[truth], columns=list("abc"))
    return X, truth, np.where(np.arange(300) < 60, truth, -1)


@pytest.fixture(scope="module")
def model(rows):
    X, _, y = rows
    mistaken = np.append(1, y[1:])
    return quick().fit(X.assign(site="north", remark=None), mistaken)


def test_the_figures_are_those_of_the_model(model):
    text = model.summary()
    assert text.startswith("300 rows, 60 labels, 3 classes.\nColumns used: 3 of numbers.")
    assert "because it has only one value: 'site'" in text
    assert "because it has no values: 'remark'" in text
    assert f"on the unlabelled rows: {model.estimated_accuracy_:.1%}" in text
    assert "- 1 label looks wrong.\n  Check the first rows of suspect_labels()" in text
    assert "to show that the model does better" not in text


def test_the_weights_of_one_method_are_summed(model):
    table = model.candidates_
    heaviest = table.groupby(["features", table["method"].str.extract(r"([^(,]+)")[0]])["weight"]
    shown = [int(weight) for weight in re.findall(r"(?m)^ +(\d+)%  ", model.summary())]
    assert shown[0] == pytest.approx(100 * heaviest.sum().max(), abs=0.5)
    assert shown == sorted(shown, reverse=True)


def test_the_accepted_rows_follow_the_target(model):
    counts = set()
    for accept in (0.9, 0.995):
        counts.add(count := model.results(accept=accept)["accepted"][60:].sum())
        wanted = f"accept {count} of the 240" if count else "No predictions are certain enough"
        assert wanted in (text := summary_of(model, ON_THE_COMMAND_LINE, accept))
        assert f"{100 * accept:g}% " in text
    assert len(counts) == 2


def test_a_command_is_told_of_options_that_it_has(model):
    for_a_file = summary_of(model, ON_THE_COMMAND_LINE)
    assert "()" not in for_a_file
    assert set(re.findall(r"--\w+", for_a_file)) == {"--report", "--suggest", "--labels"}


def test_a_model_that_has_learned_nothing_says_so(rows):
    X, _, y = rows
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert "to show that the model does better" in quick().fit(noise, y).summary()


def test_each_cause_of_no_estimate_has_its_own_remedy(rows):
    X, truth, y = rows
    text = quick().fit(X, np.where(np.arange(300) < 3, truth, -1)).summary()
    assert "only one label" in text
    assert "label at least three rows of each class" in text
    text = quick().fit(X, y, groups=truth).summary()
    assert "labelled in only one group" in text
    assert "label each class in several groups" in text


def test_a_warning_has_advice_for_each_interface():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(120, 8)), 5, axis=0) + 0.01 * rng.normal(size=(600, 8))
    y = np.where(np.arange(600) < 150, X[:, 0] > 0, -1)
    with pytest.warns(UserWarning, match="pass groups= to fit") as caught:
        quick().fit(X, y)
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert str(warning) == str(caught[0].message)
    assert warning.with_flags.endswith("name their column in --groups.")
