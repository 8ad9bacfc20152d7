"""Where a learner starts: each feature weighed by how far apart the classes' means lie on it."""

import numpy as np
from scipy.special import fdtrc
from scipy.stats import false_discovery_control

from labelgraph.graph.space import Space
from labelgraph.labels.classes import Labels

# A feature with no sign of a difference keeps this weight, where chance gives an F of about 1, so
# that the steps can still find one that only counts beside another. Tuned on 17 small tables.
_IDLE_WEIGHT = 0.3
# This share of a feature's variance is added to that within the classes, which may be 0.
_VARIANCE_FLOOR = 0.05
# Values are cut off at so many standard deviations, so that a wild one hides no difference.
_FARTHEST = 10


def f_weights(standardized: Space, labels: Labels) -> np.ndarray:
    """Each feature's F statistic, times one minus its false discovery rate, above a floor.

    So the weights are about equal if no feature stands out by more than chance explains.
    """
    members = labels.one_hot[:, labels.counts > 0]
    count, n_classes = members.shape
    if not 1 < n_classes < count:
        return np.ones(standardized.n_columns)
    rows = standardized.read(labels.indices)
    if isinstance(rows, np.ndarray):
        rows = (rows - np.median(rows, axis=0)).clip(-_FARTHEST, _FARTHEST)
    else:
        rows.data = rows.data.clip(-_FARTHEST, _FARTHEST)
    sums = rows.T @ members
    of_the_mean = sums.sum(axis=1) ** 2 / count
    total = (rows * rows).sum(axis=0) - of_the_mean
    between = np.maximum(sums**2 @ (1 / members.sum(axis=0)) - of_the_mean, 0)
    within = (total - between) / (count - n_classes)
    ratio = between / (n_classes - 1) / (within + _VARIANCE_FLOOR * np.maximum(total / count, 1))
    by_chance = false_discovery_control(fdtrc(n_classes - 1, count - n_classes, ratio))
    return _IDLE_WEIGHT + ratio * (1 - by_chance)
