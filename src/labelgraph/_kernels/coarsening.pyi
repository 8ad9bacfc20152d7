from numpy import ndarray

class Level:
    n: int
    def __init__(
        self,
        indptr: ndarray,
        indices: ndarray,
        values: ndarray,
        leak: ndarray,
        mass: ndarray,
        damping: float,
    ) -> None: ...
    def aggregate(self, free: ndarray) -> tuple[ndarray, int]: ...
    def coarsen(
        self, group: ndarray, count: int
    ) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray]: ...

def arrange(
    indptr: ndarray,
    indices: ndarray,
    values: ndarray,
    leak: ndarray,
    damping: float,
    order: ndarray,
) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
def sort_by_group(group: ndarray, count: int) -> tuple[ndarray, ndarray]: ...
def eliminate(transitions: ndarray, leak: ndarray) -> ndarray: ...
