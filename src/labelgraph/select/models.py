"""Fitted functions of a row's coordinates. They are plain arrays, so they are stored unpickled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from labelgraph._core.products import dense_product
from labelgraph._core.threads import chunks
from labelgraph._core.validation import Table, as_csr
from labelgraph._kernels import forest, spreading
from labelgraph.graph.metric import Metric
from labelgraph.select.axes import dense
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.parts import Number

# Kernel values to hold at a time: few enough for the cache.
_CACHED_VALUES = 2**19
# exp of less than this is of no weight, and would lead to subnormal numbers, which are very slow.
LEAST_EXPONENT = -40
# sinh of this is far beyond any real value, and its square is still finite.
_MOST_BEND = 100


class Model(Protocol):
    def scores(self, rows: Table) -> np.ndarray:
        """A line for each row. It may be computed in the type of the rows."""


def lowered(scores: np.ndarray, floor: float = LEAST_EXPONENT) -> np.ndarray:
    """Each row less its largest score, in float32. Scores of that type are overwritten."""
    scores = np.ascontiguousarray(scores, "f4")
    spreading.lower(scores, floor)
    return scores


def exponentiated(values: np.ndarray, floor: float = LEAST_EXPONENT) -> np.ndarray:
    """exp(clip(values, floor, 0)), in place."""
    if values.dtype != np.float32 or not values.flags.c_contiguous:
        return np.exp(np.clip(values, floor, 0, out=values), out=values)
    spreading.exponentiate(values, floor)
    return values


def squashed(scores: np.ndarray, floor: float = -np.inf) -> np.ndarray:
    """Linear scores grow without bound, but how far behind a class is matters less and less."""
    behind = lowered(scores, floor)
    behind *= -0.25
    behind += 1
    return np.negative(np.log(behind, out=behind), out=behind)


@stored("linear")
@dataclass(eq=False)
class Linear:
    weights: Table
    intercept: np.ndarray
    is_squashed: bool = False

    def scores(self, rows: Table) -> np.ndarray:
        weights = self.weights.astype(rows.dtype, copy=False)
        scores = dense_product(rows, weights)
        scores += self.intercept.astype(rows.dtype)
        return squashed(scores) if self.is_squashed else scores


def gaussian(rows: Table, centers: Table, width: float) -> np.ndarray:
    """exp(-squared distance / width), in the type of the operands."""
    if isinstance(rows, np.ndarray) and isinstance(centers, np.ndarray):
        # Measured from one of the centres, the products lose nothing to a far origin.
        rows, centers = rows - centers[0], centers - centers[0]
    exponents = dense_product(rows * (2 / width), centers.T)
    exponents -= row_norms(centers, squared=True) / width
    exponents -= row_norms(rows, squared=True)[:, None] / width
    return exponentiated(exponents)


@stored("gaussian")
@dataclass(eq=False)
class Gaussian:
    centers: Table
    width: float
    coefficients: np.ndarray
    intercept: np.ndarray

    @cached_property
    def _exponents(self) -> np.ndarray:
        """Times a row less the first centre, that gap's square and 1, it gives the exponents."""
        centers = self.centers - self.centers[0]
        parts = 2 * centers.T, -np.ones(len(centers)), -row_norms(centers, squared=True)
        return np.vstack(parts) / self.width

    def scores(self, rows: Table) -> np.ndarray:
        coefficients = self.coefficients.astype(rows.dtype)
        if sp.issparse(rows) or sp.issparse(self.centers):
            values = gaussian(rows, self.centers.astype(rows.dtype), self.width)
            return values @ coefficients + self.intercept
        rows = rows - self.centers[0].astype(rows.dtype)
        left = np.column_stack([rows, row_norms(rows, squared=True), np.ones_like(rows[:, 0])])
        right = self._exponents.astype(rows.dtype)
        scores = np.empty((len(rows), coefficients.shape[1]), rows.dtype)
        for part in chunks(len(rows), max(256, _CACHED_VALUES // len(coefficients))):
            np.matmul(exponentiated(left[part] @ right), coefficients, out=scores[part])
        scores += self.intercept.astype(rows.dtype)
        return scores


@stored("forest")
@dataclass(eq=False)
class Forest:
    """All trees' nodes in flat arrays. A leaf is its own child. Shares of classes are `rooted`."""

    roots: np.ndarray
    children: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray
    columns: np.ndarray
    depth: int
    is_rooted: bool

    @classmethod
    def of(cls, trees: list, columns: np.ndarray, is_rooted: bool) -> "Forest":
        """From the `tree_` of each of scikit-learn's trees, which were grown on these columns."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        own = np.arange(len(children))[:, None]
        children = np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None])
        used, features = np.unique(np.maximum(joined("feature"), 0), return_inverse=True)
        splits = roots, children, features, joined("threshold")
        shares, depth = joined("value")[:, :, 0].astype("f4"), max(one.max_depth for one in trees)
        return cls(*splits, shares, columns[used], depth, is_rooted)

    def __post_init__(self) -> None:
        n_splits = np.count_nonzero(self.children[:, 0] != np.arange(len(self.children)))
        if len(self.roots) + 2 * n_splits != len(self.children):
            raise ValueError("a forest has nodes that belong to no tree")

    def scores(self, rows: Table, voters: np.ndarray | None = None) -> np.ndarray:
        """The mean of all trees, or of those that `voters` marks for each row."""
        values = np.ascontiguousarray(dense(rows[:, self.columns]), np.float32)
        roots, children, features = (
            np.ascontiguousarray(part, np.int64)
            for part in (self.roots, self.children, self.features)
        )
        leaves = forest.leaves(values, roots, children, features, self.thresholds, self.depth)
        weights = np.ones(leaves.shape, "f4") if voters is None else voters.astype("f4")
        indptr = np.arange(0, leaves.size + 1, leaves.shape[1])
        shape = len(leaves), len(self.shares)
        sums = as_csr(sp.csr_array((weights.ravel(), leaves.ravel(), indptr), shape)) @ self.shares
        means = sums / np.maximum(weights.sum(axis=1, keepdims=True, dtype=float), 1)
        return np.sqrt(means) if self.is_rooted else means


@stored("straightening")
@dataclass(eq=False)
class Uncompress:
    """Gives a table's numbers as they were before `TableEncoder` compressed their tails.

    Each of the standardised `columns` z becomes (sinh(slope·z + offset) - center) / spread.
    """

    columns: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    center: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding, metric: Metric, rows: np.ndarray) -> "Uncompress | None":
        """Scaled to suit some standardised rows. It is None if no column was bent."""
        assert metric.center is not None
        bent = {
            int(np.argmax(encoding.sources == at)): part
            for at, part in enumerate(encoding.parts)
            if isinstance(part, Number) and part.knee is not None
        }
        if not bent:
            return None
        columns = np.array(list(bent))
        slope = 1 / (metric.scale[columns] * [part.scale for part in bent.values()])
        offset = slope * metric.center[columns] + [part.center for part in bent.values()]
        unscaled = cls(columns, slope, offset, np.zeros(len(bent)), np.ones(len(bent)))
        straight = unscaled(rows)[:, columns]
        # A column that is constant on these rows shows no scale; 1 is that of its knee.
        spread = np.where(np.ptp(straight, axis=0) > 0, straight.std(axis=0), 1)
        return cls(columns, slope, offset, straight.mean(axis=0), spread)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        bends = np.clip(rows[:, self.columns] * self.slope + self.offset, -_MOST_BEND, _MOST_BEND)
        rows = rows.copy()
        rows[:, self.columns] = (np.sinh(bends) - self.center) / self.spread
        return rows
