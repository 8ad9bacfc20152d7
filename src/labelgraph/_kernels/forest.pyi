from numpy import ndarray

def leaves(
    values: ndarray,
    roots: ndarray,
    children: ndarray,
    features: ndarray,
    thresholds: ndarray,
    depth: int,
) -> ndarray: ...
