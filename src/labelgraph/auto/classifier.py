"""GraphClassifier: chooses the graph and the method, and says how far to trust the result."""

import os
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas
from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_choice, check_count, seed_of
from labelgraph._core.row_index import read_groups
from labelgraph._estimator import Job, check_parameters, fitted, result_of
from labelgraph.auto import advice, stages, suggestions
from labelgraph.auto.blend_fit import BlendFit
from labelgraph.auto.effort import EFFORTS
from labelgraph.auto.promotion import Finalists
from labelgraph.auto.standardizer import weighed_columns
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.precomputed import PRECOMPUTED
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import BuiltGraph
from labelgraph.inference.classifier import Classifier
from labelgraph.inference.decision import read_prior
from labelgraph.inference.leave_one_out import LeaveOneOut, stability
from labelgraph.inference.on_graph import GraphInUse, is_precomputed
from labelgraph.tables.encoder import TableEncoder


class GraphClassifier(Classifier):
    """The classifier to start with: it chooses the graph and the method, and judges the result.

    It tries graphs on several views of the features, a learned metric, the package's methods, and
    models of the labels alone. It blends them by how well they predict labels that are held out.

    Parameters
    ----------
    graph : Graph, KNNGraph, "precomputed" or "precomputed_distances", optional
        By default it chooses among graphs of the features. With a `Graph` and features that it was
        not built from, the edges alone, the features alone and both together compete. Otherwise
        only the methods on this graph do. With a `Graph`, X may be None; with either string, X is
        the square matrix.
    effort : {"low", "medium", "high"}, default="medium"
        Trades time for thoroughness. "low" learns no metric.
    class_prior : dict, Series or array-like of shape (n_classes,), optional
        The classes' shares among the unlabelled rows, if you know them. The distributions are
        rescaled to match, which helps most where the labels have other shares.
    {unlabeled}
    {running}

    Attributes
    ----------
    estimated_accuracy_ : float
        The accuracy to expect on the unlabelled rows. Each label is judged by a metric and a blend
        that were chosen without it, and without its copies or its group.
    accuracy_interval_ : (float, float)
        A 95% interval for it. With one label a class nothing can be held out, and it is (0, 1).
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
    candidates_ = fitted("candidates")
    history_ = fitted("history")

    @property
    def feature_importances_(self) -> np.ndarray | None:
        return self._by_column(result_of(self).feature_importances)

    @property
    def encoder_(self) -> TableEncoder | None:
        return self._encoder()

    @property
    def _encodes_tables(self) -> bool:
        return not is_precomputed(self.graph)

    def __init__(
        self,
        graph: Any = None,
        *,
        effort: str = "medium",
        class_prior: Any = None,
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.effort = effort
        self.class_prior = class_prior
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        if isinstance(self.graph, KNNGraph):
            check_parameters(self.graph)
        elif not (
            self.graph is None or isinstance(self.graph, Graph) or is_precomputed(self.graph)
        ):
            raise InputError(
                f"graph must be None, a Graph, a KNNGraph or one of {PRECOMPUTED}; got "
                f"{self.graph!r}. With None it learns a metric itself, in a way that keeps its "
                "estimate honest."
            )
        check_choice("effort", self.effort, EFFORTS)

    @with_shared_entries
    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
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
            The labels. None, NaN, "" and the value `unlabeled` mark a row with no label.
        groups : array-like of shape (n_rows,), optional
            Each row's patient, session or batch. Labels of one group are held out together, so the
            estimate is for rows of other groups. A row with a blank is a group of its own.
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
            job = self._read(as_pandas(X), as_pandas(y))
            codes = read_groups(groups, job.index, len(job.labels.codes))
            return replace(job, labels=self._with_extras(job.labels, codes))

        return self._fit_on(read, checkpoint)

    def _with_extras(self, labels: Labels, groups: np.ndarray | None) -> Labels:
        return replace(labels, groups=groups, prior=read_prior(self.class_prior, labels.classes))

    def _chosen(self, job: Job, base: Any) -> BlendFit:
        with weighed_columns(self._inputs.are_weighed):
            return stages.chosen(job.table, job.labels, base, self.effort, job.seed)

    def _classify(self, job: Job) -> BlendFit:
        if self.graph is None:
            return self._chosen(job, self._base_graph)
        base = self._graph_in_use(job)
        if result_of(base.public).learned is not None:
            warnings.warn(
                "This graph was learned from labels. If they include these, then "
                "estimated_accuracy_ is too high. With graph=None a metric is learned in a way "
                "that keeps it honest.",
                stacklevel=5,
            )
        return self._chosen(job, base)

    def _updated(self, labels: Labels) -> BlendFit:
        old: BlendFit = result_of(self)
        given = GraphInUse(old.public_graph, old.graph, old.placement)
        base = self._base_graph if self.graph is None and old.features is not None else given
        labels = self._with_extras(labels, old.groups)
        with weighed_columns(self._inputs.are_weighed):
            return stages.updated(old, labels, base, self.effort, seed_of(self.random_state))

    def _base_graph(self, finalists: Finalists) -> GraphInUse:
        """The best plain graph, under a builder whose parameters would build it again."""
        site, arena = finalists.base, finalists.arena
        graph, metric = arena.task(site).graph, arena.views[site.view]
        if metric.axes is not None:
            # No builder's parameters describe the view of counts.
            return GraphInUse(graph_holding(BuiltGraph(graph)), graph, graph.placement)
        bandwidth = 1 / metric.scale if (metric.scale != 1).any() else None
        builder = KNNGraph(site.n_neighbors, bandwidth=bandwidth, metric=metric.kind)
        return GraphInUse(
            self._with_own_columns(builder, BuiltGraph(graph)), graph, graph.placement
        )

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
        fit: BlendFit = result_of(self)
        if exact:
            warnings.warn(
                "GraphClassifier holds out several labels at a time, so its folds are not exact.",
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
        return advice.suspect_labels(result_of(self))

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
        return advice.class_report(result_of(self))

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
            return suggestions.suggest_labels(fit, n)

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
            lines = advice.summary(result_of(self), accept=0.95)
        if encoding := self._inputs.encoding:
            lines.insert(1, encoding.summary())
        return "\n".join(lines)
