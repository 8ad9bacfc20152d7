"""What is to be predicted: real values on some rows, and which of them are held out together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.threads import parallel_map
from labelgraph.labels.holdout import Holdout
from labelgraph.select.memo import Memo

# A refit then lacks a fifth of the labels. Ten folds chose no better.
_REFITS = 5


@dataclass(eq=False)
class Problem:
    """Row `rows[t]` has the values `values[t]`, and is in the group `groups[t]`.

    For classes, `codes` numbers them and the values are one-hot. Numbers are standardised.
    """

    rows: np.ndarray
    values: np.ndarray
    codes: np.ndarray | None
    groups: np.ndarray | None
    seed: int
    # The problem with all the labels, if this one has only a sample of them.
    whole: "Problem | None" = None
    # What several candidates need.
    once: Memo = field(default_factory=Memo, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def has_classes(self) -> bool:
        return self.codes is not None

    @property
    def can_refit_classes(self) -> bool:
        return self.has_classes and self.holdout.can_judge

    @property
    def has_lone_labels(self) -> bool:
        """Whether most labels are their class's only one, so that they cannot be held out."""
        return self.has_classes and not self.holdout.can_judge

    @cached_property
    def strata(self) -> np.ndarray:
        return np.zeros(len(self), int) if self.codes is None else self.codes

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout(self.strata, self.groups)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The sets of several labels that are held out together. Any other is held out alone."""
        return [block for block in self.holdout.blocks or () if len(block) > 1]

    @cached_property
    def block_of(self) -> np.ndarray:
        """A number for each label, which those that are held out together share."""
        numbers = np.arange(len(self))
        for block in self.blocks:
            numbers[block] = block[0]
        return numbers

    def alone_in(self, components: np.ndarray) -> np.ndarray:
        """Marks the labels whose components hold no label once they are held out."""
        homes = components[self.rows].astype(np.int64)
        pairs = np.unique(homes * len(self) + self.block_of)
        return np.bincount(pairs // len(self))[homes] == 1

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """What is held out together where that takes a refit."""
        return self.holdout.for_refits(_REFITS, self.seed)

    def by_refits(
        self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray], each: Callable = parallel_map
    ) -> np.ndarray:
        """Each label's `predict(kept, fold)`, where both are positions among the labels.

        With `map` as `each` the folds take turns, and a prediction can use the threads itself.
        """
        every = np.arange(len(self))
        parts = list(each(lambda fold: predict(np.delete(every, fold), fold), self.folds))
        return np.concatenate(parts)[np.argsort(np.concatenate(self.folds))]

    @cached_property
    def sparse_values(self) -> sp.csr_array:
        if self.codes is None:
            return sp.csr_array(self.values)
        parts = np.ones(len(self)), self.codes, np.arange(len(self) + 1)
        return sp.csr_array(parts, self.values.shape)

    def times_values(self, matrix: np.ndarray) -> np.ndarray:
        """matrix @ values. One-hot values are mostly zeros, so their width costs nothing."""
        return matrix @ (self.sparse_values if self.has_classes else self.values)

    def take(self, positions: np.ndarray, whole: "Problem | None" = None) -> "Problem":
        codes, groups = (
            None if one is None else one[positions] for one in (self.codes, self.groups)
        )
        return Problem(
            self.rows[positions], self.values[positions], codes, groups, self.seed, whole
        )

    def sample(self, count: int) -> np.ndarray:
        """The ascending positions of at most `count` labels, with each class in its proportion."""
        if count >= len(self):
            return np.arange(len(self))
        order = np.random.default_rng(self.seed).permutation(len(self))
        strata = self.strata[order]
        turns = pd.Series(strata).groupby(strata).cumcount() / np.bincount(strata)[strata]
        return np.sort(order[np.argsort(turns.to_numpy(), kind="stable")[:count]])
