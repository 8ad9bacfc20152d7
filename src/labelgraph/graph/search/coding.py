"""Chooses how the rows are coded, and how long a list must be to make up for the codes' errors.

A code's error is about 1/256 of its row's distance from the middle of the data. It blurs the
neighbours within tight clusters that lie far apart. A projection adds an error of its own, and
makes every pair cheaper.
"""

from dataclasses import dataclass

import numpy as np

from labelgraph._core.progress import track
from labelgraph._core.threads import chunks, n_threads, parallel_map
from labelgraph._kernels import pairs
from labelgraph.graph.search.codes import (
    LEAST_SPARE,
    Projection,
    distances_in,
    encode,
    principal_axes,
    rows_in,
    rows_per_block,
)
from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Frame, rank
from labelgraph.graph.space import Space

# The codes alone may cost this much recall, which is a third of what the whole search may lose.
_BLUR_LOSS = 0.007
# The sample lists three times k rows, or k + 30. That judges lists of 16, 24 or 32 at a k of 10.
_SAMPLE_FACTOR, _SAMPLE_SPARE = 3, 30
# A row that is not listed is taken to be no neighbour if its code would have to err this many times
# as much as the worst of those that are.
_SURE = 2
# A smaller table, or a narrower one, is searched in about the time that its axes would take.
_PROJECTED_VALUES, _PROJECTED_COLUMNS = 1e7, 256
# With fewer rows, the sample that the axes come from would take more memory than all the codes.
_PROJECTED_ROWS = 8192
# The rows that the axes come from take 64 MB at this many columns.
_MOST_PROJECTED_COLUMNS = 8192
# With more neighbours, the time goes on keeping the lists and on ranking them.
_MOST_PROJECTED_NEIGHBORS = 50
# The bytes of a projected code, each with the fewest columns for which it pays.
_WIDTHS = {32: 0, 64: 0, 128: 0, 192: 320, 256: 384, 384: 1024}
# One more place on the lists takes as long as this many more bytes, on images and on embeddings.
_BYTES_PER_PLACE = 16
# The sample meets all rows in runs of this many bytes, which stay in the second-level cache.
_RUN_BYTES = 2**18
# Rows that one task projects, to judge a width: about a millisecond.
_JUDGED_ROWS = 512


@dataclass
class Coding:
    """The codes of all rows. A row's `keep` nearest codes lack a share `lost` of its neighbours."""

    projection: Projection | None
    codes: np.ndarray
    keep: int
    lost: float


