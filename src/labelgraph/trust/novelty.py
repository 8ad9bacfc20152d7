"""How unlike every labelled class a row is.

Rows of a class with no label are doubtful together, and a walk from them wanders for long before it
meets a label. So a row's score is the mean of two signs, each in units of its spread over the
ordinary rows: the doubt of its surroundings, and the length of a walk from it to a label.

The constants were set on the tuning sets of `benchmarks.panel`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from labelgraph._core.blocks import by_blocks
from labelgraph.labels.classes import Labels
from labelgraph.linalg.system import LinearSystem, Solver
from labelgraph.linalg.walk import Walk, reached_from

# A walk gives up after this many times as many steps as there are rows for each label.
_PATIENCE = 4
# The surroundings of a row are this many steps of the walk, and the row itself has this share.
_STEPS, _OWN_SHARE = 4, 0.1
# Less doubt than this is no more certain in truth.
_LEAST_DOUBT = 0.02
# Where nearly all rows are alike, the signs' spreads are taken as these, so that noise is not news.
_LEAST_DOUBT_SPREAD, _LEAST_LENGTH_SPREAD = 0.25, 0.1
# A class with no label may be half of the rows. So ordinary rows are those whose walks are at most
# this much longer, as a logarithm, than those from nine in ten labelled rows.
_ORDINARY_MARGIN = 0.1
# At least this share of the rows is taken to be ordinary.
_FEWEST_ORDINARY = 0.4
# A row with a higher score is far. With a label in every class, 4% of the rows were.
_THRESHOLD = 2.0
# So is a row whose nearest row is this many times as far as it is for 99% of the rows.
_OUTLYING = 2.0
# A row that is this much further above the threshold is trusted as little as any.
RAMP = 1.0


def largest(distributions: np.ndarray) -> np.ndarray:
    """Each row's confidence. On short rows numpy's argmax is far quicker than its max."""

    def of_block(part: slice) -> np.ndarray:
        block = distributions[part]
        return block[np.arange(len(block)), block.argmax(axis=1)]

    return by_blocks(of_block, len(distributions), distributions.dtype.type)


def _log_doubt(distributions: np.ndarray) -> np.ndarray:
    return np.log(1 + _LEAST_DOUBT - largest(distributions))


def _spread(values: np.ndarray, least: float) -> tuple[float, float]:
    """The centre and the deviation, unmoved by a few extremes."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return middle, max((high - low) / 1.35, least)


def log_lengths(walk: Walk, labels: Labels) -> np.ndarray:
    """How long a walk that leaves each row goes on, in units of the rows for each label."""
    giving_up = labels.holdout.n_units / (_PATIENCE * walk.n)
    # On a copy of the walk, so that the graph does not keep a set-up that nothing else can use.
    system = LinearSystem(replace(walk), 1 - giving_up, labels.unlabeled, Solver(tol=1e-3))
    gives_up = np.maximum(system.solve(np.full((walk.n, 1), giving_up)), 0)
    return np.log1p(_PATIENCE * walk.step(gives_up)[:, 0])


def _ordinary(walk: Walk, labels: Labels, lengths: np.ndarray) -> np.ndarray:
    """The unlabelled rows whose walks are about as short as those from labelled rows."""
    if not labels.unlabeled.any():
        return ~labels.unlabeled
    known = labels.indices
    if labels.holdout.has_groups and labels.holdout.n_units > 1:
        # A walk from a label would meet its own group at once, so some groups are held out.
        known = known[labels.holdout.dealt(3, np.random.default_rng(0))[0]]
        lengths = log_lengths(walk, labels.without(known))
    longest = np.quantile(lengths[known], 0.9) + _ORDINARY_MARGIN
    longest = max(longest, np.quantile(lengths[labels.unlabeled], _FEWEST_ORDINARY))
    return labels.unlabeled & (lengths <= longest)


@dataclass(eq=False)
class Lengths:
    """Each row's `log_lengths`, and the ordinary rows. They need a solve, but no prediction."""

    walk: Walk
    logs: np.ndarray
    ordinary: np.ndarray

    @classmethod
    def of(cls, walk: Walk, labels: Labels) -> "Lengths":
        logs = log_lengths(walk, labels)
        return cls(walk, logs, _ordinary(walk, labels, logs))


@dataclass(eq=False)
class Novelty:
    """The fitted rows' scores, less the threshold, and what scoring a new row needs."""

    # The part of each score that a row owes to its surroundings.
    surroundings: np.ndarray
    own_weight: float
    usual_distance: float
    scores: np.ndarray

    @classmethod
    def of(
        cls, walks: Lengths, labels: Labels, distributions: np.ndarray, nearest: np.ndarray | None
    ) -> "Novelty":
        """`nearest` is each row's distance to its nearest row, where rows have distances."""
        walk, lengths, ordinary = walks.walk, walks.logs, walks.ordinary
        own = _log_doubt(distributions)
        doubt = own[:, None]
        for _ in range(_STEPS):
            doubt = walk.step(doubt) + walk.leak[:, None] * doubt
        around = (1 - _OWN_SHARE) * doubt[:, 0]
        whole = around + _OWN_SHARE * own
        doubt_center, doubt_spread = _spread(whole[ordinary], _LEAST_DOUBT_SPREAD)
        center, spread = _spread(lengths[ordinary], _LEAST_LENGTH_SPREAD)
        signs = (around - doubt_center) / doubt_spread + (lengths - center) / spread
        usual = np.inf
        if nearest is not None and nearest.any():
            usual = _OUTLYING * float(np.quantile(nearest[nearest > 0], 0.99))
        novelty = cls(signs / 2 - _THRESHOLD, _OWN_SHARE / doubt_spread / 2, usual, own)
        reached = reached_from(walk.components, labels.indices)
        novelty.scores = novelty.scored(novelty.surroundings, distributions, reached, nearest)
        # A row with a label is of a known class.
        novelty.scores[labels.indices] = np.minimum(novelty.scores[labels.indices], -_THRESHOLD)
        return novelty

    def scored(
        self,
        surroundings: np.ndarray,
        distributions: np.ndarray,
        reached: np.ndarray,
        nearest: np.ndarray | None,
    ) -> np.ndarray:
        """Scores that are positive for far rows."""
        scores = surroundings + self.own_weight * _log_doubt(distributions)
        scores[~reached] = np.logaddexp(0, scores[~reached])
        if nearest is not None:
            is_outlying = nearest > self.usual_distance
            excess = np.log(nearest[is_outlying] / self.usual_distance)
            scores[is_outlying] = np.maximum(scores[is_outlying], excess)
        return scores


def as_share(scores: np.ndarray) -> np.ndarray:
    """Scores on a scale of 0 to 1, on which far rows are above a half."""
    return expit(scores)


def closeness(scores: np.ndarray) -> np.ndarray:
    """1 for a row that is not far, falling to 0 for the farthest."""
    return np.clip(1 - scores / RAMP, 0, 1)
