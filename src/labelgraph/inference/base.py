"""The base of the inference methods. A method supplies `_solve`, and `_folds` if it can."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_choice, positive_vector
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.precomputed import PrecomputedGraph
from labelgraph.inference.classifier import Classifier, normalized
from labelgraph.inference.gate import Gate
from labelgraph.inference.results import Folds, LeaveOneOut, Solution, stability
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import Walk, reached_from


class Inference(Classifier):
    decision: str
    class_prior: Any
    graph_: Any

    @property
    def _keeps_labels(self) -> bool:
        return True

    def _solve(self, labels: Labels) -> Solution:
        raise NotImplementedError

    def _folds(self, solution: Solution, exact: bool | None) -> Folds | None:
        """Leave-one-out in closed form, or None to refit."""
        return None

    def _nonnegative(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(scores, 0)

    def _fit_graph(self, table: Table, labels: Labels, seed: int) -> Any:
        raise NotImplementedError

    def _components(self) -> np.ndarray:
        raise NotImplementedError

    def _weights_between(self, rows: np.ndarray) -> sp.csr_array:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_choice("decision", self.decision, ("argmax", "cmn"))

    def _fit(self, table: Table, labels: Labels, seed: int) -> None:
        self._prior = self._read_prior(labels)
        self.graph_ = self._fit_graph(table, labels, seed)
        self._labels = labels
        solution, gate = self._solution, self._gate(labels)
        self.nonsmoothness_, self.nonsmoothness_edges_ = gate.nonsmoothness, gate.n_edges
        self.scores_, self.n_iter_ = solution.scores, max(1, solution.n_iter)
        self.residual_ = solution.residual
        self.importance_used_ = solution.importance is not None
        self.importance_ = solution.importance
        if solution.importance is None:
            self.importance_ = np.ones(len(labels.codes))

        distributions, reached = self._distributions()
        if self._keeps_labels:
            distributions[labels.indices] = labels.one_hot
        self._publish(table, labels, distributions, reached)

    def _distributions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distribution under the decision rule, and whether a label reached it."""
        counts = self._labels.counts
        evidence, reached, masses = self._weigh(self._solution, self._labels)
        evidence = evidence * self._class_factors(masses, counts)
        evidence[~reached] = 0
        return normalized(evidence, self._fallback(counts)), reached

    @cached_property
    def _solution(self) -> Solution:
        return self._solve(self._labels)

    def _gate(self, labels: Labels) -> Gate:
        return Gate.of(self._weights_between(labels.indices), labels.given)

    def _read_prior(self, labels: Labels) -> np.ndarray | None:
        prior, classes = self.class_prior, labels.classes.tolist()
        if prior is None:
            return None
        if isinstance(prior, Mapping):
            if set(prior) != set(classes):
                raise ValueError(f"class_prior must name exactly the classes {classes}.")
            prior = [prior[name] for name in classes]
        if np.shape(prior) != (len(classes),):
            raise ValueError(f"class_prior must have {len(classes)} values, one for each class.")
        return positive_vector("class_prior", prior, len(classes), "class")

    def _fallback(self, counts: np.ndarray) -> np.ndarray:
        """The distribution of a row that no label reaches."""
        shares = counts if self._prior is None else self._prior * (counts > 0)
        return shares / shares.sum(axis=-1, keepdims=True)

    def _class_factors(self, masses: Any, counts: np.ndarray) -> np.ndarray:
        """Class mass normalisation: each class's mass is scaled to its share of the labels."""
        if self.decision == "argmax":
            return (counts > 0).astype(float)
        shares = counts + 1.0 if self._prior is None else self._prior
        present = (masses > 1e-250) & (counts > 0)
        return np.where(present, shares / np.where(present, masses, 1), counts > 0)

    def _weigh(self, solution: Solution, labels: Labels) -> tuple[np.ndarray, ...]:
        """Non-negative evidence, the rows that have some, and each class's unlabelled mass."""
        weights = self._nonnegative(solution.scores)
        evidence = weights if solution.evidence is None else solution.evidence
        reached = reached_from(self._components(), labels.indices)
        reached &= (evidence @ np.ones(evidence.shape[1]) > 0) | ~labels.unlabeled
        return evidence, reached, (reached & labels.unlabeled) @ weights

    def _extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        known = self.label_distributions_ * self.reached_[:, None]
        means, _ = self.graph_._average(table, known)
        return normalized(means, self._fallback(self._labels.counts)), means.any(axis=1)

    def leave_one_out(self, exact: bool | None = None) -> LeaveOneOut:
        """Predict each label without it, on the fitted graph.

        Parameters
        ----------
        exact : bool, optional
            Exact folds cost a column of a solve for each label. By default they are estimated by
            groups once that is dear. Methods with no closed form refit, and are always exact.
        """
        check_is_fitted(self)
        labels = self._labels
        with self._running():
            folds, distributions = self._held_out_distributions(exact)
            mean = (folds.mean * self.reached_[:, None])[labels.unlabeled]
            steadiness = stability(normalized(mean, labels.frequencies))
        predicted = distributions.argmax(axis=1)
        return LeaveOneOut.of(labels, folds.scores, predicted, steadiness, folds.exact)

    @cached_property
    def _held_out(self) -> np.ndarray:
        with self._running():
            return self._held_out_distributions(None)[1]

    def _held_out_distributions(
        self, exact: bool | None, *, refit: bool = True
    ) -> tuple[Folds, np.ndarray]:
        """The folds, in closed form where there is one. `refit` also mends the doubtful ones."""
        labels = self._labels
        count, shape = len(labels.indices), labels.one_hot.shape
        closed = self._folds(self._solution, exact)
        folds = closed or Folds(
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(self.scores_.shape),
            True,
            np.ones(count, bool),
        )
        held = self._nonnegative(folds.scores)
        doubtful: Any = (
            [] if folds.doubtful is None or not refit else np.flatnonzero(folds.doubtful)
        )
        for t in track(doubtful, "leave-one-out by refitting"):
            row = labels.indices[t]
            fold = labels.without(row)
            solution = self._solve(fold)
            evidence, _, masses = self._weigh(solution, fold)
            folds.scores[t], held[t] = solution.scores[row], evidence[row]
            if folds.masses is not None:
                folds.masses[t] = masses
            if closed is None:
                folds.mean += self._nonnegative(solution.scores)
        counts, component = labels.counts - labels.one_hot, self._components()[labels.indices]
        held[np.bincount(component)[component] == 1] = 0
        held *= self._class_factors(folds.masses, counts)
        return folds, normalized(held, self._fallback(counts))


