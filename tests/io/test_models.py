import errno
import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import labelgraph as lg
from labelgraph.inference.fit import fit_of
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
        assert_array_equal(fit_of(loaded).held_out, fit_of(model).held_out)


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


@pytest.mark.parametrize("shift", [-1000, 1000])
def test_positions_outside_the_table_are_refused(saved, shift):
    def shifted(name, content):
        array = np.load(io.BytesIO(content)) if name.endswith(".npy") else np.empty(0)
        return npy(array + shift) if array.ndim == 2 and array.dtype.kind == "i" else content

    with pytest.raises(ValueError, match="neighbors points outside its table"):
        lg.load(rewritten(saved, shifted))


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
@pytest.mark.parametrize("version", [1, 2])
def test_every_array_that_does_not_fit_the_others_is_refused_or_harmless(name, version, tmp_path):
    path, new = tmp_path / "model", np.load(FIXTURES / f"{name}.npz")["new"]
    model = lg.load(shutil.copy(FIXTURES / f"{name}.lgz", path))
    if version == 2:
        lg.save(model, path)
    expected, accepted = model.predict_proba(new), []
    for member in zipfile.ZipFile(path).namelist()[1:]:
        array = np.load(io.BytesIO(zipfile.ZipFile(path).read(member)))
        wrongs = [array[:-1], array + 10**6] if array.dtype in ("i4", "i8") else [array[:-1]]
        for wrong in wrongs if array.size else []:
            changed = rewritten(path, lambda at, old, m=member, w=wrong: npy(w) if at == m else old)
            with suppress(ValueError, IndexError):
                if not np.array_equal(lg.load(changed).predict_proba(new), expected):
                    accepted.append((member, array.shape, wrong.shape))
    assert accepted == []


def test_a_parameter_that_was_added_since_the_save_gets_its_default(saved, monkeypatch):
    construct = lg.Harmonic.__init__

    def with_one_more(self, *, flavour="plain", **others):
        construct(self, **others)
        self.flavour = flavour

    names = [*lg.Harmonic().get_params(), "flavour"]
    lg.Harmonic().fit(X, Y, checkpoint=saved.with_name("checkpoint"))
    monkeypatch.setattr(lg.Harmonic, "__init__", with_one_more)
    monkeypatch.setattr(lg.Harmonic, "_get_param_names", classmethod(lambda _: names))
    for path in (saved, FIXTURES / "Harmonic.lgz"):
        assert clone(lg.load(path)).fit(X, Y).flavour == "plain"
    lg.Harmonic().fit(X, Y, checkpoint=saved.with_name("checkpoint"))


def test_a_file_names_no_private_class(tmp_path):
    lg.save(lg.GraphClassifier().fit(X, Y), tmp_path / "model")
    manifest = zipfile.ZipFile(tmp_path / "model").read("manifest.json").decode()
    assert set(re.findall(r'"([A-Z]\w+)"', manifest)) == {"GraphClassifier", "KNNGraph", "Poisson"}


def test_a_model_is_little_larger_than_its_rows_and_can_be_mapped(tmp_path):
    rows, y, _ = blobs(6000, n_features=48, spread=4)
    lg.save(model := lg.Harmonic().fit(rows := rows.astype("f4"), y), path := tmp_path / "model")
    assert path.stat().st_size < 1.5 * rows.nbytes
    mapped = lg.load(path, mmap=True)
    assert isinstance(fit_of(mapped).table, np.memmap)
    assert fit_of(mapped).table.ctypes.data % 64 == 0
    lg.save(lg.PGP(), path)  # the map outlives the file's replacement
    assert_array_equal(mapped.predict_proba(rows[:50] + 1), model.predict_proba(rows[:50] + 1))
    assert_allclose(mapped.graph_.weights_.data, model.graph_.weights_.data, rtol=1e-10)
    assert_allclose(mapped.graph_.distances_, model.graph_.distances_, rtol=1e-10)


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failure_of_the_machine_is_not_called_damage(saved, monkeypatch, error):
    monkeypatch.setattr(np.lib.format, "read_array", Mock(side_effect=error))
    with pytest.raises(type(error)):
        lg.load(saved)


def test_a_full_disk_loses_no_older_model(saved, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        lg.save(lg.PGP().fit(X, Y), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
