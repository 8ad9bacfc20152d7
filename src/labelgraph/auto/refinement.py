"""Ways to improve another method's scores by what the unlabelled rows show.

Each takes that method's scores on all rows as its `start`, and gives new scores. Neither assumes
anything of the classes' sizes, unless the labels come with a `prior`.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from labelgraph._core.labels import Labels
from labelgraph.auto.axes import on_leading_axes, unit_rows
from labelgraph.auto.blend import unit_of
from labelgraph.graph.space import Space
from labelgraph.linalg.walk import Walk

# The figures of this file were tuned on sentence embeddings, images and tables at 1 and 5 labels a
# class, on other classes and draws than those that the docs report.
_LEAST_AXES, _MOST_AXES = 32, 128
# A row's score is the start's, plus these multiples of its nearness to the class's mean and of the
# class's share among its neighbours.
_NEARNESS, _NEIGHBORS = 25, 3
# The start's scores are this many times sharper in the first round, where they decide alone.
_FIRST_SHARPNESS = 3
# The labelled rows' share of each mean, which keeps a class from drifting away from its labels.
_ANCHORING = 0.15
# Sinkhorn's steps towards the prior, in each round.
_BALANCING_STEPS = 5
# The rounds of PoissonMBO, and the steps of the walk and of the classes' weights in each.
_MBO_ROUNDS, _MBO_STEPS, _MBO_WEIGHINGS = 10, 8, 30


class Schedule(NamedTuple):
    n_rounds: int
    start_weight: float


# At one label a class there are no folds to pay for. Nor can any show that the classes are far from
# Gaussian, so the start, which follows the graph, keeps more of a say.
USUAL, UNJUDGED = Schedule(4, 1), Schedule(8, 2)


def smoothed_rows(space: Space, walk: Walk, n_classes: int) -> np.ndarray:
    """Rows on their leading axes, each averaged with its neighbours, for `class_means`."""
    rows = unit_rows(on_leading_axes(space, int(np.clip(n_classes, _LEAST_AXES, _MOST_AXES))))
    rows += walk.step(rows)
    return unit_rows(rows)


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = scores - scores.max(axis=1, keepdims=True)
    # The floor keeps float32 clear of subnormal numbers, which are very slow.
    np.exp(np.maximum(odds, -40, out=odds), out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _wanted_shares(labels: Labels) -> np.ndarray:
    """The prior, without the classes that have no label here."""
    assert labels.prior is not None
    shares = labels.prior * (labels.counts > 0)
    return shares / shares.sum()


def _balancing(memberships: np.ndarray, labels: Labels) -> np.ndarray:
    """What to add to each class's scores to bring its share of the rows near the prior."""
    odds, weights = memberships[labels.unlabeled], np.ones(memberships.shape[1], "f4")
    wanted = len(odds) * _wanted_shares(labels)
    for _ in range(_BALANCING_STEPS):
        masses = (1 / (odds @ weights)) @ odds
        weights = ((wanted + 1e-9) / (masses + 1e-9)).astype("f4")
        weights /= weights.max()
        np.maximum(weights, 1e-15, out=weights)
    return np.log(weights)


def class_means(
    rows: np.ndarray, walk: Walk, labels: Labels, start: np.ndarray, schedule: Schedule
) -> np.ndarray:
    """Estimate each class's mean from all rows, by expectation-maximisation.

    The model is a mixture of Gaussians with one covariance, which is shrunk halfway to a sphere.
    """
    known, one_hot = labels.indices, labels.one_hot.astype("f4")
    anchors = one_hot.T @ rows[known] / np.maximum(labels.counts, 1)[:, None]
    moments = rows.T @ rows / len(rows)
    start, step = start.astype("f4"), _NEIGHBORS * walk.matrix.astype("f4")
    start /= unit_of(start)
    scores = _FIRST_SHARPNESS * start
    start *= schedule.start_weight
    # A class whose labels are all held out must win no row.
    start[:, labels.counts == 0] = scores[:, labels.counts == 0] = -1e3
    for _ in range(schedule.n_rounds):
        memberships = _softmax(scores)
        memberships[known] = one_hot
        sizes = memberships.sum(axis=0, dtype=float)
        means = memberships.T @ rows / sizes[:, None]
        covariance = moments - (means.T * sizes) @ means / len(rows)
        level = max(covariance.diagonal().mean(), 1e-5)
        means += _ANCHORING * (anchors - means)
        shrunk = covariance / level + np.eye(len(covariance))
        slopes = _NEARNESS * scipy.linalg.solve(shrunk, means.T, assume_a="pos")
        scores = rows @ slopes.astype("f4")
        scores -= ((slopes * means.T).sum(axis=0) / 2).astype("f4")
        scores += start
        scores += step @ memberships
        if labels.prior is not None:
            scores += _balancing(_softmax(scores), labels)
    # These scores grow without bound; how far behind a class is matters less and less.
    behind = np.minimum(scores.max(axis=1, keepdims=True) - scores, 40)
    return np.negative(np.log1p(behind / 4), dtype=float)


def mbo(walk: Walk, labels: Labels, start: np.ndarray) -> np.ndarray:
    """Diffuse the classes, weigh them to their shares, take each row's best, and repeat.

    From Poisson's scores this is PoissonMBO (Calder, Cook, Thorpe and Slepčev 2020, section 2.4),
    with the labels held fixed in place of its source term. It needs the prior.
    """
    wanted, unknown = _wanted_shares(labels), labels.unlabeled
    scores, n_classes = np.where(labels.counts > 0, start, -np.inf), len(wanted)
    for _ in range(_MBO_ROUNDS):
        scores = np.eye(n_classes)[scores.argmax(axis=1)]
        for _ in range(_MBO_STEPS):
            scores[labels.indices] = labels.one_hot
            scores = walk.step(scores)
        open_rows, weights = scores[unknown], np.ones(n_classes)
        for _ in range(_MBO_WEIGHINGS if len(open_rows) else 0):
            won = np.bincount((open_rows * weights).argmax(axis=1), minlength=n_classes)
            excess = won / len(open_rows) / np.maximum(wanted, 1e-9) - 1
            weights *= np.exp(-0.1 * np.clip(excess, -1, 1))
        scores *= weights * (labels.counts > 0)
    return scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-300)
