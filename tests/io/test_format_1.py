"""Files written by the release 1a22218, beside what that release found for them."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import labelgraph as lg

FIXTURES = Path(__file__).parent / "format_1"
FITS = dict(np.load(FIXTURES / "fits.npz"))
MODELS = pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.lgz")))


@MODELS
def test_a_model_can_be_cloned_and_fitted_again(name):
    model, X, y = lg.load(FIXTURES / f"{name}.lgz"), FITS[f"{name}.X"], FITS[f"{name}.y"]
    X, expected = sp.csr_array(X) if FITS[f"{name}.sparse"] else X, FITS[f"{name}.refit"]
    for again in (clone(model), model):
        found = again.fit(X, y).label_distributions_
        if isinstance(model, lg.GraphClassifier) or name == "cells":
            # Its candidates, and an approximate search, may improve from release to release.
            assert np.mean(found.argmax(axis=1) == expected.argmax(axis=1)) > 0.9
        else:
            assert_allclose(
                found, expected, atol=1e-3 if hasattr(model.graph_, "history_") else 1e-6
            )
