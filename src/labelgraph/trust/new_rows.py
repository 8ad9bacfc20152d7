"""Whether new rows are like the fitted ones, and whether they say as much.

A row is unlike them if it lies farther from its nearest fitted rows than their other neighbours do,
and so do the new rows around it. A row says less if it lacks columns that explain the predictions.

The constants were set on the tuning sets of `benchmarks.panel`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri
from sklearn.preprocessing import normalize

from labelgraph._core.exceptions import InputError, InputWarning, warn
from labelgraph._core.frames import some_of
from labelgraph._core.samples import fixed_sample, moments
from labelgraph._core.validation import Table
from labelgraph.graph.placement import Placed
from labelgraph.graph.search.auto import query_neighbors
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import NewRows
from labelgraph.tables.missing import MOST_LOST_SHARE
from labelgraph.trust.arrivals import ranks_among
from labelgraph.trust.gaps import Evidence

# So many rows stand for the fitted ones, or for a batch. A class of 1% then has 20 of them.
SAMPLE_ROWS = 2000
# A row's normal score is averaged with those of so many other new rows.
_NEIGHBORS = 10
# Above this mean score a row is unlike the fitted ones. That held for 1% of ordinary rows.
_CUT = 0.75
# A row at twice the distance that 99% of the fitted rows keep needs no company to be unlike them.
_OUTLYING = 2
# A batch is refused if most of its rows are farther out than this share of the fitted rows.
_REFUSED_RANK = 0.95
# Fewer rows than this say too little about their batch to refuse it.
_LEAST_BATCH = 20
# Where more of the fitted rows than this have a copy, equal rows are a coincidence.
_RARE_COPIES = 0.02
# Among so many columns, the typical cosine is this part of what chance gives, or less, after a PCA.
_COMPARED_AXES, _ORTHOGONAL = 8, 0.02
# A column has drifted if the batch's middle lies in this outer share of its values, or beyond.
_EDGE = 0.002
# A feature is idle if its squared correlations with the predictions sum to less than this.
_IDLE = 0.1
# Past so many times its range, it would swamp the other columns, and so it counts again.
_MOST_DRIFT = 2
# A refusal names the features whose mean has moved by so many standard deviations.
_MOVED = 2


@stored("unlikeness")
@dataclass(eq=False)
class Unlikeness:
    """Some rows' `distance` from the fitted ones, which is positive for those that are unlike them,
    and the share of the evidence that each `lacks`.
    """

    distance: np.ndarray
    lacks: np.ndarray

    def followed_by(self, later: "Unlikeness") -> "Unlikeness":
        return Unlikeness(np.r_[self.distance, later.distance], np.r_[self.lacks, later.lacks])

    def of_all(self, n_rows: int, graph: Any, labelled: np.ndarray) -> "Unlikeness":
        """For a graph whose last rows these are. A label clears the unlike rows joined to it."""
        before = n_rows - len(self.lacks), 0
        distance, lacks = np.pad(self.distance, before, constant_values=-np.inf), self.lacks
        if graph is not None and len(unlike := np.flatnonzero(distance > 0)):
            parts = connected_components(graph.weights_between(unlike), directed=False)[1]
            distance[unlike[np.isin(parts, parts[np.isin(unlike, labelled)])]] = -np.inf
        return Unlikeness(distance, np.pad(lacks, before))

    @property
    def is_doubtful(self) -> np.ndarray:
        """The rows that no confidence can vouch for.

        About half of a new class is found unlike, so as many rows again are doubted.
        """
        is_doubtful = self.lacks > MOST_LOST_SHARE
        if count := min(2 * np.count_nonzero(self.distance > 0), np.isfinite(self.distance).sum()):
            is_doubtful |= self.distance >= np.partition(self.distance, -count)[-count]
        return is_doubtful


def _are_on_their_own_axes(table: Table) -> bool:
    """Whether the first columns are orthogonal beyond all chance, as only their own PCA makes them.

    Such axes may be flipped or swapped. The rows then fill the same cloud, so no distance shows it.
    """
    if not isinstance(table, np.ndarray) or table.shape[1] < 3:
        return False
    columns = normalize(table[:, :_COMPARED_AXES].astype(float), axis=0)
    cosines = np.abs(columns.T @ columns)[np.triu_indices(columns.shape[1], 1)]
    # The columns of a grid, or of one-hot categories, are orthogonal too, but repeat their values.
    are_distinct = all(2 * len(np.unique(one)) > len(one) for one in columns[:SAMPLE_ROWS].T)
    return are_distinct and bool(np.median(cosines) * np.sqrt(len(table)) < _ORTHOGONAL)


@dataclass(eq=False)
class FittedRows:
    """What new rows are compared with. `outcomes` has a line of predictions for each fitted row."""

    placement: Any
    encoding: Any
    outcomes: np.ndarray

    @cached_property
    def _rows(self) -> np.ndarray:
        return fixed_sample(len(self.outcomes), SAMPLE_ROWS)

    @cached_property
    def _sample(self) -> Table:
        return self.placement.table[self._rows]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self._sample, self.outcomes[self._rows], self.encoding, len(self.outcomes))

    @cached_property
    def _as_if_new(self) -> Placed:
        return self.placement.place(self._sample, own=self._rows)

    @property
    def stretches(self) -> np.ndarray:
        assert self._as_if_new.stretch is not None
        return self._as_if_new.stretch

    def _ranks(self, rows: NewRows, stretch: np.ndarray) -> np.ndarray:
        """The share of the fitted rows that are more ordinary than each row, by its worst sign."""
        signs = [(stretch, self.stretches)]
        # Unknown words are no features, so no distance shows them.
        for at, shares in rows.unknown_words.items() if self.encoding else ():
            if (usual := self.encoding.parts[at].unknown_words) is not None:
                signs.append((shares, usual))
        # Never quite 0 or 1, which have no normal score.
        ranks = [(len(b) * ranks_among(a, b) + 0.5) / (len(b) + 1) for a, b in signs]
        return np.max(ranks, axis=0) ** len(ranks)

    @cached_property
    def _range(self) -> np.ndarray:
        return np.quantile(self._sample.astype(float), [_EDGE, 1 - _EDGE], axis=0)

    def _without_drift(self, table: Table) -> np.ndarray | None:
        """The rows with fitted rows' values in any idle column that has moved on, as dates do."""
        if not (isinstance(table, np.ndarray) and isinstance(self._sample, np.ndarray)):
            return None
        low, high = self._range
        middle = np.median(table[fixed_sample(len(table), SAMPLE_ROWS)], axis=0)
        beyond = np.maximum(middle - high, low - middle)
        has_moved = (beyond > 0) & (beyond < _MOST_DRIFT * (high - low))
        if not has_moved.any() or self.evidence.explained[has_moved].max() > _IDLE:
            return None
        if self.encoding is not None:
            has_moved = np.isin(self.encoding.sources, self.encoding.sources[has_moved])
        if self.evidence.shares @ has_moved > MOST_LOST_SHARE:
            return None
        donors = np.random.default_rng(0).integers(len(self._rows), size=len(table))
        steady = table.astype(np.result_type(table, self._sample))
        steady[:, has_moved] = self._sample[:, has_moved][donors]
        return steady

    def check(self, rows: NewRows, placed: Placed) -> "Batch":
        """Stop, or warn, if most of the rows cannot be judged."""
        if placed.stretch is None:
            return Batch(self, rows, placed, None, np.zeros(len(placed.is_copy)), placed.is_copy)
        lacks = self.evidence.lacks(rows)
        if (steady := self._without_drift(rows.table)) is not None:
            rows, again = rows._replace(table=steady), self.placement.place(steady)
            placed = placed._replace(nearest=again.nearest, stretch=again.stretch)
        assert placed.stretch is not None
        ranks = self._ranks(rows, placed.stretch)
        is_whole = lacks <= MOST_LOST_SHARE
        is_same = placed.is_copy & is_whole & (self._as_if_new.is_copy.mean() <= _RARE_COPIES)
        if len(lacks) >= _LEAST_BATCH:
            if not placed.is_copy.any() and _are_on_their_own_axes(rows.table):
                ranks[:] = 1 - 1 / SAMPLE_ROWS
            # Gaps move a row away from the fitted ones too, but they have been counted.
            is_far = is_whole & ~placed.is_copy & (ranks > _REFUSED_RANK)
            if rows.must_be_alike and is_far.mean() > 0.5:
                raise self._refusal(rows, int(is_far.sum()))
            if is_whole.mean() < 0.5:
                _warn_of_gaps(f"{np.count_nonzero(~is_whole):,} of the {len(lacks):,} new rows")
        return Batch(self, rows, placed, ranks, lacks * ~is_same, is_same)

    def _refusal(self, rows: NewRows, count: int) -> InputError:
        means, variances = moments(self._sample)
        own = moments(rows.table[fixed_sample(rows.table.shape[0], SAMPLE_ROWS)])[0]
        moves = np.abs(own - means) / np.sqrt(np.where(variances > 0, variances, np.inf))
        moved = np.argsort(-moves, kind="stable")[: np.count_nonzero(moves > _MOVED)]
        moved = moved if self.encoding is None else self.encoding.sources[moved]
        names = moved if rows.names is None else np.array(rows.names, object)[moved]
        where = f" They differ most in the column {some_of(names)}." if len(moved) else ""
        advice = (
            "Prepare them as the fitted rows were, or fit on all the rows together. To go on, with "
            "such rows flagged and not accepted, {}."
        )
        return InputError(
            f"{count:,} of the {rows.table.shape[0]:,} new rows are unlike the fitted rows, so "
            f"their predictions could not be trusted.{where} They may have another scale or "
            "normalisation, such as raw counts in place of logarithms, or principal axes of their "
            "own. Their columns may be in another order, or have zeros for missing values. Or they "
            "may be of a new class, or from another source.",
            advice.format("call set_params(unlike_rows='flag')"),
            flags=advice.format("add --flag-unlike"),
        )


