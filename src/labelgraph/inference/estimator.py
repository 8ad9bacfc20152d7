"""The shell round a method. A subclass lists its parameters, and makes its method of them."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_choice
from labelgraph._estimator import Job, check_parameters, fitted, result_of
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.public import Graph
from labelgraph.inference.added_rows import Addition, neighbors_asked
from labelgraph.inference.classifier import Classifier
from labelgraph.inference.decision import CAP_ONLY, RULES, Decision, read_prior
from labelgraph.inference.leave_one_out import LeaveOneOut
from labelgraph.inference.method import Method, Task
from labelgraph.inference.method_fit import MethodFit
from labelgraph.inference.predictor import is_precomputed
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.tables.encoding import NewRows


class MethodEstimator(Classifier):
    decision: str
    class_prior: Any

    n_iter_ = fitted("n_iter")
    residual_ = fitted("residual")
    importance_ = fitted("row_importance")
    importance_used_ = fitted("importance_used")

    def _method(self) -> Method:
        """The method that the parameters describe. Making it checks them."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_choice("decision", self.decision, RULES)
        self._method()
        graph = self._graph
        if isinstance(graph, GraphBuilder):
            check_parameters(graph)
        elif not (graph is None or isinstance(graph, Graph) or is_precomputed(graph)):
            raise InputError(
                "",
                "graph must be None, 'precomputed', 'precomputed_distances', a Graph or a graph "
                f"builder such as KNNGraph(); got {graph!r}. Pass a matrix as Graph(matrix).",
                flags=f"The setting graph cannot be {graph!r}. Set it to KNNGraph, RobustHL, "
                "LOOHL, MinEnt or BandwidthCV, or give a graph of your own with --graph FILE.",
            )

    def _result_for(self, job: Job) -> MethodFit:
        prior = read_prior(self.class_prior, job.labels.classes)
        is_balanced = self.decision == "auto" and prior is None and self._method().has_equal_masses
        decision = Decision(CAP_ONLY if is_balanced else self.decision, prior)
        parameters = self.get_params(deep=False)
        parameters.pop("graph", None)
        settings = type(self)(**deepcopy(parameters))
        self._check_labels(job.labels)
        used = self._graph_in_use(job)
        task = Task(used.graph, Targets.of(job.labels))
        return self._doubting_gaps(MethodFit.of(settings, decision, used, job.labels, task))

    def _doubting_gaps(self, fit: MethodFit) -> MethodFit:
        if (encoding := self._inputs.encoding) is None or fit.features is None:
            return fit
        return fit.not_reaching(encoding.missing_images(fit.features))

    def _check_new_rows(self, X: Any) -> NewRows:
        rows, encoding = super()._check_new_rows(X), self._inputs.encoding
        return rows._replace(lack_images=encoding.missing_images(rows.table)) if encoding else rows

    def _check_labels(self, labels: Labels) -> None:
        """Refuse labels that are past a limit of the method."""

    def _updated(self, labels: Labels) -> MethodFit:
        self._check_labels(labels)
        return self._doubting_gaps(result_of(self).updated(labels))

    def _grown(self, addition: Addition) -> tuple[MethodFit, bool]:
        old: MethodFit = result_of(self)
        count, n_new = neighbors_asked(old.public_graph, old.graph), addition.n_new
        graph = addition.growth(old.graph.placement).graph(old.graph, count)
        fit = replace(
            old,
            labels=Labels(old.labels.classes, np.append(old.labels.codes, np.full(n_new, -1))),
            public_graph=addition.as_public(old.public_graph, graph),
            graph=graph,
            placement=graph.placement,
            scores=np.pad(old.scores, ((0, n_new), (0, 0))),
            reached=np.pad(old.reached, (0, n_new)),
            row_names=addition.row_names,
        )
        return fit, True

    @with_shared_entries
    def leave_one_out(self, exact: bool | None = None) -> LeaveOneOut:
        """Predict each labelled row as if its own label were unknown.

        It uses the fitted graph and the fit's parameters. Most methods have a closed form for this,
        which is far quicker than a refit for each label. It does refit for `MeasurePropagation`,
        with importance in use, and for `Poisson`, `Matern` and `AnchorGraph` where the decision
        rescales the classes' scores.

        Parameters
        ----------
        exact : bool, optional
            Whether to solve for each label by itself. False estimates the result from batches of
            distant labels, which is quicker. By default it is exact for up to 256 labels, or up to
            10 million rows × labels.

            Some models are always exact, because they are fitted again for each label: those that
            use vertex importance, `MeasurePropagation`, and `Poisson`, `Matern` and `AnchorGraph`
            where the decision rescales the classes.

        Returns
        -------
        LeaveOneOut
            It has the positions of the labelled rows as `indices`, their held-out `scores` and
            `predictions`, and the `accuracy` of those. `stability`, from 0 to 1, says how clear the
            unlabelled rows' mean scores over the folds are. `exact` is False for an estimate.

        Examples
        --------
        {example_iris}
        >>> folds = lg.Harmonic().fit(X, y).leave_one_out()
        >>> len(folds.predictions), folds.accuracy > 0.8
        (15, True)
        """
        with self._running():
            return result_of(self).leave_one_out(exact)
