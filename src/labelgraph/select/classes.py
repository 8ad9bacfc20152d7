"""The result of `GraphClassifier`: its distributions, and how far each of them can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelgraph._core.labels import Labels
from labelgraph._core.targets import Targets
from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import ByFeatures, Placed
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.inference.fit import Fit
from labelgraph.inference.gate import Gate
from labelgraph.inference.method import Task
from labelgraph.linalg.walk import reached_from
from labelgraph.select import road
from labelgraph.select.axes import by_blocks
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.kernel_ridge import influences
from labelgraph.select.models import lowered
from labelgraph.select.problem import Problem
from labelgraph.select.selection import Selection, as_sampled, with_stand_ins
from labelgraph.select.view import graphs_under
from labelgraph.select.views import Views
from labelgraph.storage.records import stored
from labelgraph.trust.arrivals import Arrivals
from labelgraph.trust.novelty import Lengths, Novelty, as_share, closeness, largest
from labelgraph.trust.reliability import Reliability

# A class that is this far behind has no chance, and float32 still holds its odds.
_LEAST_LOG_ODDS = -80
# More labels than this would narrow the interval by less than a point.
_MOST_JUDGES = 5000
# Shares are matched on about so many rows, which gives each to within half a point.
_PRIOR_ROWS, _PRIOR_STEPS = 20_000, 100
# A given share may outweigh the evidence by this factor, but no more.
_MOST_FACTOR = 1e4
# With fewer unlabelled rows than this, the held-out labels show better what new rows will be like.
_TYPICAL_ROWS = 100
# The share of its confidence that the farthest row keeps. It is above 0, so the prediction stays.
_LEAST_TRUST = 0.25
_SHOWN = ["features", "n_neighbors", "method", "accuracy", "brier", "weight"]


def as_shares(scores: np.ndarray, factors: np.ndarray | None) -> np.ndarray:
    def of_block(part: slice) -> np.ndarray:
        odds = lowered(scores[part].astype("f4"), _LEAST_LOG_ODDS)
        odds = np.exp(odds, out=odds).astype(float)
        odds = odds if factors is None else odds * factors
        odds /= odds @ np.ones((odds.shape[1], 1))
        return odds

    return by_blocks(of_block, len(scores), float)


def _factors_for(prior: np.ndarray, scores: np.ndarray, labels: Labels) -> np.ndarray:
    """What to multiply each class by, so that the unlabelled rows have these shares on average."""
    rows = np.flatnonzero(labels.unlabeled) if labels.unlabeled.any() else labels.indices
    sample = softmax(scores[rows[:: 1 + len(rows) // _PRIOR_ROWS]], axis=1) + 1e-12
    factors = np.ones(len(prior))
    for _ in range(_PRIOR_STEPS):
        factors = prior / (1 / (sample @ factors) @ sample)
        factors = np.maximum(factors / factors.max(), 1 / _MOST_FACTOR)
    return factors


def confidences(labels: Labels, held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those of the unlabelled rows or, if there is none, of the held-out labels."""
    return largest(scores)[labels.unlabeled] if labels.unlabeled.any() else held_out.max(axis=1)


def estimated(
    reliability: Reliability, labels: Labels, confidence: np.ndarray, scores: np.ndarray
) -> tuple[float, tuple[float, float]]:
    estimate, (low, high) = reliability.estimate(confidence)
    # No label vouches for the rows of a class that has only a description.
    return estimate, (low * float(1 - scores[:, labels.counts == 0].sum() / len(scores)), high)


def novelty_of(
    graph: RowGraph, labels: Labels, scores: np.ndarray, walks: Lengths | None = None
) -> Novelty:
    if walks is None or walks.walk is not graph.walk:
        walks = Lengths.of(graph.walk, labels)
    nearest = graph.nearest if isinstance(graph, NeighborGraph) else None
    return Novelty.of(walks, labels, scores, nearest)


@stored("judging")
@dataclass(eq=False)
class Judging:
    """The labels that judged the blend, by position, and the group of every label."""

    judges: np.ndarray
    units: np.ndarray
    is_random: bool

    def reliability(self, labels: Labels, held_out: np.ndarray, scores: np.ndarray) -> Reliability:
        rows = labels.unlabeled if labels.unlabeled.any() else ~labels.unlabeled
        shares, usual = rows @ scores, confidences(labels, held_out, scores).mean()
        judges = Labels(labels.classes, labels.given, self.units).take(self.judges)
        return Reliability.of(judges, held_out[self.judges], shares, usual, self.is_random)


