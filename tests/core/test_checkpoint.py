import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from labelgraph.storage import checkpoint
from tests.processes import run_with_blas
from tests.samples import blobs

X, Y, _ = blobs(150, 3, 8)
FIXTURES = Path(__file__).parents[1] / "io" / "format_1"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def written(monkeypatch):
    """The names of the files written, in order. Setting `limit` interrupts the fit at that many."""
    write = checkpoint.write_archive

    class Names(list):
        limit = None

    def record(path, content):
        if names.limit is not None and len(names) >= names.limit:
            raise KeyboardInterrupt
        names.append(path.name)
        write(path, content)

    names = Names()
    monkeypatch.setattr(checkpoint, "write_archive", record)
    return names


@pytest.mark.parametrize(
    "model",
    [lg.Harmonic(lg.RobustHL()), lg.PGP(lg.BandwidthCV()), lg.GraphClassifier(), lg.AnchorGraph()],
    ids=repr,
)
def test_an_interrupted_fit_resumes_exactly_and_repeats_nothing(model, tmp_path, written):
    expected = clone(model).fit(X, Y, checkpoint=tmp_path / "whole")
    stages = written.copy()
    written.clear()
    for written.limit in (1, len(stages) // 2, len(stages) - 1):
        with pytest.raises(KeyboardInterrupt):
            clone(model).fit(X, Y, checkpoint=tmp_path / "parts")
    written.limit = None
    resumed = clone(model).set_params(n_jobs=1).fit(X, Y, checkpoint=tmp_path / "parts")
    # Folds that run side by side may finish in any order.
    assert sorted(written) == sorted(stages)
    for other in (resumed, clone(model).fit(X, Y)):
        assert_array_equal(other.label_distributions_, expected.label_distributions_)
        assert_array_equal(other.predict_proba(X + 0.1), expected.predict_proba(X + 0.1))


@pytest.mark.parametrize(
    ("model", "rows", "y", "cause"),
    [
        (lg.Harmonic(), X + np.eye(150, 4)[::-1], Y, "other data"),
        (lg.Harmonic(), X, np.roll(Y, 1), "other labels"),
        (lg.Harmonic(lg.KNNGraph(5)), X, Y, "other settings"),
        (lg.Harmonic(random_state=3), X, Y, "other settings"),
        (lg.PGP(), X, Y, "other settings"),
    ],
    ids=lambda _: "",
)
def test_another_fits_checkpoint_is_refused_and_left(model, rows, y, cause, tmp_path):
    lg.Harmonic().fit(X, Y, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=cause):
        model.fit(rows, y, checkpoint=tmp_path)
    assert contents(tmp_path) == before


def test_a_cut_off_stage_is_named(tmp_path):
    lg.Harmonic().fit(X, Y, checkpoint=tmp_path)
    (stage,) = tmp_path.glob("neighbors-*")
    stage.write_bytes(stage.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"{stage.name} is cut off"):
        lg.Harmonic().fit(X, Y, checkpoint=tmp_path)


def test_the_automatic_choice_resumes_all_its_stages(tmp_path, written):
    expected = lg.GraphClassifier().fit(X, Y, checkpoint=tmp_path).scores_
    assert written
    written.clear()
    assert_allclose(
        lg.GraphClassifier().fit(X, Y, checkpoint=tmp_path).scores_, expected, atol=1e-12
    )
    assert written == []


def test_a_checkpoint_of_format_1_resumes(tmp_path, written):
    recorded = np.load(FIXTURES / "checkpoint.npz")
    folder = shutil.copytree(FIXTURES / "checkpoint", tmp_path / "checkpoint")
    model = lg.Harmonic(lg.RobustHL(n_rounds=2), decision="cmn")
    model.fit(recorded["X"], recorded["y"], checkpoint=folder)
    assert written == []
    assert_allclose(model.label_distributions_, recorded["distributions"], atol=1e-6)


def test_checkpoints_of_format_1_resume_under_either_decision(tmp_path, written):
    recorded = np.load(FIXTURES / "folders.npz")
    shutil.unpack_archive(FIXTURES / "folders.zip", tmp_path)
    rows, y, model = recorded["X"], recorded["y"], lg.Harmonic(lg.BandwidthCV(), decision="cmn")
    model.fit(rows, y, checkpoint=tmp_path / "unequal")
    assert_allclose(model.label_distributions_, recorded["unequal"], atol=1e-6)
    resumed = lg.Harmonic(lg.BandwidthCV()).fit(rows, y, checkpoint=tmp_path / "unequal")
    afresh = lg.Harmonic(lg.BandwidthCV()).fit(rows, y)
    assert_allclose(resumed.label_distributions_, afresh.label_distributions_, atol=1e-6)
    anchors = lg.AnchorGraph().fit(rows, y, checkpoint=tmp_path / "anchors")
    assert_allclose(anchors.label_distributions_, recorded["anchors"], atol=1e-6)
    assert written == []


def test_a_half_done_sweep_of_format_1_keeps_its_runs_and_ends(tmp_path):
    recorded = np.load(FIXTURES / "folders.npz")
    shutil.unpack_archive(FIXTURES / "folders.zip", tmp_path)
    grid = {"method": ["Harmonic", "Poisson"], "n_labels": [7, 11]}
    arguments = recorded["X"], recorded["truth"], grid, tmp_path / "sweep"
    half = lg.cluster.sweep(*arguments, n_draws=2, gather_only=True)
    assert half["status"].tolist() == ["done", "missing"] * 4
    whole = lg.cluster.sweep(*arguments, n_draws=2)
    assert_allclose(whole[["accuracy", "estimated_accuracy"]][::2], recorded["sweep"][::2])
    assert set(whole["status"]) == {"done"}


def test_a_graph_classifiers_checkpoint_of_format_1_resumes(tmp_path):
    recorded = np.load(FIXTURES / "classifier-checkpoint.npz")
    shutil.unpack_archive(FIXTURES / "classifier-checkpoint.zip", tmp_path)
    before = contents(tmp_path)
    model = lg.GraphClassifier().fit(recorded["X"], recorded["y"], checkpoint=tmp_path)
    assert before.items() <= contents(tmp_path).items()
    assert np.mean(model.transduction_ == recorded["distributions"].argmax(axis=1)) > 0.95
    fresh = lg.GraphClassifier().fit(recorded["X"], recorded["y"])
    assert_allclose(model.label_distributions_, fresh.label_distributions_, atol=0.01)


def test_progress_is_plain_lines_in_a_log_and_only_when_asked(capsys):
    lg.Harmonic(lg.RobustHL(n_rounds=2)).fit(X, Y)
    assert capsys.readouterr().err == ""
    lg.Harmonic(lg.RobustHL(n_rounds=2), verbose=1).fit(X, Y)
    log = capsys.readouterr().err
    assert log.count("learned the metric: held-out labels chose") == 1
    assert "\r" not in log


def test_a_table_with_text_resumes_on_another_processor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES.parent / "format_3" / "commands" / "table.csv", tmp_path)
    line = "fit table.csv --id id --label team --method Harmonic --checkpoint work --output out.csv"
    assert "resumed" not in run_with_blas("Nehalem", *line.split())
    assert "resumed" in run_with_blas("Haswell", *line.split())
