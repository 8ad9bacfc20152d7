"""GraphClassifier: chooses the graph and the method, and says how far to trust the result."""

import os
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_count, seed_of, with_parameters
from labelgraph._core.row_index import with_row_ids
from labelgraph._estimator import Job, fitted, inputs_of, on_one_fit, result_of, with_result
from labelgraph.advice import next_labels, summary
from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.advice.shares import class_shares
from labelgraph.automatic.base import Automatic
from labelgraph.automatic.small import SmallClassifier, distilled
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.public import graph_holding
from labelgraph.graph.row_graph import BuiltGraph
from labelgraph.inference.added_rows import Addition
from labelgraph.inference.classifier import Classifier
from labelgraph.inference.decision import read_prior
from labelgraph.inference.leave_one_out import LeaveOneOut, stability
from labelgraph.inference.predictor import is_precomputed
from labelgraph.labels.classes import Labels, read_labels
from labelgraph.select.additions import Grown
from labelgraph.select.classes import ClassFit
from labelgraph.select.kinds import NARROW
from labelgraph.select.views import Views
from labelgraph.tables.class_descriptions import Descriptions, checked


@with_parameters
class GraphClassifier(Automatic, Classifier):
    """Predict the class of every row from a few labels, and say how far to trust the result.

    This is the classifier to start with. It tries several ways to compare rows, such as by their
    raw or their standardised features, and several methods on each: some spread the labels over a
    graph of similar rows, and some learn from the labelled rows alone. Each method is tested on
    labels that it was not shown (held-out labels), and the result is a weighted combination of the
    best. After `fit`, read `summary()`, and take the predictions from `results()`.

    Parameters
    ----------
    graph : Graph, KNNGraph, "precomputed" or "precomputed_distances", optional
        By default, the model builds its own graphs from X. Give a `Graph` if the rows are the nodes
        of a network: the model then tries the edges alone, the features alone and both together,
        and X may be None. With a `KNNGraph`, a `Graph` that was built from X, or either string, no
        other graph is built.
    {precomputed}
    effort : {"low", "medium", "high"}, default="medium"
        How much to try. "low" is the quickest: it builds one graph, and learns no feature weights.
        "medium" builds several graphs on a table of up to 8,000 rows, and "high" on one of up to
        200,000.
    class_prior : dict, Series or array-like of shape (n_classes,), optional
        The classes' shares among the unlabelled rows, if you know them: by class, or in the order
        of `classes_`. The distributions are rescaled to match. That helps most where the labels
        have other shares.
    {unlabeled}
    {unlike_rows}
    {text_model}
    {image_model}
    {running}

    Attributes
    ----------
    {predictions}
    estimated_accuracy_ : float
        The accuracy to expect on the unlabelled rows. It comes from predicting each label with
        methods that were fitted and chosen without that label, its copies and its group.
    accuracy_interval_ : tuple of (float, float)
        A 95% interval for the accuracy. It is (0, 1) if no label can be held out, as when most
        classes have only one. `estimated_accuracy_` then means little.
    far_from_labels_ : ndarray of bool of shape (n_rows,)
        True for a row that is so unlike the labelled rows that it may be of a class with no label.
        Such rows get a lower confidence, and `results` never accepts them.
    reached_ : ndarray of bool of shape (n_rows,)
        False for a row that has no path to any label in the graph. Such rows are predicted from
        their features alone or, if there are none, get the class frequencies. One
        `UnreachedWarning` counts them.
    candidates_ : DataFrame
        A row for each method that was tried. `features` says how it compared rows, `n_neighbors` is
        that of its graph or 0, and `method` is its name. `accuracy` and `brier` (a loss, so lower
        is better) are measured on held-out labels, and `weight` is its share of the combination.
        If X has several groups of columns, such as text and numbers, `group` names the method's.
    feature_importances_ : ndarray of shape (n_features,) or None
        How much each column of X counts in the feature weights that were learned from the labels.
        The values sum to 1. It is None if the combination uses no such weights.
    encoder_ : TableEncoder or None
        What turned X into numbers, if it held categories, dates, text or empty values. Its
        `columns_` says what was done to each column.
    graph_ : KNNGraph or Graph
        The graph that was given, or else the best one on raw or standardised features. The
        `bandwidth` of the latter holds what each feature was divided by. If X holds counts, and
        normalising them did best, it is the `Graph` of the normalised counts. If X has several
        groups of columns, it is the `Graph` of the group that weighs the most.
    history_ : DataFrame or None
        How the feature weights were learned: the `objective` at each `step` of each pass (`round`),
        for each `fold` of the labels.
    scores_ : ndarray of shape (n_rows, n_classes)
        The combination's distributions, before the given labels are put back, and before rows that
        are far from the labels lose confidence.
    {smoothness}
    {columns}

    References
    ----------
    The combination follows D. H. Wolpert, "Stacked Generalization", Neural Networks 5, 1992.

    {muandet}

    Examples
    --------
    {example_iris}
    >>> model = lg.GraphClassifier().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.9)
    True
    >>> list(model.results())
    ['prediction', 'confidence', 'reached', 'novelty', 'far_from_labels', 'accepted']
    """

    graph: Any = None
    _: KW_ONLY
    effort: str = "medium"
    class_prior: Any = None
    unlabeled: Any = "auto"
    unlike_rows: str = "refuse"
    text_model: Any = None
    image_model: Any = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    estimated_accuracy_ = fitted("estimated_accuracy")
    accuracy_interval_ = fitted("accuracy_interval")
    far_from_labels_ = fitted("far_from_labels")
    history_ = fitted("history")

    @property
    @on_one_fit
    def feature_importances_(self) -> np.ndarray | None:
        learned = result_of(self).learned
        return self._by_column(learned and learned.importances)

    @with_shared_entries
    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        descriptions: Any = None,
        checkpoint: str | os.PathLike | None = None,
    ) -> Self:
        """Fit on all rows of X, labelled or not.

        {all_or_nothing}

        Parameters
        ----------
        {X}
        {y}
            With `descriptions`, y may be None.
        {groups}
        descriptions : dict, optional
            For each class, one text or several that describe it: its name, keywords or a sentence.
            Where X holds embeddings or other numbers, give one vector or several instead. A
            described class needs no label. Descriptions weigh less as labels arrive, and never
            count in the estimated accuracy.
        {checkpoint}

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        {example_iris}
        >>> lg.GraphClassifier(effort="low").fit(X, y).transduction_.shape
        (150,)
        """

        def read() -> Job:
            if not (said := {} if descriptions is None else checked(descriptions)):
                return self._job(X, y, groups)
            if X is None or is_precomputed(self.graph):
                raise InputError(
                    "Descriptions are compared with features, and a graph alone has none. Give "
                    "the rows' features as X, or label some rows instead."
                )
            labels_of = partial(read_labels, unlabeled=self.unlabeled, described=list(said))
            job = self._job(X, y, groups, labels_of)
            return replace(
                job, descriptions=Descriptions.of(said, job.table, self._inputs.encoding)
            )

        return self._fit_on(read, checkpoint)

    def _result_for(self, job: Job) -> ClassFit:
        groups, given = self._views(job)
        return self._chosen(groups, job.labels, given and given.public)

    def _updated(self, labels: Labels) -> ClassFit:
        old: ClassFit = result_of(self)
        given = None if old.selection.views.given is None else old.public_graph
        return self._chosen(old.selection.groups, replace(labels, groups=old.groups), given).after(
            old
        )

    def _chosen(self, groups: list[Views], labels: Labels, given: Any) -> ClassFit:
        labels = replace(labels, prior=read_prior(self.class_prior, labels.classes))
        if given is None:
            return ClassFit.of(groups, labels, self._as_builder, can_estimate=True)
        # A graph that was learned from labels flatters them, and they may be these.
        return ClassFit.of(groups, labels, lambda _: given, result_of(given).learned is None)

    def _as_builder(self, graph: Any) -> Any:
        """A chosen graph, under a builder whose parameters would build it again."""
        metric, built = graph.placement.metric, BuiltGraph(graph)
        if metric.axes is not None or ((encoding := self._inputs.encoding) and encoding.groups):
            # No builder's parameters describe the view of counts, or one group of the columns.
            return graph_holding(built)
        bandwidth = 1 / metric.scale if (metric.scale != 1).any() else None
        builder = KNNGraph(NARROW, bandwidth=bandwidth, metric=metric.kind)
        return self._with_own_columns(builder, built)

    @with_shared_entries
    def leave_one_out(self) -> LeaveOneOut:
        """Give the prediction for each labelled row that was made without its label.

        Use this in place of scikit-learn's `cross_val_predict`, which renumbers y when it is asked
        for probabilities, and so can turn the marker -1 into a class.

        Returns
        -------
        LeaveOneOut
            Its `indices` are the positions of the labelled rows. It has their held-out `scores` and
            `predictions`, the `accuracy` of those, and `exact`, which is False. Its `stability`
            says how decided the unlabelled rows are, from 0 for even distributions to 1.

        Examples
        --------
        {example_iris}
        >>> model = lg.GraphClassifier(effort="low").fit(X, y)
        >>> model.leave_one_out().scores.shape
        (15, 3)
        """
        fit: ClassFit = result_of(self)
        steadiness = stability(fit.distributions[fit.labels.unlabeled])
        scores = fit.held_out.copy()
        return LeaveOneOut.of(fit.labels, scores, scores.argmax(axis=1), steadiness, exact=False)

    @with_shared_entries
    def suspect_labels(self) -> pd.DataFrame:
        """List every given label, with those most likely to be wrong first.

        Returns
        -------
        DataFrame
            For each label: the position of its `row`, the row's `id` if X had an index of ids, the
            `label`, the `held_out_prediction` that the other labels give that row, and a
            `suspicion` from 0 to 1. Check the labels whose suspicion is above 0.5. The suspicion
            allows for how rare and how hard each class is.

        Examples
        --------
        {example_iris}
        >>> y[0] = 2  # a mistake
        >>> int(lg.GraphClassifier(effort="low").fit(X, y).suspect_labels()["row"][0])
        0
        """
        fit = result_of(self)
        return with_row_ids(suspect_labels(fit), fit.index)

    @with_shared_entries
    def class_report(self) -> pd.DataFrame:
        """Say how well each class is predicted.

        Returns
        -------
        DataFrame
            For each class: the number of its `labels`, the number of its `predictions` among the
            unlabelled rows, and its `precision` and `recall` on held-out labels. The precision is
            the share of the predictions of that class that are right, and the recall is the share
            of its labels that are predicted. Both are 0 if none of its labels is predicted.

        Examples
        --------
        {example_iris}
        >>> lg.GraphClassifier(effort="low").fit(X, y).class_report()["labels"].tolist()
        [5, 5, 5]
        """
        return class_report(result_of(self))

    @with_shared_entries
    def suggest_labels(self, n: int = 10) -> np.ndarray:
        """Choose the rows to label next.

        They are rows whose prediction is uncertain, or that may be of a new class. Each is typical
        of many others, and they differ from each other. Label them, and call `update`.

        Parameters
        ----------
        n : int, default=10
            How many rows to choose.

        Returns
        -------
        ndarray of shape (n,)
            The positions of unlabelled rows, best first. For a frame, use them with `iloc`.

        Examples
        --------
        {example_iris}
        >>> model = lg.GraphClassifier(effort="low").fit(X, y)
        >>> y[model.suggest_labels(3)]
        array([-1, -1, -1])
        """
        fit = result_of(self)
        check_count("n", n, 0)
        with self._running():
            return next_labels.suggest_labels(fit, n)

    @on_one_fit
    @with_shared_entries
    def summary(self) -> str:
        """Say how good the result is, what to do next, and which methods were chosen.

        Returns
        -------
        str
            A few short paragraphs, to print. Their wording may change, so a program should read
            `estimated_accuracy_`, `results()` and `candidates_` instead.

        Examples
        --------
        {example_iris}
        >>> model = lg.GraphClassifier(effort="low").fit(X, y)
        >>> model.summary().splitlines()[0]
        '150 rows, 15 labels, 3 classes.'
        """
        with self._running():
            return summary.summary_of(self)

    def _grown(self, addition: Addition) -> tuple[ClassFit, bool]:
        grown = Grown.of(result_of(self), addition, self._graph)
        return grown.classes(result_of(self), addition), grown.is_stale

    @on_one_fit
    @with_shared_entries
    def class_shares(self) -> pd.DataFrame:
        """Estimate each class's share of all the fitted rows.

        Simply counting the predictions would favour the large classes. So the count is corrected by
        the errors that the model makes on held-out labels. That needs at least 30 labels of rows
        that were picked at random. Labels that were suggested, or that look chosen in some other
        way, are not used for it.

        Returns
        -------
        DataFrame
            For each class, its `share`, and a 95% interval from `low` to `high`.

        Raises
        ------
        ValueError
            If too few labels are of random rows. The message says how many more to label. Give
            those to `update`, since a new fit could not tell them from the others.

        References
        ----------
        A. N. Angelopoulos, S. Bates, C. Fannjiang, M. I. Jordan and T. Zrnic, "Prediction-Powered
        Inference", Science 382, 2023.

        Examples
        --------
        >>> import labelgraph as lg
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, truth = load_breast_cancer(return_X_y=True)
        >>> y = [label if row % 5 == 0 else None for row, label in enumerate(truth)]
        >>> shares = lg.GraphClassifier(effort="low").fit(X, y).class_shares()
        >>> bool(shares["low"][1] < truth.mean() < shares["high"][1])
        True
        """
        with self._running():
            return class_shares(result_of(self))

    @on_one_fit
    @with_shared_entries
    def distill(self) -> SmallClassifier:
        """Train a small classifier on this one's predictions, to deploy or to share.

        A fitted `GraphClassifier` holds all of its rows. The small classifier holds no row and no
        id. It keeps a word or a category only if many rows have it, and they are of more than one
        of the fit's `groups`. It does hold the names of the classes and of the columns that it
        reads, and their rounded medians and their spreads. It gives no formal guarantee of privacy.
        A warning says if it is much less accurate than this model.

        Returns
        -------
        classifier
            It has `predict`, `predict_proba` and `score` for the same input, and `classes_`. Its
            `agreement_` is the share of the fitted rows on which it agrees with this model. `save`
            stores it.

        Examples
        --------
        {example_iris}
        >>> small = lg.GraphClassifier(effort="low").fit(X, y).distill()
        >>> small.predict([[5.0, 3.4, 1.5, 0.3]])
        array([0])
        """
        with self._running():
            student, inputs = distilled(
                result_of(self), inputs_of(self), seed_of(self.random_state)
            )
        small = SmallClassifier(n_jobs=self.n_jobs, verbose=self.verbose)
        names = getattr(self, "feature_names_in_", None)
        if names is not None and inputs.encoding is not None:
            names = np.array(inputs.encoding.names, object)
        return with_result(small, student, self.n_features_in_, names, inputs)
