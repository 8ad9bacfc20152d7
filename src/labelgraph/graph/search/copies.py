"""Copies of a row fill each other's lists, and so need links to the nearest distinct rows."""

import numpy as np

# An exact search of this many pairs takes seconds; beyond it, one search of all rows is quicker.
_EXACT_PAIRS = 1e9


def crowded_rows(squared: np.ndarray) -> np.ndarray:
    """The rows whose neighbours, at these squared distances, are mostly copies of them."""
    return np.flatnonzero(squared[:, squared.shape[1] // 2] == 0).astype(np.int32)


class Copies:
    """The `crowded` rows of a table of n, in groups of equal `keys`.

    `distinct` lists the table's rows with each group cut down to its first. `asking` has the
    ascending positions of those first rows in that list.
    """

    def __init__(self, n: int, crowded: np.ndarray, keys: np.ndarray) -> None:
        _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
        leaders, self._group = np.unique(crowded[firsts][group], return_inverse=True)
        is_distinct = np.ones(n, bool)
        is_distinct[crowded], is_distinct[leaders] = False, True
        self._crowded, self.distinct = crowded, np.flatnonzero(is_distinct).astype(np.int32)
        self.asking = np.searchsorted(self.distinct, leaders).astype(np.int32)

    @property
    def are_few(self) -> bool:
        """Whether the groups are few enough for an exact search of their neighbours."""
        return len(self.asking) * len(self.distinct) <= _EXACT_PAIRS

    def links(self, k: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Each link's copy, and its other end as an index into the k neighbours of `asking`.

        The copies and the distinct rows take turns, until each of both has a link.
        """
        sizes = np.bincount(self._group)
        n_links = np.maximum(sizes, k)
        owner = np.repeat(np.arange(len(sizes)), n_links)
        turn = np.arange(n_links.sum()) - np.repeat(np.cumsum(n_links) - n_links, n_links)
        members = self._crowded[np.argsort(self._group, kind="stable")]
        return members[(np.cumsum(sizes) - sizes)[owner] + turn % sizes[owner]], (owner, turn % k)
