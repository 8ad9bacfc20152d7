from numpy import ndarray

class Level:
    n: int
    def __init__(
        self,
        indptr: ndarray,
        indices: ndarray,
        values: ndarray,
        leak: ndarray,
        damping: float,
        n_threads: int,
    ) -> None: ...
    def aggregate(self, mass: ndarray, free: ndarray) -> tuple[ndarray, int]: ...
    def coarsen(
        self, mass: ndarray, group: ndarray, count: int
    ) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray]: ...
    def arrange(self, order: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...

def sort_by_group(group: ndarray, count: int) -> tuple[ndarray, ndarray]: ...
def eliminate(transitions: ndarray, leak: ndarray) -> ndarray: ...
