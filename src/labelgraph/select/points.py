"""The rows of a view as vectors, on which kernels and models work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from labelgraph._core.blocks import by_blocks
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placement
from labelgraph.select.axes import coordinates, in_float32
from labelgraph.select.memo import Memo
from labelgraph.select.models import Model, Uncompress
from labelgraph.select.votes import ModelVote, ScoreSum

# Points are kept for the next labels up to this many values, which take 256 MB.
KEPT_VALUES = 2**26
# A model's pass is in float32 if the sum allows that much rounding, on about so many labelled rows.
# It grows with the model's coefficients, and with those rows' distance from the points' centre.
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
    _once: Memo = field(default_factory=Memo, init=False)

    @property
    def is_sparse(self) -> bool:
        return self.metric.center is None

    def at(self, rows: np.ndarray | slice) -> Table:
        points = coordinates(self.metric, self.table[rows])
        return self.uncompress(points) if self.uncompress else points

    @property
    def narrow(self) -> Callable[[slice | np.ndarray], Table]:
        """What gives some of them in float32. It keeps them all, if they are not too many."""
        return self._once("narrow", self._narrowed)

    def _narrowed(self) -> Callable[[slice | np.ndarray], Table]:
        n_rows = self.table.shape[0]
        if self.uncompress:
            return lambda rows: self.at(rows).astype("f4")
        computed = in_float32(self.metric, self.table)
        if self.is_sparse or n_rows * computed(slice(1)).shape[1] > KEPT_VALUES:
            return computed
        return by_blocks(computed, n_rows).__getitem__

    def vote(self, model: Model, total: ScoreSum, weights: np.ndarray) -> None:
        checked = total.labelled[:: 1 + len(total.labelled) // _CHECKED_ROWS]
        exact, rough = model.scores(self.at(checked)), model.scores(self.narrow(checked))
        is_precise = np.abs(rough - exact).max() <= total.rounding * exact.std(axis=0).max()
        vote = ModelVote(self.metric, self.uncompress, model, np.arange(len(weights)), weights)
        total.add_model(vote, self.narrow if is_precise else self.at)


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
        points = self.array
        total.add_scores(self.placement, lambda part: model.scores(points[part]), weights)
