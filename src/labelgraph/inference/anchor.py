"""Anchor graph regularisation (Liu, He and Chang; AGR)."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from labelgraph._core import limits
from labelgraph._core.archive import Stored
from labelgraph._core.checkpoint import remember
from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_choice, check_count, check_number
from labelgraph._core.threads import chunks, thread_pools
from labelgraph._core.validation import Table
from labelgraph.graph.builder import distance_matrix
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import METRICS, Space
from labelgraph.inference.base import Inference
from labelgraph.inference.classifier import normalized
from labelgraph.inference.results import Folds, Solution

_RIDGE = 1e-6
_DEFAULT_ANCHORS = (10, 1000)
_SAMPLE_ROWS = 10_000


@dataclass(eq=False)
class Anchors(Stored):
    """The `graph_` of an `AnchorGraph`: its anchors, and Z, each row's weights on them."""

    anchors_: np.ndarray
    memberships_: sp.csr_array
    _metric: str
    _n_nearest: int
    _width: float

    @classmethod
    def of(cls, space: Space, n_anchors: int, n_nearest: int, seed: int) -> "Anchors":
        anchors = remember("anchors", lambda: _cluster(space, n_anchors, seed))
        n_nearest = min(n_nearest, len(anchors))
        found, squared = ExactIndex().query(Space.of(anchors), space, space.ids(), n_nearest)
        shared = np.bincount(found.ravel(), minlength=len(anchors)) > 1
        if n_nearest <= shared.sum() < len(anchors):
            # An anchor that an outlier has to itself would cut that row, and its label, off.
            anchors = anchors[shared]
            found, squared = ExactIndex().query(Space.of(anchors), space, space.ids(), n_nearest)
        width = float(np.sqrt(squared[:, -1]).mean()) or 1.0
        memberships = _memberships(found, squared, width, len(anchors))
        return cls(anchors, memberships, space.metric, n_nearest, width)

    def memberships(self, table: Table) -> sp.csr_array:
        rows = Space.of(table, self._metric)
        found = ExactIndex().query(Space.of(self.anchors_), rows, rows.ids(), self._n_nearest)
        return _memberships(*found, self._width, len(self.anchors_))

    @cached_property
    def inverse_loads(self) -> np.ndarray:
        loads = self.memberships_.sum(axis=0)
        return np.divide(1, loads, out=np.zeros(len(loads)), where=loads > 1e-300)

    @cached_property
    def overlap(self) -> sp.csr_array:
        return (self.memberships_.T @ self.memberships_).tocsr()

    @cached_property
    def anchor_components(self) -> np.ndarray:
        return connected_components(self.overlap, directed=False)[1]

    def components(self, memberships: sp.csr_array) -> np.ndarray:
        return self.anchor_components[memberships.argmax(axis=1)]


