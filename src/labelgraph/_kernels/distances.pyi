from numpy import dtype, ndarray

DTYPES: tuple[dtype, ...]

class Rows:
    def __init__(
        self,
        data: ndarray,
        scale: ndarray,
        row_scale: ndarray | None = None,
        take: ndarray | None = None,
        indptr: ndarray | None = None,
        indices: ndarray | None = None,
    ) -> None: ...

def narrow(rows: Rows, ids: ndarray, center: ndarray, gain: ndarray) -> ndarray: ...
def scan(
    points: Rows,
    center: ndarray,
    gain: ndarray,
    members: ndarray,
    cell_starts: ndarray,
    queries: ndarray,
    probes: ndarray,
    scores: ndarray,
    ids: ndarray,
    quantized: bool,
) -> None: ...
def rank(
    queries: Rows, query_ids: ndarray, points: Rows, candidates: ndarray, k: int, skip_self: bool
) -> tuple[ndarray, ndarray]: ...
def edge_lengths(rows: Rows, first: ndarray, second: ndarray, n_threads: int) -> ndarray: ...
def feature_sums(
    rows: Rows, first: ndarray, second: ndarray, coefficients: ndarray, n_threads: int
) -> ndarray: ...
