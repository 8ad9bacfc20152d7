"""The base of the classifiers and the regressor: their graph, their fit, updates and added rows."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import (
    any_index_of,
    as_labels,
    as_pandas,
    by_index,
)
from labelgraph._core.lazy import uncached
from labelgraph._core.locks import one_at_a_time
from labelgraph._core.parameters import seed_of
from labelgraph._core.row_index import as_arrays, for_an_update, index_of
from labelgraph._core.validation import Table, check_features, count_rows
from labelgraph._estimator import Estimator, Job, on_one_fit, result_of
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.growth import stacked
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.matching import in_order_of, placement_for
from labelgraph.graph.placement import ByFeatures, Placement, check_rows_unchanged
from labelgraph.graph.precomputed import PRECOMPUTED, check_matrix, with_columns_as_rows
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import BuiltGraph, MatrixGraph, RowGraph
from labelgraph.inference.added_rows import (
    Addition,
    joined_groups,
    joined_names,
    refuse_other_graphs,
)
from labelgraph.inference.result import Result
from labelgraph.labels.blanks import places_on_a_graph, refuse_hidden_blanks
from labelgraph.labels.classes import Labels, count_labels
from labelgraph.labels.numbers import KnownValues
from labelgraph.tables.encoding import NewRows
from labelgraph.tables.reader import Needs, TableReader


class GraphInUse(NamedTuple):
    """A fit's graph as the user sees it, as methods see it, and as new rows join it."""

    public: Any
    graph: Any
    placement: Placement


def is_precomputed(graph: Any) -> bool:
    return isinstance(graph, str) and graph in PRECOMPUTED


def _places(graph: RowGraph | None, table: Table | None) -> list[Table]:
    nodes = [] if graph is None else [places_on_a_graph(graph.step, graph.n)]
    return nodes if table is None else [*nodes, table]


