"""Gaussian kernel ridge regression on a bounded number of centres, for any number of labels.

While every labelled row is a centre it is plain kernel ridge regression. Beyond that it is the
"subset of regressors" (Rasmussen and Williams 2006, section 8.3.1).
"""

import numpy as np
import scipy.linalg

from labelgraph._core.threads import chunks
from labelgraph.auto.axes import BLOCK_ROWS, by_blocks

# The kernel falls to exp(-1.5) at the mean squared distance. Tuned on citation networks.
_SHARPNESS = 1.5
# Keeps the factorisation possible when centres repeat.
_JITTER = 1e-9
# Scoring a million rows on 500 centres takes about two seconds.
_CENTERS, _CENTERS_PER_CLASS, _MOST_CENTERS = 500, 10, 2000


def count_centers(n_labels: int, n_classes: int) -> int:
    return min(n_labels, max(_CENTERS, _CENTERS_PER_CLASS * n_classes), _MOST_CENTERS)


class Basis:
    """Each row's kernel values at the centres, which are some of the `labelled` rows."""

    def __init__(self, rows: np.ndarray, labelled: np.ndarray, count: int) -> None:
        self.rows, self.labelled = rows, labelled
        chosen = np.linspace(0, len(labelled) - 1, count).astype(int)
        self._chosen = labelled[chosen]
        centers = rows[self._chosen].astype(float)
        self._sharpness = _SHARPNESS / (2 * centers.var(axis=0).sum() or 1)
        self._centers = 2 * self._sharpness * centers.T
        self._offsets = self._sharpness * (centers**2).sum(axis=1)
        self.penalty = self.at(self._chosen)
        parts = (self.at(labelled[part]) for part in chunks(len(labelled), BLOCK_ROWS))
        self.gram = np.zeros_like(self.penalty)
        for values in parts:
            self.gram += values.T @ values

    def at(self, positions: np.ndarray | slice, dtype: type = float) -> np.ndarray:
        """The kernel plus 1, which gives the regression an intercept."""
        rows: np.ndarray = self.rows[positions].astype(dtype)
        exponents = rows @ self._centers.astype(dtype)
        exponents -= self._offsets.astype(dtype)
        exponents -= self._sharpness * (rows**2).sum(axis=1, keepdims=True)
        # The floor keeps float32 clear of subnormal numbers, which are very slow.
        np.exp(np.clip(exponents, -40, 0, out=exponents), out=exponents)
        exponents += 1
        return exponents


class Ridge:
    """The fit of `targets`, one row for each of the basis's labelled rows."""

    def __init__(self, basis: Basis, targets: np.ndarray, noise: float) -> None:
        self.basis, self.targets = basis, targets
        normal = basis.gram + noise * basis.penalty
        normal.flat[:: len(normal) + 1] += _JITTER * normal.diagonal().mean()
        # In these coordinates the normal equations have the identity for their matrix.
        lower = scipy.linalg.cholesky(normal, lower=True)
        self._whitening = scipy.linalg.solve_triangular(lower, np.eye(len(lower)), lower=True).T
        parts = chunks(len(targets), BLOCK_ROWS)
        moments = sum(basis.at(basis.labelled[part]).T @ targets[part] for part in parts)
        self._weights = self._whitening.T @ moments

    def _design(self, positions: np.ndarray | slice) -> np.ndarray:
        return self.basis.at(self.basis.labelled[positions]) @ self._whitening

    def _weights_without(self, design: np.ndarray, block: np.ndarray) -> np.ndarray:
        """The fit without a block of labels, by Woodbury's identity in the smaller dimension."""
        errors = self.targets[block] - design @ self._weights
        if len(design) < design.shape[1]:
            hat = design @ design.T
            return self._weights - design.T @ np.linalg.solve(np.eye(len(hat)) - hat, errors)
        rest = np.eye(design.shape[1]) - design.T @ design
        return self._weights - np.linalg.solve(rest, design.T @ errors)

    def held_out(self, blocks: list[np.ndarray] | None) -> np.ndarray:
        """Each label's scores without its block, or without itself alone."""

        def alone(part: slice) -> np.ndarray:
            design, targets = self._design(part), self.targets[part]
            leverage = (design**2).sum(axis=1, keepdims=True)
            return targets - (targets - design @ self._weights) / (1 - leverage)

        scores = by_blocks(alone, len(self.targets))
        for block in blocks or ():
            if len(block) > 1:
                design = self._design(block)
                scores[block] = design @ self._weights_without(design, block)
        return scores

    def scores(self, without: np.ndarray | None = None) -> np.ndarray:
        """The scores of all rows, perhaps from the fit without some labels."""
        weights = self._weights
        if without is not None:
            weights = self._weights_without(self._design(without), without)
        basis, coefficients = self.basis, (self._whitening @ weights).astype("f4")
        scores = by_blocks(lambda part: basis.at(part, np.float32) @ coefficients, len(basis.rows))
        return scores.astype(float)
