"""How a table's rows are compared, apart from the table itself."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelgraph._core.validation import Table
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored


@stored("metric")
@dataclass(eq=False)
class Metric:
    """Rows under `kind`, with each column times `scale`, then perhaps centred and projected."""

    kind: str
    scale: np.ndarray
    center: np.ndarray | None = None
    axes: np.ndarray | None = None

    def space(self, table: Table) -> Space:
        space = Space.of(table, self.kind).rescaled(self.scale)
        if self.axes is None:
            return space
        blocks = [(space.read_dense(ids) - self.center) @ self.axes for ids in space.blocks()]
        return Space.of(np.vstack(blocks))


@stored("learned_metric")
@dataclass(eq=False)
class LearnedMetric:
    """What users are shown of a metric that was learned from labels."""

    bandwidths: np.ndarray | None
    importances: np.ndarray
    history: pd.DataFrame
    n_iter: int | None = None
