"""Honest model selection with few labels: folds hide labels, but keep the rows in the graph."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.pipeline import Pipeline

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import by_index_of
from labelgraph._core.parameters import check_count, check_number, seed_of, with_parameters
from labelgraph._core.progress import track
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import count_rows
from labelgraph._estimator import inputs_of, new_rows_of
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.matching import in_order_of
from labelgraph.graph.public import Graph
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.fit import fit_of
from labelgraph.labels.classes import Labels, count_labels, encode, read_labels
from labelgraph.labels.spellings import AUTO
from labelgraph.tables.inputs import GivenTable

__all__ = ["LabelKFold", "StabilityCurve", "draw_labels", "hidden_label_scorer", "stability_curve"]


@with_shared_entries
@with_parameters
class LabelKFold(BaseCrossValidator):
    """Split the labelled rows into folds, and keep every unlabelled row in every training set.

    Each class is spread evenly over the folds. Pass this as `cv=` to scikit-learn's `GridSearchCV`
    or `cross_val_score`, with `scoring=hidden_label_scorer`.

    For each label's held-out prediction, call `leave_one_out()` on a fitted model. Do not use
    scikit-learn's `cross_val_predict`: it needs every row to be in a fold, and when it is asked for
    probabilities it turns the marker -1 into a class.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    {unlabeled}
    random_state : int, optional
        The seed of the split. None is the seed 0.

    Examples
    --------
    {example_iris}
    >>> [len(test) for _, test in lg.model_selection.LabelKFold(3).split(X, y)]
    [5, 5, 5]
    """

    n_splits: int = 5
    _: KW_ONLY
    unlabeled: Any = "auto"
    random_state: Any = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds.

        Parameters
        ----------
        X, y, groups : optional
            They are accepted as by scikit-learn's splitters, and ignored.

        Returns
        -------
        int
            The parameter `n_splits`.

        Examples
        --------
        >>> from labelgraph.model_selection import LabelKFold
        >>> LabelKFold(3).get_n_splits()
        3
        """
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator:
        check_count("n_splits", self.n_splits, 2)
        is_named = all(isinstance(one, pd.DataFrame | pd.Series) for one in (X, y))
        if is_named and not X.index.equals(y.index) and by_index_of(X, y) is not y:
            raise InputError(
                "X and y have different indexes, and scikit-learn cuts both into folds by "
                "position. Pass y.reindex(X.index)."
            )
        labels = read_labels(y, count_rows(X), self.unlabeled)
        if len(labels.indices) < self.n_splits:
            raise InputError(
                f"n_splits={self.n_splits} is more than the {len(labels.given)} labels. Use fewer "
                "folds."
            )
        for fold in labels.folds(self.n_splits, np.random.default_rng(seed_of(self.random_state))):
            yield labels.indices[fold]


