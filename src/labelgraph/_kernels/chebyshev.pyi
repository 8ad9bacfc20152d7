from numpy import ndarray

WIDTH: int

class Recurrence:
    def __init__(self, indptr: ndarray, indices: ndarray, values: ndarray) -> None: ...
    def step(
        self, latest: ndarray, earlier: ndarray, gain: float, total: ndarray, coefficient: float
    ) -> None: ...
