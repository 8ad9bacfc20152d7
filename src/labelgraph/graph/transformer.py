"""The neighbour search, for libraries that take a graph of neighbours from scikit-learn."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_choice, check_count, with_parameters
from labelgraph._estimator import Estimator, Job, fitted, on_one_fit, result_of
from labelgraph.graph.builder import refuse_too_many_neighbors
from labelgraph.graph.edges import distance_matrix
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.search.auto import SEARCHES, Neighbors, find_neighbors, query_neighbors
from labelgraph.graph.space import METRICS, Space
from labelgraph.graph.weights import Kernel
from labelgraph.storage.records import stored


@stored("neighbor_lists")
@dataclass(eq=False)
class NeighborLists:
    """The fitted rows with their index, and the nearest other rows of each."""

    placement: ByFeatures
    found: Neighbors


@with_parameters
class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Turns rows into a sparse matrix of their nearest fitted rows.

    It stands in for scikit-learn's `KNeighborsTransformer`: before an estimator that takes
    `metric="precomputed"`, or as the `transformer` of `scanpy.pp.neighbors`::

        make_pipeline(lg.NeighborsTransformer(91), TSNE(metric="precomputed", init="random"))
        scanpy.pp.neighbors(adata, transformer=lg.NeighborsTransformer(15))

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours each row gets. A fitted row is its own nearest neighbour, so with
        mode="distance" each row gets one more, as in scikit-learn.
    mode : {"distance", "connectivity"}, default="distance"
        Whether the matrix holds distances or ones. Under the cosine metric a distance is 1 - cos.
    {metric}
    {search}
    {running}

    Attributes
    ----------
    n_samples_fit_ : int
        The number of fitted rows.
    recall_ : float
        The share of the true neighbours that the search found, for a sample of the fitted rows.
    {columns}

    See Also
    --------
    KNNGraph : The same search, made into a symmetric graph with weights.

    References
    ----------
    The approximate search ends with the descent of W. Dong, M. Charikar and K. Li, "Efficient
    k-Nearest Neighbor Graph Construction for Generic Similarity Measures", WWW 2011.

    Examples
    --------
    >>> import labelgraph as lg
    >>> lg.NeighborsTransformer(1).fit_transform([[0.0], [1.0], [3.0]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    mode: str = "distance"
    metric: str = "euclidean"
    search: str = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    n_samples_fit_ = fitted("placement.space.n")
    recall_ = fitted("found.recall")
    _n_features_out = fitted("placement.space.n")

    @with_shared_entries
    def fit_transform(self, X: Any, y: Any = None) -> sp.csr_matrix:
        """Fit on X and give the neighbours of its own rows, which the fit has found already.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows. They are kept by reference, so do not change them afterwards.
        y : None
            Not used.

        Returns
        -------
        csr_matrix of shape (n_rows, n_rows)
            Each row's entries are nearest first, and begin with the row itself.

        Examples
        --------
        {example_iris}
        >>> lg.NeighborsTransformer(10).fit_transform(X).nnz
        1650
        """
        lists = result_of(self.fit(X))
        n, count = len(lists.found.ids), self._count(len(lists.found.ids))
        ids = np.column_stack([np.arange(n, dtype=np.int32), lists.found.ids[:, : count - 1]])
        distances = _distances(lists.placement.space, lists.found.squared[:, : count - 1])
        return self._matrix(ids, np.column_stack([np.zeros(n), distances]))

    @on_one_fit
    @with_shared_entries
    def transform(self, X: Any) -> sp.csr_matrix:
        """Find the nearest fitted rows of each row of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new_rows, n_features)
            Rows with the columns of the fit.

        Returns
        -------
        csr_matrix of shape (n_new_rows, n_rows)
            Each row's entries are nearest first. A stored zero is a distance of zero.

        Examples
        --------
        {example_iris}
        >>> lg.NeighborsTransformer().fit(X).transform(X[:2]).shape
        (2, 150)
        """
        placement = result_of(self).placement
        with self._running():
            self._check_parameters()
            space = placement.space
            queries = space.alike(self._check_new_rows(X).table)
            placement.check_unchanged(np.empty(0, int))
            ids, squared = query_neighbors(placement.index, space, queries, self._count(space.n))
            placement.check_unchanged(ids.ravel())
        return self._matrix(ids, _distances(queries, squared))

    def _check_parameters(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("mode", self.mode, ("distance", "connectivity"))
        check_choice("metric", self.metric, METRICS)
        check_choice("search", self.search, SEARCHES)

    def _fitted_rows(self) -> Any:
        return result_of(self).placement.table

    def _check_size(self, n_rows: int) -> None:
        refuse_too_many_neighbors(n_rows, self.n_neighbors)

    def _count(self, n_rows: int) -> int:
        """The entries of a row of the result."""
        count = self.n_neighbors + (self.mode == "distance")
        if count > n_rows:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs at least {count} fitted rows, but there are "
                f"{n_rows}. Lower n_neighbors."
            )
        return count

    def _fit(self, job: Job) -> NeighborLists:
        metric = Metric(self.metric, np.ones(job.table.shape[1]))
        if (space := metric.space(job.table)).n < 2:
            raise InputError("A search needs at least 2 rows, but X has only 1 sample.")
        found = find_neighbors(space, min(self.n_neighbors, space.n - 1), self.search, job.seed)
        # Nothing is weighed here, so any kernel does.
        placement = ByFeatures(job.table, metric, found.index, Kernel(1.0), found.ids.shape[1])
        return NeighborLists(placement.knowing(space=space), found)

    def _matrix(self, ids: np.ndarray, distances: np.ndarray) -> sp.csr_matrix:
        values = np.ones(ids.shape) if self.mode == "connectivity" else distances
        # A matrix rather than an array, as scikit-learn gives and its consumers expect.
        return sp.csr_matrix(distance_matrix(ids, values, result_of(self).placement.space.n))


def _distances(queries: Space, squared: np.ndarray) -> np.ndarray:
    if queries.metric == "euclidean":
        return np.sqrt(squared)
    # As in scikit-learn, a row of zeros has a cosine of 0 with any row, even another of zeros.
    return np.where(queries.empty_rows()[:, None], 1.0, squared / 2)
