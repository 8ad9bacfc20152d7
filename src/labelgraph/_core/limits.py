"""The stated limits. Input past one is refused before any large allocation."""

MAX_ROWS = 1_000_000_000
MAX_FEATURES = 100_000_000
MAX_CLASSES = 5_000
MAX_SCORES = 4_000_000_000  # rows × classes
MAX_EDGES = 4_000_000_000  # rows × neighbours
MAX_NEIGHBORS = 10_000
MAX_COMPLETE_ROWS = 10_000
MAX_MATERN_LABELS = 10_000
MAX_ANCHORS = 20_000
MAX_ANCHOR_VALUES = 1_000_000_000  # anchors × features, which are dense
# Squares of values, and sums of them, must stay within float64.
MAX_MAGNITUDE = 1e100


def refuse_above(limit: int, count: int, what: str, advice: str = "") -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} is above the limit of {limit:,}. {advice}".rstrip())
