"""How a table's rows are compared, apart from the table itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils.extmath import row_norms

from labelgraph._core.exceptions import InputError
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table
from labelgraph._kernels import distances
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

    def narrowing(self) -> Callable[[np.ndarray], np.ndarray]:
        """What gives dense rows under this metric, centred, with the arithmetic in float32."""
        assert self.center is not None
        # The rows take the axes' units, so that float32 holds both whatever the table's are.
        unit = 1 if self.axes is None else np.abs(self.axes).max() or 1
        axes = None if self.axes is None else np.ascontiguousarray(self.axes / unit, "f4")
        center, gain = self.center / self.scale, self.scale * unit

        def narrowed(table: np.ndarray) -> np.ndarray:
            space = Space.of(table, self.kind)
            rows = distances.narrow(space.rows, space.ids(), center, gain)
            return rows if axes is None else rows @ axes

        return narrowed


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

    def narrowing(self) -> Callable[[np.ndarray], np.ndarray]:
        assert self.center is not None
        assert self.axes is not None
        axes = self.scale[:, None] * self.axes
        axes, shift = axes.astype("f4"), (self.center @ axes).astype("f4")
        return lambda table: to_length_one(
            log_counts(table.astype("f4"), self.total) @ axes - shift
        )


def to_length_one(rows: np.ndarray) -> np.ndarray:
    """In place. A row of zeros stays as it is."""
    lengths = row_norms(rows)
    rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def looks_centered(values: np.ndarray) -> bool:
    """Whether some counts are negative, other than sentinels."""
    return bool(values.min(initial=0) < 0 and values[values < 0].max() > _HIGHEST_SENTINEL)


def log_counts(counts: Table, total: float) -> Table:
    """log(1 + count) of rows that are scaled to `total`. It overwrites a floating-point copy."""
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
    # On most processors NumPy has vector code for log, and none for log1p.
    values += 1
    np.log(values, out=values)
    return counts


def projected(
    space: Space,
    center: np.ndarray,
    axes: np.ndarray,
    prepare: Callable[[Table], Table] = lambda rows: rows,
) -> np.ndarray:
    """(rows - center) @ axes, a block at a time. Sparse rows stay sparse."""
    result = np.empty((space.n, axes.shape[1]))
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