class Predictor(Estimator):
    unlabeled: Any
    transduction_: Any

    @property
    def _graph(self) -> Any:
        return getattr(self, "graph", None)

    def _count_labels(self, y: Any) -> int:
        """The length of y, blanks included."""
        return count_labels(y)

    def _check_size(self, n_rows: int) -> None:
        if isinstance(self._graph, GraphBuilder):
            self._check_part_size(self._graph, n_rows)

    def _refuse_hidden_blanks(self, job: Job) -> None:
        refuse_hidden_blanks(job.labels, self.unlabeled, lambda: self._places(job))

    def _places(self, job: Job) -> list[Table]:
        """The rows by their features, by their places on a given graph, or by both."""
        if is_precomputed(self._graph):
            return _places(MatrixGraph.of(job.table, self._graph), None)
        return _places(job.graph and result_of(job.graph).graph, job.table)

    def _check_update(self, new: Labels | KnownValues, old: Labels | KnownValues) -> None:
        """The fit's tests of y against X, for labels that arrive later."""
        fit: Result = result_of(self)
        table = fit.features
        given = fit.graph if table is None or isinstance(self._graph, Graph) else None
        known = old.classes.tolist() if isinstance(old, Labels) else ()
        refuse_hidden_blanks(new, self.unlabeled, lambda: _places(given, table), known)
        if table is not None:
            self._inputs.refuse_new_leaks(table, new, old)

    def _check_new_rows(self, X: Any) -> NewRows:
        fit: Result = result_of(self)
        needs = self._needs(fit.placement.check)
        return self._inputs.transform(X, needs, fit.features, lambda: self.transduction_)

    def _needs(self, check: Any) -> Needs:
        return super()._needs(check)._replace(keeps_matrix=self._takes_matrix_as_it_is)

    @property
    def _takes_matrix_as_it_is(self) -> bool:
        """Whether a matrix keeps its sentinels, and the columns that give the labels away."""
        # A graph that was built from a plain matrix holds it, and X must then be the same.
        if not isinstance(self._graph, Graph):
            return is_precomputed(self._graph)
        built = result_of(self._graph)
        return isinstance(built.graph.placement, ByFeatures) and built.feature_names is None

    def _read(self, X: Any, y: Any, check: Any = check_features, read_labels: Any = None) -> Job:
        if is_precomputed(self._graph):
            return super()._read(
                with_columns_as_rows(X), y, partial(check_matrix, kind=self._graph)
            )
        if not isinstance(self._graph, Graph):
            return super()._read(X, y, check, read_labels)
        graph, y = in_order_of(self._graph, X, y)
        built = result_of(graph)
        n_rows = self._count_labels(y) if X is None else count_rows(X)
        if n_rows != built.graph.n:
            raise InputError(
                f"The graph has {built.graph.n} rows, but {'y' if X is None else 'X'} has {n_rows}."
                " Give one for each row of the graph, whether it is labelled or not."
            )
        if X is not None:
            job = super()._read(X, y, check, read_labels)
            return replace(job, graph=graph, index=graph.nodes if job.index is None else job.index)
        self.n_features_in_ = built.graph.placement.n_columns
        self.__dict__.pop("feature_names_in_", None)
        self._inputs = TableReader()
        if built.feature_names is not None:
            self.feature_names_in_ = built.feature_names
            self._inputs = TableReader(built.feature_names.tolist())
        index = index_of(y) if built.nodes is None else graph.nodes
        return Job(None, self._read_labels(y, n_rows), graph=graph, index=index)

    def _graph_in_use(self, job: Job) -> GraphInUse:
        if job.graph is not None:
            graph = result_of(job.graph).graph
            return GraphInUse(job.graph, graph, placement_for(graph, job.table))
        public: Any
        if is_precomputed(self._graph):
            public = graph_holding(BuiltGraph(MatrixGraph.of(job.table, self._graph)))
        else:
            public = self._fit_part(KNNGraph() if self._graph is None else self._graph, job)
        graph = result_of(public).graph
        return GraphInUse(public, graph, graph.placement)

    def _result_for(self, job: Job) -> Result:
        raise NotImplementedError

    def _with_labels(self, y: Any) -> Result:
        """The result on the fitted rows. y has all their labels, in their order."""
        raise NotImplementedError

    def _fit(self, job: Job) -> Result:
        fit = self._result_for(job)
        fit.row_names = None if job.index is None else as_arrays(job.index)
        return fit.knowing(table=job.table, index=job.index).finished()

    @one_at_a_time
    def _update(self, y: Any) -> Self:
        old: Result = result_of(self)
        check_rows_unchanged(old, old.known_rows)
        with self._running():
            y = for_an_update(y, old.index, old.n_rows, old.known_rows)
            fit = self._with_labels(y).of_the_rows_of(old).finished()
        self.__dict__ = uncached(self) | {"_result": fit}
        return self

    def _with_rows(self, addition: Addition, y: Any) -> Any:
        """The result on all the rows. y has the new rows' labels in their order, or is None."""
        raise NotImplementedError

    @one_at_a_time
    @with_shared_entries
    def add_rows(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Add rows after the fitted ones, without searching again for the old rows' neighbours.

        They can then be labelled and suggested like any other. Columns are encoded and compared as
        in the fit, so a word or a category that the fit did not see is ignored.

        {all_or_nothing}

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features)
            The new rows, as for `predict`. If the fitted rows have ids, these need new ids.
        y : array-like of shape (n_new_rows,), optional
            Their labels, as for `fit`. By default they are all unlabelled.
        groups : array-like of shape (n_new_rows,) or (n_rows + n_new_rows,), optional
            For a model that was fitted with groups. Those of the new rows alone are taken to be
            new groups. If a new row belongs to an old group, give the groups of all the rows.

        Returns
        -------
        self
            The grown model.

        Examples
        --------
        {example_iris}
        >>> model = lg.Harmonic().fit(X[::2], y[::2])
        >>> model.add_rows(X[1::2], y[1::2]).transduction_.shape
        (150,)
        """
        self.__dict__ = self._state_with(as_pandas(X), as_labels(y), groups)
        return self

    @on_one_fit
    def _state_with(self, X: Any, y: Any, groups: Any) -> dict[str, Any]:
        old = result_of(self)
        refuse_other_graphs(old)
        old.placement.check_unchanged()
        with self._running():
            new = self._check_new_rows(X)
            n_old, n_new, rows = old.n_rows, new.table.shape[0], any_index_of(X)
            self._check_size(n_old + n_new)
            y = by_index(rows, y)
            index = joined_names(old.index, n_old, any_index_of(y) if rows is None else rows)
            groups = joined_groups(old.groups, groups, index, rows, n_old, n_new)
            settings = getattr(self._graph, "search", "auto"), seed_of(self.random_state)
            table = stacked(old.features, new.table)
            addition = Addition(new, table, index, groups, *settings)
            return uncached(self) | {"_result": self._with_rows(addition, y)}
