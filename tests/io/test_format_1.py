"""Files written by the release 1a22218, beside what that release found for them."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_distances

import labelgraph as lg
from labelgraph.inference.fit import fit_of
from tests.public_api import is_removed

FIXTURES = Path(__file__).parent / "format_1"
FITS = dict(np.load(FIXTURES / "fits.npz"))
MODELS = pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.lgz")))


def tied_at_the_tenth(new, fitted):
    """Of sparse rows that are equally far, the release took any; now the first is taken."""
    distances = np.sort(cosine_distances(new.astype(float), fitted.astype(float)), axis=1)
    tied = distances[:, 10] - distances[:, 9] < 1e-12
    assert tied.mean() <= 0.5
    return tied


@MODELS
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_opens_whole_and_predicts_as_it_did(name, saved_again, tmp_path):
    model, recorded = lg.load(FIXTURES / f"{name}.lgz"), np.load(FIXTURES / f"{name}.npz")
    if saved_again:
        lg.save(model, tmp_path / "model")
        model = lg.load(tmp_path / "model")
    new = sp.csr_array(recorded["new"]) if name == "distances" else recorded["new"]
    decided = ~tied_at_the_tenth(new, FITS["words.X"]) if name == "words" else slice(None)
    assert_allclose(
        model.predict_proba(new)[decided], recorded["distributions"][decided], atol=1e-6
    )
    assert_allclose(fit_of(model).held_out, recorded["held_out"], atol=1e-5)
    for attribute in ("label_distributions_", "scores_", "reached_", "importance_"):
        if is_removed(type(model).__name__, attribute):
            continue
        assert_allclose(getattr(model, attribute), FITS[f"{name}.{attribute}"], atol=1e-12)
    if f"{name}.weights_" in FITS:
        assert_allclose(model.graph_.weights_.toarray(), FITS[f"{name}.weights_"], rtol=1e-9)
    if f"{name}.distances_" in FITS:
        assert_allclose(model.graph_.distances_, FITS[f"{name}.distances_"], rtol=1e-9)


def test_a_builder_opens_whole():
    learner, X = lg.load(FIXTURES / "builder.model"), FITS["unequal.X"]
    assert_allclose(learner.transform(X), X / learner.bandwidths_)
    kept, again = (
        lg.Harmonic(graph).fit(X, FITS["unequal.y"]) for graph in (learner.to_graph(), learner)
    )
    assert kept.reached_.all()
    assert np.mean(again.transduction_ == kept.transduction_) > 0.85


@MODELS
def test_a_model_can_be_cloned_and_fitted_again(name):
    model, X, y = lg.load(FIXTURES / f"{name}.lgz"), FITS[f"{name}.X"], FITS[f"{name}.y"]
    X, expected = sp.csr_array(X) if FITS[f"{name}.sparse"] else X, FITS[f"{name}.refit"]
    for again in (clone(model), model):
        found = again.fit(X, y).label_distributions_
        is_learned = hasattr(model.graph_, "history_")
        if isinstance(model, lg.GraphClassifier) or name == "cells" or is_learned:
            # Its candidates, an approximate search and a learner may improve with each release.
            assert np.mean(found.argmax(axis=1) == expected.argmax(axis=1)) > 0.85
        else:
            assert_allclose(found, expected, atol=1e-6)


@MODELS
def test_a_model_takes_a_new_label(name):
    model, is_known = lg.load(FIXTURES / f"{name}.lgz"), FITS[f"{name}.y"] != -1
    before, is_known[np.argmin(is_known)] = model.transduction_, True
    assert np.mean(model.update(np.where(is_known, before, None)).transduction_ == before) > 0.85
