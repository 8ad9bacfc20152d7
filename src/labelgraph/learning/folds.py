"""Judges a metric, and the passes that learn it, on labels that they did not see."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from labelgraph._core.progress import track
from labelgraph._core.threads import parallel_map
from labelgraph.graph.edges import Edges
from labelgraph.graph.space import Space
from labelgraph.graph.weights import Kernel
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.learning.optimizer import MetricOptimizer
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.storage.checkpoint import remember

# Losses count mistakes. A smaller gain than this is no reason to leave the simpler metric.
LEAST_GAIN = 0.25
# Learning ends after so many passes that gain nothing. The first may only be finding its way.
_PATIENCE = 2
# Scores are raised to the best of these powers, so that no metric wins by sharper scores alone.
_POWERS = 2.0 ** np.arange(-2, 6, 0.25)
_LEAST_SHARE = 1e-3
# A fold of more rows than this can use every thread, and is too large to hold beside the others.
_SIDE_BY_SIDE_ROWS = 20_000


def folds_by_content(space: Space, labels: Labels, count: int, seed: int) -> list[np.ndarray]:
    """Positions among the labels, in folds that do not depend on the order of the rows."""
    order = np.argsort(space.subset(labels.indices).keys(), kind="stable")
    dealt = labels.take(labels.indices[order]).folds(count, np.random.default_rng(seed))
    return [order[fold] for fold in dealt]


@dataclass(eq=False)
class Judge:
    """Spreads the other labels to those of a fold, and counts the mistakes."""

    labels: Labels
    folds: list[np.ndarray]
    epsilon: float

    def shares(
        self, optimizer: MetricOptimizer, point: np.ndarray, edges: Edges, folds: list[np.ndarray]
    ) -> np.ndarray:
        """The scores of each of some folds in turn, with the classes' masses made equal."""
        scale, sharpness = optimizer.metric(point)
        squared = edges.squared_lengths(optimizer.space.rescaled(scale))
        kernel = Kernel.on(edges, squared, optimizer.kernel, sharpness)
        walk, parts = edges.walk(kernel.log_weights(edges, squared)), []
        for fold in folds:
            targets = Targets.of(self.labels).without(fold)
            scores = DampedSystem(walk, targets, self.epsilon, Solver()).solution.clip(1e-300)
            masses = scores[targets.unknown].sum(axis=0)
            parts.append(scores[self.labels.indices[fold]] * (targets.totals > 0) / masses)
        found = np.vstack(parts)
        return found / found.sum(axis=1, keepdims=True).clip(1e-300)

    def loss(self, shares: np.ndarray) -> float:
        """The squared loss of all folds' shares, to which a confident mistake adds 1."""
        truth, logs = self.labels.one_hot[np.concatenate(self.folds)], np.log(shares + _LEAST_SHARE)
        return min(((softmax(power * logs, axis=1) - truth) ** 2).sum() / 2 for power in _POWERS)


def judged_passes(
    optimizers: list[MetricOptimizer], judge: Judge, n_rounds: int, max_iter: int
) -> tuple[list[tuple[np.ndarray, float]] | None, float, list[dict[str, Any]]]:
    """Learn without each fold, pass by pass, while that helps the folds' labels.

    It gives each fold's metric after the best pass, or None if none helps, its loss, and a history.
    """
    run: Callable = parallel_map if optimizers[0].space.n <= _SIDE_BY_SIDE_ROWS else map
    points, searched = [one.start() for one in optimizers], dict[int, Edges]()

    def advance(at: int, *, moves: bool) -> tuple[np.ndarray, list[float], np.ndarray]:
        optimizer, point, values = optimizers[at], points[at], list[float]()
        if moves:
            edges = searched.pop(at, None) or optimizer.edges(point)
            point, values = optimizer.one_pass(point, lambda: edges, max_iter)
        searched[at] = optimizer.edges(point)
        return point, values, judge.shares(optimizer, point, searched[at], [judge.folds[at]])

    def advance_all(*, moves: bool) -> list:
        return list(run(partial(advance, moves=moves), range(len(optimizers))))

    least, best, metrics, history = np.inf, 0, None, []
    for number in track(range(n_rounds + 1), "learning"):
        work = partial(advance_all, moves=number > 0)
        done = remember(f"pass-{number}", work, optimizers[0].space.signature, nested=False)
        points, objectives, shares = map(list, zip(*done, strict=True))
        loss = judge.loss(np.vstack(shares))
        history += [
            {"fold": at + 1, "round": number, "step": step, "objective": value}
            for at, values in enumerate(objectives)
            for step, value in enumerate(values)
        ]
        if loss < least - LEAST_GAIN:
            least, best = loss, number
            if number:
                metrics = [one.metric(at) for one, at in zip(optimizers, points, strict=True)]
        if number - best >= _PATIENCE:
            break
    history.sort(key=lambda row: row["fold"])
    return metrics, least, [row | {"kept": row["round"] <= best} for row in history]
