"""Rows as codes of one byte a column, and the lists in which the kernels keep the nearest codes."""

import numpy as np

from labelgraph._core.threads import chunks
from labelgraph._kernels import pairs
from labelgraph.graph.search.recall import RecallSample
from labelgraph.graph.search.scanner import Frame, run_parts
from labelgraph.graph.space import Space

# This many float32 values, which are 512 kB, stay in the second-level cache until they are coded.
_BLOCK_VALUES = 2**17
# The codes alone may cost this much recall, which is a third of what the whole search may lose.
_BLUR_LOSS = 0.007
# Even sharp codes need a few places beyond k, through which descent finds its way.
LEAST_SPARE = 4


def empty_lists(n: int, keep: int) -> np.ndarray:
    """Lists with room for at least `keep` keys each. The kernels move 8 keys at a time."""
    return np.full((n, -(-keep // 8) * 8), pairs.EMPTY_KEY, np.uint64)


def rows_in(keys: np.ndarray) -> np.ndarray:
    """The rows that some keys name, and -1 for an empty key."""
    return keys.astype(np.int32) >> 1


def encode(space: Space, frame: Frame, ids: np.ndarray) -> np.ndarray:
    """The codes of some rows."""
    width = pairs.encode(frame.narrow(space, ids[:1])).shape[1]
    codes = np.empty((len(ids), width), np.int32)

    def fill(part: slice) -> None:
        codes[part] = pairs.encode(frame.narrow(space, ids[part]))

    run_parts(fill, chunks(len(ids), max(1, _BLOCK_VALUES // space.n_columns)), "codes")
    return codes


def list_length(space: Space, frame: Frame, sample: RecallSample) -> int | None:
    """How many of a row's nearest codes hold its true neighbours, or None if too many do.

    A code's error is about 1/256 of its row's distance from the middle of the data. It blurs the
    neighbours within tight clusters that lie far apart.
    """
    n_rows, width = sample.nearest.shape
    places = np.empty((n_rows, width), np.int32)
    # Eight blocks at a time, so that several threads can code them.
    for part in chunks(n_rows, max(1, 8 * _BLOCK_VALUES // (width * space.n_columns))):
        # Farthest first, so that codes which tie do not come out in the right order by luck.
        near = encode(space, frame, sample.nearest[part, ::-1].ravel())
        own = encode(space, frame, sample.ids[part])
        lists, each = empty_lists(len(own), width), np.arange(len(own) + 1)
        pairs.route(near, width * each, own, each[:-1, None].astype(np.int32), lists, width)
        places[part] = np.argsort(-rows_in(lists[:, :width]), axis=1)
    # A list nearly as long as the sample's own would pass, however blurred the codes were.
    for keep in range(-(-(sample.k + LEAST_SPARE) // 8) * 8, 4 * width // 5 + 1, 8):
        if sample.recall_among(places < keep) >= 1 - _BLUR_LOSS:
            return keep
    return None
