"""Anchor graph regularisation (Liu, He and Chang; AGR)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import scipy.linalg

from labelgraph._core import limits
from labelgraph._core.parameters import check_choice, check_count, check_number, with_parameters
from labelgraph._core.threads import chunks
from labelgraph._estimator import Job
from labelgraph.graph.anchors import Anchors
from labelgraph.graph.space import METRICS, Space
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.method import Folds, Method, Solution, Task
from labelgraph.inference.predictor import GraphInUse

# Keeps the system solvable where some anchors are joined to no label.
_RIDGE = 1e-6
# Oh and Yang take a tenth of the rows. The system is dense, so that is capped where it gets slow.
_DEFAULT_ANCHORS = (10, 1000)


def _per_column(scores: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.divide(scores, totals, out=np.zeros(scores.shape), where=totals > 0)


@dataclass(frozen=True)
class AnchorMethod(Method):
    """The task's graph is `Anchors`."""

    gamma: float

    has_equal_masses = True

    def solve(self, task: Task) -> Solution:
        graph, targets = task.graph, task.targets
        targets.require_shares("AnchorGraph")
        known, overlap = graph.memberships_[targets.rows], graph.overlap
        laplacian = overlap - (overlap * graph.inverse_loads) @ overlap
        matrix = (known.T @ known + self.gamma * laplacian).toarray()
        matrix.flat[:: len(matrix) + 1] += _RIDGE
        rhs, factor = known.T @ targets.values, scipy.linalg.cho_factor(matrix)
        values = scipy.linalg.cho_solve(factor, rhs)
        residual = float(np.linalg.norm(matrix @ values - rhs) / np.linalg.norm(rhs))
        scaled = _per_column(values, graph.memberships_.sum(axis=0) @ values)
        scores = graph.memberships_ @ scaled
        return Solution(scores, 1, residual, anchor_scores=scaled, system=(factor, values))

    def influences(self, task: Task, row: int) -> np.ndarray:
        (factor, values), memberships = task.solution(self).system, task.graph.memberships_
        reach = scipy.linalg.cho_solve(factor, memberships[[row]].toarray()[0])
        totals = task.targets.values @ (memberships.sum(axis=0) @ values)
        return _per_column(memberships[task.targets.rows] @ reach, totals)

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        """Ridge regression: dropping a label is a rank-one change of the anchors' scores."""
        if with_masses:
            return None
        (factor, values), targets = task.solution(self).system, task.targets
        memberships = task.graph.memberships_
        known, loads = memberships[targets.rows], memberships.sum(axis=0)
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(values)))
        leverage = np.concatenate(
            [(known[p] * (known[p] @ inverse)).sum(axis=1) for p in chunks(known.shape[0], 1024)]
        )
        errors = (targets.values - known @ values) / (1 - leverage[:, None])
        totals = loads @ values - (known @ (inverse @ loads))[:, None] * errors
        present = targets.totals - targets.values > 0
        factors = _per_column(present.astype(float), totals)
        mean = values * factors.sum(axis=0) - inverse @ (known.T @ (errors * factors))
        held_out = (targets.values - errors) * factors
        return Folds(held_out, None, lambda: np.maximum(memberships @ mean, 0), True)


@with_parameters
class AnchorGraph(MethodEstimator):
    """Anchor graph regularisation: each row mixes the scores of its nearest k-means centres.

    The centres are the anchors. It builds its own graph, so it has no `graph` parameter, and a
    saved model holds the anchors but not the rows. The default `decision` is "auto".

    Parameters
    ----------
    n_anchors : int, optional
        The number of anchors. By default a tenth of the rows, between 10 and 1,000.
    n_nearest : int, default=3
        How many of its nearest anchors each row is joined to.
    gamma : float, default=0.01
        How much it counts that near anchors have like scores, beside fitting the labels.
    {metric}
    {decision}
    {unlabeled}
    {running}

    Attributes
    ----------
    {method_attributes}

    References
    ----------
    W. Liu, J. He and S.-F. Chang, "Large Graph Construction for Scalable Semi-Supervised Learning",
    ICML 2010.

    Examples
    --------
    {example_digits}
    >>> model = lg.AnchorGraph().fit(X, y)
    >>> bool((model.transduction_ == truth).mean() > 0.85)
    True
    """

    n_anchors: int | None = None
    _: KW_ONLY
    n_nearest: int = 3
    gamma: float = 0.01
    metric: str = "euclidean"
    decision: str = "auto"
    class_prior: Any = None
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _method(self) -> AnchorMethod:
        check_count("n_anchors", self.n_anchors, optional=True)
        check_count("n_nearest", self.n_nearest)
        check_number("gamma", self.gamma, "[0, inf)")
        check_choice("metric", self.metric, METRICS)
        return AnchorMethod(self.gamma)

    def _check_size(self, n_rows: int) -> None:
        count = min(n_rows, self.n_anchors or 0)
        limits.refuse_above(limits.MAX_ANCHORS, count, "anchors", "Lower n_anchors.")

    def _graph_in_use(self, job: Job) -> GraphInUse:
        space = Space.of(job.table, self.metric)
        count = self.n_anchors or int(np.clip(space.n // 10, *_DEFAULT_ANCHORS))
        count = min(count, space.n)
        values, advice = count * space.n_columns, "Lower n_anchors, or use fewer features."
        limits.refuse_above(limits.MAX_ANCHOR_VALUES, values, "anchors × features", advice)
        anchors = Anchors.of(space, count, self.n_nearest, job.seed)
        return GraphInUse(anchors, anchors, anchors)
