"""Finds a value of y that marks the rows with no label, by where its rows lie.

The rows of a class keep together. Those of a blank are scattered among the rows of every class.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from labelgraph._core.exceptions import UnclearBlankError
from labelgraph._core.validation import Table
from labelgraph.labels.classes import Labels
from labelgraph.labels.numbers import KnownValues
from labelgraph.labels.spellings import seeks_blanks

# Gives one or more tables, in each of which like rows are close. It is called only if needed.
Places = Callable[[], Sequence[Table]]

# The sample has at most so many rows of the commonest value, and of the others, and so many
# columns. It takes about a tenth of a second.
_COMMON_ROWS, _OTHER_ROWS, _COLUMNS = 1800, 600, 1000
_NEIGHBORS = 10
# Sparse rows with values in under this share of their columns are compared by their directions.
_FILLED = 0.5
# The constants below were tuned on the benchmarks' tables, texts, networks and numeric targets.
# A blank on most rows keeps together by less than this share of what the classes do. That allows
# for labels that were not drawn at random.
_SCATTERED = 0.1
# The classes must keep together by this much, or the rows' places say nothing.
_LEAST_ALIKE = 0.1
# Labels on under this share of the rows need less proof of that, and so few a class can give none.
_FEW_LABELS, _FEW_OF_A_CLASS = 0.15, 10
# A value needs so many rows to be judged. If it is not the commonest, it also needs this share.
_LEAST_ROWS, _LEAST_SHARE = 20, 0.1
# A difference of so many standard errors is no chance.
_ERRORS = 2.5
# A numeric target is cut into this many classes: low, middling and high.
_LEVELS = 3
# The nodes of a graph are placed by so many random numbers, averaged along so many steps.
_WALK_AXES, _WALK_STEPS = 32, 8


def places_on_a_graph(step: Callable[[np.ndarray], np.ndarray], n_rows: int) -> np.ndarray:
    """Points that are close for nodes that are. `step` averages over each node's neighbours."""
    points = np.random.default_rng(0).standard_normal((n_rows, _WALK_AXES))
    for _ in range(_WALK_STEPS):
        points += step(points)
    return normalize(points - points.mean(axis=0))


def refuse_hidden_blanks(targets: Any, unlabeled: Any, places: Places, known: Any = ()) -> None:
    """Stop if a value of y lies as a blank does. The `known` classes are beyond doubt.

    It could also be a class that the features do not show, so only the user can tell.
    """
    if not seeks_blanks(unlabeled):
        return
    if isinstance(targets, Labels):
        _among_classes(targets, places, known)
    elif isinstance(targets, KnownValues):
        # Targets are mostly measured together, so the first speaks for all.
        _among_numbers(targets, places)


def _among_classes(labels: Labels, places: Places, known: Any) -> None:
    counts, n_blank = labels.counts, labels.n_rows - len(labels.indices)
    # One class is no task. But the -1 that was read as a blank may be the second, beside +1.
    may_be_signs = len(counts) == 2 and 1 in labels.classes.tolist() and 2 * counts.max() > n_blank
    rows = np.arange(labels.n_rows) if may_be_signs else labels.indices
    is_doubted = counts >= _LEAST_SHARE * len(rows)
    if len(known):
        is_doubted &= ~pd.Index(labels.classes, dtype=object).isin(known)
    elif not may_be_signs:
        # Beside true blanks, a value is doubted only if it outnumbers them.
        is_commonest = (counts == counts.max(initial=0)) & (counts > n_blank)
        is_doubted = is_commonest | (is_doubted & (n_blank == 0))
    doubted = np.flatnonzero(is_doubted & (counts >= _LEAST_ROWS))
    if (code := _scattered(doubted, labels.codes[rows], rows, places)) is not None:
        raise _error(labels.classes.tolist()[code], int(counts[code]), labels.n_rows, "class")


def _among_numbers(targets: KnownValues, places: Places) -> None:
    rows, values = targets.rows[targets.known[:, 0]], targets.values[targets.known[:, 0]]
    distinct, counts = np.unique(first := values[:, 0], return_counts=True)
    least = max(_LEAST_ROWS, _LEAST_SHARE * len(rows), targets.n_rows - len(rows))
    for at in sorted({0, int(counts.argmax())}) if len(distinct) > _LEVELS else ():
        # A marker fills its row. The middle of a scale lies among the other rows, but is no marker.
        is_value = (values == distinct[at]).all(axis=1)
        count, others = int(is_value.sum()), first[~is_value]
        if count < least or (0 < at < len(distinct) - 1 and 2 * len(distinct) < len(others)):
            continue
        cuts = np.quantile(others, np.arange(1, _LEVELS) / _LEVELS)
        codes = np.where(is_value, -1, np.digitize(first, cuts, right=True))
        is_suspect = at == 0 and distinct[0] < 0 <= distinct[1]
        if _scattered([-1], codes, rows, places, is_suspect) is not None:
            raise _error(distinct[at], count, targets.n_rows, "true value")


