"""GraphClassifier gives its time to the candidates that earn it."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances

import labelgraph as lg
from benchmarks.data import error
from labelgraph.auto.effort import EFFORTS
from labelgraph.auto.standardizer import Standardizer
from tests.samples import blobs

pytestmark = pytest.mark.usefixtures("brief_fits")


def with_budget(monkeypatch, **changes):
    monkeypatch.setitem(EFFORTS, "medium", replace(EFFORTS["medium"], **changes))


def test_a_hopeless_graph_gets_only_its_probes():
    X, y, _ = blobs(280, 2, 30, spread=4)
    table = lg.GraphClassifier(effort="low").fit(X * [1, 1, 900, 900], y).candidates_
    counts = table["features"].value_counts()
    assert counts["raw"] == 2
    assert counts["standardized"] > 9


def test_a_tight_budget_drops_dear_candidates_and_keeps_the_accuracy(monkeypatch):
    X, y, truth = blobs(280, 4, 10, spread=4)
    generous = lg.GraphClassifier().fit(X, y).candidates_
    with_budget(monkeypatch, budget=2000)
    model = lg.GraphClassifier().fit(X, y)
    assert "learned" in set(generous["features"]) - set(model.candidates_["features"])
    assert "PGP()" in set(generous["method"]) - set(model.candidates_["method"])
    assert error(model.transduction_, truth, y) < 0.05


@pytest.mark.parametrize("helps", [True, False])
def test_dear_learning_goes_on_only_if_its_pilot_gains(monkeypatch, helps):
    X, y, _ = blobs(290, 3, 40, spread=4)
    rng = np.random.default_rng(0)
    if helps:
        X = np.hstack([X, rng.standard_normal((290, 200))])
    else:
        X = X @ rng.standard_normal((4, 204))
    with_budget(monkeypatch, budget=1e5)
    assert (lg.GraphClassifier().fit(X, y).history_ is not None) == helps


def test_a_graph_too_wide_for_the_sample_is_tried_on_all_rows(monkeypatch):
    with_budget(monkeypatch, n_unlabeled=150, learning_folds=0)
    X, y, _ = blobs(600, 4, 5, spread=3)
    assert 30 in set(lg.GraphClassifier().fit(X, y).candidates_["n_neighbors"])


def test_models_see_only_the_columns_that_labels_use_and_the_same_distances():
    X = sp.random_array((50, 2**18), density=2e-5, rng=0, format="lil")
    X[:, :4] = np.random.default_rng(0).random((50, 4))
    X, labelled = X.tocsr(), np.arange(10)
    rows = Standardizer.of(X, labelled).rows(X, np.arange(50))
    assert rows.shape[1] == len(np.unique(X[labelled].indices)) + 1
    squared = euclidean_distances(rows, rows[labelled], squared=True)
    assert_allclose(squared, 200 * (1 - cosine_similarity(X, X[labelled])), atol=1e-6)
