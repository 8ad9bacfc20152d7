"""What is known on some rows of a graph: any real values, such as one-hot classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labelgraph._core.exceptions import InputError
from labelgraph.labels.classes import Labels


@dataclass(eq=False)
class Targets:
    """Row `rows[t]`, of the `n_rows` in all, has the values `values[t]`. `rows` is ascending."""

    n_rows: int
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "Targets":
        return cls(len(labels.codes), labels.indices, labels.one_hot)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @cached_property
    def are_shares(self) -> bool:
        """Whether each row is a distribution over classes, as one-hot and soft labels are."""
        sums = self.values.sum(axis=1)
        return bool(self.values.min(initial=0) >= 0 and np.allclose(sums, 1, rtol=0, atol=1e-12))

    @cached_property
    def totals(self) -> np.ndarray:
        """The sum of each column. For classes, that is their counts of labels."""
        return self.values.sum(axis=0)

    @property
    def unknown(self) -> np.ndarray:
        mask = np.ones(self.n_rows, bool)
        mask[self.rows] = False
        return mask

    def require_shares(self, what: str) -> None:
        if not self.are_shares:
            raise InputError(f"{what} works only for classes. For numbers, use GraphRegressor.")

    def scatter(self, values: np.ndarray) -> np.ndarray:
        """One row of values for each target, laid out over all rows with zeros elsewhere."""
        spread = np.zeros((self.n_rows, values.shape[1]))
        spread[self.rows] = values
        return spread

    def without(self, positions: Any) -> "Targets":
        """The other targets. `positions` count among the targets, not among the rows."""
        return Targets(
            self.n_rows, np.delete(self.rows, positions), np.delete(self.values, positions, axis=0)
        )
