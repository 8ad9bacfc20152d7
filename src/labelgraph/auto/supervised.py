"""Models of the labels alone, for data on which a graph does not help.

scikit-learn fits them. What is kept is plain arrays, which can be stored without pickling.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, log2, sqrt

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances

from labelgraph._core.labels import Labels
from labelgraph._core.threads import chunks, n_threads
from labelgraph._core.validation import Table, as_csr
from labelgraph._kernels import forest
from labelgraph.auto.standardizer import columns_are_weighed
from labelgraph.inference.matern import Regression
from labelgraph.storage.records import stored

# Each fold then lacks a tenth of the labels, which costs it little accuracy.
_FOLDS = 10
# A label is left out of a third of the trees, and some fifty votes are steady enough to judge by.
_TREES = 150
# One-hot categories dilute the usual few features that a split may choose from. This share was
# better on the tuning tables of benchmarks/peers/tables.py, and is affordable up to this width.
_WEIGHED_SPLITS, _MOST_TABLE_FEATURES = 0.4, 300
# The L1 penalty was tuned on the same tables. So many steps settle the predictions.
_L1_PENALTY, _L1_STEPS = 1.2, 100
# Nodes × classes that a forest may hold: 120 MB.
_MOST_NODE_SCORES = 3e7
# These two factor a dense square matrix, of features or of labels, in about a second at the limit.
_DISCRIMINANT_FEATURES = 1000
_KERNEL_LABELS = 3000


class Model:
    def scores(self, rows: Table) -> np.ndarray:
        raise NotImplementedError


@stored("linear")
@dataclass(eq=False)
class Linear(Model):
    weights: np.ndarray
    intercept: np.ndarray

    def scores(self, rows: Table) -> np.ndarray:
        scores = rows @ self.weights + self.intercept
        # A linear score grows without bound; how far behind a class is matters less and less.
        return -np.log1p((scores.max(axis=1, keepdims=True) - scores) / 4)


def _logistic(rows: Table, codes: np.ndarray, n_classes: int) -> Linear:
    weights, intercept = np.zeros((rows.shape[1], n_classes)), np.zeros(n_classes)
    present = np.unique(codes)
    if len(present) > 1:
        with warnings.catch_warnings():
            # It is judged by its held-out scores, converged or not.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fit = LogisticRegression(tol=1e-3).fit(rows, codes)
        columns = present[-len(fit.coef_) :]
        weights[:, columns], intercept[columns] = fit.coef_.T, fit.intercept_
    return Linear(weights, np.where(np.isin(range(n_classes), present), intercept, -1e3))


def _sparse_logistic(rows: np.ndarray, codes: np.ndarray, n_classes: int) -> Linear:
    """Logistic regression with an L1 penalty, by FISTA (Beck and Teboulle, 2009).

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
    return Linear(weights[:-1], weights[-1])


def _discriminant(rows: np.ndarray, codes: np.ndarray, n_classes: int, trust: float) -> Linear:
    """Linear discriminant analysis, with Ledoit and Wolf's shrinkage divided by `trust`."""
    members = (codes[:, None] == np.arange(n_classes)).astype(float)
    counts = members.sum(axis=0)
    means = rows.T @ members / np.maximum(counts, 1)
    within = rows - means.T[codes]
    level = max(np.mean(within**2), 1e-6)
    share = ledoit_wolf_shrinkage(within, assume_centered=True) if len(rows) > 1 else 1
    share = float(np.clip(share / trust, 1e-7, 1))
    covariance = within.T @ within * ((1 - share) / len(rows)) + share * level * np.eye(len(means))
    weights = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means)
    prior = np.where(counts > 0, np.log(np.maximum(counts, 1)), -1e9)
    return Linear(weights, prior - (means * weights).sum(axis=0) / 2)


