"""Checks of feature tables and sparse matrices. Nothing here changes the caller's arrays."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_array

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError, checking_input
from labelgraph._core.frames import as_pandas
from labelgraph._core.threads import chunks, parallel_map
from labelgraph._kernels.distances import DTYPES

Table: TypeAlias = np.ndarray | sp.csr_array


def count_rows(X: Any) -> int:
    if hasattr(X, "number_of_edges") or type(X).__name__ == "Graph":
        raise InputError(
            "X is a network, not a table. Give it as the graph, as in "
            "GraphClassifier(Graph(network)).fit(None, y)."
        )
    if hasattr(X, "shape"):
        shape = X.shape
    else:
        # The items of a list may differ in length.
        shape = (len(X),) if isinstance(X, list | tuple) else np.asarray(X, dtype=object).shape
    if not shape:
        raise InputError(
            "X must be a table, such as an array or a frame, with one row per item; got "
            f"{type(X).__name__}."
        )
    limits.refuse_above(limits.MAX_ROWS, shape[0], "rows")
    return shape[0]


def refuse_edge_list(X: Any, y: Any, n_rows: int) -> None:
    """Pairs of ids, of another length than the labels, are most likely a network."""
    if (
        not isinstance(y, list | pd.Series | np.ndarray)
        or getattr(y, "ndim", 1) == 0
        or len(y) == n_rows
    ):
        return
    pairs = np.asarray(X[:1]) if isinstance(X, np.ndarray | pd.DataFrame | list) else np.empty(0)
    if pairs.shape in ((1, 2), (1, 3)) and pairs.dtype.kind in "iuOU":
        raise InputError(
            "",
            f"X and y differ in length: X has {n_rows} rows, y has {len(y)} labels. If X is a "
            "list of edges, give it as the graph, as in GraphClassifier(Graph.from_edges(X)).",
            flags=f"The table has {n_rows} rows, but there are {len(y)} labels. If it is a list "
            "of edges, give it to --edges.",
        )


def _in_range(indices: np.ndarray, stop: int) -> bool:
    return indices.size == 0 or (indices.min() >= 0 and indices.max() < stop)


def _is_well_formed(matrix: Any) -> bool:
    if matrix.format == "coo":
        return all(
            axis.shape == matrix.data.shape and _in_range(axis, size)
            for axis, size in zip(matrix.coords, matrix.shape, strict=True)
        )
    if matrix.format not in ("csr", "csc", "bsr"):
        return True
    major, minor = np.floor_divide(matrix.shape, getattr(matrix, "blocksize", 1))
    if matrix.format == "csc":
        major, minor = minor, major
    indptr = matrix.indptr
    return (
        indptr.shape == (major + 1,)
        and indptr[0] == 0
        and (indptr[1:] >= indptr[:-1]).all()
        and indptr[-1] <= len(matrix.indices) == len(matrix.data)
        and _in_range(matrix.indices[: indptr[-1]], minor)
    )


def as_csr(matrix: Any) -> sp.csr_array:
    """A CSR view of any sparse matrix, checked first: scipy's own loops trust their indices."""
    if matrix.ndim != 2:
        raise InputError(f"Expected a 2D sparse matrix; got shape {matrix.shape}.")
    if not _is_well_formed(matrix):
        raise InputError(
            "The sparse matrix is malformed: its indices do not fit its shape. Build it again "
            "from its rows, columns and values."
        )
    if matrix.dtype.kind == "c":
        raise InputError(
            "Complex data not supported. Give the real and imaginary parts as columns."
        )
    return sp.csr_array(matrix)


def canonical(matrix: sp.csr_array) -> sp.csr_array:
    """The matrix with sorted indices and repeated entries summed; a copy if that changes it."""
    if not matrix.has_canonical_format:
        matrix = matrix.astype(np.result_type(matrix.dtype, np.float32), copy=True)
        matrix.sum_duplicates()
    return matrix


def read_only(values: Any) -> Any:
    """A view of an array or a CSR matrix, through which nothing can be written."""
    if sp.issparse(values):
        parts = values.data, values.indices, values.indptr
        return sp.csr_array(tuple(map(read_only, parts)), shape=values.shape)
    view = values.view()
    view.flags.writeable = False
    return view


