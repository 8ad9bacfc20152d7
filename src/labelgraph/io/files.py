"""What a file's name and the user's options say about how to read it."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Note = Callable[[str], None]

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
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


def kind_of(path: Path) -> str:
    """The suffix that names a file's format."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_text(path: Path, encoding: str) -> str:
    """A file's text, with every kind of line ending turned into a newline."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            return file.read()
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
