"""Starts for a sequence of solves that is repeated on a graph whose weights change a little."""

import numpy as np


class Starts:
    """Each solve starts from the solution that the same solve had the last time."""

    def __init__(self) -> None:
        self._earlier: list[np.ndarray] = []
        self._latest: list[np.ndarray] = []

    def rewind(self) -> "Starts":
        """Begin the sequence again."""
        self._earlier, self._latest = self._latest[::-1], []
        return self

    def take(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """The next start. If the sequences differ it may be a poor one, which only costs steps."""
        start = self._earlier.pop() if self._earlier else None
        return start if start is not None and start.shape == shape else None

    def keep(self, solution: np.ndarray) -> None:
        self._latest.append(solution.copy())
