import errno
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from tests.samples import BUILDERS, CLASSIFIERS, blobs, weights

X, Y, _ = blobs(90, 3, 8)
FIXTURES = Path(__file__).parent / "format_1"
PREDICT_ALL = """
import sys, pathlib, numpy as np, labelgraph as lg
folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.lgz"):
    np.save(path.with_suffix(".npy"), lg.load(path).predict_proba(np.load(folder / "new.npy")))
"""


def test_every_estimator_predicts_the_same_in_a_new_process(tmp_path):
    models = [kind() for kind in CLASSIFIERS] + [lg.PGP(kind()) for kind in BUILDERS]
    names = np.array(["a", "=b", "ü", None], dtype=object)
    for number, model in enumerate(models):
        lg.save(
            model.fit(sp.csr_array(X) if number % 2 else X, names[Y]), tmp_path / f"{number}.lgz"
        )
    np.save(tmp_path / "new.npy", X + 0.1)
    subprocess.run([sys.executable, "-c", PREDICT_ALL, tmp_path], check=True)
    for number, model in enumerate(models):
        assert_array_equal(np.load(tmp_path / f"{number}.npy"), model.predict_proba(X + 0.1))
        loaded = lg.load(tmp_path / f"{number}.lgz")
        assert repr(loaded) == repr(model)
        assert_array_equal(loaded.transduction_, model.transduction_)
        assert_array_equal(loaded._held_out, model._held_out)


def test_builders_graphs_and_indexes_survive(tmp_path):
    path, frame = tmp_path / "model", pd.DataFrame(X).add_prefix("x")
    lg.save(learner := lg.RobustHL().fit(frame, Y), path)
    assert_array_equal(lg.load(path).transform(frame), learner.transform(frame))
    pd.testing.assert_frame_equal(lg.load(path).history_, learner.history_)
    rows, y, _ = blobs(5100)
    for model, data, new in (
        (lg.Harmonic("precomputed"), weights(rows), weights(rows)[:9]),
        (lg.Harmonic(), rows, rows[:9] + 0.1),
        (lg.Harmonic(lg.KNNGraph(search="cells")), np.tile(rows, 20), np.tile(rows[:9], 20) + 0.1),
    ):
        lg.save(model.fit(data, y), path)
        assert_array_equal(lg.load(path).predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.lgz")), ids=lambda path: path.stem)
def test_files_of_format_1_open_and_predict_as_they_did(path):
    model, recorded = lg.load(path), np.load(path.with_suffix(".npz"))
    assert_allclose(model.predict_proba(recorded["new"]), recorded["distributions"], atol=1e-6)
    assert_allclose(model._held_out, recorded["held_out"], atol=1e-5)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(target := path.with_name("changed"), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return target


def npy(array, **options):
    np.save(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


@pytest.fixture
def saved(tmp_path):
    lg.save(lg.Harmonic().fit(X, Y), tmp_path / "model")
    return tmp_path / "model"


def test_a_cut_off_or_damaged_file_is_named(saved):
    whole, start = saved.read_bytes(), saved.read_bytes().index(X.tobytes()[:16])
    for content in (b"", whole[:100], whole[:-30], whole[:start] + b"?" + whole[start + 1 :]):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="cut off, damaged"):
            lg.load(saved)


def test_a_later_format_asks_for_an_upgrade(saved):
    def later(name, content):
        return json.dumps(json.loads(content) | {"version": 99}) if "json" in name else content

    with pytest.raises(ValueError, match="version 99"):
        lg.load(rewritten(saved, later))


def test_loading_builds_no_foreign_class_and_unpickles_nothing(saved):
    pickled = npy(np.array([{"a": 1}], dtype=object), allow_pickle=True)
    for change in (
        lambda name, content: content.replace(b'"KNNGraph"', b'"Pipeline"'),
        lambda name, content: pickled if name == "0.npy" else content,
    ):
        with pytest.raises(ValueError, match="not a labelgraph file"):
            lg.load(rewritten(saved, change))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cells", "GraphClassifier", "AnchorGraph"])
def test_arrays_that_do_not_fit_together_raise_and_never_crash(name, tmp_path):
    path, new = tmp_path / "model", np.load(FIXTURES / f"{name}.npz")["new"]
    path.write_bytes((FIXTURES / f"{name}.lgz").read_bytes())
    refused = 0
    for member in zipfile.ZipFile(path).namelist()[1:]:
        array = np.load(io.BytesIO(zipfile.ZipFile(path).read(member)))
        for wrong in (array[:-1], array + 10**6 if array.dtype in ("i4", "i8") else array.T):
            changed = rewritten(path, lambda at, old, m=member, w=wrong: npy(w) if at == m else old)
            try:
                model = lg.load(changed)
                model.predict_proba(new)
                model._estimated_accuracy()
            except (ValueError, IndexError):
                refused += 1
    assert refused > 10


def test_a_full_disk_loses_no_older_model(saved, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        lg.save(lg.PGP().fit(X, Y), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
