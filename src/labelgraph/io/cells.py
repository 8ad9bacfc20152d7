"""A column's cells as text or as numbers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelgraph.io.files import Dialect
from labelgraph.io.workbooks import FaultyCell

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "<na>", "none", "null", "?")
_GAPS = pa.array(["", *MISSING_WORDS, *(word.upper() for word in MISSING_WORDS), "None"])
_TRUTH = {"true": "1", "false": "0"}
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d[,' \u00a0\u202f]\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?")
# A cast that fails is slow, so it is tried on this many cells first, which spares most columns of
# words and of padded numbers the wait.
_TRIAL_CELLS = 256


def text_of(cell: object) -> str:
    """A cell as typed, less surrounding spaces. A typed whole number has no ".0"."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, FaultyCell) or pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_arrow_text(cells: object) -> bool:
    """Whether these are cells of delimited text, which pyarrow can work on all at once."""
    dtype = getattr(cells, "dtype", None)
    return isinstance(dtype, pd.ArrowDtype) and dtype.kind == "U"


def _arrow(cells: Any) -> pa.ChunkedArray:
    return cells.array.__arrow_array__()


def as_text(cells: Iterable) -> np.ndarray:
    if is_arrow_text(cells):
        return pc.utf8_trim_whitespace(_arrow(cells)).fill_null("").to_numpy()
    return np.array([text_of(cell) for cell in cells], dtype=object)


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in case, spaces or Unicode form."""
    return " ".join(normalize("NFKC", text).casefold().split())


def as_numbers(cells: pd.Series, dialect: Dialect) -> np.ndarray:
    """The cells as float64, with NaN for each that holds no finite number."""
    if is_arrow_text(cells):
        values = _cast(cells, dialect)
    elif cells.dtype.kind in "iufb":
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    elif cells.dtype.kind in "mMc":
        values = np.full(len(cells), np.nan)
    else:
        values = _parse_each(cells, dialect)
    return values if (finite := np.isfinite(values)).all() else np.where(finite, values, np.nan)


def _cast(cells: pd.Series, dialect: Dialect) -> np.ndarray:
    """A whole column of text at once. Only if that fails are its cells looked at one by one."""
    texts = _arrow(cells)
    if dialect.thousands:
        texts = pc.replace_substring(texts, dialect.thousands, "")
    if dialect.decimal != ".":
        # A point is then no part of a number, and the cast must fail on it.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), dialect.decimal, ".")
    with suppress(pa.ArrowInvalid):
        return _floats(texts)
    texts = pc.utf8_trim_whitespace(texts)
    with suppress(pa.ArrowInvalid):
        return _floats(pc.if_else(pc.is_in(texts, _GAPS), None, texts))
    return _parse_each(cells, dialect)


def _floats(texts: pa.ChunkedArray) -> np.ndarray:
    texts.slice(0, _TRIAL_CELLS).cast(pa.float64())
    return texts.cast(pa.float64()).to_numpy()


def _parse_each(cells: pd.Series, dialect: Dialect) -> np.ndarray:
    return np.array([_parse(cell, dialect) for cell in cells.to_numpy(object)], dtype=float)


def _parse(cell: object, dialect: Dialect) -> float:
    if isinstance(cell, str):
        text = cell.strip().replace("\u2212", "-").replace(dialect.thousands or "\0", "")
        # float() would read a code such as 2024_01 as a number.
        if "_" in text or (dialect.decimal != "." and "." in text):
            return np.nan
        cell = _TRUTH.get(text.lower(), text.replace(dialect.decimal, "."))
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return np.nan


def words_in(gaps: pd.Series, dialect: Dialect) -> pd.Series:
    """Those of a column's cells with no number that are neither empty nor a word such as NA.

    A number with another decimal mark is refused here, so that it is never filled in as a gap.
    """
    texts = pd.Series(as_text(gaps), gaps.index, dtype=object)
    is_plain = dialect.decimal == "." and not dialect.thousands
    distinct = texts.drop_duplicates()
    for line, text in distinct.items():
        if _COMMA_NUMBER.fullmatch(text if is_plain else text.replace(".", ",")):
            raise ValueError(
                f"Line {line}, column {gaps.name!r}: {text!r} is not a plain number. Name its "
                "decimal mark with --decimal, as in --decimal ',', or its thousands separator "
                "with --thousands."
            )
    return texts[~texts.isin([text for text in distinct if text.lower() in ("", *MISSING_WORDS)])]


def gap_error(gaps: pd.Series) -> ValueError:
    """Names the first of a column's cells with no number."""
    cell = gaps.iloc[0]
    if isinstance(cell, FaultyCell):
        what = f"cell {cell.place} holds {cell.text}"
    else:
        what = (
            f"{text!r} is not a finite number" if (text := text_of(cell)) else "the cell is empty"
        )
    return ValueError(
        f"Line {gaps.index[0]}, column {gaps.name!r}: {what}. Mend it, or fill such cells with the "
        "column's median by --impute, or leave the column out by --ignore."
    )