def _cluster(space: Space, n_anchors: int, seed: int) -> np.ndarray:
    ids, size = space.ids(), max(_SAMPLE_ROWS, 5 * n_anchors)
    if space.n > size:
        ids = np.sort(np.random.default_rng(seed).choice(ids, size, replace=False))
    # Ordered by content, so that the anchors do not depend on the order of the rows.
    sample = space.read(ids[np.argsort(space.subset(ids).keys(), kind="stable")])
    if not isinstance(sample, np.ndarray):
        sample.indptr, sample.indices = sample.indptr.astype("i4"), sample.indices.astype("i4")
    # In many dimensions k-means++ spends its anchors on outliers, and takes longer than the rest.
    k_means = KMeans(n_anchors, init="random", n_init=1, max_iter=30, random_state=seed)
    # One thread, since scikit-learn's sums depend on the count. Copies may leave anchors equal.
    with thread_pools().limit(limits=1, user_api="openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        centers = k_means.fit(sample).cluster_centers_
    return centers[np.sort(np.unique(centers, axis=0, return_index=True)[1])]


def _memberships(found: np.ndarray, squared: np.ndarray, width: float, count: int) -> sp.csr_array:
    weights = np.exp((squared[:, :1] - squared) / width**2)
    # Less than this is lost under the ridge, and must not count as a path.
    weights[weights < 1e-16] = 0
    matrix = distance_matrix(found, weights / weights.sum(axis=1, keepdims=True), count)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


class AnchorGraph(Inference):
    """Scores are learned on k-means anchors; each row mixes those of its nearest anchors.

    Parameters
    ----------
    n_anchors : int, optional
        By default a tenth of the rows, between 10 and 1,000.
    n_nearest : int, default=3
        Anchors for each row.
    gamma : float, default=0.01
        The weight of smoothness against the labels.
    metric : {"euclidean", "cosine"}, default="euclidean"

    The other parameters and the fitted attributes are those of every method; see docs/api.md.
    """

    def __init__(
        self,
        n_anchors: int | None = None,
        *,
        n_nearest: int = 3,
        gamma: float = 0.01,
        metric: str = "euclidean",
        decision: str = "argmax",
        class_prior: Any = None,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.n_anchors = n_anchors
        self.n_nearest = n_nearest
        self.gamma = gamma
        self.metric = metric
        self.decision = decision
        self.class_prior = class_prior
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_anchors", self.n_anchors, optional=True)
        check_count("n_nearest", self.n_nearest)
        check_number("gamma", self.gamma, "[0, inf)")
        check_choice("metric", self.metric, METRICS)

    def _check_size(self, n_rows: int) -> None:
        limits.refuse_above(limits.MAX_ANCHORS, min(n_rows, self.n_anchors or 0), "anchors")

    def _fit_graph(self, table: Table, labels: Labels, seed: int) -> Anchors:
        space = Space.of(table, self.metric)
        count = self.n_anchors or int(np.clip(space.n // 10, *_DEFAULT_ANCHORS))
        count = min(count, space.n)
        limits.refuse_above(limits.MAX_ANCHOR_VALUES, count * space.n_columns, "anchors × features")
        return Anchors.of(space, count, self.n_nearest, seed)

    def _components(self) -> np.ndarray:
        return self.graph_.components(self.graph_.memberships_)

    def _weights_between(self, rows: np.ndarray) -> sp.csr_array:
        memberships = self.graph_.memberships_[rows]
        weights = sp.triu((memberships * self.graph_.inverse_loads) @ memberships.T, 1)
        return sp.csr_array(weights + weights.T)

    def _solve(self, labels: Labels) -> Solution:
        graph = self.graph_
        known, overlap = graph.memberships_[labels.indices], graph.overlap
        laplacian = overlap - (overlap * graph.inverse_loads) @ overlap
        matrix = (known.T @ known + self.gamma * laplacian).toarray()
        matrix.flat[:: len(matrix) + 1] += _RIDGE
        rhs, factor = known.T @ labels.one_hot, scipy.linalg.cho_factor(matrix)
        values = scipy.linalg.cho_solve(factor, rhs)
        residual = float(np.linalg.norm(matrix @ values - rhs) / np.linalg.norm(rhs))
        scores = graph.memberships_ @ values
        return Solution(
            _per_column(scores, scores.sum(axis=0)), 1, residual, system=(factor, values)
        )

    def _folds(self, solution: Solution, exact: bool | None) -> Folds | None:
        """Ridge regression: dropping a label is a rank-one change of the anchors' scores."""
        if self.decision == "cmn":
            return None
        (factor, values), labels = solution.system, self._labels
        memberships = self.graph_.memberships_
        known, loads = memberships[labels.indices], memberships.sum(axis=0)
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(values)))
        leverage = np.concatenate(
            [(known[p] * (known[p] @ inverse)).sum(axis=1) for p in chunks(known.shape[0], 1024)]
        )
        errors = (labels.one_hot - known @ values) / (1 - leverage[:, None])
        totals = loads @ values - (known @ (inverse @ loads))[:, None] * errors
        present = labels.counts - labels.one_hot > 0
        factors = _per_column(present.astype(float), totals)
        mean = values * factors.sum(axis=0) - inverse @ (known.T @ (errors * factors))
        held_out = (labels.one_hot - errors) * factors
        return Folds(held_out, None, np.maximum(memberships @ mean, 0), True)

    def _fit(self, table: Table, labels: Labels, seed: int) -> None:
        super()._fit(table, labels, seed)
        memberships, values = self.graph_.memberships_, self._solution.system[1]
        masses = self._weigh(self._solution, labels)[2]
        values = _per_column(values, memberships.sum(axis=0) @ values)
        self._anchor_scores = values * self._class_factors(masses, labels.counts)

    def _extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        evidence = np.maximum(self.graph_.memberships(table) @ self._anchor_scores, 0)
        return normalized(evidence, self._fallback(self._labels.counts)), evidence.any(axis=1)


def _per_column(scores: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.divide(scores, totals, out=np.zeros(scores.shape), where=totals > 0)
