"""Each candidate's held-out values against refits, and the blend against a general optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import labelgraph as lg
from labelgraph.auto.views import plain_views
from labelgraph.regression import blend, graphs, models
from labelgraph.regression.values import read_values


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 3))
    y = np.sin(X[:, :2]) + 0.1 * rng.standard_normal((400, 2))
    y[40:, 0] = y[:10, 1] = y[60:, 1] = np.nan
    return X, y


def families_on(X, values):
    """Each family, with a function from its vote to predictions for all rows."""

    def by_models(vote):
        total = np.zeros((len(X), 2))
        for model in vote:
            model.add_to(total, X)
        return total

    graph = graphs.graph_on(X, plain_views(X)["raw"], 0)
    return [(one, np.asarray) for one in graphs.on_graph("raw", graph, values)] + [
        (one, by_models) for one in models.on_known_rows(X[values.rows], values, 0)
    ]


@pytest.mark.parametrize("row", [3, 25])
def test_held_out_values_are_those_of_a_refit(problem, row, brief_fits):
    X, y = problem
    values = read_values(y, 400)
    y[row] = np.nan
    rest = read_values(y, 400)
    # The forests are random, and have no closed form to compare.
    for (full, _), (refit, predict) in zip(
        families_on(X, values)[:-2], families_on(X, rest)[:-2], strict=True
    ):
        for at, weights in enumerate(np.eye(len(full.methods))):
            expected = rest.restored(predict(refit.fit(np.outer(weights, [1, 1]))))[row]
            found, known = values.restored(full.held_out[at])[row], values.known[row]
            # A refit also finds its centre and its kernel's scale anew, which moves it a little.
            assert_allclose(found[known], expected[known], atol=0.02, err_msg=full.methods[at])


def test_a_forests_held_out_values_do_not_follow_their_own_row(problem):
    X, y = problem
    y[3, 0] = 50
    values = read_values(y, 400)
    for family, predict in families_on(X, values)[-2:]:
        assert values.restored(predict(family.fit(np.ones((1, 2)))))[3, 0] > 20
        assert abs(values.restored(family.held_out[0])[3, 0]) < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_minimise_the_error(seed, monkeypatch):
    monkeypatch.setattr(blend, "_CAUTION", 0)
    monkeypatch.setattr(blend, "_FAINT", 0)
    rng = np.random.default_rng(seed)
    errors = (rng.standard_normal((6, 6)) + 1) @ rng.standard_normal((6, 50))
    expected = minimize(
        lambda weights: np.mean((weights @ errors) ** 2),
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    found = blend.blend(errors[..., None], np.ones((50, 1), bool), seed)
    assert_allclose(found.weights[:, 0], expected.x, atol=1e-4)
    assert np.mean(found.errors**2) > expected.fun


def test_columns_of_like_spreads_are_tried_standardised_too():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2.0
    # The quiet columns hold the signal, and the loud ones vary along a few shared directions.
    quiet = rng.normal(size=(400, 100)) + 0.6 * y[:, None]
    loud = 3 * np.repeat(rng.normal(size=(400, 40)), 4, axis=1)
    X = np.hstack([quiet, loud])
    assert list(plain_views(X)) == ["raw"]
    model = lg.GraphRegressor().fit(X, np.where(np.arange(400) < 60, y, np.nan))
    on_graph = model.candidates_.query("features != 'known rows only'")
    assert on_graph["r2"].max() > 0.7