@dataclass(eq=False)
class Batch:
    """New rows that have passed the check. A row that `is_same` is a fitted row, met again."""

    fitted: FittedRows
    rows: NewRows
    placed: Placed
    # None if the rows have no features to compare.
    ranks: np.ndarray | None
    lacks: np.ndarray
    is_same: np.ndarray
    # The same rows in any other groups of columns that were checked. `lacks` allows for those.
    others: Sequence["Batch"] = ()

    def unlikeness(self) -> Unlikeness:
        """The verdict on each row, which depends on the rows that come with it."""
        found = self._in_its_own_columns()
        for other in self.others:
            more = replace(other, lacks=self.lacks).unlikeness()
            found = Unlikeness(
                np.maximum(found.distance, more.distance), np.maximum(found.lacks, more.lacks)
            )
        return found

    def _in_its_own_columns(self) -> Unlikeness:
        if self.ranks is None or (stretch := self.placed.stretch) is None:
            return Unlikeness(np.full(len(self.lacks), -np.inf), self.lacks)
        fitted, scores = self.fitted, ndtri(self.ranks)
        # Denser than the fitted rows, the new ones would share their luck with their neighbours.
        n_anchors = min(len(scores), SAMPLE_ROWS, len(fitted.outcomes) // 2 + 1)
        anchors = np.argsort(scores)[np.linspace(0, len(scores) - 1, n_anchors).astype(int)]
        distance = self._with_neighbors(scores, anchors) - _CUT
        if (limit := _OUTLYING * np.quantile(fitted.stretches, 0.99)) > 0:
            rows = np.flatnonzero(stretch > limit)
            distance[rows] = np.maximum(distance[rows], np.log(stretch[rows] / limit))
        distance[self.placed.is_copy] = -np.inf
        some = self.rows.table[anchors], self.placed.shares[anchors]
        constant = fitted.evidence.in_constant_columns(*some, fitted.placement.table)
        if constant <= MOST_LOST_SHARE:
            return Unlikeness(distance, self.lacks)
        if np.median(self.lacks) <= MOST_LOST_SHARE:
            _warn_of_gaps(f"All the {len(scores):,} new rows")
        return Unlikeness(distance, np.maximum(self.lacks, constant))

    def _with_neighbors(self, scores: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Each score's mean with those of the nearest anchors. A mean of fewer counts for less."""
        # A row that is nearer than most fitted rows is ordinary, whatever lies around it.
        rows, means = np.flatnonzero(scores > 0), np.minimum(scores, 0)
        if len(rows):
            space = self.fitted.placement.space_of(self.rows.table)
            k = min(_NEIGHBORS + 1, len(anchors))
            ids, squared = query_neighbors(
                ExactIndex(), space.subset(anchors), space.subset(rows), k
            )
            # The row itself and its copies are no further evidence.
            counts = squared > 0
            sums = scores[rows] + (counts * scores[anchors][ids]).sum(axis=1)
            means[rows] = sums / np.sqrt((1 + counts.sum(axis=1)) * (_NEIGHBORS + 1))
        return means


def _warn_of_gaps(rows: str) -> None:
    warn(
        InputWarning(
            f"{rows} lack much of what the model goes by: values are missing, zero or all alike, "
            "or words and categories are unknown. Their predictions are uncertain. Fill in the "
            "values, or fit again on the columns that these rows have."
        )
    )
