"""The recall of an approximate search, measured against exact search on a sample of rows."""

import numpy as np

from labelgraph.graph.space import Space

# The bounds on a sample's rows. With the fewest, a recall of 0.98 is known to about 0.005.
FEWEST_ROWS, MOST_ROWS = 192, 480
# Within them, its exact search takes this many multiply-adds, which is a fraction of a second.
_WORK = 1e10
# Squared distances this close are a tie, whatever the order in which they were summed.
_TIE = 1e-9
# Every search aims higher than this, so a recall below it means that the search has failed.
LOW_RECALL = 0.9


def sample_rows(
    n: int, n_columns: int, rng: np.random.Generator, most_rows: int = MOST_ROWS
) -> np.ndarray:
    """The rows of a table on which to measure recall, in ascending order."""
    size = min(n, int(np.clip(_WORK / (n * n_columns), FEWEST_ROWS, most_rows)))
    return np.sort(rng.choice(n, size, replace=False)).astype(np.int32)


def is_near(squared: np.ndarray, kth_squared: np.ndarray) -> np.ndarray:
    """Which distances are those of true neighbours. One that ties with the k-th counts."""
    return squared <= kth_squared * (1 + _TIE)


class RecallSample:
    """Some rows with their k exact neighbours, and perhaps the next nearest."""

    def __init__(self, ids: np.ndarray, k: int, nearest: np.ndarray, squared: np.ndarray) -> None:
        self.ids, self.k, self.nearest = ids, k, nearest
        self.kth_squared = squared[:, k - 1 : k]
        self.is_neighbor = is_near(squared, self.kth_squared)

    def recall(self, squared: np.ndarray) -> float:
        """The share of the sample's found neighbours that are as near as true ones."""
        return float(np.mean(is_near(squared, self.kth_squared)))

    def are_true(self, space: Space, listed: np.ndarray) -> np.ndarray:
        """Which of the rows that are listed for the sample are neighbours. -1 is none."""
        ends = np.repeat(self.ids, listed.shape[1]), np.maximum(listed, 0).ravel()
        squared = space.squared_between(*ends).reshape(listed.shape)
        return is_near(squared, self.kth_squared) & (listed >= 0)

    def recall_among(self, is_true: np.ndarray) -> float:
        """The recall of a search that saw as many true neighbours as are marked in each row."""
        return float(np.minimum(is_true.sum(axis=1), self.k).mean() / self.k)
