"""Linear models of the classes, which are refitted on each fold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from labelgraph.select.candidates.base import Candidate, refitted
from labelgraph.select.models import Linear
from labelgraph.select.problem import Problem
from labelgraph.select.view import View

# The L1 penalty. It was tuned on the tuning tables of benchmarks/peers/tables.py.
_L1_PENALTY = 2
# So many steps settle the predictions.
_L1_STEPS = 100
# At length 1, scikit-learn's default penalty would flatten every model of sparse rows.
_INVERSE_PENALTY = 100
# scikit-learn's stopping rule. A model is judged by its held-out scores, converged or not.
_LBFGS = {"maxiter": 100, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}


class Shrinkage(NamedTuple):
    """A variant of the discriminant, which divides Ledoit and Wolf's shrinkage by the `divisor`."""

    method: str
    divisor: float
    prior: float


def _discriminant(rows: np.ndarray, codes: np.ndarray, n_classes: int, divisor: float) -> Linear:
    count, width = rows.shape
    counts = np.bincount(codes, minlength=n_classes)
    members = sp.csr_array((np.ones(count), (codes, np.arange(count))), (n_classes, count))
    means = members @ rows / np.maximum(counts, 1)[:, None]
    within = rows - means[codes]
    covariance = within.T @ within / count
    level, total = max(covariance.trace() / width, 1e-6), np.sum(covariance**2)
    # Ledoit and Wolf (2004): the estimate's own variance, over its distance from a sphere.
    noise = (np.mean(np.sum(within**2, axis=1) ** 2) - total) / count
    share = np.clip(noise / max(total - width * level**2, noise, 1e-300) / divisor, 1e-7, 1)
    covariance = (1 - share) * covariance + share * level * np.eye(width)
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means.T)
    prior = np.where(counts > 0, np.log(np.maximum(counts, 1)), -1e9)
    return Linear(weights, prior - (means.T * weights).sum(axis=0) / 2, is_squashed=True)


def discriminants(shrinkages: list[Shrinkage], view: View, problem: Problem) -> Iterator[Candidate]:
    """Linear discriminant analysis."""
    for method, divisor, prior in shrinkages:
        found = refitted(method, partial(_discriminant, divisor=divisor), view, problem)
        yield replace(found, prior=prior)


def _with_few_columns(rows: np.ndarray, codes: np.ndarray, n_classes: int) -> Linear:
    """With an L1 penalty, by FISTA (Beck and Teboulle, 2009). In a table, a few columns decide.

    scikit-learn's solver for it takes seconds, and its parameters differ between versions.
    """
    design = np.column_stack([rows, np.ones(len(rows))])
    members = codes[:, None] == np.arange(n_classes)
    # The softmax's curvature is at most a half.
    step = 2 / np.linalg.norm(design, 2) ** 2
    shrinkage = step * _L1_PENALTY * np.append(np.ones(rows.shape[1]), 0)[:, None]
    weights = ahead = np.zeros((design.shape[1], n_classes))
    for turn in range(_L1_STEPS):
        moved = ahead - step * design.T @ (softmax(design @ ahead, axis=1) - members)
        shrunk = np.sign(moved) * np.maximum(np.abs(moved) - shrinkage, 0)
        weights, ahead = shrunk, shrunk + turn / (turn + 3) * (shrunk - weights)
    return Linear(weights[:-1], weights[-1], is_squashed=True)


def _with_small_weights(rows: sp.csr_array, members: np.ndarray) -> np.ndarray:
    """With an L2 penalty, by L-BFGS. The last row of the result has the intercepts.

    scikit-learn's solver gives warnings, which threads cannot hide without hiding the user's.
    """
    shape = rows.shape[1] + 1, members.shape[1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights, intercept = np.vsplit(flat.reshape(shape), [-1])
        logs = log_softmax(rows @ weights + intercept, axis=1)
        errors = np.exp(logs) - members
        slope = np.vstack([rows.T @ errors + weights / _INVERSE_PENALTY, errors.sum(axis=0)])
        if shape[1] == 2:
            # Two classes need only one column of weights, so the first stays at 0.
            slope[:, 0] = 0
        total = np.sum(weights**2) / (2 * _INVERSE_PENALTY) - logs[members].sum()
        return total / len(members), slope.ravel() / len(members)

    start = np.zeros(shape).ravel()
    return minimize(loss, start, method="L-BFGS-B", jac=True, options=_LBFGS).x.reshape(shape)


def _on_sparse_rows(rows: sp.csr_array, codes: np.ndarray, n_classes: int) -> Linear:
    """Only the columns that some label uses get weights."""
    used, present = np.unique(rows.indices), np.unique(codes)
    weights, intercept = np.zeros((len(used), n_classes)), np.full(n_classes, -1e3)
    intercept[present] = 0
    if len(present) > 1 and len(used):
        found = _with_small_weights(rows[:, used].astype(float), codes[:, None] == present)
        weights[:, present], intercept[present] = found[:-1], found[-1]
    places = sp.csr_array(
        (np.ones(len(used)), (used, np.arange(len(used)))), (rows.shape[1], len(used))
    )
    return Linear(places @ sp.csr_array(weights), intercept, is_squashed=True)


def logistic_regression(view: View, problem: Problem) -> Iterator[Candidate]:
    train = _on_sparse_rows if view.columns and view.columns.is_sparse else _with_few_columns
    yield refitted("logistic regression", train, view, problem)