@with_shared_entries
def hidden_label_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Give the accuracy on a fold's rows, after they have joined the graph without their labels.

    Pass this as `scoring=` to scikit-learn, with `cv=LabelKFold()`. It fits a copy of the estimator
    again, on its own rows and X, so that the fold's rows are predicted as unlabelled rows would be.
    With a precomputed graph, the edges between two rows of the fold are missing, because
    scikit-learn drops them.

    Parameters
    ----------
    estimator : classifier or Pipeline
        A fitted labelgraph classifier, or a pipeline that ends in one.
    X : array-like or sparse matrix of shape (n_hidden_rows, n_features)
        The rows that the fit did not have.
    y : array-like of shape (n_hidden_rows,)
        Their labels.

    Returns
    -------
    float
        The accuracy on those labels.

    Examples
    --------
    {example_iris}
    >>> from sklearn.model_selection import cross_val_score
    >>> from labelgraph.model_selection import LabelKFold, hidden_label_scorer
    >>> cross_val_score(lg.Harmonic(), X, y, cv=LabelKFold(3), scoring=hidden_label_scorer).shape
    (3,)
    """
    if isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    fit = fit_of(estimator)
    if isinstance(getattr(estimator, "graph", None), Graph):
        raise InputError(
            "The scorer adds the hidden rows to the graph, and a Graph cannot take more rows. Use "
            "graph='precomputed', with the graph's weights as X."
        )
    with using_threads(estimator.n_jobs):
        fitted, hidden = fit.table, new_rows_of(estimator, X).table
    if not fit.placement.takes_features:
        rows = sp.block_array([[fitted, hidden.T], [hidden, None]], format="csr")
    elif sp.issparse(fitted) or sp.issparse(hidden):
        rows = sp.vstack([sp.csr_array(fitted), sp.csr_array(hidden)], format="csr")
    else:
        rows = np.vstack([fitted, hidden])
    known, encoding = fit.labels, inputs_of(estimator).encoding
    labels = Labels(known.classes, np.pad(known.codes, (0, hidden.shape[0]), constant_values=-1))
    refit = fit_of(
        clone(estimator).fit(GivenTable(rows, encoding=encoding) if encoding else rows, labels)
    )
    return refit.accuracy(
        refit.distributions[len(known.codes) :], by_index_of(X, y), estimator.unlabeled
    )


def _stratified_order(labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """The labelled rows, so that every prefix has each class, in about its proportion."""
    shuffled = rng.permutation(labels.indices)
    codes = labels.codes[shuffled]
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return shuffled[np.argsort((turn + 0.5 * (turn > 0)) / labels.counts[codes], kind="stable")]


@with_shared_entries
def draw_labels(
    y: Any,
    *,
    per_class: int | None = None,
    total: int | None = None,
    fraction: float | None = None,
    unlabeled: Any = "auto",
    random_state: Any = None,
) -> np.ndarray:
    """Copy y with all but a random few labels hidden, to try a method where the truth is known.

    Give exactly one of `per_class`, `total` and `fraction`. Every class keeps at least one label.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels to draw from.
    per_class : int, optional
        Keep this many of each class.
    total : int, optional
        Keep this many in all, shared among the classes in proportion.
    fraction : float, optional
        Keep this share of each class.
    {unlabeled}
    random_state : int, optional
        The seed of the draw. None is the seed 0.

    Returns
    -------
    ndarray of shape (n_rows,)
        The labels that were kept. If the labels are numbers, every other row gets the marker
        `unlabeled`, which is -1 by default. Otherwise it gets None.

    Examples
    --------
    >>> from labelgraph.model_selection import draw_labels
    >>> sorted(draw_labels([0, 0, 0, 1, 1], per_class=1).tolist())
    [-1, -1, -1, 0, 1]
    """
    if sum(size is not None for size in (per_class, total, fraction)) != 1:
        raise InputError("Give exactly one of per_class, total and fraction.")
    labels = encode(y, unlabeled)
    check_count("per_class", per_class, optional=True)
    check_count("total", total, len(labels.classes), optional=True)
    check_number("fraction", fraction, "(0, 1]", optional=True)
    order = _stratified_order(labels, np.random.default_rng(seed_of(random_state)))
    if total is not None:
        if total > len(order):
            raise InputError(f"total={total} is more than the {len(order)} labels. Ask for fewer.")
        kept = order[:total]
    else:
        wanted = per_class or np.maximum(1, np.round(fraction * labels.counts).astype(int))
        if (short := labels.counts < wanted).any():
            name, count = labels.classes[short].tolist()[0], labels.counts[short][0]
            raise InputError(
                f"per_class={per_class}, but class {name!r} has {count} labels. Ask for fewer, or "
                "give total or fraction."
            )
        quotas = enumerate(np.broadcast_to(wanted, len(labels.classes)))
        kept = np.concatenate([order[labels.codes[order] == c][:quota] for c, quota in quotas])
    if isinstance(unlabeled, str) and unlabeled == AUTO:
        unlabeled = np.nan if -1 in labels.classes.tolist() else -1
    if labels.classes.dtype.kind in "iuf" and isinstance(unlabeled, int | float | np.number):
        drawn = np.full(
            len(labels.codes), unlabeled, np.result_type(int, labels.classes, unlabeled)
        )
    else:
        drawn = np.full(len(labels.codes), None)
    drawn[kept] = labels.classes[labels.codes[kept]]
    return drawn


@with_shared_entries
@dataclass(frozen=True, eq=False)
class StabilityCurve:
    """The result of `stability_curve`: stability and accuracy against the number of labels.

    Parameters
    ----------
    table : DataFrame
        For each `n_labels`, the mean `stability` and leave-one-out `accuracy` over the draws, and
        their standard deviations as `stability_std` and `accuracy_std`.
    enough_labels : int or None
        The number of labels from which more stopped helping: at least twice as many gained no more
        than the tolerance in either measure. It is None if more labels still help.

    Examples
    --------
    {example_iris}
    >>> curve = lg.model_selection.stability_curve(lg.Harmonic(), X, truth, n_labels=[6, 30])
    >>> curve.table["n_labels"].tolist()
    [6, 30]
    """

    table: pd.DataFrame
    enough_labels: int | None


@with_shared_entries
def stability_curve(
    estimator: MethodEstimator,
    X: Any,
    y: Any,
    *,
    n_labels: Sequence[int] | None = None,
    n_draws: int = 5,
    tolerance: float = 0.02,
    random_state: Any = None,
) -> StabilityCurve:
    """Fit a method on growing random parts of the labels, to see whether more would help.

    Parameters
    ----------
    estimator : classifier
        A single method such as `Harmonic`: any classifier but `GraphClassifier`. It is copied.
    X : frame, array-like or sparse matrix of shape (n_rows, n_features)
        All the rows, as for the estimator's `fit`.
    y : array-like of shape (n_rows,)
        Their labels, as for the estimator's `fit`.
    n_labels : sequence of int, optional
        The counts of labels to try. By default they run geometrically from two a class to all.
    n_draws : int, default=5
        The number of random draws of labels at each count.
    tolerance : float, default=0.02
        A gain in accuracy or stability of at most this much counts as no gain.
    random_state : int, optional
        The seed of the draws. None is the seed 0.

    Returns
    -------
    StabilityCurve
        Its `table` has the curve, and `enough_labels` is where more labels stopped helping.

    References
    ----------
    {muandet}

    Examples
    --------
    {example_iris}
    >>> curve = lg.model_selection.stability_curve(lg.Harmonic(), X, truth, n_labels=[6, 30])
    >>> curve.table.shape
    (2, 5)
    """
    if not isinstance(estimator, MethodEstimator):
        raise InputError(
            "estimator must be a single method, such as Harmonic or Spreading; got "
            f"{estimator!r}. For GraphClassifier, summary() says whether more labels help after a "
            "few updates."
        )
    check_count("n_draws", n_draws)
    check_number("tolerance", tolerance, "[0, 1]")
    if isinstance(graph := getattr(estimator, "graph", None), Graph):
        graph, y = in_order_of(graph, X, y)
        estimator = clone(estimator).set_params(graph=graph)
    y = by_index_of(X, y)
    labels = read_labels(y, count_labels(y) if X is None else count_rows(X), estimator.unlabeled)
    least, most = len(labels.classes), len(labels.indices)
    default = np.geomspace(min(2 * least, most), most, 8).round()
    sizes = np.unique(default if n_labels is None else n_labels).astype(int)
    if len(sizes) == 0 or sizes[0] < least or sizes[-1] > most:
        raise InputError(
            f"Each count in n_labels must lie between the {least} classes and the {most} labels."
        )
    if isinstance(getattr(estimator, "graph", "its own"), KNNGraph | None):
        # A fixed graph does not depend on the labels, so one search serves all fits.
        graph = clone(estimator).fit(X, labels).graph_.to_graph()
        X, estimator = None, clone(estimator).set_params(graph=graph)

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