def _by_folds(fit: Callable[..., Model], *extra: float) -> Callable:
    def fit_and_hold_out(rows: Table, labels: Labels, seed: int) -> tuple[Model, np.ndarray]:
        codes, n_classes = labels.given, len(labels.classes)
        held_out = np.empty(labels.one_hot.shape)
        for fold in labels.holdout.for_refits(_FOLDS if len(codes) < 2000 else 3):
            rest = np.setdiff1d(np.arange(len(codes)), fold)
            held_out[fold] = fit(rows[rest], codes[rest], n_classes, *extra).scores(rows[fold])
        return fit(rows, codes, n_classes, *extra), held_out

    return fit_and_hold_out


@stored("kernel_ridge")
@dataclass(eq=False)
class KernelRidge(Model):
    rows: Table
    coefficients: np.ndarray
    width: float

    def scores(self, rows: Table) -> np.ndarray:
        squared = euclidean_distances(rows, self.rows, squared=True)
        return (np.exp(-squared / self.width) + 1) @ self.coefficients


def _kernel_ridge(factor: float, noise: float) -> Callable:
    def fit(rows: Table, labels: Labels, seed: int) -> tuple[Model, np.ndarray]:
        squared = euclidean_distances(rows, squared=True)
        width = factor * float(np.median(squared) or 1)
        kernel = np.exp(-squared / width)
        regression = Regression(kernel, labels.one_hot, noise, labels.holdout.blocks)
        return KernelRidge(rows, regression.coefficients, width), regression.held_out

    return fit


@stored("forest")
@dataclass(eq=False)
class Forest(Model):
    """All trees' nodes in flat arrays. A leaf is its own child."""

    roots: np.ndarray
    children: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray
    columns: np.ndarray
    depth: int

    @classmethod
    def of(cls, trees: list, shares: np.ndarray) -> "Forest":
        """From the `tree_` of each of scikit-learn's trees, and what each of their nodes votes."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        own = np.arange(len(children))[:, None]
        children = np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None])
        columns, features = np.unique(np.maximum(joined("feature"), 0), return_inverse=True)
        depth = max(tree.max_depth for tree in trees)
        return cls(roots, children, features, joined("threshold"), shares, columns, depth)

    def __post_init__(self) -> None:
        n_splits = np.count_nonzero(self.children[:, 0] != np.arange(len(self.children)))
        if len(self.roots) + 2 * n_splits != len(self.children):
            raise ValueError("a forest has nodes that belong to no tree")

    def leaves(self, rows: Table) -> np.ndarray:
        used = rows[:, self.columns]
        values = (used if isinstance(used, np.ndarray) else used.toarray()).astype(np.float32)
        roots, children, features = (
            np.ascontiguousarray(part, np.int64)
            for part in (self.roots, self.children, self.features)
        )
        return forest.leaves(
            np.ascontiguousarray(values), roots, children, features, self.thresholds, self.depth
        )

    def votes(self, rows: Table, voters: np.ndarray | None = None) -> np.ndarray:
        leaves = self.leaves(rows)
        weights = np.ones(leaves.shape) if voters is None else voters
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)
        indptr = np.arange(0, leaves.size + 1, leaves.shape[1])
        shape = len(leaves), len(self.shares)
        return as_csr(sp.csr_array((weights.ravel(), leaves.ravel(), indptr), shape)) @ self.shares

    def scores(self, rows: Table) -> np.ndarray:
        return np.sqrt(self.votes(rows))


def _grown(
    rows: Table, codes: np.ndarray, n_classes: int, n_trees: int, seed: int
) -> tuple[Forest, RandomForestClassifier]:
    n_labels = len(codes)
    most_leaves = max(16, int(_MOST_NODE_SCORES / (2 * _TREES * n_classes)))
    is_table = columns_are_weighed() and rows.shape[1] <= _MOST_TABLE_FEATURES
    fit = RandomForestClassifier(
        n_trees,
        max_leaf_nodes=most_leaves if most_leaves < n_labels else None,
        max_features=_WEIGHED_SPLITS if is_table else "sqrt",
        random_state=seed,
        n_jobs=n_threads() if n_labels > 1000 else 1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        trees = [tree.tree_ for tree in fit.fit(rows, codes).estimators_]
    shares = np.zeros((sum(tree.node_count for tree in trees), n_classes), np.float32)
    shares[:, fit.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
    return Forest.of(trees, shares), fit


def _forest(rows: Table, labels: Labels, seed: int, share: float = 1) -> tuple[Model, np.ndarray]:
    n_trees, (n_labels, n_classes) = round(share * _TREES), labels.one_hot.shape
    model, fit = _grown(rows, labels.given, n_classes, n_trees, seed)
    if labels.holdout.has_groups:
        # A tree that lacks a label has still seen the rest of its group. So each fold gets a
        # forest of its own, with as many trees as would have voted.
        held_out = np.empty((n_labels, n_classes))
        for fold in labels.holdout.for_refits(_FOLDS // 2):
            rest = np.delete(np.arange(n_labels), fold)
            smaller, _ = _grown(rows[rest], labels.given[rest], n_classes, n_trees // 3, seed)
            held_out[fold] = smaller.scores(rows[fold])
        return model, held_out
    out_of_bag = np.ones((n_labels, n_trees), bool)
    for tree, drawn in enumerate(fit.estimators_samples_):
        out_of_bag[drawn, tree] = False
    votes = [model.votes(rows[part], out_of_bag[part]) for part in chunks(n_labels, 2048)]
    return model, np.sqrt(np.vstack(votes))


Trainer = Callable[[Table, Labels, int], tuple[Model, np.ndarray]]
# A pilot forest has this share of the trees.
PILOT_SHARE = 1 / 8


@dataclass(frozen=True)
class Recipe:
    """How to get a model, with each label's held-out scores, from standardised rows."""

    train: Trainer
    # The time of that, in a candidate's unit of cost, given the rows and the number of classes.
    cost: Callable[[Table, int], float]
    most_labels: float = inf
    most_dense_features: float = inf
    # A much quicker and rougher version, which shows whether the model is worth its time.
    pilot: Trainer | None = None

    # Whether it is only for mixed tables, in which a few of the columns often decide.
    for_tables: bool = False

    def applies(self, rows: Table) -> bool:
        if self.for_tables and not columns_are_weighed():
            return False
        width = rows.shape[1] if isinstance(rows, np.ndarray) else inf
        return rows.shape[0] <= self.most_labels and width <= self.most_dense_features


