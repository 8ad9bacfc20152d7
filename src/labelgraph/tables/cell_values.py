"""A column's cells as text, as numbers or as lists."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from types import NoneType
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import regex

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "<na>", "none", "null", "nat", "?")
_GAPS = pa.array(["", *MISSING_WORDS, *(word.upper() for word in MISSING_WORDS), "None"])
# The minus sign, and the wide digits and marks of East Asian keyboards.
_AS_ASCII = {0x2212: "-"} | {0xFEE0 + code: chr(code) for code in range(ord("+"), ord("9") + 1)}
_TRUTH = {"true": "1", "false": "0"}
# A cast that fails is slow, so it is tried on this many cells first, which spares most columns of
# words and of padded numbers the wait.
_TRIAL_CELLS = 256
# A digest or a UUID has at most this many bytes.
_ID_BYTES = 64
_AMOUNT = regex.compile(
    r"(?P<sign>[-+−(]?)(?P<before>[A-Z]{0,2}\p{Sc})?\s?(?P<number>[-+−]?\d(?:[\d.,'\s]*\d)?)"
    r"\s?(?P<after>[\p{Sc}%]|°[CF]?|\p{L}{1,3})?\)?"
)
_IN_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")
# As Python, numpy, torch and Postgres write a list.
_OPENING = re.compile(r"(?:array\(|tensor\()?[\[{]|\((?=.*, )")
_BRACKETS = re.compile(r"(?:array|tensor|np\.\w+)\(|dtype=[\w.]+|[][(){}]")


@dataclass(frozen=True)
class Marks:
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None


PLAIN = Marks()
UNCALCULATED = "a formula with no stored value"


@dataclass(frozen=True)
class FaultyCell:
    """A cell of a sheet that shows an error such as #N/A, or is `UNCALCULATED`."""

    place: str
    text: str


def text_of(cell: object) -> str:
    """A cell as typed, less surrounding spaces. A typed whole number has no ".0"."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, list | tuple | np.ndarray):
        return " ".join(map(text_of, cell))
    if isinstance(cell, FaultyCell) or pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)


def has_own_text(kind: type) -> bool:
    """Whether the text of such a value is its content. Otherwise it only describes an object."""
    plain = Number, Collection, NoneType, FaultyCell, type(pd.NA)
    return kind.__str__ is not object.__str__ or issubclass(kind, plain)


def is_binary(cell: object) -> bool:
    """Whether a cell holds the bytes of a file, such as an image, and not those of a text or id."""
    return isinstance(cell, bytes) and len(cell) > _ID_BYTES and b"\0" in cell


def is_arrow_text(cells: object) -> bool:
    """Whether these are cells of delimited text, which pyarrow can work on all at once."""
    dtype = getattr(cells, "dtype", None)
    return isinstance(dtype, pd.ArrowDtype) and dtype.kind == "U"


def is_categorical(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.ArrowDtype):
        return pa.types.is_dictionary(cells.dtype.pyarrow_dtype)
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _arrow(cells: Any) -> pa.ChunkedArray:
    return cells.array.__arrow_array__()


def as_text(cells: Iterable) -> np.ndarray:
    if is_arrow_text(cells):
        return pc.utf8_trim_whitespace(_arrow(cells)).fill_null("").to_numpy()
    return np.array([text_of(cell) for cell in cells], dtype=object)


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in case, spaces or Unicode form."""
    return " ".join(normalize("NFKC", text).casefold().split())


def words_in(cells: pd.Series) -> pd.Series:
    """The text of the cells that are neither empty nor a word for a gap, such as NA."""
    texts, gaps = as_text(cells), {"", *MISSING_WORDS}
    is_word = np.array([text.lower() not in gaps for text in texts], bool)
    return pd.Series(texts, cells.index, dtype=object)[is_word]


def as_numbers(cells: pd.Series, marks: Marks = PLAIN) -> np.ndarray:
    """The cells as floats, with NaN for each that holds no finite number."""
    if is_arrow_text(cells):
        values = _cast(cells, marks)
    elif cells.dtype == np.float32:
        values = cells.to_numpy()
    elif cells.dtype.kind in "iufb":
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    elif cells.dtype.kind in "mMc":
        values = np.full(len(cells), np.nan)
    else:
        values = _parse_each(cells, marks)
    return np.where(infinite, np.nan, values) if (infinite := np.isinf(values)).any() else values


def _cast(cells: pd.Series, marks: Marks) -> np.ndarray:
    """A whole column of text at once. Only if that fails are its cells looked at one by one."""
    texts = _arrow(cells)
    if marks.thousands:
        texts = pc.replace_substring(texts, marks.thousands, "")
    if marks.decimal != ".":
        # A point is then no part of a number, and the cast must fail on it.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), marks.decimal, ".")
    with suppress(pa.ArrowInvalid):
        return _floats(texts)
    texts = pc.utf8_trim_whitespace(texts)
    with suppress(pa.ArrowInvalid):
        return _floats(pc.if_else(pc.is_in(texts, _GAPS), None, texts))
    return _parse_each(cells, marks)


def _floats(texts: pa.ChunkedArray) -> np.ndarray:
    texts.slice(0, _TRIAL_CELLS).cast(pa.float64())
    return texts.cast(pa.float64()).to_numpy()


def _parse_each(cells: pd.Series, marks: Marks) -> np.ndarray:
    objects = cells.to_numpy(object)
    if pd.api.types.infer_dtype(objects) != "string":
        return np.array([_parse(cell, marks) for cell in objects], dtype=float)
    codes, distinct = pd.factorize(objects)
    return np.array([*(_parse(cell, marks) for cell in distinct), np.nan])[codes]


def _parse(cell: object, marks: Marks) -> float:
    if isinstance(cell, str):
        # Most texts have a space inside, and are ruled out before the slow steps.
        if " " in (text := cell.strip()) and " " not in (marks.thousands or ""):
            return np.nan
        text = text.translate(_AS_ASCII).replace(marks.thousands or "\0", "")
        # float() would read a code such as 2024_01 as a number.
        if "_" in text or (marks.decimal != "." and "." in text):
            return np.nan
        cell = _TRUTH.get(text.lower(), text.replace(marks.decimal, "."))
    elif isinstance(cell, np.ndarray):
        return np.nan
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return np.nan


def split_amount(text: str) -> tuple[str, str]:
    """The number and the unit of an amount such as $12 or 5 kg. Other text has no unit."""
    if not (found := _AMOUNT.fullmatch(text)) or bool(found["before"]) == bool(found["after"]):
        return text, ""
    number = found["number"]
    if found["before"] in ("$", "£", "¥") and _IN_THOUSANDS.fullmatch(number):
        number = number.replace(",", "")
    # Accountants put a negative amount in brackets.
    return found["sign"].replace("(", "-") + number, found["before"] or found["after"]


def as_list(cell: object) -> Any:
    """The items of a list, or of a list of numbers that was written as text. Otherwise None."""
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    # Brackets that do not match are those of an interval.
    if not isinstance(cell, str) or cell[:1] + cell[-1:] in ("(]", "[)"):
        return None
    inner, has_brackets = _BRACKETS.sub("", cell.strip()), _OPENING.match(cell.strip())
    items = inner.replace(",", " ").replace(";", " ").split()
    # With no brackets, 1,234.5 is one number, and 555 0199 a code.
    if not (has_brackets or (len(items) > 2 and inner.count(".") > len(items) / 2)):
        return None
    try:
        return np.array(items, float)
    except ValueError:
        return None