def _nearest_codes(codes: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """The keys of the `count` other codes nearest to each of some rows."""
    run = 16 * max(1, _RUN_BYTES // (16 * codes[0].nbytes))
    starts, own = np.r_[0 : len(codes) : run, len(codes)], codes[ids]

    def scan(runs: np.ndarray) -> np.ndarray:
        lists = pairs.empty_lists(len(ids), count + 1)
        pairs.route(codes, starts, own, np.tile(runs, (len(ids), 1)), lists, count + 1)
        return lists[:, : count + 1]

    # The threads share out the runs and not the sample, so that each run is laid out once.
    runs = np.arange(len(starts) - 1, dtype=np.int32)
    parts = np.array_split(runs, min(len(runs), n_threads()))
    keys = np.hstack(list(track(parallel_map(scan, parts), "tuning the search", len(parts))))
    keys = np.sort(keys)[:, : count + 1]
    others_first = np.argsort(rows_in(keys) == ids[:, None], axis=1, kind="stable")
    return np.take_along_axis(keys, others_first[:, :count], 1)


def _sample_of(
    space: Space, frame: Frame, ids: np.ndarray, keys: np.ndarray, k: int
) -> RecallSample:
    """The true neighbours of some rows: among their nearest codes if that is sure, else of all."""
    listed, count = rows_in(keys), keys.shape[1]
    nearest, squared = rank(space, space, ids, listed, count)
    by_code = distances_in(keys) / frame.unit**2
    errors = np.take_along_axis(by_code, listed.argsort(axis=1), 1) - np.take_along_axis(
        squared, nearest.argsort(axis=1), 1
    )
    is_clear = by_code[:, -1] - squared[:, k - 1] > _SURE * np.abs(errors).max(axis=1)
    if (unsure := ~is_clear & (squared[:, k - 1] > 0)).any():
        nearest[unsure], squared[unsure] = ExactIndex().query(space, space, ids[unsure], count)
    return RecallSample(ids, k, nearest, squared)


def _shortest_lists(sample: RecallSample, is_true: np.ndarray) -> tuple[int, float] | None:
    """How many of the rows listed for the sample hold its neighbours, and the share they lack.

    `is_true` marks the listed rows that are neighbours.
    """
    shortest = -(-(sample.k + LEAST_SPARE) // 8) * 8
    # A list nearly as long as the sample's own would pass, however much a projection blurred it.
    for keep in range(shortest, 4 * is_true.shape[1] // 5 + 1, 8):
        if (lost := 1 - sample.recall_among(is_true[:, :keep])) <= _BLUR_LOSS:
            return keep, lost
    return None


def _cheapest_projection(
    space: Space, frame: Frame, sample: RecallSample, full: Coding, rng: np.random.Generator
) -> Projection | None:
    """Judged by the order in which each width puts the rows that are nearest to the sample."""
    m, (n_rows, count) = space.n_columns, sample.nearest.shape
    is_wide = _PROJECTED_COLUMNS <= m <= _MOST_PROJECTED_COLUMNS
    is_large = space.n >= _PROJECTED_ROWS and space.n * m >= _PROJECTED_VALUES
    if not (is_wide and is_large) or sample.k > _MOST_PROJECTED_NEIGHBORS:
        return None
    # One byte is for the length that the axes leave out.
    counts = [width - 1 for width, columns in _WIDTHS.items() if m >= columns]
    axes = principal_axes(space, frame, counts[-1], rng)
    # Farthest first, so that codes which tie do not come out in the right order by luck.
    near, each = sample.nearest[:, ::-1].ravel(), np.arange(n_rows + 1)
    is_true, own = sample.is_neighbor[:, ::-1].ravel(), full.codes[sample.ids]
    blocks = [full.codes[near[part]] for part in chunks(len(near), _JUDGED_ROWS)]
    best, least_cost = None, m + _BYTES_PER_PLACE * full.keep
    for n_axes in sorted({min(one, axes.shape[1]) for one in counts} - {0}, reverse=True):
        projection = Projection.on(axes[:, :n_axes].copy(), own)
        guests = projection.shorten(own)
        hosts = np.concatenate(list(parallel_map(projection.shorten, blocks)))
        probes, lists = each[:-1, None].astype(np.int32), pairs.empty_lists(n_rows, count)
        pairs.route(hosts, count * each, guests, probes, lists, count)
        if not (enough := _shortest_lists(sample, is_true[rows_in(lists[:, :count])])):
            break
        if (cost := n_axes + _BYTES_PER_PLACE * enough[0]) >= least_cost:
            break
        best, least_cost = projection, cost
    return best


def _shorten_in_place(codes: np.ndarray, projection: Projection) -> np.ndarray:
    """The short codes take the front of the same memory, over rows that have been read."""
    n, width = len(codes), projection.shorten(codes[:1]).shape[1]
    short = codes.ravel()[: n * width].reshape(n, width)
    parts = chunks(n, rows_per_block(projection.axes.shape[1]))
    blocks = parallel_map(lambda part: projection.shorten(codes[part]), parts)
    for block, part in zip(track(blocks, "compressing rows", len(parts)), parts, strict=True):
        short[part] = block
    return short


def cheapest_coding(
    space: Space, frame: Frame, ids: np.ndarray, k: int, rng: np.random.Generator
) -> tuple[Coding, RecallSample] | None:
    """The coding that finds the neighbours of the rows `ids` soonest, and those neighbours.

    None if even codes of all the columns are too coarse.
    """
    count = min(max(_SAMPLE_FACTOR * k, k + _SAMPLE_SPARE), space.n - 1)
    codes = encode(space, frame, space.ids())
    keys = _nearest_codes(codes, ids, count)
    sample = _sample_of(space, frame, ids, keys, k)
    if not (enough := _shortest_lists(sample, sample.are_true(space, rows_in(keys)))):
        return None
    full = Coding(None, codes, *enough)
    if projection := _cheapest_projection(space, frame, sample, full, rng):
        short = _shorten_in_place(codes, projection)
        # It was judged on near rows alone, and may also bring far ones near.
        keys = _nearest_codes(short, ids, count)
        if enough := _shortest_lists(sample, sample.are_true(space, rows_in(keys))):
            return Coding(projection, short, *enough), sample
        full.codes = encode(space, frame, space.ids())
    return full, sample
