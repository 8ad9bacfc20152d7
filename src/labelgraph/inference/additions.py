"""`add_rows`, as far as it is the same for every model: the rows, their names and their groups."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError, InputWarning, warn
from labelgraph._core.frames import (
    any_index_of,
    as_labels,
    as_pandas,
    by_index,
    only_counts,
    some_of,
)
from labelgraph._core.lazy import uncached
from labelgraph._core.locks import one_at_a_time
from labelgraph._core.parameters import seed_of
from labelgraph._core.row_index import as_arrays, read_groups
from labelgraph._core.validation import Table
from labelgraph._estimator import Model, on_one_fit, result_of, snapshot
from labelgraph.graph.growth import Growth, stacked
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.public import Graph, graph_holding
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.inference.on_graph import OnGraph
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


class TakesRows(OnGraph):
    def _with_rows(self, addition: Addition, y: Any) -> Any:
        """The result on all the rows. y has the new rows' labels in their order, or is None."""
        raise NotImplementedError

    @one_at_a_time
    @with_shared_entries
    def add_rows(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Add rows after the fitted ones, without searching again for the old rows' neighbours.

        They can then be labelled and suggested like any other. Columns are encoded and compared as
        in the fit, so a word or a category that the fit did not see is ignored.

        {all_or_nothing}

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_new_rows, n_features)
            The new rows, as for `predict`. If the fitted rows have ids, these need new ids.
        y : array-like of shape (n_new_rows,), optional
            Their labels, as for `fit`. By default they are all unlabelled.
        groups : array-like of shape (n_new_rows,) or (n_rows + n_new_rows,), optional
            For a model that was fitted with groups. Those of the new rows alone are taken to be
            new groups. If a new row belongs to an old group, give the groups of all the rows.

        Returns
        -------
        self
            The grown model.

        Examples
        --------
        {example_iris}
        >>> model = lg.Harmonic().fit(X[::2], y[::2])
        >>> model.add_rows(X[1::2], y[1::2]).transduction_.shape
        (150,)
        """
        self.__dict__ = self._state_with(as_pandas(X), as_labels(y), groups)
        return self

    @on_one_fit
    def _state_with(self, X: Any, y: Any, groups: Any) -> dict[str, Any]:
        old = result_of(self)
        refuse_other_graphs(old)
        old.placement.check_unchanged()
        with self._running():
            new = self._check_new_rows(X, old.placement.check)
            n_old, n_new, rows = len(old.reached), new.table.shape[0], any_index_of(X)
            self._check_size(n_old + n_new)
            y = by_index(rows, y)
            index = _joined_names(old.index, n_old, any_index_of(y) if rows is None else rows)
            groups = _joined_groups(getattr(old, "groups", None), groups, index, rows, n_old, n_new)
            settings = getattr(self._graph, "search", "auto"), seed_of(self.random_state)
            table = stacked(old.placement.table, new.table)
            addition = Addition(new, table, index, groups, *settings)
            return uncached(self) | {"_result": self._with_rows(addition, y)}


def refuse_other_graphs(fit: Any) -> None:
    is_built = isinstance(fit.graph, NeighborGraph) and fit.placement is fit.graph.placement
    if not (is_built or (fit.graph is None and isinstance(fit.placement, ByFeatures))):
        raise InputError(
            "Rows can be added only to a graph of nearest neighbours that was built from their "
            "features. This model has a given graph, or anchors.",
            "Fit again on all the rows, or label the new ones with predict.",
            flags="Run `fit` on the whole table, or `predict` on the new rows.",
        )


def _joined_names(old: pd.Index | None, n_old: int, new: pd.Index | None) -> pd.Index | None:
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


def _joined_groups(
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
