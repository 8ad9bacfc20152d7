import numpy as np

class Level:
    def __init__(
        self, indptr: np.ndarray, indices: np.ndarray, chances: np.ndarray, n_threads: int
    ) -> None: ...
    def partners(self, appeal: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def merged(
        self, group: np.ndarray, share: np.ndarray, members: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
