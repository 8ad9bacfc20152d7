"""Which labels are held out together, so that each is judged as an unlabelled row would be.

Labels are named by their positions among the labels.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import chi2

# Up to this many labels a class, losing one puts a class at a clear disadvantage.
_FEW_PER_CLASS = 10
# Counts are equal on purpose if random labels would be this even less often than this.
_BY_CHANCE = 0.02


class Holdout:
    def __init__(self, given: np.ndarray, groups: np.ndarray | None) -> None:
        # A unit is a group of labels, or a label that is in none.
        self.units = np.arange(len(given)) if groups is None else pd.factorize(groups)[0]
        firsts = np.unique(self.units, return_index=True)[1]
        # Classes are numbered in their order of appearance, so that renaming them changes no fold.
        self._given = pd.factorize(given)[0]
        self._classes = pd.factorize(self._given[firsts])[0]

    @property
    def n_units(self) -> int:
        return len(self._classes)

    @property
    def has_groups(self) -> bool:
        return self.n_units < len(self.units)

    @cached_property
    def can_judge(self) -> bool:
        """Whether most labels have another of their class that stays when they are held out."""
        pairs = np.unique(self._given * self.n_units + self.units)
        is_shared = np.bincount(pairs // self.n_units) > 1
        return bool(2 * is_shared[self._given].sum() > len(self._given))

    @cached_property
    def is_even(self) -> bool:
        """Whether the classes were given the same number of labels on purpose."""
        counts = np.bincount(self._classes)
        unevenness = counts.var() / counts.mean() * len(counts)
        return bool(unevenness == 0 or chi2.cdf(unevenness, len(counts) - 1) < _BY_CHANCE)

    @cached_property
    def per_class(self) -> int | None:
        """The labels of a class, if every class has the same few."""
        counts = np.bincount(self._classes)
        count = int(np.median(counts)) if len(counts) > 1 else 0
        return count if self.is_even and 1 < count <= _FEW_PER_CLASS else None

    def dealt(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Whole units, dealt class by class into at most `count` folds."""
        shuffled = rng.permutation(self.n_units)
        fold_of = np.empty(self.n_units, int)
        order = shuffled[np.argsort(self._classes[shuffled], kind="stable")]
        fold_of[order] = np.arange(self.n_units) % count
        return _members(fold_of[self.units])

    def for_refits(self, most: int, seed: int = 0) -> list[np.ndarray]:
        """The folds of a candidate that must be fitted again for each."""
        return self.dealt(min(most, self.per_class or most), np.random.default_rng(seed))

    @cached_property
    def blocks(self) -> list[np.ndarray] | None:
        """The folds of a candidate whose folds are free, or None for one label at a time.

        Among equal classes, a label that is held out alone leaves its class one short of every
        rival. So one label of each class is held out together.
        """
        if self.per_class:
            return self.for_refits(self.per_class)
        return _members(self.units) if self.has_groups else None


def _members(numbers: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
