"""A right-hand side in which most rows are the same, as all are that have no labelled neighbour."""

from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class RepeatedRows:
    """The matrix `table[index]`, which is not formed."""

    table: np.ndarray
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), self.table.shape[1]


RightHandSide = np.ndarray | RepeatedRows


def rows_of(rhs: RightHandSide, rows: np.ndarray) -> np.ndarray:
    """A dense copy of some rows."""
    return rhs.table[rhs.index[rows]] if isinstance(rhs, RepeatedRows) else rhs[rows]
