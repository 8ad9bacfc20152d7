"""What a file's name and the user's options say about how to read it."""

import codecs
import errno
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from labelgraph._core.exceptions import InputError

Note = Callable[[str], None]

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
JSON_LINES, SVMLIGHT = (".jsonl", ".ndjson"), (".svm", ".svmlight", ".libsvm")
MATRICES = (".npy", ".npz", ".h5ad", *SVMLIGHT)
# A file with any other ending is tried as delimited text.
_KNOWN = ("", ".csv", ".tsv", ".txt", *JSON_LINES, *PARQUET, *WORKBOOKS, *MATRICES)
# The key, in a frame's `attrs`, of its shortest row, if any is too short.
SHORTEST_ROW = "shortest row"
# The key of the columns that were the index of the frame which a Parquet file was written from.
INDEX = "index"
LAYOUT_HINT = (
    "If the columns were misread, name the separator with --sep, skip a title with --skip-rows, or "
    "choose a workbook's tab with --sheet."
)

# Text has none of these bytes at its start, unless it is UTF-16 with a byte-order mark.
_BINARY, _HEAD_BYTES = re.compile(rb"[\x01-\x08]|\0\0\0\0"), 4096
# What the libraries raise on bytes that are not what they expect. Bad XML is a SyntaxError.
_DAMAGE = (ValueError, EOFError, LookupError, SyntaxError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Dialect:
    """`sep` is one character, or a regular expression if it is longer. None asks the header."""

    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    skip_rows: int = 0
    sheet: str | None = None
    date_order: str | None = None
    # A file of labels or edges may come from another program, and have a separator of its own.
    is_beside_table: bool = False


class ShortRow(NamedTuple):
    line: int
    n_values: int
    # Whether most rows that end in an empty value write it. This one may then have lost any value.
    is_odd: bool


def kind_of(path: Path) -> str:
    """The suffix that names a file's format."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def reading(path: Path, *, is_table: bool = True) -> Iterator[None]:
    """Name the file in the errors of the libraries that read it, and its ending if unknown."""
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            # The system failed, which says nothing about the file's content.
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        cause = error.with_flags if isinstance(error, InputError) else str(error)
        if is_table and kind_of(path) not in _KNOWN and path.is_file():
            cause = (
                f"The ending {kind_of(path)} is not one of the formats that are read: "
                f"{', '.join(_KNOWN[1:])}. If the file is in another format, convert it. Read as "
                f"delimited text, it gave this error. {cause}"
            )
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from None


def read_text(path: Path, dialect: Dialect) -> str:
    """A file's text, with every kind of line ending turned into a newline."""
    opener = gzip.open if is_gzipped(path) else open
    with suppress(UnicodeError), opener(path, "rt", encoding=dialect.encoding) as file:
        if "\0" not in (text := file.read())[:_HEAD_BYTES].lstrip().partition("\n")[0]:
            return text
    with opener(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if _BINARY.search(head) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(
            f"{path} is a binary file, not text. A format is known by its suffix: if this is a "
            "workbook, Parquet or gzip, name it .xlsx, .parquet or .csv.gz. "
            "Otherwise export it as CSV."
        )
    flag = "--labels-encoding" if dialect.is_beside_table else "--encoding"
    raise InputError(
        f"{path} is not {dialect.encoding.removesuffix('-sig')} text. Name its encoding, as in "
        f"{flag} cp1252 or {flag} utf-16."
    )
