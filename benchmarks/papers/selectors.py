"""The first paper's four selectors, with its settings and a part of its grid."""

from itertools import product

import numpy as np

import labelgraph as lg

SELECTORS = ("CV", "MinEnt", "LOOHL", "RobustHL")
EPSILON = 1e-3
# σ̃, C₁ : C₂, and γ.
GRIDS = {
    "point": ([0.2], [1], [0.6]),
    "part": ([0.05, 0.1, 0.3], [0.1, 10], [0.6]),
    "full": ([0.05, 0.1, 0.15, 0.2, 0.25, 0.3], [0.01, 0.1, 1, 10, 100], [0.2, 0.4, 0.6, 0.8]),
}


def _learners(selector: str, grid: str, n_neighbors: int | None) -> list:
    shared = {
        "n_neighbors": n_neighbors,
        "kernel": "gaussian",
        "metric": "cosine",
        "max_unlabeled": None,
    }
    if selector == "CV":
        return [lg.BandwidthCV(2.0 ** np.arange(-3, 4), epsilon=EPSILON, **shared)]
    centers, ratios, gammas = GRIDS[grid]
    return [
        getattr(lg, selector)(
            **own,
            **shared,
            epsilon=EPSILON,
            bandwidth=center,
            penalty=1 / ratio,
            penalty_on="inverse",
            reduction="sum",
            n_rounds=1,
            max_iter=8,
        )
        for center, ratio, own in product(
            centers, ratios, [{"gamma": g} for g in gammas] if selector == "RobustHL" else [{}]
        )
    ]


def select(
    selector: str, X: np.ndarray, y: np.ndarray, grid: str, n_neighbors: int | None, n_sampled: int
) -> lg.KNNGraph:
    """The graph of the grid point with the least leave-one-out loss. No hidden label is read.

    It is learned on the labels and `n_sampled` other rows, as the paper suggests.
    """
    others = np.random.default_rng(0).permutation(np.flatnonzero(y < 0))[:n_sampled]
    rows = np.concatenate([np.flatnonzero(y >= 0), others])
    fits = []
    for learner in _learners(selector, grid, n_neighbors):
        if selector == "MinEnt":  # its Eq. 4 is a mean, not a sum
            learner.set_params(penalty=learner.penalty * len(others))
        fits.append(lg.Harmonic(learner, epsilon=EPSILON, decision="argmax").fit(X[rows], y[rows]))

    def loss(fit: lg.Harmonic) -> float:
        folds = fit.leave_one_out()
        return ((folds.scores - (y[rows][folds.indices, None] == fit.classes_)) ** 2).sum()

    widths = (min(fits, key=loss) if len(fits) > 1 else fits[0]).graph_.bandwidths_
    return lg.KNNGraph(n_neighbors, kernel="gaussian", metric="cosine", bandwidth=widths).fit(X)
