"""GraphClassifier: chooses the graph and the method, and says how far to trust the result."""

import os
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.labels import Labels, read_labels
from labelgraph._core.parameters import check_count
from labelgraph._estimator import Job, fitted, on_one_fit, result_of
from labelgraph.advice import next_labels, summary
from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.estimators.after_the_fit import AfterTheFit
from labelgraph.estimators.automatic import Automatic
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.public import graph_holding
from labelgraph.graph.row_graph import BuiltGraph
from labelgraph.inference.decision import read_prior
from labelgraph.inference.leave_one_out import LeaveOneOut, stability
from labelgraph.inference.on_graph import is_precomputed
from labelgraph.select.classes import ClassFit
from labelgraph.select.view import NARROW
from labelgraph.select.views import Views
from labelgraph.tables.descriptions import Descriptions, checked


class GraphClassifier(Automatic, AfterTheFit):
    """The classifier to start with: it chooses the graph and the method, and judges the result.

    It tries graphs on several views of the features, a learned metric, kernels on the features, and
    models of the labels alone. It blends them by how well they predict labels that are held out.

    Parameters
    ----------
    graph : Graph, KNNGraph, "precomputed" or "precomputed_distances", optional
        By default it chooses among graphs of the features. With a `Graph` and features that it was
        not built from, the edges alone, the features alone and both together compete. Otherwise
        no other graph is built. With a `Graph`, X may be None; with either string, X is
        the square matrix.
    effort : {"low", "medium", "high"}, default="medium"
        Trades time for thoroughness. "low" builds one graph, and learns no metric.
    class_prior : dict, Series or array-like of shape (n_classes,), optional
        The classes' shares among the unlabelled rows, if you know them. The distributions are
        rescaled to match, which helps most where the labels have other shares.
    {unlabeled}
    {text_model}
    {running}

    Attributes
    ----------
    estimated_accuracy_ : float
        The accuracy to expect on the unlabelled rows. Each label is judged by a metric and a blend
        that were chosen without it, and without its copies or its group.
    accuracy_interval_ : (float, float)
        A 95% interval for it. With at most one label a class, none can be held out: it is (0, 1).
    far_from_labels_ : ndarray of bool of shape (n_rows,)
        Rows that may well be of a class with no label. They get less confidence; see `results`.
    candidates_ : DataFrame
        Each candidate's `features`, `n_neighbors`, `method`, held-out `accuracy` and `brier` loss,
        and its `weight` in the blend.
    graph_ : KNNGraph or Graph
        The given graph, or the best one on plain or standardised features. In the last case its
        `bandwidth` holds what each feature was divided by. For raw counts it is the `Graph` of
        their normalised view, if that did best.
    feature_importances_ : ndarray of shape (n_features,) or None
        The share of each column of X in the variance of the learned metric, if one is in use.
    encoder_ : TableEncoder or None
        What turned X into features, if it held more than plain numbers: categories, dates, text or
        gaps. Its `columns_` says what was done to each column.
    history_ : DataFrame or None
        The `objective` at each `step` of each `round` of learning that metric, for each `fold`.
    {classification}

    References
    ----------
    The blend follows D. H. Wolpert, "Stacked Generalization", Neural Networks 5, 1992.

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

    estimated_accuracy_ = fitted("estimated_accuracy")
    accuracy_interval_ = fitted("accuracy_interval")
    far_from_labels_ = fitted("far_from_labels")
    history_ = fitted("history")

    @property
    @on_one_fit
    def feature_importances_(self) -> np.ndarray | None:
        learned = result_of(self).learned
        return self._by_column(learned and learned.importances)

    def __init__(
        self,
        graph: Any = None,
        *,
        effort: str = "medium",
        class_prior: Any = None,
        unlabeled: Any = "auto",
        text_model: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.effort = effort
        self.class_prior = class_prior
        self.unlabeled = unlabeled
        self.text_model = text_model
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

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

        A fit that fails or is interrupted leaves the estimator as it was.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_rows, n_features)
            The rows. They are kept by reference, to compare new rows with, so do not change them
            afterwards. X may be None if `graph` is a `Graph`.
        y : array-like of shape (n_rows,)
            The labels. None, NaN, "" and the value `unlabeled` mark a row with no label. With
            `descriptions`, y itself may be None.
        groups : array-like of shape (n_rows,), optional
            Each row's patient, session or batch. Labels of one group are held out together, so the
            estimate is for rows of other groups. A row with a blank is a group of its own.
        descriptions : dict, optional
            From a class to one text or several: its name, keywords or a sentence. Where X holds
            embeddings or other numbers, to one vector or several. A described class needs no label.
            Descriptions weigh less as labels arrive, and never count in the estimate.
        checkpoint : path, optional
            A folder that keeps finished stages. The same fit resumes from it.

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
                return self._job(X, y, groups, checkpoint)
            if X is None or is_precomputed(self.graph):
                raise InputError(
                    "Descriptions are compared with features, and a graph alone has none. Give "
                    "the rows' features as X, or label some rows instead."
                )
            labels_of = partial(read_labels, unlabeled=self.unlabeled, described=list(said))
            job = self._job(X, y, groups, checkpoint, labels_of)
            return replace(
                job, descriptions=Descriptions.of(said, job.table, self._inputs.encoding)
            )

        return self._fit_on(read, checkpoint)

    def _classify(self, job: Job) -> ClassFit:
        views, given = self._views(job)
        return self._chosen(views, job.labels, given and given.public)

    def _updated(self, labels: Labels) -> ClassFit:
        old: ClassFit = result_of(self)
        views = old.selection.views
        given = None if views.given is None else old.public_graph
        return self._chosen(views, replace(labels, groups=old.groups), given).after(old)

    def _chosen(self, views: Views, labels: Labels, given: Any) -> ClassFit:
        labels = replace(labels, prior=read_prior(self.class_prior, labels.classes))
        if given is None:
            return ClassFit.of(views, labels, self._as_builder, can_estimate=True)
        # A graph that was learned from labels flatters them, and they may be these.
        return ClassFit.of(views, labels, lambda _: given, result_of(given).learned is None)

    def _as_builder(self, graph: Any) -> Any:
        """A chosen graph, under a builder whose parameters would build it again."""
        metric, built = graph.placement.metric, BuiltGraph(graph)
        if metric.axes is not None:
            # No builder's parameters describe the view of counts.
            return graph_holding(built)
        bandwidth = 1 / metric.scale if (metric.scale != 1).any() else None
        builder = KNNGraph(NARROW, bandwidth=bandwidth, metric=metric.kind)
        return self._with_own_columns(builder, built)

    @with_shared_entries
    def leave_one_out(self, exact: bool | None = None) -> LeaveOneOut:
        """Give the held-out results that the fit rests on.

        Parameters
        ----------
        exact : bool, optional
            It is accepted as by every classifier. The blend and some candidates hold out several
            labels at a time, so the result is never exact, and True gives a warning that says so.

        Returns
        -------
        LeaveOneOut
            It has the labelled rows as `indices`, their held-out `scores` and `predictions`, the
            `accuracy`, the `stability` of the other rows, and `exact`, which is False.

        Examples
        --------
        {example_iris}
        >>> model = lg.GraphClassifier(effort="low").fit(X, y)
        >>> model.leave_one_out().scores.shape
        (15, 3)
        """
        fit: ClassFit = result_of(self)
        if exact:
            warnings.warn(
                "GraphClassifier holds out several labels at a time, so the result is not exact "
                "leave-one-out. Leave out exact=True, or use a single method such as Harmonic.",
                stacklevel=2,
            )
        steadiness = stability(fit.distributions[fit.labels.unlabeled])
        scores = fit.held_out.copy()
        return LeaveOneOut.of(fit.labels, scores, scores.argmax(axis=1), steadiness, exact=False)

    @with_shared_entries
    def suspect_labels(self) -> pd.DataFrame:
        """List every given label, the likeliest to be wrong first.

        Returns
        -------
        DataFrame
            The label's `row`, the `label`, its `held_out_prediction`, and `suspicion`, which is
            above 0.5 where the label looks wrong. It allows for how rare and how hard a class is.

        Examples
        --------
        {example_iris}
        >>> y[0] = 2  # a mistake
        >>> int(lg.GraphClassifier(effort="low").fit(X, y).suspect_labels()["row"][0])
        0
        """
        return suspect_labels(result_of(self))

    @with_shared_entries
    def class_report(self) -> pd.DataFrame:
        """Say how well each class is found.

        Returns
        -------
        DataFrame
            For each class: its `labels`, its `predictions` among the unlabelled rows, and the
            `precision` and `recall` of its held-out labels. Both are 0 if none is found.

        Examples
        --------
        {example_iris}
        >>> lg.GraphClassifier(effort="low").fit(X, y).class_report()["labels"].tolist()
        [5, 5, 5]
        """
        return class_report(result_of(self))

    @with_shared_entries
    def suggest_labels(self, n: int = 10) -> np.ndarray:
        """Choose the rows to label next: uncertain or novel, typical, and apart from each other.

        Parameters
        ----------
        n : int, default=10
            How many rows to choose.

        Returns
        -------
        ndarray of shape (n,)
            The positions of unlabelled rows, best first.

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
        """Describe what was chosen, and how far to trust it.

        Returns
        -------
        str
            A few lines of text.

        Examples
        --------
        {example_iris}
        >>> model = lg.GraphClassifier(effort="low").fit(X, y)
        >>> model.summary().splitlines()[0]
        '150 rows, 15 labels, 3 classes.'
        """
        with self._running():
            return summary.summary_of(self)
