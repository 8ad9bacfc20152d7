"""What every classifier shares: its labels, its attributes, and new rows."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import by_index_of
from labelgraph._core.parameters import check_count, check_number
from labelgraph._core.row_index import (
    index_of,
    read_weights,
    with_row_ids,
)
from labelgraph._estimator import fitted, on_one_fit
from labelgraph.inference.added_rows import Addition, holding
from labelgraph.inference.fit import Fit, fit_of
from labelgraph.inference.predictor import Predictor, is_precomputed
from labelgraph.labels.blanks import refuse_hidden_blanks
from labelgraph.labels.classes import Labels, check_classes, count_labels, encode, read_labels


def _followed_by(old: Labels, y: Any, n_new: int, unlabeled: Any) -> Labels:
    """The old labels, and then those of some new rows, which may bring new classes."""
    classes, codes = old.classes, np.pad(old.codes, (0, n_new), constant_values=-1)
    if y is None:
        return Labels(classes, codes)
    if (count := count_labels(y)) != n_new:
        raise InputError(f"X and y differ in length: X has {n_new} rows, y has {count} labels.")
    new = encode(y, unlabeled, classes, doubting=True)
    both = encode(np.append(classes.astype(object), new.classes.astype(object)), None, classes)
    codes[old.indices] = both.codes[old.given]
    codes[old.n_rows + new.indices] = both.codes[len(classes) + new.given]
    labels = Labels(both.classes if len(both.classes) > len(classes) else classes, codes)
    check_classes(labels)
    return labels


class Classifier(ClassifierMixin, Predictor):
    unlabeled: Any

    classes_ = fitted("labels.classes")
    transduction_ = fitted("predictions")
    label_distributions_ = fitted("distributions")
    scores_ = fitted("scores")
    reached_ = fitted("reached")
    graph_ = fitted("public_graph")
    nonsmoothness_ = fitted("nonsmoothness")
    nonsmoothness_edges_ = fitted("nonsmoothness_edges")

    def _updated(self, labels: Labels) -> Fit:
        raise NotImplementedError

    def _grown(self, addition: Addition) -> tuple[Fit, bool]:
        """The fit on the grown graph with the old labels, and whether it still needs an update."""
        raise NotImplementedError

    def _with_rows(self, addition: Addition, y: Any) -> Fit:
        old = fit_of(self).labels
        labels = _followed_by(old, y, addition.n_new, self.unlabeled)
        has_labels = len(labels.indices) > len(old.indices)
        fit, is_stale = self._grown(addition.with_labels() if has_labels else addition)
        if is_stale or has_labels:
            return fit_of(holding(self, fit).update(labels))
        return fit.finished()

    def _read_labels(self, y: Any, n_rows: int) -> Labels:
        return read_labels(y, n_rows, self.unlabeled)

    def _with_labels(self, y: Any) -> Fit:
        old = fit_of(self)
        labels = read_labels(y, old.n_rows, self.unlabeled, old.labels.classes, old.described)
        self._check_update(labels, old.labels)
        return self._updated(labels)

    @with_shared_entries
    def update(self, y: Any) -> Self:
        """Fit the same rows again, with labels that were added, changed or removed.

        The labels may bring new classes. The graph is kept, so this is quicker than `fit`.

        {all_or_nothing}

        Parameters
        ----------
        y : array-like of shape (n_rows,)
            All the labels, old and new, as for `fit`.

        Returns
        -------
        self
            The updated model.

        Examples
        --------
        {example_iris}
        >>> model = lg.Harmonic().fit(X, y)
        >>> y[70] = truth[70]
        >>> int(model.update(y).transduction_[70])
        1
        """
        return self._update(y)

    @on_one_fit
    @with_shared_entries
    def results(self, X: Any = None, *, accept: float = 0.95) -> pd.DataFrame:
        """Give each row's prediction, and how far to trust it.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features), optional
            New rows, as for `predict_proba`. By default, the fitted rows.
        accept : float, default=0.95
            The share of the accepted rows that should be right. Only `GraphClassifier` uses it.

        Returns
        -------
        DataFrame
            It has the index of X. Its columns are the `prediction`, its `confidence` from 0 to 1,
            and `reached`, which is False if the row has no path to any label in the graph.

            The confidence of `GraphClassifier` is calibrated, and it adds three columns.
            `novelty` is high, on a scale of 0 to 1, for rows that are unlike every labelled class.
            `far_from_labels` marks the rows that may well be of a class with no label. `accepted`
            marks the labelled rows, and the largest set of the others that can be expected to reach
            the accuracy `accept`; with few labels that set may be empty. New rows are also flagged
            if they are unlike the fitted ones, which depends on the rows that come with them.

        Examples
        --------
        {example_iris}
        >>> list(lg.Harmonic().fit(X, y).results())
        ['prediction', 'confidence', 'reached']
        """
        fit = fit_of(self)
        check_number("accept", accept, "(0, 1)")
        with self._running():
            rows = None if X is None else self._check_new_rows(X)
            results, index = fit.results(rows, accept), fit.index if X is None else index_of(X)
        return results if index is None else results.set_axis(index)

    @on_one_fit
    @with_shared_entries
    def explain(self, row: int, n: int = 5) -> pd.DataFrame:
        """List the labels that weigh most on a fitted row.

        For `Harmonic`, `Spreading`, `PGP`, `Poisson`, `Matern` and `AnchorGraph` it is exact: the
        influences of all labels sum, class by class, to the row's `scores_`. It is approximate with
        vertex importance, for `MeasurePropagation`, and for `GraphClassifier`.

        Parameters
        ----------
        row : int
            The position of a fitted row, counted from 0. It is not the row's id.
        n : int, default=5
            How many labels to list.

        Returns
        -------
        DataFrame
            For each label, heaviest first: the position of its `row`, the row's `id` if X had an
            index of ids, the `label`, and its `influence`.

        Examples
        --------
        {example_iris}
        >>> lg.Harmonic().fit(X, y).explain(7, n=2)["label"].tolist()
        [0, 0]
        """
        fit = fit_of(self)
        check_count("n", n, 0)
        is_whole = isinstance(row, Integral) and not isinstance(row, bool)
        if not (is_whole and 0 <= row < len(fit.reached)):
            raise InputError(
                f"row must be a position below {len(fit.reached)}, counted from 0; got {row!r}. "
                "For the position of an id, use model.results().index.get_loc(id)."
            )
        with self._running():
            influences = fit.influences(int(row))
        labels, top = fit.labels, np.argsort(-influences, kind="stable")[:n]
        columns = {"row": labels.indices[top], "label": labels.classes[labels.given[top]]}
        return with_row_ids(pd.DataFrame(columns | {"influence": influences[top]}), fit.index)

    @on_one_fit
    @with_shared_entries
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each new row's distribution over the classes, without fitting again.

        A single method gives a new row the weighted mean of its nearest fitted rows' distributions.
        `GraphClassifier` combines the same methods as for the fitted rows.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n_new_rows, n_classes)
            Each row's distribution over `classes_`. A row equal to a fitted one gets that row's,
            except from a `GraphClassifier` among whose fitted rows copies are common.

        Examples
        --------
        {example_iris}
        >>> lg.Harmonic().fit(X, y).predict_proba([[5.0, 3.4, 1.5, 0.3]]).round(2)
        array([[1., 0., 0.]])
        """
        fit = fit_of(self)
        with self._running():
            return fit.predict_rows(self._check_new_rows(X))[0]

    @on_one_fit
    @with_shared_entries
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of new rows, without fitting again.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n_new_rows,)
            The classes, in the values of the fit's y.

        Examples
        --------
        {example_iris}
        >>> lg.Harmonic().fit(X, y).predict([[5.0, 3.4, 1.5, 0.3], [7.0, 3.1, 6.0, 2.2]])
        array([0, 2])
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return fit_of(self).labels.classes[likeliest]

    @on_one_fit
    @with_shared_entries
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy on the rows of X that have a label in y.

        Parameters
        ----------
        {new_rows}
        y : array-like of shape (n_new_rows,)
            Their labels. Rows with none do not count.
        sample_weight : array-like of shape (n_new_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The share of the labels that are predicted correctly.

        Examples
        --------
        {example_iris}
        >>> lg.Harmonic().fit(X, y).score(X, truth) > 0.9
        True
        """
        fit = fit_of(self)
        with self._running():
            # However unlike the rows are, their labels show how good the predictions are.
            rows = self._check_new_rows(X).however_unlike()
            distributions = fit.predict_rows(rows)[0]
        weights = read_weights(sample_weight, X, y, len(distributions))
        y = by_index_of(X, y)
        accuracy = fit.accuracy(distributions, y, self.unlabeled, weights)
        if fit.placement.takes_features:
            known = fit.labels.classes.tolist()
            truth = encode(y, self.unlabeled, known, lambda _: None)
            refuse_hidden_blanks(truth, self.unlabeled, lambda: [rows.table], known)
        return accuracy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self._graph)
        return tags
