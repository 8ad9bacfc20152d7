import shutil
import signal
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import labelgraph as lg
from tests.samples import blobs, weights

X, _, CODES = blobs(500, 3, 1, spread=3.5)
TRUTH = np.array(["ant", "bee", "cow"], object)[CODES]
IDS = pd.Index([f"r{at}" for at in range(len(X))])


class Oracle:
    """It fails if a row is asked twice, and is interrupted before the answer `fails_at`."""

    def __init__(self, truth=TRUTH, fails_at=None):
        self.truth, self.fails_at, self.asked = truth, fails_at, []

    def __call__(self, rows):
        assert 0 < len(rows) <= 100
        for row in rows:
            if len(self.asked) == self.fails_at:
                self.fails_at = None
                raise KeyboardInterrupt
            assert row not in self.asked
            self.asked.append(row)
            yield self.truth[row]


def label_all(rows, ask, graph=None, **options):
    return lg.label_all(rows, ask, estimator=lg.GraphClassifier(graph, effort="low"), **options)


@pytest.fixture(scope="module")
def whole():
    return label_all(pd.DataFrame(X, IDS), ask := Oracle()), ask.asked


def test_it_meets_the_target_with_few_questions(whole):
    done, asked = whole
    assert done.is_guaranteed
    assert done.results.index.equals(IDS)
    assert np.flatnonzero(done.results["asked"]).tolist() == sorted(asked)
    assert (done.results["label"] == TRUTH).iloc[asked].all()
    assert (done.results["label"] == TRUTH).mean() >= 0.95
    assert len(asked) < 200
    assert f"{len(asked)} of 500" in done.summary()
    assert done.model.class_report()["labels"].sum() == len(asked)


NAMED = lg.Graph.from_edges(
    [(IDS[a], IDS[b]) for a, b in zip(*weights(X).nonzero(), strict=True)], nodes=IDS
)
INPUTS = {
    "sparse": (sp.csr_matrix(X), None),
    "polars": (pl.DataFrame(X), None),
    "texts": ([f"a small {name} number {at % 7}" for at, name in enumerate(TRUTH)], None),
    "mixed": (pd.DataFrame({"v": list(X), "day": pd.Timestamp(0), "k": [None, "a"] * 250}), None),
    "cells": (anndata.AnnData(X), None),
    "copies": (np.eye(3)[CODES], None),
    "precomputed": (weights(X), "precomputed"),
    "network": (None, NAMED),
    "network and features": (pd.DataFrame(X, IDS), NAMED),
}


@pytest.mark.parametrize("name", INPUTS)
def test_every_kind_of_input_works_and_resumes(name, tmp_path):
    rows, graph = INPUTS[name]
    first, second = (label_all(rows, ask, graph, checkpoint=tmp_path) for ask in [Oracle()] * 2)
    assert first.is_guaranteed
    assert (first.results["label"] == TRUTH).mean() >= 0.95
    assert first.results["asked"].mean() < 0.6
    pd.testing.assert_frame_equal(first.results, second.results)


@pytest.mark.parametrize("n", [1, 2, 25])
def test_a_tiny_table(n):
    done = label_all(X[:n], Oracle())
    assert done.is_guaranteed
    assert (done.results["label"] == TRUTH[:n]).mean() >= 0.95


def test_one_class_needs_no_model():
    done = label_all(X, Oracle(["ant"] * 500))
    assert (done.is_guaranteed, done.model, {*done.results["label"]}) == (True, None, {"ant"})
    assert done.results["asked"].sum() < 150


def test_minus_one_is_a_class_in_an_answer():
    signs = np.where(CODES == 0, -1, 1)
    done = label_all(X, signs.__getitem__)
    assert done.is_guaranteed
    assert (done.results["label"] == signs).mean() >= 0.95


def test_a_rare_class_is_found_and_each_of_its_rows_was_asked():
    rows = np.flatnonzero((CODES < 2) | (np.arange(500) < 90))
    truth = TRUTH[rows]
    done = label_all(X[rows], Oracle(truth), recall={"COW": 0.8}, accuracy=0.9)
    is_found = done.results["label"] == "cow"
    assert done.is_guaranteed
    assert done.results["asked"][is_found].all()
    assert is_found[truth == "cow"].mean() >= 0.8
    assert done.results["asked"].mean() < 0.7


def test_a_class_that_no_answer_has_is_pointed_out_and_not_vouched_for():
    with pytest.warns(UserWarning, match="'dog' yet"):
        done = label_all(X, Oracle(), recall={"dog": 0.9}, budget=60)
    assert not done.is_guaranteed


def test_given_labels_are_not_asked_and_a_new_class_is_taken_in():
    known = np.flatnonzero(CODES < 2)[:40]
    y = pd.Series(TRUTH, IDS).iloc[known[::-1]]
    done = label_all(pd.DataFrame(X, IDS), ask := Oracle(), y=y)
    assert not {*known} & {*ask.asked}
    assert (done.results["label"] == TRUTH).mean() >= 0.95


def test_rows_with_no_answer_count_as_wrong():
    done = label_all(X, Oracle(np.where(np.arange(500) % 5 == 0, None, TRUTH)))
    assert not done.is_guaranteed
    assert "no answer" in done.summary()
    assert done.results["label"].notna().all()
    assert done.results["asked"].mean() < 0.5
    assert not label_all(X, Oracle([""] * 500)).is_guaranteed


