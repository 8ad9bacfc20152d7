"""One sheet of an xlsx workbook, read by openpyxl."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.io.files import Note
from labelgraph.tables.cells import FaultyCell


def read_sheet(path: Path, name: str | None, note: Note) -> pd.DataFrame:
    """A sheet's cells as objects, with None for an empty one, indexed by the rows' numbers."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, keep_links=False)) as book:
        title = _chosen_sheet(book, name, path, note)
        rows, formulas = [], set()
        for cells in _rows(book[title]):
            rows.append([_value(cell) for cell in cells])
            formulas |= {(cell.row, cell.column) for cell in cells if cell.data_type == "f"}
    if formulas:
        # openpyxl gives either the formulas or the values that were stored with them.
        with closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
            for number, cells in enumerate(_rows(book[title]), 1):
                for column, cell in enumerate(cells, 1):
                    if (number, column) in formulas:
                        rows[number - 1][column - 1] = _stored_value(cell)
    width = max(map(len, rows), default=0)
    rows = [row + [None] * (width - len(row)) for row in rows]
    return pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object)


def _chosen_sheet(book: Any, name: str | None, path: Path, note: Note) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if name is not None:
        if name not in titles:
            raise InputError(f"There is no sheet {name!r} for --sheet; found {_listed(titles)}.")
        return name
    visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    title = (visible or titles)[0]
    if others := [other for other in titles if other != title]:
        note(
            f"Reading the sheet {title!r} of {path}. It also has {_listed(others)}; --sheet "
            "chooses another."
        )
    return title


def _listed(titles: list[str]) -> str:
    return ", ".join(map(repr, titles))


def _rows(sheet: Any) -> Iterator[tuple]:
    # Some programs record a wrong size, at which openpyxl would stop.
    sheet.reset_dimensions()
    return iter(sheet.rows)


def _value(cell: Any) -> Any:
    if cell.data_type == "e" and cell.value is not None:
        return FaultyCell(cell.coordinate, cell.value)
    is_whole = isinstance(cell.value, float) and cell.value.is_integer()
    return int(cell.value) if is_whole else cell.value


def _stored_value(cell: Any) -> Any:
    # A formula whose result is empty text has no value either, but it has the type of text.
    if cell.value is None and cell.data_type == "n":
        return FaultyCell(cell.coordinate, "a formula with no stored value")
    return _value(cell)