def locate(table: Table, is_bad: Any, names: Any = None) -> tuple[Any, str]:
    """The first value for which `is_bad` holds, and its place in words."""
    if isinstance(table, np.ndarray):
        part = next(part for part in chunks(len(table), 4096) if is_bad(table[part]).any())
        row, column = np.argwhere(is_bad(table[part]))[0] + (part.start, 0)
        value = table[row, column]
    else:
        entry = np.flatnonzero(is_bad(table.data))[0]
        row = np.searchsorted(table.indptr, entry, side="right") - 1
        column, value = table.indices[entry], table.data[entry]
    named = "" if names is None or names[column] == column else f" ({names[column]!r})"
    return value, f"row {row}, column {column}{named}"


def check_values(
    table: Table, what: str, names: Any = None, *, bounded: bool = True, gaps: bool = False
) -> None:
    """Refuse infinity, NaN unless `gaps`, and if `bounded` what float64 cannot square."""
    values = table if isinstance(table, np.ndarray) else table.data
    if values.dtype.kind != "f" or values.size == 0:
        return
    parts = chunks(len(values), max(1, 2**18 * len(values) // values.size))

    def extremes(part: slice) -> tuple[Any, Any]:
        block = values[part]
        if np.isnan(least := block.min()) and gaps:
            block = np.where(np.isnan(block), 0, block)
            least = block.min()
        return least, block.max()

    largest = float(np.max(np.abs(list(parallel_map(extremes, parts)))))
    if not np.isfinite(largest):
        value, place = locate(table, np.isinf if gaps else lambda block: ~np.isfinite(block), names)
        found = "NaN" if np.isnan(value) else "infinity"
        raise _bad_values(what, f"contains {found} at {place}. Replace it with a finite number.")
    if bounded and largest > limits.MAX_MAGNITUDE:
        value, place = locate(table, lambda block: abs(block) > limits.MAX_MAGNITUDE, names)
        raise _bad_values(
            what,
            f"contains {value:g} at {place}, above the limit of {limits.MAX_MAGNITUDE:g}. "
            "Correct that value, or rescale its column.",
        )
    if bounded and 0 < largest < 1 / limits.MAX_MAGNITUDE:
        raise _bad_values(
            what, f"has only values below the limit of {1 / limits.MAX_MAGNITUDE:g}; rescale it."
        )


def _bad_values(what: str, finding: str) -> InputError:
    on_the_command_line = {"X": "The table", "y": "The target"}.get(what, what)
    return InputError("", f"{what} {finding}", flags=f"{on_the_command_line} {finding}")


def _frame_values(frame: pd.DataFrame) -> Any:
    # Where the value that is left out is NaN, it is a gap and not a zero.
    fills = [dtype.fill_value for dtype in frame.dtypes if isinstance(dtype, pd.SparseDtype)]
    if 0 < len(fills) == frame.shape[1] and all(fill is not pd.NA and fill == 0 for fill in fills):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiuc" for dtype in frame.dtypes):
        return frame.to_numpy()
    values = np.empty(frame.shape)
    for position, (name, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "mM":
                raise TypeError("it holds times")
            # float() would read a code such as 2024_01 as a number.
            texts = column if column.dtype.kind in "OU" else ()
            if code := next((one for one in texts if isinstance(one, str) and "_" in one), None):
                raise ValueError(f"it holds {code[:40]!r}")
            values[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Column {name!r} of X is not numeric ({error}). Drop it, or use TableEncoder or "
                "GraphClassifier, which encode it."
            ) from None
    return values


def check_features(X: Any, *, gaps: bool = False) -> Table:
    """X as an array or CSR matrix that the kernels can read, copied only if they cannot."""
    count_rows(X := as_pandas(X))
    names = None
    if isinstance(X, pd.DataFrame):
        names, X = list(X.columns), _frame_values(X)
    elif np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    X = canonical(as_csr(X)) if sp.issparse(X) else X
    with checking_input():
        table = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    limits.refuse_above(limits.MAX_FEATURES, table.shape[1], "features")
    if table.dtype == bool and not sp.issparse(table):
        table = table.view(np.uint8)
    if table.dtype not in DTYPES or (not sp.issparse(table) and not table.flags.aligned):
        table = table.astype(np.float32 if table.dtype.itemsize <= 2 else np.float64)
    check_values(table, "X", names, gaps=gaps)
    return table
