"""The result of `GraphRegressor`: the blend's last step for numbers, tags and shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import UnreachedWarning, warn
from labelgraph._core.validation import Table
from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.result import Result
from labelgraph.labels.numbers import KnownValues
from labelgraph.linalg.walk import reached_from
from labelgraph.select import engine
from labelgraph.select import groups as column_groups
from labelgraph.select.problem import Problem
from labelgraph.select.selection import GroupBlend, Selection, as_sampled
from labelgraph.select.views import Views
from labelgraph.select.votes import Ensemble, GraphVote
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import NewRows
from labelgraph.trust.new_rows import Batch, FittedRows, Unlikeness

# Higher exponents favour a row's likeliest tag more. None leaves the tags independent.
_EXPONENTS = (None, 1.0, 1.5, 2.0)
# A row with no chance of any tag gets an equal chance of each.
_LEAST_CHANCE = 1e-6


def as_rivals(chances: np.ndarray, exponent: float | None, values: KnownValues) -> np.ndarray:
    """Powers of the chances, scaled so that each row has the usual number of tags."""
    if exponent is None:
        return chances
    powers = np.maximum(chances, _LEAST_CHANCE) ** exponent
    usual = 1 if values.are_shares else values.center.sum()
    return np.minimum(usual * powers / powers.sum(axis=1, keepdims=True), 1)


def best_rivalry(held_out: np.ndarray, values: KnownValues) -> tuple[float | None, np.ndarray]:
    """The exponent that suits these predictions, and each of them under the other rows' choice."""
    if not (values.are_alike and values.known.all()):
        return None, held_out
    tried = np.array([as_rivals(held_out, exponent, values) for exponent in _EXPONENTS])
    losses = ((tried - values.values) ** 2).sum(axis=2)
    totals = losses.sum(axis=1)
    without_each = (totals[:, None] - losses).argmin(axis=0)
    return _EXPONENTS[totals.argmin()], tried[without_each, np.arange(len(held_out))]


