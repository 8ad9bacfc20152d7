"""The candidates on a graph, and the choice of the view of the features to build it on."""

import numpy as np

from labelgraph._core.targets import Targets
from labelgraph._core.validation import Table
from labelgraph.auto.arena import NARROW
from labelgraph.auto.views import (
    COUNTS,
    counts_view,
    looks_like_counts,
    plain_views,
    principal_view,
)
from labelgraph.graph.builder import nearest
from labelgraph.graph.metric import Metric
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.inference.harmonic import HarmonicMethod
from labelgraph.inference.matern import MaternKernel
from labelgraph.inference.method import Task
from labelgraph.linalg.system import Solver
from labelgraph.regression.family import MOST_KERNEL_ROWS, Family, kernel_family
from labelgraph.regression.values import KnownValues
from labelgraph.storage.checkpoint import remember

# Matérn kernels as (power, τ), from long reach to smooth: those of `GraphClassifier`.
_KERNELS = ((2, 0.02), (4, 0.1), (8, 0.3))
_NOISES = (0.03, 0.3, 3)
# A kernel needs a column for each known row. Beyond this many rows × columns, that takes minutes.
_MOST_KERNEL_WORK = 3e8
# A residual that is far finer than the known values can tell apart.
_KERNEL_SOLVER, _HARMONIC_SOLVER = Solver(tol=1e-4), Solver(tol=1e-6)
# Views are compared on at most so many rows with values, and so many without.
_SAMPLE_KNOWN, _SAMPLE_UNKNOWN = 400, 2500


def on_graph(features: str, graph: RowGraph, values: KnownValues) -> list[Family[np.ndarray]]:
    """Every family that applies. Each one's vote is its part of the blend on all rows."""
    families, n_known = [_harmonic(features, graph, values)], len(values.rows)
    if n_known <= MOST_KERNEL_ROWS and n_known * graph.n <= _MOST_KERNEL_WORK:
        task = _task(graph, values)
        families += [_matern(features, task, values, *kernel) for kernel in _KERNELS]
    return families


def _task(graph: RowGraph, values: KnownValues) -> Task:
    return Task(graph, Targets(graph.n, values.rows, values.standardized))


def _matern(
    features: str, task: Task, values: KnownValues, power: int, tau: float
) -> Family[np.ndarray]:
    name, kernel = (
        f"Matern(power={power}, tau={tau})",
        MaternKernel(task, power, tau, _KERNEL_SOLVER),
    )
    gram = remember("kernel", kernel.gram, lambda: [features, name, task.graph.n])
    kernel.linear.free_workspace()

    def vote(coefficients: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        return kernel.apply(coefficients) + intercept

    return kernel_family(features, name, gram, _NOISES, values, vote)


def _harmonic(features: str, graph: RowGraph, values: KnownValues) -> Family[np.ndarray]:
    method = HarmonicMethod(0.0, solver=_HARMONIC_SOLVER)
    held_out, scores = np.zeros(values.values.shape), np.empty((graph.n, values.values.shape[1]))
    for pattern in values.patterns:
        targets = Targets(graph.n, values.rows[pattern.rows], pattern.of(values.standardized))
        task = Task(graph, targets)
        scores[:, pattern.columns] = task.solution(method).scores
        held_out[np.ix_(*pattern)] = method.plain_folds(task, None, False).scores
    return Family(features, ["Harmonic()"], held_out[None], lambda weights: scores * weights)


def graph_on(table: Table, metric: Metric, seed: int) -> NeighborGraph:
    space = metric.space(table)
    return NeighborGraph.of(table, metric, space, nearest(space, NARROW, "auto", seed), seed=seed)


def best_view(table: Table, values: KnownValues, seed: int) -> tuple[str, Metric]:
    """The view on whose graph one kernel predicts the values best, judged on a sample of rows."""
    rng, unknown = np.random.default_rng(seed), np.delete(np.arange(values.n_rows), values.rows)
    kept = [
        rng.choice(rows, min(most, len(rows)), replace=False)
        for rows, most in ((values.rows, _SAMPLE_KNOWN), (unknown, _SAMPLE_UNKNOWN))
    ]
    # The sample must not lose a column that is seldom known.
    firsts = values.rows[values.known.argmax(axis=0)]
    rows = np.unique(np.concatenate([*kept, firsts]))
    sample, known = table[rows], values.take(rows)

    def loss(name: str, metric: Metric) -> float:
        task = _task(graph_on(sample, metric, seed), known)
        errors = _matern(f"sample, {name}", task, known, *_KERNELS[1]).held_out - known.standardized
        return float((errors**2).sum(axis=(1, 2)).min())

    views = plain_views(sample, thorough=True)
    losses = {name: loss(name, metric) for name, metric in views.items()}
    if principal := principal_view(sample, views[min(losses, key=losses.__getitem__)]):
        views["principal"], losses["principal"] = principal, loss("principal", principal)
    if looks_like_counts(table):
        views[COUNTS] = counts_view(table)
        losses[COUNTS] = loss(COUNTS, views[COUNTS])
    best = min(losses, key=losses.__getitem__)
    return best, views[best]
