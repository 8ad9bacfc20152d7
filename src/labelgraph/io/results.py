"""Tables of results, written so that every cell is kept exactly and a user's text stays text."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.advice.findings import results_of
from labelgraph.io.files import Note, is_gzipped, kind_of
from labelgraph.io.workbooks import CHOICES
from labelgraph.tables.images import THUMBNAIL_SIDE, ImageCell

# What XML cannot hold or turns into a newline, and text that Excel takes for its own escape.
NOT_IN_A_WORKBOOK = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_x[\da-fA-F]{4}_")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WRITERS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "pyarrow",
    ".xlsx": "openpyxl",
    ".h5ad": "anndata",
}
# The columns of results that mark some of the rows.
FLAGS = ("labeled", "accepted", "far_from_labels")
# Excel's limits: the rows under a header, the characters of a cell, and the digits of a number.
_SHEET_ROWS, _CELL_LETTERS, _EXACT_BELOW = 1_048_575, 32_767, 10**15
# The columns of a sheet for labels are between so many letters wide.
_WIDTHS = (14, 80)


def table_of(model: Any, X: Any, accept: float, probabilities: bool = False) -> pd.DataFrame:
    """A model's results for new rows or, if X is None, for the fitted ones."""
    frame = results_of(model, X, accept)
    if not probabilities:
        return frame
    chances = model.label_distributions_ if X is None else model.predict_proba(X)
    return with_probabilities(frame, model.classes_, chances)


def with_probabilities(frame: pd.DataFrame, classes: Any, chances: np.ndarray) -> pd.DataFrame:
    names = [f"probability_{name}" for name in classes]
    return pd.concat([frame, pd.DataFrame(chances, columns=names)], axis=1)


def counts_of(results: pd.DataFrame) -> Counter[str]:
    """How many rows were predicted, rather than labelled, and how many of those have each flag."""
    predicted = results[~results["labeled"]] if "labeled" in results else results
    return Counter(rows=len(predicted), **predicted.filter(FLAGS).sum().astype(int).to_dict())


def with_ids(ids: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    renamed = ids.rename(columns=lambda name: f"input_{name}" if name in results else name)
    return pd.concat([renamed, results], axis=1) if ids.shape[1] else results


def separator_of(path: Path) -> str:
    return "," if kind_of(path) == ".csv" else "\t"


def check_table_format(path: Path, n_rows: int = 0, cells: Iterable = ()) -> None:
    """Refuse a format that is unknown, or that cannot hold so many rows or these cells."""
    if (kind := kind_of(path)) not in _WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(_WRITERS)}.")
    if is_gzipped(path) and _WRITERS[kind] != "csv":
        raise InputError(f"Cannot write {path}: {kind} is compressed already. Leave out the .gz.")
    import_module(_WRITERS[kind])
    if kind != ".xlsx":
        return
    cannot, advice = f"Cannot write {path}: a workbook", "Write .csv or .parquet."
    if n_rows > _SHEET_ROWS:
        raise InputError(f"{cannot} holds {_SHEET_ROWS:,} rows, not {n_rows:,}. {advice}")
    for text in (cell for cell in cells if isinstance(cell, str)):
        if found := NOT_IN_A_WORKBOOK.search(text):
            raise InputError(f"{cannot} cannot hold the {found[0]!r} in {text[:40]!r}. {advice}")
        # Excel counts a character beyond U+FFFF, such as an emoji, as two.
        if len(text.encode("utf-16-le")) > 2 * _CELL_LETTERS:
            raise InputError(
                f"{cannot} holds texts of up to {_CELL_LETTERS:,} characters, and the one that "
                f"begins {text[:40]!r} is longer. {advice}"
            )


def write_table(
    frame: pd.DataFrame,
    path: Path,
    file: Path,
    note: Note,
    to_fill_in: str | None = None,
    encoding: str = "utf-8",
    choices: Sequence = (),
) -> None:
    """Write a table into the temporary `file`, in the format that its final `path` names.

    In a workbook, what is typed into the column `to_fill_in` stays text, and its cells offer the
    `choices` as a list.
    """
    if kind_of(path) == ".parquet":
        frame.to_parquet(file, index=False)
        return
    texts = frame.select_dtypes(exclude=["number", "bool"])
    if kind_of(path) == ".xlsx":
        check_table_format(path, len(frame), [*frame, *texts.to_numpy().flat])
        _write_workbook(frame, file, to_fill_in, choices)
    else:
        _write_text(frame, texts, path, file, note, encoding)