def test_a_budget_may_be_raised(tmp_path):
    short = label_all(X, ask := Oracle(), accuracy=0.98, budget=60, checkpoint=tmp_path)
    assert (short.is_guaranteed, len(ask.asked)) == (False, 60)
    assert "more questions" in short.summary()
    assert label_all(X, ask, accuracy=0.98, checkpoint=tmp_path).is_guaranteed


def test_an_interrupted_run_goes_on_with_the_same_audit(whole, tmp_path):
    ask, table = Oracle(), pd.DataFrame(X, IDS)
    for ask.fails_at in (0, 7, 22, len(whole[1]) - 30, len(whole[1]) - 1):
        with pytest.raises(KeyboardInterrupt):
            label_all(table, ask, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(
        label_all(table, ask, checkpoint=tmp_path).results, whole[0].results
    )
    with pytest.raises(ValueError, match="other data"):
        label_all(table[::-1], ask, checkpoint=tmp_path)


def test_a_checkpoint_of_format_4_goes_on_with_its_audit(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "io/format_4/audit", tmp_path / "audit")
    rows, truth = np.arange(300)[:, None], np.arange(300) // 150
    done = label_all(rows, ask := Oracle(truth), checkpoint=folder)
    assert done.is_guaranteed
    assert 0 < len(ask.asked) < done.results["asked"].sum() - 30
    assert (done.results["label"] == truth).mean() >= 0.95


KILLED = """
import os, sys, pandas as pd, labelgraph as lg
from tests.samples import blobs
X, _, truth = blobs(500, 3, 1, spread=3.5)
calls = []
def ask(rows):
    if len(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)
    calls.append(print(*rows, flush=True))
    return truth[rows]
table = pd.DataFrame(X).assign(soil=["sand", "loam"] * 250)
model = lg.GraphClassifier(effort="low")
assert lg.label_all(table, ask, estimator=model, checkpoint=sys.argv[1]).is_guaranteed
"""


@pytest.mark.slow
def test_a_killed_run_repeats_no_question(tmp_path):
    def run(folder, n_calls):
        line = [sys.executable, "-c", KILLED, tmp_path / folder, str(n_calls)]
        return subprocess.run(line, capture_output=True, text=True)

    unbroken = run("whole", -1).stdout
    runs = [run("parts", 1) for _ in unbroken.splitlines()]
    assert len(runs) >= 3
    assert [one.returncode for one in runs] == [-signal.SIGKILL] * (len(runs) - 1) + [0]
    assert "".join(one.stdout for one in runs) == unbroken
    assert len(set(unbroken.split())) == len(unbroken.split())


def test_the_exception_has_the_answers_for_another_run():
    with pytest.raises(KeyboardInterrupt) as caught:
        label_all(X, ask := Oracle(fails_at=30))
    assert caught.value.answers.dropna().to_dict() == {row: TRUTH[row] for row in ask.asked}
    assert label_all(X, ask, y=caught.value.answers).is_guaranteed


def test_answers_that_cannot_be_read_are_kept_and_y_corrects_them(tmp_path):
    def once_a_number(rows):
        return [7, *Oracle()(rows[1:])]

    with pytest.raises(ValueError, match="mixes text and numbers") as caught:
        label_all(X, once_a_number, checkpoint=tmp_path)
    y = np.where(caught.value.answers == 7, TRUTH, None)
    assert label_all(X, ask := Oracle(), y=y, checkpoint=tmp_path).is_guaranteed
    assert caught.value.answers.iloc[ask.asked].isna().all()


@pytest.mark.parametrize(
    "ask", [lambda rows: TRUTH[rows[1:]], dict.fromkeys, lambda _: "ant", lambda _: None]
)
def test_answers_that_cannot_be_matched_are_refused(ask):
    with pytest.raises(ValueError, match="for each row") as caught:
        label_all(X, ask)
    assert caught.value.answers.isna().all()
    assert len(caught.value.unmatched[0]) > 0


def test_a_series_of_answers_is_matched_by_its_ids(whole):
    done = label_all(pd.DataFrame(X, IDS), lambda rows: pd.Series(TRUTH, IDS).iloc[rows[::-1]])
    pd.testing.assert_frame_equal(done.results, whole[0].results)


@pytest.mark.parametrize(
    "options",
    [
        *({"accuracy": 95}, {"recall": 0.9}, {"recall": {"ant": 0}}, {"risk": 0}, {"budget": -1}),
        *({"estimator": lg.Harmonic()}, {"estimator": lg.GraphClassifier(effort="no")}),
        {"y": ["ant", "bee"]},
    ],
    ids=str,
)
def test_bad_settings_cost_no_question(options):
    with pytest.raises(ValueError, match=r"must|differ"):
        lg.label_all(X, ask := Oracle(), **options)
    assert ask.asked == []


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (np.where(X > 2, np.inf, X), {}, "infinit"),
        (pd.DataFrame({"photo": [f"{row}.jpg" for row in range(99)]}), {}, "image_model"),
        (pd.DataFrame({"note": ["a few words"] * 99}), {"text_model": 7}, "text_model"),
    ],
    ids=["infinity", "images", "model"],
)
def test_a_table_that_cannot_be_fitted_costs_no_question(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        lg.label_all(table, ask := Oracle(), estimator=lg.GraphClassifier(**options))
    assert ask.asked == []


def test_progress_has_the_questions_that_remain(capsys):
    lg.label_all(X, Oracle(), estimator=lg.GraphClassifier(effort="low", verbose=1))
    assert "asked for 20 rows; about " in capsys.readouterr().err
