"""Regressions on the known rows alone, for the many tables on which a graph does not help."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, n_threads
from labelgraph._core.validation import Table
from labelgraph.auto.supervised import Forest
from labelgraph.regression.family import MOST_KERNEL_ROWS, Family, kernel_family
from labelgraph.regression.straightening import Straightening
from labelgraph.regression.values import KnownValues, Pattern
from labelgraph.storage.records import stored

KNOWN_ONLY = "known rows only"
# Noises are relative to a kernel's mean diagonal. They span exact formulas to mostly noise.
_LINEAR_NOISES = (1e-6, 1e-2, 0.1, 1, 10)
_GAUSSIAN_NOISES = (1e-3, 0.03, 0.3)
# The Gaussian kernels' widths, in units of the median squared distance.
_WIDTHS = {"narrow": 0.5, "wide": 4}
# With thousands of known rows, a fit on four fifths of them is as good as one on all.
_FOLDS = 5
# A row is left out of a third of the trees, and some fifty votes are steady enough to judge by.
_TREES = 150
# These bound a forest's time and size: rows for one tree, rows × features for one split, and
# leaves × targets for one tree. The least numbers of features and leaves keep it of some use.
_TREE_ROWS, _SPLIT_VALUES, _LEAF_VALUES = 20_000, 50_000, 8192
_LEAST_FEATURES, _LEAST_LEAVES = 16, 128
# Rows whose leaves are looked up at a time.
_BLOCK_ROWS = 2048


class Model(Protocol):
    def add_to(self, total: np.ndarray, rows: Table) -> None:
        """Add this model's part of the blend, for some standardised rows."""


@stored("linear_values")
@dataclass(eq=False)
class LinearValues:
    weights: np.ndarray
    intercept: np.ndarray
    straightening: Straightening | None = None

    def add_to(self, total: np.ndarray, rows: Table) -> None:
        if self.straightening is not None:
            rows = self.straightening.applied(rows)
        total += rows @ self.weights + self.intercept


@stored("gaussian_values")
@dataclass(eq=False)
class GaussianValues:
    rows: Table
    width: float
    coefficients: np.ndarray
    intercept: np.ndarray

    def add_to(self, total: np.ndarray, rows: Table) -> None:
        squared = euclidean_distances(rows, self.rows, squared=True)
        total += np.exp(-squared / self.width) @ self.coefficients + self.intercept


@stored("forest_values")
@dataclass(eq=False)
class ForestValues:
    """A forest for some of the columns. `weights` has an entry for every column."""

    forest: Forest
    columns: np.ndarray
    weights: np.ndarray

    def add_to(self, total: np.ndarray, rows: Table) -> None:
        total[:, self.columns] += self.forest.votes(rows) * self.weights[self.columns]


def on_known_rows(
    rows: Table, values: KnownValues, seed: int, straightening: Straightening | None = None
) -> list[Family[list[Model]]]:
    """Every family that applies to these standardised rows, which are those of `values`."""
    forests = [
        _forests(name, kind, rows, values, seed)
        for name, kind in (
            ("random forest", RandomForestRegressor),
            ("extra trees", ExtraTreesRegressor),
        )
    ]
    ridge = _ridge if rows.shape[0] <= MOST_KERNEL_ROWS else partial(_ridge_by_folds, seed=seed)
    ridges = [ridge("ridge", rows, values, None)]
    if straightening is not None:
        name = "ridge on the numbers as given"
        ridges.append(ridge(name, straightening.applied(rows), values, straightening))
    if rows.shape[0] > MOST_KERNEL_ROWS:
        return [*ridges, *forests]
    squared = euclidean_distances(rows, squared=True)
    kernels = [_gaussian(name, squared, rows, values) for name in _WIDTHS]
    return [*ridges, *kernels, *forests]


def _ridge(
    name: str, rows: Table, values: KnownValues, straightening: Straightening | None
) -> Family[list[Model]]:
    def vote(coefficients: np.ndarray, intercept: np.ndarray) -> list[Model]:
        return [LinearValues(rows.T @ coefficients, intercept, straightening)]

    gram = safe_sparse_dot(rows, rows.T, dense_output=True)
    return kernel_family(KNOWN_ONLY, name, gram, _LINEAR_NOISES, values, vote)