def _write_text(
    frame: pd.DataFrame, texts: pd.DataFrame, path: Path, file: Path, note: Note, encoding: str
) -> None:
    formulas, quoting = set(), csv.QUOTE_MINIMAL

    def safe(cell: Any) -> Any:
        nonlocal quoting
        if isinstance(cell, str) and "\r" in cell:
            quoting = csv.QUOTE_NONNUMERIC  # or the csv module leaves it bare, to end a line
        if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
            formulas.add(cell)
            return f"'{cell}"
        return cell

    frame = frame.assign(**{name: column.map(safe) for name, column in texts.items()})
    frame = frame.rename(columns=safe)
    if formulas:
        note(
            f"Text that a spreadsheet would run as a formula, such as {min(formulas)!r}, was "
            "written with a leading apostrophe. Parquet and xlsx keep it as it is."
        )
    layout = {"sep": separator_of(path), "index": False, "quoting": quoting}
    # A gzip file records a name, which must be the final one.
    with (
        file.open("wb") as raw,
        gzip.GzipFile(path.name, "wb", fileobj=raw) if is_gzipped(path) else raw as stream,
    ):
        try:
            frame.to_csv(stream, mode="wb", encoding=encoding, **layout)
        except UnicodeEncodeError as error:
            lacking = error.object[error.start : error.end]
            raise InputError(
                f"Cannot write {path}: the encoding {encoding} has no {lacking!r}. Write .xlsx."
            ) from None


def _write_workbook(
    frame: pd.DataFrame, file: Path, to_fill_in: str | None, choices: Sequence
) -> None:
    numbers = frame.select_dtypes("integer")
    long = [name for name in numbers if (numbers[name].astype(float).abs() >= _EXACT_BELOW).any()]
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        frame.astype(dict.fromkeys(long, str)).to_excel(writer, index=False)
        sheet = writer.book.active
        for heading, *cells in sheet.iter_cols():
            for cell in (heading, *cells):
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # openpyxl would take "=…" for a formula
                    cell.number_format = "@"  # or a spreadsheet would turn 007 into 7
            for cell in cells if heading.value == to_fill_in else ():
                cell.value = None
            if to_fill_in is not None:
                longest = max(len(str(cell.value or "")) for cell in (heading, *cells))
                width = np.clip(longest + 2, *_WIDTHS)
                sheet.column_dimensions[heading.column_letter].width = width
        sheet.freeze_panes = "A2"
        if to_fill_in is not None:
            _add_pictures(frame, sheet)
        if choices and len(frame):
            _offer(choices, sheet, [*frame].index(to_fill_in) + 1)


def _add_pictures(frame: pd.DataFrame, sheet: Any) -> None:
    """Each lies within its cell, in place of its name, so that it moves when rows are sorted."""
    from openpyxl.drawing.image import Image

    for (row, column), value in np.ndenumerate(frame.to_numpy(object)):
        if isinstance(value, ImageCell) and value.thumbnail:
            cell = sheet.cell(row + 2, column + 1)
            cell.value = None
            sheet.add_image(Image(io.BytesIO(value.thumbnail)), cell.coordinate)
            # A height is in points, and a width in digits of 7 pixels.
            sheet.row_dimensions[cell.row].height = 0.75 * THUMBNAIL_SIDE + 4
            sheet.column_dimensions[cell.column_letter].width = THUMBNAIL_SIDE / 7 + 2


def _offer(choices: Sequence, sheet: Any, column: int) -> None:
    """The choices lie in a hidden tab, since a list within a rule holds only 255 characters."""
    from openpyxl.worksheet.datavalidation import DataValidation

    tab = sheet.parent.create_sheet(CHOICES)
    tab.sheet_state = "hidden"
    for row, choice in enumerate(choices, 1):
        tab.cell(row, 1, NOT_IN_A_WORKBOOK.sub(" ", str(choice))).data_type = "s"
    # With no error message, a new class may still be typed.
    rule = DataValidation("list", f"{CHOICES}!$A$1:$A${len(choices)}", showErrorMessage=False)
    rule.add(f"{sheet.cell(2, column).coordinate}:{sheet.cell(sheet.max_row, column).coordinate}")
    sheet.add_data_validation(rule)
