"""Honest model selection with few labels: folds hide labels, but keep the rows in the graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline

from labelgraph._core.labels import Labels, encode, read_labels
from labelgraph._core.parameters import check_count, check_number, seed_of
from labelgraph._core.progress import track
from labelgraph._core.validation import count_rows
from labelgraph.graph.knn import KNNGraph
from labelgraph.inference.base import GraphInference, Inference

__all__ = ["LabelKFold", "StabilityCurve", "draw_labels", "hidden_label_scorer", "stability_curve"]


class LabelKFold(BaseCrossValidator):
    """Folds of the labelled rows, class by class. Every unlabelled row is in every training set.

    Use it with `hidden_label_scorer`, which puts a fold's rows back in the graph, unlabelled.

    Parameters
    ----------
    n_splits : int, default=5
    unlabeled : default=-1
        As for the estimators.
    random_state : int, optional
    """

    def __init__(self, n_splits: int = 5, *, unlabeled: Any = -1, random_state: Any = None) -> None:
        self.n_splits = n_splits
        self.unlabeled = unlabeled
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator:
        check_count("n_splits", self.n_splits, 2)
        labels = read_labels(y, count_rows(X), self.unlabeled)
        if len(labels.indices) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} is more than the {len(labels.given)} labels."
            )
        for fold in labels.folds(self.n_splits, np.random.default_rng(seed_of(self.random_state))):
            yield labels.indices[fold]


def hidden_label_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The accuracy on the labels y, once the rows X have joined the graph without them.

    A `scoring=` for scikit-learn. It refits a copy of the fitted estimator on its own rows and X.
    With a precomputed graph, edges between two hidden rows are missing: scikit-learn drops them.
    """
    if isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    with estimator._running():
        fitted, hidden = estimator._fitted_rows, estimator._check_new_rows(X)
    if estimator._precomputed:
        rows = sp.block_array([[fitted, hidden.T], [hidden, None]], format="csr")
    elif sp.issparse(fitted) or sp.issparse(hidden):
        rows = sp.vstack([sp.csr_array(fitted), sp.csr_array(hidden)], format="csr")
    else:
        rows = np.vstack([fitted, hidden])
    known = estimator._labels
    labels = Labels(known.classes, np.pad(known.codes, (0, hidden.shape[0]), constant_values=-1))
    refit = clone(estimator).fit(rows, labels)
    return refit._accuracy(refit.label_distributions_[len(known.codes) :], y)


def _stratified_order(labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """The labelled rows, so that every prefix has each class, in about its proportion."""
    shuffled = rng.permutation(labels.indices)
    codes = labels.codes[shuffled]
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return shuffled[np.argsort((turn + 0.5 * (turn > 0)) / labels.counts[codes], kind="stable")]


def draw_labels(
    y: Any,
    *,
    per_class: int | None = None,
    total: int | None = None,
    fraction: float | None = None,
    unlabeled: Any = -1,
    random_state: Any = None,
) -> np.ndarray:
    """A copy of y with all but a random few labels hidden. Every class keeps at least one.

    Give one of `per_class`, `total` (shared in proportion) and `fraction` (of each class). Hidden
    rows get `unlabeled` if the labels are numbers, and None otherwise.
    """
    if sum(size is not None for size in (per_class, total, fraction)) != 1:
        raise ValueError("Give exactly one of per_class, total and fraction.")
    labels = encode(y, unlabeled)
    check_count("per_class", per_class, optional=True)
    check_count("total", total, len(labels.classes), optional=True)
    check_number("fraction", fraction, "(0, 1]", optional=True)
    order = _stratified_order(labels, np.random.default_rng(seed_of(random_state)))
    if total is not None:
        if total > len(order):
            raise ValueError(f"total={total} is more than the {len(order)} labels.")
        kept = order[:total]
    else:
        wanted = per_class or np.maximum(1, np.round(fraction * labels.counts).astype(int))
        if (short := labels.counts < wanted).any():
            name, count = labels.classes[short].tolist()[0], labels.counts[short][0]
            raise ValueError(f"per_class={per_class}, but class {name!r} has {count} labels.")
        quotas = enumerate(np.broadcast_to(wanted, len(labels.classes)))
        kept = np.concatenate([order[labels.codes[order] == c][:quota] for c, quota in quotas])
    if labels.classes.dtype.kind in "iuf" and isinstance(unlabeled, int | float | np.number):
        drawn = np.full(
            len(labels.codes), unlabeled, np.result_type(int, labels.classes, unlabeled)
        )
    else:
        drawn = np.full(len(labels.codes), None)
    drawn[kept] = labels.classes[labels.codes[kept]]
    return drawn


@dataclass(frozen=True, eq=False)
class StabilityCurve:
    """Stability and leave-one-out accuracy against the number of labels.

    Attributes
    ----------
    table : DataFrame
        `n_labels`, and the mean and standard deviation over draws of `stability` and `accuracy`.
    enough_labels : int or None
        The count from which at least doubling the labels gained no more than the tolerance in
        either. None if more labels still help.
    """

    table: pd.DataFrame
    enough_labels: int | None


def stability_curve(
    estimator: Inference,
    X: Any,
    y: Any,
    *,
    n_labels: Sequence[int] | None = None,
    n_draws: int = 5,
    tolerance: float = 0.02,
    random_state: Any = None,
) -> StabilityCurve:
    """Fit a method on growing random parts of the labels, to see whether more would help.

    By default the counts run geometrically from two a class to all the labels in y.
    """
    if not isinstance(estimator, Inference):
        raise ValueError(f"estimator must be a method with leave_one_out(); got {estimator!r}.")
    check_count("n_draws", n_draws)
    check_number("tolerance", tolerance, "[0, 1]")
    labels = read_labels(y, count_rows(X), estimator.unlabeled)
    least, most = len(labels.classes), len(labels.indices)
    default = np.geomspace(min(2 * least, most), most, 8).round()
    sizes = np.unique(default if n_labels is None else n_labels).astype(int)
    if len(sizes) == 0 or sizes[0] < least or sizes[-1] > most:
        raise ValueError(f"n_labels must lie between the {least} classes and the {most} labels.")
    if isinstance(estimator, GraphInference) and isinstance(estimator._builder, KNNGraph):
        # A fixed graph does not depend on the labels, so one search serves all fits.
        X = clone(estimator).fit(X, labels).graph_.weights_
        estimator = clone(estimator).set_params(graph="precomputed")

    rng, rows = np.random.default_rng(seed_of(random_state)), []
    for order in track([_stratified_order(labels, rng) for _ in range(n_draws)], "draws"):
        for size in sizes:
            folds = clone(estimator).fit(X, labels.without(order[size:])).leave_one_out()
            rows.append(
                {"n_labels": size, "stability": folds.stability, "accuracy": folds.accuracy}
            )
    by_size = pd.DataFrame(rows).groupby("n_labels")
    means = by_size.mean()
    gains = (means.iloc[-1] - means).max(axis=1).to_numpy()
    flat = (np.maximum.accumulate(gains[::-1])[::-1] <= tolerance) & (2 * sizes <= sizes[-1])
    table = means.join(by_size.std(ddof=0), rsuffix="_std").reset_index()
    return StabilityCurve(table, int(sizes[flat][0]) if flat.any() else None)
