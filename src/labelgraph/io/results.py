"""Tables of results, written so that a user's text stays text and no older file is lost."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.atomic import PARTIAL_PREFIX, replacing
from labelgraph.io.frames import kind_of

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_WRITERS = {".csv": "csv", ".tsv": "csv", ".txt": "csv", ".parquet": "pyarrow", ".xlsx": "openpyxl"}
_SHEET_ROWS = 1_048_575


def result_frame(
    classes: np.ndarray, distributions: np.ndarray, reached: np.ndarray, probabilities: bool = False
) -> pd.DataFrame:
    columns = {
        "prediction": classes[distributions.argmax(axis=1)],
        "confidence": distributions.max(axis=1),
        "reached": reached,
    }
    if probabilities:
        names = (f"probability_{name}" for name in classes)
        columns |= dict(zip(names, distributions.T, strict=True))
    return pd.DataFrame(columns)


def with_ids(ids: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    renamed = ids.rename(columns=lambda name: f"input_{name}" if name in results else name)
    return pd.concat([renamed, results], axis=1) if ids.shape[1] else results


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace a file in use."""
    taken = {path.resolve() for path in inputs if path is not None}
    for path in filter(None, outputs):
        target = path.resolve()
        if target in taken:
            raise ValueError(
                f"{path} is named twice; an output may not replace another file in use."
            )
        taken.add(target)
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"Cannot write {path}: it is read-only, or not a regular file.")
        try:
            TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from None
        for abandoned in target.parent.glob(f"{PARTIAL_PREFIX}*-{glob.escape(target.name)}"):
            abandoned.unlink(missing_ok=True)


def check_table_format(path: Path, n_rows: int = 0, texts: Iterable = ()) -> None:
    if (kind := kind_of(path)) not in _WRITERS:
        raise ValueError(f"Cannot write {path}: its name must end in one of {', '.join(_WRITERS)}.")
    import_module(_WRITERS[kind])
    if kind == ".xlsx" and n_rows > _SHEET_ROWS:
        raise ValueError(
            f"A sheet holds {_SHEET_ROWS:,} rows, not {n_rows:,}. Write .csv or .parquet."
        )
    if kind == ".xlsx" and any(isinstance(text, str) and _CONTROL.search(text) for text in texts):
        raise ValueError("A sheet cannot hold the control characters in the text. Write .csv.")


def write_table(frame: pd.DataFrame, path: Path, note: Callable[[str], None]) -> None:
    kind = kind_of(path)
    with replacing(path) as partial:
        if kind == ".parquet":
            frame.to_parquet(partial, index=False)
        elif kind == ".xlsx":
            _write_sheet(frame, partial)
        else:
            _defused(frame, note).to_csv(partial, sep="," if kind == ".csv" else "\t", index=False)


def _write_sheet(frame: pd.DataFrame, path: Path) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl would take "=…" for a formula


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
