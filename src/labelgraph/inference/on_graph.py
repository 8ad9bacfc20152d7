"""The `graph` parameter of classifiers and the regressor, and how it shapes their input."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from labelgraph._core.exceptions import InputError
from labelgraph._core.labels import count_labels
from labelgraph._core.row_index import index_of
from labelgraph._core.validation import check_features, count_rows
from labelgraph._estimator import Estimator, Job, result_of
from labelgraph.graph.builder import GraphBuilder
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.matching import in_order_of, placement_for
from labelgraph.graph.placement import Placement
from labelgraph.graph.precomputed import PRECOMPUTED, check_matrix, with_columns_as_rows
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import BuiltGraph, MatrixGraph
from labelgraph.tables.inputs import Inputs


class GraphInUse(NamedTuple):
    """A fit's graph as the user sees it, as methods see it, and as new rows join it."""

    public: Any
    graph: Any
    placement: Placement


def is_precomputed(graph: Any) -> bool:
    return isinstance(graph, str) and graph in PRECOMPUTED


class OnGraph(Estimator):
    @property
    def _graph(self) -> Any:
        return getattr(self, "graph", None)

    def _count_labels(self, y: Any) -> int:
        """The length of y, blanks included."""
        return count_labels(y)

    def _check_size(self, n_rows: int) -> None:
        if isinstance(self._graph, GraphBuilder):
            self._check_part_size(self._graph, n_rows)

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
        self._inputs = Inputs()
        if built.feature_names is not None:
            self.feature_names_in_ = built.feature_names
            self._inputs = Inputs(built.feature_names.tolist())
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
