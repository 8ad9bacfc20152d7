from numpy import ndarray

def lazy_step(
    indptr: ndarray,
    indices: ndarray,
    chances: ndarray,
    x: ndarray,
    rest: float,
    out: ndarray,
    start: int,
    stop: int,
) -> None: ...
def add_product(
    indptr: ndarray,
    indices: ndarray,
    values: ndarray,
    right_indptr: ndarray,
    right_indices: ndarray,
    right_values: ndarray,
    out: ndarray,
) -> None: ...
def lower(scores: ndarray, floor: float) -> None: ...
def exponentiate(values: ndarray, floor: float) -> None: ...
