"""What a file's name and the user's options say about how to read it."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from labelgraph._core.exceptions import InputError

Note = Callable[[str], None]

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
# The key, in a frame's `attrs`, of the line and the count of cells of a row that is too short.
SHORTEST_ROW = "shortest row"
HEADER_HINT = "The header must be the first line; delete any title above it."
LAYOUT_HINT = "If the separator was misread, set --sep; for a title above the header, --skip-rows."


@dataclass(frozen=True)
class Dialect:
    """`sep` is one character, or a regular expression if it is longer. None asks the header."""

    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    skip_rows: int = 0
    sheet: str | None = None
    # A file of labels or edges may come from another program, and have a separator of its own.
    is_beside_table: bool = False


def kind_of(path: Path) -> str:
    """The suffix that names a file's format."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_text(path: Path, dialect: Dialect) -> str:
    """A file's text, with every kind of line ending turned into a newline."""
    encoding, flag = (
        dialect.encoding,
        "--labels-encoding" if dialect.is_beside_table else "--encoding",
    )
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read()
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            f"{flag} cp1252 or {flag} utf-16."
        ) from None
