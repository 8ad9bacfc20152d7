"""Sheets of rows for a person to label, and finding their rows again when they come back.

A spreadsheet may turn the id 007 into 7, or round a long one. So each row also has a `key`, a
digest of its id that no spreadsheet takes for a number or a date.
"""

import hashlib
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph.io.datasets import Dataset
from labelgraph.io.results import NOT_IN_A_WORKBOOK
from labelgraph.tables.cell_values import as_numbers, as_text, spelling_key
from labelgraph.tables.images import ImageCell

LABEL, ROW, KEY = "label", "row", "labelgraph_key"
GUESS, CONFIDENCE = "model_prediction", "model_confidence"
# The ids of a folder's rows, if it has none of its own. Each file counts its rows from 0.
PLACE = ["file", ROW]
# A person can take in about this many columns, and this many letters of any kind fit in a cell.
_MOST_COLUMNS, _MOST_LETTERS = 50, 16_000
# What a spreadsheet shows once it has taken a cell for a number, a date or a time.
_RETYPED = re.compile(r"[\d\s.,:/+\-eE%$]+([AP]M)?|\d+[-/ ][^\W\d]{3}.*|[^\W\d]{3}[-/ ]\d+")
# A spreadsheet may show a long number with only three digits.
_ROUNDING = 0.01


def heading(headings: Iterable[str], name: str) -> str | None:
    """The heading that is spelled just so or, failing that, one that differs only in case."""
    alike = [own for own in headings if str(own).casefold() == name.casefold()]
    return name if name in alike else next(iter(alike), None)


def keys_of(ids: pd.DataFrame) -> np.ndarray:
    joined = ("\x1f".join(row).encode(errors="replace") for row in ids.to_numpy())
    return np.array([f"k{hashlib.blake2b(row, digest_size=6).hexdigest()}" for row in joined])


def has_usable_ids(dataset: Dataset) -> bool:
    return dataset.ids.shape[1] > 0 and not dataset.ids.duplicated().any()


def sheet_of(dataset: Dataset, rows: np.ndarray, guesses: pd.DataFrame | None) -> pd.DataFrame:
    """These rows with an empty column of labels. `guesses` has a model's columns for all rows."""
    ids = dataset.ids.iloc[rows] if dataset.ids.shape[1] else pd.DataFrame()
    columns = {_free(name): cells.to_numpy() for name, cells in ids.items()}
    if not has_usable_ids(dataset):
        columns = {ROW: rows + 1} | columns
    columns[LABEL] = np.full(len(rows), "", object)
    shown = dataset.cells.iloc[rows] if dataset.cells.shape[1] else pd.DataFrame()
    # Text goes first, since it is what a person reads.
    for name in sorted(shown, key=lambda name: not _is_prose(shown[name]))[:_MOST_COLUMNS]:
        texts = dataset.shown(dataset.cells[name], rows)
        if texts.any() and not _is_embedding(shown[name]) and _free(name) not in columns:
            columns[_free(name)] = pd.Series(map(_for_a_cell, texts), dtype=object)
    for name, values in ({} if guesses is None else guesses).items():
        columns[f"model_{name}"] = values.to_numpy()[rows]
    if has_usable_ids(dataset):
        columns[KEY] = keys_of(ids)
    return pd.DataFrame(columns)


def _for_a_cell(text: str) -> str:
    fitted = NOT_IN_A_WORKBOOK.sub(" ", text[:_MOST_LETTERS])
    return ImageCell.of(fitted, text.source) if isinstance(text, ImageCell) else fitted


def headings_of(dataset: Dataset) -> set[str]:
    """Those that a sheet of this table may have, in lower case."""
    own = (_free(name) for name in (*dataset.ids, *dataset.cells))
    return {str(name).casefold() for name in (*own, LABEL, ROW, KEY, GUESS, CONFIDENCE)}


def _free(name: str) -> str:
    return f"input_{name}" if str(name).casefold() in (LABEL, ROW, KEY) else name


def _is_prose(cells: pd.Series) -> bool:
    return any(isinstance(cell, str) and " " in cell.strip() for cell in cells)


def _is_embedding(cells: pd.Series) -> bool:
    return any(isinstance(cell, np.ndarray) and cell.dtype.kind == "f" for cell in cells)


def restored_ids(sheet: pd.DataFrame, own: pd.DataFrame, ids: pd.DataFrame) -> pd.DataFrame:
    """A sheet's `own` ids, with those that a spreadsheet has retyped put back by their keys."""
    if (keyed := align(keys_of(ids), as_text(sheet[KEY]))).is_repeated.any():
        return own
    found, own = keyed.positions, own.copy()
    for at in np.flatnonzero(found >= 0):
        for column, name in enumerate(own):
            written, read = ids[name].iloc[found[at]], own.iloc[at, column]
            if _is_retyped(written, read):
                own.iloc[at, column] = written
            elif read in set(ids[name]):
                raise InputError(
                    f"Line {sheet.index[at]} has the id {read!r}, but the {KEY} of {written!r}. "
                    f"Some columns may have been sorted without the others. If the ids are right, "
                    f"delete the column {KEY}."
                )
    return own


def _is_retyped(written: str, read: str) -> bool:
    if spelling_key(read).lstrip("'") == spelling_key(written).lstrip("'"):
        return True
    old, new = as_numbers(pd.Series([written, read.replace(",", ".")]))
    if not np.isnan(old + new):
        return bool(old == new or (abs(old) > 1e10 and abs(new / old - 1) < _ROUNDING))
    is_date_like = bool(
        re.fullmatch(r"[^\W\d]{3,9}[-/ ]?\d+", written) or _RETYPED.fullmatch(written)
    )
    return is_date_like and bool(_RETYPED.fullmatch(read))


def check_same_rows(sheet: pd.DataFrame, rows: np.ndarray, cells: pd.DataFrame) -> None:
    """Rows with no id are found by their number, which holds only while the table is not sorted."""
    names = [
        name for name in cells if name.casefold() not in (LABEL, *PLACE) and heading(sheet, name)
    ]
    agree = np.ones(len(rows), bool)
    for name in names if len(rows) else ():
        ours = pd.Series(as_text(cells[name].iloc[rows])).str.lstrip("'")
        theirs = pd.Series(as_text(sheet[heading(sheet, name)])).str.lstrip("'")
        old, new = (as_numbers(one.str.replace(",", ".")) for one in (ours, theirs))
        # Text that the spreadsheet has rewritten, such as a date, proves nothing.
        is_telling = ~np.isnan(old + new) | theirs.isin(as_text(cells[name])).to_numpy()
        agree &= (
            ~is_telling | np.isclose(old, new, rtol=_ROUNDING, atol=0) | (ours == theirs).to_numpy()
        )
    if 2 * agree.sum() < len(rows):
        raise InputError(
            f"Its values are not those of the table's rows with the numbers in {ROW!r}. The table "
            "may have been sorted or changed since the sheet was made. Give the table as it was. "
            "With --id, the order of the rows would not matter."
        )
