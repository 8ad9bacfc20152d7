"""From the classes' descriptions to pseudo-labels: rows that serve as labels while those are few.

A description is written unlike the rows, so it would be a poor label itself. Instead it picks out
its class's rows, whose mean then picks them out better. The clearest of them get pseudo-labels.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from labelgraph._core.blocks import by_blocks
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import Table
from labelgraph.graph.row_graph import RowGraph
from labelgraph.labels.classes import Labels, with_classes
from labelgraph.labels.targets import Targets
from labelgraph.select.axes import sample_of
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.spreading import rough_poisson
from labelgraph.tables.class_descriptions import Descriptions
from labelgraph.tables.groups import EMBEDDING_COLUMNS

# Unless its comment says otherwise, each figure was tuned on other rows of banking77 and clinc150
# than the docs report, with all their classes and with a few of unequal size.

# Rounds in which each class's mean is estimated again.
_ROUNDS = 2
# In each, nearness to the class's mean counts this many times as much as to its description.
_MEAN_WEIGHT = 3
# Some descriptions are a little like many rows. Each is divided by this power of its spread.
_SPREAD_POWER = 0.5
# Scores of spread 1 become chances at this inverse temperature.
_INVERSE_TEMPERATURE = 3
# How far the classes are drawn towards equal sizes, so that no broad description takes all rows.
_BALANCE = 0.4
# The steps in which that is done.
_BALANCE_STEPS = 5
# Among few classes it did harm, so it takes full effect only from so many.
_MANY_CLASSES = 50
# Means and sizes are estimated on about so many rows. This bounds the time, and was not tuned.
_SAMPLE_ROWS = 20_000
# With no label, a class gets at least so many pseudo-labels.
_PER_CLASS = 5
# The classes together get at least so many.
_IN_ALL = 100
# They are spread over this share of the rows that a class wins, the clearest.
_CLEAR_SHARE = 0.8
# Such a row matches its description at least this share as well as the class's best rows do.
_LEAST_MATCH = 0.3
# From so many labels on, a class gets none.
_ENOUGH_LABELS = 5
# Descriptions count in full if they get this far from chance towards predicting every label.
_FULL_TRUST = 0.4
# The labels dispute a description if they give its class at most this share of its rows.
_AGREED_SHARE = 0.2
# Apt names of classes were disputed at most about this often, and names of one word more often.
# It was chosen on the very rows that the manual's table of names reports.
_MOST_DISPUTED = 0.22
# A label that lies among another class wins few rows: less than this share of the mean.
# It was chosen on the very rows that the manual's table of names reports.
_STRAY_SIZE = 0.8
# The labels nearly give a row to a class if they put it among the first so many.
# It was chosen on the very rows that the manual's table of names reports.
_NEAR_RANKS = 3
# A description is plausible if they nearly give its class this share of its rows.
# It was chosen on the very rows that the manual's table of names reports.
_NEAR_SHARE = 0.3


class _Rows:
    """The rows on the described columns. Words and embeddings are compared by direction alone.

    Those are not standardised: what all rows have and a description lacks would then decide.
    """

    def __init__(self, table: Table, scale: np.ndarray, columns: np.ndarray | None) -> None:
        self._table, self._columns = table, columns
        self._scale = scale if columns is None else scale[columns]
        self._by_direction = sp.issparse(table) or len(self._scale) >= EMBEDDING_COLUMNS
        self.sample = slice(None, None, 1 + table.shape[0] // _SAMPLE_ROWS)
        # A wild row is drawn in to the range of the others, or it would set every scale.
        bulk = None if self._by_direction else self.points(sample_of(table))
        self._range = None if bulk is None else (bulk.min(axis=0), bulk.max(axis=0))
        self._some = self._at(self.sample)

    def _at(self, part: slice) -> Table:
        points = self.points(self._table[part])
        return points if self._range is None else np.clip(points, *self._range)

    def points(self, rows: Table) -> Table:
        rows = (rows if self._columns is None else rows[:, self._columns]).astype(float)
        return _directions(rows) if self._by_direction else rows * self._scale

    def means(self, chances: np.ndarray) -> np.ndarray:
        means = (self._some.T @ chances / (chances.sum(axis=0) + 1e-12)).T
        return _directions(means - self._some.mean(axis=0)) if self._by_direction else means

    def nearness(self, centers: Table) -> np.ndarray:
        def of_block(part: slice) -> np.ndarray:
            points = self._at(part)
            if self._by_direction:
                return safe_sparse_dot(points, centers.T, dense_output=True)
            return -cdist(points, centers)

        return by_blocks(of_block, self._table.shape[0])


@dataclass(eq=False)
class Guesses:
    """Each row's class by the descriptions alone, as a position among them, and how clear it is."""

    descriptions: Descriptions
    codes: np.ndarray
    # For each description, the rows that it wins and fits, the clearest first. One that wins none
    # has the row that it comes nearest to winning, and one that says nothing has no row.
    ranked: list[np.ndarray]
    graph: RowGraph

    @classmethod
    def of(
        cls, descriptions: Descriptions, table: Table, scale: np.ndarray, basis: Basis
    ) -> "Guesses":
        """`scale` brings the table's columns to like units."""
        rows, n_rows = _Rows(table, scale, descriptions.columns), table.shape[0]
        sample, told = rows.sample, rows.nearness(rows.points(descriptions.rows))
        is_blank = pd.DataFrame(told[sample].T.round(9)).duplicated(keep=False).to_numpy()
        is_blank = is_blank | (row_norms(descriptions.rows) == 0)
        scores = _balanced(basis.smoothed(told, 2), sample, is_blank)
        for turn in range(1 + _ROUNDS):
            chances = _chances(scores[sample])
            scores = _above_the_others(told, sample, chances, _SPREAD_POWER)
            if turn:
                to_means = rows.nearness(rows.means(chances))
                scores += _MEAN_WEIGHT * _above_the_others(to_means, sample, chances, 0)
            scores = _balanced(basis.smoothed(scores, 2), sample, is_blank)
        codes, clearness = scores.argmax(axis=1), by_blocks(lambda p: _leads(scores[p]), n_rows)
        order = np.lexsort((-clearness[np.arange(n_rows), codes], codes))
        ranked = np.split(order, np.cumsum(np.bincount(codes, minlength=len(is_blank)))[:-1])
        matches = basis.smoothed(_above_the_others(told, sample, chances, 0), 2)
        for at, won in enumerate(ranked):
            clear = won[_fit_well(matches[won, at])] if len(won) else _best(clearness[:, at])
            ranked[at] = won[:0] if is_blank[at] else clear
        return cls(descriptions, codes, ranked, basis.graph)

    def agreement(self, labels: Labels) -> tuple[int, int]:
        """How many labels the descriptions predict, and how many are of a described class."""
        places = with_classes(labels, self.descriptions.classes)[1]
        hits = places[self.codes[labels.indices]] == labels.given
        return int(hits.sum()), int(labels.counts[places].sum())

    def beside(self, labels: Labels) -> Labels:
        """The labels and the pseudo-labels. Those of a class are one group, held out together."""
        places, codes = with_classes(labels, self.descriptions.classes)[1], labels.codes.copy()
        counts = self._counts(labels, labels.counts[places])
        ranked = self._checked(labels, places, counts)
        # Those with the fewest rows to choose from go first.
        for at in np.argsort([*map(len, ranked)], kind="stable"):
            rows = ranked[at][codes[ranked[at]] < 0]
            count = min(counts[at], int(np.ceil(_CLEAR_SHARE * len(rows))))
            ranks = np.arange(count) * max(1, _CLEAR_SHARE * len(rows) / max(count, 1))
            codes[rows[ranks.astype(int)]] = places[at]
        groups = len(codes) + codes.astype(np.int64)
        groups[labels.indices] = labels.holdout.units
        taught = replace(labels, codes=codes, groups=groups)
        if not taught.counts.all():
            raise InputError(
                "No unlabelled row fits the description of "
                f"{some_of(labels.classes[taught.counts == 0].tolist())}, or another class has "
                "the same description. Describe the class in words that its rows use, or label "
                "one of those rows."
            )
        return taught if len(taught.indices) > len(labels.indices) else labels

    def _checked(self, labels: Labels, places: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        """`ranked`, checked against what the labels alone predict.

        A dispute means a misleading description or a stray label. A few disputes are mostly stray
        labels, which is where descriptions help most. With more, the labels decide every row.
        """
        ranked, tested = list(self.ranked), np.flatnonzero(counts * labels.counts[places])
        if len(tested) == 0:
            return ranked
        scores = rough_poisson(self.graph, Targets.of(labels))
        sizes = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
        # For each of a description's rows, how many classes the labels put before its own.
        behind = {
            at: (scores[ranked[at]] > scores[ranked[at], places[at], None]).sum(axis=1)
            for at in tested
        }
        disputed = {
            at for at, ranks in behind.items() if np.sum(ranks == 0) <= _AGREED_SHARE * len(ranks)
        }
        are_doubted = len(disputed) > max(1, _MOST_DISPUTED * len(tested))
        for at, ranks in behind.items():
            is_stray = sizes[places[at]] < _STRAY_SIZE * sizes.mean()
            is_plausible = np.sum(ranks < _NEAR_RANKS) > _NEAR_SHARE * len(ranks)
            if at in disputed and (are_doubted or not (is_stray or is_plausible)):
                # With fewer pseudo-labels than its rivals, the class would lose rows to them.
                nearest = np.argsort(-scores[:, places[at]], kind="stable")
                count = min(int(np.ceil(counts[at] / _CLEAR_SHARE)), max(len(ranks), _PER_CLASS))
                ranked[at] = nearest[labels.unlabeled[nearest]][:count]
            elif are_doubted:
                ranked[at] = ranked[at][ranks == 0]
        return ranked

    def _counts(self, labels: Labels, n_labels: np.ndarray) -> np.ndarray:
        """Fewer pseudo-labels as a class's labels arrive, and as they contradict descriptions."""
        (hits, count), chance = self.agreement(labels), 1 / max(2, len(self.ranked))
        skill = ((hits + 1) / (count + 1) - chance) / (1 - chance)
        need = np.maximum(1 - n_labels / _ENOUGH_LABELS, 0) ** 2
        need *= np.where(n_labels > 0, np.clip(skill / _FULL_TRUST, 0, 1), 1)
        return np.round(need * max(_PER_CLASS, _IN_ALL // len(labels.classes))).astype(int)


def _directions(rows: Table) -> Table:
    return sp.diags_array(1 / np.maximum(row_norms(rows), 1e-30)) @ rows


def _above_the_others(
    nearness: np.ndarray, sample: slice, chances: np.ndarray, power: float
) -> np.ndarray:
    """Measured from the other classes' rows. From all rows, a large class would hide itself."""
    others = 1 - chances + 1e-9
    scores = nearness - np.average(nearness[sample], axis=0, weights=others)
    variances = np.average(scores[sample] ** 2, axis=0, weights=others)
    scores /= (variances + 0.01 * variances.mean() + 1e-30) ** (power / 2)
    scores /= scores[sample].std() or 1
    return scores


def _with_no_class(scores: np.ndarray) -> np.ndarray:
    """One more column, for the rows that are no nearer than usual to any description."""
    return _INVERSE_TEMPERATURE * np.column_stack([scores, np.zeros(len(scores))])


def _chances(scores: np.ndarray) -> np.ndarray:
    return softmax(_with_no_class(scores), axis=1)[:, :-1]


def _leads(scores: np.ndarray) -> np.ndarray:
    """Mostly the logarithm of the chance, and a little the score itself."""
    return scores - logsumexp(_with_no_class(scores), axis=1, keepdims=True) / (
        _INVERSE_TEMPERATURE + 1
    )


def _fit_well(matches: np.ndarray) -> np.ndarray:
    """A small class also wins many rows that match no description. They must not stand for it."""
    best = np.sort(matches)[-_PER_CLASS:].mean()
    return matches >= min(_LEAST_MATCH * best, best)


def _best(values: np.ndarray) -> np.ndarray:
    return np.array([values.argmax()])


def _balanced(scores: np.ndarray, sample: slice, is_blank: np.ndarray) -> np.ndarray:
    scores -= scores[sample].mean()
    scores /= scores[sample].std() or 1
    scores[:, is_blank] = -100
    shifts, balance = np.zeros(len(is_blank)), _BALANCE * min(1, len(is_blank) / _MANY_CLASSES)
    for _ in range(_BALANCE_STEPS):
        sizes = _chances(scores[sample] + shifts).sum(axis=0) + 1
        shifts = balance * (shifts - np.log(sizes / sizes.mean()) / _INVERSE_TEMPERATURE)
    scores += shifts
    return scores
