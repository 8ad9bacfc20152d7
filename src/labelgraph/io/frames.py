"""Tables with named columns, read by pandas a run of rows at a time.

Each frame's index is the number of its line, or row, in the file.
"""

import csv
import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd

_CHUNK_ROWS = 4096
LAYOUT_HINT = "If the separator was misread, set --sep; for a title above the header, --skip-rows."


@dataclass(frozen=True)
class Dialect:
    sep: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    skip_rows: int = 0
    sheet: str | None = None


def kind_of(path: Path) -> str:
    """The suffix that names a file's format."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_text(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding)


def encoding_error(path: Path, encoding: str) -> ValueError:
    return ValueError(
        f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
        "--encoding cp1252 or --encoding utf-16."
    )


def read_frames(path: Path, dialect: Dialect) -> Iterator[pd.DataFrame]:
    if kind_of(path) in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=frame.index.names == [None])
        yield frame.set_axis(frame.index + 1).set_axis(_names(frame.columns), axis=1)
        return
    if kind_of(path) in (".xlsx", ".xlsm"):
        sheet = pd.read_excel(path, dialect.sheet or 0, header=None, dtype=object, na_filter=False)
        chunks: Iterator[pd.DataFrame] = iter(
            [sheet.set_axis(sheet.index + 1)[dialect.skip_rows :]]
        )
    else:
        chunks = _text_chunks(path, dialect)
    filled = (chunk for chunk in map(_without_blank_rows, chunks) if len(chunk))
    if (first := next(filled, None)) is None:
        raise ValueError(f"{path} is empty.")
    names = _names(first.iloc[0])
    for chunk in chain([first[1:]], filled):
        yield chunk.set_axis(names, axis=1)


def _names(header: pd.Series | pd.Index) -> list[str]:
    return [" ".join(str(name).replace("\ufeff", "").split()) for name in header]


def _without_blank_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    chunk = chunk.where(chunk.notna(), "")
    suspects = chunk[chunk.iloc[:, :1].map(lambda cell: not str(cell).strip()).all(axis=1)]
    blank = suspects.map(lambda cell: not str(cell).strip()).all(axis=1)
    return chunk.drop(index=suspects.index[blank])


def _text_chunks(path: Path, dialect: Dialect) -> Iterator[pd.DataFrame]:
    try:
        with open_text(path, dialect.encoding) as file:
            # pandas takes the separator and the width from the first line that it is given.
            lines = enumerate(file)
            filled = (n for n, line in lines if n >= dialect.skip_rows and line.strip())
            if (skipped := next(filled, None)) is None:
                return
            file.seek(0)
            for _ in range(skipped):
                file.readline()
            for chunk in pd.read_csv(
                file,
                sep=dialect.sep,
                engine="c" if dialect.sep and len(dialect.sep) == 1 else "python",
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=_CHUNK_ROWS,
            ):
                yield chunk.set_axis(chunk.index + skipped + 1)
    except UnicodeError:
        raise encoding_error(path, dialect.encoding) from None
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).split(". Error could")[0].strip()
        raise ValueError(f"{path} is not a regular table: {cause}. {LAYOUT_HINT}") from None
