"""Rows that are added to a fit, with their names and their groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, InputWarning, warn
from labelgraph._core.frames import (
    only_counts,
    some_of,
)
from labelgraph._core.lazy import uncached
from labelgraph._core.row_index import as_arrays, read_groups
from labelgraph._core.validation import Table
from labelgraph._estimator import Model, result_of, snapshot
from labelgraph.graph.growth import Growth
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.tables.encoding import NewRows


@dataclass(eq=False)
class Addition:
    """The `new` rows, and the `table`, `index` and `groups` of all rows."""

    new: NewRows
    table: Table
    index: pd.Index | None
    groups: np.ndarray | None
    search: str
    seed: int

    @property
    def n_new(self) -> int:
        return self.new.table.shape[0]

    @property
    def row_names(self) -> dict[str, Any] | None:
        return None if self.index is None else as_arrays(self.index)

    def with_labels(self) -> "Addition":
        """Rows that come with labels teach the model, so they may be of any new kind."""
        return replace(self, new=self.new.however_unlike())

    def growth(self, placement: ByFeatures) -> Growth:
        return Growth(placement, self.table, placement.n_neighbors, self.search, self.seed)

    def as_public(self, public: Any, graph: NeighborGraph) -> Any:
        """A `Graph` or a fitted builder like `public`, which holds the grown graph."""
        built = result_of(public)
        ids = None if self.index is None else self.index.to_flat_index().to_numpy()
        built = replace(built, graph=graph, nodes=None if built.nodes is None else ids)
        return graph_holding(built) if isinstance(public, Graph) else holding(public, built)


def holding(model: Model, result: Any) -> Model:
    """A copy of a fitted model, with another result."""
    copy = snapshot(model)
    copy.__dict__ = uncached(copy) | {"_result": result}
    return copy


def neighbors_asked(builder: Any, graph: NeighborGraph) -> int | None:
    return getattr(builder, "n_neighbors", graph.neighbors.shape[1])


def refuse_other_graphs(fit: Any) -> None:
    is_built = isinstance(fit.graph, NeighborGraph) and fit.placement is fit.graph.placement
    if not (is_built or (fit.graph is None and isinstance(fit.placement, ByFeatures))):
        raise InputError(
            "Rows can be added only to a graph of nearest neighbours that was built from their "
            "features. This model has a given graph, or anchors.",
            "Fit again on all the rows, or label the new ones with predict.",
            flags="Run `fit` on the whole table, or `predict` on the new rows.",
        )


def joined_names(old: pd.Index | None, n_old: int, new: pd.Index | None) -> pd.Index | None:
    is_unnamed = new is None or only_counts(new)
    if old is None and is_unnamed:
        return None
    old = pd.RangeIndex(n_old) if old is None else old
    if new is None or (is_unnamed and old.dtype.kind not in "iu") or new.nlevels != old.nlevels:
        raise InputError(
            f"The fitted rows have names such as {some_of(old[:1].to_flat_index())}, so the new "
            "rows need such names too.",
            "Pass X as a frame with them as its index.",
            flags="Add the rows in Python, or run `fit` on the whole table.",
        )
    is_taken = new.isin(old) | (new.duplicated() & old.is_unique)
    if is_taken.any():
        raise InputError(
            f"There is a row named {some_of(new[is_taken].to_flat_index())} already. Leave out "
            "the rows that the model has, and give each of the others a name of its own."
        )
    names = old.append(new).set_names(old.names)
    return None if only_counts(names) else names


def joined_groups(
    old: np.ndarray | None,
    given: Any,
    index: pd.Index | None,
    rows: pd.Index | None,
    n_old: int,
    n_new: int,
) -> np.ndarray | None:
    if old is None:
        if given is not None:
            raise InputError("The model was fitted without groups. To use groups, fit it again.")
        return None
    if given is None:
        warn(
            InputWarning(
                "The model was fitted with groups, and each new row is now a group of its own. If "
                "new rows share a group, their labels will make the estimate look too good.",
                "Pass their groups as groups=.",
                flags="Name the column of their groups with --groups.",
            )
        )
        given = np.arange(n_new)
    if len(given) == n_old + n_new:
        return read_groups(given, index, len(given))
    return np.append(old, old.max() + 1 + read_groups(given, rows, n_new))
