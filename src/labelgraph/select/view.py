"""One way to compare the rows: as points, by graphs, or both."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from labelgraph._core.blocks import by_blocks
from labelgraph._core.validation import Table
from labelgraph.graph.builder import nearest
from labelgraph.graph.metric import Metric
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.graph.space import Space
from labelgraph.select.axes import FEW_AXES, MOST_AXES, on_axes, unit_rows
from labelgraph.select.basis import Basis
from labelgraph.select.points import KEPT_VALUES, OwnPoints, Points

# Points keep all the columns of a table that has at most so many.
_WHOLE_COLUMNS = 512
# It must also have at most so many values, which bounds the time of a pass. Otherwise they lie on
# the leading axes.
_WHOLE_VALUES = 2**24
# The search's axes serve if they are at least so many.
_SHARED_AXES = 90


@dataclass(eq=False)
class View:
    name: str
    # The rows as kernels compare them.
    points: Points | None = None
    bases: list[Basis] = field(default_factory=list)
    # Gives the points on so many axes, averaged along the edges of this basis.
    smoothed: tuple[Callable[[int], np.ndarray], Basis] | None = None
    # The table's own columns, for models that learn from the labelled rows alone.
    columns: OwnPoints | None = None
    # The same with the numbers as they were given, if the encoder has compressed any.
    uncompressed: OwnPoints | None = None


def count_axes(n_rows: int) -> int:
    """As many as can be kept."""
    return int(np.clip(KEPT_VALUES // n_rows, FEW_AXES, MOST_AXES))


def points_under(
    metric: Metric, table: Table, sample: Table, axes: np.ndarray | None = None
) -> OwnPoints:
    """`axes` are the principal ones under the metric, if a search has found them already."""
    if metric.axes is not None or Space.of(sample).is_wide_sparse:
        return OwnPoints(table, metric)
    n_rows, width = table.shape
    is_whole = width <= MOST_AXES or (width <= _WHOLE_COLUMNS and n_rows * width <= _WHOLE_VALUES)
    axes = axes if axes is not None and axes.shape[1] >= _SHARED_AXES else None
    return OwnPoints(table, on_axes(metric, sample, None if is_whole else MOST_AXES, axes))


def graphs_under(
    metric: Metric, table: Table, counts: tuple[int, ...], seed: int
) -> list[NeighborGraph]:
    """A graph for each count of neighbours, from one search."""
    space = metric.space(table)
    found, graphs = nearest(space, max(counts), "auto", seed), []
    for count in counts:
        ids, squared = (
            np.ascontiguousarray(part[:, :count]) for part in (found.ids, found.squared)
        )
        nearer = replace(found, ids=ids, squared=squared)
        graphs.append(NeighborGraph.of(table, metric, space, nearer, seed=seed))
    return graphs


def leading_directions(points: OwnPoints, sample: Table, count: int) -> np.ndarray:
    """All the points on at most `count` axes, in float32, by their directions alone."""
    few = replace(points, table=sample).at(slice(None))
    metric = on_axes(Metric("euclidean", np.ones(few.shape[1])), few, count)
    assert metric.center is not None
    assert metric.axes is not None
    block, axes, shift = points.narrow, metric.axes.astype("f4"), metric.center @ metric.axes
    return unit_rows(by_blocks(lambda part: block(part) @ axes - shift, points.table.shape[0]))
