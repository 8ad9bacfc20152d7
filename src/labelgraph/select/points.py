"""The rows of a view as vectors, on which kernels and models work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placement
from labelgraph.select.axes import by_blocks, coordinates
from labelgraph.select.models import Model, Uncompress
from labelgraph.select.votes import ModelVote, ScoreSum

# Points are kept for the next labels up to this many values, which take 256 MB.
KEPT_VALUES = 2**26
# A model's pass is in float32 if that changes its scores by at most this share of their spread. It
# changes them more where the labelled rows are far from the points' centre.
_ROUNDING = 1e-3
# That is checked on about so many labelled rows.
_CHECKED_ROWS = 64


class Points(Protocol):
    @property
    def is_sparse(self) -> bool: ...

    def at(self, rows: np.ndarray) -> Table:
        """Some of them, in float64."""

    def vote(self, model: Model, total: ScoreSum, weights: np.ndarray) -> None:
        """Add `weights` × a model of these points."""


@dataclass(eq=False)
class OwnPoints:
    """Each follows from its row's own features, so a model of them applies to new rows too."""

    table: Table
    metric: Metric
    uncompress: Uncompress | None = None

    @property
    def is_sparse(self) -> bool:
        return self.metric.center is None

    def at(self, rows: np.ndarray | slice) -> Table:
        points = coordinates(self.metric, self.table[rows])
        return self.uncompress(points) if self.uncompress else points

    @cached_property
    def _kept(self) -> np.ndarray | None:
        n_rows = self.table.shape[0]
        if self.is_sparse or n_rows * self.at(slice(1)).shape[1] > KEPT_VALUES:
            return None
        return by_blocks(self.at, n_rows, np.float32)

    def blocks(self) -> Callable[[slice], Table]:
        """What gives a run of points in float32."""
        kept = self._kept
        return (lambda part: self.at(part).astype("f4")) if kept is None else kept.__getitem__

    def vote(self, model: Model, total: ScoreSum, weights: np.ndarray) -> None:
        checked = self.at(total.labelled[:: 1 + len(total.labelled) // _CHECKED_ROWS])
        exact, rough = model.scores(checked), model.scores(checked.astype("f4"))
        is_precise = np.abs(rough - exact).max() <= _ROUNDING * exact.std(axis=0).max()
        block = self.blocks() if is_precise else self.at
        columns, factors = np.arange(len(weights)), weights.astype("f4")
        scores = by_blocks(lambda part: factors * model.scores(block(part)), self.table.shape[0])
        total.add_model(ModelVote(self.metric, self.uncompress, model, columns, weights), scores)


@dataclass(eq=False)
class SpreadPoints:
    """They depend on a row's edges, so a new row takes the scores of its neighbours."""

    make: Callable[[], np.ndarray]
    placement: Placement
    is_sparse = False

    @cached_property
    def array(self) -> np.ndarray:
        return self.make()

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self.array[rows].astype(float)

    def vote(self, model: Model, total: ScoreSum, weights: np.ndarray) -> None:
        points, factors = self.array, weights.astype("f4")
        scores = by_blocks(lambda part: factors * model.scores(points[part]), len(points))
        total.add_scores(self.placement, scores)
