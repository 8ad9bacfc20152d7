"""Linear discriminant analysis, which finds classes that lie along thin directions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from labelgraph.select.candidates.base import Candidate, refitted
from labelgraph.select.models import Linear
from labelgraph.select.problem import Problem
from labelgraph.select.views import Views

# With more columns than this, a few labels cannot show their covariance.
_MOST_COLUMNS = 256
# Each variant divides Ledoit and Wolf's shrinkage by a number, and has a prior.
_VARIANTS = {
    "discriminant, shrunk": (1, 2),
    "discriminant": (30, 1),
    "discriminant, unshrunk": (1e5, 0.5),
}


def _fitted(rows: np.ndarray, codes: np.ndarray, n_classes: int, trust: float) -> Linear:
    count, width = rows.shape
    counts = np.bincount(codes, minlength=n_classes)
    members = sp.csr_array((np.ones(count), (codes, np.arange(count))), (n_classes, count))
    means = members @ rows / np.maximum(counts, 1)[:, None]
    within = rows - means[codes]
    covariance = within.T @ within / count
    level, total = max(covariance.trace() / width, 1e-6), np.sum(covariance**2)
    # Ledoit and Wolf (2004): the estimate's own variance, over its distance from a sphere.
    noise = (np.mean(np.sum(within**2, axis=1) ** 2) - total) / count
    share = np.clip(noise / max(total - width * level**2, noise, 1e-300) / trust, 1e-7, 1)
    covariance = (1 - share) * covariance + share * level * np.eye(width)
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means.T)
    prior = np.where(counts > 0, np.log(np.maximum(counts, 1)), -1e9)
    return Linear(weights, prior - (means.T * weights).sum(axis=0) / 2, is_squashed=True)


def discriminants(views: Views, problem: Problem) -> Iterator[Candidate]:
    points = views.for_models
    if points and problem.can_refit_classes and points.table.shape[1] <= _MOST_COLUMNS:
        for method, (trust, prior) in _VARIANTS.items():
            yield refitted(method, prior, partial(_fitted, trust=trust), points, problem)
