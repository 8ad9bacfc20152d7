"""The result of `GraphClassifier`: its distributions, and how far each of them can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.samples import fixed_sample
from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.inference.fit import Fit
from labelgraph.inference.importance import Gate
from labelgraph.inference.method import Task
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.linalg.walk import reached_from
from labelgraph.select import groups as column_groups
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.kernel_ridge import influences
from labelgraph.select.probabilities import as_shares, factors_for, less_sure, matching_temperature
from labelgraph.select.problem import Problem
from labelgraph.select.selection import GroupBlend, Selection, as_sampled, with_pseudo_labels
from labelgraph.select.view import graphs_under
from labelgraph.select.views import Views
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import NewRows
from labelgraph.trust.acceptance import Bar, within_target
from labelgraph.trust.arrivals import Arrivals
from labelgraph.trust.new_rows import SAMPLE_ROWS, Batch, FittedRows, Unlikeness
from labelgraph.trust.novelty import RAMP, Lengths, Novelty, as_share, closeness, largest
from labelgraph.trust.reliability import Judging, Reliability, confidences, estimated

# More labels than this would narrow the interval by less than a point.
_MOST_VALIDATED = 5000
# With fewer unlabelled rows than this, the held-out labels show better what new rows will be like.
_TYPICAL_ROWS = 100
_SHOWN = ["features", "n_neighbors", "method", "accuracy", "brier", "weight"]


def novelty_of(
    graph: RowGraph, labels: Labels, scores: np.ndarray, walks: Lengths | None = None
) -> Novelty:
    if walks is None or walks.walk is not graph.walk:
        walks = Lengths.of(graph.walk, labels)
    nearest = graph.nearest if isinstance(graph, NeighborGraph) else None
    return Novelty.of(walks, labels, scores, nearest)


def _listed(candidates: pd.DataFrame) -> pd.DataFrame:
    shown = candidates.rename(columns={"loss": "brier"})[_SHOWN]
    return shown.sort_values(["weight", "brier"], ascending=[False, True], ignore_index=True)


@stored("class_fit")
@dataclass(eq=False, kw_only=True)
class ClassFit(Fit):
    selection: Selection
    # What each class is multiplied by, so that the rows come to the shares that the user gave.
    class_factors: np.ndarray | None
    # From 1 for an ordinary row to 0 for the most novel, whose confidence is cut the most.
    closeness: np.ndarray
    # The distribution of rows that no label reaches, or None if their features speak for them.
    fallback: np.ndarray | None
    # The classes' shares, as the user gave them.
    prior: np.ndarray | None
    held_out: np.ndarray
    estimated_accuracy: float
    accuracy_interval: tuple[float, float]
    # A model of format 1 has none.
    judging: Judging | None
    # After the fit and each update: the labels, the estimate, and the predictions that changed.
    progress: list[tuple[int, float, float]]
    # None until an update or an addition.
    arrivals: Arrivals | None = None
    # False in a model of format 3 or earlier, which gives new rows the chances that it gave them.
    calibrates_new_rows: bool = True

    @classmethod
    def of(
        cls,
        groups: list[Views],
        given: Labels,
        shown: Callable[[RowGraph], Any],
        can_estimate: bool,
    ) -> "ClassFit":
        """`shown` makes `graph_`. Without `can_estimate`, the graph has seen the labels."""
        drawn = as_sampled(groups, given)
        labels, taught = drawn.labels, with_pseudo_labels(groups, drawn.labels)
        problem = Problem(
            taught.indices, taught.one_hot, taught.given, taught.holdout.units, groups[0].seed
        )
        # This solve comes first, so that its memory is free before the candidates need theirs.
        walks = Lengths.of(groups[0].fixed[0].bases[0].graph.walk, taught)
        found, parts = column_groups.run(groups, problem)
        graph, placement = found.base.graph, found.base.placement
        factors = None if given.prior is None else factors_for(given.prior, found.scores, labels)
        scores, held_out = (as_shares(one, factors) for one in (found.scores, found.held_out))
        # Pseudo-labels are guesses, so they have no part in the estimate.
        is_label = ~labels.unlabeled[taught.indices]
        held_out, judges = held_out[is_label], found.validation[is_label[found.validation]]
        judges = np.cumsum(is_label)[judges[problem.take(judges).sample(_MOST_VALIDATED)]] - 1
        judging = Judging(judges, labels.holdout.units, drawn.is_random)
        confidence = confidences(labels, held_out, scores)
        estimate, interval, progress = float(confidence.mean()), (0.0, 1.0), []
        known = {}
        if can_estimate and labels.holdout.can_judge and len(judges):
            known["reliability"] = reliability = judging.reliability(labels, held_out, scores)
            estimate, interval = estimated(reliability, labels, confidence, scores)
            progress = [(len(held_out), estimate, 0.0)]
        novelty = novelty_of(graph, taught, scores, walks)
        gate = Gate.of(Task(graph, Targets.of(labels)))
        shares = taught.frequencies if given.prior is None else given.prior / given.prior.sum()
        blends = [
            GroupBlend(views, one.ensemble, _listed(one.candidates), one.learned)
            for views, one in zip(groups, parts, strict=True)
        ]
        fit = cls(
            labels=Labels(labels.classes, labels.codes),
            public_graph=shown(graph),
            graph=graph,
            placement=placement,
            scores=scores,
            reached=reached_from(graph.components, taught.indices),
            nonsmoothness=gate.nonsmoothness,
            nonsmoothness_edges=gate.n_edges,
            selection=Selection(blends, [one.base for one in parts].index(found.base)),
            class_factors=factors,
            closeness=closeness(novelty.scores),
            fallback=None if placement.takes_features else shares,
            groups=given.groups,
            prior=given.prior,
            held_out=held_out,
            estimated_accuracy=estimate,
            accuracy_interval=interval,
            judging=judging,
            progress=progress,
        )
        return fit.knowing(novelty=novelty, **known)

    def after(self, old: "ClassFit") -> "ClassFit":
        """Take over the record of the earlier rounds."""
        before = np.append(old.labels.places_in(self.labels), -1)[old.scores.argmax(axis=1)]
        changed = float(np.mean(before != self.scores.argmax(axis=1)))
        self.progress = [*old.progress, *((*step[:2], changed) for step in self.progress)]
        self.arrivals = old.known_arrivals.then(old.labels, largest(old.scores), self.labels)
        return self.estimated_again()

    def estimated_again(self) -> "ClassFit":
        """Allow for added rows, which may lack values, or lie where no label was drawn."""
        if self._added is None or not self.is_judged:
            return self
        blended = self._tempered(self.scores, np.ones(1), self._added.lacks, self.reached)
        confidence = confidences(self.labels, self.held_out, blended)
        estimate, (low, high) = estimated(self.reliability, self.labels, confidence, self.scores)
        drift = self.known_arrivals.drift(self.graph.walk, self.labels.indices)
        self.estimated_accuracy, self.accuracy_interval = estimate, (max(low - drift, 0), high)
        return self

    @property
    def features(self) -> Table | None:
        return self.selection.table if self.selection.blends[1:] else super().features

    @property
    def class_sizes(self) -> np.ndarray:
        """Each class's share of the rows, as far as it is known."""
        labels = self.labels
        if self.prior is not None:
            return self.prior / self.prior.sum()
        # Labels that are equal on purpose, suggested or in runs say little of the classes' sizes.
        were_chosen = (
            len(self.progress) != 1 or labels.holdout.is_even or not self.labels_are_random
        )
        if were_chosen and labels.unlabeled.any():
            return self.scores.mean(axis=0)
        return labels.frequencies

    @property
    def known_arrivals(self) -> Arrivals:
        return self.arrivals or Arrivals.at_once(len(self.labels.indices))

    def _tempered(
        self, blended: np.ndarray, closeness: np.ndarray, lacks: Any, reached: np.ndarray
    ) -> np.ndarray:
        distributions = less_sure(blended, closeness, lacks)
        if self.fallback is not None:
            distributions[~reached] = self.fallback
        return distributions

    @cached_property
    def distributions(self) -> np.ndarray:
        lacks = 0 if self._added is None else self._added.lacks
        distributions = self._tempered(self.scores, self.closeness, lacks, self.reached)
        distributions[self.labels.indices] = self.labels.one_hot
        return distributions

    @property
    def for_unreached_rows(self) -> str:
        return (
            "a prediction from their features alone"
            if self.fallback is None
            else "the class frequencies"
        )

    @cached_property
    def novelty(self) -> Novelty:
        taught = with_pseudo_labels(self.selection.groups, self.grouped_labels)
        return novelty_of(self.graph, taught, self.scores)

    @property
    def described(self) -> list:
        said = (one.descriptions for one in self.selection.groups)
        return next((one.classes for one in said if one), [])

    @cached_property
    def _added(self) -> Unlikeness | None:
        added = self.selection.views.added
        return added and added.of_all(len(self.reached), self.graph, self.labels.indices)

    @property
    def novelty_scores(self) -> np.ndarray:
        """They are positive for the rows that are far from the labels, or unlike the first rows."""
        scores = self.novelty.scores
        return scores if self._added is None else np.maximum(scores, self._added.distance)

    @property
    def far_from_labels(self) -> np.ndarray:
        return self.novelty_scores > 0

    @cached_property
    def grouped_labels(self) -> Labels:
        """The labels with the groups in which they were held out."""
        groups = np.full(len(self.reached), -1)
        groups[self.labels.indices] = self._judging.units
        return replace(self.labels, groups=groups, prior=self.prior)

    @property
    def _judging(self) -> Judging:
        positions = np.arange(len(self.labels.indices))
        return self.judging or Judging(positions, positions, is_random=True)

    @property
    def is_judged(self) -> bool:
        """Whether labels could be held out, so that the estimate and the confidences mean much."""
        return self.accuracy_interval != (0, 1)

    @property
    def labels_are_random(self) -> bool:
        return self._judging.is_random

    @cached_property
    def reliability(self) -> Reliability:
        return self._judging.reliability(self.labels, self.held_out, self.scores)

    @property
    def learned(self) -> LearnedMetric | None:
        return self.selection.learned

    @property
    def history(self) -> pd.DataFrame | None:
        return None if self.learned is None else self.learned.history

    @cached_property
    def _explaining(self) -> Basis:
        """The graph whose votes vary the most, which may be that of the learned metric."""
        votes = self.selection.blends[self.selection.lead].ensemble.graph_votes
        heaviest = max(votes, key=lambda one: one.votes.var(), default=self).placement
        if heaviest is self.placement or not isinstance(heaviest, ByFeatures):
            return Basis(self.graph, self.placement)
        views, counts = self.selection.views, (heaviest.n_neighbors,)
        known = [one for own in views.graphs.values() for one in own if one.placement is heaviest]
        graphs = known or graphs_under(heaviest.metric, heaviest.table, counts, views.seed)
        return Basis(graphs[0], heaviest)

    def influences(self, row: int) -> np.ndarray:
        if len((labels := self.labels).indices) == 0:
            return np.empty(0)
        return influences(
            self._explaining, Problem(labels.indices, labels.one_hot, labels.given, None, 0), row
        )

    @cached_property
    def fitted_rows(self) -> dict[int, FittedRows]:
        return self.selection.fitted_rows(self.placement, self.scores)

    @cached_property
    def _temperature(self) -> float:
        """New rows take the mean of their neighbours' votes, which makes them underconfident.

        So some unlabelled rows are scored as if they were new, and matched to their own results.
        """
        rows = np.flatnonzero(self.labels.unlabeled)
        if not self.calibrates_new_rows or self.features is None or len(rows) < _TYPICAL_ROWS:
            return 1.0
        rows = rows[fixed_sample(len(rows), SAMPLE_ROWS)]
        scored = self.selection.scored(NewRows(self.features[rows]), self.placement, rows)
        scores = np.sum([one.scores for one in scored], axis=0)
        return matching_temperature(scores, self.class_factors, self.scores[rows])

    def blended(self, scores: np.ndarray, batch: Batch) -> np.ndarray:
        """New rows' distributions from the blend's scores, before any loses confidence."""
        near = batch.placed
        # A row that lies on a fitted one takes that row's votes, which are not diluted.
        temperatures = np.where(near.is_copy | (near.nearest == 0), 1, self._temperature)
        blended = as_shares(scores / temperatures[:, None], self.class_factors)
        blended[batch.is_same] = near.shares[batch.is_same] @ self.distributions
        return blended

    def _predicted(self, rows: NewRows) -> tuple[Batch, np.ndarray, np.ndarray, np.ndarray]:
        """The checked rows, their blended scores, their distributions, and which are reached."""
        scored = self.selection.scored(rows, self.placement)
        scores, batch = self.selection.checked(scored, self.fitted_rows)
        near = batch.placed
        blended, reached = self.blended(scores, batch), near.shares @ self.reached.astype(float) > 0
        lacks = batch.lacks if self.calibrates_new_rows else 0
        distributions = self._tempered(blended, near.shares @ self.closeness, lacks, reached)
        distributions[batch.is_same] = blended[batch.is_same]
        return batch, blended, distributions, reached

    def extend(self, rows: NewRows) -> tuple[np.ndarray, np.ndarray]:
        return self._predicted(rows)[2:]

    def _may_accept(self, distributions: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        return (novelty <= 0) & (self.labels.counts > 0)[distributions.argmax(axis=1)]

    def _is_sure(self, distributions: np.ndarray, accept: float, are_new: bool) -> np.ndarray:
        """Whether rows pass the bar that the fit sets for this accuracy."""
        if not self.is_judged:
            return np.zeros(len(distributions), bool)
        typical, is_typical = self.distributions, self.labels.unlabeled
        is_open = is_typical & self._may_accept(typical, self.novelty_scores)
        if self._added is not None:
            is_open &= ~self._added.is_doubtful
        if are_new and np.count_nonzero(is_open) < _TYPICAL_ROWS:
            typical = np.vstack([typical[is_open], self.held_out])
            is_typical = is_open = np.ones(len(typical), bool)
        bar = Bar.of(self.reliability, typical, is_open, is_typical @ typical, accept)
        return bar.passes(distributions)

    def results(self, rows: NewRows | None, accept: float) -> pd.DataFrame:
        if rows is None:
            distributions, reached, novelty = self.distributions, self.reached, self.novelty_scores
            is_given, unlikeness, shown = ~self.labels.unlabeled, self._added, novelty
        else:
            self.check_width(rows.table)
            batch, blended, distributions, reached = self._predicted(rows)
            self.warn_unreached(reached, "new rows")
            near, unlikeness = batch.placed, batch.unlikeness()
            around = near.shares @ self.novelty.surroundings
            novelty = self.novelty.scored(around, blended, reached, near.nearest)
            novelty[near.is_copy] = near.shares[near.is_copy] @ self.novelty_scores
            # The fit has flagged its own far rows. A new row beside them is not accepted either,
            # but it is flagged only if it is among the farthest.
            shown = np.maximum(novelty - RAMP * ~near.is_copy, unlikeness.distance)
            is_given = batch.is_same & (near.shares @ self.labels.unlabeled.astype(float) == 0)
        accepted = self._is_sure(distributions, accept, are_new=rows is not None)
        accepted &= self._may_accept(distributions, novelty)
        if unlikeness is not None:
            accepted &= ~unlikeness.is_doubtful
        if rows is not None and accepted.any():
            chances = self.reliability.chances(largest(distributions)[accepted])
            accepted[accepted] = within_target(chances, accept)
        return self.columns(distributions, reached).assign(
            novelty=as_share(shown), far_from_labels=shown > 0, accepted=accepted | is_given
        )
