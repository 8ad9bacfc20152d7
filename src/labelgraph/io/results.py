"""Tables of results, written so that a user's text stays text and no older file is lost."""

import gzip
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.atomic import PARTIAL_PREFIX, replacing
from labelgraph._core.exceptions import InputError
from labelgraph.io.files import is_gzipped, kind_of

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_WRITERS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "pyarrow",
    ".xlsx": "openpyxl",
    ".h5ad": "anndata",
}
# A sheet has 2**20 rows, and the header takes one.
_SHEET_ROWS = 1_048_575
# The columns of a sheet for labels are between so many letters wide.
_WIDTHS = (14, 80)
# A temporary file that nobody has written to for an hour was left by a job that was killed.
_ABANDONED_SECONDS = 3600


def with_ids(ids: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    renamed = ids.rename(columns=lambda name: f"input_{name}" if name in results else name)
    return pd.concat([renamed, results], axis=1) if ids.shape[1] else results


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace a file in use."""
    taken = {path.resolve() for path in inputs if path is not None}
    for path in filter(None, outputs):
        target = path.resolve()
        if target in taken:
            raise InputError(
                f"{path} is named twice; an output may not replace another file in use."
            )
        taken.add(target)
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is read-only, or not a regular file.")
        try:
            TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        _remove_abandoned(target)


def _remove_abandoned(target: Path) -> None:
    """Remove this output's old temporary files, and none that another job may still be writing."""
    own = re.compile(f"{re.escape(PARTIAL_PREFIX)}[0-9a-f]+-{re.escape(target.name)}")
    for partial in target.parent.glob(f"{PARTIAL_PREFIX}*"):
        # Another job may rename or remove it first, or it may be another user's.
        with suppress(FileNotFoundError, PermissionError):
            is_old = time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS
            if is_old and own.fullmatch(partial.name):
                partial.unlink()


def check_table_format(path: Path, n_rows: int = 0, texts: Iterable = ()) -> None:
    if (kind := kind_of(path)) not in _WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(_WRITERS)}.")
    if is_gzipped(path) and _WRITERS[kind] != "csv":
        raise InputError(f"Cannot write {path}: {kind} is compressed already. Leave out the .gz.")
    import_module(_WRITERS[kind])
    if kind == ".xlsx" and n_rows > _SHEET_ROWS:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows, not {n_rows:,}. Write .csv or .parquet."
        )
    if kind == ".xlsx" and any(isinstance(text, str) and _CONTROL.search(text) for text in texts):
        raise InputError("A sheet cannot hold the control characters in the text. Write .csv.")


def write_table(
    frame: pd.DataFrame,
    path: Path,
    note: Callable[[str], None],
    *,
    to_fill_in: str | None = None,
    encoding: str = "utf-8",
) -> None:
    """Write a table. In a workbook, what is typed into the column `to_fill_in` stays text."""
    if (kind := kind_of(path)) == ".h5ad":
        raise InputError(f"Cannot write {path}: this table has no line for each row of the data.")
    with replacing(path) as partial:
        if kind == ".parquet":
            frame.to_parquet(partial, index=False)
        elif kind == ".xlsx":
            _write_sheet(frame, partial, to_fill_in)
        else:
            _write_text(_defused(frame, note), partial, path, encoding)


def _write_text(frame: pd.DataFrame, partial: Path, path: Path, encoding: str) -> None:
    sep = "," if kind_of(path) == ".csv" else "\t"
    with partial.open("wb") as file:
        # A gzip file records a name, which must be the final one.
        stream = gzip.GzipFile(path.name, "wb", fileobj=file) if is_gzipped(path) else file
        with stream:
            frame.to_csv(stream, sep=sep, index=False, mode="wb", encoding=encoding)


def _write_sheet(frame: pd.DataFrame, path: Path, to_fill_in: str | None) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl would take "=…" for a formula
        if to_fill_in is not None:
            sheet = writer.book.active
            sheet.freeze_panes = "A2"
            for heading, *cells in sheet.iter_cols():
                longest = max(len(str(cell.value or "")) for cell in (heading, *cells))
                sheet.column_dimensions[heading.column_letter].width = np.clip(
                    longest + 2, *_WIDTHS
                )
                for cell in cells:
                    if heading.value == to_fill_in:
                        cell.value = None
                    if heading.value == to_fill_in or cell.data_type == "s":
                        cell.number_format = "@"  # or a spreadsheet would turn 007 into 7


def _defused(frame: pd.DataFrame, note: Callable[[str], None]) -> pd.DataFrame:
    changed = set()

    def defuse(cell: Any) -> Any:
        if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
            changed.add(cell)
            return f"'{cell}"
        return cell

    texts = frame.select_dtypes(exclude=["number", "bool"])
    frame = frame.assign(**{name: column.map(defuse) for name, column in texts.items()})
    frame = frame.rename(columns=defuse)
    if changed:
        note(
            f"Text that a spreadsheet would run as a formula, such as {min(changed)!r}, was "
            "written with a leading apostrophe. Parquet and xlsx keep it as it is."
        )
    return frame
