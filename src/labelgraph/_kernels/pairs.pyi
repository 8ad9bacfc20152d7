from numpy import ndarray

EMPTY_KEY: int
MOST_COLUMNS: int

def encode(rows: ndarray) -> ndarray: ...
def decoded_sums(codes: ndarray, groups: ndarray, n_groups: int) -> ndarray: ...
def route(
    centers: ndarray, starts: ndarray, codes: ndarray, probes: ndarray, lists: ndarray, wanted: int
) -> None: ...
def visit(
    codes: ndarray,
    lists: ndarray,
    locks: ndarray | None,
    starts: ndarray,
    most_hosts: int,
    first: int,
    probes: ndarray,
) -> None: ...
def join(codes: ndarray, lists: ndarray, locks: ndarray | None, runs: ndarray) -> None: ...
def add_reverse(forward: ndarray, reverse: ndarray, counts: ndarray) -> None: ...
def descend(
    codes: ndarray, lists: ndarray, locks: ndarray | None, forward: ndarray, reverse: ndarray
) -> None: ...
