import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import beta
from sklearn.datasets import make_moons

import labelgraph as lg
from tests.samples import blobs, each, line


def test_a_chance_split_of_the_labels_does_not_decide_a_large_graph():
    rng = np.random.default_rng(0)
    truth = np.arange(8000) % 2
    X = rng.standard_normal((8000, 20)) + 4 * np.eye(20)[0] * truth[:, None]
    y = np.full(8000, -1)
    y[0:26:2], y[1:14:2] = 0, 1
    graph = lg.KNNGraph().fit(X).to_graph()

    def accuracy(model):
        return np.mean(model.fit(X, y).transduction_ == truth)

    assert accuracy(lg.Harmonic(graph, decision="cmn")) < 0.7
    assert accuracy(lg.Harmonic(graph)) > 0.93
    assert accuracy(lg.Spreading(graph)) > 0.9


@each([lg.Harmonic, lg.Spreading])
def test_a_given_prior_means_what_it_means_under_cmn(kind):
    X, y, _ = blobs()
    expected = kind(decision="cmn", class_prior=[1, 2, 5]).fit(X, y).label_distributions_
    for prior in ([1, 2, 5], {2: 5, 0: 1, 1: 2}, pd.Series([5, 1, 2], [2, 0, 1])):
        assert_array_equal(kind(class_prior=prior).fit(X, y).label_distributions_, expected)


@pytest.mark.filterwarnings("error")
def test_a_path_too_long_for_the_jumps_is_right():
    W, y = line(n := 20_000)
    model = lg.Harmonic("precomputed").fit(W, y)
    assert_array_equal(model.transduction_, np.arange(n) >= n // 2)
    assert model.explain(n // 4)["influence"].tolist() == pytest.approx([0.75, 0.25], abs=1e-3)
    y[1] = 0
    assert_allclose(model.update(y).scores_[1:, 1], np.linspace(0, 1, n - 1), atol=1e-4)


def test_an_epsilon_that_was_asked_for_is_kept_and_its_harm_is_named():
    with pytest.warns(UserWarning, match="epsilon=0.01 drown"):
        lg.Harmonic("precomputed", epsilon=0.01).fit(*line(1000))


@pytest.mark.filterwarnings("error")
def test_a_path_that_the_labels_span_is_right_with_no_warning():
    model = lg.Harmonic("precomputed").fit(*line(10_000))
    assert_array_equal(model.transduction_, np.arange(10_000) >= 5000)


@each([lg.Harmonic, lg.Spreading, lg.PGP, lg.MeasurePropagation, lg.AnchorGraph, lg.Poisson])
def test_a_rare_class_stays_rare(kind):
    truth = (np.arange(2000) % 100 == 0).astype(int)
    X = np.random.default_rng(0).standard_normal((2000, 4)) + truth[:, None]
    y = np.where(np.arange(2000) < 200, truth, -1)
    model = kind(decision="auto").fit(X, y)
    assert model.transduction_[200:].mean() <= beta.ppf(0.99, 3, 198)
    assert kind(decision="auto", class_prior=[1, 1]).fit(X, y).transduction_[200:].mean() > 0.1
    if kind is lg.Harmonic:
        assert model.transduction_[200:].sum() == int(1800 * beta.ppf(0.8, 3, 198))
    assert np.mean(model.predict(X[200:] + 0.01)) < 0.05
    if kind is not lg.MeasurePropagation:
        assert model.leave_one_out().accuracy > 0.9


def test_equal_labels_are_never_capped():
    X, y, _ = blobs(600, 3, 4)
    expected = lg.Harmonic(class_prior=[1, 1, 1]).fit(X, y).label_distributions_
    assert_array_equal(lg.Harmonic().fit(X, y).label_distributions_, expected)


@each([lg.Harmonic, lg.Spreading, lg.AnchorGraph, lg.Poisson])
def test_a_cluster_that_lies_apart_keeps_its_class_however_few_its_labels(kind):
    X, truth = make_moons(600, noise=0.1, random_state=0)
    y = np.where(np.arange(600) < 120, truth, -1)
    y[np.flatnonzero(y == 1)[3:]] = -1
    assert np.mean(kind().fit(X, y).transduction_ == truth) > 0.9