def _error(value: Any, count: int, n_rows: int, otherwise: str) -> UnclearBlankError:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    cause = (
        f"{count:,} of the {n_rows:,} rows have the value {value!r}, and they lie scattered among "
        "the others, as rows with no label do."
    )
    return UnclearBlankError(cause, value, otherwise=otherwise)


def _scattered(
    doubted: Any, codes: np.ndarray, rows: np.ndarray, places: Places, is_suspect: bool = False
) -> int | None:
    """The first of the doubted codes that lies as a blank does. Row `rows[i]` has `codes[i]`.

    One that `is_suspect`, as -1 is among counts, need only be scattered.
    """
    if len(doubted) == 0 or len(np.unique(codes)) < 3:
        return None
    sample = _sample(codes)
    distances = sum(_distances(table, rows[sample]) for table in places())
    # Ties are broken at random, or all the copies of a row would have the same neighbours.
    distances += 1e-5 * np.random.default_rng(0).random(np.shape(distances), np.float32)
    assert isinstance(distances, np.ndarray)
    np.fill_diagonal(distances, np.inf)
    # A row that is near to all others would be everyone's neighbour, and outweigh the rest.
    distances -= np.partition(distances, _NEIGHBORS, axis=1)[:, _NEIGHBORS] / 2
    nearest = np.argpartition(distances, _NEIGHBORS, axis=1)[:, :_NEIGHBORS]
    for code in doubted:
        is_scattered, is_telling = _judged(code, codes[sample], distances, nearest)
        if is_scattered and (is_telling or is_suspect):
            return code
    return None


def _sample(codes: np.ndarray) -> np.ndarray:
    """Rows in their true proportions, unless that would leave too few of the rarer values."""
    rng = np.random.default_rng(0)
    is_common = codes == np.bincount(codes + 1).argmax() - 1
    common, others = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    share = min(1, _OTHER_ROWS / len(others))
    counts = min(_COMMON_ROWS, round(share * len(common))), round(share * len(others))
    drawn = [rng.choice(own, n, False) for own, n in zip((common, others), counts, strict=True)]
    return np.sort(np.concatenate(drawn))


def _distances(table: Table, rows: np.ndarray) -> np.ndarray:
    """Squared distances among some rows, with a mean of about 1."""
    if sp.issparse(table) and table.size < _FILLED * np.prod(table.shape, dtype=float):
        points = normalize(table[rows].astype(float)) / 2**0.5
    else:
        points = table[:, :: -(-table.shape[1] // _COLUMNS)][rows].astype(float)
        points = points.toarray() if sp.issparse(points) else points
        # By their ranges, so that neither a column's unit nor a rare category decides.
        points = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
        points /= np.sqrt(2 * points.var(axis=0).sum()) or 1
    return euclidean_distances(points.astype(np.float32), squared=True)


def _judged(
    code: int, codes: np.ndarray, distances: np.ndarray, nearest: np.ndarray
) -> tuple[bool, bool]:
    """Whether a code's rows are scattered, and whether that tells, since the others are not."""
    is_value = codes == code
    share, others = is_value.mean(), np.flatnonzero(~is_value)
    if is_value.sum() < _LEAST_ROWS or len(others) < 2:
        return False, False
    # How far the smaller side keeps to itself: 0 by chance, and 1 if it has no other neighbour.
    side = is_value if share < 0.5 else ~is_value
    chance = (side.sum() - 1) / (len(side) - 1)
    apart, apart_error = _above_chance(side[nearest[side]], chance)
    # The same for the other rows' classes, by the nearest of those rows.
    own, counts = codes[others], np.unique(codes[others], return_counts=True)[1]
    chance = (counts * (counts - 1)).sum() / (len(own) * (len(own) - 1))
    among = distances[np.ix_(others, others)]
    n_closest = int(np.clip(len(own) // (_FEW_OF_A_CLASS * len(counts)), 1, _NEIGHBORS // 2))
    closest = np.argpartition(among, n_closest - 1, axis=1)[:, :n_closest]
    alike, alike_error = _above_chance(own[closest] == own[:, None], chance)
    is_scattered = apart < max(_SCATTERED * alike * (share > 0.5), _ERRORS * apart_error)
    may_be_alike = len(own) <= _FEW_OF_A_CLASS * len(counts) or alike > alike_error
    are_alike = alike > max(_LEAST_ALIKE, _ERRORS * alike_error)
    return is_scattered, are_alike or (1 - share < _FEW_LABELS and may_be_alike)


def _above_chance(hits: np.ndarray, chance: float) -> tuple[float, float]:
    """The hits' excess over chance, from 0 to 1, and its standard error if there is none."""
    if chance == 1:
        return 0, 0
    # Neighbours are often each other's, so that two hits count as one.
    return (hits.mean() - chance) / (1 - chance), np.sqrt(2 * chance / (1 - chance) / hits.size)