class GraphInference(Inference):
    """A method that works on any builder's graph, through its random walk."""

    graph: Any
    tol: float
    max_iter: int | None

    @property
    def _solver(self) -> Solver:
        return Solver(getattr(self, "solver", "auto"), self.tol, self.max_iter)

    @property
    def _builder(self) -> GraphBuilder:
        return KNNGraph() if self.graph is None else self.graph

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._solver.check()
        if self._precomputed:
            return
        if not isinstance(self._builder, GraphBuilder):
            raise ValueError(
                "graph must be None, 'precomputed', 'precomputed_distances' or a graph builder "
                f"such as KNNGraph(); got {self.graph!r}."
            )
        self._builder._check_parameters()

    def _check_size(self, n_rows: int) -> None:
        if not self._precomputed:
            self._builder._check_size(n_rows)

    def _fit_graph(self, table: Table, labels: Labels, seed: int) -> Any:
        if self._precomputed:
            return PrecomputedGraph.of(table, self._precomputed)
        return self._fit_part(self._builder, table, labels, seed)

    def _bound_to(self, graph: Any, walk: Walk, labels: Labels) -> "GraphInference":
        """A copy of this method on a graph that others share. It solves when first asked."""
        bound = clone(self)
        vars(bound).update(graph_=graph, _walk=walk, _labels=labels, _prior=None)
        return bound

    @cached_property
    def _walk(self) -> Walk:
        return Walk.from_weights(self.graph_.weights_)

    def _components(self) -> np.ndarray:
        return self._walk.components

    def _weights_between(self, rows: np.ndarray) -> sp.csr_array:
        return self.graph_.weights_[rows][:, rows]
