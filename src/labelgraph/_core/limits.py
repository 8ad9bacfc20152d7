"""The stated limits. Input past one is refused before any large allocation."""

from labelgraph._core.exceptions import InputError

# Rows and columns are numbered in int32, and each column has a dense float64 scale.
MAX_ROWS = 1_000_000_000
MAX_FEATURES = 100_000_000
# More distinct labels than this are nearly always a column of ids or of measurements.
MAX_CLASSES = 5_000
# At these counts one float64 array takes 32 GB, and a fit needs several.
MAX_SCORES = 4_000_000_000  # rows × classes
MAX_EDGES = 4_000_000_000  # rows × neighbours
# Each of these is the side of a dense square matrix, of 0.8 GB at 10,000.
MAX_NEIGHBORS = 10_000
MAX_COMPLETE_ROWS = 10_000
MAX_MATERN_LABELS = 10_000
MAX_ANCHORS = 20_000
# Anchors × features: the anchors are dense, and take 8 GB here.
MAX_ANCHOR_VALUES = 1_000_000_000
# Squares of values, and sums of them, must stay within float64.
MAX_MAGNITUDE = 1e100


def refuse_above(limit: int, count: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is above the limit of {limit:,}. {advice}".rstrip())