# The factors of these costs were fitted to timings on sentence embeddings with 77 and 150 classes.
def _logistic_cost(rows: Table, n_classes: int) -> float:
    # The size of sparse rows is their count of entries. The optimiser also keeps dense weights.
    return (rows.size + 100 * sum(rows.shape)) * n_classes / 8


def _discriminant_cost(rows: Table, n_classes: int) -> float:
    return rows.shape[1] * (rows.shape[0] + rows.shape[1]) * (rows.shape[1] + n_classes) / 200


def _kernel_cost(rows: Table, n_classes: int) -> float:
    return rows.shape[0] ** 2 * (rows.shape[0] + n_classes) / 2000


def _forest_cost(rows: Table, n_classes: int) -> float:
    n_labels = rows.shape[0]
    return 7 * n_labels * log2(n_labels) * sqrt(rows.size / n_labels) * (n_classes + 10)


def _discriminant_recipe(trust: float) -> Recipe:
    train = _by_folds(_discriminant, trust)
    return Recipe(train, _discriminant_cost, most_dense_features=_DISCRIMINANT_FEATURES)


MODELS = {
    "logistic regression": Recipe(_by_folds(_logistic), _logistic_cost),
    "sparse logistic regression": Recipe(
        _by_folds(_sparse_logistic), _logistic_cost, for_tables=True
    ),
    "discriminant, shrunk": _discriminant_recipe(1),
    "discriminant": _discriminant_recipe(30),
    "discriminant, unshrunk": _discriminant_recipe(1e5),
    "kernel ridge, narrow": Recipe(_kernel_ridge(0.4, 0.03), _kernel_cost, _KERNEL_LABELS),
    "kernel ridge, wide": Recipe(_kernel_ridge(2, 0.03), _kernel_cost, _KERNEL_LABELS),
    "random forest": Recipe(_forest, _forest_cost, pilot=partial(_forest, share=PILOT_SHARE)),
}
