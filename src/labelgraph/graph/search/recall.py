"""The recall of an approximate search, measured against exact search on a sample of rows."""

import numpy as np

from labelgraph.graph.search.exact import ExactIndex
from labelgraph.graph.space import Space


class RecallSample:
    def __init__(self, space: Space, k: int, rng: np.random.Generator) -> None:
        size = min(space.n, int(np.clip(1e10 / (space.n * space.n_columns), 192, 480)))
        self.ids = np.sort(rng.choice(space.n, size, replace=False)).astype(np.int32)
        self.kth_squared = ExactIndex().query(space, space, self.ids, k)[1][:, -1:]

    def recall(self, squared: np.ndarray) -> float:
        """The share of the sample's found neighbours that are as near as true ones; ties count."""
        return float(np.mean(squared <= self.kth_squared * (1 + 1e-9)))
