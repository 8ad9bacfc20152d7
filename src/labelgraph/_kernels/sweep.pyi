from numpy import ndarray

class Matrix:
    def __init__(
        self, indptr: ndarray, indices: ndarray, values: ndarray, n_threads: int
    ) -> None: ...
    def multiply(self, x: ndarray) -> ndarray: ...
    def neumann(self, rhs: ndarray, x: ndarray, count: int) -> tuple[ndarray, float]: ...
    def add_sensitivity(
        self,
        left: ndarray,
        right: ndarray,
        out: ndarray,
        row_scale: ndarray | None = None,
        column_scale: ndarray | None = None,
    ) -> None: ...