class Rows(NamedTuple):
    """What is known of some rows. `is_given` marks those that have a label, or equal such a row."""

    distributions: np.ndarray
    reached: np.ndarray
    novelty: np.ndarray
    is_given: np.ndarray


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
    # As the user gave them.
    groups: np.ndarray | None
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

    @classmethod
    def of(
        cls, views: Views, given: Labels, shown: Callable[[RowGraph], Any], can_estimate: bool
    ) -> "ClassFit":
        """`shown` makes `graph_`. Without `can_estimate`, the graph has seen the labels."""
        drawn = as_sampled(views, given)
        labels, taught = drawn.labels, with_stand_ins(views, drawn.labels)
        problem = Problem(
            taught.indices, taught.one_hot, taught.given, taught.holdout.units, views.seed
        )
        # This solve comes first, so that its memory is free before the candidates need theirs.
        walks = Lengths.of(views.fixed[0].bases[0].graph.walk, taught)
        found = road.run(views, problem)
        graph, placement = found.base.graph, found.base.placement
        factors = None if given.prior is None else _factors_for(given.prior, found.scores, labels)
        scores, held_out = (as_shares(one, factors) for one in (found.scores, found.held_out))
        # Stand-ins are guesses, so they have no part in the estimate.
        is_label = ~labels.unlabeled[taught.indices]
        held_out, judges = held_out[is_label], found.judges[is_label[found.judges]]
        judges = np.cumsum(is_label)[judges[problem.take(judges).sample(_MOST_JUDGES)]] - 1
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
        candidates = found.candidates.rename(columns={"loss": "brier"})[_SHOWN]
        order = {"by": ["weight", "brier"], "ascending": [False, True], "ignore_index": True}
        fit = cls(
            labels=Labels(labels.classes, labels.codes),
            public_graph=shown(graph),
            graph=graph,
            placement=placement,
            scores=scores,
            reached=reached_from(graph.components, taught.indices),
            n_iter=1,
            residual=0.0,
            nonsmoothness=gate.nonsmoothness,
            nonsmoothness_edges=gate.n_edges,
            selection=Selection(
                views, found.ensemble, candidates.sort_values(**order), found.learned
            ),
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
        return self

    @property
    def known_arrivals(self) -> Arrivals:
        return self.arrivals or Arrivals.at_once(len(self.labels.indices))

    def _tempered(
        self, blended: np.ndarray, closeness: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        trust = (_LEAST_TRUST + (1 - _LEAST_TRUST) * closeness)[:, None]
        distributions = trust * blended
        distributions += (1 - trust) / blended.shape[1]
        if self.fallback is not None:
            distributions[~reached] = self.fallback
        return distributions

    @cached_property
    def distributions(self) -> np.ndarray:
        distributions = self._tempered(self.scores, self.closeness, self.reached)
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
        taught = with_stand_ins(self.selection.views, self.grouped_labels)
        return novelty_of(self.graph, taught, self.scores)

    @property
    def described(self) -> list:
        descriptions = self.selection.views.descriptions
        return [] if descriptions is None else descriptions.classes

    @property
    def far_from_labels(self) -> np.ndarray:
        return self.novelty.scores > 0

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
        heaviest = max(
            self.selection.ensemble.graph_votes, key=lambda one: one.votes.var(), default=self
        ).placement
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

    def _placed(self, table: Table) -> tuple[Placed, np.ndarray, np.ndarray, np.ndarray]:
        """The rows' places, their blended scores, their distributions, and which are reached."""
        scores, near = self.selection.on_new_rows(table, self.placement)
        reached = near.shares @ self.reached.astype(float) > 0
        blended = as_shares(scores, self.class_factors)
        distributions = self._tempered(blended, near.shares @ self.closeness, reached)
        distributions[near.is_copy] = near.shares[near.is_copy] @ self.distributions
        return near, blended, distributions, reached

    def extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return self._placed(table)[2:]

    def _new_rows(self, table: Table) -> Rows:
        self.check_width(table)
        near, blended, distributions, reached = self._placed(table)
        self.warn_unreached(reached, "new rows")
        around = near.shares @ self.novelty.surroundings
        novelty = self.novelty.scored(around, blended, reached, near.nearest)
        novelty[near.is_copy] = near.shares[near.is_copy] @ self.novelty.scores
        is_given = near.is_copy & (near.shares @ self.labels.unlabeled.astype(float) == 0)
        return Rows(distributions, reached, novelty, is_given)

    def _may_accept(self, distributions: np.ndarray, is_far: np.ndarray) -> np.ndarray:
        return ~is_far & (self.labels.counts > 0)[distributions.argmax(axis=1)]

    def _bar(self, accept: float, for_new_rows: bool) -> float:
        """The least confidence to accept. The fit sets it, so no new row depends on another."""
        is_open = self.labels.unlabeled & self._may_accept(self.distributions, self.far_from_labels)
        confidence = self.distributions.max(axis=1)[is_open]
        if for_new_rows and len(confidence) < _TYPICAL_ROWS:
            confidence = np.append(confidence, self.held_out.max(axis=1))
        return self.reliability.bar(confidence, accept) if self.is_judged else np.inf

    def results(self, table: Table | None, accept: float) -> pd.DataFrame:
        if table is None:
            is_given = ~self.labels.unlabeled
            rows = Rows(self.distributions, self.reached, self.novelty.scores, is_given)
        else:
            rows = self._new_rows(table)
        results, is_far = self.columns(rows.distributions, rows.reached), rows.novelty > 0
        bar = self._bar(accept, for_new_rows=table is not None)
        is_sure = results["confidence"].to_numpy() >= bar
        accepted = rows.is_given | is_sure & self._may_accept(rows.distributions, is_far)
        novelty = as_share(rows.novelty)
        return results.assign(novelty=novelty, far_from_labels=is_far, accepted=accepted)