def _ridge_by_folds(
    name: str, rows: Table, values: KnownValues, straightening: Straightening | None, seed: int
) -> Family[list[Model]]:
    """The same models for many known rows, with no matrix of rows × rows."""
    held_out = np.zeros((len(_LINEAR_NOISES), *values.values.shape))
    ridges = [
        Ridge(noise * (row_norms(rows, squared=True).mean() or 1)) for noise in _LINEAR_NOISES
    ]
    for pattern in values.patterns:
        own, targets = rows[pattern.rows], pattern.of(values.standardized)
        folds = KFold(min(_FOLDS, len(targets)), shuffle=True, random_state=seed)
        for ridge, scores in zip(ridges, held_out, strict=True):
            predicted = cross_val_predict(ridge, own, targets, cv=folds)
            scores[np.ix_(*pattern)] = predicted.reshape(targets.shape)

    def fit(weights: np.ndarray) -> list[Model]:
        shape = rows.shape[1], weights.shape[1]
        model = LinearValues(np.zeros(shape), np.zeros(shape[1]), straightening)
        for pattern in values.patterns:
            for ridge, shares in zip(ridges, weights[:, pattern.columns], strict=True):
                if shares.any():
                    ridge.fit(rows[pattern.rows], pattern.of(values.standardized))
                    model.weights[:, pattern.columns] += np.atleast_2d(ridge.coef_).T * shares
                    model.intercept[pattern.columns] += ridge.intercept_ * shares
        return [model]

    methods = [f"{name}, noise {noise:g}" for noise in _LINEAR_NOISES]
    return Family(KNOWN_ONLY, methods, held_out, fit)


def _gaussian(
    name: str, squared: np.ndarray, rows: Table, values: KnownValues
) -> Family[list[Model]]:
    width = _WIDTHS[name] * float(np.median(squared) or squared.mean() or 1)

    def vote(coefficients: np.ndarray, intercept: np.ndarray) -> list[Model]:
        return [GaussianValues(rows, width, coefficients, intercept)]

    gram = np.exp(-squared / width)
    return kernel_family(KNOWN_ONLY, f"{name} kernel ridge", gram, _GAUSSIAN_NOISES, values, vote)


def _forests(
    name: str, kind: type, rows: Table, values: KnownValues, seed: int
) -> Family[list[Model]]:
    held_out, grown = np.zeros(values.values.shape), []
    for pattern in track(values.patterns, name):
        forest, held_out[np.ix_(*pattern)] = _grown(kind, rows[pattern.rows], values, pattern, seed)
        grown.append((forest, pattern.columns))

    def fit(weights: np.ndarray) -> list[Model]:
        return [ForestValues(*one, weights[0]) for one in grown if weights[0, one[1]].any()]

    return Family(KNOWN_ONLY, [name], held_out[None], fit)


def _grown(
    kind: type, rows: Table, values: KnownValues, pattern: Pattern, seed: int
) -> tuple[Forest, np.ndarray]:
    """A forest, and each row's prediction by the trees that did not see it."""
    targets, n_rows = pattern.of(values.standardized), len(pattern.rows)
    n_drawn = min(n_rows, _TREE_ROWS)
    n_leaves = max(_LEAST_LEAVES, _LEAF_VALUES // values.values.shape[1])
    fit = kind(
        _TREES,
        bootstrap=True,
        max_samples=n_drawn if n_drawn < n_rows else None,
        max_features=min(rows.shape[1], max(_LEAST_FEATURES, _SPLIT_VALUES // n_drawn)),
        max_leaf_nodes=n_leaves if n_leaves < n_drawn else None,
        random_state=seed,
        # On fewer rows, a tree takes less time than handing it to a thread.
        n_jobs=n_threads() if n_rows > 1000 else 1,
    ).fit(rows, targets[:, 0] if targets.shape[1] == 1 else targets)
    trees = [tree.tree_ for tree in fit.estimators_]
    leaf_values = np.concatenate([tree.value[:, :, 0] for tree in trees], dtype=np.float32)
    forest, unseen = Forest.of(trees, leaf_values), np.ones((n_rows, _TREES), bool)
    for tree, drawn in enumerate(fit.estimators_samples_):
        unseen[drawn, tree] = False
    votes = [forest.votes(rows[part], unseen[part]) for part in chunks(n_rows, _BLOCK_ROWS)]
    return forest, np.vstack(votes)
