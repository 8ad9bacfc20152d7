"""A small model that learns to give the blend's distributions from a row's features alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from labelgraph._core.blocks import by_blocks
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.select.anonymity import rounded, trimmed
from labelgraph.select.axes import coordinates
from labelgraph.storage.records import stored

# These were tried on the tuning sets of benchmarks.afterwards. Dense rows get a hidden layer. Texts
# need none, and take fewer and larger steps, since each moves every weight.
_HIDDEN = 128
_DENSE_BATCH, _DENSE_STEPS, _DENSE_RATE = 128, (1500, 8000), 0.01
_SPARSE_BATCH, _SPARSE_STEPS, _SPARSE_RATE = 512, (100, 1000), 0.1
# Within those bounds on the steps, each row is seen about so many times.
_DENSE_PASSES, _SPARSE_PASSES = 40, 12
# A dense row is moved by up to this share of the way to a neighbour, and its target with it.
_MOST_MIXED = 0.5


@stored("student")
@dataclass(eq=False)
class Student:
    """softmax(x @ weights + intercept + max(x @ inward - thresholds, 0) @ outward).

    x holds some `columns` of the row under a `metric`. Dense ones are standardised, and their tails
    compressed. The `usual_row` has the rounded medians that fill gaps. Of sparse rows, `inward`
    takes only the last columns, which are the plain ones beside a text.
    """

    classes: np.ndarray
    usual_row: Table
    metric: Metric
    columns: np.ndarray
    center: np.ndarray | None
    scale: np.ndarray | None
    weights: np.ndarray
    intercept: np.ndarray
    inward: np.ndarray
    thresholds: np.ndarray
    outward: np.ndarray
    agreement: float = np.nan

    @classmethod
    def linear(
        cls, classes: np.ndarray, metric: Metric, columns: np.ndarray, n_plain: int = 0
    ) -> "Student":
        """An untrained one for sparse rows. Only the last `n_plain` columns get a hidden layer."""
        empty_row, zeros = sp.csr_array((1, len(metric.scale))), _zeros(columns, n_plain, classes)
        return cls(classes, empty_row, metric, columns, None, None, *zeros)

    @classmethod
    def network(
        cls,
        classes: np.ndarray,
        sample: Table,
        metric: Metric,
        columns: np.ndarray | None,
        is_even: bool,
    ) -> "Student":
        """An untrained one. With `is_even`, all columns are scaled by one factor."""
        rows = trimmed(_dense(coordinates(metric, sample)))
        columns = np.arange(rows.shape[1]) if columns is None else columns
        center, spread = rows.mean(axis=0)[columns], rows.std(axis=0)[columns]
        is_plain = is_even | (np.ptp(rows, axis=0)[columns] == 0)
        scale = 1 / np.where(is_plain, np.sqrt(np.mean(spread**2)) or 1, spread)
        usual = sp.csr_array((1, sample.shape[1]))
        if isinstance(sample, np.ndarray):
            usual = rounded(np.median(sample, axis=0, keepdims=True), trimmed(sample).std(axis=0))
        return cls(
            classes, usual, metric, columns, center, scale, *_zeros(columns, len(columns), classes)
        )

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.weights, self.intercept, self.inward, self.thresholds, self.outward]

    def inputs(self, table: Table) -> Table:
        rows = coordinates(self.metric, table)[:, self.columns]
        if self.center is None:
            return rows
        return np.arcsinh((_dense(rows) - self.center) * self.scale)

    def _plain(self, rows: Table) -> Table:
        return rows[:, rows.shape[1] - len(self.inward) :]

    def _forward(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(self._plain(rows) @ self.inward - self.thresholds, 0)
        return hidden, softmax(rows @ self.weights + self.intercept + hidden @ self.outward, axis=1)

    def distributions(self, table: Table) -> np.ndarray:
        return by_blocks(
            lambda part: self._forward(self.inputs(table[part]))[1], table.shape[0], float
        )

    def _gradient(self, rows: Table, targets: np.ndarray) -> list[np.ndarray]:
        """That of the mean cross-entropy, in each of the parameters."""
        hidden, chances = self._forward(rows)
        errors = (chances - targets) / np.float32(len(targets))
        back = errors @ self.outward.T * (hidden > 0)
        inward = self._plain(rows).T @ back
        return [rows.T @ errors, errors.sum(0), inward, -back.sum(0), hidden.T @ errors]

    def train(self, table: Table, targets: np.ndarray, neighbors: np.ndarray, seed: int) -> None:
        """By Adam (Kingma and Ba, 2015), with a rate that falls to 0."""
        rng, n_rows, is_linear = np.random.default_rng(seed), len(targets), self.center is None
        if is_linear:
            rows = sp.csr_array(self.inputs(table), dtype="f4")
            size, bounds, passes, rate = _SPARSE_BATCH, _SPARSE_STEPS, _SPARSE_PASSES, _SPARSE_RATE
        else:
            rows = by_blocks(lambda part: self.inputs(table[part]), n_rows, np.float32)
            size, bounds, passes = _DENSE_BATCH, _DENSE_STEPS, _DENSE_PASSES
            rate = _DENSE_RATE * min(1, 8 / np.sqrt(rows.shape[1]))
        self.inward[:] = rng.standard_normal(self.inward.shape) / np.sqrt(len(self.inward))
        self.thresholds[:] = rng.standard_normal(len(self.thresholds)) / 2
        targets, n_steps = targets.astype("f4"), int(np.clip(passes * n_rows // size, *bounds))
        moments = [np.zeros((2, *one.shape), "f4") for one in self.parameters]
        for step in track(range(1, n_steps + 1), "training the small model"):
            picks = rng.integers(n_rows, size=size)
            batch, wanted = rows[picks], targets[picks]
            if not is_linear:
                others = neighbors[picks, rng.integers(neighbors.shape[1], size=size)]
                mixed = _MOST_MIXED * rng.random((size, 1), np.float32)
                batch += mixed * (rows[others] - batch)
                wanted += mixed * (targets[others] - wanted)
            length = rate * (1 - step / n_steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            gradient = self._gradient(batch, wanted)
            for value, (mean, square), slope in zip(
                self.parameters, moments, gradient, strict=True
            ):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope * slope + 1e-20 - square)
                value -= np.float32(length) * mean / (np.sqrt(square) + 1e-5)


def _zeros(columns: np.ndarray, n_plain: int, classes: np.ndarray) -> Any:
    m, c, n_hidden = len(columns), len(classes), _HIDDEN if n_plain else 0
    shapes = (m, c), (c,), (n_plain, n_hidden), (n_hidden,), (n_hidden, c)
    return tuple(np.zeros(shape, "f4") for shape in shapes)


def _dense(rows: Table) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()
