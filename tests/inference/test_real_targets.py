"""The plain methods on targets that are not classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg
from labelgraph.graph.row_graph import MatrixGraph
from labelgraph.inference.method import Task
from labelgraph.inference.method_fit import method_of
from labelgraph.labels.targets import Targets
from tests.reference import harmonic as dense
from tests.reference import methods
from tests.samples import blobs, each, weights

X, Y, _ = blobs(400, 3, 3)
W, ROWS = weights(X), np.flatnonzero(Y >= 0)
VALUES = np.random.default_rng(0).normal(5, 20, (9, 2))
TASK = Task(MatrixGraph.of(W), Targets(400, ROWS, VALUES))


@pytest.mark.parametrize(
    ("model", "literal"),
    [
        (lg.Harmonic(epsilon=0), lambda W, y: dense.harmonic(W, y, 0)),
        (lg.Harmonic(epsilon=0.01), lambda W, y: dense.harmonic(W, y, 0.01)),
        (lg.Spreading(), lambda W, y: methods.spreading(W, y, 0.9)),
        (lg.Poisson(), methods.poisson),
        (lg.Matern(), lambda W, y: methods.matern(W, y, 2, 0.01, 0.01, y >= 0)),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_real_values_are_spread_linearly(model, literal):
    """With a class for each label, the literal version gives the matrix of the linear map."""
    own_classes = np.where(Y >= 0, np.cumsum(Y >= 0) - 1, -1)
    expected = literal(W.toarray(), own_classes) @ VALUES
    assert_allclose(method_of(model).solve(TASK).scores, expected, atol=1e-4)


@each([lg.Harmonic, lg.Spreading, lg.Poisson])
def test_their_folds_equal_refits(kind):
    method = method_of(kind())
    refits = [method.solve(TASK.without(t)).scores[row] for t, row in enumerate(ROWS)]
    assert_allclose(method.folds(TASK, True, False).scores, refits, atol=1e-4)


@each([lg.PGP, lg.MeasurePropagation])
def test_methods_of_distributions_refuse_them(kind):
    with pytest.raises(ValueError, match="works only for classes"):
        method_of(kind()).solve(TASK)
