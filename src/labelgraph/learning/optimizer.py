"""The loop that learns a metric: a few L-BFGS steps on fixed edges, then a new search."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from labelgraph._core.progress import track
from labelgraph.graph.builder import connect
from labelgraph.graph.edges import Edges
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS
from labelgraph.labels.classes import Labels
from labelgraph.learning.gradient import Objective, evaluate
from labelgraph.learning.objectives import Memory
from labelgraph.linalg.system import Solver
from labelgraph.storage.checkpoint import remember

# The edges were found under the old metric, so one pass may change each log(1/σ²) by only this
# much, which is a factor of e in σ.
_ROUND_REACH = 2.0
# The bounds of the local kernel's sharpness. A sharper kernel acts as a nearest-neighbour rule,
# which overfits few labels, and a flatter one weighs all edges alike.
_LOCAL_SHARPNESS_RANGE = np.log([0.25, 4.0])
# A relative gain below this share of the solver's residual is not worth a second trial.
_NOISE = 0.1
# A pass that changes no log(1/σ²) by this much is not on a plateau, which a pass crosses at its
# full reach. If it also gains less than the solver's residual, the metric has settled.
_SETTLED_MOVE = _ROUND_REACH / 4


class _LostInNoise(Exception):
    """A line search has come down to gains that the solver's error would hide."""


@dataclass(eq=False)
class MetricOptimizer:
    """Minimises over v = (u, t): 1/σ_d² = scale_d² · exp(u_d), and the sharpness is exp(t).

    The Gaussian kernel has no sharpness apart from σ, so there t scales every 1/σ_d² instead.
    """

    objective: Objective
    space: Space
    labels: Labels
    kernel: str
    n_neighbors: int | None
    search: str
    penalty: float
    penalty_on: str
    solver: Solver
    seed: int
    history: list[dict[str, Any]] = field(default_factory=list)

    def start(self) -> np.ndarray:
        local = self.kernel == "local"
        return np.append(np.zeros(self.space.n_columns), np.log(LOCAL_SHARPNESS) if local else 0)

    def metric(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        """1/σ, and the sharpness."""
        if self.kernel == "local":
            return self.space.scale * np.exp(point[:-1] / 2), float(np.exp(point[-1]))
        return self.space.scale * np.exp((point[:-1] + point[-1]) / 2), 1.0

    def edges(self, point: np.ndarray) -> Edges:
        space = self.space.rescaled(self.metric(point)[0])
        return connect(space, self.n_neighbors, self.search, self.seed)[0]

    def __call__(
        self, point: np.ndarray, edges: Edges, memory: Memory | None = None
    ) -> tuple[float, np.ndarray]:
        scale, sharpness = self.metric(point)
        value, by_feature, by_sharpness = evaluate(
            self.objective,
            self.space.rescaled(scale),
            edges,
            self.labels,
            self.kernel,
            sharpness,
            self.solver,
            memory,
        )
        gradient = np.append(by_feature, by_sharpness)
        if self.penalty_on == "log":
            value += self.penalty / 2 * float(point[:-1] @ point[:-1])
            gradient[:-1] += self.penalty * point[:-1]
        else:
            gap = scale - self.space.scale
            value += self.penalty * float(np.mean(gap**2))
            by_penalty = self.penalty * gap * scale / len(scale)
            gradient += np.append(by_penalty, by_penalty.sum() * (self.kernel == "gaussian"))
        return value, gradient

    def minimize(
        self,
        n_rounds: int,
        max_iter: int,
        least_gain: float | None = None,
        first_edges: Callable[[], Edges] | None = None,
    ) -> np.ndarray:
        """The best point found. `first_edges` saves a search if the start's edges are known.

        It stops once the metric has settled, since a new search would find about the same edges.
        With `least_gain`, it also stops once a pass lowers the objective by less than that share.
        """
        point, reached = self.start(), np.inf
        for number in track(range(1, n_rounds + 1), "learning"):
            edges = first_edges if first_edges and number == 1 else partial(self.edges, point)
            work = partial(self.one_pass, point, edges, max_iter)
            before = point
            point, values = remember(f"round-{number}", work, self.space.signature, nested=False)
            self.history += [
                {"round": number, "step": step, "objective": value}
                for step, value in enumerate(values)
            ]
            gains_little = least_gain is not None and values[-1] > (1 - least_gain) * reached
            is_flat = values[0] - values[-1] <= self.solver.tol * abs(values[0])
            if gains_little or (is_flat and np.abs(point - before).max() < _SETTLED_MOVE):
                break
            reached = values[-1]
        return point

    def on(self, edges: Edges) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """The objective on fixed edges. The solves of each call start from those of the last."""
        optimizer = self
        if self.n_neighbors is not None:
            # Every pass over the edges then finds most rows in the cache.
            edges, order = edges.in_local_order()
            optimizer = replace(
                self, space=self.space.subset(order), labels=self.labels.take(order)
            )
        return partial(optimizer, edges=edges, memory=Memory())

    def one_pass(
        self, point: np.ndarray, edges: Callable[[], Edges], max_iter: int
    ) -> tuple[np.ndarray, list[float]]:
        """A few steps on fixed edges: the point reached, and the objective along the way."""
        # A pass takes no start from the one before, so that a resumed fit gives the same bits.
        objective = self.on(edges())
        first = objective(point)
        values = [first[0]]
        bounds = point[:, None] + [-_ROUND_REACH, _ROUND_REACH]
        if self.kernel == "local":
            bounds[-1] = np.clip(bounds[-1], *_LOCAL_SHARPNESS_RANGE)
        # With bounds, L-BFGS-B's first step is the bare gradient, so give that a length of 1.
        unit = float(np.linalg.norm(first[1]))
        if not unit > 1e-12:
            return point, values

        reached, slope = point, first[1]
        trials: list[tuple[float, np.ndarray]] = []  # this step's expected gains and gradients

        def scaled(trial: np.ndarray) -> tuple[float, np.ndarray]:
            if np.array_equal(trial, point):
                return first[0] / unit, first[1] / unit
            gain, noise = slope @ (reached - trial), _NOISE * self.solver.tol * abs(values[-1])
            # A longer second trial goes on, since the first may have been far too short.
            if trials and gain < min(noise, trials[-1][0]):
                raise _LostInNoise
            value, gradient = objective(trial)
            trials.append((gain, gradient))
            return value / unit, gradient / unit

        def record(intermediate_result: Any) -> None:
            nonlocal reached, slope
            reached, slope = intermediate_result.x.copy(), trials[-1][1] if trials else slope
            trials.clear()
            values.append(float(intermediate_result.fun * unit))

        # A step seldom needs a second trial, so these limits only cut short a lost line search.
        options = {"maxiter": max_iter, "maxfun": 2 * max_iter, "maxls": 5}
        with suppress(_LostInNoise):
            minimize(
                scaled,
                point,
                jac=True,
                bounds=bounds,
                method="L-BFGS-B",
                callback=record,
                options=options,
            )
        return reached, values
