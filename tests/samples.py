"""Small seeded inputs, and the lists of estimators that the contract tests run over."""

import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import labelgraph as lg
from labelgraph.inference import catalog

METHODS = list(catalog.METHODS)
GRAPH_METHODS = [kind for kind in METHODS if "graph" in kind().get_params()]
ON_GRAPHS = [*GRAPH_METHODS, lg.GraphClassifier]
CLASSIFIERS = [*METHODS, lg.GraphClassifier]
LEARNERS = [lg.RobustHL, lg.LOOHL, lg.MinEnt, lg.BandwidthCV]
BUILDERS = [lg.KNNGraph, *LEARNERS]


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def quick(kind):
    """An estimator that searches little, for a test of how it takes its input."""
    least = {"effort": "low", "n_rounds": 1}
    return kind(**{name: least[name] for name in least.keys() & kind().get_params()})


def blobs(n=120, n_classes=3, per_class=4, n_features=4, spread=1.5, seed=0):
    """Overlapping classes: X, the partial labels, and the true ones."""
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % n_classes
    centers = spread * np.eye(max(n_classes, n_features))[:n_classes, :n_features]
    X = centers[truth] + rng.standard_normal((n, n_features))
    y = np.where(np.arange(n) < per_class * n_classes, truth, -1)
    order = rng.permutation(n)
    return X[order], y[order], truth[order]


def weights(X, k=6):
    return lg.KNNGraph(k).fit(X).weights_


def line(n):
    """A path graph with its two ends labelled."""
    y = np.full(n, -1)
    y[0], y[-1] = 0, 1
    return sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1], format="csr"), y


def wide_range(W, decades, seed=0):
    """The same edges, with weights spread evenly over many orders of magnitude."""
    upper = sp.triu(W, 1, format="csr")
    upper.data = 10.0 ** np.random.default_rng(seed).uniform(-decades, 0, upper.nnz)
    return sp.csr_array(upper + upper.T)


def wait_until(condition, patience=180, pause=0.2):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


def mixed_table(n=200, informative=("income", "town", "remark", "vector", "seen"), seed=0):
    """A column of each kind, with gaps, and two classes that the `informative` ones show."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=n)

    def side(name):
        return truth if name in informative else rng.integers(2, size=n)

    topics = np.array([["card", "fee", "loan", "cash"], ["rain", "wind", "snow", "fog"]])
    common = ["the", "a", "my", "is", "very", "today"]
    remarks = [
        " ".join([*rng.choice(topics[k], 3), *rng.choice(common, 3)]) for k in side("remark")
    ]
    days = 800 * side("seen") + rng.integers(400, size=n)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 10, n).round(),
            "income": np.exp(rng.normal(10 + 1.5 * side("income"), 0.3)),
            "town": np.array(["Oslo", "Rome", "Lima", "Pune"])[2 * side("town") + np.arange(n) % 2],
            "member": rng.random(n) < 0.3,
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "remark": remarks,
            "vector": list(rng.normal(size=(n, 5)) + 2 * side("vector")[:, None]),
        }
    )
    for name in ("age", "town", "seen", "remark"):
        frame.loc[rng.random(n) < 0.04, name] = None
    return frame, truth
