from numpy import ndarray

CRITERIA: tuple[str, ...]

def importance(criterion: str, scores: ndarray, active: ndarray) -> ndarray: ...
def iterate(
    indptr: ndarray,
    indices: ndarray,
    values: ndarray,
    criterion: str,
    active: ndarray,
    source: ndarray | None,
    damping: float,
    n_reached: int,
    scores: ndarray,
    count: int,
    tol: float,
    n_threads: int,
) -> tuple[int, float]: ...
