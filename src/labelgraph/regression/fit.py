"""The result of `GraphRegressor`: the blend, on the fitted rows and on new ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.auto.standardizer import Standardizer
from labelgraph.graph.placement import Placement
from labelgraph.graph.row_graph import RowGraph
from labelgraph.linalg.walk import reached_from
from labelgraph.regression.blend import blend
from labelgraph.regression.family import Family
from labelgraph.regression.graphs import on_graph
from labelgraph.regression.models import Model, on_known_rows
from labelgraph.regression.rivals import as_rivals, best_rivalry
from labelgraph.regression.straightening import Straightening
from labelgraph.regression.values import KnownValues
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import Encoding


@stored("regression_fit")
@dataclass(eq=False)
class RegressionFit(Lazy):
    """The blend is the sum of `graph_votes`, which new rows take from their neighbours, and of the
    `models`, in standardised units. `predictions` and `held_out` are in the user's units.
    """

    values: KnownValues
    placement: Placement
    graph_votes: np.ndarray
    standardizer: Standardizer | None
    models: list[Model]
    rivalry: float | None
    predictions: np.ndarray
    reached: np.ndarray
    held_out: np.ndarray
    candidates: pd.DataFrame

    @classmethod
    def of(
        cls,
        values: KnownValues,
        view: str,
        graph: RowGraph,
        placement: Placement,
        table: Table | None,
        encoding: Encoding | None,
        seed: int,
    ) -> "RegressionFit":
        """On a graph that has the name `view`. With no `table` of features, no model is tried."""
        graphs, standardizer, others = on_graph(view, graph, values), None, []
        if table is not None:
            standardizer = Standardizer.of(table, values.rows)
            rows = standardizer.rows(table, values.rows)
            straightening = Straightening.of(encoding, standardizer, rows)
            others = on_known_rows(rows, values, seed, straightening)
        families: list[Family] = [*graphs, *others]
        errors = np.concatenate([one.held_out for one in families]) - values.standardized
        weights, held_out_errors = blend(errors, values.known, seed, alike=values.are_alike)
        shares = np.split(weights, np.cumsum([len(one.methods) for one in families])[:-1])
        votes, models = np.zeros((graph.n, weights.shape[1])), []
        for family, share in zip(families, shares, strict=True):
            if share.any() and family in graphs:
                votes += family.fit(share)
            elif share.any():
                models += family.fit(share)

        reached = np.ones(graph.n, bool)
        for pattern in values.patterns:
            reached &= reached_from(graph.components, values.rows[pattern.rows])
        blended = values.restored(values.standardized + held_out_errors)
        rivalry, held_out = best_rivalry(blended, values)
        fit = cls(
            values=values,
            placement=placement,
            graph_votes=votes,
            standardizer=standardizer,
            models=models,
            rivalry=rivalry,
            predictions=np.empty(0),
            reached=reached,
            held_out=np.where(values.known, held_out, np.nan),
            candidates=_listed(families, errors, weights, values),
        )
        fit.predictions = fit._finished(votes, table)
        rows, columns = np.nonzero(values.known)
        fit.predictions[values.rows[rows], columns] = values.values[rows, columns]
        return fit

    def _finished(self, votes: np.ndarray, table: Table | None) -> np.ndarray:
        def by_models(rows: Table) -> np.ndarray:
            total = np.zeros((rows.shape[0], votes.shape[1]))
            for model in self.models:
                model.add_to(total, rows)
            return total

        if self.models and self.standardizer and table is not None:
            votes = votes + self.standardizer.apply(by_models, table)
        return as_rivals(self.values.restored(votes), self.rivalry, self.values)

    def extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The predictions of checked new rows, and whether the graph joins them to known values."""
        placed = self.placement.place(table)
        shares, is_copy = placed.shares, placed.is_copy
        predictions = self._finished(shares @ self.graph_votes, table)
        predictions[is_copy] = shares[is_copy] @ self.predictions
        return predictions, shares @ self.reached.astype(float) > 0

    @property
    def transduction(self) -> np.ndarray:
        return self.values.shaped(self.predictions)

    @property
    def held_out_on_all_rows(self) -> np.ndarray:
        values = np.full(self.predictions.shape, np.nan)
        values[self.values.rows] = self.held_out
        return self.values.shaped(values)

    @cached_property
    def relative_errors(self) -> np.ndarray:
        """Each column's held-out root mean squared error, over its standard deviation."""
        values = self.values
        errors = (self.held_out - values.values) / np.where(values.spread > 0, values.spread, 1)
        return np.sqrt(np.nanmean(errors**2, axis=0))

    @property
    def estimated_error(self) -> float | np.ndarray:
        errors = self.relative_errors * self.values.spread
        return float(errors[0]) if self.values.is_flat else errors


def _listed(
    families: list[Family], errors: np.ndarray, weights: np.ndarray, values: KnownValues
) -> pd.DataFrame:
    table = {
        "features": [one.features for one in families for _ in one.methods],
        "method": [method for one in families for method in one.methods],
        "r2": 1 - ((errors**2).sum(axis=1) / values.known.sum(axis=0)).mean(axis=1),
        "weight": weights.mean(axis=1),
    }
    return pd.DataFrame(table).sort_values(["weight", "r2"], ascending=False, ignore_index=True)
