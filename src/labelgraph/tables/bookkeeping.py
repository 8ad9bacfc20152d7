"""The parts of a table that are no data: numbers that only name the rows, and a row of totals."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.tables.cell_values import as_text, spelling_key
from labelgraph.tables.columns import DISTINCT_SHARE, FEW_VALUES, Reading

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|idx|row|rownames?)\W*$|^id[\W_]|^unnamed)|[a-z]I[Dd]$")
# These also end the names of quantities, as in reynolds_number and price_index.
_NUMBER_NAME = re.compile(r"(?i)(^|[\W_])(index|key|no|nr|number)\W*$")
_QUANTITY_NAME = re.compile(r"(?i)(^|[\W_])(rank|year|month|week|day|hour|time|age)s?($|[\W_])")
# A count of the rows may skip some that were deleted, and then spans up to so many times the rows.
_MOST_SPAN = 1.5
# Codes have one length, of five digits or more. Shorter numbers often have one by chance.
_LEAST_CODE = 10_000
# Measurements do not repeat this many times less often than chance says.
_RARE = 10
# More columns than this that hold each number once are ranks.
_MOST_COUNTS = 2
_TOTALS = ("total", "totals", "grand total", "sum")


def find_ids(names: list, columns: Mapping[int, np.ndarray]) -> list[int]:
    """The columns of numbers that count the rows, or are distinct under a name such as "id"."""
    named, counts = [], []
    for at, values in columns.items():
        name = str(names[at])
        if (is_named_id := _ID_NAME.search(name)) or _NUMBER_NAME.search(name):
            known = values[~np.isnan(values)]
            is_distinct = len(np.unique(known)) > DISTINCT_SHARE * len(known)
            if is_distinct and not (known % 1).any() and (is_named_id or _is_serial(known)):
                named.append(at)
        elif _counts_rows(values) and not _QUANTITY_NAME.search(name):
            counts.append(at)
    return named + counts if len(counts) <= _MOST_COUNTS else named


def _is_serial(numbers: np.ndarray) -> bool:
    """Whether whole numbers were issued, and not measured: they avoid each other, or are codes.

    Among n measurements, about n² / (2 × their range) pairs are equal.
    """
    low, high, count = float(numbers.min()), float(numbers.max()), len(numbers)
    n_repeats, expected = count - len(np.unique(numbers)), count**2 / (2 * (high - low + 1))
    are_codes = n_repeats == 0 and low >= _LEAST_CODE and len(f"{low:.0f}") == len(f"{high:.0f}")
    return are_codes or high - low < _MOST_SPAN * count or (n_repeats + 1) * _RARE < expected


def _counts_rows(values: np.ndarray) -> bool:
    """In any order, so that sorting the rows changes nothing. The first few rule out most."""
    first = values[:FEW_VALUES]
    if (first % 1).any() or len(set(first.tolist())) < FEW_VALUES:
        return False
    is_dense = float(values.max()) - float(values.min()) < _MOST_SPAN * len(values)
    return is_dense and not (values % 1).any() and len(np.unique(values)) == len(values)


def refuse_named_total(frame: pd.DataFrame, reading: Reading) -> None:
    """Refuse a last row that is called Total, in a column or in the index, where no other is."""
    worded = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"]
    for cells in [frame.index, *(frame.iloc[:, at] for at in worded)] if len(frame) > 2 else ():
        last = cells[-1] if isinstance(cells, pd.Index) else cells.iloc[-1]
        is_total = isinstance(last, str) and spelling_key(last).rstrip(":") in _TOTALS
        if is_total and (as_text(cells) == last.strip()).sum() == 1:
            raise _total_error(frame.index[-1], f"is called {last.strip()!r}", reading)


def refuse_sums(columns: Iterable[np.ndarray], index: pd.Index, reading: Reading) -> None:
    """Refuse a last row whose every number is the sum of those above it, whatever it is called."""
    stands_out = False
    for values in columns if len(index) >= FEW_VALUES else ():
        if not np.isnan(last := float(values[-1])):
            above = np.nan_to_num(values[:-1].astype(float))
            if not np.isclose(last, above.sum(), rtol=1e-4, atol=0):
                return
            # A few small counts may add up to the last by chance.
            if 2 * np.count_nonzero(above) > FEW_VALUES and abs(last) > abs(above).max():
                stands_out = True
    if stands_out:
        raise _total_error(index[-1], "holds the sums of the others", reading)


def _total_error(row: Any, finding: str, reading: Reading) -> InputError:
    return InputError(
        f"{reading.row_word} {row}, the last, {finding}. Delete it if it is a total. If it is "
        "data, move it up, so that it is not the last row."
    )
