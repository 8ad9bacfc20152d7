"""How a table's rows are compared, apart from the table itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.space import Space
from labelgraph.storage.records import stored

# Among counts, such values as -99 and -9999 stand for gaps. Centring gives smaller negative ones.
_HIGHEST_SENTINEL = -99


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
        if self.center is None or self.axes is None:
            return space
        return Space.of(projected(space, self.center, self.axes))


@stored("count_metric")
@dataclass(eq=False)
class CountMetric(Metric):
    """Rows of counts, each scaled to one `total`, as logarithms, on some axes, under `kind`."""

    total: float = 1.0

    def space(self, table: Table) -> Space:
        assert self.center is not None
        assert self.axes is not None

        def prepare(counts: Table) -> Table:
            return log_counts(counts, self.total)

        axes = self.scale[:, None] * self.axes
        return Space.of(projected(Space.of(table), self.center, axes, prepare=prepare), self.kind)


def looks_centered(values: np.ndarray) -> bool:
    """Whether some counts are negative, other than sentinels."""
    return bool(values.min(initial=0) < 0 and values[values < 0].max() > _HIGHEST_SENTINEL)


def log_counts(counts: Table, total: float) -> Table:
    """log(1 + count) of rows that are scaled to `total`. It overwrites a float64 copy of them."""
    values = counts if isinstance(counts, np.ndarray) else counts.data
    if looks_centered(values):
        raise InputError(
            "The model was fitted on counts, but X has negative values. Give it the raw counts, "
            "before any scaling."
        )
    np.maximum(values, 0, out=values)
    sums = counts.sum(axis=1)
    factors = total / np.where(sums > 0, sums, 1)
    if isinstance(counts, np.ndarray):
        values *= factors[:, None]
    else:
        values *= np.repeat(factors, np.diff(counts.indptr))
    np.log1p(values, out=values)
    return counts


def projected(
    space: Space,
    center: np.ndarray,
    axes: np.ndarray,
    dtype: type = float,
    prepare: Callable[[Table], Table] = lambda rows: rows,
) -> np.ndarray:
    """(rows - center) @ axes, a block at a time. Sparse rows stay sparse."""
    result: np.ndarray = np.empty((space.n, axes.shape[1]), dtype)
    axes, shift = np.ascontiguousarray(axes), center @ axes

    def project(ids: np.ndarray) -> None:
        rows = prepare(space.read(ids))
        # Dense rows are centred first, since they may lie far from the origin.
        is_dense = isinstance(rows, np.ndarray)
        result[ids] = (rows - center) @ axes if is_dense else rows @ axes - shift

    for _ in parallel_map(project, space.blocks()):
        pass
    return result


@stored("learned_metric")
@dataclass(eq=False)
class LearnedMetric:
    """What users are shown of a metric that was learned from labels."""

    bandwidths: np.ndarray | None
    importances: np.ndarray
    history: pd.DataFrame
    n_iter: int | None = None
