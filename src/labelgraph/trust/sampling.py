"""Checks that the labels are like a random sample of the rows, and groups those that are not.

Holding out a label is a fair test only if the other labels are as far from it as they are from an
unlabelled row. Copies, and labels that came in runs, are much nearer. They are therefore linked
into groups that are held out together, until the two distances match.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from labelgraph._core.exceptions import InputWarning, warn
from labelgraph.graph.search.auto import query_neighbors, search_rows
from labelgraph.graph.space import Space
from labelgraph.labels.classes import Labels
from labelgraph.linalg.walk import Walk

# So many unlabelled rows give their side of the comparison to within 2%.
_SAMPLE_ROWS = 500
# Each label looks at so many others, which is more than most runs hold.
_NEIGHBORS = 32
# `_nearness` is 0.5 for random labels. Above this, and by this many standard errors, they are
# plainly not random. Equal labels of very unequal classes reached 0.7 on the tuning sets.
_PLAINLY, _STANDARD_ERRORS = 0.75, 4
# Linking stops here. Its radius grows through these quantiles of the unlabelled rows' distances.
_MATCHED = 0.55
_RADII = (0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
# With fewer groups than this, too much would be held out at once.
_FEWEST_GROUPS = 5


@dataclass(eq=False)
class Sampling:
    """The labels with the groups to hold out, and how far they stand for the unlabelled rows."""

    labels: Labels
    is_random: bool = True


def _nearness(of_labels: np.ndarray, of_others: np.ndarray) -> float:
    """The chance that a label is nearer to another label than an unlabelled row is."""
    ranks = rankdata(np.concatenate([of_labels, of_others]))[len(of_labels) :]
    return float((ranks.mean() - (len(ranks) + 1) / 2) / len(of_labels))


def _is_plain(nearness: float, n_labels: int, n_others: int) -> bool:
    error = np.sqrt((1 / n_labels + 1 / n_others) / 12)
    return bool(nearness > max(_PLAINLY, 0.5 + _STANDARD_ERRORS * error))


def _warn(consequence: str) -> None:
    cause = (
        "The labelled rows lie much nearer to each other than to the unlabelled ones, as when they "
        f"come in runs or from one batch. They are not a random sample, so {consequence}."
    )
    advice = "Label some random rows or, if the rows come in groups such as patients, {}."
    in_python, flags = map(advice.format, ("pass groups= to fit", "name their column in --groups"))
    warn(InputWarning(cause, in_python, flags=flags))


def _linked(labels: Labels, neighbors: np.ndarray, is_near: np.ndarray) -> Labels:
    """The labels, with each one's group joined to those of its near neighbours."""
    if not is_near.any():
        return labels
    units = labels.holdout.units
    pairs = np.broadcast_to(units[:, None], neighbors.shape)[is_near], units[neighbors[is_near]]
    links = sp.csr_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(units),) * 2)
    groups = np.full(len(labels.codes), -1, np.int32)
    groups[labels.indices] = connected_components(links, directed=False)[1][units]
    return replace(labels, groups=groups)


def by_features(labels: Labels, space: Space, seed: int) -> Sampling:
    known, others = space.subset(labels.indices), np.flatnonzero(labels.unlabeled)
    found = search_rows(known, min(_NEIGHBORS, known.n - 1), "auto", seed)
    is_copy = found.squared == 0
    if len(others) == 0:
        return Sampling(_linked(labels, found.ids, is_copy))
    sample = np.random.default_rng(seed).choice(others, min(len(others), _SAMPLE_ROWS), False)
    usual = query_neighbors(found.index, known, space.subset(np.sort(sample)), 1)[1][:, 0]
    # Where unlabelled rows are as often copies of labels, as among few categories, a copy is fair.
    if is_copy[:, 0].mean() > 2 * np.mean(usual == 0):
        labels = _linked(labels, found.ids, is_copy)

    def nearness(grouped: Labels) -> float:
        units = grouped.holdout.units
        outside = np.where(units[found.ids] == units[:, None], np.inf, found.squared)
        return _nearness(outside.min(axis=1), usual)

    if not _is_plain(nearness(labels), labels.holdout.n_units, len(usual)):
        return Sampling(labels)
    for radius in np.quantile(usual, _RADII):
        wider = _linked(labels, found.ids, found.squared < radius)
        if wider.holdout.n_units < _FEWEST_GROUPS or not wider.holdout.can_judge:
            break
        labels = wider
        if nearness(labels) <= _MATCHED:
            break
    _warn("near labels were held out together, and the estimated accuracy has a wider interval")
    return Sampling(labels, is_random=False)


def by_edges(labels: Labels, walk: Walk) -> Sampling:
    """With no features, a row is near the labels if one of them is its neighbour."""
    is_far = walk.step(~labels.unlabeled[:, None])[:, 0] == 0
    of_labels, of_others = is_far[labels.indices], is_far[labels.unlabeled]
    if labels.holdout.has_groups or len(of_others) == 0:
        return Sampling(labels)
    if not _is_plain(_nearness(of_labels, of_others), len(of_labels), len(of_others)):
        return Sampling(labels)
    _warn("the estimated accuracy may be too high, and has a wider interval")
    return Sampling(labels, is_random=False)
