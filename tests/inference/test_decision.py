import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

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


@pytest.mark.slow
def test_a_long_path_is_right_or_the_warning_names_epsilon():
    W, y = line(150_000)
    with pytest.warns(UserWarning, match="Set epsilon=0"):
        lg.Harmonic("precomputed").fit(W, y)
    model = lg.Harmonic("precomputed", epsilon=0).fit(W, y)
    assert_array_equal(model.transduction_, np.arange(150_000) >= 75_000)


@pytest.mark.filterwarnings("error")
def test_a_path_that_the_labels_span_is_right_with_no_warning():
    model = lg.Harmonic("precomputed").fit(*line(10_000))
    assert_array_equal(model.transduction_, np.arange(10_000) >= 5000)


def test_a_rare_class_that_equal_masses_inflate_gets_a_warning_and_its_remedies_work():
    truth = (np.arange(3000) % 100 == 0).astype(int)
    X = np.random.default_rng(0).standard_normal((3000, 4)) + 2 * truth[:, None]
    y = np.where(np.arange(3000) < 200, truth, -1)
    with pytest.warns(UserWarning, match="Class 1 has 1.0% of the labels.*class_prior"):
        lg.Harmonic().fit(X, y)
    for remedy in ({"class_prior": [0.99, 0.01]}, {"decision": "cmn"}):
        with warnings.catch_warnings(action="error"):
            assert np.mean(lg.Harmonic(**remedy).fit(X, y).transduction_ == truth) > 0.98
