"""The diagonal of a label-to-label response, which is all that leave-one-out needs.

Exactly, each label costs a column. By groups, labels share a column with random signs, and near
labels go to different groups, so the cost stops growing with their number.
"""

from collections.abc import Callable, Iterator

import numpy as np

from labelgraph._core.progress import track
from labelgraph._core.threads import chunks
from labelgraph.linalg import hierarchy
from labelgraph.linalg.krylov import PANEL_WIDTH
from labelgraph.linalg.walk import Walk

# With this many groups, 10,000 labels on Fashion-MNIST are predicted as exact folds predict them.
N_GROUPS = 128
# Exact is the default up to this many labels, or up to this many rows × labels.
_EXACT_LABELS = 256
_EXACT_SCORES = 10_000_000
# Sharing a column costs far more accuracy than this residual does.
_GROUP_TOL = 1e-3
# Rows × columns to solve for at a time, which is 40 MB of float64.
_PANEL_SCORES = 5_000_000


class Probes:
    """The columns to solve for: label t is `signs[t]` in column `groups[t]`."""

    def __init__(
        self, walk: Walk, rows: np.ndarray, exact: bool | None = None, n_groups: int = N_GROUPS
    ) -> None:
        count = len(rows)
        if exact is None:
            exact = count <= _EXACT_LABELS or count * walk.n <= _EXACT_SCORES
        self.exact = exact or count <= n_groups
        self.groups, self.signs = np.arange(count), np.ones(count)
        if not self.exact:
            self.groups[_tour(walk, rows)] = np.arange(count) % n_groups
            self.signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
        self.n_columns = int(self.groups.max()) + 1
        self.width = PANEL_WIDTH * max(1, _PANEL_SCORES // (PANEL_WIDTH * walk.n))

    def panels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Bounded panels: their values on the labels, and the labels that are in them."""
        for part in track(chunks(self.n_columns, self.width), "leave-one-out"):
            members = np.flatnonzero((self.groups >= part.start) & (self.groups < part.stop))
            values = np.zeros((len(self.groups), part.stop - part.start))
            values[members, self.groups[members] - part.start] = self.signs[members]
            yield values, members

    def split(
        self,
        respond: Callable[[np.ndarray, float | None], np.ndarray],
        targets: np.ndarray,
        whole: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the l × l matrix T that `respond(values, tol)` applies:
        T_tt, and Σ_{s≠t} T_ts targets_s.

        When exact, the second is summed without T_tt, so nothing cancels. `whole` is T @ targets,
        which saves groups a solve.
        """
        diagonal, others = np.empty(len(self.groups)), np.zeros(targets.shape)
        for values, members in self.panels():
            response = respond(values, None if self.exact else _GROUP_TOL)
            own = members, self.groups[members] % self.width
            diagonal[members] = self.signs[members] * response[own]
            if self.exact:
                response[own] = 0
                others += response @ targets[members]
        if not self.exact:
            whole = respond(targets, None) if whole is None else whole
            others = whole - diagonal[:, None] * targets
        return diagonal, others


def _tour(walk: Walk, rows: np.ndarray) -> np.ndarray:
    """The labels in an order that keeps near ones together."""
    order = hierarchy.local_order(walk, np.ones(walk.n, bool))
    position = np.empty(walk.n, np.int64)
    position[order] = np.arange(walk.n)
    return np.argsort(position[rows])
