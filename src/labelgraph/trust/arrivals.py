"""When each label and each row came. It tells labels that were chosen from random ones."""

from dataclasses import dataclass, replace

import numpy as np

from labelgraph.labels.classes import Labels
from labelgraph.linalg.walk import Walk
from labelgraph.storage.records import stored

# So many rows give a rank to within 1%.
_RANKED_ROWS = 10_000
# Chance goes further than so many standard errors about once in a thousand times.
_STANDARD_ERRORS = 3.3


def ranks_among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the others that lie below each value. Ties count half."""
    if len(others) > _RANKED_ROWS:
        others = np.random.default_rng(0).choice(others, _RANKED_ROWS)
    others = np.sort(others)
    below, up_to = np.searchsorted(others, values), np.searchsorted(others, values, "right")
    return (below + up_to) / (2 * max(1, len(others)))


@stored("arrivals")
@dataclass(eq=False)
class Arrivals:
    # For each label, the number of the update that brought it, or 0 for the fit.
    updates: np.ndarray
    # How confident the model was of each label's row just before, as a rank among the unlabelled
    # rows. It is uniform on (0, 1) for a random row, and NaN where there was no model yet.
    ranks: np.ndarray
    # The first row of the fit, and of each addition.
    starts: list[int]

    @classmethod
    def at_once(cls, n_labels: int) -> "Arrivals":
        return cls(np.zeros(n_labels, int), np.full(n_labels, np.nan), [0])

    def with_rows_from(self, start: int) -> "Arrivals":
        return replace(self, starts=[*self.starts, start])

    def drift(self, walk: Walk, sample: np.ndarray) -> float:
        """How far a share among all rows may be from that which a sample of them estimates.

        It is 0 if the sample has its due part of each addition, or if the additions mix evenly in
        the graph. Otherwise the Cauchy-Schwarz inequality bounds it, whatever the share is of.
        """
        bounds = [*self.starts, walk.n]
        due, drawn = np.diff(bounds) / walk.n, np.histogram(sample, bounds)[0] / len(sample)
        if np.all(np.abs(due - drawn) <= _STANDARD_ERRORS * np.sqrt(due * (1 - due) / len(sample))):
            return 0.0
        weights = np.repeat(1 - drawn / due, np.diff(bounds))
        # The part of the weights' variance that the rows' places explain.
        explained = np.mean(weights * walk.step(weights[:, None])[:, 0])
        explained -= _STANDARD_ERRORS * np.mean(weights**2) * np.sqrt(2 / len(walk.indices))
        return float(min(np.sqrt(max(explained, 0)), np.abs(due - drawn).sum()) / 2)

    def then(self, old: Labels, confidence: np.ndarray, new: Labels) -> "Arrivals":
        """After an update from the `old` labels, under which the rows had this `confidence`."""
        updates = np.full(len(new.indices), self.updates.max(initial=0) + 1)
        ranks = ranks_among(confidence[new.indices], confidence[old.unlabeled])
        _, now, before = np.intersect1d(new.indices, old.indices, return_indices=True)
        updates[now], ranks[now] = self.updates[before], self.ranks[before]
        return Arrivals(updates, ranks, self.starts)
