"""The two kernels, from squared lengths to log-weights, and their derivatives."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from labelgraph._core.exceptions import warn
from labelgraph._core.threads import chunks, parallel_map
from labelgraph.graph.edges import Edges
from labelgraph.linalg.walk import row_maxima
from labelgraph.storage.records import stored

KERNELS = ("local", "gaussian")
# An edge of typical length then has the weight exp(-2), and one twice as long next to none.
LOCAL_SHARPNESS = 2.0
# float64 reaches down to about exp(-708). A row's best edge is kept within this much of the largest
# log-weight, which leaves room for its other edges.
_LOG_RANGE = 600.0
# Edges in one task, whose exponentials take about a millisecond.
_RUN = 2**17


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


@stored("kernel")
@dataclass(eq=False)
class Kernel:
    """Gaussian: log w = -t·d². Local: log w = -t·2d²/(s_i + s_j). t is the `sharpness`.

    s_i, in `widths`, is the mean d² over row i's edges, leaving out those to its own copies.
    """

    sharpness: float
    widths: np.ndarray | None = None

    @classmethod
    def on(cls, edges: Edges, squared: np.ndarray, kind: str, sharpness: float) -> "Kernel":
        if kind == "gaussian":
            return cls(sharpness)
        return cls(sharpness, _ratio(*edges.row_sums(squared)))

    @classmethod
    def weighing(
        cls, edges: Edges, squared: np.ndarray, kind: str, sharpness: float
    ) -> tuple["Kernel", sp.csr_array]:
        """The kernel and the weights. Every graph that has distances gets its weights here."""
        kernel = cls.on(edges, squared, kind, sharpness)
        return kernel, weight_matrix(edges, kernel.log_weights(edges, squared))

    def log_weights(self, edges: Edges, squared: np.ndarray) -> np.ndarray:
        if self.widths is None:
            return -self.sharpness * squared
        return edges.over_ends(squared, self.widths, -2 * self.sharpness)

    def pull_back(self, edges: Edges, squared: np.ndarray, by_log: np.ndarray) -> np.ndarray:
        """The derivative in each d², given that in each log-weight; it passes through s too."""
        if self.widths is None:
            return -self.sharpness * by_log
        direct = edges.over_ends(by_log, self.widths, -2 * self.sharpness)
        by_width = edges.row_sums(direct * edges.over_ends(squared, self.widths, -1))[0]
        per_edge = _ratio(by_width, edges.row_sums(squared)[1])
        return direct + per_edge[edges.first] + per_edge[edges.second]

    def shares(self, squared: sp.csr_array) -> sp.csr_array:
        """New rows' weights on the fitted rows at these squared distances, summing to 1.

        A new row that equals fitted rows is those rows, and takes their result alone.
        """
        counts, values = np.diff(squared.indptr), squared.data
        row = np.repeat(np.arange(len(counts)), counts)
        if self.widths is None:
            logs = -self.sharpness * values
        else:
            own = _ratio(np.bincount(row, values, len(counts)), counts)
            logs = -2 * self.sharpness * _ratio(values, own[row] + self.widths[squared.indices])
        has_copy = row_maxima(squared.indptr, -values) == 0
        logs = np.where(has_copy[row] & (values > 0), -np.inf, logs)
        weights = np.exp(logs - row_maxima(squared.indptr, logs)[row])
        weights /= np.bincount(row, weights, len(counts))[row]
        return sp.csr_array((weights, squared.indices, squared.indptr), shape=squared.shape)


def weight_matrix(edges: Edges, log_weights: np.ndarray) -> sp.csr_array:
    """exp(log_weights), shifted only where it would underflow. It may overwrite `log_weights`."""
    if log_weights.min(initial=0) > -_LOG_RANGE:
        runs = [log_weights[run] for run in chunks(len(log_weights), _RUN)]
        list(parallel_map(lambda run: np.exp(run, out=run), runs))
        return edges.matrix(log_weights)
    logs = edges.matrix(log_weights)
    best = row_maxima(logs.indptr, logs.data)
    shift = 0.0 if best[np.isfinite(best)].min() > -_LOG_RANGE else log_weights.max()
    # All edges of a row too light for float64 rise together, which keeps that row's own walk.
    lift = np.maximum(0, shift - _LOG_RANGE - best)
    edge_lift = np.maximum(lift[edges.first], lift[edges.second])
    if np.minimum(lift[edges.first], lift[edges.second]).any():
        warn(
            "The bandwidth is so small that some weights underflow to zero. They were raised, to "
            "keep their rows connected. To avoid that, use a larger bandwidth or kernel='local'."
        )
    return edges.matrix(np.exp(np.maximum(log_weights - shift + edge_lift, -700)))
