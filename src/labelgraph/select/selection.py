"""What the engine leaves behind, for classes and numbers alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import ByFeatures, Placed, Placement
from labelgraph.labels.classes import Labels
from labelgraph.select.descriptions import Guesses
from labelgraph.select.views import Views
from labelgraph.select.votes import Ensemble
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import NewRows, side_by_side, split
from labelgraph.tables.missing import MOST_LOST_SHARE
from labelgraph.trust import sampling
from labelgraph.trust.new_rows import Batch, FittedRows
from labelgraph.trust.sampling import Sampling

# Features of about size 1 that differ by less than this are equal, but for a model's rounding.
_ROUNDING = 1e-4


@stored("group_blend")
@dataclass(eq=False)
class GroupBlend:
    """The blend of one group of columns. Most tables are a single group."""

    views: Views
    ensemble: Ensemble
    # The weights of all the groups' candidates sum to 1.
    candidates: pd.DataFrame
    learned: LearnedMetric | None

    @property
    def share(self) -> float:
        return float(self.candidates["weight"].sum())

    @property
    def placement(self) -> Placement:
        """That of its likeliest graph."""
        return next(iter(self.views.graphs.values()))[0].placement


class Scored(NamedTuple):
    """Some new rows as one group has them, with their scores and their places on its graphs."""

    rows: NewRows
    scores: np.ndarray
    placed: dict[Placement, Placed]


@stored("selection")
@dataclass(eq=False)
class Selection(Lazy):
    blends: list[GroupBlend]
    # The position of the group that has the fit's own graph and placement, which weighs the most.
    lead: int = 0
    # The rows that have been added since the blend was chosen.
    n_added: int = 0

    @property
    def groups(self) -> list[Views]:
        return [one.views for one in self.blends]

    @property
    def views(self) -> Views:
        return self.blends[self.lead].views

    @cached_property
    def table(self) -> Table:
        """The features of all the groups."""
        return side_by_side([one.table for one in self.groups])

    @property
    def candidates(self) -> pd.DataFrame:
        if len(self.blends) == 1:
            return self.blends[0].candidates
        tables = [one.candidates.assign(group=one.views.title) for one in self.blends]
        return pd.concat(tables).sort_values(
            "weight", ascending=False, kind="stable", ignore_index=True
        )

    @property
    def learned(self) -> LearnedMetric | None:
        """A group that learned no metric spreads its share evenly over its features."""
        found = [one.learned for one in self.blends if one.learned and one.share]
        if not found or len(self.blends) == 1:
            return self.blends[0].learned if found else None
        own = [
            one.learned.importances if one.learned else np.ones(one.views.kind.n_columns)
            for one in self.blends
        ]
        parts = [one.share * part / part.sum() for one, part in zip(self.blends, own, strict=True)]
        return replace(found[0], importances=np.concatenate(parts))

    def split(self, rows: NewRows) -> list[NewRows]:
        return split(rows, [one.encoding for one in self.groups])

    def _judges(self, base: Placement) -> dict[int, Placement]:
        """The groups that new rows are checked in, with their placements. The lead comes first."""
        heavy = (at for at, one in enumerate(self.blends) if one.share > MOST_LOST_SHARE)
        return {self.lead: base} | {
            at: self.blends[at].placement for at in heavy if at != self.lead
        }

    def scored(self, rows: NewRows, base: Placement, own: np.ndarray | None = None) -> list[Scored]:
        """Each graph is searched once. Fitted rows, at the positions `own`, are taken as new."""
        found, judges = [], self._judges(base)
        for at, (blend, part) in enumerate(zip(self.blends, self.split(rows), strict=True)):
            placements: set[Any] = {vote.placement for vote in blend.ensemble.graph_votes}
            placements |= {judges[at]} if at in judges else set()
            placed = {
                one: one.place(part.table) if own is None else one.place(part.table, own)
                for one in placements
            }
            found.append(Scored(part, blend.ensemble.on_new_rows(part.table, placed), placed))
        return found

    def fitted_rows(self, base: Placement, outcomes: np.ndarray) -> dict[int, FittedRows]:
        judges = self._judges(base).items()
        return {at: FittedRows(one, self.groups[at].encoding, outcomes) for at, one in judges}

    def checked(
        self, scored: list[Scored], fitted: dict[int, FittedRows]
    ) -> tuple[np.ndarray, Batch]:
        """The scores of all the groups together, and the rows once they have passed the check."""
        batch, *others = (
            one.check(scored[at].rows, scored[at].placed[one.placement])
            for at, one in fitted.items()
        )
        if len(scored) == 1:
            return scored[0].scores, batch
        near, is_copy = batch.placed, batch.placed.is_copy.copy()
        for blend, one in zip(self.blends, scored, strict=True):
            if blend.share and len(copies := np.flatnonzero(is_copy)):
                gaps = abs(near.shares[copies] @ blend.views.table - one.rows.table[copies])
                is_copy[copies] = (gaps > _ROUNDING).sum(axis=1) == 0
        lacks = [one.lacks for one in (batch, *others)]
        return np.sum([one.scores for one in scored], axis=0), replace(
            batch,
            placed=near._replace(is_copy=is_copy),
            is_same=batch.is_same & is_copy,
            lacks=np.average(lacks, axis=0, weights=[self.blends[at].share for at in fitted]),
            others=others,
        )


def guesses_of(groups: list[Views]) -> Guesses | None:
    return next((one.guesses for one in groups if one.guesses), None)


def with_pseudo_labels(groups: list[Views], labels: Labels) -> Labels:
    """What the candidates learn from: the labels, and any rows that descriptions pick."""
    return labels if (guesses := guesses_of(groups)) is None else guesses.beside(labels)


def as_sampled(groups: list[Views], labels: Labels) -> Sampling:
    """The labels, with copies and runs joined into sets that are held out together."""
    drawn, first = Sampling(labels), groups[0]
    if len(labels.indices) < 2:
        return drawn
    if first.given is not None and not isinstance(first.placement, ByFeatures):
        return sampling.by_edges(labels, first.given.walk)
    for views in groups:
        if drawn.is_random:
            drawn = sampling.by_features(drawn.labels, views.plain_space, views.seed)
    return drawn
