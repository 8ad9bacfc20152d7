"""Logistic regression where ridge regression falls short: on mixed tables, and on much text."""

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from labelgraph.select.candidates.base import Candidate, refitted
from labelgraph.select.kernels import MOST_EXACT
from labelgraph.select.models import Linear
from labelgraph.select.problem import Problem
from labelgraph.select.views import Views

# The L1 penalty was tuned on the tuning tables of benchmarks/peers/tables.py. So many steps settle
# the predictions.
_L1_PENALTY, _L1_STEPS = 2, 100
# At length 1, scikit-learn's default penalty would flatten every model of sparse rows.
_INVERSE_PENALTY = 100
_PRIOR = 8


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


def _on_sparse_rows(rows: sp.csr_array, codes: np.ndarray, n_classes: int) -> Linear:
    """Only the columns that some label uses get weights."""
    used, present = np.unique(rows.indices), np.unique(codes)
    weights, intercept = np.zeros((len(used), n_classes)), np.full(n_classes, -1e3)
    intercept[present] = 0
    if len(present) > 1 and len(used):
        narrow = rows[:, used]
        narrow.indptr, narrow.indices = narrow.indptr.astype("i4"), narrow.indices.astype("i4")
        # It is judged by its held-out scores, converged or not.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            fit = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-4).fit(narrow, codes)
        columns = present[-len(fit.coef_) :]
        weights[:, columns], intercept[columns] = fit.coef_.T, fit.intercept_
    places = sp.csr_array(
        (np.ones(len(used)), (used, np.arange(len(used)))), (rows.shape[1], len(used))
    )
    return Linear(places @ sp.csr_array(weights), intercept, is_squashed=True)


def logistic_regression(views: Views, problem: Problem) -> Iterator[Candidate]:
    points = views.for_models
    if points is None or not problem.can_refit_classes:
        return
    if points.is_sparse and len(problem) > MOST_EXACT:
        yield refitted("logistic regression", _PRIOR, _on_sparse_rows, points, problem)
    elif views.is_weighed and not points.is_sparse:
        yield refitted("logistic regression", _PRIOR, _with_few_columns, points, problem)
