"""One sheet of an xlsx workbook.

calamine reads the values. It gives errors and uncalculated formulas as empty cells, so those are
looked up in the sheet's XML.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.io.files import Note
from labelgraph.tables.cell_values import UNCALCULATED, FaultyCell

# The hidden tab of a sheet for labels, which lists the classes.
CHOICES = "labelgraph_classes"
# A cell that is not empty: its attributes, its formula, and its stored value.
_CELL = re.compile(
    r"<(?:\w+:)?c( [^>]*[^>/])>\s*(?!</)(<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</[\w:]+>))?"
    r"\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_PLACE = re.compile(r""" r=["']([A-Z]+)(\d+)""")
# calamine holds every cell up to the last that has a value. It may hold this many empty ones.
_MOST_EMPTY_CELLS = 2 * 10**7


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            yield calamine.CalamineWorkbook.from_filelike(file)
    except calamine.CalamineError as error:
        raise InputError(
            f"{path} is damaged, or not a workbook ({error}). Save it again as .xlsx or CSV."
        ) from None


def sheet_names(path: Path) -> list[str]:
    """The tabs that a spreadsheet shows, but for charts."""
    with _opened(path) as book:
        return _visible(book)


def _visible(book: Any) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    return [one.name for one in book.sheets_metadata if (one.typ, one.visible) == shown]


def read_sheet(path: Path, name: str | None, note: Note) -> pd.DataFrame:
    """A sheet's cells as objects, with None for an empty one, indexed by the rows' numbers."""
    with _opened(path) as book:
        title = _chosen_sheet(book, name, path, note)
        faulty = _faulty_cells(path, title)
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        rows, merged = sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or []
    corners = [(len(rows), len(rows[0]) if rows else 0), *((r + 1, c + 1) for r, c in faulty)]
    cells = np.full(np.max(corners, axis=0), None)
    for at, row in enumerate(rows):
        cells[at, : len(row)] = list(map(_value, row))
    for place, cell in faulty.items():
        cells[place] = cell
    # A merged cell is a value for each row that it spans.
    for (top, left), (low, _) in merged:
        cells[top : low + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    return pd.DataFrame(cells, index=range(1, len(cells) + 1), dtype=object)


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell


def _chosen_sheet(book: Any, name: str | None, path: Path, note: Note) -> str:
    titles = book.sheet_names
    title = (_visible(book) or titles)[0] if name is None else name
    others = ", ".join(repr(other) for other in titles if other not in (title, CHOICES))
    if title not in titles:
        raise InputError(f"There is no tab {name!r} for --sheet. The tabs are {others}.")
    if name is None and others:
        note(f"Reading the tab {title!r} of {path}. It also has {others}; --sheet chooses another.")
    return title


def _sheet_xml(path: Path, title: str) -> tuple[str, bool]:
    """A sheet's XML, and whether the workbook asks to be calculated when it is opened."""
    with zipfile.ZipFile(path) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = {one.get("name"): one for one in book.iterfind(".//{*}sheet")}[title]
        (key,) = (value for name, value in entry.items() if name.endswith("}id"))
        target = {link.get("Id"): link.attrib["Target"] for link in links}[key]
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}").decode()
    return xml, any(
        one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr")
    )


def _faulty_cells(path: Path, title: str) -> dict[tuple[int, int], FaultyCell]:
    """The errors and the uncalculated formulas, by their row and column from 0."""
    xml, is_stale = _sheet_xml(path, title)
    faulty, formulas, letters, n_cells, last_row = {}, {}, {"A"}, 0, 0
    for attributes, formula, value in map(re.Match.groups, _CELL.finditer(xml)):
        if found := _PLACE.search(attributes):
            letters.add(found[1])
            place, n_cells, last_row = found.groups(), n_cells + 1, int(found[2])
            if 't="e"' in attributes:
                faulty[place] = value or UNCALCULATED
            # A formula whose result is empty text has no value either, but has the type of text.
            elif formula and (value or 't="str"' not in attributes):
                formulas[place] = value
    last_column = max(letters, key=_column_number)
    if last_row * _column_number(last_column) > _MOST_EMPTY_CELLS + 10 * n_cells:
        raise InputError(
            f"The tab has stray values far from its table, out to {last_column}{last_row}. "
            "Delete them."
        )
    # A program that cannot calculate stores nothing for a formula, or 0 for all of them.
    are_stand_ins = is_stale and set(formulas.values()) <= {None, "", "0"}
    faulty |= {
        place: UNCALCULATED for place, value in formulas.items() if are_stand_ins or not value
    }
    return {
        (int(row) - 1, _column_number(column) - 1): FaultyCell(column + row, text)
        for (column, row), text in faulty.items()
    }


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**at for at, letter in enumerate(reversed(letters)))