@stored("value_fit")
@dataclass(eq=False, kw_only=True)
class ValueFit(Result):
    """The blend gives standardised values. `predictions` and `held_out` are in the user's units."""

    values: KnownValues
    selection: Selection
    # A regressor of format 2 did not store its graph.
    graph: RowGraph | None
    rivalry: float | None
    predictions: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, groups: list[Views], values: KnownValues) -> "ValueFit":
        """Columns that are known on the same rows are blended together."""
        units = as_sampled(groups, values.as_labels()).labels.holdout.units
        scores = np.empty((values.n_rows, values.values.shape[1]))
        held_out, outcomes, seed = np.zeros(values.values.shape), [], groups[0].seed
        for pattern in values.patterns:
            targets = values.rows[pattern.rows], pattern.of(values.standardized)
            problem = Problem(*targets, None, units[pattern.rows], seed)
            outcome, parts = column_groups.run(groups, problem, values.are_alike)
            outcomes.append(parts)
            if len(outcome.validation) == 0:
                # No known value tested the graph, so its errors are those of links made at random.
                strangers = np.random.default_rng(seed).permutation(problem.rows)
                outcome.held_out = outcome.scores[strangers]
            scores[:, pattern.columns], held_out[np.ix_(*pattern)] = (
                outcome.scores,
                outcome.held_out,
            )
        columns = [pattern.columns for pattern in values.patterns]
        blends = [
            GroupBlend(views, _joined(own, columns), _listed(own, columns), None)
            for views, *own in zip(groups, *outcomes, strict=True)
        ]
        lead = int(np.argmax([one.share for one in blends]))
        base = outcomes[0][lead].base
        reached = [
            reached_from(base.graph.components, values.rows[one.rows]) for one in values.patterns
        ]
        rivalry, held_out = best_rivalry(values.restored(held_out), values)
        predictions = as_rivals(values.restored(scores), rivalry, values)
        rows, known = np.nonzero(values.known)
        predictions[values.rows[rows], known] = values.values[rows, known]
        return cls(
            values=values,
            selection=Selection(blends, lead),
            graph=base.graph,
            placement=base.placement,
            rivalry=rivalry,
            predictions=predictions,
            reached=np.all(reached, axis=0),
            held_out=np.where(values.known, held_out, np.nan),
            groups=values.groups,
        )

    @property
    def features(self) -> Table | None:
        return self.selection.table if self.selection.blends[1:] else super().features

    @property
    def known_rows(self) -> np.ndarray:
        return self.values.rows

    def finished(self) -> Self:
        self._warn_unreached(self.reached, "rows")
        return self

    def _warn_unreached(self, reached: np.ndarray, rows: str) -> None:
        """A row that has features gets the votes of the models, wherever it lies in the graph."""
        if not self.placement.takes_features and (count := np.count_nonzero(~reached)):
            warn(
                f"{count} of {len(reached)} {rows} have no path in the graph to a known value of "
                "some target, and get only its typical value. Measure some rows where 'reached' is "
                "false.",
                UnreachedWarning,
            )

    @cached_property
    def fitted_rows(self) -> dict[int, FittedRows]:
        return self.selection.fitted_rows(self.placement, self.predictions)

    def in_units(self, scores: np.ndarray, batch: Batch) -> np.ndarray:
        """New rows' predictions, from the blend's scores."""
        predictions = as_rivals(self.values.restored(scores), self.rivalry, self.values)
        predictions[batch.is_same] = batch.placed.shares[batch.is_same] @ self.predictions
        return predictions

    def extend(self, rows: NewRows) -> tuple[np.ndarray, np.ndarray, Batch]:
        """The predictions of new rows, and whether the graph joins them to known values."""
        scored = self.selection.scored(rows, self.placement)
        scores, batch = self.selection.checked(scored, self.fitted_rows)
        reached = batch.placed.shares @ self.reached.astype(float) > 0
        self._warn_unreached(reached, "new rows")
        return self.in_units(scores, batch), reached, batch

    @property
    def added(self) -> Unlikeness | None:
        """What the check of new rows found, for all the rows, if any were added after the fit."""
        added = self.selection.views.added
        return added and added.of_all(self.values.n_rows, self.graph, self.values.rows)

    def _margins(self, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """How far such predictions of the known values may be off, as in conformal prediction."""
        ranks = np.ceil((self.values.known.sum(axis=0) + 1) * coverage).astype(int)
        errors = np.nan_to_num(np.abs(predictions - self.values.values), nan=np.inf)
        errors = np.vstack([np.sort(errors, axis=0), np.full(len(ranks), np.inf)])
        return errors[ranks - 1, np.arange(len(ranks))]

    def margins(self, coverage: float, unlikeness: Unlikeness | None) -> np.ndarray:
        """A row that says nothing, or is unlike the fitted ones, may be as far off as the mean."""
        usual = self._margins(self.held_out, coverage)
        if unlikeness is None:
            return usual
        blind = np.maximum(self._margins(self.values.center, coverage), usual)
        share = np.where(unlikeness.distance > 0, 1, unlikeness.lacks)[:, None]
        # Both are infinite if too few values are known, and 0 × inf is not a number.
        extra = np.nan_to_num(blind**2, posinf=0) - np.nan_to_num(usual**2, posinf=0)
        return np.sqrt(usual**2 + share * extra)

    def results(
        self,
        predictions: np.ndarray,
        reached: np.ndarray,
        margins: np.ndarray,
        unlikeness: Unlikeness | None,
    ) -> pd.DataFrame:
        values = self.values
        bounds = (np.clip(predictions + sign * margins, *values.bounds) for sign in (-1, 1))
        parts = dict(zip(("prediction", "low", "high"), (predictions, *bounds), strict=True))
        names = values.names or range(predictions.shape[1])
        endings = [f"_{name}" if len(names) > 1 else "" for name in names]
        columns = {
            f"{kind}{ending}": part[:, at]
            for at, ending in enumerate(endings)
            for kind, part in parts.items()
        }
        flags = {} if unlikeness is None else {"far_from_labels": unlikeness.distance > 0}
        return pd.DataFrame(columns | {"reached": reached} | flags)

    @property
    def transduction(self) -> np.ndarray:
        return self.values.shaped(self.predictions)

    def on_all_rows(self, known: np.ndarray) -> np.ndarray:
        """Values of the known rows among NaN for the others."""
        values = np.full(self.predictions.shape, np.nan)
        values[self.values.rows] = known
        return values

    @property
    def held_out_on_all_rows(self) -> np.ndarray:
        return self.values.shaped(self.on_all_rows(self.held_out))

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


def _joined(outcomes: list[engine.Outcome], columns: list[np.ndarray]) -> Ensemble:
    """One ensemble for all the columns."""
    width, votes, models = sum(map(len, columns)), {}, []
    for outcome, own in zip(outcomes, columns, strict=True):
        for one in outcome.ensemble.graph_votes:
            if one.placement not in votes:
                votes[one.placement] = GraphVote(one.placement, np.zeros((len(one.votes), width)))
            votes[one.placement].votes[:, own] = one.votes
        models += [replace(one, columns=own) for one in outcome.ensemble.model_votes]
    return Ensemble(width, list(votes.values()), models)


def _listed(outcomes: list[engine.Outcome], columns: list[np.ndarray]) -> pd.DataFrame:
    """Each candidate's R² and weight, as means over the columns."""
    tables = [
        one.candidates.assign(count=len(own)) for one, own in zip(outcomes, columns, strict=True)
    ]
    table = pd.concat(tables).eval("loss = loss * count").eval("weight = weight * count")
    sums = table.groupby(["features", "n_neighbors", "method"], sort=False).sum()
    means = {
        "r2": 1 - sums["loss"] / sums["count"],
        "weight": sums["weight"] / sum(map(len, columns)),
    }
    return (
        pd.DataFrame(means)
        .reset_index()
        .sort_values(["weight", "r2"], ascending=False, ignore_index=True)
    )
